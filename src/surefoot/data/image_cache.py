"""Images are decoded once, into a file that is memory-mapped from then on."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock
import numpy as np

from surefoot.arrays import Array
from surefoot.files.atomic import replacing, write_json
from surefoot.files.cache import DIGEST_LENGTH, cache_folder, digest


def cached_images(source: object, decode: Callable[[], Iterable[Array]]) -> tuple[Array, str]:
    """The images and their content's digest.

    `source` is plain JSON that changes whenever the images would. `decode` yields uint8 blocks of
    samples × height × width × channels.
    """
    pixels = cache_folder("images") / f"{digest(source)}.bin"
    with filelock.FileLock(pixels.with_suffix(".lock")):
        return _open(pixels) or _write(pixels, decode())


def _open(pixels: Path) -> tuple[Array, str] | None:
    try:
        about = json.loads(pixels.with_suffix(".json").read_bytes())
        if pixels.stat().st_size != math.prod(about["shape"]):
            return None
    except (OSError, ValueError, KeyError):
        return None
    return _mapped(pixels, about["shape"]), about["digest"]


def _write(pixels: Path, blocks: Iterable[Array]) -> tuple[Array, str]:
    hasher, shape = hashlib.sha256(), [0]
    with replacing(pixels) as stream:
        for block in blocks:
            content = block.tobytes()
            stream.write(content)
            hasher.update(content)
            shape = [shape[0] + len(block), *block.shape[1:]]
    content_digest = hasher.hexdigest()[:DIGEST_LENGTH]
    write_json(pixels.with_suffix(".json"), {"shape": shape, "digest": content_digest})
    return _mapped(pixels, shape), content_digest


def _mapped(pixels: Path, shape: list[int]) -> Array:
    # Copy-on-write, because torch wraps only writable arrays. Nothing writes to it.
    return np.memmap(pixels, np.uint8, mode="c", shape=tuple(shape))
