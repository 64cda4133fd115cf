"""Telling a file that a command wrote, and may write again, from one that holds a user's work."""

from contextlib import suppress
from pathlib import Path

from surefoot.errors import InputError, shown
from surefoot.files.cache import cache_folder, file_digest


def check_replaceable(path: Path, command: str) -> None:
    if path.exists() and not (path.is_file() and _record(path).exists()):
        raise InputError(
            f"{shown(path)} exists, and is not as `surefoot {command}` left it, so it may hold "
            "work of yours. Give another `out`, or move it away."
        )


def mark_written(path: Path) -> None:
    # The file is written by now. Without a record, it is only not replaced later.
    with suppress(InputError, OSError):
        _record(path).touch()


def _record(path: Path) -> Path:
    return cache_folder("written") / file_digest(path)
