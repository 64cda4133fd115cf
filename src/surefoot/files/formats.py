"""What a file really is, by its first bytes, whatever its suffix says."""

import re
from pathlib import Path

from surefoot.errors import InputError

_SAVE = "Save it as CSV, xlsx or parquet."
_SIGNATURES = {
    rb"PK\x03\x04.*?\.npy": ("a NumPy archive", ".npz"),
    rb"PK\x03\x04.*?opendocument": ("an OpenDocument file", _SAVE),
    rb"PK\x03\x04.*?(\[Content_Types\]\.xml|xl/|docProps/|_rels/)": ("an xlsx workbook", ".xlsx"),
    rb"PK\x03\x04": ("a zip archive", "Unpack it."),
    rb"PAR1[\x00-\x1f]": ("a parquet file", ".parquet"),
    rb"\x93NUMPY": ("a NumPy array", ".npy"),
    rb"\xd0\xcf\x11\xe0": ("an xls workbook, or one with a password", _SAVE),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": ("compressed", "Unpack it."),
    rb"\x80[\x02-\x05]": ("a pickle", _SAVE),
    rb"ARROW1\0": ("an Arrow file", _SAVE),
    rb"SQLite format 3\0": ("a SQLite database", _SAVE),
    rb"%PDF-": ("a PDF document", _SAVE),
    rb"\x89PNG|\xff\xd8\xff": ("an image", "Give a table."),
    rb"version https://git-lfs": ("only a Git LFS pointer", "Run: git lfs pull"),
    rb"(?i:\s*<(!doctype html|html|\?xml|table))": (
        "HTML or XML, perhaps the page of a failed download",
        f"Fetch it again. {_SAVE}",
    ),
    rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:': ("JSON", ".json .jsonl .ndjson"),
}
"""What such a file is; and its suffixes, or else the fix."""


def check_format(path: Path) -> None:
    with path.open("rb") as stream:
        start, suffix = stream.read(4096).removeprefix(b"\xef\xbb\xbf"), path.suffix.lower()
    found = next((own for sign, own in _SIGNATURES.items() if re.match(sign, start, re.S)), None)
    if found is None and re.match(rb"[^\x00-\x08\n]*[,;\t][^\x00-\x08\n]*\n", start):
        is_json = suffix.endswith(("json", "jsonl")) and start.lstrip()[:1] in b"[{"
        is_text = suffix not in (".xlsx", ".parquet", ".npy", ".npz", ".json", ".jsonl", ".ndjson")
        found = None if is_json or is_text else ("a table in plain text", ".csv")
    if found is None or suffix in found[1].split():
        return
    kind, fix = found
    if kind == "a zip archive" and suffix in (".xlsx", ".npz"):  # its reader will tell
        return
    fix = f"Rename it to end in {fix.split()[0]}." if fix.startswith(".") else fix
    raise InputError(f"{path} is {kind}, whatever its name says. {fix}")
