"""Calibration metrics of checked predictions, one at a time. docs/methods.md defines them."""

import numpy as np

from surefoot.calibration.bins import DEFAULT_BINS, Bins, bin_index, bin_sums, check_bins
from surefoot.calibration.curve import Curve
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.tally import Tally, add_classwise_gaps


def binned(predictions: Predictions, bins: int = DEFAULT_BINS) -> Bins:
    check_bins(bins)
    sums = np.zeros((5, bins))
    for block in predictions.blocks(cost=16):
        top = predictions.take(block).top()
        sums += bin_sums(bin_index(top.confidence, bins), top.confidence, top.correct, bins)
    return Bins(*sums)


def classwise_ece(predictions: Predictions, bins: int = DEFAULT_BINS) -> float:
    check_bins(bins)
    gaps = np.zeros((predictions.classes, bins))
    for block in predictions.blocks(cost=24):
        add_classwise_gaps(gaps, predictions.labels[block], predictions.probs(block))
    return float(np.abs(gaps).sum(axis=1).mean() / len(predictions.labels))


def curve(predictions: Predictions) -> Curve:
    confidence, correct = np.empty(len(predictions.labels)), np.empty(len(predictions.labels), bool)
    for block in predictions.blocks():
        top = predictions.take(block).top()
        confidence[block], correct[block] = top.confidence, top.correct
    return Curve.of_rows(confidence, correct)


def tallied(predictions: Predictions, bins: int = DEFAULT_BINS) -> Tally:
    tally = Tally(predictions.classes, bins)
    for part in predictions.parts():
        tally.add(part)
    return tally


def point_metrics(predictions: Predictions, bins: int = DEFAULT_BINS) -> dict[str, float]:
    """The figures that are cheap enough to take after every round."""
    tally = tallied(predictions, bins)
    sums = tally.binned
    return {
        "accuracy": float(sums.observed.sum() / sums.n),
        "ece": sums.error,
        "mce": sums.largest_gap,
        "ks": curve(predictions).ks(),
        "cece": tally.cece(),
        "nll": tally.mean("nll"),
        "brier": tally.mean("brier"),
    }
