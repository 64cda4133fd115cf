"""`surefoot.score`: how hard each sample is, and which labels are probably wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.predictions import pick
from surefoot.data.check_files import DROP
from surefoot.data.row_ids import index_for, row_fingerprints
from surefoot.errors import listing, warn
from surefoot.files.own_outputs import check_replaceable, mark_written
from surefoot.files.table_writer import check_table_path, write_table
from surefoot.labels.scores import Scores
from surefoot.labels.targets import NO_LABEL
from surefoot.learners.learner import learner_class
from surefoot.paths import user_path
from surefoot.progress import reporter_for
from surefoot.recipe.keywords import ScoreOptions
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import score_request
from surefoot.reports.pages import write_page
from surefoot.reports.suspects import page_path, suspects_report
from surefoot.runs.encoder_choice import with_best_encoder
from surefoot.runs.inspecting import copy_groups, sample_lines, shown_sample, unfamiliarity
from surefoot.runs.job import Job, prepare
from surefoot.runs.labelling import Labeller
from surefoot.workers import workers_of


def score(
    data: Any,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    executor: Any = None,
    scheduler: str | None = None,
    **options: Unpack[ScoreOptions],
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
    reporter = reporter_for(progress)
    with reporter.stage("Reading the data"):
        job = with_best_encoder(prepare(data, asked, for_review=True), asked, reporter)
    for line in job.description():
        reporter.say(line)
    with job.learner.machine(), workers_of(executor, scheduler) as workers:
        job = replace(job, workers=workers)
        rows, labeller = job.rows, Labeller.for_review(job, reporter, options)
        job.encode(reporter)
        estimate = labeller.estimate()
    found = estimate.suspects()
    scored = np.flatnonzero(rows.is_kept & (found.labels != NO_LABEL))
    names, labels, suspect = np.array(rows.classes), found.labels[scored], found.is_suspect[scored]
    held_out = labeller.log_probs[scored]
    cautions = _cautions(labels, held_out.argmax(axis=1), suspect, rows.classes, job.options)
    scores = Scores(
        name=rows.corpus.name,
        classes=rows.classes,
        ids=rows.ids[scored].astype(str),
        labels=names[labels],
        difficulty=-pick(held_out, labels),
        suggested_labels=names[found.suggested[scored]],
        suspect=suspect,
        log_probs=found.log_probs[scored],
        notes=(*job.notes, *cautions),
        checks=len(estimate.checks),
        index=index_for(data, rows.corpus, rows.ids[scored]),
    )
    if table is not None:
        with reporter.stage("Writing the table and the page"):
            _write(table, scores, job, scored)
    for note in scores.notes:
        warn(note)
    return scores


def _cautions(
    labels: Integers, guesses: Integers, suspect: Array, classes: tuple[str, ...], options: Options
) -> Iterator[str]:
    sizes = np.bincount(labels)
    fix = learner_class(options.model).how_to_improve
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


def _write(table: Path, scores: Scores, job: Job, positions: Integers) -> None:
    _check_writable(table)  # again, because the folds took time
    data = job.rows
    marks, groups = row_fingerprints(data.corpus, positions), copy_groups(data.corpus)[positions]
    about = {
        "sample": sample_lines(data.corpus, positions),
        "duplicate_group": np.where(groups > 0, groups.astype(str), ""),
        "unfamiliarity": unfamiliarity(job)[positions].round(3),
    }
    write_table(table, _chunks(scores, tuple(data.ids[data.is_dropped]), about | marks))
    mark_written(table)

    report = suspects_report(scores, table, lambda at: shown_sample(data.corpus, positions[at]))
    write_page(page_path(table), report, scores.figures())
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
