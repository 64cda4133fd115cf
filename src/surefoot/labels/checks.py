"""Labels that a person checked, and which to check next."""

from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.targets import NO_LABEL

FEWEST_RANDOM = 30
"""Fewer random checks than this carry no estimate."""
FIRST_RANDOM = 100
LATER_RANDOM_SHARE = 0.25
_CANDIDATES_A_ROW = 2
"""The most doubtful rows resemble each other, so a batch is drawn from a wider set."""
_MOST_COMPARED, _SHUFFLES = 1000, 500


@dataclass(frozen=True, eq=False)
class Checks:
    """An entry a check in each array, in the order in which the checks were made."""

    rows: Integers
    answers: Integers
    """NO_LABEL for a random row that was dropped, skipped or left unsure."""
    random: Array
    """Whether the row was drawn at random from those that had not been checked before it."""

    @classmethod
    def none(cls) -> "Checks":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def answered(self) -> "Checks":
        return self.take(self.answers != NO_LABEL)

    @property
    def can_estimate(self) -> bool:
        return bool(self.answered.random.sum() >= FEWEST_RANDOM)

    def take(self, which: Array | slice) -> "Checks":
        return Checks(self.rows[which], self.answers[which], self.random[which])

    def among(self, is_kept: Array) -> "Checks":
        """Those of the rows that the mask keeps."""
        return self.take(is_kept[self.rows])


def next_checks(
    is_random: Array,
    drawable: Integers,
    choosable: Integers,
    probs: Floats | None,
    generator: np.random.Generator,
) -> Integers:
    """A row for each entry of `is_random`, for as long as any is left.

    A chosen row is one whose two likeliest classes are close under `probs`, which is needed only if
    there are chosen rows. Each random row is drawn from all that are not above it, so a person may
    stop at any line.
    """
    shuffled = useful = generator.permutation(drawable)
    if not is_random.all():
        assert probs is not None
        top = np.partition(probs[choosable], -2, axis=1)
        useful = choosable[np.lexsort((generator.random(len(top)), top[:, -1] - top[:, -2]))]
        generator.shuffle(useful[: _CANDIDATES_A_ROW * int((~is_random).sum())])
    queues = {True: iter(shuffled.tolist()), False: iter([*useful.tolist(), *shuffled.tolist()])}
    taken: dict[int, None] = {}
    for kind in is_random[: len(drawable)].tolist():
        taken[next(row for row in queues[kind] if row not in taken)] = None
    return np.array(list(taken), np.int64)


def random_among_next(count: int, owed: int, generator: np.random.Generator) -> Array:
    """Which of the next checks are random: as many as are `owed`, and a quarter of the others."""
    first = min(count, owed)
    return generator.permutation(count) < first + round((count - first) * LATER_RANDOM_SHARE)


def seem_unrelated(checks: Checks, given: Integers, guesses: Integers) -> bool:
    """Whether the answers go with neither the labels nor a model's guesses, as those two do."""
    random, own = np.random.default_rng(0), checks.among(given != NO_LABEL)
    some = random.permutation(np.flatnonzero(given != NO_LABEL))[:_MOST_COMPARED]
    if len(own) < FEWEST_RANDOM or np.bincount(own.answers).max() > 0.9 * len(own):
        return False
    return _go_together(given[some], guesses[some], random) and not any(
        _go_together(own.answers, theirs[own.rows], random) for theirs in (given, guesses)
    )


def _go_together(one: Integers, other: Integers, random: np.random.Generator) -> bool:
    """Whether more entries agree, or more pairs are alike in both, than in any shuffle."""

    def counts(shuffled: Integers) -> tuple[int, int]:
        cells = np.unique(one * (other.max() + 1) + shuffled, return_counts=True)[1]
        return int((one == shuffled).sum()), int(cells @ cells)

    by_chance = np.max([counts(random.permutation(other)) for _ in range(_SHUFFLES)], axis=0)
    return bool((counts(other) > by_chance).any())
