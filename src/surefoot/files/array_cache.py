"""Arrays that are costly to make or too large for memory: written once, then memory-mapped."""

import functools
import hashlib
import json
import math
import mmap
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.files.atomic import replacing, write_json
from surefoot.files.cache import (
    DIGEST_LENGTH,
    cache_folder,
    digest,
    file_digest,
    locked,
    stamp,
    warn_of_cache,
)

_MOST_KEPT_BYTES = 160 << 20


def cached_array(
    folder: str, source: object, make: Callable[[], Iterable[Array]]
) -> tuple[Array, str]:
    """The array and its content's digest.

    `source` is plain JSON that changes whenever the array would. `make` yields blocks of rows,
    from the first on each time that it is called.
    """
    path = cache_folder(folder) / f"{digest(source)}.bin"
    with locked(path):
        if found := _open(path) or _write(path, make()):
            return found
    array = scratch_array(make())
    return array, hashlib.sha256(array.data).hexdigest()[:DIGEST_LENGTH]


def scratch_array(blocks: Iterable[Array]) -> Array:
    """The blocks joined in a file that goes when the array does; in memory if the disk is full."""
    blocks, rows = iter(blocks), 0
    with tempfile.TemporaryFile(dir=cache_folder("scratch"), buffering=0) as stream:
        for block in blocks:
            try:
                left = memoryview(block.tobytes())
                while left:
                    left = left[stream.write(left) :]
            except OSError as error:
                warn_of_cache(error)
                stream.seek(0)
                done = np.fromfile(stream, block.dtype, rows * block[0].size)
                return np.concatenate([done.reshape(rows, *block.shape[1:]), block, *blocks])
            rows += len(block)
        return _mapped(stream, {"dtype": block.dtype, "shape": (rows, *block.shape[1:])})


def is_in_file(array: Array) -> bool:
    """Whether the array is the whole of a named file."""
    is_whole = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    return is_whole and isinstance(getattr(array, "filename", None), Path)


def gather(array: Array, rows: Integers) -> Array:
    """`array[rows]`. A file is read, not mapped, so that the process does not grow with it."""
    if not is_in_file(array) or array[0].nbytes < mmap.PAGESIZE // 8:
        gathered = np.asarray(array[rows])
        _let_go_of_scratch(array)
        return gathered
    gathered = np.empty((len(rows), *array.shape[1:]), array.dtype)
    firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    with array.filename.open("rb") as stream:  # type: ignore[attr-defined]
        for first, end in zip(firsts, [*firsts[1:], len(rows)], strict=False):
            stream.seek(int(rows[first]) * array.strides[0])
            stream.readinto(gathered[first:end])
    return gathered


def _let_go_of_scratch(array: Array) -> None:
    """A scratch file has no name to read it by. A large one's pages go back to the system."""
    mapping = getattr(array, "_mmap", None)
    is_scratch = not isinstance(getattr(array, "filename", None), Path)
    if mapping and is_scratch and len(mapping) > _MOST_KEPT_BYTES and hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)


def _open(path: Path) -> tuple[Array, str] | None:
    try:
        about = json.loads(path.with_suffix(".json").read_bytes())
        if path.stat().st_size != math.prod(about["shape"]) * np.dtype(about["dtype"]).itemsize:
            return None
        is_intact = _checksum(*stamp(path)) == about["digest"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return (_mapped(path, about), about["digest"]) if is_intact else None


@functools.lru_cache(256)
def _checksum(path: str, *_stamp: int) -> str:
    """A process reads a file through once, and again only when it has changed."""
    return file_digest(Path(path))


def _write(path: Path, blocks: Iterable[Array]) -> tuple[Array, str] | None:
    """None if there was no room."""
    hasher, shape, dtype = hashlib.sha256(), [0], ""
    path.unlink(missing_ok=True)
    with replacing(path) as stream:
        for block in blocks:
            stream.write(content := block.tobytes())
            hasher.update(content)
            shape, dtype = [shape[0] + len(block), *block.shape[1:]], block.dtype.str
    if not path.exists():
        return None
    content_digest = hasher.hexdigest()[:DIGEST_LENGTH]
    about = {"shape": shape, "dtype": dtype, "digest": content_digest}
    write_json(path.with_suffix(".json"), about)
    return _mapped(path, about), content_digest


def _mapped(file: Any, about: dict[str, Any]) -> Array:
    # Copy-on-write, because torch wraps only writable arrays. Nothing writes to it.
    mapped: Array = np.memmap(file, about["dtype"], mode="c", shape=tuple(about["shape"]))
    return mapped
