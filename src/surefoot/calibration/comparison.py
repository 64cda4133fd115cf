"""Two models on the same rows. Pairing removes the noise that they share.

Each figure is, to first order, a mean over rows, so the rows' differences give the interval. ECE
and KS are also inflated by noise, and the interval widens by what that can be for either model.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.bins import Bins, Curve, bin_index, bin_sums
from surefoot.calibration.design import Design
from surefoot.calibration.events import Events, auroc_influence
from surefoot.calibration.predictions import Predictions, Top
from surefoot.shares import Z, student

_MEAN_BROWNIAN_MAXIMUM = math.sqrt(math.pi / 2)


@dataclass(frozen=True)
class _Figure:
    by_row: Floats
    """Its mean is the figure."""
    inflation: float = 0.0


def differences(
    one: Predictions, other: Predictions, bins: int, positive: int | None
) -> dict[str, dict[str, Any]]:
    """`one`'s figure less `other`'s, and which of them is better, where the interval tells."""
    design = Design.of(len(one.labels), one.weights, one.clusters)
    ours, theirs = (_figures(model, design, bins, positive) for model in (one, other))
    return {
        name: _difference(name, ours[name], theirs[name], design) for name in ours if name in theirs
    }


def share_difference(one: Array, other: Array, design: Design, tests: int = 1) -> dict[str, Any]:
    """Of two models' marks on the same rows. The interval allows for so many `tests`."""
    z = NormalDist().inv_cdf(1 - 0.025 / tests)
    return _difference("accuracy", _Figure(one * 1.0), _Figure(other * 1.0), design, z)


def _difference(
    name: str, ours: _Figure, theirs: _Figure, design: Design, z: float = Z
) -> dict[str, Any]:
    if design.units < 2 or not np.isfinite([ours.by_row, theirs.by_row]).all():
        return {"difference": None, "interval": None, "better": None}
    by_row = ours.by_row - theirs.by_row
    mean = design.mean(by_row)
    error = design.error((by_row - mean) / design.total)
    # One more disagreement than was seen, so that a handful of them never looks decisive.
    unseen = design.unit(np.ones(len(by_row), bool)) / design.total if name == "accuracy" else 0.0
    freedom = math.inf if design.is_plain and name != "auroc" else error.freedom
    reach = student(z, freedom) * math.hypot(error.size, unseen)
    low, high = mean - reach - ours.inflation, mean + reach + theirs.inflation
    higher, lower = "other", "this"
    if name in ("accuracy", "auroc"):
        higher, lower, low, high = lower, higher, max(low, -1.0), min(high, 1.0)
    better = higher if low > 1e-7 else lower if high < -1e-7 else None
    return {"difference": mean, "interval": [low, high], "better": better}


def _figures(
    model: Predictions, design: Design, bins: int, positive: int | None
) -> dict[str, _Figure]:
    top = model.rows if model.complete else model.top()
    figures = {
        "accuracy": _Figure(top.correct.astype(np.float64)),
        "ece": _binned_error(bin_index(top.confidence, bins), top.confidence, top.correct, design),
        "ks": _ks(top, design),
    }
    if model.complete:
        figures |= {"nll": _Figure(model.rows.nll), "brier": _Figure(model.rows.brier)}
    if model.complete and positive is not None:
        (probs, odds), happened = model.event(positive), model.labels == positive
        curve = Curve.of_rows(probs, happened, design.weights)
        index = np.searchsorted(curve.probs[curve.equal_mass_ends(bins) - 1], probs)
        figures["binary_ece"] = _binned_error(index, probs, happened, design)
        if 0 < happened.sum() < len(happened):
            figures["auroc"] = _auroc(probs, odds, happened, design)
    return figures


def _binned_error(index: Integers, probs: Floats, outcomes: Array, design: Design) -> _Figure:
    bins = Bins(*bin_sums(index, probs, outcomes, int(index.max()) + 1, design.weights))
    if not design.is_plain:
        bins = replace(bins, noise=design.gap_noise(bins, index, probs, outcomes))
    noise = np.sqrt(bins.variance) + 1e-12
    # E|gap + noise| − |gap| for a gap one deviation smaller than the one seen.
    gaps = np.maximum(np.abs(bins.gaps) / noise - 1, 0)
    excess = [
        math.sqrt(2 / math.pi) * math.exp(-gap * gap / 2) - gap * math.erfc(gap / math.sqrt(2))
        for gap in gaps.tolist()
    ]
    return _Figure(np.sign(bins.gaps)[index] * (probs - outcomes), float(noise @ excess) / bins.n)


def _ks(top: Top, design: Design) -> _Figure:
    residuals = top.confidence - top.correct
    _, rank = np.unique(top.confidence, return_inverse=True)
    drift = np.cumsum(np.bincount(rank, design.weights * residuals))
    peak = int(np.abs(drift).argmax())
    noise = design.error(residuals).size / design.total
    return _Figure(
        np.sign(drift[peak]) * residuals * (rank <= peak), _MEAN_BROWNIAN_MAXIMUM * noise
    )


def _auroc(probs: Floats, odds: Floats, happened: Array, design: Design) -> _Figure:
    order, by_row = np.argsort(odds), np.empty(len(odds))
    events = Events("", probs[order], odds[order], happened[order], design.reordered(order))
    area, influence = auroc_influence(events)
    by_row[order] = area + influence * design.total
    return _Figure(by_row)
