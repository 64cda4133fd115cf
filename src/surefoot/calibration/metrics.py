"""The table of metrics. docs/methods.md defines them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration import binary
from surefoot.calibration.bins import DEFAULT_BINS, Bins, Curve, bin_index, bin_sums, check_bins
from surefoot.calibration.design import Design
from surefoot.calibration.events import Events, observed_expected
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.tally import Tally, add_classwise_gaps
from surefoot.errors import InputError


@dataclass
class Summed:
    """What the metrics are computed from."""

    tally: Tally
    curve: Curve
    events: Events | None
    """Of two classes."""

    @property
    def bins(self) -> int:
        return self.tally.bins

    @property
    def binned(self) -> Bins:
        return self.tally.binned

    @property
    def classwise_errors(self) -> Floats:
        return self.tally.classwise_errors()


@dataclass
class OnDemand:
    """The same of predictions, of which a single metric computes only what it needs."""

    rows: Predictions
    bins: int = DEFAULT_BINS
    positive: int = 1

    def __post_init__(self) -> None:
        check_bins(self.bins)

    @cached_property
    def tally(self) -> Tally:
        tally = Tally(self.rows.classes, self.bins)
        for part in self.rows.parts():
            tally.add(part)
        return tally

    @cached_property
    def binned(self) -> Bins:
        sums, bins = np.zeros((5, self.bins)), self.bins
        for block in self.rows.blocks(cost=16):
            top = self.rows.take(block).top()
            sums += bin_sums(bin_index(top.confidence, bins), top.confidence, top.correct, bins)
        return Bins(*sums)

    @cached_property
    def classwise_errors(self) -> Floats:
        rows, gaps = self.rows, np.zeros((self.rows.classes, self.bins))
        for block in rows.blocks(cost=24):
            add_classwise_gaps(gaps, rows.labels[block], rows.probs(block))
        return np.asarray(np.abs(gaps).sum(axis=1) / len(rows.labels))

    @cached_property
    def curve(self) -> Curve:
        count = len(self.rows.labels)
        confidence, correct = np.empty(count), np.empty(count, bool)
        for block in self.rows.blocks():
            top = self.rows.take(block).top()
            confidence[block], correct[block] = top.confidence, top.correct
        return Curve.of_rows(confidence, correct)

    @cached_property
    def events(self) -> Events | None:
        rows = self.rows if self.rows.weights is None else self.rows.take(self.rows.weights > 0)
        if rows.classes != 2:
            return None
        design = Design.of(len(rows.labels), rows.weights, None)
        return Events.of_rows("", *rows.event(self.positive), rows.labels == self.positive, design)


def _events(of: Summed | OnDemand) -> Events:
    if of.events is None:
        raise InputError(
            "An event's metric is for two classes. Give one class's probability, and whether it "
            "is the label; or use a metric such as ece."
        )
    return of.events


def _estimate(fit: tuple[float | None, object] | None) -> float:
    return math.nan if fit is None or fit[0] is None else fit[0]


METRICS: dict[str, Callable[[Summed | OnDemand], float]] = {
    "accuracy": lambda of: min(1.0, float(of.binned.observed.sum() / of.binned.n)),
    "ece": lambda of: of.binned.error,
    "mce": lambda of: of.binned.largest_gap,
    "ks": lambda of: of.curve.ks(),
    "cece": lambda of: of.tally.cece(),
    "nll": lambda of: of.tally.mean("nll"),
    "brier": lambda of: of.tally.mean("brier"),
    "classwise_ece": lambda of: float(of.classwise_errors.mean()),
    "adaptive_ece": lambda of: of.curve.equal_mass(of.bins).error,
    "smooth_ece": lambda of: of.curve.smooth_ece(),
    "event_ece": lambda of: _events(of).curve.equal_mass(of.bins).error,
    "event_brier": lambda of: _events(of).brier,
    "observed_expected": lambda of: _estimate(observed_expected(_events(of))),
    "calibration_slope": lambda of: _estimate(binary.slope(_events(of))),
    "calibration_intercept": lambda of: _estimate(binary.intercept(_events(of))),
}
EACH_ROUND = ("accuracy", "ece", "mce", "ks", "cece", "nll", "brier")
"""Those that are cheap enough to take after every round."""
OF_ALL_CLASSES = ("nll", "brier", "classwise_ece")
"""Those that need every class's probability."""


def point_metrics(predictions: Predictions) -> dict[str, float]:
    rows = OnDemand(predictions)
    summed = Summed(rows.tally, rows.curve, None)
    return {name: METRICS[name](summed) for name in EACH_ROUND}
