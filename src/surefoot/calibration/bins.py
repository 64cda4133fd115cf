"""Predicted probabilities and their outcomes, summed in bins."""

from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError

DEFAULT_BINS = 15
MAX_BINS = 1_000


@dataclass(frozen=True)
class Bins:
    """Each field has a sum for every bin."""

    count: Floats
    predicted: Floats
    observed: Floats
    squares: Floats
    """Of the probabilities."""
    products: Floats
    """Of probability and outcome."""

    @property
    def n(self) -> int:
        return int(self.count.sum())

    @property
    def gaps(self) -> Floats:
        return self.predicted - self.observed

    @property
    def error(self) -> float:
        return float(np.abs(self.gaps).sum() / self.n)

    @property
    def largest_gap(self) -> float:
        return float((np.abs(self.gaps) / np.maximum(self.count, 1)).max())

    @property
    def calibrated_variance(self) -> Floats:
        """Of each gap, if the probabilities are true."""
        return np.maximum(self.predicted - self.squares, 0)

    @property
    def variance(self) -> Floats:
        """Of each gap: as observed, but at least as if calibrated: rare errors may be unseen."""
        observed = self.squares - 2 * self.products + self.observed
        return np.maximum(observed, self.calibrated_variance)


def check_bins(bins: int) -> None:
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= MAX_BINS:
        raise InputError(f"`bins` must be a whole number from 1 to {MAX_BINS:,}, not {bins!r}.")


def bin_index(probs: Floats, bins: int) -> Integers:
    """Bin m is (m/M, (m+1)/M], and 0 is in the first."""
    index = (probs * bins).astype(np.intp)
    index -= probs <= index / bins
    return np.maximum(index, 0, out=index)


def bin_sums(index: Integers, probs: Floats, outcomes: Array, bins: int) -> Floats:
    """The fields of `Bins`, one a row."""
    weights = (None, probs, outcomes, probs * probs, probs * outcomes)
    return np.array([np.bincount(index, weight, bins) for weight in weights], np.float64)
