"""`surefoot.train`, and the one idempotent function that makes a run."""

import time
from pathlib import Path
from typing import Any

from surefoot.errors import shown, warn
from surefoot.learners.network.machine import Machine, using_machine
from surefoot.paths import user_path
from surefoot.progress import ConsoleProgress, Progress
from surefoot.recipe.resolve import request
from surefoot.runs import layout
from surefoot.runs.folder import RunFolder, drop_working_files
from surefoot.runs.recorded_scores import record_round
from surefoot.runs.run import Run, read_run
from surefoot.training.checkpoints import load_checkpoint, save_checkpoint
from surefoot.training.finishing import finish
from surefoot.training.job import Job, prepare
from surefoot.training.journal import Journal
from surefoot.training.loop import train_rounds
from surefoot.training.trainer import Trainer
from surefoot.training.upfront import upfront_scores


def train(
    data: Any,
    *,
    recipe: str | Path | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a classifier, and leave its model, predictions and report in the folder `out`.

    `data` is a name, a path or a pair of arrays (x, y). `recipe` is a built-in name or a TOML file,
    which `options` override; docs/options.md lists them. `out` defaults to runs/<the data's name>.
    The same call again resumes an unfinished run, or returns a finished one.
    """
    asked = request(recipe, options)
    reporter = ConsoleProgress() if progress else Progress()
    with reporter.stage("Reading the data"):
        job = prepare(data, asked)
    folder = Path("runs", job.data.corpus.name) if out is None else user_path(out)
    run = make_run(job, folder, reporter)
    for note in run.to_dict()["notes"]:
        warn(note)
    return run


def make_run(job: Job, out: Path, progress: Progress) -> Run:
    """Start, resume or merely read the job's run, as the folder requires."""
    folder = RunFolder(out, job.options, job.identity)
    if folder.is_finished():
        progress.say(f"The run in {shown(out)} is finished already.")
        drop_working_files(out)
    else:
        with using_machine(job.options) as machine, folder.claimed():
            if not folder.is_finished():
                _train(job, folder, machine, progress)
    return read_run(out)


def _train(job: Job, folder: RunFolder, machine: Machine, progress: Progress) -> None:
    data, options, checkpoint = job.data, job.options, folder.path / layout.CHECKPOINT
    job.encode(progress)
    trainer = Trainer(data.train, len(data.classes), options, machine)
    selector = job.selector(upfront_scores(job, machine, progress))
    journal = Journal(job, trainer)
    planned = list(selector.schedule)
    of_all = "" if options.paces_by_noise else f" of {len(planned)}"
    if checkpoint.exists():
        load_checkpoint(checkpoint, trainer, selector, journal)
        progress.say(f"Resuming after round {len(journal.history)}{of_all}.")

    done = journal.history[-1]["steps"] if journal.history else 0
    with progress.stage("Training", sum(round.steps for round in planned), done):
        began = saved = time.perf_counter()
        for outcome in train_rounds(trainer, selector, progress.step, job.noise_sample):
            entry = journal.record(outcome, is_last=selector.round is None)
            now = time.perf_counter()
            entry["seconds"], began = now - began, now
            if options.record_scores:
                record_round(folder.path, outcome.round.index, outcome.scores)
            if now - saved >= machine.seconds_between_checkpoints:
                save_checkpoint(checkpoint, trainer, selector, journal)
                folder.write_history(journal.history)
                saved = time.perf_counter()
            progress.status(_status(entry, of_all))
    with progress.stage("Writing the model and the report"):
        finish(job, folder, trainer, journal, machine)


def _status(entry: dict[str, Any], of_all: str) -> str:
    text = f"round {entry['round'] + 1}{of_all}, pool {entry['pool']['size']:,}"
    if figures := entry["validation"]:
        text += f", val {figures['accuracy']:.1%}, ECE {figures['ece']:.3f}"
    return text
