"""`surefoot.study`: plan the runs, train those that are missing, and report."""

import copy
import functools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from surefoot.errors import InputError, counted, warn
from surefoot.paths import user_path
from surefoot.progress import ConsoleProgress, Progress, reporter_for
from surefoot.recipe.keywords import TrainOptions
from surefoot.reports.document import Report
from surefoot.runs.run import read_run
from surefoot.runs.tracking import Callback, Tracking
from surefoot.showing import Shown
from surefoot.studies import clusters
from surefoot.studies.analysis import Analysis
from surefoot.studies.folder import DONE, StudyFolder
from surefoot.studies.manifest import manifest
from surefoot.studies.planning import Plan
from surefoot.studies.pool import LocalPool, local_slots
from surefoot.studies.records import Records, refuse_other_precision
from surefoot.studies.spec import data_source, read_spec
from surefoot.studies.tasks import Inline, Task, dispatch, make_tasks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# How many tasks wait in an executor whose number of workers is not known.
_IN_FLIGHT = 1000


class Study(Shown):
    """A study's results, as `surefoot.study` returns them. docs/studies.md lists their keys.

    Attributes
    ----------
    out : Path
        The study's folder, with its report.html.
    arms : dict
        By each arm's name: its options, figures and comparisons with other arms.
    jobs : list
        submitit's jobs, if the study went to SLURM.

    Examples
    --------
    >>> found = surefoot.study("quickstart")  # doctest: +SKIP
    >>> found.arms["standard"]["test"]["accuracy"]["mean"]  # doctest: +SKIP
    """

    def __init__(self, summary: dict[str, Any], jobs: list[Any] | None = None) -> None:
        self.out = Path(summary["out"])
        self.arms: dict[str, dict[str, Any]] = {arm["name"]: arm for arm in summary["arms"]}
        self.jobs = jobs or []
        self._summary = summary

    def to_dict(self) -> dict[str, Any]:
        """What `surefoot study --json` prints."""
        return copy.deepcopy(self._summary)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {state}" for state, n in self._summary["counts"].items() if n)
        return f"<Study {self.out}: {len(self.arms)} arms; runs: {counts}>"

    def figures(self) -> "dict[str, Figure]":
        return self._page[1]

    def _report(self) -> Report:
        return self._page[0]

    @functools.cached_property
    def _page(self) -> "tuple[Report, dict[str, Figure], Any]":
        from surefoot.reports.study_page import study_page

        return study_page(self.out, self._summary, Analysis(StudyFolder(self.out)).course)


def study(
    spec: str | Path | Mapping[str, Any],
    *,
    data: Any = None,
    out: str | Path | None = None,
    only: str | Sequence[str] = (),
    minutes: float | None = None,
    records: str | Path | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    slurm: bool = False,
    progress: bool = True,
    callback: Callback | str | None = None,
    tensorboard: str | Path | None = None,
    mlflow: str | None = None,
    seeds: int | Sequence[int] | None = None,
    **options: Unpack[TrainOptions],
) -> Study:
    """Train every arm of a study at every seed, compare the arms, and write a report.

    The same call again trains only what is missing. Give at most one of `workers`, `executor`,
    `scheduler` and `slurm`.

    Parameters
    ----------
    spec : str, Path or dict
        A preset's name, a study file in TOML, or the content of one.
    data : optional
        As for `train`. It replaces the study's data, or picks one of several by name.
    out : str or Path, optional
        The study's folder. Default: runs/ and the study's name.
    only : str or list of str, optional
        The tables and figures to make, such as "table-2". Only their arms are trained.
    minutes : float, optional
        Stop training so long after the call, and report on what has finished; 0 trains nothing.
    records : str or Path, optional
        A folder of small records. Runs that are there are not trained, and new ones are added.
    workers : int, optional
        How many local processes train; 0 trains in this one. Default: the study's `runs_per_gpu`
        for each GPU, or else one for each core.
    executor : concurrent.futures.Executor, optional
        Trains the runs instead.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers train the runs.
    slurm : bool
        Whether to submit the runs to SLURM. The call then returns at once.
    progress : bool
        Whether to show progress on standard error.
    callback : callable, optional
        Called after each round with a dict: the round's line of history.jsonl, and the run's `out`,
        `arm` and `seed`. It runs in the process that trains the run.
    tensorboard : str or Path, optional
        A folder in which to log each round for TensorBoard.
    mlflow : str, optional
        The tracking URI under which to log each round to MLflow, such as "sqlite:///mlflow.db".
    seeds : int or list of int, optional
        How many seeds, or which ones.
    **options
        Any of the options. One on the grid narrows it; the others override the study's own.

    Returns
    -------
    Study

    Examples
    --------
    >>> arms = {"linear": {"model": "linear"}, "network": {"model": "mlp", "epochs": 2}}
    >>> found = surefoot.study({"data": "digits", "arms": arms}, seeds=1, workers=0, progress=False)
    >>> list(found.arms), found.to_dict()["counts"]["done"]
    (['linear', 'network'], 2)
    """
    places = {"workers": workers, "executor": executor, "scheduler": scheduler}
    chosen = [
        name for name, value in (places | {"slurm": slurm or None}).items() if value is not None
    ]
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen)} each say where to train. Give one of them.")
    deadline = _deadline(minutes, slurm)
    if slurm and records is not None:
        raise InputError("SLURM's jobs keep no `records`. Give that option once they have ended.")
    tracking = Tracking.checked(callback, tensorboard, mlflow)
    reporter = reporter_for(progress)
    with reporter.stage("Planning"):
        given = {**options} if seeds is None else {**options, "seeds": seeds}
        plan, folder = prepare(spec, data, out, given, only)
        kept = records_of(records, plan, folder)
    slots = slots_for(plan, workers)
    tracking = tracking.in_experiment(folder.path.name)
    folder.begin(manifest(plan))
    if kept:
        reporter.say(kept.summary)
        kept.restore()
        kept.keep()
    tasks = make_tasks(plan, folder, tracking, kept, deadline, are_sent=workers != 0)
    arms, runs = counted(len(plan.arms), "arm"), counted(len(plan.runs), "run")
    reporter.say(f"{arms}, {runs}, {len(tasks):,} to train.")
    if tasks and slurm:
        shared, settings = clusters.mark_shared(plan, folder), plan.spec.slurm
        cpus = None if settings.gpus else max(1, settings.cpus // _threads(plan))
        machine = _device(plan), _threads(plan), cpus, plan.spec.runs_per_gpu
        work = functools.partial(_work_in_job, tasks, *machine)
        jobs = clusters.submit_to_slurm(work, settings, shared, folder, len(tasks))
        return Study(Analysis(folder).summary(), jobs)
    if tasks and time.time() < deadline:
        try:
            with _executor(plan, folder, slots, executor, scheduler) as (opened, in_flight):
                _train(tasks, opened, in_flight, reporter, kept)
        finally:
            if kept:
                kept.keep()
    if left := sum(not folder.outcome(task.key) for task in tasks):
        reporter.say(f"The time is up, with {counted(left, 'run')} left. The same command goes on.")
    with reporter.stage("Writing the report"):
        result = report(folder)
    if problems := result.to_dict()["problems"]:
        warn(
            f"{len(problems):,} of {len(plan.runs):,} runs failed or diverged. The report says why."
        )
    return result


def _deadline(minutes: float | None, slurm: bool) -> float:
    if minutes is None:
        return math.inf
    if slurm:
        raise InputError("`minutes` has no effect on SLURM. Set minutes under [slurm] instead.")
    if type(minutes) not in (int, float) or not minutes >= 0:
        raise InputError(f"`minutes` must be a number from 0, not {minutes!r}.")
    return time.time() + 60 * minutes


def records_of(path: str | Path | None, plan: Plan, folder: StudyFolder) -> Records | None:
    return None if path is None else Records(user_path(path).absolute(), plan, folder)


def prepare(
    spec: str | Path | Mapping[str, Any],
    data: Any,
    out: str | Path | None,
    options: Mapping[str, Any],
    only: str | Sequence[str] = (),
) -> tuple[Plan, StudyFolder]:
    read = read_spec(spec, options, data, [only] if isinstance(only, str) else only)
    folder = folder_of(read.name, out)
    plan = Plan(read, data_source(data, Path.cwd()))
    for run in plan.runs:
        if run.arm.options.precision != "auto" and folder.outcome(run.key) == DONE:
            refuse_other_precision(run, read_run(folder.run(run.key)).to_dict(), folder.path, "out")
    return plan, folder


def folder_of(name: str, out: str | Path | None) -> StudyFolder:
    return StudyFolder((Path("runs", name) if out is None else user_path(out)).absolute())


def report(folder: StudyFolder) -> Study:
    """Write the report, tables and figures from the runs as they are now."""
    from surefoot.reports.study_page import write_study_report

    folder.manifest()
    with folder.reporting():
        analysis = Analysis(folder)
        summary = analysis.summary()
        write_study_report(folder.path, summary, analysis.course)
    return Study(summary)


def slots_for(plan: Plan, workers: int | None) -> list[str | None]:
    """The local workers; none where this process is to train."""
    if workers is not None and (type(workers) is not int or workers < 0):
        raise InputError(f"workers must be a whole number from 0, not {workers!r}.")
    if workers == 0:
        return []
    return local_slots(_device(plan), _threads(plan), workers, plan.spec.runs_per_gpu)


def _threads(plan: Plan) -> int:
    return max(arm.options.threads or 1 for arm in plan.arms)


def _device(plan: Plan) -> str:
    """A named card wins, since giving each worker a card of its own would hide it."""
    devices = {arm.options.device for arm in plan.arms}
    return max(devices, key=lambda device: (":" in device, device != "cpu", device))


@contextmanager
def _executor(
    plan: Plan,
    folder: StudyFolder,
    slots: list[str | None],
    given: Executor | None,
    scheduler: str | None,
) -> Iterator[tuple[Executor, int]]:
    if given is not None:
        shared = clusters.mark_shared(plan, folder)
        clusters.require_shared([given.submit(clusters.Shared.problems, shared).result()])
        yield given, _IN_FLIGHT
    elif scheduler is not None:
        with clusters.dask_executor(scheduler, clusters.mark_shared(plan, folder)) as dask:
            yield dask, _IN_FLIGHT
    elif slots:
        with LocalPool(slots, _threads(plan)) as pool:
            yield pool, len(slots)
    else:
        yield Inline(), 1


def _train(
    tasks: list[Task],
    executor: Executor,
    slots: int,
    reporter: Progress,
    records: Records | None = None,
    *,
    waits: bool = True,
) -> None:
    ended = 0

    def on_end(task: Task) -> None:
        nonlocal ended
        ended += 1
        if records:
            records.keep()
        reporter.step()
        if (outcome := task.folder.outcome(task.key)) != DONE:
            reporter.say(f"{task.title}: {outcome}. {task.folder.message(task.key)}")
        reporter.status(f"{ended:,}/{len(tasks):,} {task.title}")

    def on_retry(task: Task, cause: str) -> None:
        reporter.say(f"{task.title}: resuming, because its worker was lost: {cause}")

    with reporter.stage("Training", len(tasks), unit="runs"):
        dispatch(tasks, executor, slots, on_end, on_retry, waits_for_others=waits)


def _work_in_job(
    tasks: list[Task], device: str, threads: int, workers: int | None, per_card: int
) -> None:
    """One SLURM job. Whichever ends last leaves the whole study's report."""
    slots, folder = local_slots(device, threads, workers, per_card), tasks[0].folder
    left = [task for task in tasks if not folder.outcome(task.key)]
    with LocalPool(slots, threads) as pool:
        _train(left, pool, len(slots), ConsoleProgress(), waits=False)
    report(folder)
