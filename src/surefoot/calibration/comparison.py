"""Two models on the same rows. Pairing removes the noise that they share.

Each figure is, to first order, a mean over rows, so the rows' differences give the interval. ECE
and KS are also inflated by noise, and the interval widens by what that can be for either model.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.bins import Bins, Curve, bin_index, bin_sums
from surefoot.calibration.intervals import Z
from surefoot.calibration.predictions import Predictions, Top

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
    ours, theirs = _figures(one, bins, positive), _figures(other, bins, positive)
    return {name: _difference(name, ours[name], theirs[name]) for name in ours if name in theirs}


def _difference(name: str, ours: _Figure, theirs: _Figure) -> dict[str, Any]:
    if len(ours.by_row) < 2 or not np.isfinite([ours.by_row, theirs.by_row]).all():
        return {"difference": None, "interval": None, "better": None}
    by_row = ours.by_row - theirs.by_row
    mean, n = float(by_row.mean()), len(by_row)
    # One more disagreement than was seen, so that a handful of them never looks decisive.
    unseen = 1.0 if name == "accuracy" else 0.0
    reach = Z * math.sqrt(n * by_row.var(ddof=1) + unseen) / n
    low, high = mean - reach - ours.inflation, mean + reach + theirs.inflation
    higher, lower = ("this", "other") if name in ("accuracy", "auroc") else ("other", "this")
    better = higher if low > 1e-7 else lower if high < -1e-7 else None
    return {"difference": mean, "interval": [low, high], "better": better}


def _figures(model: Predictions, bins: int, positive: int | None) -> dict[str, _Figure]:
    top = model.rows if model.complete else model.top()
    figures = {
        "accuracy": _Figure(top.correct.astype(np.float64)),
        "ece": _binned_error(bin_index(top.confidence, bins), top.confidence, top.correct),
        "ks": _ks(top),
    }
    if model.complete:
        figures |= {"nll": _Figure(model.rows.nll), "brier": _Figure(model.rows.brier)}
    if model.complete and positive is not None:
        (probs, odds), happened = model.event(positive), model.labels == positive
        curve = Curve.of_rows(probs.copy(), happened)
        index = np.searchsorted(curve.probs[curve.equal_mass_ends(bins) - 1], probs)
        figures["binary_ece"] = _binned_error(index, probs, happened)
        if 0 < happened.sum() < len(happened):
            figures["auroc"] = _auroc(odds, happened)
    return figures


def _binned_error(index: Integers, probs: Floats, outcomes: Array) -> _Figure:
    bins = Bins(*bin_sums(index, probs, outcomes, int(index.max()) + 1))
    noise = np.sqrt(bins.variance) + 1e-12
    # E|gap + noise| − |gap| for a gap one deviation smaller than the one seen.
    gaps = np.maximum(np.abs(bins.gaps) / noise - 1, 0)
    excess = [
        math.sqrt(2 / math.pi) * math.exp(-gap * gap / 2) - gap * math.erfc(gap / math.sqrt(2))
        for gap in gaps.tolist()
    ]
    return _Figure(np.sign(bins.gaps)[index] * (probs - outcomes), float(noise @ excess) / bins.n)


def _ks(top: Top) -> _Figure:
    residuals = top.confidence - top.correct
    _, rank = np.unique(top.confidence, return_inverse=True)
    drift = np.cumsum(np.bincount(rank, residuals))
    peak = int(np.abs(drift).argmax())
    noise = math.sqrt(residuals @ residuals) / len(residuals)
    return _Figure(
        np.sign(drift[peak]) * residuals * (rank <= peak), _MEAN_BROWNIAN_MAXIMUM * noise
    )


def _auroc(odds: Floats, happened: Array) -> _Figure:
    """DeLong's: each row's share of the other class that it is rightly ordered against."""
    _, rank = np.unique(odds, return_inverse=True)
    hits, misses = np.bincount(rank, happened), np.bincount(rank, ~happened)
    below = (np.cumsum(misses) - misses / 2) / misses.sum()
    above = 1 - (np.cumsum(hits) - hits / 2) / hits.sum()
    area, rate = below[rank[happened]].mean(), happened.mean()
    deviation = np.where(happened, (below[rank] - area) / rate, (above[rank] - area) / (1 - rate))
    return _Figure(area + deviation)
