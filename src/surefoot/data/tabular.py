"""A table as a corpus: of numbers and categories, of text, or of paths to images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array
from surefoot.data.columns import label_column, tell_columns
from surefoot.data.corpus import Corpus, Part, row_ids, split_of
from surefoot.data.frames import AnyTable, Frame, table_name
from surefoot.data.images import entries, image_part
from surefoot.data.raw import Columns, Raw
from surefoot.errors import InputError, listing, shown, suggest
from surefoot.files.cache import digest
from surefoot.files.tables import is_table, read_table
from surefoot.paths import expanded
from surefoot.recipe.options import Options

_SPLIT_NAMES = {"val": "validation", "test": "test"}


def tables_in(folder: Path) -> list[Path]:
    """Plain text files count only if they are named after a split: most are read-mes."""
    files = [path for path in entries(folder) if path.is_file() and is_table(path)]
    return [path for path in files if path.suffix.lower() != ".txt" or split_of(path.stem)]


def read_table_folder(folder: Path, options: Options, like: Corpus | None) -> Corpus:
    files = tables_in(folder)
    splits = {s: [f for f in files if split_of(f.stem) == s] for s in ("train", *_SPLIT_NAMES)}
    splits = splits if splits["train"] else {"train": files}
    for found in splits.values():
        if len(found) > 1:
            raise InputError(
                f"{shown(folder)} holds several tables that could be meant: "
                f"{listing(path.name for path in found)}. Give one file, and others as `val` and "
                "`test`."
            )
    corpus = read_table_corpus(read_table(splits.pop("train")[0]), options, like)
    parts, notes = {}, list(corpus.notes)
    for split, found in splits.items():
        if not found or getattr(options, split) is not None:
            continue
        table, label = read_table(found[0]), corpus.columns.label or ""
        if table.find(label) and any(table.text(label)):
            parts[split] = read_table_corpus(table, options, corpus).train
        else:
            notes.append(f"{table_name(table)} has no labels in {label!r}, and is left out.")
    val, test = parts.get("val"), parts.get("test")
    return replace(corpus, name=folder.name, val=val, test=test, notes=tuple(notes))


def read_table_corpus(
    table: AnyTable, options: Options, like: Corpus | None, labels: Array | None = None
) -> Corpus:
    """`like` is the training data, where this is not. `labels` stand in for a column of them."""
    group = options.group_column and table.find(options.group_column)
    if like and (like.columns.inputs or like.columns.paths):
        columns, notes = like.columns, list[str]()
        label = columns.label or options.label_column
    else:
        label = label_column(table, options.label_column) if labels is None else None
        _check_group(table, options.group_column, label)
        columns, notes = tell_columns(table, label, group)
    if labels is None:
        labels = _labels(table, label_column(table, label), is_training=like is None)
    if len(labels) != len(table):
        raise InputError(
            f"There are {len(table):,} samples and {len(labels):,} labels. Give a label a sample."
        )
    ids = _ids(table, group, notes)
    raw = raw_rows(table, columns)
    if raw.files is not None:
        part = image_part(raw.files.tolist(), labels, ids, like.train if like else None)
    else:
        values = [
            raw.numbers.get(name, cells.tolist()) for name, cells in sorted(raw.cells.items())
        ]
        content, nothing = digest(columns.inputs, *values), np.empty((len(table), 0), np.float32)
        part = Part(nothing, labels, ids, content, cells=raw.cells, numbers=raw.numbers)
    part = replace(part, groups=table.text(group).astype(str) if group else None)
    return Corpus(_name(table), part, columns=columns, notes=tuple(notes))


def raw_rows(table: AnyTable, columns: Columns) -> Raw:
    """The columns that the model reads, wherever they stand in this table."""
    if columns.paths:
        return Raw(files=_paths(table, columns.paths))
    missing = [name for name in columns.inputs if not table.find(name)]
    if missing:
        raise InputError(
            f"{table_name(table)} lacks columns that the training data had: {listing(missing)}. It "
            f"has {listing(table.columns, 20)}. Name the columns alike in both."
        )
    in_order = sorted(columns.inputs, key=lambda name: table.columns.index(table.find(name) or ""))
    return Raw(
        cells={name: table.text(name) for name in in_order},
        numbers={name: table.numbers(name) for name in columns.numbers},
    )


def _name(table: AnyTable) -> str:
    """adult/train.csv is adult."""
    if isinstance(table, Frame):
        return "table"
    path = table.path.resolve()
    return (split_of(path.stem, whole=True) and path.parent.name) or table.path.stem


def _paths(table: AnyTable, column: str) -> Array:
    """A relative path starts from the table's folder, or else from the working directory."""
    home = Path() if isinstance(table, Frame) else table.path.parent
    files = []
    for row, cell in enumerate(table.text(column)):
        written = (expanded(cell), Path(cell.replace("\\", "/")))
        found = (base / path for base in (home, Path()) for path in written)
        file = next((path for path in found if path.is_file()), None)
        if file is None:
            raise InputError(
                f"{table.where(row)}: there is no image at {cell!r}. Give a path that starts from "
                f"{home.absolute()}, or remove the row."
            )
        files.append(str(file.absolute()))
    return np.array(files, object)


def _check_group(table: AnyTable, group: str | None, label: str | None) -> None:
    if group is not None and not table.find(group):
        fix = suggest(group, table.columns)
        raise InputError(f"`group_column`: {table_name(table)} has no column {group!r}. {fix}")
    if group is not None and table.find(group) == label:
        raise InputError(f"`group_column`: {group!r} holds the labels. Give another column.")


def _labels(table: AnyTable, column: str, is_training: bool) -> Array:
    labels = table.text(column)
    empty = np.flatnonzero(labels == "")
    if len(empty):
        more = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
        raise InputError(
            f"{table.where(empty[0])}: the label in {column!r} is missing{more}. Fill it in, or "
            "remove the row."
        )
    distinct = len(set(labels))
    if is_training and distinct > max(20, len(labels) / 2):
        raise InputError(
            f"The column {column!r} has {distinct:,} different values in {len(labels):,} rows, so "
            "they are no classes. Check `label_column`; Surefoot does no regression."
        )
    return labels.astype(str)


def _ids(table: AnyTable, group: str | None, notes: list[str]) -> Array:
    column = table.find("id")
    if column is not None and column != group:
        ids = table.text(column)
        if len(set(ids) - {""}) == len(ids):
            return ids.astype(str)
        notes.append(
            f"The column {column!r} has repeated or empty cells, so a sample's id is its row from "
            f"0. If it names groups, give `group_column={column}`."
        )
    return row_ids(len(table))
