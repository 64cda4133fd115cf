"""Paths as users write them."""

import os
from pathlib import Path

from surefoot.errors import InputError

_LONGEST_NAME = 255


def expanded(path: str | Path) -> Path:
    """With ~ for the home folder. Unlike pathlib's, it leaves a name such as ~old.csv as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def user_path(path: str | Path) -> Path:
    """Expanded, and one that the system can at least look for."""
    found = expanded(path)
    if "\0" in str(found) or any(len(os.fsencode(name)) > _LONGEST_NAME for name in found.parts):
        raise InputError(f"{str(path)[:40]!r} cannot be the name of a file. Correct the path.")
    return found
