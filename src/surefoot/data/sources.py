"""Telling what a user's DATA is, and reading it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from surefoot.data import named
from surefoot.data.corpus import Corpus, Part
from surefoot.data.idx import holds_idx, read_idx_corpus
from surefoot.data.in_memory import part_from_arrays, read_npz_corpus
from surefoot.data.parquet import parquet_files, read_parquet_corpus
from surefoot.errors import InputError, suggest
from surefoot.recipe.options import Options

_READABLE = "a folder of parquet or idx files, a parquet file, or an npz file"


def read_corpus(data: Any, options: Options) -> Corpus:
    """Of the options, only those that say what to read matter here."""
    corpus = _read(data, options.label_column)
    if options.val is not None:
        corpus = replace(corpus, val=_read_part(options.val, "val", options))
    if options.test is not None:
        corpus = replace(corpus, test=_read_part(options.test, "test", options))
    corpus.check()
    return corpus


def _read_part(data: Any, split: str, options: Options) -> Part:
    """The source's split of that name; or the whole source, if it has no splits."""
    corpus = _read(data, options.label_column)
    part: Part | None = getattr(corpus, split)
    if part is None and (corpus.val or corpus.test):
        raise InputError(f"`{split}`: {data} has splits, and none is {split}. Give a single file.")
    return part or corpus.train


def _read(data: Any, label_column: str | None) -> Corpus:
    if isinstance(data, tuple | list) and len(data) == 2:
        _refuse_label_column(label_column, "arrays")
        return Corpus("arrays", part_from_arrays(*data))
    if not isinstance(data, str | Path):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a name, a path or a pair of arrays (x, y)."
        )
    # A name wins over a folder that happens to be called so; ./digits means the folder.
    if data == "digits":
        _refuse_label_column(label_column, "digits")
        return named.digits()
    if isinstance(data, str) and data in named.PUBLISHED:
        return named.as_published(_read_path(named.locate(data), label_column), data)
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(
            f"{str(data)!r} is neither a path nor a named data set. {suggest(data, named.NAMES)}"
        )
    return _read_path(path.absolute(), label_column)


def _read_path(path: Path, label_column: str | None) -> Corpus:
    suffix = path.suffix.lower() if path.is_file() else None
    if suffix == ".parquet" or (path.is_dir() and parquet_files(path)):
        return read_parquet_corpus(path, label_column)
    if suffix == ".npz":
        _refuse_label_column(label_column, "an npz file")
        return read_npz_corpus(path)
    if path.is_dir() and holds_idx(path):
        _refuse_label_column(label_column, "idx files")
        return read_idx_corpus(path)
    raise InputError(f"{path} holds no data that Surefoot reads. Give {_READABLE}.")


def _refuse_label_column(label_column: str | None, source: str) -> None:
    if label_column is not None:
        raise InputError(f"`label_column` has no effect on {source}, with no columns. Drop it.")
