"""How much is read into memory. A file's own directory tells, so a refusal is quick."""

import zipfile
from pathlib import Path

from surefoot.errors import InputError

MAX_BYTES = 16 << 30
MAX_WORKBOOK_BYTES = 2 << 30
MAX_COLUMNS = 200_000
MAX_ROWS = 200_000_000


def check_size(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, over the limit of {limit >> 30} GiB. "
            "Split it, or give a sample of its rows."
        )


def check_archive(path: Path, limit: int = MAX_BYTES) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), limit)


def check_shape(path: Path, rows: int, columns: int) -> None:
    for count, limit, name in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{path} has more {name} than the limit of {limit:,}. Split it.")
