"""All randomness, as a function of (seed, stream, round).

No generator is carried from round to round, so a resumed run equals an unbroken one, and runs
that share a seed share their split, noise and initial weights.
"""

from enum import IntEnum, unique

import numpy as np


@unique
class Stream(IntEnum):
    """Stored runs depend on these numbers: add streams, never renumber them."""

    # There is no 0. That would be default_rng(seed), from which users draw their data.
    NOISE = 1
    WEIGHTS = 2
    RANKING = 3
    SHUFFLE = 4
    AUGMENT = 5
    MIXUP = 6
    DROPOUT = 7
    FOLDS = 8
    VALIDATION_NOISE = 9
    SUBSET = 10
    NOISE_SAMPLE = 11
    LONG_TAIL = 12
    CHECK = 13
    SPLIT = 14
    REFERENCE = 19
    EVIDENCE = 20
    DRIVERS = 21
    FLIPS = 30


def generator(seed: int, stream: Stream, round: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence([seed, stream, round]))


def integer_seed(seed: int, stream: Stream, round: int = 0) -> int:
    """A seed for a library that takes one number."""
    return int(np.random.SeedSequence([seed, stream, round]).generate_state(1)[0])
