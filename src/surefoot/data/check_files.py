"""Reading a person's answers: a checks file, a label file or a run's check.csv."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.row_ids import (
    FINGERPRINT,
    id_positions,
    identified,
    row_fingerprints,
    rows_named,
)
from surefoot.errors import InputError, listing, shown, suggest
from surefoot.files.cells import MISSING
from surefoot.files.own_outputs import is_own
from surefoot.files.table import Table
from surefoot.files.tables import is_table, read_table, read_table_chunks
from surefoot.labels.checks import Checks
from surefoot.labels.targets import NO_LABEL
from surefoot.names import Names, spelling_key
from surefoot.options.declaring import each_of

ANSWER = "true_label"
"""The column of answers in a run's check.csv, whose `label` is the given one."""
GIVEN, DRAWN = "given_label", "drawn"
RANDOM, CHOSEN, AGAIN = "random", "chosen", "again"
CHANCE, CHECKER = "chance", "checker"
ACCEPTED = "accepted"
"""In place of how a row was drawn: its label was taken over with others, without a look at each."""
UNSURE = "unsure"
DROP = "drop"
DROPPED = -2
"""The answer for a sample that is marked `drop`."""
NEW_CLASS = "new_class"
"""A column that is filled where a label is meant as a new class, however close to an old one."""
DESCRIPTION = "class_description"
_MARKED, _UNMARKED = ("drop", "x", "y", "yes", "true", "1"), ("", "n", "no", "false", "0")
_DOUBTS = (MISSING - {"none"}) | {UNSURE, "??", "???", "not sure", "unclear", "unknown", "idk"}
_DOUBTS |= {"don't know", "dont know", "can't tell", "skip", "skipped", "ambiguous"}
"""Unless a class has such a name, it is no answer."""
_MOST_MISMATCHED = 0.25
_MOST_SLIPS = 2
"""A name that is nearly a class's is a slip of the keys, unless it comes more often than this."""


@dataclass(frozen=True)
class Line:
    """What a checks file says of one row."""

    answer: int
    """A class, DROPPED, or NO_LABEL for none."""
    drawn: str
    is_unsure: bool = False
    chance: float = math.nan
    """That the draw fell on this row, where chances were not even."""
    checker: str = ""
    place: int = field(default=-1, compare=False)
    """Its row in the table."""

    @property
    def is_by_chance(self) -> bool:
        return self.drawn == RANDOM or (self.drawn == CHOSEN and self.chance > 0)


@dataclass(frozen=True)
class CheckFile:
    lines: Mapping[int, Line]
    """By row, in the order in which the rows were checked."""
    classes: tuple[str, ...]
    """The data's, and then any that the checks add."""
    then_given: Mapping[int, int] = field(default_factory=dict)
    """The label that a row had when it was checked, where the file says."""
    may_have_moved: bool = False
    """Whether nothing but a row's number ties an answer to its sample."""
    notes: tuple[str, ...] = ()
    repeats: tuple[tuple[int, Line], ...] = ()
    """Each row that was asked for again, or that a second person checked, and what was said."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """Of the classes that were described when they were named."""

    @cached_property
    def checks(self) -> Checks:
        """A random row is part of the sample also if it was dropped, left unsure or passed over.

        Those below the last answer only wait.
        """
        done = [row for row, line in self.lines.items() if line.answer != NO_LABEL]
        done = [row for row in done if self.lines[row].drawn != ACCEPTED]
        reached = {*takewhile(lambda row: row != done[-1], self.lines), done[-1]} if done else {*()}
        return self._where(
            lambda row, line: (
                (line.is_by_chance and (row in reached or line.is_unsure))
                or (line.drawn == CHOSEN and line.answer >= 0)
            )
        )

    @cached_property
    def accepted(self) -> Checks:
        return self._where(lambda _, line: line.drawn == ACCEPTED and line.answer >= 0)

    @cached_property
    def again(self) -> Checks:
        return _as_checks([own for own in self.repeats if own[1].answer >= 0])

    @cached_property
    def dropped(self) -> Integers:
        return self._where(lambda _, line: line.answer == DROPPED).rows

    def first(self, count: int) -> "CheckFile":
        """As the file was when it listed so many rows."""
        lines = dict([*self.lines.items()][:count])
        return replace(self, lines=lines, repeats=tuple(r for r in self.repeats if r[0] in lines))

    def before_pasting(self, labels: Integers) -> Integers:
        """The labels as they were given, where a check's answer has since been written over one."""
        labels = labels.copy()
        for row, given in self.then_given.items():
            if labels[row] == self.lines[row].answer != NO_LABEL:
                labels[row] = given
        return labels

    def followed_by(self, later: "CheckFile") -> "CheckFile":
        """`later` was read with these classes. Its answer for a row of these is a repeat."""
        done = {*self.checks.rows.tolist(), *self.accepted.rows.tolist(), *self.dropped.tolist()}
        lines = {row: line for row, line in self.lines.items() if row in done}
        answered = {r for r, own in lines.items() if own.answer != NO_LABEL} - {*self.accepted.rows}
        again = [(row, line) for row, line in later.lines.items() if row in answered]
        for row, line in later.lines.items():
            if row not in lines or (row not in answered and line.answer != NO_LABEL):
                lines[row] = line
        return CheckFile(
            lines,
            later.classes,
            {**later.then_given, **self.then_given},
            self.may_have_moved or later.may_have_moved,
            self.notes + later.notes,
            # A line that was copied into the later file is no second look.
            (*self.repeats, *(own for own in again if own[1] != lines[own[0]]), *later.repeats),
            {**self.descriptions, **later.descriptions},
        )

    def _where(self, is_wanted: Callable[[int, Line], bool]) -> Checks:
        return _as_checks([own for own in self.lines.items() if is_wanted(*own)])


def _as_checks(lines: list[tuple[int, Line]]) -> Checks:
    return Checks(
        np.array([row for row, _ in lines], np.int64),
        np.array([max(line.answer, NO_LABEL) for _, line in lines], np.int64),
        np.array([line.is_by_chance for _, line in lines], bool),
        np.array([line.chance for _, line in lines]),
    )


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


def check_tables(options: ReadingOptions, label_column: str | None = None) -> list[Table]:
    """Those of the option `checked`. The answers may stand under the data's name for its labels."""
    tables = [read_table(s, options.encoding) for s in each_of(getattr(options, "checked", None))]
    return [with_answers(table, label_column) for table in tables]


def with_answers(table: Table, label_column: str | None) -> Table:
    if table.find(ANSWER, "label") or not (label_column and table.find(label_column)):
        return table
    return table.with_column("label", table.text(label_column))


def read_label_file(table: Table, corpus: Corpus) -> Integers:
    """A label for each row. One that the file does not name keeps its own."""
    # In a file of checks, a row may be unanswered, repeated, or of a sample without a label.
    are_checks, labels = bool(table.find(DRAWN)), corpus.codes(corpus.whole)
    table = among_all_files(with_answers(table, corpus.columns.label), corpus)
    rows = rows_named(table, corpus, repeats=are_checks)
    for row, line in answers_in(table, rows, corpus.classes).lines.items():
        if NO_LABEL not in (line.answer, labels[row]):
            labels[row] = line.answer
        elif not are_checks:
            cause = f"the label is empty. Give a class, or {DROP!r}"
            if labels[row] == NO_LABEL:
                cause = "the sample has no label to correct. Give the file as `checked`"
            raise InputError(f"{table.where(rows.tolist().index(row))}: {cause}.")
    return labels


def among_all_files(table: Table, corpus: Corpus, place: int | None = None) -> Table:
    """With the corpus's ids, where the table has those of one of several files.

    What it shows of its samples tells which file that is; or else the file's `place` does.
    """
    table = identified(table, corpus)
    if corpus.id_prefixes == [""]:
        return table
    ids, given = Names(corpus.ids.tolist()), corpus.whole.labels
    own, fitting = table.text("id"), dict[str, int]()
    if (ids.codes(own) >= 0).any():
        return table
    for prefix in corpus.id_prefixes:
        own_ids = [id_.removeprefix(prefix) if id_.startswith(prefix) else "" for id_ in corpus.ids]
        if ((rows := Names(own_ids).codes(own)) >= 0).all():
            differing = _differences(table, corpus, rows, given).values()
            fitting[prefix] = sum(int(differs.sum()) for differs, _ in differing)
    best = [prefix for prefix, misfit in fitting.items() if misfit == min(fitting.values())]
    if place is not None and corpus.id_prefixes[place] in best:
        best = [corpus.id_prefixes[place]]
    if len(best) > 1:
        raise InputError(
            f"Nothing in {table.name} shows which of the data's files its ids are of. Write them "
            f"as {best[-1]}{own[0]}; or give a file of checks for each file, in the same order."
        )
    return table.with_column("id", best[0] + own) if best else table


def checked_rows(table: Table, corpus: Corpus) -> Integers:
    if table.find(ANSWER) and corpus.val:
        ids, fix = corpus.val.ids.tolist(), "Use the ids of the run's check.csv."
        return len(corpus.train.ids) + id_positions(table, ids, "validation sample", fix)
    return rows_named(table, corpus, repeats=True)


def checks_in(
    table: Table, rows: Integers, corpus: Corpus, classes: tuple[str, ...], labels: Integers
) -> CheckFile:
    """`labels` are those that the run would otherwise use."""
    is_tied = _is_tied_to_samples(table, corpus, rows, np.array([*classes, ""])[labels])
    checked, then_given = answers_in(table, rows, classes, may_add_classes=True), {}
    if column := table.find("label" if table.find(ANSWER) else GIVEN):
        given = Names(classes).codes(table.text(column))
        then_given = dict(zip(rows[given >= 0].tolist(), given[given >= 0].tolist(), strict=True))
    may_have_moved = corpus.ids_are_made_up and not is_tied
    return replace(checked, then_given=then_given, may_have_moved=may_have_moved)


def answers_in(
    table: Table, rows: Integers, classes: tuple[str, ...], *, may_add_classes: bool = False
) -> CheckFile:
    """What the table says of the `rows` that its lines name."""
    cells, is_dropped = _answer_cells(table), _marked_to_drop(table, classes)
    if Names(classes).find(DROP) is None:
        is_dropped |= np.array([cell.lower() == DROP for cell in cells], bool)
    is_unsure = table.text(UNSURE) != "" if table.find(UNSURE) else np.zeros(len(table), bool)
    doubts = {c for c in set(cells) if c.lower() in _DOUBTS and Names(classes).find(c) is None}
    is_doubted = np.isin(cells, [*doubts - _meant_as_new(table, cells) - {""}])
    cells[is_dropped | is_doubted], is_unsure = "", is_unsure | is_doubted
    answers, every_class = Names(classes).codes(cells), classes
    if may_add_classes:
        answers, every_class = class_codes(table, cells, classes)
    for line in np.flatnonzero((answers == NO_LABEL) & (cells != "")).tolist():
        raise InputError(
            f"{table.where(line)}: {cells[line]!r} is not a class of this data. "
            + suggest(cells[line], (*classes, DROP))
        )
    answers[is_dropped] = DROPPED
    checkers = table.text(CHECKER) if table.find(CHECKER) else [""] * len(table)
    about = _how_drawn(table), is_unsure.tolist(), _chances(table).tolist(), checkers
    lines, repeats = _one_line_a_row(
        table, rows, [*map(Line, answers.tolist(), *about, range(len(table)))], every_class
    )
    notes = notes_on_new_classes(table.path, every_class[len(classes) :])
    texts = table.text(DESCRIPTION).tolist() if table.find(DESCRIPTION) else []
    described = {
        every_class[a]: own for a, own in zip(answers, texts, strict=False) if own and a >= 0
    }
    return CheckFile(
        lines, every_class, notes=(*notes,), repeats=(*repeats,), descriptions=described
    )


def classes_named(table: Table) -> dict[str, str]:
    """Each class that the checks name, with its description or ""."""
    said = answers_in(table, np.arange(len(table)), (), may_add_classes=True)
    return dict.fromkeys(said.classes, "") | dict(said.descriptions)


def _answer_cells(table: Table) -> Array:
    if not (column := table.find(ANSWER, "label")):
        raise InputError(f"{table.name} has no column 'label'. Add it, with the true classes.")
    return table.text(column)


def _marked_to_drop(table: Table, classes: tuple[str, ...]) -> Array:
    """The marks in a column `drop`, which also serves where a class has that name."""
    for column in filter(table.find, ("difficulty", "suggested_label", "suspect")):
        cells = [cell.lower() for cell in table.text(column)]
        if DROP in cells and Names(classes).find(DROP) is None:
            raise InputError(
                f"{table.where(cells.index(DROP))}: {DROP!r} has no effect in the column "
                f"{column!r}. Write it in the column 'label'."
            )
    marks = [cell.lower() for cell in table.text(DROP)] if table.find(DROP) else [""] * len(table)
    for row, mark in enumerate(marks):
        if mark not in _MARKED + _UNMARKED:
            raise InputError(
                f"{table.where(row)}: {mark!r} in the column {table.find(DROP)!r} is neither yes "
                "nor no. Write yes, or leave the cell empty."
            )
    return np.isin(marks, _MARKED)


def _how_drawn(table: Table) -> list[str]:
    if not table.find(DRAWN):
        return [RANDOM if table.find(ANSWER) else CHOSEN] * len(table)
    cells = [cell.strip().lower() or CHOSEN for cell in table.text(DRAWN)]
    for row, cell in enumerate(cells):
        if cell not in (RANDOM, CHOSEN, AGAIN, ACCEPTED):
            raise InputError(
                f"{table.where(row)}: {cell!r} in the column {DRAWN!r} is not {RANDOM!r}, "
                f"{CHOSEN!r} or {AGAIN!r}. Write {RANDOM!r} only for a row that nothing but chance "
                "picked."
            )
    return cells


def _chances(table: Table) -> Floats:
    chances = table.numbers(CHANCE) if table.find(CHANCE) else np.full(len(table), np.nan)
    for row in np.flatnonzero((chances <= 0) | (chances > 1)).tolist():
        raise InputError(
            f"{table.where(row)}: the chance is {chances[row]:g}, and must be above 0 and at most "
            "1. If a spreadsheet rounded it, take the column from the table that review wrote."
        )
    return chances


def _one_line_a_row(
    table: Table, rows: Integers, said: list[Line], classes: tuple[str, ...]
) -> tuple[dict[int, Line], list[tuple[int, Line]]]:
    """A row's first answer, and the repeats. The first overrules a line that waits, and a label
    that was only accepted.
    """
    lines, first, repeats = dict[int, Line](), dict[int, int](), list[tuple[int, Line]]()
    heard = set[tuple[int, str]]()
    for place, (row, line) in enumerate(zip(rows.tolist(), said, strict=True)):
        if row in first and (line.drawn == AGAIN or (row, line.checker) not in heard):
            repeats.append((row, line))
            heard.add((row, line.checker))
            continue
        line = replace(line, drawn=CHOSEN) if line.drawn == AGAIN else line
        if line.answer == NO_LABEL or line.drawn == ACCEPTED:
            lines.setdefault(row, line)
        elif first.setdefault(row, place) == place:
            heard.add((row, line.checker))
            lines.pop(row, None)
            lines[row] = line
        elif lines[row].checker == line.checker and lines[row].answer != line.answer:
            here, there = (
                DROP if a == DROPPED else classes[a] for a in (line.answer, lines[row].answer)
            )
            raise InputError(
                f"{table.where(place)}: the id {table.text('id')[place]!r} has two answers, "
                f"{here!r} here and {there!r} in {table.unit} {table.places[first[row]]}. "
                f"Keep one; or, if it was checked twice, write {AGAIN!r} under {DRAWN!r} here."
            )
    return lines, repeats


def _is_tied_to_samples(table: Table, corpus: Corpus, rows: Integers, labels: Array) -> bool:
    """Whether the file shows more of its samples than their ids. What it shows must fit, since
    many data sets count their ids alike.
    """
    found = _differences(table, corpus, rows, labels)
    for column, (differs, in_data) in found.items():
        if differs.sum() > max(1, _MOST_MISMATCHED * len(table)):
            row = int(differs.argmax())
            raise InputError(
                f"{table.where(row)}: the column {column!r} has {table.text(column)[row][:60]!r}, "
                f"and the data has {str(in_data[row])[:60]!r} for that id. {differs.sum():,} of "
                f"{len(table):,} rows differ, so these checks are of other data. Give the data "
                "that they were made on, with the same options, such as `ignore_column`."
            )
    return any((table.text(column) != "").mean() > 0.5 for column in found)


def _differences(
    table: Table, corpus: Corpus, rows: Integers, labels: Array
) -> dict[str, tuple[Array, Array]]:
    """For each column that shows the samples: which cells do not fit, and the data's own."""
    fitting: dict[str, list[Array]] = {
        name: [corpus.whole.raw.cells[name][rows]]
        for name in corpus.columns.texts
        if name.lower() not in ("id", "label", DRAWN, GIVEN)
    }
    if table.find(FINGERPRINT) and (marks := row_fingerprints(corpus, rows)):
        fitting[FINGERPRINT] = [marks[FINGERPRINT]]
    now, answers = corpus.whole.labels[rows], _answer_cells(table)
    # The data may have been mended since, or not have had the label file or noise that it has now.
    mended = np.where(now == answers, table.text(GIVEN), now) if table.find(GIVEN) else now
    fitting[GIVEN] = [now, mended, labels[rows]]
    found = {}
    for column in filter(table.find, fitting):
        lines = zip(table.text(column), *fitting[column], strict=True)
        differs = np.array([bool(c) and not _is_among(c, own) for c, *own in lines], bool)
        found[column] = differs, fitting[column][0]
    return found


def _is_among(cell: str, candidates: list[str]) -> bool:
    return cell in candidates or Names(sorted({*map(str, candidates)})).find(cell) is not None


def class_codes(
    table: Table, cells: Array, known: tuple[str, ...]
) -> tuple[Integers, tuple[str, ...]]:
    """Each cell's class, and all classes. An empty cell has NO_LABEL."""
    counts, names, classes = Counter[str](cells.tolist()), Names(known), list(known)
    del counts[""]
    unknown = [cell for cell in counts if names.find(cell) is None]
    meant = _meant_as_new(table, cells)
    strange = [cell for cell in unknown if cell not in meant]
    if known and len(strange) > 1 and sum(counts[cell] for cell in strange) > counts.total() / 2:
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
    return np.array([final.get(cell, NO_LABEL) for cell in cells], np.int64), ordered


def _meant_as_new(table: Table, cells: Array) -> set[str]:
    return {*cells[table.text(NEW_CLASS) != ""]} if table.find(NEW_CLASS) else set()


def notes_on_new_classes(path: Path, new: tuple[str, ...]) -> list[str]:
    if not new:
        return []
    return [f"{shown(path)} adds to the data's classes: {listing(map(repr, new))}."]
