"""Which pretrained encoder reads the texts, where the user names none."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.data.encoder import Effort
from surefoot.errors import InputError
from surefoot.features.hub import pin
from surefoot.files.atomic import write_json
from surefoot.files.cache import cache_folder, digest
from surefoot.labels.targets import one_hot
from surefoot.options.declaring import PRETRAINED
from surefoot.progress import Progress
from surefoot.recipe.resolve import NO_ENCODER, Request, builtin
from surefoot.runs.job import Job, prepare_on
from surefoot.seeds import Stream, generator

_ROWS, _FEWEST_ROWS, _CHECKS = 600, 100, 100
_COST_OF_A_RIVAL = 2
"""In passes of the default encoder."""
_PENALTIES = (0.3, 1, 3, 10, 30)


def with_best_encoder(job: Job, asked: Request, progress: Progress) -> Job:
    job, notes = choose_encoder(job, asked, progress)
    return job.noting(notes)


def choose_encoder(
    job: Job, asked: Request, progress: Progress, seconds: float | None = None
) -> tuple[Job, list[str]]:
    """The default, a rival that is clearly better on this data, or none if none can be fetched.

    No rival is tried if that would take more than the `seconds`. The notes name those out of reach.
    """
    options, notes = job.options, list[str]()
    is_default = options.encoder != NO_ENCODER and "encoder" not in asked.stated
    if not (options.encoder and is_default and job.rows.corpus.kind == "text"):
        return job, notes
    reachable = []
    for name in (options.encoder, *builtin()["rivals"].get(options.encoder, ())):
        try:
            pin(name.removeprefix(PRETRAINED))
            reachable.append(name)
        except InputError as error:
            notes.append(f"The model goes without the encoder {name}. {error}")
    best = _best(job, reachable, progress, seconds) if reachable else NO_ENCODER
    if best != options.encoder:
        job = prepare_on(job.read, replace(asked, default_encoder=best), for_review=job.for_review)
    return job, notes


def _best(job: Job, names: list[str], progress: Progress, seconds: float | None) -> str:
    rows, targets = _sample(job)
    if len(names) < 2 or len(rows) < _FEWEST_ROWS:
        return names[0]
    part, texts = job.encoding.read.part, job.rows.corpus.columns.texts
    path = cache_folder("encoders") / f"{digest(names, part.inputs_digest, rows, targets)}.json"
    with suppress(OSError, ValueError):
        return str(json.loads(path.read_bytes()))
    from surefoot.features.pretrained import Pretrained

    losses, raw, device = list[Floats](), part.raw.take(rows), job.options.device
    pins = [pin(name.removeprefix(PRETRAINED)) for name in names]
    encoders = [Pretrained.for_training(p, True, texts, None, None, job.options.int8) for p in pins]
    passes = len(rows) * (1 + _COST_OF_A_RIVAL * len(names[1:]))
    with job.learner.machine():
        if seconds is not None and (
            passes * encoders[0].seconds_a_row(device, raw, seconds / 30) > seconds
        ):
            return names[0]
        for pinned, encoder in zip(pins, encoders, strict=True):
            progress.say(f"Trying {pinned.name} on {len(rows):,} texts.")
            losses.append(_left_out_losses(encoder.encode_all(raw, "", Effort(device)), targets))
    # The default is the fastest, so a rival must win by a standard error.
    gains = [losses[0] - own for own in losses]
    write_json(
        path, best := names[int(np.argmax([g.mean() - g.std() / len(g) ** 0.5 for g in gains]))]
    )
    return best


def _sample(job: Job) -> tuple[Integers, Floats]:
    """Only the first checks take part, and all at once, so the choice changes once at most."""
    sources, labels = job.rows.sources, job.rows.sources.as_given.copy()
    checks = sources.checks.answered
    checks = checks.take(slice(_CHECKS if len(checks) >= _CHECKS else 0))
    labels[checks.rows] = one_hot(checks.answers, sources.classes)
    labelled = np.flatnonzero(labels.any(axis=1) & job.rows.in_use & ~job.rows.validation.is_hidden)
    rows = np.union1d(generator(0, Stream.REFERENCE).permutation(labelled)[:_ROWS], checks.rows)
    return rows, labels[rows]


def _left_out_losses(features: Floats, targets: Floats) -> Floats:
    """Each row's squared error under a ridge regression on the others, at the best penalty."""
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(features.astype(np.float64), full_matrices=False)
    squares, losses = sizes**2 * len(features) / max(sizes @ sizes, 1e-12), []
    for penalty in _PENALTIES:
        kept = squares / (squares + penalty)
        residuals = targets - (axes * kept) @ (axes.T @ targets)
        own_share = axes**2 @ kept + 1 / len(features)
        losses.append((residuals**2).sum(axis=1) / (1 - own_share) ** 2)
    return np.asarray(min(losses, key=np.mean))
