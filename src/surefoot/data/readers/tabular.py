"""A table as a corpus: of numbers and categories, of text, or of paths to images."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns, Corpus, Part, Raw, row_ids, split_of
from surefoot.data.options import ReadingOptions
from surefoot.data.readers.images import entries, image_part
from surefoot.data.readers.in_memory import AnyTable, Frame, table_name
from surefoot.data.readers.pictures import is_picture
from surefoot.errors import InputError, listing, shown, suggest
from surefoot.files.cache import digest
from surefoot.files.tables import is_table, read_table
from surefoot.paths import expanded

_SPLIT_NAMES = {"val": "validation", "test": "test"}
_LABEL_NAMES = ("label", "labels", "class", "target")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|uuid)$|^unnamed|^$)|[a-z]I[Dd]$")
_AMOUNT = re.compile(r"-?(?:[$€£¥₹] ?|[A-Z]{3} )-?\d[\d., ]*|-?\d[\d., ]*[^\d\s.,]{1,4}")
_ENOUGH_ROWS = 20


def tables_in(folder: Path) -> list[Path]:
    """Plain text files count only if they are named after a split: most are read-mes."""
    files = [path for path in entries(folder) if path.is_file() and is_table(path)]
    return [p for p in files if p.suffix.lower() not in (".txt", ".json") or split_of(p.stem)]


def read_table_folder(folder: Path, options: ReadingOptions, like: Corpus | None) -> Corpus:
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
    table: AnyTable, options: ReadingOptions, like: Corpus | None, labels: Array | None = None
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


def label_column(table: AnyTable, given: str | None) -> str:
    label = table.find(*([given] if given else _LABEL_NAMES))
    if label is None and given:
        fix = suggest(given, table.columns)
        raise InputError(f"`label_column`: {table_name(table)} has no column {given!r}. {fix}")
    if label is None:
        raise InputError(
            f"{table_name(table)} has no column 'label'. Give the one that holds the labels as "
            f"`label_column`: {listing(table.columns, 20)}."
        )
    return label


def path_column(table: AnyTable, candidates: list[str]) -> str | None:
    for name in candidates:
        cells = [cell for cell in table.text(name)[:200] if cell]
        if sum(is_picture(cell) and "://" not in cell for cell in cells) > len(cells) / 2:
            return name
    return None


def tell_columns(
    table: AnyTable, label: str | None, group: str | None
) -> tuple[Columns, list[str]]:
    """The columns' roles, and notes on those that may surprise."""
    others = [name for name in table.columns if name not in (label, group)]
    names = [name for name in others if name != table.find("id")]
    if paths := path_column(table, others):
        unused = listing(name for name in names if name != paths)
        note = f"The model sees the images in {paths!r}, and no other column ({unused})."
        return Columns(label, paths=paths), [note] if unused else []
    roles: dict[str, list[str]] = {"number": [], "category": [], "text": [], "identifier": []}
    notes = []
    for name in (name for name in names if any(table.text(name))):
        cells, numbers = table.text(name), table.numbers_or_none(name)
        role = _role_of_text(cells) if numbers is None else _role_of_numbers(name, numbers)
        if numbers is None and (row := _stray_among_numbers(cells)) is not None:
            role = "category"
            notes.append(
                f"{table.where(row)}: {cells[row]!r} is no number, so the whole column {name!r} "
                "is taken as categories. If it is one of numbers, correct or empty that cell."
            )
        elif numbers is None and _are_amounts(cells):
            notes.append(
                f"The column {name!r} has cells such as {next(filter(None, cells))!r}, which are "
                "not read as numbers. If they are amounts, write them without a sign or unit."
            )
        roles[role].append(name)
    if not roles["number"] + roles["text"]:
        _take_lone_column_as_text(table, roles)
    notes += [
        f"The column {name!r} looks like an identifier: each row has its own value. The model "
        "does not see it."
        for name in roles["identifier"]
    ]
    columns = Columns(label, tuple(roles["number"]), tuple(roles["category"]), tuple(roles["text"]))
    if not columns.inputs:
        raise InputError(
            f"{table_name(table)} has no column to learn from, only {listing(table.columns)}. Add "
            "columns of numbers, categories, text or image paths."
        )
    return columns, notes


def _take_lone_column_as_text(table: AnyTable, roles: dict[str, list[str]]) -> None:
    """Single words, such as names or addresses, are still text where there is nothing else."""
    role = "category" if roles["category"] else "identifier"
    words = [name for name in roles[role] if table.numbers_or_none(name) is None]
    if len(words) == len(roles["category"] or words) == 1:
        roles[role].remove(words[0])
        roles["text"] = words


def _role_of_numbers(name: str, numbers: Floats) -> str:
    is_unique = (numbers == np.round(numbers)).all() and len(np.unique(numbers)) == len(numbers)
    if is_unique and len(numbers) >= _ENOUGH_ROWS:
        counts_rows = np.ptp(numbers) == len(numbers) - 1
        return "identifier" if counts_rows or _IDENTIFIER_NAME.search(name) else "number"
    return "number"


def _role_of_text(cells: Array) -> str:
    filled = [cell for cell in cells if cell]
    distinct, some = len(set(filled)), filled[:: 1 + len(filled) // 2000]
    # Chinese, Japanese and Thai put no spaces between words.
    words = np.mean([len(c.split()) + sum(letter >= "\u0e00" for letter in c) / 2 for c in some])
    is_varied = distinct > 200 or distinct > max(10, len(filled) / 2)
    if (words >= 2.5 and is_varied) or (words >= 5 and distinct > 10):
        return "text"
    if distinct >= max(_ENOUGH_ROWS, 0.98 * len(cells)):
        return "identifier"
    return "category"


def _are_amounts(cells: Array) -> bool:
    """Many different numbers, each with a currency sign or a unit."""
    distinct = set(cells) - {""}
    amounts = sum(bool(_AMOUNT.fullmatch(cell)) for cell in distinct)
    return len(distinct) >= _ENOUGH_ROWS and amounts >= 0.9 * len(distinct)


def _stray_among_numbers(cells: Array) -> int | None:
    """The first row that is no number, where nearly all are."""
    is_number = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?").fullmatch
    strays = [row for row, cell in enumerate(cells) if cell and not is_number(cell)]
    return strays[0] if 0 < len(strays) <= np.count_nonzero(cells) / 10 else None
