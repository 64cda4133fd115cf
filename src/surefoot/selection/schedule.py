"""The budget, cut into rounds. This needs the number of samples, and no data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from surefoot.errors import InputError
from surefoot.recipe.options import Options
from surefoot.selection.pacing import pacing_function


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
    def __init__(self, samples: int, options: Options) -> None:
        self.samples = samples
        self.options = options
        self._share = pacing_function(options)
        self._step_budget = max(1, round((options.epochs or 0) * self._steps(samples)))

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

    def check_selects(self) -> None:
        """Refuse a selection that would never leave a sample out."""
        if self.options.order != "none" and all(r.pool_size == self.samples for r in self):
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
        least = 1 if options.pacing == "constant" else options.batch_size
        paced = math.floor(self.samples * min(1.0, self._share(progress)) + 1e-9)
        return min(self.samples, max(least, paced))
