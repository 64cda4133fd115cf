"""How long a run takes on some of a job's rows, from timings of smaller ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surefoot.data.sampling import rows_to_test
from surefoot.data.splits import ENOUGH_TO_VALIDATE, rows_fitted
from surefoot.learners.cross_prediction import ENOUGH_TO_TUNE, TUNING_FOLDS
from surefoot.runs.job import Job

BESIDE_FITTING = 1.3
"""A run's time over that of its fits, with its other files."""


@dataclass(frozen=True)
class RowForecast:
    job: Job
    encoding_a_row: float
    timings: list[tuple[int, float]]
    """The rows of each probe, which grow, and the seconds of its fits."""

    @property
    def everyone(self) -> int:
        return int(self.job.rows.in_use.sum())

    @property
    def timed_rows(self) -> int:
        """Of the last probe. They are encoded already."""
        return self.timings[-1][0]

    def fitting(self, count: int) -> float:
        """Along the last two timings. A small fit is mostly overhead, so this errs high."""
        points = [(self._work(rows), seconds) for rows, seconds in self.timings]
        (before, earlier), (last, seconds) = [(0, 0.0), *points][-2:]
        slope = max((seconds - earlier) / (last - before), seconds / last / 2)
        return BESIDE_FITTING * (seconds + slope * (self._work(count) - last))

    def whole(self, count: int) -> float:
        tested = len(self.job.rows.test or ())
        to_test = tested if count == self.everyone else min(tested, rows_to_test(count))
        return self.fitting(count) + self.encoding_a_row * (count - self.timed_rows + to_test)

    def most_rows(self, cost: Callable[[int], float], seconds: float) -> int:
        """Fewer than all, and no fewer than were timed."""
        counts = np.geomspace(self.timed_rows, self.everyone, 200).astype(int)[:-1].tolist()
        return max([self.timed_rows, *(count for count in counts if cost(count) <= seconds)])

    def _work(self, count: int) -> float:
        """The rows that a run on so many fits, all told. A large one needs fewer folds."""
        folds, has_every_fold = self.job.options.folds, self.job.rows.has_checks_or_votes
        enough = count if has_every_fold else ENOUGH_TO_VALIDATE
        to_validate = rows_fitted(count, folds, enough) if folds else 0
        return count + to_validate + rows_fitted(count, TUNING_FOLDS, ENOUGH_TO_TUNE)
