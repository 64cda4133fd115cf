"""Where derived data and records are kept, and the digests that name them."""

import functools
import hashlib
import importlib.metadata
import json
import os
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from surefoot.errors import warn

DIGEST_LENGTH = 16
_FITTING = ("calibration", "features", "labels", "learners", "selection")
_LIBRARIES = ("lightgbm", "scikit-learn", "torch")
_SILENT_SECONDS = 2
_in_use = set[Path]()


def cache_folder(name: str) -> Path:
    """For what can be made again. A temporary folder stands in for one that takes no file."""
    root = os.environ.get("SUREFOOT_CACHE") or platformdirs.user_cache_dir("surefoot")
    folder = Path(root) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn_of_cache(error)
        folder = Path(_stand_in().name, digest(root), name)
        folder.mkdir(parents=True, exist_ok=True)
    _in_use.add(folder)
    return folder


def locked(entry: Path) -> AbstractContextManager[Any]:
    """So that two processes do not both make it."""
    lock = filelock.FileLock(entry.with_suffix(".lock"))
    try:
        return lock.acquire(timeout=_SILENT_SECONDS)
    except filelock.Timeout:
        print("Waiting for another Surefoot process, which does the same work.", file=sys.stderr)
        return lock.acquire()


def is_cached(path: Path) -> bool:
    return path.parent in _in_use


def warn_of_cache(error: OSError) -> None:
    warn(
        f"The cache takes no more files ({error.strerror or 'the disk is full'}), so work may be "
        "done twice. Set SUREFOOT_CACHE to a folder that has room and that you can write to."
    )


@functools.cache
def _stand_in() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="surefoot-", ignore_cleanup_errors=True)


def record_folder(name: str) -> Path:
    """For what this user did on this machine, which cannot be made again."""
    return platformdirs.user_state_path(f"surefoot/{name}", ensure_exists=True)


def digest(*parts: Any) -> str:
    """A short hash of arrays and plain JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode() + b"\0")
    return hasher.hexdigest()[:DIGEST_LENGTH]


@functools.cache
def code_version() -> str:
    """Changes with the code that fits a model, so that old folds never calibrate a new learner."""
    package = Path(__file__).parent.parent
    files = sorted(file for name in _FITTING for file in (package / name).rglob("*.py"))
    installed = (own for name in _LIBRARIES for own in importlib.metadata.distributions(name=name))
    return digest([*map(file_digest, files)], sorted({library.version for library in installed}))


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]


def stamp(path: Path) -> list[Any]:
    """What changes when a file does, without reading it."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
