"""CIFAR as torchvision leaves it on disk.

Its files are pickles, and loading a pickle runs what it says. So they are only scanned, with the
standard library's disassembler, for the strings and numbers that they hold.
"""

import pickletools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.data.array_cache import cached_array
from surefoot.data.corpus import Corpus, Part, row_ids
from surefoot.errors import InputError, shown
from surefoot.files.cache import stamp


@dataclass(frozen=True)
class _Layout:
    name: str
    meta: str
    train: tuple[str, ...]
    test: str
    prefix: str


_BATCHES = tuple(f"data_batch_{number}" for number in range(1, 6))
_LAYOUTS = {
    "cifar-10-batches-py": _Layout("cifar10", "batches.meta", _BATCHES, "test_batch", ""),
    "cifar-100-python": _Layout("cifar100", "meta", ("train",), "test", "fine_"),
}
_IMAGE = (3, 32, 32)
_LITERALS = ("STRING", "UNICODE", "BYTE", "INT")
# Python 3 writes bytes in an old protocol as text and this word.
_BYTES_CODEC = "latin1"


def find_cifar(folder: Path) -> list[tuple[Path, _Layout]]:
    return [
        (home, layout)
        for name, layout in _LAYOUTS.items()
        for home in (folder, folder / name)
        if (home / layout.meta).is_file() and (home / layout.train[0]).is_file()
    ]


def read_cifar_corpus(folder: Path) -> Corpus:
    (home, layout), *others = find_cifar(folder)
    if others:
        raise InputError(f"{shown(folder)} holds both CIFARs. Give one, such as {shown(home)}.")
    listed = _after(f"{layout.prefix}label_names", _literals(home / layout.meta))
    classes = tuple(takewhile(lambda name: isinstance(name, str), listed))

    def part(names: tuple[str, ...]) -> Part:
        files = [home / name for name in names]
        for file in files:
            if not file.is_file():
                raise InputError(f"{shown(file)} is missing. Fetch CIFAR again.")
        source = [stamp(file) for file in files]

        def batches(which: int) -> Iterator[Array]:
            return (_batch(file, layout.prefix, len(classes))[which] for file in files)

        pixels, content = cached_array("images", source, lambda: batches(0))
        codes, _ = cached_array("labels", source, lambda: batches(1))
        return Part(pixels, np.array(classes)[codes], row_ids(len(codes)), content, classes)

    return Corpus(layout.name, part(layout.train), test=part((layout.test,)), mirrors=True)


def _batch(file: Path, prefix: str, classes: int) -> tuple[Array, Array]:
    literals = list(_literals(file))
    numbers = takewhile(lambda v: isinstance(v, int), _after(f"{prefix}labels", iter(literals)))
    labels = np.array(list(numbers), np.int64)
    pixels = max((v for v in literals if isinstance(v, str)), key=len, default="")
    is_whole = 0 < len(pixels) == len(labels) * np.prod(_IMAGE)
    if not (is_whole and 0 <= labels.min() <= labels.max() < classes):
        raise InputError(f"{shown(file)} is no batch of CIFAR images. Fetch CIFAR again.")
    images = np.frombuffer(pixels.encode("latin-1", "replace"), np.uint8).reshape(-1, *_IMAGE)
    return images.transpose(0, 2, 3, 1), labels


def _literals(file: Path) -> Iterator[str | int | None]:
    """Strings and whole numbers in the file's order, with None at the end of a list of strings."""
    last: Any = None
    try:
        for opcode, value, _ in pickletools.genops(file.read_bytes()):
            if any(word in opcode.name for word in _LITERALS) and value != _BYTES_CODEC:
                last = value.decode("latin-1") if isinstance(value, bytes | bytearray) else value
                yield last
            elif opcode.name == "APPENDS" and isinstance(last, str):
                yield None
    except ValueError as error:
        raise InputError(f"{shown(file)} is damaged ({error}). Fetch CIFAR again.") from error


def _after(key: str, literals: Iterator[Any]) -> Iterator[Any]:
    return islice(dropwhile(lambda value: value != key, literals), 1, None)
