"""Scores that take a network's work before training begins."""

from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.readers.pictures import Pixels
from surefoot.errors import InputError, listing, shown
from surefoot.features.encoding import encoded
from surefoot.files.array_cache import gather
from surefoot.learners.network.machine import Machine
from surefoot.models.classifier import Classifier, calibrated_logits, load_classifier
from surefoot.options.plugins import Plugin
from surefoot.progress import Progress
from surefoot.runs.run import read_run
from surefoot.selection.scores import ScoreTable, difficulties
from surefoot.training.cost import needs_cscores
from surefoot.training.cscores import cscores
from surefoot.training.job import Job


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
    inputs = _as_the_teacher_reads(teacher, job, machine, out)
    teacher._warn_of_scale(gather(inputs, train.rows[:256]))
    blocks = np.array_split(train.rows, 1 + len(train) // 1024)
    logits = np.concatenate([calibrated_logits(teacher, gather(inputs, rows)) for rows in blocks])
    columns = [teacher.classes.index(name) for name in job.data.classes]
    return difficulties(job.options, logits[:, columns], train.labels)


def _as_the_teacher_reads(teacher: Classifier, job: Job, machine: Machine, out: Path) -> Array:
    """Through its own encoder; a frozen teacher's features are in the cache already."""
    corpus, encoder, known = job.data.corpus, teacher._encoder, teacher._reader
    part, fix = corpus.train, "Give a teacher trained on such data."
    unread = [name for name in known.columns.inputs if name not in (part.cells or ())]
    unread += [name for name in known.columns.numbers if name not in (*part.numbers, *unread)]
    if unread or (part.cells is None) != (not known.columns.inputs):
        needs = f"the columns {listing(unread)}" if unread else known.kind
        raise InputError(f"The teacher in {shown(out)} takes {needs}, unlike this data. {fix}")
    is_ready = isinstance(encoder, Pixels) and encoder.shape == part.inputs.shape[1:]
    inputs = (
        part.inputs if encoder is None or is_ready else encoded(encoder, part, str(machine.device))
    )
    if teacher._network.sample_shape != inputs.shape[1:]:
        raise InputError(
            f"The teacher in {shown(out)} takes samples of shape {teacher._network.sample_shape}, "
            f"and these have {inputs.shape[1:]}. {fix}"
        )
    return inputs
