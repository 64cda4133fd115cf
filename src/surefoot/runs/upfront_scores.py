"""The work that makes a run's scores before it trains: cross-prediction, or a teacher's pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.encoder import Effort
from surefoot.data.samples import Samples
from surefoot.decisions.stages import passed_through
from surefoot.errors import InputError, listing, shown
from surefoot.features.encoding import encoded
from surefoot.files.array_cache import gather
from surefoot.learners.cross_prediction import held_out_log_probs
from surefoot.models.classifier import Classifier
from surefoot.options.plugins import Plugin
from surefoot.progress import Progress
from surefoot.runs.job import Job
from surefoot.runs.predicting import load_classifier
from surefoot.runs.run import read_run
from surefoot.runs.score_sources import upfront_cost
from surefoot.selection.scores import HELD_OUT, ScoreTable, loss


def upfront_scores(job: Job, train: Samples, device: str, progress: Progress) -> ScoreTable | None:
    """For the samples that train. None where the run scores them itself, or not at all."""
    cost = upfront_cost(job.options, len(train))
    if job.stored_scores:
        return replace(
            job.stored_scores.of(job.rows.train.rows.searchsorted(train.rows)), cost=cost
        )
    if job.options.teacher is not None:
        with progress.stage("The teacher scores the samples"):
            return ScoreTable.fixed(_teachers_scores(job.options.teacher, job, train, device), cost)
    if job.options.needs_cscores:
        score = loss if job.options.needs_reference else HELD_OUT[str(job.options.score)]
        log_probs = held_out_log_probs(train, job.options, job.context(progress, "C-scores"))
        return ScoreTable.fixed(score(log_probs, train.labels), cost)
    return None


def _teachers_scores(out: Path, job: Job, train: Samples, device: str) -> Floats:
    model = job.options.model
    shares_model = (
        isinstance(model, Plugin) and str(model) == (read_run(out).to_dict()["options"]["model"])
    )
    teacher = load_classifier(out, model if shares_model else None, device)
    inputs = _as_the_teacher_reads(teacher, job, device, out)
    teacher.doubt_scale(gather(inputs, train.rows[:256]))
    blocks = np.array_split(train.rows, 1 + len(train) // 1024)
    logits = np.concatenate([teacher.outputs(gather(inputs, rows))["logits"] for rows in blocks])
    logits = passed_through(teacher.stages, logits)
    columns = [teacher.classes.index(name) for name in job.rows.classes]
    if job.options.needs_reference:
        return loss(logits[:, columns].astype(np.float64), train.labels)
    return job.options.difficulties(logits[:, columns], train.labels)


def _as_the_teacher_reads(teacher: Classifier, job: Job, device: str, out: Path) -> Array:
    """Through its own encoder; a frozen teacher's features are in the cache already."""
    encoder, known = teacher.encoder, teacher.reader
    part, fix = job.encoding.read.part, "Give a teacher trained on such data."
    unread = [name for name in known.columns.inputs if name not in (part.cells or ())]
    unread += [name for name in known.columns.numbers if name not in (*part.numbers, *unread)]
    if unread or (part.cells is None) != (not known.columns.inputs):
        needs = f"the columns {listing(unread)}" if unread else known.kind
        raise InputError(f"The teacher in {shown(out)} takes {needs}, unlike this data. {fix}")
    is_ready = not (encoder.pretrained_part or part.cells) and (
        teacher.model.sample_shape == part.inputs.shape[1:]
    )
    inputs = part.inputs if is_ready else encoded(encoder, part, Effort(device, job.workers))
    if teacher.model.sample_shape != inputs.shape[1:]:
        raise InputError(
            f"The teacher in {shown(out)} takes samples of shape {teacher.model.sample_shape}, "
            f"and these have {inputs.shape[1:]}. {fix}"
        )
    return inputs
