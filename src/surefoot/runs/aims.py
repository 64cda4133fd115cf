"""What a person checks for: a better model, narrow estimates, or a promise."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.check_files import AGAIN, CHOSEN, RANDOM
from surefoot.data.rows import Rows
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import InputError
from surefoot.labels import choosing, outlook
from surefoot.labels.checks import FIRST_RANDOM, LATER_RANDOM_SHARE, RANDOM_SHARE_IN_TIME
from surefoot.labels.estimate import LabelEstimate
from surefoot.runs.labelling import Labeller, StatedLabeller
from surefoot.seeds import Stream, generator

MODEL, ESTIMATE, PROMISE = "model", "estimate", "promise"
_FOR_THE_MODEL = 100
"""So many checks improve the model, before those that carry a promise."""
_FIRST_LESSON = 22
"""Doubled, it stays just below round numbers of answers, of which some are second ones."""
_REMEMBERED = 10
"""A person would only recall so many of their latest answers."""


@dataclass(frozen=True)
class Aim:
    name: str = MODEL
    target_accuracy: float | None = None

    @classmethod
    def of(cls, aim: str | None, target_accuracy: float | None) -> "Aim":
        if aim not in (None, MODEL, ESTIMATE):
            raise InputError(f"`aim` is {aim!r}. Give {MODEL} or {ESTIMATE}.")
        if target_accuracy is None:
            return cls(aim or MODEL)
        if aim == ESTIMATE:
            raise InputError("`target_accuracy` is an aim of its own. Drop it, or drop `aim`.")
        return cls(PROMISE, DecisionSettings(target_accuracy).target_accuracy)


def seed_of(checker: str, seed: int) -> int:
    """People who check at the same time get different rows."""
    return seed + zlib.crc32(checker.encode())


@dataclass(frozen=True)
class Batch:
    """An entry a row to check in each array."""

    rows: Integers
    drawn: Array
    chances: Floats


@dataclass(frozen=True)
class Asker:
    """It asks the label estimate only if it must, so the first random rows come at once."""

    aim: Aim
    rows: Rows
    labeller: Labeller | StatedLabeller
    seed: int
    checker: str = ""

    @cached_property
    def estimate(self) -> LabelEstimate:
        return self.labeller.estimate(self.rows)

    @property
    def lacks_classes(self) -> bool:
        """Until checks have named two, there is no estimate, and rows are random."""
        return len(self.rows.classes) < 2

    @property
    def left_for_the_model(self) -> int:
        """How many more rows are chosen for the model, before all are drawn by chance."""
        if self.lacks_classes:
            return len(self.rows)
        until = {MODEL: len(self.rows), PROMISE: _FOR_THE_MODEL}.get(self.aim.name, 0)
        return max(0, until - len(self.rows.checked.lines))

    def next(self, count: int) -> Batch:
        drawable, random = self.rows.open_to_checks()[0], self._random
        if not len(drawable):
            raise InputError(
                f"The checks list all {self.rows.in_use.sum():,} samples, so none is left."
            )
        count = min(count, len(self.rows))
        again = self.to_ask_again(int(count * self.share_again + random.random()))
        fresh = count - len(again)
        first = min(self.left_for_the_model, fresh)
        owed = first if self.lacks_classes else self.rows.check_sample().random_owed
        is_random = choosing.random_among_next(first, owed, random, self.share_random)
        useful = drawable[:0] if is_random.all() else self.most_useful(first)
        rows = choosing.in_turn(is_random, drawable, useful, random)
        more, chances = self.by_need(np.setdiff1d(drawable, rows), fresh - first)
        is_even = np.append(is_random[: len(rows)], np.isnan(chances))
        drawn = np.where(is_even, RANDOM, CHOSEN).astype(object)
        places = random.integers(len(drawn) + 1, size=len(again))
        return Batch(
            np.insert(np.append(rows, more), places, again),
            np.insert(drawn, places, AGAIN),
            np.insert(np.append(np.full(len(rows), np.nan), chances), places, np.nan),
        )

    def most_useful(self, count: int) -> Integers:
        """Where others check too, they would all pick the same rows, so chance takes a share."""
        choosable, lines = self.rows.open_to_checks()[1], self.rows.checked.lines.values()
        people = len({line.checker for line in lines if line.checker} | {self.checker})
        times = 2 * people if self.checker and people > 1 else 1
        useful = choosing.most_useful(self.estimate, choosable, times * count, self._random)
        return useful[np.sort(self._random.permutation(len(useful))[:count])]

    def by_need(self, among: Integers, count: int) -> tuple[Integers, Floats]:
        """Rows in the order in which they were drawn, and each one's chance.

        Chances that follow the spread of a row's answer give the narrowest intervals. A promise
        gets even ones: the final model ranks rows anew, and one mistake that stands for many rows
        costs more than favouring the sure rows gains.
        """
        if not (count and len(among) and self.aim.name == ESTIMATE):
            return self._random.permutation(among)[:count], np.full(min(count, len(among)), np.nan)
        needs = np.sqrt(choosing.impurity(self.estimate.doubts[among]))
        return choosing.drawn(among, needs, count, self._random)

    @property
    def share_random(self) -> float:
        return LATER_RANDOM_SHARE if self.rows.part.times is None else RANDOM_SHARE_IN_TIME

    @property
    def share_again(self) -> float:
        is_early = self.lacks_classes or len(self.rows.checked.checks) < FIRST_RANDOM
        return 0.0 if is_early else choosing.share_to_ask_again(self.estimate)

    def to_ask_again(self, count: int) -> Integers:
        if not count:
            return np.zeros(0, np.int64)
        checked = self.rows.checked
        waiting = [row for row, line in checked.repeats if line.answer < 0]
        barred = np.array([*waiting, *checked.checks.rows[-_REMEMBERED:]], np.int64)
        return choosing.to_ask_again(self.estimate, count, barred, self._random)

    def outlook(self) -> list[dict[str, Any]]:
        """What `more` checks would give: a `reach` of the intervals, or a share `answered`."""
        if self.aim.name == MODEL or self.lacks_classes:
            return []
        sample = self.rows.check_sample().knowing(self.estimate)
        if self.aim.target_accuracy is None:
            return outlook.of_estimates(sample, self.estimate)
        target, spent = self.aim.target_accuracy, self.left_for_the_model
        return outlook.of_promise(sample, self.estimate, self._predicted, target, spent)

    @cached_property
    def _random(self) -> np.random.Generator:
        checked = self.rows.checked
        asked = 1 + len(checked.lines) + len(checked.repeats)
        return generator(seed_of(self.checker, self.seed), Stream.CHECK, asked)

    @cached_property
    def _predicted(self) -> Floats:
        """Each row's log-probabilities, by a quick model that did not train on it.

        That model learns again only when the checks have doubled, so it is mostly in the cache.
        """
        if not isinstance(self.labeller, Labeller):
            raise InputError(
                "`target_accuracy` aims at a model's promise, and the data holds no samples to "
                "learn from. To finish the labels themselves, give `aim=estimate`."
            )
        checked = self.rows.checked
        teaching = _FIRST_LESSON * (1 << (len(checked.lines) // _FIRST_LESSON).bit_length() >> 1)
        earlier = replace(checked.first(teaching), repeats=())
        taught = self.labeller.estimate(replace(self.rows, checked=earlier))
        return self.labeller.cross_predicted(targets=taught.targets())
