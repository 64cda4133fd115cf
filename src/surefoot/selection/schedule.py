"""Divides the training budget into rounds. It needs only the number of samples, not the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from surefoot.errors import InputError
from surefoot.labels.noise import Noise
from surefoot.selection.options import SelectionOptions
from surefoot.selection.policies import POLICIES

_NOISE_FITS = (1e-12, 1 / 8, 1 / 4, 1 / 2)
"""The noise is estimated after the rounds that pass these shares of the budget.

The first comes before any sample is seen twice, because some models learn a label at one sight.
"""


def epoch_equivalents(trained: float, scored: float, samples: int) -> float:
    """Cost in passes over the training data. Scoring a sample counts a third of training on it."""
    return (trained + scored / 3) / samples


@dataclass(frozen=True)
class Round:
    """One round's place in the run, and its size."""

    index: int
    first_step: int
    progress: float
    """The share of the budget spent before this round."""
    pool_size: int
    steps: int
    """One pass over the pool, or what is left of a budget in epochs."""


class Schedule:
    """Works out each round's pool size and steps from the budget and the policy."""

    def __init__(self, samples: int, options: SelectionOptions, held_out: int = 0) -> None:
        """`held_out` samples are scored for each noise estimate, out of a budget in epochs."""
        self.samples = samples
        self.options = options
        self.policy = POLICIES[options.order](options)
        self.held_out = held_out if options.fits_noise else 0
        epochs = options.epochs or 0
        steps = round(epochs * self._steps(samples))
        first = self._steps(self.policy.size(samples, 0, 0.0, Noise())) if self.held_out else steps
        if first < steps:
            most_fits = 1 + sum(mark > first / steps for mark in _NOISE_FITS)
            left = epochs * samples - most_fits * self.held_out / 3
            steps = min(steps, int(left // min(samples, options.batch_size)))
        self._step_budget = max(1, steps)

    def __iter__(self) -> Iterator[Round]:
        return self.rounds_from(0, 0, Noise())

    def rounds_from(self, index: int, step: int, noise: Noise) -> Iterator[Round]:
        """The rounds until the budget is spent, if this estimate of the noise stands."""
        while (progress := self.progress(index, step)) < 1:
            size = self.policy.size(self.samples, index, progress, noise)
            steps = self._steps(size)
            if self.options.rounds is None:
                steps = min(steps, self._step_budget - step)
            yield Round(index, step, progress, size, steps)
            index, step = index + 1, step + steps

    def progress(self, index: int, step: int) -> float:
        """The share of the budget spent: of its steps if it is in epochs, else of its rounds."""
        rounds = self.options.rounds
        return step / self._step_budget if rounds is None else index / rounds

    def trained(self, round: Round) -> int:
        """How many samples a round trains on: its whole pool, unless the budget ends first."""
        return min(round.pool_size, round.steps * self.options.batch_size)

    def fits_noise_after(self, round: Round) -> bool:
        reached = self.progress(round.index + 1, round.first_step + round.steps)
        passes = any(round.progress < mark <= reached for mark in _NOISE_FITS)
        return self.options.fits_noise and passes and reached < 1

    def check_selects(self) -> None:
        """Refuse a selection that would never leave a sample out."""
        is_planned = self.policy.selects and not self.options.paces_by_noise
        if is_planned and all(round.pool_size == self.samples for round in self):
            raise InputError(
                f"Every pool would hold all {self.samples:,} training samples, so "
                f"`order={self.options.order}` has no effect. A growing pool holds one batch at "
                "least, and none is selected during the warm-up. Lower `batch_size` or `warmup`, "
                "choose a slower pacing, or use `recipe=standard`."
            )

    def _steps(self, samples: int) -> int:
        return math.ceil(samples / self.options.batch_size)
