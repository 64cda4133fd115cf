"""Stratified splits. Each sample has its own draw, so a corrected label moves few others."""

import hashlib

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.selection.ordering import Strata, quotas


def draws(ids: Array, random: np.random.Generator) -> Floats:
    """A number in [0, 1) a sample. It follows the id, so a new or moved file shifts no other's."""
    names = ids.tolist()
    if all(name == str(row) for row, name in enumerate(names)):
        return random.random(len(names))
    key = random.bytes(16)
    texts = (name.encode(errors="surrogatepass") for name in names)
    hashes = b"".join(hashlib.blake2b(text, key=key, digest_size=8).digest() for text in texts)
    return np.asarray((np.frombuffer(hashes, "<u8") >> 11) / 2.0**53)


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
