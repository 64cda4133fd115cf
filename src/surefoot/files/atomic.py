"""Writes that either happen whole or leave the old file as it was."""

import json
import math
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from surefoot.files.cache import is_cached, warn_of_cache

PARTIAL_FILES = ".*.partial"
_DAY = 24 * 3600


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content becomes `path` if the block ends without an error.

    A file of the cache that finds no room is only left out.
    """
    partial = _partial(path)
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if not (error.errno and error.filename in (None, str(partial))):
            raise
        if not (is_cached(path) and partial.exists()):
            raise OSError(error.errno, error.strerror, str(path)) from error
        warn_of_cache(error)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder that becomes `path`, which is absent or empty, if the block ends without error."""
    path = path.resolve()
    with scratch_folder(path) as partial:
        yield partial
        if path.is_dir():
            path.rmdir()
        partial.rename(path)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """For files that are to be moved to their place only once they are all good."""
    partial = _partial(beside)
    partial.mkdir(parents=True)
    try:
        yield partial
    except OSError as error:
        if error.errno and str(error.filename or partial).startswith(str(partial)):
            raise OSError(error.errno, error.strerror, str(beside)) from error
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial(path: Path) -> Path:
    """A new name beside `path`. What killed commands left in that folder goes first."""
    machine = f"{zlib.crc32(platform.node().encode()):08x}"
    for other in path.parent.glob(PARTIAL_FILES):
        with suppress(OSError):
            if _is_abandoned(other, machine):
                shutil.rmtree(other) if other.is_dir() else other.unlink()
    return path.with_name(f".{path.name}.{machine}-{os.getpid()}-{secrets.token_hex(4)}.partial")


def _is_abandoned(partial: Path, machine: str) -> bool:
    writer = re.search(r"\.(?:(\w{8})-(\d{1,9})-)?[0-9a-f]{8}\.partial$", partial.name)
    if writer and writer[1] == machine and os.name == "posix":
        try:
            os.kill(int(writer[2]), 0)  # signal 0 only asks whether the process exists
        except ProcessLookupError:
            return True
    return bool(writer) and time.time() - partial.stat().st_mtime > _DAY


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value, indent=2) + "\n")


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    write_text(path, "".join(json_text(value) + "\n" for value in values))


def json_text(value: Any, indent: int | None = None) -> str:
    """Strict JSON, which has no infinity or NaN: they become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
