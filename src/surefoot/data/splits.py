"""Stratified splits. Each sample has its own draw, so a corrected label moves few others."""

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.selection.ordering import Strata, quotas


def held_out(labels: Integers, share: float, draw: Floats) -> Array:
    """A mask of about `share` of each class. Every class keeps one sample outside it."""
    strata = Strata(labels)
    counts = quotas(max(1, round(share * len(labels))), strata.sizes)
    counts = np.minimum(counts, np.maximum(strata.sizes - 1, 0))
    mask = np.zeros(len(labels), bool)
    mask[strata.first(counts, draw, draw)] = True
    return mask


def stratified_sample(labels: Integers, count: int, draw: Floats) -> Integers:
    strata = Strata(labels)
    return np.sort(strata.first(quotas(count, strata.sizes), draw, draw))


def fold_numbers(labels: Integers, folds: int, draw: Floats) -> Integers:
    """Each sample's fold. Dealing class after class spreads rare classes too."""
    numbers = np.empty(len(labels), np.int64)
    numbers[np.lexsort((draw, labels))] = np.arange(len(labels)) % folds
    return numbers
