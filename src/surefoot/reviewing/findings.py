"""What the models make of the samples. It is worked out in the background, and renewed."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.rows import Rows
from surefoot.errors import InputError, machine_trouble
from surefoot.labels.population import of_rows
from surefoot.labels.suspects import Suspects
from surefoot.progress import Progress
from surefoot.reviewing.answers import ChecksFile
from surefoot.reviewing.queue import Plan
from surefoot.runs.aims import ESTIMATE, Aim, Asker
from surefoot.runs.inspecting import copy_groups, unfamiliarity
from surefoot.runs.job import Job
from surefoot.runs.label_findings import describe_checks
from surefoot.runs.labelling import Labeller


@dataclass(frozen=True, eq=False)
class Opinion:
    """The label estimate at one moment, and what the page takes from it."""

    rows: Rows
    given: Integers
    """As given, or by the votes' consensus."""
    probs: Floats
    """No row's own answer is in them."""
    suspects: Suspects
    plan: Plan
    outlook: list[dict[str, Any]]
    class_shares: dict[str, Any] | None
    """Where the aim is an estimate, and enough rows were drawn."""
    of_checks: tuple[dict[str, Any], dict[str, Any] | None]

    @property
    def suggested(self) -> Array:
        """Each row's class, by name."""
        return np.array(self.rows.classes, object)[self.suspects.suggested]

    @classmethod
    def of(cls, asker: Asker) -> "Opinion":
        rows, estimate = asker.rows, asker.estimate
        of_checks = describe_checks(rows, estimate.given, estimate)
        found = estimate.given, estimate.opinion, estimate.suspects()
        sample, shares = rows.check_sample().knowing(estimate), None
        if asker.aim.name == ESTIMATE and sample.checks.can_estimate:
            shares = of_rows(sample, estimate.given, rows.classes)["class_shares"]
        return cls(rows, *found, Plan.of(asker), asker.outlook(), shares, of_checks)


class _Stopped(Exception):
    pass


class Findings(Progress):
    """Each result is None until it is there. As a `Progress`, it tells the page how far it is."""

    def __init__(self, job: Job, file: ChecksFile, aim: Aim) -> None:
        self.aim = aim
        self._job, self._file, self._changes_learnt = job, file, file.changes
        self.opinion: Opinion | None = None
        self.copies: Integers | None = None
        self.unfamiliarity: Floats | None = None
        self.work: dict[str, Any] | None = {"title": "Starting the model", "steps": None, "done": 0}
        self.error: str | None = None
        self._asked, self._is_stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def renew(self, after: int = 1) -> None:
        """Have the label model learn again, if so many answers have changed since it last did."""
        if self._file.changes >= self._changes_learnt + after:
            self._changes_learnt = self._file.changes
            self._asked.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._asked.set()
        self._thread.join(timeout=5)

    @contextmanager
    def stage(
        self, title: str, steps: int | None = None, done: int = 0, unit: str = "steps"
    ) -> Iterator[None]:
        self.work = {"title": title, "steps": steps, "done": done}
        self.step(0)
        yield

    def step(self, steps: int = 1) -> None:
        if self._is_stopping:
            raise _Stopped
        if self.work:
            self.work = self.work | {"done": self.work["done"] + steps}

    def _run(self) -> None:
        try:
            with self._job.learner.machine():
                self._work()
        except _Stopped:
            pass
        except Exception as error:  # the page shows it, and random rows can still be checked
            self.error = str(error) if isinstance(error, InputError) else machine_trouble(error)
            if self.error is None:
                traceback.print_exc()
                self.error = f"{type(error).__name__}: {error}. The terminal has the details."
        self.work = None

    def _work(self) -> None:
        job = self._job
        with self.stage("Finding copies"):
            self.copies = copy_groups(job.rows.corpus) * job.rows.in_use
        job.encode(self)
        labeller = Labeller.for_review(job, self, {})
        self._learn(labeller)
        with self.stage("Looking for unusual samples"):
            self.unfamiliarity = unfamiliarity(job)
        self.work = None
        while self._asked.wait() and not self._is_stopping:
            self._asked.clear()
            self._learn(labeller)

    def _learn(self, labeller: Labeller) -> None:
        asker = Asker(
            self.aim, self._file.rows, labeller, self._job.options.seed, self._file.checker
        )
        self.opinion = None if asker.lacks_classes else Opinion.of(asker)
