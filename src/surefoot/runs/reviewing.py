"""`surefoot.review`: which labels to check next."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from surefoot.arrays import Array
from surefoot.data.check_files import (
    ANSWER,
    CHANCE,
    CHECKER,
    CHOSEN,
    DRAWN,
    GIVEN,
    NEW_CLASS,
    RANDOM,
)
from surefoot.data.row_ids import index_for, row_fingerprints
from surefoot.data.rows import Rows
from surefoot.errors import InputError, shown, warn
from surefoot.files.atomic import replacing
from surefoot.files.own_outputs import check_replaceable, mark_written
from surefoot.files.table_writer import check_table_path, write_table
from surefoot.files.tables import read_table
from surefoot.names import folded
from surefoot.paths import user_path
from surefoot.progress import reporter_for
from surefoot.recipe.keywords import ReviewOptions
from surefoot.reports.suspects import as_picture
from surefoot.runs.aims import ESTIMATE, Aim, Asker, Batch
from surefoot.runs.inspecting import shown_sample
from surefoot.runs.subject import Subject, has_rows, opened


def review(
    data: Any,
    *,
    checked: Any = None,
    next: int = 100,
    aim: str | None = None,
    target_accuracy: float | None = None,
    checker: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Unpack[ReviewOptions],
) -> pd.DataFrame:
    """Choose the rows that a person should check next.

    By default the first 25 are random. After those a quarter are, and the others are the rows whose
    answers would teach most. A few are asked for again, which shows how often the person slips.

    Parameters
    ----------
    data
        As for `train`; or a run's folder, which stands for its data, options and checks.
    progress : bool
        As for `train`.
    checked : str, Path or DataFrame, optional
        The checks so far, such as an earlier result with its `label` filled in.
        A file that does not exist yet holds none. It is never written to.
    next : int
        How many rows to choose.
    aim : {"model", "estimate"}, optional
        A better model, which is the default; or the narrowest intervals from `estimate`.
    target_accuracy : float, optional
        In place of `aim`: first improve the model, then draw the checks that carry that promise.
    checker : str, optional
        Who will answer. It goes into the column `checker`.
    out : str or Path, optional
        A table to write them to. Images that have no file of their own go in a folder beside it.
    **options
        The options of the data and the machine, `model`, `encoder` and `seed`, as for `train`.

    Returns
    -------
    DataFrame
        `id`, `drawn` ("random", "chosen" or "again"), an empty `label` to fill in, `given_label`,
        each row's `chance` if the aim needs that, and the sample's own columns. Filled in, its rows
        go below those of the checks file, so that file's columns come first, in its order.
        Its index is the data's, and `attrs["outlook"]` says what more checks would give.

    Examples
    --------
    >>> rows = surefoot.review("digits", next=3, progress=False)
    >>> list(rows.columns), list(rows.drawn)
    (['id', 'drawn', 'label', 'given_label'], ['random', 'random', 'random'])
    """
    if isinstance(next, bool) or not isinstance(next, int | np.integer) or next < 1:
        raise InputError(f"`next` takes a whole number from 1 up, not {next!r}.")
    table, wanted = None if out is None else user_path(out), Aim.of(aim, target_accuracy)
    subject = Subject.of(data, checked, options)
    checks_file = subject.checks_file
    if table and checks_file and table.resolve() == checks_file.resolve():
        raise InputError(
            "`out` is the checks file, which is never overwritten. Give another name, and add "
            "those rows to the checks once they are answered."
        )
    if table is not None:
        check_table_path(table)
        check_replaceable(table, "review")
    reporter = reporter_for(progress)
    with opened(subject, options, reporter) as (rows, labeller, _):
        asker = Asker(wanted, rows, labeller, subject.asked.resolve().seed, checker or "")
        batch, outlook = asker.next(int(next)), asker.outlook()
    columns = _columns(rows, batch, table)
    if wanted.name != ESTIMATE:
        del columns[CHANCE]
    if checker:
        columns = {
            **dict([*columns.items()][:3]),
            CHECKER: np.full(len(batch.rows), checker),
        } | columns
    if checks_file and (above := columns_of(checks_file)):
        _check_room(checks_file, [*map(folded, above)], columns)
        columns = _fitting_below(above, columns)
    if table is not None:
        check_replaceable(table, "review")  # again, because choosing took time
        write_table(table, [columns])
        mark_written(table)
    for note in rows.notes:
        warn(note)
    frame = pd.DataFrame(columns, index_for(data, rows.corpus, columns["id"]))
    frame.attrs["outlook"] = outlook
    return frame


def _check_room(checks: Path, above: list[str], columns: dict[str, Array]) -> None:
    if DRAWN not in above:
        kind = RANDOM if ANSWER in above else CHOSEN
        advice = (
            f"{shown(checks)} has no column {DRAWN!r}, so these rows would all count as {kind} "
            f"there. Add it after the last column, with {kind!r} in every row."
        )
        if kind == RANDOM and (columns[DRAWN] != RANDOM).any():
            raise InputError(advice)
        warn(advice)
    for name in (name for name in (CHANCE, CHECKER) if name in columns and name not in above):
        warn(f"{shown(checks)} has no column {name!r}, which these rows need. Add it, empty.")


def columns_of(checks: Path) -> list[str]:
    return read_table(checks).columns if has_rows(checks) else []


def _fitting_below(above: list[str], columns: dict[str, Array]) -> dict[str, Array]:
    """A spreadsheet pastes by position, and not by a column's name."""
    if ANSWER in map(folded, above):
        columns = columns | {ANSWER: columns["label"], "label": columns[GIVEN]}
        del columns[GIVEN]
    own, blank = {folded(name): name for name in columns}, np.full(len(columns["id"]), "", object)
    names = [name if name in columns else own.get(folded(name), name) for name in above]
    added = (name for name in (CHANCE, CHECKER) if name in columns)
    return {name: columns.get(name, blank) for name in [*names, DRAWN, *added, *columns]}


def _columns(data: Rows, batch: Batch, out: Path | None) -> dict[str, Array]:
    part, rows = data.part, batch.rows
    columns = {
        "id": data.ids[rows],
        DRAWN: batch.drawn,
        "label": np.full(len(rows), "", object),
        GIVEN: np.array([*data.classes, ""])[data.labels[rows]],
        CHANCE: batch.chances,
    }
    if data.corpus.lacks_samples:
        return columns
    taken = {*columns, CHECKER, ANSWER, NEW_CLASS, "drop", "unsure", "fingerprint"}
    for name, cells in part.as_read.cells.items():
        columns[f"{name} (data)" if folded(name) in taken else name] = cells[rows]
    if part.files is not None and not isinstance(part.files[0], bytes):
        columns["image"] = np.array([str(file) for file in part.files[rows]])
    elif data.corpus.kind == "images" and out is not None:
        folder = out.with_name(f"{out.stem}-images")
        columns["image"] = np.array([shown(_write_image(data, row, folder)) for row in rows])
    return columns | row_fingerprints(data.corpus, rows)


def _write_image(data: Rows, row: int, folder: Path) -> Path:
    pixels, path = shown_sample(data.corpus, row), folder / f"{row}.png"
    assert isinstance(pixels, np.ndarray)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        as_picture(pixels).save(stream, "png")
    return path
