"""`surefoot.score`: how hard each sample is, and which labels are probably wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import pick
from surefoot.calibration.suspects import Scores, find_suspects
from surefoot.data.dataset import Dataset, Samples
from surefoot.data.label_files import DROP, labelled_ids, row_fingerprints
from surefoot.errors import listing, warn
from surefoot.files.own_outputs import check_replaceable, mark_written
from surefoot.files.table_writer import check_table_path, write_table
from surefoot.labels.correcting import Corrections
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.labels.unchecked import evident_noise, neighbours_verdict
from surefoot.learners.cross_prediction import held_out_log_probs
from surefoot.paths import user_path
from surefoot.progress import ConsoleProgress, Progress
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import fold_options, score_request
from surefoot.reports.suspects import page_path, write_suspects_page
from surefoot.runs.inspecting import copy_groups, sample_lines, shown_sample, unfamiliarity
from surefoot.runs.job import Job, check_folds, prepare
from surefoot.runs.labelling import embeddings, gather_clues
from surefoot.workers import using_workers

_LEAST_PROBABILITY = 1e-12


def score(
    data: Any,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    executor: Any = None,
    scheduler: str | None = None,
    **options: Any,
) -> Scores:
    """Score every training and validation sample with models that did not train on it.

    Parameters
    ----------
    data, progress, executor, scheduler
        As for `train`.
    out : str or Path, optional
        A table to write the scores to. A page of the worst samples goes beside it.
    **options
        The options of data, model and machine, with `cscore_folds` and `cscore_repeats`. `model`
        and `epochs` describe each fold's training.

    Returns
    -------
    Scores

    Examples
    --------
    >>> scores = surefoot.score("digits", model="linear", label_noise=0.1, progress=False)
    >>> 100 < int(scores.suspect.sum()) < 200
    True
    """
    asked = score_request(options)
    table = None if out is None else user_path(out)
    if table is not None:
        _check_writable(table)
    reporter = ConsoleProgress() if progress else Progress()
    with reporter.stage("Reading the data"):
        job = prepare(data, asked)
    for line in job.data.corpus.description():
        reporter.say(line)
    dataset, of_folds = job.data, fold_options(job.options, options)
    samples, outside = _in_data_order(job)
    check_folds(of_folds, len(samples))
    with job.learner.machine(), using_workers(executor, scheduler):
        replace(job, data=replace(dataset, test=None)).encode(reporter)
        mirror = "flip" in of_folds.augment
        held_out = held_out_log_probs(samples, of_folds, reporter, outside=outside, mirror=mirror)
        if job.annotations:
            log_probs = _with_annotations(job, held_out, reporter)
            held_out = held_out[: len(samples)]
        else:
            log_probs = _by_neighbours(job, samples, held_out)
    labels, positions = samples.labels, samples.rows
    if outside and not job.annotations:
        labels = np.concatenate([labels, outside.labels])
        positions = np.concatenate([positions, len(dataset.corpus.train.ids) + outside.rows])
    if log_probs is None:
        log_probs, suspect = held_out, find_suspects(labels, held_out)
    else:
        suspect = log_probs.argmax(axis=1) != labels
    names, guesses = np.array(dataset.classes), held_out.argmax(axis=1)
    scores = Scores(
        name=dataset.corpus.name,
        classes=dataset.classes,
        ids=labelled_ids(dataset.corpus)[positions],
        labels=names[labels],
        difficulty=-pick(held_out, labels),
        suggested_labels=names[log_probs.argmax(axis=1)],
        suspect=suspect,
        log_probs=log_probs,
        notes=(*job.notes, *_cautions(labels, guesses, suspect, dataset.classes, of_folds)),
        checks=len(job.annotations.checks) if job.annotations else 0,
    )
    if table is not None:
        with reporter.stage("Writing the table and the page"):
            scored = [samples, outside] if outside and not job.annotations else [samples]
            unlike = np.concatenate([unfamiliarity(job, some) for some in scored])
            _write(table, scores, dataset, positions, unlike)
    for note in scores.notes:
        warn(note)
    return scores


def _in_data_order(job: Job) -> tuple[Samples, Samples | None]:
    """The samples to deal into folds, and any that came apart from them or have no label."""
    data, classes = job.data, len(job.data.classes)
    if known := job.annotations:
        has_label = known.labels != NO_LABEL
        samples = Samples(data.train.part, known.rows, Targets(known.labels.clip(0), classes))
        return samples.take(has_label), samples.take(~has_label) or None
    if np.isin(data.val.rows, data.train.rows).all() and data.val.part is data.train.part:
        return data.train, None  # cross-fitted
    if data.corpus.val is not None:
        return data.train, data.val
    rows = np.concatenate([data.train.rows, data.val.rows])
    targets = Targets(np.concatenate([data.train.labels, data.val.labels]), classes)
    return Samples(data.train.part, rows, targets).take(np.argsort(rows)), None


def _with_annotations(job: Job, held_out: Floats, progress: Progress) -> Floats | None:
    """The log-probabilities of the labelled samples' true classes, given checks and votes."""
    known = job.annotations
    assert known
    if not (known.checks or known.votes):
        return None
    given, clues, agreed = gather_clues(job, progress, held_out)
    corrections = Corrections.learn(given, known.checks, clues)
    probs = corrections.probabilities().copy()
    if corrections.weights is None:
        unvoted = np.ones(len(given), bool) if agreed is None else agreed.labels == NO_LABEL
        probs[unvoted] = clues.probs[unvoted]
    probs[known.checks.rows] = known.checks.answers[:, None] == np.arange(clues.classes)
    return np.asarray(np.log(np.maximum(probs, _LEAST_PROBABILITY))[known.labels != NO_LABEL])


def _by_neighbours(job: Job, samples: Samples, held_out: Floats) -> Floats | None:
    """The same from each sample's neighbours, where the features are strong enough."""
    if len(held_out) > len(samples) or evident_noise(samples.labels, held_out) is None:
        return None
    probs = neighbours_verdict(samples.labels, held_out, embeddings(job, samples))
    return None if probs is None else np.log(np.maximum(probs, _LEAST_PROBABILITY))


def _cautions(
    labels: Integers, guesses: Integers, suspect: Array, classes: tuple[str, ...], options: Options
) -> Iterator[str]:
    sizes = np.bincount(labels)
    fix = f"Try {'more `epochs` or ' * options.is_network}another `model`."
    if np.count_nonzero(guesses == labels) <= sizes.max():
        yield (
            "The models do no better than always naming the commonest class, so their scores say "
            f"little. {fix}"
        )
    elif suspect.mean() > 0.5:
        yield (
            "Most labels are flagged. Unless most are wrong, the models are too weak to judge "
            f"them. {fix}"
        )
    rare = np.flatnonzero((sizes > 0) & (sizes < options.cscore_folds))
    if len(rare):
        yield (
            f"There are too few samples to learn {listing(classes[code] for code in rare)} from, "
            "so those look hard even where their labels are right."
        )


def _write(table: Path, scores: Scores, data: Dataset, positions: Integers, unlike: Floats) -> None:
    _check_writable(table)  # again, because the folds took time
    marks = {name: all_[positions] for name, all_ in row_fingerprints(data.corpus).items()}
    groups = copy_groups(data.corpus)[positions]
    about = {
        "sample": sample_lines(data.corpus, positions),
        "duplicate_group": np.where(groups > 0, groups.astype(str), ""),
        "unfamiliarity": unlike.round(3),
    }
    write_table(table, _chunks(scores, data.dropped, about | marks))
    mark_written(table)

    write_suspects_page(table, scores, lambda index: shown_sample(data.corpus, positions[index]))
    mark_written(page_path(table))


def _chunks(
    scores: Scores, dropped: tuple[str, ...], others: dict[str, Any]
) -> Iterator[Mapping[str, Any]]:
    """Dropped samples keep their mark, so that this file can take the last label file's place."""
    order, count = scores.worst_first(), len(dropped)
    columns = {
        "id": (scores.ids, dropped),
        "label": (scores.labels, [DROP] * count),
        "difficulty": (scores.difficulty, [np.nan] * count),
        "suggested_label": (scores.suggested_labels, [""] * count),
        "suspect": (scores.suspect, [False] * count),
        **{
            name: (values, [np.nan if values.dtype.kind == "f" else ""] * count)
            for name, values in others.items()
        },
    }
    marks = {DROP: ["", "yes"]} if count and DROP in map(str.lower, scores.classes) else {}
    yield {
        **{name: scored[order] for name, (scored, _) in columns.items()},
        **{name: [unmarked] * len(order) for name, (unmarked, _) in marks.items()},
    }
    if dropped:
        yield {
            **{name: filler for name, (_, filler) in columns.items()},
            **{name: [marked] * count for name, (_, marked) in marks.items()},
        }


def _check_writable(table: Path) -> None:
    check_table_path(table)
    for path in (table, page_path(table)):
        check_replaceable(path, "score")
