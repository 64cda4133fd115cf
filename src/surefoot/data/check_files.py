"""Reading a person's checks, and annotators' votes."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import Corpus
from surefoot.data.label_files import (
    DROP,
    DROPPED,
    FINGERPRINT,
    Names,
    id_positions,
    marked_to_drop,
    row_fingerprints,
    sample_positions,
)
from surefoot.errors import InputError, counted, listing, shown, suggest
from surefoot.files.label_cells import spelling_key
from surefoot.files.own_outputs import is_own
from surefoot.files.table import Table
from surefoot.files.tables import is_table, read_table, read_table_chunks
from surefoot.labels.checks import Checks
from surefoot.labels.votes import Votes

ANSWER = "true_label"
"""The column of answers in a run's check.csv, whose `label` is the given one."""
GIVEN, DRAWN = "given_label", "drawn"
RANDOM, CHOSEN = "random", "chosen"
NEW_CLASS = "new_class"
"""A column that is filled where a label is meant as a new class, however close to an old one."""
_MOST_MISMATCHED = 0.25
_MOST_SLIPS = 2
"""A name that is nearly a class's is a slip of the keys, unless it comes more often than this."""


@dataclass(frozen=True)
class CheckFile:
    """Rows are positions among the training, validation and unlabelled samples."""

    checks: Checks
    dropped: Integers
    unanswered: Integers
    classes: tuple[str, ...]
    """The data's, and then any that the checks add."""
    notes: tuple[str, ...]


def refuse_to_replace_checks(out: Path) -> None:
    """Checks are hours of a person's work, so not even a kept copy makes room for an output."""
    if not (out.is_file() and is_table(out)) or is_own(out):
        return
    try:
        first = next(read_table_chunks(out, 100))
    except InputError:
        return
    if first.find("id") and (first.find(DRAWN) or first.find(ANSWER)):
        raise InputError(
            f"{shown(out)} holds checks, which are never replaced. Give another `out`."
        )


def read_checks(path: Path, corpus: Corpus, classes: tuple[str, ...], labels: Array) -> CheckFile:
    """`labels` are the names of the labels that the run would otherwise use, "" for none."""
    return checks_in(read_table(path), corpus, classes, labels)


def checks_in(table: Table, corpus: Corpus, classes: tuple[str, ...], labels: Array) -> CheckFile:
    path, of_run = table.path, table.find(ANSWER)
    if not (of_run or table.find("label")):
        raise InputError(f"{shown(path)} has no column 'label'. Add it, with the true classes.")
    cells, is_random = table.text(of_run or "label").copy(), drawn_at_random(table)
    positions = check_positions(table, corpus)
    _refuse_other_data(table, corpus, positions, labels, cells)
    is_dropped = marked_to_drop(table, corpus)
    if Names(classes).find(DROP) is None:
        is_dropped |= np.array([cell.lower() == DROP for cell in cells], bool)
    cells[is_dropped] = ""
    answers, every_class = _codes(table, cells, classes)
    answers[is_dropped] = DROPPED
    is_answered = is_dropped | (cells != "")
    rows = _first_answers(table, positions, answers, is_answered, (*every_class, DROP))
    kept = rows[~is_dropped[rows]]
    unanswered = np.setdiff1d(positions, positions[rows])
    notes = _notes_on_classes(path, every_class[len(classes) :])
    above = np.arange(len(table)) < max(rows, default=0)
    if skipped := int((above & is_random & np.isin(positions, unanswered)).sum()):
        notes.append(
            f"{shown(path)} leaves {counted(skipped, 'random row')} between the checked ones "
            "without an answer. If they were left out for being hard, the estimates are too kind."
        )
    checks = Checks(positions[kept], answers[kept], is_random[kept])
    return CheckFile(checks, positions[is_dropped], unanswered, every_class, tuple(notes))


@dataclass(frozen=True)
class VoteFile:
    votes: Votes
    annotators: tuple[str, ...]
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def read_votes(path: Path, corpus: Corpus) -> VoteFile:
    """A row without a label is an abstention."""
    table = read_table(path)
    table = table.take(table.text("label") != "")
    if not len(table):
        raise InputError(f"{shown(path)} holds no vote. Give rows of id, annotator and label.")
    people = table.text("annotator")
    if (people == "").any():
        raise InputError(f"{table.where(int((people == '').argmax()))}: the annotator is empty.")
    positions = sample_positions(table, corpus, repeats=True, unlabelled=True)
    labels, classes = _codes(table, table.text("label"), corpus.classes)
    names, annotators = np.unique(people.astype(str), return_inverse=True)
    # An annotator who saw a sample twice counts once for each thing that they said.
    cast = np.unique(np.c_[positions, annotators, labels], axis=0)
    notes = _notes_on_classes(path, classes[len(corpus.classes) :])
    return VoteFile(Votes(*cast.T), tuple(names.tolist()), classes, tuple(notes))


def drawn_at_random(table: Table) -> Array:
    if not table.find(DRAWN):
        return np.full(len(table), bool(table.find(ANSWER)))
    cells = [cell.strip().lower() for cell in table.text(DRAWN)]
    for row, cell in enumerate(cells):
        if cell not in (RANDOM, CHOSEN, ""):
            raise InputError(
                f"{table.where(row)}: {cell!r} in the column {DRAWN!r} is neither {RANDOM!r} nor "
                f"{CHOSEN!r}. Write {RANDOM!r} only for a row that nothing but chance picked."
            )
    return np.array([cell == RANDOM for cell in cells], bool)


def check_positions(table: Table, corpus: Corpus) -> Integers:
    if table.find(ANSWER) and corpus.val:
        ids, fix = corpus.val.ids.tolist(), "Use the ids of the run's check.csv."
        found = id_positions(table, ids, "validation sample", fix, repeats=True)
        return len(corpus.train.ids) + np.array(found, np.int64)
    return sample_positions(table, corpus, repeats=True, unlabelled=True)


def _refuse_other_data(
    table: Table, corpus: Corpus, positions: Integers, labels: Array, answers: Array
) -> None:
    """Many data sets count their ids alike, so whatever else the file shows must fit too."""
    parts = [part for part in (corpus.train, corpus.val, corpus.unlabelled) if part]
    fitting: dict[str, list[Array]] = {
        name: [np.concatenate([(part.cells or {})[name] for part in parts])[positions]]
        for name in corpus.columns.texts
        if name.lower() not in ("id", "label", DRAWN, GIVEN)
    }
    if table.find(FINGERPRINT) and (marks := row_fingerprints(corpus)):
        fitting[FINGERPRINT] = [marks[FINGERPRINT][positions]]
    now = np.concatenate([part.labels for part in parts])[positions]
    # The data may have been mended since, or not have had the label file or noise that it has now.
    mended = np.where(now == answers, table.text(GIVEN), now) if table.find(GIVEN) else now
    fitting[GIVEN] = [now, mended, labels[positions]]
    for column, candidates in fitting.items():
        if not table.find(column):
            continue
        cells = table.text(column)
        rows = zip(cells, *candidates, strict=True)
        differs = np.array([bool(c) and not _is_among(c, own) for c, *own in rows], bool)
        if differs.sum() > max(1, _MOST_MISMATCHED * len(cells)):
            row = int(differs.argmax())
            raise InputError(
                f"{table.where(row)}: the column {column!r} has {cells[row][:60]!r}, and the data "
                f"has {str(candidates[0][row])[:60]!r} for that id. {differs.sum():,} of "
                f"{len(cells):,} rows differ, so these checks are of other data. Give the data "
                "that they were made on."
            )


def _is_among(cell: str, candidates: list[str]) -> bool:
    return cell in candidates or Names(sorted({*map(str, candidates)})).find(cell) is not None


def _codes(table: Table, cells: Array, known: tuple[str, ...]) -> tuple[Integers, tuple[str, ...]]:
    """Each cell's class, and all classes. An empty cell's is meaningless."""
    counts, names, classes = Counter[str](cells.tolist()), Names(known), list(known)
    del counts[""]
    unknown = [cell for cell in counts if names.find(cell) is None]
    meant = {*cells[table.text(NEW_CLASS) != ""]} if table.find(NEW_CLASS) else set()
    strange = [cell for cell in unknown if cell not in meant]
    if len(strange) > 1 and sum(counts[cell] for cell in strange) > counts.total() / 2:
        raise InputError(
            f"Most labels in {shown(table.path)} are no class of this data: {listing(strange)}. "
            f"Its classes are {listing(known)}. Is the file from other data?"
        )
    codes = {cell: names.find(cell) for cell in counts}
    for cell in sorted(unknown, key=lambda cell: (-counts[cell], cell)):
        if (code := Names(classes).find(cell)) is None:
            others = [name.lower() for name in (*classes, DROP)]
            may_be_slip = counts[cell] <= _MOST_SLIPS and cell not in meant
            if may_be_slip and get_close_matches(cell.lower(), others, cutoff=0.8):
                raise InputError(
                    f"{table.where(cells.tolist().index(cell))}: {cell!r} is not a class of this "
                    f"data. {suggest(cell, (*classes, DROP))} A new class with so close a name "
                    f"needs {_MOST_SLIPS + 1} rows, or yes in a column {NEW_CLASS!r}."
                )
            code = len(classes)
            classes.append(spelling_key(cell))
        codes[cell] = code
    new = sorted(classes[len(known) :])
    ordered = (*known, *new)
    final = {cell: ordered.index(classes[code or 0]) for cell, code in codes.items()}
    return np.array([final.get(cell, 0) for cell in cells], np.int64), ordered


def _first_answers(
    table: Table, positions: Integers, answers: Integers, is_answered: Array, names: tuple[str, ...]
) -> Integers:
    first: dict[int, int] = {}
    for row in np.flatnonzero(is_answered).tolist():
        earlier = first.setdefault(int(positions[row]), row)
        if answers[earlier] != answers[row]:
            raise InputError(
                f"{table.where(row)}: the id {table.text('id')[row]!r} has two answers, "
                f"{names[answers[row]]!r} here and {names[answers[earlier]]!r} in {table.unit} "
                f"{table.places[earlier]}. Keep one."
            )
    return np.array(list(first.values()), np.int64)


def _notes_on_classes(path: Path, new: tuple[str, ...]) -> list[str]:
    if not new:
        return []
    return [f"{shown(path)} adds to the data's classes: {listing(map(repr, new))}."]
