"""Telling a file that a command wrote, and may write again, from one that holds a user's work."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from surefoot.errors import InputError, shown, warn
from surefoot.files.atomic import replacing
from surefoot.files.cache import digest, file_digest, record_folder


@contextmanager
def keeping(path: Path, *, always: bool = False) -> Iterator[None]:
    """Around an atomic write of `path`. What a person may have put there is kept beside it.

    With `always`, so is a file that another command of ours wrote.
    """
    kept = _second_name(path) if path.is_file() and (always or not is_own(path)) else None
    try:
        yield
    finally:
        if kept and path.is_file() and filecmp.cmp(kept, path, shallow=False):
            kept.unlink()
        elif kept:
            warn(
                f"{shown(path)} may have held work of yours. Its old content is kept in "
                f"{shown(kept)}."
            )
    mark_written(path)  # last, so that after a kill the next write finds and drops a needless copy


def remove_own(path: Path) -> None:
    """Delete an outdated output, unless a person has written or changed it."""
    if is_own(path):
        path.unlink()


def check_replaceable(path: Path, command: str) -> None:
    """For a name that the user did not choose, or a file that is made to be corrected."""
    if path.exists() and not (path.is_file() and _records(path)[0].exists()):
        raise InputError(
            f"{shown(path)} exists, and is not as `surefoot {command}` left it, so it may hold "
            "work of yours. Give another `out`, or move it away."
        )


def is_own(path: Path) -> bool:
    with suppress(OSError):
        return _records(path)[1].exists()
    return False


def mark_written(path: Path) -> None:
    # The file is written by now. Without a record, it is only not replaced later.
    with suppress(OSError):
        for record in _records(path):
            record.touch()


def _records(path: Path) -> tuple[Path, Path]:
    """One for this content anywhere, and one for this content under this name."""
    content, folder = file_digest(path), record_folder("written")
    return folder / content, folder / digest(content, str(path.resolve()))


def _second_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    kept = next(n for n in names if not n.exists() or _is_copy(n, path))
    if kept.exists():
        return kept
    try:
        kept.hardlink_to(path.resolve())
    except OSError:  # a file system without links
        with path.open("rb") as old, replacing(kept) as stream:
            shutil.copyfileobj(old, stream)
    return kept


def _is_copy(other: Path, path: Path) -> bool:
    """The target of a symbolic link is none: it would be written over."""
    return other.resolve() != path.resolve() and filecmp.cmp(other, path, shallow=False)
