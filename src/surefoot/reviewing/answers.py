"""The checks file, as the page reads and changes it.

The file is the only store. Each change starts from what is on disk, touches only the cells of its
own rows, and replaces the file whole. So the order of the rows, on which the estimates rest, and
whatever a person added by hand both survive.
"""

import math
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count, product
from pathlib import Path
from typing import Any, Literal

import filelock
import numpy as np

from surefoot.data.check_files import (
    ACCEPTED,
    AGAIN,
    ANSWER,
    CHANCE,
    CHECKER,
    CHOSEN,
    DESCRIPTION,
    DRAWN,
    DROP,
    DROPPED,
    GIVEN,
    NEW_CLASS,
    RANDOM,
    UNSURE,
    CheckFile,
    Line,
    checked_rows,
    checks_in,
)
from surefoot.data.row_ids import row_fingerprints
from surefoot.data.rows import Rows
from surefoot.errors import InputError, counted, shown
from surefoot.files.atomic import replacing, write_bytes
from surefoot.files.cache import cache_folder, digest
from surefoot.files.table import Table
from surefoot.files.tables import read_table
from surefoot.labels.targets import NO_LABEL
from surefoot.names import Names, spelling_key
from surefoot.reviewing.sheet import Record, read_sheet
from surefoot.runs.subject import has_rows

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Answer:
    kind: Literal["class", "drop", "unsure", "none"] = "none"
    label: str = ""
    drawn: Literal["random", "chosen", "accepted", ""] = ""
    """Empty for a sample that the file does not list."""
    description: str = ""
    """Of the class, where this answer names it for the first time."""

    @property
    def is_blind(self) -> bool:
        """A random sample's label stays hidden for as long as its answer is open."""
        return self.drawn == RANDOM and self.kind in ("none", "unsure")

    def says(self, other: "Answer") -> bool:
        is_as_sure = (self.drawn == ACCEPTED) == (other.drawn == ACCEPTED)
        return is_as_sure and (self.kind, self.label) == (other.kind, other.label)


@dataclass(frozen=True)
class Edit:
    row: int
    was: Answer
    """What the person saw. If the file now says otherwise, the edit is refused."""
    now: Answer


def repeat_number(row: int, earlier_repeats: int, rows: int) -> int:
    """To the page, a row that is asked again is another sample, with a number past the rows."""
    return row + (earlier_repeats + 1) * rows


class ChecksFile:
    """One thread at a time changes it. Others may read `answers`, `rows` and `edited`."""

    def __init__(self, path: Path, rows: Rows, checker: str = "") -> None:
        self.checker = checker
        self.path, self.rows, self._corpus = path, rows, rows.corpus
        self._classes, self._marks = rows.classes_before_checks, row_fingerprints(rows.corpus)
        self._ids, self._given = rows.ids, np.array([*rows.classes, ""])[rows.labels]
        self._lock = filelock.FileLock(
            cache_folder("review") / f"{digest(str(path.resolve()))}.lock"
        )
        self._content = b""
        """As last read or written."""
        self._is_stale = True
        """Whether the sheet may differ from that content, as after a write that failed."""
        self.answers: dict[int, Answer] = {}
        """In the file's order."""
        self.edited: dict[int, Answer] = {}
        """Every answer, and every one that was removed since the start, the latest last."""
        self.descriptions = dict(
            zip(self._corpus.classes, self._corpus.descriptions or (), strict=False)
        )
        self.repeats: dict[int, Answer] = {}
        """By `repeat_number`."""
        self.offered: dict[int, float | None] = {}
        """The chance with which a row was drawn, where chances were not even."""
        self.changes, self.notice = 0, ""
        self.refresh()

    def refresh(self) -> None:
        """Take in what was changed elsewhere."""
        content = self.path.read_bytes() if self.path.exists() else b""
        if content != self._content or self._is_stale:
            self._read(content, is_own=False)

    def _read(self, content: bytes, *, is_own: bool) -> None:
        table = read_table(self.path) if has_rows(self.path) else None
        file, rows = self._read_checks(table) if table else (CheckFile({}, self._classes), [])
        sheet, records = read_sheet(self.path, content, table)
        answers = {row: _as_answer(line, file.classes) for row, line in file.lines.items()}
        lost = sum(not answers.get(r, Answer()).says(own) for r, own in self.edited.items())
        if lost and not is_own:
            self._keep_last_version(lost)
        self._lines, repeats, earlier = dict(file.lines), {}, Counter[int]()
        for row, line in file.repeats:
            rows[line.place] = number = repeat_number(row, earlier[row], len(self.rows))
            repeats[number] = replace(_as_answer(line, file.classes), drawn="random")
            self._lines[number], earlier[row] = line, earlier[row] + 1
        self._records: dict[int, list[Record]] = {}
        for row, record in zip(rows, records, strict=True):
            self._records.setdefault(row, []).append(record)
        self.changes += len({*repeats.items()} ^ {*self.repeats.items()})
        self._sheet, self.repeats = sheet, repeats
        self.descriptions |= file.descriptions
        self._take(content, answers)

    def apply(self, edits: list[Edit]) -> list[int]:
        """The edits are on disk when this returns, except for the rows that it returns."""
        with self._lock:
            self.refresh()
            own = {edit.row: self.own_number(edit.row) for edit in edits}
            refused = {
                edit.row
                for edit in edits
                if not any(self.answer(n).says(edit.was) for n in (edit.row, own[edit.row]))
            }
            if changes := {own[e.row]: e.now for e in edits if e.row not in refused}:
                self._is_stale = True
                self.descriptions |= {
                    a.label: a.description for a in changes.values() if a.description
                }
                answers = self._change({r: own for r, own in changes.items() if r < len(self.rows)})
                for number in (number for number in changes if number >= len(self.rows)):
                    self._change_repeat(number, changes[number])
                self._write(content := self._sheet.content())
                # Without its first answer, a row's second one counts. The reader knows such rules.
                repeated = {number % len(self.rows) for number in self.repeats}
                if max(changes) >= len(self.rows) or repeated & {*changes}:
                    self._read(content, is_own=True)
                else:
                    self._take(content, answers)
        return sorted(refused)

    def answer(self, row: int) -> Answer:
        return self.answers.get(row) or self.repeats.get(row, Answer())

    def own_number(self, number: int) -> int:
        """Another person's answer stays as it is. This person's goes beside it."""
        line, count = self._lines.get(number), len(self.rows)
        if not (self.checker and line and line.checker not in ("", self.checker)):
            return number
        if self.answer(number).kind != "class" or line.drawn == ACCEPTED:
            return number
        repeats = [n for n in self.repeats if n % count == number % count]
        own = (n for n in repeats if self._lines[n].checker == self.checker)
        return next(own, repeat_number(number % count, len(repeats), count))

    def said_of(self, row: int) -> list[tuple[str, str]]:
        """Who gave the row which class, in order."""
        own = {row: self.answer(row)} | {
            n: a for n, a in self.repeats.items() if n % len(self.rows) == row
        }
        return [(self._lines[n].checker, answer.label) for n, answer in own.items() if answer.label]

    def disputed(self) -> dict[int, int]:
        """The rows whose answers tie, each with the number of an answer that would settle it."""
        found, count = {}, len(self.rows)
        for row, repeats in Counter(number % count for number in self.repeats).items():
            votes = Counter(label for _, label in self.said_of(row)).most_common(2)
            if len(votes) > 1 and votes[0][1] == votes[1][1]:
                found[row] = repeat_number(row, repeats, count)
        return found

    def class_named(self, name: str) -> str:
        """The class as training will read that name, be it old or new."""
        classes, name = self.rows.classes, name if name in self._classes else spelling_key(name)
        if (found := Names(classes).find(name)) is not None:
            return classes[found]
        if not name.isprintable() or not 0 < len(name) <= _LONGEST_NAME or name.lower() == DROP:
            raise InputError(f"{name[:40]!r} cannot be the name of a class. Choose another.")
        return name

    def _take(self, content: bytes, answers: dict[int, Answer]) -> None:
        now = dict.fromkeys(self.answers, Answer()) | answers
        changed = {row: own for row, own in now.items() if not own.says(self.answer(row))}
        earlier = {row: own for row, own in self.edited.items() if row not in changed}
        new = {answer.label for answer in (answers | self.repeats).values()} - {"", *self._classes}
        classes = (*self._classes, *sorted(new))
        codes = {name: code for code, name in enumerate(classes)}

        def line(row: int, answer: Answer) -> Line:
            code = DROPPED if answer.kind == "drop" else codes.get(answer.label, NO_LABEL)
            own = self._lines[row]
            return Line(code, answer.drawn, answer.kind == "unsure", own.chance, own.checker)

        lines = {row: line(row, answer) for row, answer in answers.items()}
        repeats = tuple((n % len(self.rows), line(n, own)) for n, own in self.repeats.items())
        checked = replace(self.rows.checked, lines=lines, classes=classes, repeats=repeats)
        self.rows, self.answers = replace(self.rows, checked=checked), answers
        self.edited, self.changes = earlier | changed, self.changes + len(changed)
        self._content, self._is_stale = content, False

    def _change(self, changes: dict[int, Answer]) -> dict[int, Answer]:
        """The answers after these changes, which the sheet gets too.

        The estimates need the order in which rows were checked. So a first answer goes right below
        the last one, and above the rows that only wait. From then on its row keeps its place and
        how it was drawn, whatever becomes of the answer.
        """
        sheet, answers, records = self._sheet, dict(self.answers), self._records
        order = list(answers)
        end = max((i + 1 for i, a in enumerate(answers.values()) if a.kind != "none"), default=0)
        # A label that was only accepted is no check, so a check of that row is a first answer.
        looked_at = {
            row
            for row in changes
            if ACCEPTED in (self.answer(row).drawn, changes[row].drawn) and changes[row].drawn
        }
        placed, first, removed = set(order[:end]) - looked_at, [], []
        if sheet.column(DRAWN) is None:
            for row, own in records.items():
                for record in own:
                    sheet.set(record, DRAWN, answers[row].drawn)
        for row, now in changes.items():
            drawn = now.drawn
            if row not in placed:
                first.append(row)
                drawn = drawn or "chosen"
            elif now.kind != "none" or answers[row].drawn == RANDOM:
                drawn = answers[row].drawn
            if not drawn and not any(map(sheet.has_notes, records[row])):
                removed.append(row)
                continue
            answers[row] = Answer(now.kind, now.label, drawn or "chosen")
            self._fill(row, answers[row])
        taken = {id(record) for row in (*first, *removed) for record in records[row]}
        above = {id(record) for row in placed for record in records[row][:1]}
        kept = [record for record in sheet.records if id(record) not in taken]
        cut = max((i + 1 for i, record in enumerate(kept) if id(record) in above), default=0)
        sheet.records = [*kept[:cut], *(r for row in first for r in records[row]), *kept[cut:]]
        for row in removed:
            del answers[row], records[row], self._lines[row]
        return {
            row: answers[row]
            for row in (*filter(placed.__contains__, order), *first, *order[end:])
            if row in answers
        }

    def _change_repeat(self, number: int, now: Answer) -> None:
        sheet, records = self._sheet, self._records.get(number, [])
        is_last = number + len(self.rows) not in self.repeats
        if now.drawn or not is_last or any(map(sheet.has_notes, records)):
            self._fill(number, now)
        else:
            sheet.records = [own for own in sheet.records if all(own is not r for r in records)]

    def _new_record(self, row: int) -> Record:
        record, sheet = Record(), self._sheet
        sheet.records.append(record)
        sheet.set(record, "id", str(self._ids[row]))
        sheet.set(record, GIVEN if sheet.column(ANSWER) is None else "label", str(self._given[row]))
        for name, marks in self._marks.items():
            sheet.set(record, name, marks[row])
        return record

    def _fill(self, number: int, answer: Answer) -> None:
        """`number` is a row's, or a repeat's."""
        sheet, is_dropped, line = self._sheet, answer.kind == "drop", self._lines.get(number)
        drop_is_class = Names(self._classes).find(DROP) is not None
        label = DROP if is_dropped and not drop_is_class else answer.label
        is_new = answer.kind == "class" and answer.label not in self._classes
        cells = {
            "label" if sheet.column(ANSWER) is None else ANSWER: label,
            DRAWN: answer.drawn,
            UNSURE: "yes" * (answer.kind == "unsure"),
            DROP: "yes" * (is_dropped and drop_is_class),
            NEW_CLASS: "yes" * is_new,
            DESCRIPTION: self.descriptions.get(answer.label, "") * is_new,
        }
        if line is None or line.drawn == ACCEPTED:
            chance = self.offered.get(number) if answer.drawn == RANDOM else None
            line = Line(NO_LABEL, answer.drawn, chance=chance or math.nan)
            cells[CHANCE] = repr(chance) if chance else ""
        if line.chance > 0:  # so that the row is not taken for an even draw, if its chance is lost
            cells[DRAWN] = CHOSEN
        if number >= len(self.rows):
            cells[DRAWN] = AGAIN
        if self.checker:
            cells[CHECKER], line = self.checker, replace(line, checker=self.checker)
        self._lines[number] = line
        if number not in self._records:
            self._records[number] = [self._new_record(number % len(self.rows))]
        for record, (name, cell) in product(self._records[number], cells.items()):
            sheet.set(record, name, cell)

    def _write(self, content: bytes) -> None:
        path = self.path.resolve()  # a link stays a link
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(content)
            if path.exists():
                shutil.copymode(path, stream.name)

    def _read_checks(self, table: Table) -> tuple[CheckFile, list[int]]:
        """Through the reader of `train`, so that the two agree. Also each table row's sample."""
        if table.find(ANSWER) and self._corpus.val:
            raise InputError(
                f"{shown(self.path)} is a run's check.csv, which can name only validation samples. "
                "Give the page another file as `checked`."
            )
        rows = checked_rows(table, self._corpus)
        return checks_in(table, rows, self._corpus, self._classes, self.rows.labels), rows.tolist()

    def _keep_last_version(self, lost: int) -> None:
        """A spreadsheet that was open all along saves the file without the newer answers."""
        names = (self.path.with_stem(f"{self.path.stem}.kept-{number}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        write_bytes(kept, self._content)
        self.notice = (
            f"{shown(self.path)} was saved elsewhere, which changed {counted(lost, 'answer')}. Its "
            f"last version is kept in {shown(kept)}."
        )


def _as_answer(line: Line, classes: tuple[str, ...]) -> Answer:
    drawn: Any = RANDOM if line.is_by_chance else line.drawn
    if line.answer == NO_LABEL:
        return Answer("unsure" if line.is_unsure else "none", "", drawn)
    if line.answer == DROPPED:
        return Answer("drop", "", drawn)
    return Answer("class", classes[line.answer], drawn)
