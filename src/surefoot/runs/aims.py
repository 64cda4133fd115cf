"""What a person checks for: a better model, narrow estimates, or a promise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.check_files import AGAIN, CHOSEN, RANDOM
from surefoot.data.rows import Rows
from surefoot.errors import InputError
from surefoot.labels import choosing, outlook
from surefoot.labels.estimate import LabelEstimate
from surefoot.runs.labelling import Labeller
from surefoot.seeds import Stream, generator

MODEL, ESTIMATE, PROMISE = "model", "estimate", "promise"
_FOR_THE_MODEL = 50
"""So many checks improve the model, before those that carry a promise."""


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
        return cls(PROMISE, checked_target(target_accuracy))


def checked_target(accuracy: Any) -> float:
    if not (isinstance(accuracy, float) and 0 < accuracy < 1):
        raise InputError(f"`target_accuracy` is {accuracy}. Give a share below 1, such as 0.9.")
    return accuracy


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
    labeller: Labeller
    seed: int

    @cached_property
    def estimate(self) -> LabelEstimate:
        return self.labeller.estimate(self.rows)

    def next(self, count: int) -> Batch:
        checked, (drawable, choosable) = self.rows.checked, self.rows.open_to_checks()
        if not len(drawable):
            raise InputError(
                f"The checks list all {self.rows.in_use.sum():,} samples, so none is left."
            )
        random = generator(self.seed, Stream.CHECK, 1 + len(checked.lines) + len(checked.repeats))
        count, again = min(count, len(self.rows)), drawable[:0]
        if checked.checks and (wanted := choosing.count_to_ask_again(self.estimate, count, random)):
            waiting = np.array([row for row, line in checked.repeats if line.answer < 0], np.int64)
            again = choosing.to_ask_again(self.estimate, wanted, waiting, random)
        fresh = count - len(again)
        for_the_model = {MODEL: fresh, PROMISE: _FOR_THE_MODEL - len(checked.lines)}
        first = int(np.clip(for_the_model.get(self.aim.name, 0), 0, fresh))
        is_random = choosing.random_among_next(first, self.rows.check_sample().random_owed, random)
        useful = choosable[:0]
        if not is_random.all():
            useful = choosing.most_useful(self.estimate, choosable, first, random)
        rows = choosing.in_turn(is_random, drawable, useful, random)
        drawn = np.where(is_random[: len(rows)], RANDOM, CHOSEN)
        chances = np.full(len(rows), np.nan)
        if fresh > first and len(left := np.setdiff1d(drawable, rows)):
            more, theirs = choosing.drawn(left, self._needs[left], fresh - first, random)
            rows, chances = np.append(rows, more), np.append(chances, theirs)
            drawn = np.append(drawn, [CHOSEN] * len(more))
        places = random.integers(len(rows) + 1, size=len(again))
        return Batch(
            np.insert(rows, places, again),
            np.insert(drawn.astype(object), places, AGAIN),
            np.insert(chances, places, np.nan),
        )

    def outlook(self) -> list[dict[str, Any]]:
        """What `more` checks would give: a `reach` of the intervals, or a share `answered`."""
        if self.aim.name == MODEL:
            return []
        sample = self.rows.check_sample().knowing(self.estimate)
        if self.aim.target_accuracy is None:
            return outlook.of_estimates(sample, self.estimate)
        spent = max(0, _FOR_THE_MODEL - len(self.rows.checked.lines))
        return outlook.of_promise(sample, *self._mistakes, self.aim.target_accuracy, spent)

    @property
    def _needs(self) -> Floats:
        """Chances that follow the spread of a row's answer give the narrowest intervals."""
        if self.aim.target_accuracy is None:
            return np.sqrt(choosing.impurity(self.estimate.doubts))
        confidence, wrong = self._mistakes
        return np.sqrt(wrong) * outlook.may_be_answered(confidence, wrong, self.aim.target_accuracy)

    @cached_property
    def _mistakes(self) -> tuple[Floats, Floats]:
        """For each row, a quick model's confidence, and the chance that it is wrong.

        That model learns again only when the checks have doubled, so it is mostly in the cache.
        """
        lines, estimate = [*self.rows.checked.lines.items()], self.estimate
        teaching = _FOR_THE_MODEL * (1 << (len(lines) // _FOR_THE_MODEL).bit_length() >> 1)
        earlier = replace(self.rows.checked, lines=dict(lines[:teaching]), repeats=())
        taught = self.labeller.estimate(replace(self.rows, checked=earlier))
        log_probs = self.labeller.cross_predicted(targets=taught.targets())
        right = estimate.doubts[np.arange(len(log_probs)), log_probs.argmax(axis=1)]
        return log_probs.max(axis=1), (1 - right).clip(0)
