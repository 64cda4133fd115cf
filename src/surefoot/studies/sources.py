"""A study's data: read once and split once, however many arms use it."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from surefoot.data.corpus import Corpus
from surefoot.data.options import DataOptions, ReadingOptions
from surefoot.data.readers.sources import read_corpus
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import Request
from surefoot.runs.job import Job, prepare_on

_SPLITTING = [
    name for name in DataOptions.model_fields if name not in (*ReadingOptions.model_fields, "seed")
]
_SUITING = (
    *_SPLITTING,
    "model",
    "encoder",
    "finetune",
    "finetune_epochs",
    "class_shares",
    "cscore_model",
    "cscore_folds",
    "augment",
    "score",
    "teacher",
)


def hashable(value: Any) -> Hashable:
    """Arrays go by which they are, not by what they hold."""
    if isinstance(value, tuple | list):
        return tuple(map(hashable, value))
    return value if isinstance(value, Hashable) else id(value)


def data_name(data: Any) -> str:
    return Path(data).stem if isinstance(data, str | Path) else "arrays"


class Sources:
    def __init__(self) -> None:
        self._corpora: dict[Hashable, Corpus] = {}
        self._jobs: dict[Hashable, Job] = {}

    def corpus(self, data: Any, asked: Request) -> Corpus:
        stated = {**asked.inherited, **asked.stated}
        key = hashable([data, *map(stated.get, (*ReadingOptions.model_fields, "votes", "checked"))])
        if key not in self._corpora:
            self._corpora[key] = read_corpus(data, asked.resolve())
        return self._corpora[key]

    def example(self, corpus: Corpus, asked: Request, options: Options) -> Job:
        """A job that splits the data as `options` do. Preparing it checks that they suit it."""
        if not isinstance(options.teacher, Path | None):  # an arm, which is not trained yet
            given = {n: v for n, v in asked.given.items() if not n.startswith("teacher")}
            asked = replace(asked, given={"score": options.score, **given})
        key = hashable([id(corpus), *(getattr(options, name) for name in _SUITING)])
        if key not in self._jobs:
            self._jobs[key] = prepare_on(corpus, asked)
        return self._jobs[key]
