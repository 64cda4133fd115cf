"""One run of a study, as something that any executor can call anywhere."""

import functools
import pickle
import threading
import traceback
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from surefoot.errors import DivergedError, InputError, machine_trouble
from surefoot.recipe.resolve import Request
from surefoot.runs.identity import run_key
from surefoot.studies.folder import DONE, StudyFolder
from surefoot.studies.planning import Plan
from surefoot.studies.sources import Sources, hashable
from surefoot.training.job import prepare_on

# torch's generators and thread count belong to the process, so its runs must take turns.
_TURN = threading.Lock()
# In seconds. Whoever asks for a run's state holds its lock for a moment.
_PATIENCE = 0.1


@dataclass(frozen=True)
class Task:
    """Its parts travel as bytes, so that a lambda passes through an executor's plain pickle."""

    folder: StudyFolder
    key: str
    title: str
    seed: int
    teacher_key: str | None
    data: bytes
    asked: bytes
    launch: str
    """Names this start of the study: a worker keeps the data that it read for the same one."""


def make_tasks(plan: Plan, folder: StudyFolder, launch: str) -> list[Task]:
    """The runs that have not ended yet."""
    packed: dict[Any, bytes] = {}

    def pack(value: Any, key: Any) -> bytes:
        if key not in packed:
            try:
                packed[key] = cloudpickle.dumps(value)
            except (pickle.PicklingError, TypeError) as error:
                raise InputError(
                    f"A function of this study cannot be sent to a worker ({error}). Put it in a "
                    "file, and give it as file.py:name."
                ) from error
        return packed[key]

    return [
        Task(
            folder=folder,
            key=run.key,
            title=f"{run.arm.name}, seed {run.seed}",
            seed=run.seed,
            teacher_key=run.teacher_key,
            data=pack(run.arm.data, hashable(run.arm.data)),
            asked=pack(run.arm.asked, run.arm),
            launch=launch,
        )
        for run in plan.runs
        if not folder.outcome(run.key)
    ]


def perform(task: Task) -> None:
    """Bring the run to an end, which the folder records; unless another process holds it."""
    folder = task.folder
    with _TURN, folder.claim(task.key, _PATIENCE) as is_ours:
        if not is_ours or folder.outcome(task.key):
            return
        try:
            _train(task)
        except DivergedError:
            pass  # the run's own folder says so
        except InputError as error:
            folder.record_failure(task.key, str(error))
        except Exception as error:
            message = machine_trouble(error) or f"{type(error).__name__}: {error}"
            folder.record_failure(task.key, message, traceback.format_exc())


def _train(task: Task) -> None:
    from surefoot.training.api import make_run
    from surefoot.training.progress import Progress

    asked: Request = pickle.loads(task.asked)
    given = {**asked.given, "seed": task.seed}
    given["threads"] = asked.resolve().threads or 1
    if task.teacher_key:
        if (outcome := task.folder.outcome(task.teacher_key)) != DONE:
            raise InputError(f"Its teacher {outcome or 'is unfinished'}.")
        given["teacher"] = task.folder.run(task.teacher_key)
    asked = replace(asked, given=given)
    data, sources = _data(task.data, task.launch)
    job = prepare_on(sources.corpus(data, asked), asked)
    if run_key(job.identity) != task.key:
        raise InputError(
            "The data or a file that the run reads has changed since the study began, or differs "
            "on this worker. Start the study again."
        )
    make_run(job, task.folder.run(task.key), Progress())


@functools.lru_cache(maxsize=2)
def _data(packed: bytes, launch: str) -> tuple[Any, Sources]:
    return pickle.loads(packed), Sources()
