"""An event's probabilities and outcomes, and how well they rank: ROC, precision, net benefit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.bins import Curve, sums_by
from surefoot.calibration.design import Design, StandardError
from surefoot.calibration.odds import bounded, limit_of
from surefoot.errors import InputError
from surefoot.shares import Interval, Z, share_interval, student

_CURVE_POINTS = 200


@dataclass(frozen=True)
class Events:
    """Rows by rising probability of the class `positive`."""

    positive: str
    probs: Floats
    odds: Floats
    """The log-odds. They still differ where probabilities round to 1."""
    happened: Array
    design: Design
    mean_weight: float = 1.0
    """Of the weights as given. Those of `design` average 1."""

    @classmethod
    def of_rows(
        cls,
        positive: str,
        probs: Floats,
        odds: Floats,
        happened: Array,
        design: Design,
        mean_weight: float = 1.0,
    ) -> "Events":
        order = np.argsort(odds)
        rising = np.maximum.accumulate(probs[order])  # rounding may swap neighbours
        return cls(
            positive, rising, odds[order], happened[order], design.reordered(order), mean_weight
        )

    @classmethod
    def of_cells(cls, positive: str, cells: Curve, odds: Floats) -> "Events":
        """From a histogram: each cell gives a row for its events, and one for the rest."""
        counts = np.column_stack([cells.count - cells.hits, cells.hits])
        cell, outcome = np.nonzero(counts)
        design = Design(counts[cell, outcome], are_counts=True)
        return cls(positive, cells.probs[cell], odds[cell], outcome == 1, design)

    @cached_property
    def hits(self) -> Floats:
        return np.asarray(self.design.weights * self.happened)

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.probs, self.hits, self.design.weights)

    @cached_property
    def rate(self) -> float:
        return min(1.0, float(self.hits.sum()) / self.design.total)

    @property
    def brier(self) -> float:
        return self.design.mean((self.probs - self.happened) ** 2)

    @cached_property
    def has_both_outcomes(self) -> bool:
        return bool(self.happened.any() and not self.happened.all())

    @cached_property
    def finite_odds(self) -> Floats:
        return bounded(self.odds, limit_of(self.odds))

    @cached_property
    def effective_counts(self) -> tuple[float, float]:
        """The events, and the other rows, as numbers of independent rows that count alike."""
        design, happened = self.design, self.happened
        events, others = (float(design.weights @ x) / design.unit(x) for x in (happened, ~happened))
        return events, others

    def error_within_outcomes(self, influence: Floats) -> StandardError:
        """Of a figure that rests on the scores' spread within each outcome, so on the rarer one."""
        error, freedom = self.design.error(influence), max(1.0, min(self.effective_counts) - 1)
        size = error.size * math.sqrt(1 + 1 / freedom)
        return replace(error, size=size, freedom=min(error.freedom, freedom))

    @cached_property
    def ranking(self) -> "Ranking":
        is_new = np.append(True, self.odds[1:] != self.odds[:-1])
        rank = np.cumsum(is_new) - 1
        misses = sums_by(rank, self.design.weights - self.hits)
        return Ranking(rank, self.probs[is_new], sums_by(rank, self.hits), misses)


@dataclass(frozen=True)
class Ranking:
    """Each row's rank among the different scores; and each score's probability and weights."""

    rank: Integers
    probs: Floats
    hits: Floats
    misses: Floats

    @cached_property
    def flagged(self) -> tuple[Floats, Floats]:
        """The true and the false positives, with each score as the threshold."""
        return np.cumsum(self.hits[::-1])[::-1], np.cumsum(self.misses[::-1])[::-1]


def auroc_influence(events: Events) -> tuple[float, Floats]:
    """DeLong's: each row's share of the other class that it is rightly ordered against."""
    ranking = events.ranking
    true, false = ranking.flagged
    below = 1 - (false - ranking.misses / 2) / false[0]
    above = (true - ranking.hits / 2) / true[0]
    area = float(np.clip(ranking.hits @ below / true[0], 0, 1))
    of_hit, of_miss = (below - area) / true[0], (above - area) / false[0]
    return area, np.where(events.happened, of_hit[ranking.rank], of_miss[ranking.rank])


def auroc(events: Events) -> tuple[float, Interval]:
    """A tie counts half."""
    area, influence = auroc_influence(events)
    design, error = events.design, events.error_within_outcomes(influence)
    # A few events may all rank high by chance, so half an event of random rank is added.
    rarer = events.happened == (events.rate <= 0.5)
    count = float(design.weights @ rarer) / design.row_weight(rarer)
    if by_row := design.variance_by_row(influence):
        count = max(
            min(count, count * by_row / max(error.size**2, by_row)), min(events.effective_counts)
        )
    unseen = math.sqrt(((area - 0.5) ** 2 + 1 / 12) / 2) / (count + 1)
    return area, _logit_interval(area, replace(error, size=math.hypot(error.size, unseen)), count)


def average_precision(events: Events) -> tuple[float, Interval]:
    """The mean, over the events, of the precision with that event's score as the threshold."""
    ranking, count = events.ranking, events.effective_counts[0]
    true, false = ranking.flagged
    precision = true / (true + false)
    area = min(1.0, float(ranking.hits @ precision / true[0]))
    # A row also moves the precision of every event that it outranks.
    pull = ranking.hits / (true + false)
    of_miss = -np.cumsum(pull * precision)
    of_hit = precision - area + np.cumsum(pull) + of_miss
    influence = np.where(events.happened, of_hit[ranking.rank], of_miss[ranking.rank]) / true[0]
    low, high = _logit_interval(area, events.error_within_outcomes(influence), count)
    # Precision at the very top is biased upward, most where a non-event stands for many.
    cautious = true / (true + false + events.design.row_weight(~events.happened) / 2)
    return area, [low * float(ranking.hits @ cautious / true[0]) / area, high]


def lift(events: Events) -> tuple[float, Interval]:
    """How many times as common the event is in the tenth of the rows that rank highest.

    Rows that tie with the last of those count too.
    """
    true, false = events.ranking.flagged
    lowest = np.flatnonzero(true + false >= events.design.total / 10 - 1e-9)[-1]
    is_top, precision = events.ranking.rank >= lowest, true[lowest] / (true + false)[lowest]
    value, flagged = float(precision / events.rate), float((true + false)[lowest])
    influence = is_top * (events.happened - precision) / flagged
    influence -= value * (events.happened - events.rate) / events.design.total
    # One more event than was seen, so that a top without any is not certain.
    unseen = events.design.row_weight(is_top) / flagged
    reach = math.hypot(events.design.error(influence).reach, 2 * unseen) / events.rate
    return value, [max(0.0, value - reach), min(value + reach, events.design.total / flagged)]


def _logit_interval(share: float, error: StandardError, count: float) -> Interval:
    """Symmetric in log-odds. Where the rows show no variation, Wilson's on `count` of them."""
    if error.size < 1e-12 or not 1e-12 < share < 1 - 1e-12:
        return share_interval(share * count, count)
    factor = math.exp(min(error.reach / (share * (1 - share)), 100))
    return [share / (share + (1 - share) * f) for f in (factor, 1 / factor)]


def observed_expected(
    events: Events, *, of_event: bool = True
) -> tuple[float | None, Interval | None]:
    """Events over the sum of their probabilities; or the same of the other outcome.

    The interval is the score interval of a count whose variance grows with its mean.
    """
    design = events.design
    probs, happened = events.probs, events.happened
    if not of_event:
        probs, happened = 1 - probs, ~happened
    observed, expected = float(design.weights @ happened), float(design.weights @ probs)
    if expected < 1e-100:
        return None, None
    if observed:
        error = design.error(happened - observed / expected * probs)
        one_row = 1.0 if design.is_plain else observed / np.count_nonzero(happened)
        variance = max(error.size, one_row) ** 2
        unit, freedom = variance / observed, math.inf if design.is_plain else error.freedom
    else:
        unit, freedom = design.unit(~happened), design.freedom
    ends, shift = [], Z**2 * unit / 2
    for side in (-1, 1):
        count = max(0.0, observed + side * unit / 4)  # a count is discrete
        reach = math.sqrt(student(Z, freedom) ** 2 * unit * count + shift**2)
        ends.append(max(0.0, count + shift + side * reach) / expected)
    return observed / expected, ends


def roc_curve(events: Events) -> list[dict[str, float]]:
    """Sensitivity, specificity and precision at thresholds spread evenly along the ROC curve."""
    ranking = events.ranking
    true, false = (flagged[::-1] for flagged in ranking.flagged)
    kept = np.arange(len(true))
    if len(kept) > _CURVE_POINTS:
        travelled = true / true[-1] + false / false[-1]
        kept = np.unique(np.searchsorted(travelled, np.linspace(0, 2, _CURVE_POINTS)))
    return _records(
        threshold=ranking.probs[::-1][kept],
        sensitivity=true[kept] / true[-1],
        specificity=1 - false[kept] / false[-1],
        precision=true[kept] / (true + false)[kept],
    )


def decision_curve(events: Events, also: tuple[float, ...]) -> list[dict[str, float]]:
    """Vickers and Elkin's net benefit of acting on each row at or above a threshold.

    The thresholds are the hundredths, and for a rare event smaller ones as well.
    """
    finest = math.floor(math.log10(max(events.rate, 1e-6) / 5))
    small = [float(f"{digit}e{power}") for power in range(finest, -2) for digit in range(1, 10)]
    thresholds = np.unique([*small, *(np.arange(1, 100) / 100), *also])
    first = np.searchsorted(events.ranking.probs, thresholds)
    true, false = (np.append(x, 0)[first] / events.design.total for x in events.ranking.flagged)
    harm = thresholds / (1 - thresholds)
    return _records(
        threshold=thresholds,
        net_benefit=true - harm * false,
        treat_all=events.rate - harm * (1 - events.rate),
    )


def checked_thresholds(given: Any) -> tuple[float, ...]:
    try:
        thresholds = np.unique(np.asarray(() if given is None else given, np.float64)).tolist()
    except (TypeError, ValueError) as error:
        raise InputError(f"`threshold` is {given!r}. Give probabilities, such as 0.1.") from error
    for threshold in thresholds:
        if not 0 < threshold < 1:
            raise InputError(
                f"`threshold` is {threshold:g}. Give a probability between 0 and 1, such as 0.1 "
                "for 10%."
            )
    return tuple(thresholds)


def at_threshold(events: Events, threshold: float) -> dict[str, Any]:
    """What follows from flagging each row whose probability is `threshold` or more."""
    design, happened, flagged = events.design, events.happened, events.probs >= threshold
    right, everyone = happened == flagged, np.ones(len(flagged), bool)
    shares = {
        "flagged": (flagged, everyone, 0.0),
        "sensitivity": (right, happened, 0.0),
        "specificity": (right, ~happened, 0.0),
        "ppv": (right, flagged, design.unit(~happened)),
        "npv": (right, ~flagged, design.unit(happened)),
    }
    found: dict[str, Any] = {"threshold": threshold}
    intervals: dict[str, Interval | None] = {}
    for name, (hits, among, unseen) in shares.items():
        found[name] = intervals[name] = None
        if among.any():
            found[name] = min(1.0, design.mean(hits & among) / design.mean(among))
            intervals[name] = design.share_interval(hits, among, unseen)
    benefit = flagged * np.where(happened, 1, -threshold / (1 - threshold))
    found["net_benefit"] = design.mean(benefit)
    cells = np.bincount(2 * happened + flagged, design.weights, 4) * events.mean_weight
    names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
    return found | dict(zip(names, cells.tolist(), strict=True)) | {"intervals": intervals}


def histogram(events: Events, bars: int = 40) -> list[dict[str, float]]:
    """The weight of the events and of the other rows, in steps of √probability."""
    edges = np.linspace(0, math.sqrt(max(events.probs[-1], 1e-12)), bars + 1) ** 2
    index = np.searchsorted(edges[1:-1], events.probs)
    hits, total = (np.bincount(index, x, bars) for x in (events.hits, events.design.weights))
    scale = events.mean_weight
    return _records(
        low=edges[:-1], high=edges[1:], events=hits * scale, others=(total - hits) * scale
    )


def _records(**columns: Floats) -> list[dict[str, float]]:
    rows = np.column_stack([*columns.values()]).tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]
