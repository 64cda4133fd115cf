"""The budget, cut into rounds. This needs the number of samples, and no data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from surefoot.errors import InputError
from surefoot.selection.options import SelectionOptions
from surefoot.selection.pacing import pacing_function

_NOISE_FITS = (1e-12, 1 / 8, 1 / 4, 1 / 2)
"""The noise is estimated after the rounds that pass these shares of the budget.

The first comes before any sample is seen twice, because some models learn a label at one sight.
"""


@dataclass(frozen=True)
class Round:
    index: int
    first_step: int
    progress: float
    """The share of the budget spent before this round."""
    pool_size: int
    steps: int
    """One pass over the pool, or what is left of a budget in epochs."""


class Schedule:
    """Under `pacing=trusted` the rounds to come are a forecast, from the noise known so far."""

    def __init__(self, samples: int, options: SelectionOptions, held_out: int = 0) -> None:
        """Each estimate of the noise scores `held_out` samples. A budget in epochs pays for it."""
        self.samples = samples
        self.options = options
        self.held_out = held_out if options.fits_noise else 0
        self.wrong = 0.0
        """The estimated share of wrong labels."""
        self._share = pacing_function(options)
        epochs = options.epochs or 0
        steps = round(epochs * self._steps(samples))
        first = self._steps(self._pool_size(0, 0.0)) if self.held_out else steps
        if first < steps:
            most_fits = 1 + sum(mark > first / steps for mark in _NOISE_FITS)
            left = epochs * samples - most_fits * self.held_out / 3
            steps = min(steps, int(left // min(samples, options.batch_size)))
        self._step_budget = max(1, steps)

    def __iter__(self) -> Iterator[Round]:
        current = self.round_at(0, 0)
        while current:
            yield current
            current = self.after(current)

    def after(self, previous: Round) -> Round | None:
        return self.round_at(previous.index + 1, previous.first_step + previous.steps)

    def round_at(self, index: int, step: int) -> Round | None:
        """The round that begins there, or None once the budget is spent."""
        progress = self.progress(index, step)
        if progress >= 1:
            return None
        size = self._pool_size(index, progress)
        steps = self._steps(size)
        if self.options.rounds is None:
            steps = min(steps, self._step_budget - step)
        return Round(index, step, progress, size, steps)

    def progress(self, index: int, step: int) -> float:
        """t/T under a budget in epochs, r/R under one in rounds."""
        rounds = self.options.rounds
        return step / self._step_budget if rounds is None else index / rounds

    def trained(self, round: Round) -> int:
        """How many samples of its pool a round gets to."""
        return min(round.pool_size, round.steps * self.options.batch_size)

    def fits_noise_after(self, round: Round) -> bool:
        reached = self.progress(round.index + 1, round.first_step + round.steps)
        passes = any(round.progress < mark <= reached for mark in _NOISE_FITS)
        return self.options.fits_noise and passes and reached < 1

    def check_selects(self) -> None:
        """Refuse a selection that would never leave a sample out."""
        is_planned = self.options.order != "none" and not self.options.paces_by_noise
        if is_planned and all(round.pool_size == self.samples for round in self):
            raise InputError(
                f"Every pool would hold all {self.samples:,} training samples, so "
                f"`order={self.options.order}` has no effect. A growing pool holds one batch at "
                "least, and none is selected during the warm-up. Lower `batch_size` or `warmup`, "
                "choose a slower pacing, or use `recipe=standard`."
            )

    def _steps(self, samples: int) -> int:
        return math.ceil(samples / self.options.batch_size)

    def _pool_size(self, index: int, progress: float) -> int:
        options = self.options
        if options.order == "none" or index < options.warmup:
            return self.samples
        if options.paces_by_noise:
            wanted = self.samples * (1 - self.wrong) * self._share(progress)
            # Whole batches, because a short one would cost a step of the budget too.
            whole = max(1, round(wanted / options.batch_size)) * options.batch_size
            return self.samples if wanted == self.samples else min(self.samples, whole)
        least = 1 if options.pacing == "constant" else options.batch_size
        paced = math.floor(self.samples * min(1.0, self._share(progress)) + 1e-9)
        return min(self.samples, max(least, paced))
