"""The checks file, as the page reads and changes it.

The file is the only store. Each change starts from what is on disk, touches only the cells of its
own rows, and replaces the file whole. So the order of the rows, on which the estimates rest, and
whatever a person added by hand both survive.
"""

import csv
import io
import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeAlias

import filelock
import numpy as np

from surefoot.data.check_files import (
    ACCEPTED,
    ANSWER,
    DRAWN,
    DROP,
    DROPPED,
    GIVEN,
    NEW_CLASS,
    RANDOM,
    UNSURE,
    Line,
    checked_rows,
    checks_in,
)
from surefoot.data.row_ids import FINGERPRINT, row_fingerprints
from surefoot.data.rows import Rows
from surefoot.errors import InputError, counted, shown
from surefoot.files.atomic import replacing, write_bytes
from surefoot.files.cache import cache_folder, digest
from surefoot.files.delimited import text_lines
from surefoot.files.table import Table
from surefoot.files.table_writer import escaped
from surefoot.files.tables import read_table
from surefoot.labels.targets import NO_LABEL
from surefoot.names import Names, folded, spelling_key
from surefoot.runs.subject import has_rows

_OWN_COLUMNS = ("id", "label", ANSWER, DRAWN, GIVEN, FINGERPRINT, UNSURE, NEW_CLASS, DROP)
_LONGEST_NAME = 200

Record: TypeAlias = list[str]


@dataclass(frozen=True)
class Answer:
    kind: Literal["class", "drop", "unsure", "none"] = "none"
    label: str = ""
    drawn: Literal["random", "chosen", "accepted", ""] = ""
    """Empty for a sample that the file does not list."""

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


@dataclass
class Sheet:
    """A delimited file as its cells, with what it takes to write it back as it was."""

    above: list[Record]
    header: Record
    records: list[Record]
    separator: str
    newline: str = "\n"
    encoding: str = "utf-8"

    def column(self, name: str) -> int | None:
        names = [folded(cell.strip()) for cell in self.header]
        return names.index(name) if name in names else None

    def set(self, record: Record, name: str, cell: str) -> None:
        """A column is added once a cell needs it."""
        if (place := self.column(name)) is None:
            if not cell:
                return
            place = max(map(len, [self.header, *self.records]))
            for other in (self.header, *filter(None, self.records)):
                other += [""] * (place + 1 - len(other))
            self.header[place] = name
        record += [""] * (len(self.header) - len(record))
        record[place] = escaped(cell)

    def has_notes(self, record: Record) -> bool:
        own = {self.column(name) for name in _OWN_COLUMNS}
        return any(cell for place, cell in enumerate(record) if place not in own)

    def content(self) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.separator, lineterminator=self.newline)
        writer.writerows([*self.above, self.header, *self.records])
        return text.getvalue().encode(self.encoding)


class ChecksFile:
    """One thread at a time changes it. Others may read `answers`, `rows` and `edited`."""

    def __init__(self, path: Path, rows: Rows) -> None:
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
        self.changes, self.notice = 0, ""
        self.refresh()

    def refresh(self) -> None:
        """Take in what was changed elsewhere."""
        content = self.path.read_bytes() if self.path.exists() else b""
        if content == self._content and not self._is_stale:
            return
        table = read_table(self.path) if has_rows(self.path) else None
        answers, rows = self._read_answers(table) if table else ({}, [])
        sheet, records = self._read_sheet(content, table)
        if lost := sum(not answers.get(r, Answer()).says(own) for r, own in self.edited.items()):
            self._keep_last_version(lost)
        self._records: dict[int, list[Record]] = {}
        for row, record in zip(rows, records, strict=True):
            self._records.setdefault(row, []).append(record)
        self._sheet = sheet
        self._take(content, answers)

    def apply(self, edits: list[Edit]) -> list[int]:
        """The edits are on disk when this returns, except for the rows that it returns."""
        with self._lock:
            self.refresh()
            refused = {edit.row for edit in edits if not self.answer(edit.row).says(edit.was)}
            if changes := {edit.row: edit.now for edit in edits if edit.row not in refused}:
                self._is_stale = True
                answers = self._change(changes)
                self._write(content := self._sheet.content())
                self._take(content, answers)
        return sorted(refused)

    def answer(self, row: int) -> Answer:
        return self.answers.get(row, Answer())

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
        new = {answer.label for answer in answers.values()} - {"", *self._classes}
        classes = (*self._classes, *sorted(new))
        codes = {name: code for code, name in enumerate(classes)}

        def line(answer: Answer) -> Line:
            code = DROPPED if answer.kind == "drop" else codes.get(answer.label, NO_LABEL)
            return Line(code, answer.drawn, answer.kind == "unsure")

        lines = {row: line(answer) for row, answer in answers.items()}
        checked = replace(self.rows.checked, lines=lines, classes=classes)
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
            for record in records.setdefault(row, []) or self._new_records(row):
                self._fill(record, answers[row])
        taken = {id(record) for row in (*first, *removed) for record in records[row]}
        above = {id(record) for row in placed for record in records[row][:1]}
        kept = [record for record in sheet.records if id(record) not in taken]
        cut = max((i + 1 for i, record in enumerate(kept) if id(record) in above), default=0)
        sheet.records = [*kept[:cut], *(r for row in first for r in records[row]), *kept[cut:]]
        for row in removed:
            del answers[row], records[row]
        return {
            row: answers[row]
            for row in (*filter(placed.__contains__, order), *first, *order[end:])
            if row in answers
        }

    def _new_records(self, row: int) -> list[Record]:
        record, sheet = Record(), self._sheet
        self._records[row].append(record)
        sheet.records.append(record)
        sheet.set(record, "id", str(self._ids[row]))
        sheet.set(record, GIVEN if sheet.column(ANSWER) is None else "label", str(self._given[row]))
        for name, marks in self._marks.items():
            sheet.set(record, name, marks[row])
        return [record]

    def _fill(self, record: Record, answer: Answer) -> None:
        sheet, is_dropped = self._sheet, answer.kind == "drop"
        drop_is_class = Names(self._classes).find(DROP) is not None
        label = DROP if is_dropped and not drop_is_class else answer.label
        sheet.set(record, "label" if sheet.column(ANSWER) is None else ANSWER, label)
        sheet.set(record, DRAWN, answer.drawn)
        sheet.set(record, UNSURE, "yes" * (answer.kind == "unsure"))
        sheet.set(record, DROP, "yes" * (is_dropped and drop_is_class))
        is_new = answer.kind == "class" and answer.label not in self._classes
        sheet.set(record, NEW_CLASS, "yes" * is_new)

    def _write(self, content: bytes) -> None:
        path = self.path.resolve()  # a link stays a link
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(content)
            if path.exists():
                shutil.copymode(path, stream.name)

    def _read_answers(self, table: Table) -> tuple[dict[int, Answer], list[int]]:
        """Through the reader of `train`, so that the two agree. Also each table row's sample."""
        if table.find(ANSWER) and self._corpus.val:
            raise InputError(
                f"{shown(self.path)} is a run's check.csv, which can name only validation samples. "
                "Give the page another file as `checked`."
            )
        rows = checked_rows(table, self._corpus)
        file = checks_in(table, rows, self._corpus, self._classes, self.rows.labels)

        def answer(line: Line) -> Answer:
            drawn: Any = line.drawn
            if line.answer == NO_LABEL:
                return Answer("unsure" if line.is_unsure else "none", "", drawn)
            if line.answer == DROPPED:
                return Answer("drop", "", drawn)
            return Answer("class", file.classes[line.answer], drawn)

        return {row: answer(line) for row, line in file.lines.items()}, rows.tolist()

    def _read_sheet(self, content: bytes, table: Table | None) -> tuple[Sheet, list[Record]]:
        """Also the record of each of the table's rows."""
        separator = "\t" if self.path.suffix.lower() == ".tsv" else ","
        if not content.strip():
            return Sheet([], ["id", "label", DRAWN, GIVEN], [], separator), []
        lines = list(text_lines(self.path, None))
        separator = (table and table.separator) or max(separator + ",;\t|", key=lines[0].count)
        reader, line, by_line = csv.reader(lines, delimiter=separator, strict=True), 0, {}
        try:
            for record in reader:
                by_line[line + 1], line = record, reader.line_num
            of_table = [by_line[place] for place in (table.places.tolist() if table else ())]
        except (csv.Error, KeyError):
            raise InputError(
                f"{shown(self.path)}, line {line + 1}: the page cannot write this line back as it "
                "is. Open the file in a spreadsheet, and save it as CSV."
            ) from None
        records = list(by_line.values())
        is_plain = content == "".join(lines).encode()
        newline = "\r\n" if lines[0].endswith("\r\n") else "\n"
        for at, header in enumerate(records):
            # With the mark, a spreadsheet that wrote another encoding knows this one.
            encoding = "utf-8" if is_plain else "utf-8-sig"
            sheet = Sheet(records[:at], header, records[at + 1 :], separator, newline, encoding)
            if None not in (sheet.column("id"), sheet.column("label")):
                return sheet, of_table
        raise InputError(
            f"{shown(self.path)} lacks the columns 'id' and 'label'. Give another `checked`."
        )

    def _keep_last_version(self, lost: int) -> None:
        """A spreadsheet that was open all along saves the file without the newer answers."""
        names = (self.path.with_stem(f"{self.path.stem}.kept-{number}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        write_bytes(kept, self._content)
        self.notice = (
            f"{shown(self.path)} was saved elsewhere, which changed {counted(lost, 'answer')}. Its "
            f"last version is kept in {shown(kept)}."
        )
