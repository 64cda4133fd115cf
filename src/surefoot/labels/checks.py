"""Labels that a person checked."""

from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.targets import NO_LABEL

FIRST_RANDOM = 25
LATER_RANDOM_SHARE, RANDOM_SHARE_IN_TIME = 0.25, 0.5
"""Where rows happen in time, only the random checks of later rows can validate."""
FEWEST_RANDOM = 30
"""Fewer random checks than this carry no estimate."""
_MOST_STRETCHES = 8
_FEWEST_TO_TELL, _MOST_COMPARED, _SHUFFLES = 50, 1000, 500


@dataclass(frozen=True, eq=False)
class Checks:
    """An entry a check in each array, in the order in which the checks were made."""

    rows: Integers
    answers: Integers
    """NO_LABEL for a random row that was dropped, skipped or left unsure."""
    random: Array
    """Whether chance drew the row from those that had not been checked before it."""
    chances: Floats | None = None
    """The chance that the draw fell on this row. NaN, or None for all, where chances were even."""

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
        chances = None if self.chances is None else self.chances[which]
        return Checks(self.rows[which], self.answers[which], self.random[which], chances)

    def among(self, is_kept: Array) -> "Checks":
        """Those of the rows that the mask keeps."""
        return self.take(is_kept[self.rows])


def corrections_lost_their_chance(checks: Checks, given: Integers) -> bool:
    """Whether drawn rows confirm their labels, and all between them lie corrections that seem
    undrawn. A person's own picks come in a few stretches.
    """
    has_chance = np.flatnonzero([] if checks.chances is None else checks.chances > 0)
    if not len(has_chance):
        return False
    among = checks.take(slice(has_chance[0], has_chance[-1])).answered
    is_changed, others = among.answers != given[among.rows], ~among.random
    if np.count_nonzero(np.diff(1 * others) > 0) < _MOST_STRETCHES:
        return False
    return bool(is_changed[others].mean() > 0.9 and is_changed[~others].sum() < others.sum() / 4)


def seem_unrelated(checks: Checks, given: Integers, guesses: Integers) -> bool:
    """Whether the answers go with neither the labels nor a model's guesses, as those two do.

    Only random checks can tell, since the others were chosen where labels and guesses fail.
    """
    random, own = np.random.default_rng(0), checks.among(given != NO_LABEL)
    own = own.take(own.random) if own.random.any() else own
    some = random.permutation(np.flatnonzero(given != NO_LABEL))[:_MOST_COMPARED]
    if (
        len(own) < _FEWEST_TO_TELL
        or len(own) - np.bincount(own.answers).max() < _FEWEST_TO_TELL / 2
    ):
        return False
    return _go_together(given[some], guesses[some], random) and not any(
        _go_together(own.answers, theirs[own.rows], random) for theirs in (given, guesses)
    )


def _go_together(one: Integers, other: Integers, random: np.random.Generator) -> bool:
    """Whether more entries agree, or more pairs are alike in both, than in any shuffle.

    Few entries show even a true tie only faintly, so they must beat fewer shuffles.
    """

    def counts(shuffled: Integers) -> tuple[int, int]:
        cells = np.unique(one * (other.max() + 1) + shuffled, return_counts=True)[1]
        return int((one == shuffled).sum()), int(cells @ cells)

    shuffles = range(min(_SHUFFLES, 10 * len(one) ** 3 // _FEWEST_TO_TELL**3 + 1))
    by_chance = np.max([counts(random.permutation(other)) for _ in shuffles], axis=0)
    return bool((counts(other) > by_chance).any())
