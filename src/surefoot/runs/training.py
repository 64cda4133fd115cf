"""`surefoot.train`, and the line that a run goes down."""

import time
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, Unpack

from surefoot.arrays import Floats
from surefoot.data.corpus import Corpus
from surefoot.data.readers.published import NAMES
from surefoot.data.readers.several import are_several_tables
from surefoot.data.readers.sources import read_corpus
from surefoot.data.samples import Samples
from surefoot.decisions.stages import recalibrator_among
from surefoot.errors import shown, warn
from surefoot.files.own_outputs import mark_written
from surefoot.files.tensor_files import read_tensors
from surefoot.learners.learner import Context
from surefoot.models.classifier import IF_DAMAGED, write_classifier
from surefoot.models.reference import make_reference, write_reference
from surefoot.paths import user_path
from surefoot.progress import Progress, reporter_for
from surefoot.recipe.keywords import TrainOptions
from surefoot.recipe.options import is_in_memory
from surefoot.recipe.resolve import Request, request
from surefoot.reports.run_pages import write_run_report
from surefoot.runs import layout
from surefoot.runs.budget import (
    as_planned,
    check_minutes,
    other_plan,
    plan_in_words,
    planned,
    stored_budget,
)
from surefoot.runs.drivers import drivers_of
from surefoot.runs.encoder_choice import with_best_encoder
from surefoot.runs.folder import RunFolder, drop_working_files, encoder_of_run
from surefoot.runs.identity import run_key
from surefoot.runs.job import (
    Job,
    check_can_be_saved,
    check_uses_workers,
    prepare_on,
)
from surefoot.runs.label_files import write_check_files, write_labels
from surefoot.runs.layout import holds_training
from surefoot.runs.learning import Learnt, learn
from surefoot.runs.run import Run, finished_file, read_run, write_evidence, write_predictions
from surefoot.runs.score_sources import gather_rounds, record_round, upfront_cost
from surefoot.runs.tracking import Callback, Tracking
from surefoot.runs.trained_rows import marks_of_rows, write_trained_rows
from surefoot.runs.upfront_scores import upfront_scores
from surefoot.workers import workers_of


def train(
    data: Any,
    *,
    recipe: str | Path | None = None,
    out: str | Path | None = None,
    minutes: float | None = None,
    progress: bool = True,
    callback: Callback | str | None = None,
    tensorboard: str | Path | None = None,
    mlflow: str | None = None,
    executor: Any = None,
    scheduler: str | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Train a classifier, and leave its model, predictions and report in a folder.

    The same call again resumes an unfinished run, or returns a finished one.

    Parameters
    ----------
    data
        The name of a data set, a path, a DataFrame, or a pair (x, y). Or a list of tables, such as
        one a month.
    recipe : str or Path, optional
        A built-in recipe or a TOML file. Default: "auto".
    out : str or Path, optional
        The run's folder. Default: runs/ and the data's name. For data in memory, a number is
        added where that folder holds another run.
    minutes : float, optional
        Train the best model that so much time buys on this machine.
    progress : bool
        Whether to show progress on standard error.
    callback : callable, optional
        Called after each round with a dict: the round's line of history.jsonl, and the run's `out`.
    tensorboard : str or Path, optional
        A folder in which to log each round for TensorBoard.
    mlflow : str, optional
        The tracking URI under which to log each round to MLflow, such as "sqlite:///mlflow.db".
    executor : concurrent.futures.Executor or submitit.Executor, optional
        Where to train the folds and compute a pretrained model's features.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers do that.
    **options
        Any of the options, which override the recipe. One that would have no effect is refused.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", out="runs/first", progress=False)
    >>> run.test.accuracy > 0.9
    True
    """
    began = time.perf_counter()
    asked, tracking = request(recipe, options), Tracking.checked(callback, tensorboard, mlflow)
    if minutes is not None:
        check_minutes(minutes, asked)
    reporter = reporter_for(progress)
    with reporter.stage("Reading the data"):
        corpus = read_corpus(data, asked.resolve())
        folder, job = _folder_and_job(corpus, asked, out, minutes, is_named=bool(_source(data)))
        is_new = not (holds_training(folder) or job.budget)
        if is_new and not minutes:
            job = with_best_encoder(job, asked, reporter)
    if minutes and is_new:
        job = planned(job, asked, minutes, began, reporter)
    if job.budget:
        reporter.say(plan_in_words(job.budget))
    for line in job.description():
        reporter.say(line)
    for note in job.notes:
        warn(note)
    tracking = tracking.in_experiment(corpus.name)
    tables = (getattr(job.options, name) for name in ("checked", "votes", "label_file", "classes"))
    source = None if any(map(is_in_memory, tables)) else _source(data)
    with workers_of(executor, scheduler) as workers:
        check_uses_workers(job := replace(job, source=source, workers=workers))
        run = make_run(job, folder, reporter, tracking=tracking)
    for note in run.to_dict()["notes"]:
        if note not in job.notes:
            warn(note)
    return run


def _folder_and_job(
    corpus: Corpus, asked: Request, out: str | Path | None, minutes: float | None, *, is_named: bool
) -> tuple[Path, Job]:
    """Data from memory has no name to find its run by, so it takes the first folder that suits."""
    first = Path("runs", corpus.name) if out is None else user_path(out)
    for folder in chain([first], (Path(f"{first}-{number}") for number in count(2))):
        own = replace(asked, default_encoder=encoder_of_run(folder))
        if budget := stored_budget(folder, minutes, corpus, asked):
            job = as_planned(corpus, asked, budget)
        else:
            job = prepare_on(corpus, own)
        is_replanned = minutes and not budget and holds_training(folder)
        if out is None and not is_named:
            if is_replanned or not RunFolder(folder, job.options, job.identity).suits():
                continue
        elif is_replanned:
            raise other_plan(RunFolder(folder, job.options, job.identity), minutes)
        break
    return folder, job


def _source(data: Any) -> str | list[str] | None:
    files = [*data] if are_several_tables(data) else [data]
    if not all(isinstance(own, str | Path) for own in files):
        return None
    names = [str(own if own in NAMES else user_path(own).absolute()) for own in files]
    return names if names[1:] else names[0]


def make_run(
    job: Job,
    out: Path,
    progress: Progress,
    *,
    keeps_reference: bool = True,
    tracking: Tracking | None = None,
) -> Run:
    """Start, resume or merely read the job's run, as the folder requires."""
    check_can_be_saved(job.options)
    tracking = tracking or Tracking()
    folder = RunFolder(out, job.options, job.identity, job.budget)
    if folder.is_finished():
        read_tensors(finished_file(out, layout.MODEL), IF_DAMAGED)
        unlogged = ", so no round is logged" if tracking.is_on else ""
        progress.say(f"The run in {shown(out)} is finished already{unlogged}.")
        drop_working_files(out)
    else:
        with job.learner.machine() as machine, folder.claimed():
            if not folder.is_finished():
                with tracking.following(job, out) as on_round:
                    _run(job, folder, machine, progress, keeps_reference, on_round)
    return read_run(out)


def _run(
    job: Job,
    folder: RunFolder,
    machine: dict[str, Any],
    progress: Progress,
    keeps_reference: bool,
    on_round: Callback,
) -> None:
    """rows → features → `learn` → run folder → report"""
    job.encode(progress, versions=folder.path / layout.VERSIONS)
    learnt = learn(job, partial(_context, job, folder, machine, progress, on_round), progress)
    drivers = drivers_of(learnt, progress) if keeps_reference else None
    with progress.stage("Writing the model and the report"):
        _write_files(learnt, folder, keeps_reference)
        result, history = (
            _result(learnt, machine) | {"drivers": drivers},
            learnt.trained.fit.history,
        )
        write_run_report(Run(folder.path, result, history), folder.path / layout.REPORT)
        mark_written(folder.path / layout.REPORT)
        folder.finish(result)


def _context(
    job: Job,
    folder: RunFolder,
    machine: dict[str, Any],
    progress: Progress,
    on_round: Callback,
    train: Samples,
) -> Context:
    def after_round(history: list[dict[str, Any]], scores: Floats) -> None:
        if job.options.record_scores:
            record_round(folder.path, len(history) - 1, scores)
        folder.write_history(history)
        on_round(history[-1])

    return replace(
        job.context(progress),
        test=job.rows.test,
        scores=upfront_scores(job, train, machine["device"], progress),
        checkpoint=folder.path / layout.CHECKPOINT,
        after_round=after_round,
    )


def _write_files(learnt: Learnt, folder: RunFolder, keeps_reference: bool) -> None:
    job, trained, held, out = learnt.job, learnt.trained, learnt.held_out, folder.path
    rows, classifier, history = job.rows, learnt.classifier, trained.fit.history
    write_classifier(out / layout.MODEL, classifier, job.options.model)
    write_predictions(out / layout.VALIDATION, held.predictions, held.ids[held.is_judged])
    write_evidence(out, held.evidence(recalibrator_among(learnt.stages)))
    if keeps_reference:
        saved, columns = classifier.encoder, rows.corpus.columns
        reference = make_reference(
            trained.train,
            trained.splits,
            held.for_reference(),
            saved,
            columns,
            trained.rows[trained.is_skipped],
        )
        write_reference(out / layout.REFERENCE, reference)
    if learnt.test and rows.test:
        write_predictions(out / layout.TEST, learnt.test, rows.test.ids)
    if trained.estimate and rows.has_checks_or_votes:
        write_labels(out, rows, trained.estimate)
    if keeps_reference:
        write_trained_rows(out, marks_of_rows(rows))
    write_check_files(out, rows, held, job.options.seed)
    if job.options.record_scores:
        gather_rounds(out, [entry["progress"] for entry in history], trained.train.ids)
    folder.write_history(history)


def _result(learnt: Learnt, machine: dict[str, Any]) -> dict[str, Any]:
    job, train, fit = learnt.job, learnt.trained.train, learnt.trained.fit
    feature_seconds, described = job.encoding.feature_seconds, job.describe()
    described["data"] |= {
        "train": len(train),
        "validation": len(learnt.held_out.predictions.labels),
    }
    return {
        "format_version": layout.FORMAT_VERSION,
        "key": run_key(job.identity),
        **described,
        "machine": machine,
        "chosen": fit.chosen,
        "rounds": len(fit.history),
        "best_round": fit.kept_round,
        **learnt.figures,
        "cost": {
            "steps": fit.history[-1]["steps"],
            "epoch_equivalents": fit.history[-1]["epoch_equivalents"],
            "upfront_epoch_equivalents": upfront_cost(job.options, len(train)),
            "seconds": feature_seconds + sum(entry["seconds"] for entry in fit.history),
            "feature_seconds": feature_seconds,
        },
        "notes": [*job.notes, *learnt.notes],
    }
