"""The data sets that go by name, and the file formats of CIFAR and MNIST.

torchvision keeps CIFAR as pickles, and loading a pickle runs what it says. So they are only
scanned, with the standard library's disassembler, for the strings and numbers that they hold.
"""

import gzip
import math
import os
import pickletools
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from surefoot.arrays import Array
from surefoot.data.corpus import Corpus
from surefoot.data.parts import Part, row_ids
from surefoot.data.readers.in_memory import part_from_arrays
from surefoot.data.splits import held_out
from surefoot.errors import InputError, shown
from surefoot.files.array_cache import cached_array
from surefoot.files.cache import digest, stamp
from surefoot.files.downloads import cause_of, download, downloaded

_UNSIGNED_BYTES = 0x08
_BATCH_STARTS = [
    *("6994112783477299", "1668834606036654", "8506928362746900"),
    *("0602721241566313", "1851574382720159"),
]
"""The first labels of each of CIFAR-10's training batches."""


@dataclass(frozen=True)
class Published:
    repository: str
    revision: str
    mirrors: bool
    system_folder: str | None = None
    class_names: tuple[str, ...] = ()
    """For idx files, which hold only numbers."""


_GARMENTS = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat")
_GARMENTS_TOO = ("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
PUBLISHED = {
    "cifar10": Published(
        "uoft-cs/cifar10", "0b2714987fa478483af9968de7c934580d0bb9a2", mirrors=True
    ),
    "cifar100": Published(
        "uoft-cs/cifar100", "aadb3af77e9048adbea6b47c21a81e47dd092ae5", mirrors=True
    ),
    "mnist": Published("ylecun/mnist", "77f3279092a1c1579b2250db8eafed0ad422088c", mirrors=False),
    "fashion-mnist": Published(
        "zalando-datasets/fashion_mnist",
        "531be5e2ccc9dba0c201ad3ae567a4f3d16ecdd2",
        mirrors=True,
        system_folder="/usr/share/datasets/fashion-mnist",
        class_names=_GARMENTS + _GARMENTS_TOO,
    ),
}
NAMES = ("digits", *PUBLISHED)


def digits() -> Corpus:
    """scikit-learn's 1,797 images of 8×8, with a fifth kept for the test whatever the seed."""
    from sklearn.datasets import load_digits

    source = load_digits()
    whole = part_from_arrays(source.images, source.target)
    is_test = held_out(source.target, 0.2, np.random.default_rng(0).random(len(source.target)))

    def part(rows: np.ndarray) -> Part:
        inputs = whole.inputs[rows]
        return Part(inputs, whole.labels[rows], whole.ids[rows], digest(inputs))

    return Corpus("digits", part(~is_test), test=part(is_test), mirrors=False)


def home_of_named_data() -> Path:
    return Path(os.environ.get("SUREFOOT_DATA") or platformdirs.user_data_dir("surefoot"))


def locate(name: str) -> Path:
    """The folder of a published set: a local copy if there is one, or else the hub's."""
    own = home_of_named_data() / name
    for folder in (own, Path(PUBLISHED[name].system_folder or own)):
        if folder.is_dir() and any(folder.iterdir()):
            return folder
    return _download(PUBLISHED[name].repository, name, own)


def as_published(corpus: Corpus, name: str) -> Corpus:
    names = PUBLISHED[name].class_names

    def named(part: Part | None) -> Part | None:
        if part is None or part.declared_classes or not names:
            return part
        labels = np.array(names)[part.labels.astype(int)]
        return replace(part, labels=labels, declared_classes=names)

    train, val, test = map(named, (corpus.train, corpus.val, corpus.test))
    assert train is not None
    mirrors = PUBLISHED[name].mirrors
    return replace(corpus, name=name, train=train, val=val, test=test, mirrors=mirrors)


def in_official_order(corpus: Corpus) -> Corpus:
    """The Hub has CIFAR-10's five batches as the archive does: 4, 3, 2, 5, 1.

    Published labels and scores go by the official order, so it is restored wherever they are found.
    """
    train = corpus.train
    if len(train.labels) != 50_000 or len(train.declared_classes) != 10 or "" in train.labels:
        return corpus
    starts = ["".join(map(str, batch[:16])) for batch in corpus.codes(train).reshape(5, -1)]
    if starts == _BATCH_STARTS or set(starts) != set(_BATCH_STARTS):
        return corpus
    rows = np.arange(50_000).reshape(5, -1)[[*map(starts.index, _BATCH_STARTS)]]
    source = [train.inputs_digest, "in official order"]
    pixels, content = cached_array("images", source, lambda: (train.inputs[r] for r in rows))
    part = Part(
        pixels, train.labels[rows.ravel()], row_ids(50_000), content, train.declared_classes
    )
    return replace(corpus, train=part)


def _download(repository: str, name: str, own: Path) -> Path:
    wanted = repository, PUBLISHED[name].revision, ["*.parquet"]
    try:
        return download(*wanted, kind="dataset")
    except Exception as error:  # the hub's client raises many kinds, by transport and version
        cause = cause_of(error)
        if cached := downloaded(*wanted, kind="dataset"):
            return cached
        raise InputError(
            f"There is no local copy of {name}, and it could not be downloaded. {cause} Or put "
            f"the parquet files of https://huggingface.co/datasets/{repository} in {own}, or set "
            f"SUREFOOT_DATA to a folder that holds {name}/."
        ) from error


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
