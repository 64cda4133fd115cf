"""Reports each round of a run to a user's callback, to TensorBoard and to MLflow."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from surefoot.errors import InputError
from surefoot.extras import require_extra
from surefoot.options.plugins import Plugin, from_reference, is_reference, takes
from surefoot.paths import user_path
from surefoot.runs.identity import run_key
from surefoot.runs.job import Job
from surefoot.runs.run import Run, read_run

Callback = Callable[[dict[str, Any]], object]
_Log = Callable[[Mapping[str, float], int], None]
"""Takes figures by name, and the optimizer steps so far."""


@dataclass(frozen=True)
class Tracking:
    """Where to report. It is no part of a run's key, and it can be sent to a worker."""

    callback: Callback | Plugin | None = None
    tensorboard: Path | None = None
    mlflow: str | None = None
    experiment: str = ""
    name: str = ""
    context: Mapping[str, Any] = field(default_factory=dict)
    """What the callback is told beside the round."""

    @classmethod
    def checked(cls, callback: Any, tensorboard: Any, mlflow: Any) -> "Tracking":
        if tensorboard is not None:
            require_extra("tensorboard", "`tensorboard`")
            if not isinstance(tensorboard, str | Path) or user_path(tensorboard).is_file():
                raise InputError(f"`tensorboard` takes a folder, not {tensorboard!r}. Give one.")
            tensorboard = user_path(tensorboard).absolute()
        if mlflow is not None:
            require_extra("mlflow", "`mlflow`")
            if not (isinstance(mlflow, str) and mlflow):
                raise InputError("`mlflow` takes a tracking URI, such as sqlite:///mlflow.db.")
        return cls(None if callback is None else _checked_callback(callback), tensorboard, mlflow)

    @property
    def is_on(self) -> bool:
        return any(place is not None for place in (self.callback, self.tensorboard, self.mlflow))

    def in_experiment(self, experiment: str) -> "Tracking":
        """MLflow's experiment is made here, before any workers can race to make it."""
        if self.mlflow:
            _mlflow_experiment(self.mlflow, experiment)
        return replace(self, experiment=experiment)

    @contextmanager
    def following(self, job: Job, out: Path) -> Iterator[Callback]:
        """For the block that trains and finishes a run. Gives what to call after each round."""
        with ExitStack() as stack:
            logs = [stack.enter_context(opened) for opened in self._logs(job, out)]
            given = self.callback
            callback = given.function if isinstance(given, Plugin) else given

            def on_round(entry: dict[str, Any]) -> None:
                for log in logs:
                    log(_of_round(entry), entry["steps"])
                if callback is not None:
                    callback({**copy.deepcopy(entry), "out": out, **self.context})

            yield on_round
            if self.is_on:
                run = read_run(out)
                if not job.learner.trains_in_rounds:  # its one round is the whole fit
                    on_round(run.history[-1])
                for log in logs:
                    log(_of_result(run), run.history[-1]["steps"])

    def _logs(self, job: Job, out: Path) -> Iterator[AbstractContextManager[_Log]]:
        name = self.name or out.absolute().name
        if self.tensorboard:
            plain = "".join(c if c.isalnum() or c in " =.,()-" else "_" for c in name)
            fitting = plain if len(plain.encode()) <= 200 else plain[:40]
            # Without the key, TensorBoard would join different runs of one name into one curve.
            yield _tensorboard(self.tensorboard / f"{fitting} {run_key(job.identity)[:6]}")
        if self.mlflow:
            yield _mlflow(self.mlflow, self.experiment, name, job, out)


def _checked_callback(given: Any) -> Callback | Plugin:
    try:
        is_file = isinstance(given, str) and is_reference(given)
        callback: Callback | Plugin = from_reference(given) if is_file else given
    except ValueError as error:
        raise InputError(f"`callback`: {error}") from error
    if not takes(getattr(callback, "function", callback), 1):
        raise InputError(
            "`callback` takes a function of one argument, the round's figures. Give one, or "
            "file.py:name."
        )
    return callback


def _of_round(entry: Mapping[str, Any]) -> dict[str, float]:
    names = ("round", "loss", "lr", "epoch_equivalents", "wrong_labels")
    figures = _numbers("train", {name: entry.get(name) for name in names})
    for group in ("pool", "validation", "test"):
        figures |= _numbers(group, entry[group])
    return figures


def _of_result(run: Run) -> dict[str, float]:
    result = run.to_dict()
    figures = _numbers("final/cost", result["cost"])
    for split in ("validation", "test"):
        audit = result[split] or {}
        for group, found in ((split, audit), (f"{split}_recalibrated", audit.get("recalibrated"))):
            kept = {name: (found or {}).get(name) for name in ("accuracy", "ece", "nll", "brier")}
            figures |= _numbers(f"final/{group}", kept)
    return figures


def _numbers(group: str, values: Mapping[str, Any] | None) -> dict[str, float]:
    return {
        f"{group}/{n}": float(v) for n, v in (values or {}).items() if isinstance(v, int | float)
    }


@contextmanager
def _tensorboard(folder: Path) -> Iterator[_Log]:
    writer = import_module("tensorboard.summary").Writer(str(folder))

    def log(figures: Mapping[str, float], step: int) -> None:
        for name, value in figures.items():
            writer.add_scalar(name, value, step)
        writer.flush()

    try:
        yield log
    finally:
        writer.close()


def _mlflow_experiment(uri: str, name: str) -> tuple[Any, str]:
    """A client, and the experiment's id."""
    try:
        client = import_module("mlflow").MlflowClient(uri)
        found = client.get_experiment_by_name(name)
        experiment_id = found.experiment_id if found else client.create_experiment(name)
    except Exception as error:  # each kind of store has errors of its own
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"MLflow cannot use `mlflow` ({cause}). Give a tracking URI, such as "
            "sqlite:///mlflow.db."
        ) from error
    if found and found.lifecycle_stage == "deleted":
        raise InputError(
            f"`mlflow`: the experiment {name!r} was deleted, and MLflow keeps its name taken. Run "
            f"mlflow experiments restore -x {experiment_id}, or remove it for good with mlflow gc."
        )
    return client, experiment_id


@contextmanager
def _mlflow(uri: str, experiment: str, name: str, job: Job, out: Path) -> Iterator[_Log]:
    """A resumed run goes on in the MLflow run that it began."""
    entities = import_module("mlflow.entities")
    client, experiment_id = _mlflow_experiment(uri, experiment)
    key, folder = run_key(job.identity), str(out.absolute())
    tags = {"surefoot_key": key, "surefoot_out": folder}
    unfinished = f"tags.surefoot_key = '{key}' and attributes.status != 'FINISHED'"
    begun = client.search_runs([experiment_id], unfinished)
    run = next((run for run in begun if run.data.tags["surefoot_out"] == folder), None)
    if run is None:
        run, described = client.create_run(experiment_id, tags=tags, run_name=name), job.describe()
        options = {"recipe": job.recipe, "data": described["data"]["name"], **described["options"]}
        client.log_batch(
            run.info.run_id, params=[entities.Param(n, str(v)) for n, v in options.items()]
        )
    run_id, status = run.info.run_id, "FAILED"
    client.update_run(run_id, "RUNNING")

    def log(figures: Mapping[str, float], step: int) -> None:
        now = int(time.time() * 1000)
        client.log_batch(run_id, [entities.Metric(n, v, now, step) for n, v in figures.items()])

    try:
        yield log
        status = "FINISHED"
    finally:
        client.set_terminated(run_id, status)
