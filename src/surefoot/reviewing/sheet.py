"""A checks file as its cells, so that the page can write back all that it did not change."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from surefoot.data.check_files import (
    ANSWER,
    CHECKER,
    DESCRIPTION,
    DRAWN,
    DROP,
    GIVEN,
    NEW_CLASS,
    UNSURE,
)
from surefoot.data.row_ids import FINGERPRINT
from surefoot.errors import InputError, shown
from surefoot.files.delimited import text_lines
from surefoot.files.table import Table
from surefoot.files.table_writer import escaped
from surefoot.names import folded

_OWN_COLUMNS = (
    "id",
    "label",
    ANSWER,
    DRAWN,
    GIVEN,
    FINGERPRINT,
    UNSURE,
    NEW_CLASS,
    DROP,
    CHECKER,
    DESCRIPTION,
)

Record: TypeAlias = list[str]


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


def read_sheet(path: Path, content: bytes, table: Table | None) -> tuple[Sheet, list[Record]]:
    """Also the record of each of the table's rows."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    if not content.strip():
        return Sheet([], ["id", "label", DRAWN, GIVEN], [], separator), []
    lines = list(text_lines(path, None))
    separator = (table and table.separator) or max(separator + ",;\t|", key=lines[0].count)
    reader, line, by_line = csv.reader(lines, delimiter=separator, strict=True), 0, {}
    try:
        for record in reader:
            by_line[line + 1], line = record, reader.line_num
        of_table = [by_line[place] for place in (table.places.tolist() if table else ())]
    except (csv.Error, KeyError):
        raise InputError(
            f"{shown(path)}, line {line + 1}: the page cannot write this line back as it "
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
    raise InputError(f"{shown(path)} lacks the columns 'id' and 'label'. Give another `checked`.")
