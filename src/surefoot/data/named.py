"""Data sets that go by name."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import platformdirs

from surefoot.data.corpus import Corpus, Part
from surefoot.data.in_memory import part_from_arrays
from surefoot.data.splits import held_out
from surefoot.errors import InputError
from surefoot.files.cache import digest


@dataclass(frozen=True)
class Published:
    repository: str
    mirrors: bool
    system_folder: str | None = None
    class_names: tuple[str, ...] = ()
    """For idx files, which hold only numbers."""


_GARMENTS = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat")
_GARMENTS_TOO = ("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
PUBLISHED = {
    "cifar10": Published("uoft-cs/cifar10", mirrors=True),
    "cifar100": Published("uoft-cs/cifar100", mirrors=True),
    "mnist": Published("ylecun/mnist", mirrors=False),
    "fashion-mnist": Published(
        "zalando-datasets/fashion_mnist",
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


def locate(name: str) -> Path:
    """The folder of a published set: a local copy if there is one, or else the hub's."""
    root = os.environ.get("SUREFOOT_DATA") or platformdirs.user_data_dir("surefoot")
    own = Path(root) / name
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


def _download(repository: str, name: str, own: Path) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns="*.parquet"))
    except Exception as error:  # the hub's client raises many kinds, by transport and version
        raise InputError(
            f"There is no local copy of {name}, and it could not be downloaded "
            f"({type(error).__name__}). Put the parquet files of "
            f"https://huggingface.co/datasets/{repository} in {own}, or set SUREFOOT_DATA to a "
            f"folder that holds {name}/."
        ) from error
