"""Scores that take a network's work before training begins."""

from pathlib import Path

from surefoot.arrays import Floats
from surefoot.errors import InputError, shown
from surefoot.models.classifier import calibrated_logits, load_classifier
from surefoot.recipe.plugins import Plugin
from surefoot.runs.run import read_run
from surefoot.selection.scores import ScoreTable, difficulties
from surefoot.training.cost import needs_cscores
from surefoot.training.cscores import cscores
from surefoot.training.job import Job
from surefoot.training.machine import Machine
from surefoot.training.progress import Progress


def upfront_scores(job: Job, machine: Machine, progress: Progress) -> ScoreTable | None:
    """None where the run scores its samples itself, or not at all."""
    if job.stored_scores:
        return job.stored_scores
    if job.options.teacher is not None:
        with progress.stage("The teacher scores the samples"):
            return ScoreTable.fixed(_teachers_scores(job.options.teacher, job, machine))
    if needs_cscores(job.options):
        classes = len(job.data.classes)
        return ScoreTable.fixed(cscores(job.data.train, classes, job.options, machine, progress))
    return None


def _teachers_scores(out: Path, job: Job, machine: Machine) -> Floats:
    train, model = job.data.train, job.options.model
    shares_model = (
        isinstance(model, Plugin) and str(model) == (read_run(out).to_dict()["options"]["model"])
    )
    teacher = load_classifier(out, model if shares_model else None, machine.device)
    if teacher._network.sample_shape != train.part.inputs.shape[1:]:
        raise InputError(
            f"The teacher in {shown(out)} takes samples of shape {teacher._network.sample_shape}, "
            f"and these have {train.part.inputs.shape[1:]}. Give a teacher trained on such data."
        )
    columns = [teacher.classes.index(name) for name in job.data.classes]
    logits = calibrated_logits(teacher, train.part.inputs, train.rows)[:, columns]
    return difficulties(job.options, logits, train.labels)
