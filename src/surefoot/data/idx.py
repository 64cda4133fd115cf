"""The idx files of MNIST and its relatives, plain or gzipped."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from surefoot.arrays import Array
from surefoot.data.array_cache import cached_array
from surefoot.data.corpus import Corpus, Part, row_ids
from surefoot.errors import InputError
from surefoot.files.cache import stamp

_UNSIGNED_BYTES = 0x08


def holds_idx(folder: Path) -> bool:
    return _find(folder, ("train",), "images") is not None


def read_idx_corpus(folder: Path) -> Corpus:
    train = _part(folder, ("train",))
    assert train is not None
    return Corpus(folder.name, train, test=_part(folder, ("t10k", "test")))


def _find(folder: Path, splits: tuple[str, ...], content: str) -> Path | None:
    found = (p for split in splits for p in sorted(folder.glob(f"*{split}-{content}?idx?-ubyte*")))
    return next((path for path in found if path.is_file()), None)


def _part(folder: Path, splits: tuple[str, ...]) -> Part | None:
    images_file, labels_file = (_find(folder, splits, content) for content in ("images", "labels"))
    if images_file is None:
        return None
    if labels_file is None:
        raise InputError(
            f"{images_file} has no labels beside it. Add {splits[0]}-labels-idx1-ubyte."
        )
    labels = _read(labels_file, dimensions=1)
    images, content = cached_array(
        "images", stamp(images_file), lambda: [_read(images_file, dimensions=3)[..., None]]
    )
    if len(images) != len(labels):
        raise InputError(
            f"{images_file} has {len(images):,} images and {labels_file.name} {len(labels):,} "
            "labels. Give files that belong together."
        )
    return Part(images, labels.astype(str), row_ids(len(labels)), content)


def _read(path: Path, dimensions: int) -> Array:
    content = path.read_bytes()
    header = struct.Struct(f">HBB{dimensions}I")
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        zero, kind, found, *shape = header.unpack_from(content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{path} is damaged ({error}). Fetch it again.") from error
    if (zero, kind, found) != (0, _UNSIGNED_BYTES, dimensions):
        raise InputError(f"{path} is no idx file of bytes in {dimensions} dimensions. Replace it.")
    if not 0 < math.prod(shape) == len(content) - header.size:
        raise InputError(
            f"{path} promises the shape {tuple(shape)} and holds {len(content) - header.size:,} "
            "values. Fetch it again."
        )
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape)
