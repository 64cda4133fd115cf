"""Predicted probabilities and their outcomes: summed in bins, or sorted into a curve."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError

DEFAULT_BINS = 15
MAX_BINS = 1_000
GRID_CELLS = 8192

_CHUNK = 1 << 15
_SMOOTHING_STEPS = 4096


def ratio(top: Array, bottom: Array) -> Floats:
    """0 where there is nothing to divide by, as in an empty bin."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


@dataclass(frozen=True)
class GapNoise:
    """How weights and clusters change the chance variation of the bins' gaps."""

    effect: Floats
    """Each gap's variance if the probabilities are true, over that of plain rows."""
    observed: Floats
    """Each gap's variance, as observed."""
    correlation: Floats
    freedom: float


@dataclass(frozen=True)
class Bins:
    """Each array has a sum for every bin. Weights, if any, average 1."""

    count: Floats
    predicted: Floats
    observed: Floats
    squares: Floats
    """Of the probabilities."""
    products: Floats
    """Of probability and outcome."""
    noise: GapNoise | None = None
    """None for independent rows that count alike."""

    @property
    def n(self) -> int:
        return round(float(self.count.sum()))

    @property
    def gaps(self) -> Floats:
        return self.predicted - self.observed

    @property
    def error(self) -> float:
        return float(np.abs(self.gaps).sum() / self.n)

    @property
    def largest_gap(self) -> float:
        return float(ratio(np.abs(self.gaps), self.count).max())

    @property
    def calibrated_variance(self) -> Floats:
        """Of each gap, if the probabilities are true and the rows plain."""
        return np.maximum(self.predicted - self.squares, 0)

    @property
    def variance(self) -> Floats:
        """Of each gap: as observed, but at least as if calibrated: rare errors may be unseen."""
        if self.noise:
            return np.maximum(self.noise.observed, self.calibrated_variance * self.noise.effect)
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


def sums_by(index: Integers, values: Array, length: int = 0) -> Floats:
    return np.asarray(np.bincount(index, values, length), np.float64)


def bin_sums(
    index: Integers, probs: Floats, outcomes: Array, bins: int, weights: Floats | None = None
) -> Floats:
    """The sums of `Bins`, one a row."""
    mass, hits = (probs, outcomes) if weights is None else (probs * weights, outcomes * weights)
    terms = (weights, mass, hits, mass * probs, mass * outcomes)
    return np.array([np.bincount(index, term, bins) for term in terms], np.float64)


@dataclass(frozen=True)
class Curve:
    """Points by rising probability. A point is a row, or the mean of a grid cell's rows."""

    probs: Floats
    hits: Array
    count: Array

    @classmethod
    def of_rows(cls, probs: Floats, hits: Array, weights: Floats | None = None) -> "Curve":
        """Without weights, sorts in `probs`' own memory: a float from 0 orders as its bits do."""
        if weights is not None:
            order = np.argsort(probs)
            return cls(probs[order], (hits * weights)[order], weights[order])
        keys = probs.view(np.uint64)
        keys <<= 1
        keys |= hits
        keys.sort()
        hits = np.bitwise_and(keys, 1, out=np.empty(len(keys), np.uint8), casting="unsafe")
        keys >>= 1
        return cls(probs, hits, np.broadcast_to(1.0, len(probs)))

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[Array, ...]]:
        stop = len(self.probs) if stop is None else stop
        size = min(_CHUNK, max(1024, len(self.probs) // 16))
        for first in range(start, stop, size):
            chunk = slice(first, min(first + size, stop))
            yield self.probs[chunk], self.hits[chunk].astype(np.float64), self.count[chunk]

    def ks(self) -> float:
        drift = self.probs * self.count
        drift -= self.hits
        np.abs(np.cumsum(drift, out=drift), out=drift)
        ends_of_ties = np.append(self.probs[1:] != self.probs[:-1], True)
        return float(drift.max(where=ends_of_ties, initial=0) / self.count.sum())

    def equal_mass_ends(self, bins: int) -> Integers:
        """Where each bin stops. It ends with the row of rank ⌈m·n/M⌉, and all rows tied with it."""
        ranks = np.cumsum(self.count)
        # Sums of weights are rounded, and a row that ends a bin exactly must not slip out of it.
        last = np.searchsorted(ranks, np.arange(1, bins + 1) * ranks[-1] / bins - 1e-7)
        last[-1] = len(ranks) - 1
        return np.unique(np.searchsorted(self.probs, self.probs[last], side="right"))

    def equal_mass(self, bins: int) -> Bins:
        ends = self.equal_mass_ends(bins).tolist()
        sums = np.zeros((len(ends), 5))
        for index, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            for probs, hits, count in self.chunks(start, stop):
                mass = probs * count
                sums[index] += count.sum(), mass.sum(), hits.sum(), mass @ probs, hits @ probs
        return Bins(*sums.T)

    def smooth_ece(self) -> float:
        """Mirrored about 0 and 1 the residuals lie on a circle, where smoothing is a product."""
        steps = _SMOOTHING_STEPS
        residuals = np.zeros(steps + 1)
        for probs, hits, count in self.chunks():
            left = np.minimum(probs * steps, steps - 1).astype(np.intp)
            residual, share = hits - probs * count, probs * steps - left
            residuals += np.bincount(left, residual * (1 - share), steps + 1)
            residuals += np.bincount(left + 1, residual * share, steps + 1)
        residuals[[0, -1]] *= 2  # these two are their own mirror images
        spectrum = np.fft.hfft(residuals)[: steps + 1] / self.count.sum()
        del residuals
        # The lattice's own Gaussian, which stays positive at bandwidths below one step.
        decay = steps**2 * (1 - np.cos(np.pi * np.arange(steps + 1) / steps))

        def error_at(bandwidth: float) -> float:
            kernel = np.exp(-np.minimum(bandwidth**2 * decay, 100))
            smoothed = np.fft.irfft(np.multiply(spectrum, kernel, out=kernel))
            return float(np.abs(smoothed, out=smoothed).sum() / 2)

        # The error falls as the bandwidth grows, so a guess and its error enclose the answer.
        low, high = 0.0, 1.0
        while high - low > 1e-9:
            guess = (low + high) / 2
            error = error_at(guess)
            low, high = max(low, min(guess, error)), min(high, max(guess, error))
        return low


def grid_cell(odds: Floats) -> Integers:
    """Cells at most 0.0005 wide in probability, and finer toward 0 and 1, where rows pile up.

    The first and the last hold the infinite log-odds alone.
    """
    cell = np.clip(np.arcsinh(odds) * (GRID_CELLS / 16) + GRID_CELLS / 2, 1, GRID_CELLS - 2)
    return np.asarray(cell.astype(np.intp) + (odds == np.inf) - (odds == -np.inf))


def grid_odds(sums: Floats, count: Floats) -> Floats:
    """Each occupied cell's mean log-odds, from the sums of its finite ones."""
    odds = ratio(sums, count)
    odds[[0, -1]] = -np.inf, np.inf
    return odds[count > 0]


def without_ties(keys: Floats, *weights: Array) -> list[Floats]:
    """Each different key of sorted ones, and the sums of the weights under it."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return [keys[starts], *(np.add.reduceat(w, starts, dtype=np.float64) for w in weights)]
