"""`surefoot.score`: how hard each sample is, and which labels are probably wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.calibration.suspects import Scores, find_suspects
from surefoot.data.dataset import Dataset, Samples
from surefoot.data.label_files import DROP, labelled_ids
from surefoot.data.readers.pictures import read_picture
from surefoot.errors import listing, warn
from surefoot.files.own_outputs import check_replaceable, mark_written
from surefoot.files.table_writer import check_table_path, write_table
from surefoot.learners.network.machine import using_machine
from surefoot.paths import user_path
from surefoot.progress import ConsoleProgress, Progress
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import fold_options, score_request
from surefoot.reports.suspects import THUMBNAIL, Shown, page_path, write_suspects_page
from surefoot.training.cscores import CrossValidation
from surefoot.training.job import prepare
from surefoot.training.suitability import check_folds


def score(
    data: Any, *, out: str | Path | None = None, progress: bool = True, **options: Any
) -> Scores:
    """Score every training and validation sample with models that did not train on it.

    `data` and `options` are as for `train`; `model` and `epochs` describe each fold's training.
    With `out`, the scores go to that table, and a page of the worst samples beside it.
    """
    asked = score_request(options)
    table = None if out is None else user_path(out)
    if table is not None:
        _check_writable(table)
    reporter = ConsoleProgress() if progress else Progress()
    with reporter.stage("Reading the data"):
        job = prepare(data, asked)
    dataset, of_folds = job.data, fold_options(job.options, options)
    samples, outside = _in_data_order(dataset)
    check_folds(of_folds, len(samples))
    with using_machine(of_folds) as machine:
        replace(job, data=replace(dataset, test=None)).encode(reporter)
        mirror = "flip" in of_folds.augment
        held_out = CrossValidation(
            samples, len(dataset.classes), of_folds, machine, reporter, outside, mirror
        ).held_out()

    labels, positions = samples.labels, samples.rows
    if outside:
        labels = np.concatenate([labels, outside.labels])
        positions = np.concatenate([positions, len(dataset.corpus.train.ids) + outside.rows])
    names, guesses = np.array(dataset.classes), held_out.log_probs.argmax(axis=1)
    scores = Scores(
        name=dataset.corpus.name,
        classes=dataset.classes,
        ids=labelled_ids(dataset.corpus)[positions],
        labels=names[labels],
        difficulty=held_out.loss,
        suggested_labels=names[guesses],
        suspect=find_suspects(labels, held_out.log_probs),
        log_probs=held_out.log_probs,
        notes=(*job.notes, *_cautions(labels, guesses, dataset.classes, of_folds)),
    )
    if table is not None:
        with reporter.stage("Writing the table and the page"):
            _write(table, scores, dataset, positions)
    for note in scores.notes:
        warn(note)
    return scores


def _in_data_order(data: Dataset) -> tuple[Samples, Samples | None]:
    """The samples to deal into folds, and any validation data that came apart from them."""
    if data.corpus.val is not None:
        return data.train, data.val
    rows = np.concatenate([data.train.rows, data.val.rows])
    labels = np.concatenate([data.train.labels, data.val.labels])
    return Samples(data.train.part, rows, labels).take(np.argsort(rows)), None


def _cautions(
    labels: np.ndarray, guesses: np.ndarray, classes: tuple[str, ...], options: Options
) -> Iterator[str]:
    sizes = np.bincount(labels)
    if np.count_nonzero(guesses == labels) <= sizes.max():
        yield (
            "The models do no better than always naming the commonest class, so their scores say "
            "little. Try more `epochs` or another `model`."
        )
    rare = np.flatnonzero((sizes > 0) & (sizes < options.cscore_folds))
    if len(rare):
        yield (
            f"There are too few samples to learn {listing(classes[code] for code in rare)} from, "
            "so those look hard even where their labels are right."
        )


def _write(table: Path, scores: Scores, data: Dataset, positions: np.ndarray) -> None:
    _check_writable(table)  # again, because the folds took time
    write_table(table, _chunks(scores, data.dropped))
    mark_written(table)

    def sample(index: int) -> Shown:
        part, row = data.corpus.train, positions[index]
        if data.corpus.val and row >= len(part.ids):
            part, row = data.corpus.val, row - len(part.ids)
        if part.cells is not None:
            return {name: str(column[row]) for name, column in part.cells.items()}
        if part.files is not None:
            return np.atleast_3d(np.asarray(read_picture(part.files[row], THUMBNAIL)))
        return np.asarray(part.inputs[row])

    write_suspects_page(table, scores, sample)
    mark_written(page_path(table))


def _chunks(scores: Scores, dropped: tuple[str, ...]) -> Iterator[Mapping[str, Any]]:
    """Dropped samples keep their mark, so that this file can take the last label file's place."""
    order, count = scores.worst_first(), len(dropped)
    columns = {
        "id": (scores.ids, dropped),
        "label": (scores.labels, [DROP] * count),
        "difficulty": (scores.difficulty, [np.nan] * count),
        "suggested_label": (scores.suggested_labels, [""] * count),
        "suspect": (scores.suspect, [False] * count),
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
