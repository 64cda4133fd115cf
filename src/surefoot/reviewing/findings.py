"""What the models make of the samples. It is worked out in the background, and renewed."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.suspects import doubt, find_suspects
from surefoot.data.dataset import Samples
from surefoot.errors import InputError, machine_trouble
from surefoot.labels.checks import Checks, next_checks
from surefoot.labels.correcting import Corrections
from surefoot.labels.label_model import Clues
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.learners.linear import matrices
from surefoot.progress import Progress
from surefoot.reviewing.answers import Answer
from surefoot.runs.inspecting import copy_groups, unfamiliarity
from surefoot.runs.job import Job
from surefoot.runs.labelling import can_refit, gather_clues
from surefoot.seeds import Stream, generator

_USEFUL_ROWS = 100
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class Known:
    """The checks at one moment. Here, as in the job's annotations, samples go by position."""

    classes: tuple[str, ...]
    checks: Checks
    dropped: Integers
    listed: Integers
    """Also those that are unsure, or wait for an answer."""

    @classmethod
    def of(cls, answers: dict[int, Answer], classes: tuple[str, ...], rows: Integers) -> "Known":
        """`rows` are those that the job uses."""
        listed = np.fromiter(answers, np.int64, len(answers))
        in_use, positions = np.isin(listed, rows), np.searchsorted(rows, listed)
        codes = {name: code for code, name in enumerate(classes)}
        kinds = np.array([answer.kind for answer in answers.values()], str)
        labels = np.array([codes.get(a.label, 0) for a in answers.values()], np.int64)
        is_random = np.array([answer.drawn == "random" for answer in answers.values()], bool)
        checks = Checks(positions, labels, is_random).take(in_use & (kinds == "class"))
        return cls(classes, checks, positions[in_use & (kinds == "drop")], positions[in_use])


@dataclass(frozen=True, eq=False)
class Opinion:
    """The label model's, or until there are enough random checks, the cross-prediction's."""

    known: Known
    given: Integers
    """As given, or by the votes' consensus."""
    probs: Floats
    suggested: Integers
    is_suspect: Array
    worst_first: Integers
    useful: Integers
    """The samples whose checks would teach most."""
    curve: list[dict[str, Any]] | None


class _Stopped(Exception):
    pass


class Findings(Progress):
    """Each result is None until it is there. As a `Progress`, it tells the page how far it is."""

    def __init__(self, job: Job, known: Callable[[], Known]) -> None:
        self._job, self._known = job, known
        self.opinion: Opinion | None = None
        self.copies: Integers | None = None
        self.unfamiliarity: Floats | None = None
        self.work: dict[str, Any] | None = {"title": "Starting the model", "steps": None, "done": 0}
        self.error: str | None = None
        self._asked, self._is_stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def renew(self) -> None:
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
        job, about = self._job, self._job.annotations
        assert about
        with self.stage("Finding copies"):
            self.copies = copy_groups(job.data.corpus)[about.rows]
        replace(job, data=replace(job.data, test=None)).encode(self)
        given, of_data, _ = gather_clues(job, self)
        targets = Targets(given, of_data.classes, of_data.given)
        samples = Samples(job.data.train.part, about.rows, targets)
        with self.stage("Learning from the checks"):
            clues = self._learn(given, of_data, of_data, samples)
        with self.stage("Looking for unusual samples"):
            self.unfamiliarity = unfamiliarity(job, samples)
        self.work = None
        while self._asked.wait() and not self._is_stopping:
            self._asked.clear()
            clues = self._learn(given, of_data, clues, samples)

    def _learn(self, given: Integers, of_data: Clues, clues: Clues, samples: Samples) -> Clues:
        """Renew the opinion. The clues come back with a column for each class that is known now."""
        known = self._known()
        if len(known.classes) != clues.classes:
            wider = (0, 0), (0, len(known.classes) - of_data.classes)
            features = matrices(samples) if can_refit(self._job) else []
            clues = Clues(
                np.pad(of_data.given, wider), _log(np.pad(of_data.probs, wider)), features
            )
        corrections = Corrections.learn(given, known.checks, clues)
        # A handful of checks would make the list of suspects come and go.
        is_taught, has_label = known.checks.can_estimate, given != NO_LABEL
        probs = corrections.probabilities() if is_taught else clues.probs
        labels, log_probs = given[has_label], _log(probs[has_label])
        is_suspect = has_label & (probs.argmax(axis=1) != given)
        if not is_taught:
            is_suspect[has_label] = find_suspects(labels, log_probs)
        unchecked = np.setdiff1d(np.arange(len(given)), known.listed)
        random = generator(self._job.options.seed, Stream.CHECK, 1 + len(known.listed))
        doubts, useful = probs if is_taught else clues.probs + clues.given, unchecked
        if len(unchecked):
            useful = next_checks(_USEFUL_ROWS, 0, unchecked, doubts, random)[0]
        curve = None
        if known.checks.can_estimate:
            curve = [{"checks": n, **asdict(share)} for n, share in corrections.learning_curve()]
        worst = np.flatnonzero(has_label)[np.argsort(-doubt(labels, log_probs), kind="stable")]
        self.opinion = Opinion(
            known, given, probs, probs.argmax(axis=1), is_suspect, worst, useful, curve
        )
        return clues


def _log(probs: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(probs, _LEAST_PROBABILITY)))
