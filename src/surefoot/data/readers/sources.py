"""Telling what a user's DATA is, and reading it."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from surefoot.data.check_files import check_tables, classes_named
from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import Part
from surefoot.data.readers import published
from surefoot.data.readers.annotations import by_sample
from surefoot.data.readers.class_files import read_classes
from surefoot.data.readers.classes import with_checked_classes, with_classes_settled
from surefoot.data.readers.groups import NONE
from surefoot.data.readers.images import entries, holds_pictures, read_image_folder
from surefoot.data.readers.in_memory import (
    is_strings,
    label_names,
    part_from_arrays,
    read_npz_corpus,
)
from surefoot.data.readers.layouts import split_tables
from surefoot.data.readers.parquet import holds_images, parquet_files, read_parquet_corpus
from surefoot.data.readers.published import (
    find_cifar,
    holds_idx,
    read_cifar_corpus,
    read_idx_corpus,
)
from surefoot.data.readers.several import are_several_tables, pooled
from surefoot.data.readers.tabular import open_table, read_split_tables, read_table_corpus
from surefoot.errors import InputError, shown, suggest
from surefoot.files.frames import are_records, as_table, is_frame
from surefoot.files.table import Table
from surefoot.files.tables import is_table
from surefoot.names import folded
from surefoot.options.declaring import each_of
from surefoot.paths import user_path
from surefoot.workers import blas

_READABLE = (
    "a folder with a folder of images for each class, a table (CSV, Excel, parquet), a folder with "
    "train.csv, CIFAR or idx files, or an npz file"
)


def read_corpus(data: Any, options: ReadingOptions) -> Corpus:
    """Of the options, only those that say what to read matter here."""
    with blas().limit(limits=getattr(options, "threads", None)):
        return _read_corpus(data, options)


def _read_corpus(data: Any, options: ReadingOptions) -> Corpus:
    corpus = _read(data, options, None)
    if options.label_column not in (None, NONE) and corpus.columns.label is None:
        raise InputError("`label_column` has no effect on data with no columns of labels. Drop it.")
    if options.label_column == NONE and (corpus.train.labels != "").any():
        raise InputError(f"{corpus.name} has labels. Drop `label_column={NONE}`, or remove them.")
    if options.group_column not in (None, NONE) and corpus.train.groups is None:
        raise InputError(
            "`group_column` has no effect on data without columns. Drop it, or give a table with "
            "a column of groups; for images, one of paths, labels and groups."
        )
    _refuse_idle(options, corpus, data)
    for split in ("val", "test"):
        if getattr(options, split) is not None:
            corpus = _with_split(corpus, split, options)
    corpus = with_checked_classes(
        with_classes_settled(corpus, options, _classes_given(options)), options
    )
    corpus.check()
    return corpus


def _classes_given(options: ReadingOptions) -> dict[str, str] | None:
    """With their descriptions. Data without labels has those that its checks have named so far."""
    if options.classes:
        return read_classes(options.classes, options.encoding)
    if options.label_column != NONE:
        return None
    named = (classes_named(table).items() for table in check_tables(options))
    return dict(sorted(pair for pairs in named for pair in pairs))


def _refuse_idle(options: ReadingOptions, corpus: Corpus, data: Any) -> None:
    for name in ("ignore_column", "keep_column", "time_column", "confidence_column"):
        if getattr(options, name) not in (None, NONE) and not corpus.is_table:
            raise InputError(f"`{name}` has no effect on data that is no table. Drop it.")
    columns = corpus.columns
    for name in options.category_column or ():
        if folded(name) not in map(folded, (*columns.categories, *columns.leaks)):
            raise InputError(f"`category_column`: {name!r} is no input of the model. Drop it.")
    if options.image_root and not corpus.columns.paths:
        raise InputError("`image_root` has no effect without a table that names images. Drop it.")
    read = ("checked", "votes", "label_file", "score", "classes")
    others = (own for name in read for own in each_of(getattr(options, name, None)))
    tables = [*each_of(data), options.val, options.test] if corpus.is_table else []
    files = [Path(s) for s in tables if isinstance(s, str | Path)]
    files += [file for file in others if isinstance(file, Path)]
    if options.encoding and all(f.suffix.lower() in (".xlsx", ".parquet", ".npz") for f in files):
        raise InputError("`encoding` has no effect on data that is not in a text file. Drop it.")


def _with_split(corpus: Corpus, split: str, options: ReadingOptions) -> Corpus:
    """With that option's split of that name; or all of its data, if it has no splits."""
    data = getattr(options, split)
    given = _read(data, options.model_copy(update={"val": None, "test": None}), corpus)
    part: Part | None = getattr(given, split)
    if part is None and (given.val or given.test):
        raise InputError(f"`{split}`: {data} has splits, and none is {split}. Give a single file.")
    part = part or given.train
    return replace(corpus, val=part) if split == "val" else replace(corpus, test=part)


def _read(data: Any, options: ReadingOptions, like: Corpus | None) -> Corpus:
    if isinstance(data, Table):
        return read_table_corpus(data, options, like)
    if is_frame(data) or are_records(data):
        return read_table_corpus(by_sample(as_table(data), options.label_column), options, like)
    if are_several_tables(data):
        return _read(pooled(data, options) if data[1:] else data[0], options, like)
    if isinstance(data, tuple | list) and len(data) == 2 and not are_records(data):
        x, y = data
        if is_frame(x) and y is None:
            return _read(x, options, like)
        if is_frame(x) or is_strings(x):
            known = like and (like.columns.paths, *like.columns.texts)
            column = next(filter(None, known or ()), "text")
            return read_table_corpus(as_table(x, column), options, like, label_names(y))
        return Corpus("arrays", part_from_arrays(x, y))
    if not isinstance(data, str | Path):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a name, a path, a DataFrame or a pair "
            "(x, y)."
        )
    # A name wins over a folder that happens to be called so; ./digits means the folder.
    if data == "digits":
        return published.digits()
    if isinstance(data, str) and data in published.PUBLISHED:
        return published.as_published(_read_path(published.locate(data), options, like), data)
    path = user_path(data)
    if not path.exists():
        beside = [str(entry) for entry in entries(path.parent)] if path.parent.is_dir() else []
        near = get_close_matches(str(path), beside, n=1, cutoff=0.8)
        fix = suggest(data, near or published.NAMES)
        raise InputError(f"{str(data)!r} is neither a path nor a named data set. {fix}")
    return _read_path(path.resolve() if path.is_dir() else path.absolute(), options, like)


def _read_path(path: Path, options: ReadingOptions, like: Corpus | None) -> Corpus:
    if path.is_dir():
        return _read_folder(path, options, like)
    if path.suffix.lower() == ".parquet" and holds_images(path):
        return read_parquet_corpus(path, options, like)
    if path.suffix.lower() == ".npz":
        return read_npz_corpus(path)
    if is_table(path):
        return read_table_corpus(open_table([path], options), options, like)
    raise InputError(f"{shown(path)} holds no data that Surefoot reads. Give {_READABLE}.")


def _read_folder(folder: Path, options: ReadingOptions, like: Corpus | None) -> Corpus:
    if not entries(folder):
        raise InputError(f"The folder {shown(folder)} is empty. Give {_READABLE}.")
    if any(map(holds_images, parquet_files(folder)[:1])):
        return read_parquet_corpus(folder, options, like)
    if holds_idx(folder):
        return read_idx_corpus(folder)
    if find_cifar(folder):
        return read_cifar_corpus(folder)
    if splits := split_tables(folder, options):
        return read_split_tables(folder.name, splits, options, like)
    if holds_pictures(folder):
        return read_image_folder(
            folder, like, bool(options.classes) or options.label_column == NONE
        )
    raise InputError(f"{shown(folder)} holds no data that Surefoot reads. Give {_READABLE}.")
