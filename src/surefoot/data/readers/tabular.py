"""A table as a corpus: of numbers and categories, of text, or of the names of images."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.classes import NO_NAME
from surefoot.data.corpus import Columns, Corpus, roles_in_words, split_of
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import Part, row_ids
from surefoot.data.raw import Raw
from surefoot.data.readers import exports
from surefoot.data.readers.annotations import by_sample
from surefoot.data.readers.answers import (
    CONFIDENCE,
    IDS,
    answers_in,
    as_votes,
    confidences,
    is_packed,
)
from surefoot.data.readers.column_roles import tell_columns
from surefoot.data.readers.column_values import category_cells, number_columns
from surefoot.data.readers.groups import NONE
from surefoot.data.readers.image_paths import ImageFinder, path_column
from surefoot.data.readers.images import image_part
from surefoot.data.readers.set_aside import set_aside, stated_column
from surefoot.data.readers.times import times_in
from surefoot.errors import InputError, listing, suggest
from surefoot.files.cache import digest
from surefoot.files.table import ID, IN_MEMORY, Table
from surefoot.files.tables import SHARD, joined, read_table
from surefoot.names import folded

_REASONS = re.compile(r"(.+_)?(reasoning|explanation|rationale|justification)")
_MOST_ROWS_AS_WRITTEN, _FEWEST_TO_SHARE = 200_000, 10_000
_LONG_NAME, _MOST_LETTERS_OF_NAMES = 1000, 1 << 26


def open_table(files: list[Path], options: ReadingOptions) -> Table:
    """One file, or the shards of one table."""
    tables = [read_table(file, options.encoding) for file in files]
    table = joined(tables)
    if len(files) > 1:
        path = files[0].with_stem(SHARD.sub("-*", files[0].stem))
        table = replace(table, path=path, places=1 + np.arange(len(table)), unit="row")
    return by_sample(table, options.label_column, holds_votes=is_also_votes(table, options))


def is_also_votes(table: Table, options: ReadingOptions) -> bool:
    return table.path.resolve() == getattr(options, "votes", None)


def read_split_tables(
    name: str, splits: dict[str, list[Path]], options: ReadingOptions, like: Corpus | None
) -> Corpus:
    wanted = {
        s: files for s, files in splits.items() if files and getattr(options, s, None) is None
    }
    tables = {split: open_table(files, options) for split, files in wanted.items()}
    if len(tables) == 1 and (by_folder := _by_split_folders(tables["train"])):
        tables = {s: t for s, t in by_folder.items() if getattr(options, s, None) is None}
    corpus = read_table_corpus(tables.pop("train"), options, like)
    parts, notes, label = {}, list(corpus.notes), corpus.columns.label or ""
    for split, table in tables.items():
        if table.find(label) and any(table.text(label)):
            parts[split] = read_table_corpus(table, options, corpus).train
        else:
            notes.append(f"{table.name} has no labels in {label!r}, and is left out.")
    val, test = parts.get("val"), parts.get("test")
    return replace(corpus, name=name, val=val, test=test, notes=tuple(notes))


def _by_split_folders(table: Table) -> dict[str, Table] | None:
    """Hugging Face lets one metadata.csv list the images of train/ and test/."""
    if table.path.stem != "metadata" or not table.find("file_name"):
        return None
    folders = (cell.rpartition("/")[0].partition("/")[0] for cell in table.text("file_name"))
    splits = np.array([split_of(folder, whole=True) or "" for folder in folders])
    if "" in splits or "train" not in splits:
        return None
    return {split: table.take(splits == split) for split in dict.fromkeys(splits.tolist())}


def read_table_corpus(
    table: Table, options: ReadingOptions, like: Corpus | None, labels: Array | None = None
) -> Corpus:
    """`like` is the training data, where this is not. `labels` stand in for a column of them."""
    finder, like = ImageFinder(options.image_root), like if like and like.is_table else None
    if like:
        columns, notes = like.columns, list[str]()
        label = columns.label or options.label_column
    else:
        named = None if options.label_column == NONE else options.label_column
        if labels is None and _lacks_labels(table, options):
            table = replace(
                table, by_name=table.by_name | {"label": np.full(len(table), "", object)}
            )
        label = exports.label_column(table, named) if labels is None else None
        columns, notes = _columns(table, label, options, finder)
    declared: tuple[str, ...] = ()
    if labels is None:
        label = exports.label_column(table, label)
        labels = _labels(table, label, are_known=bool(like or options.classes))
        declared = exports.declared_classes(table, label)
    if len(labels) != len(table):
        raise InputError(
            f"There are {len(table):,} samples and {len(labels):,} labels. Give a label a sample."
        )
    raw, strong = raw_rows(table, columns, finder), None
    if not like:
        columns, strong = set_aside(table, raw, columns, labels, options)
    group, time = (name and table.find(name) for name in (columns.group, columns.time))
    ids = sample_ids(table, group, notes)
    part = replace(
        as_part(raw.only(columns.inputs) if raw.cells else raw, columns, labels, ids, like),
        groups=group_names(table, group),
        times=times_in(table, time) if time else None,
        aside=raw.only(raw.cells.keys() - {*columns.inputs}),
        declared_classes=declared,
        confidence=_confidence(table, columns.confidence, options),
    )
    is_stated = {columns.group: options.group_column, columns.time: options.time_column}
    if not like and (columns.leaks or any(n and not own for n, own in is_stated.items())):
        overrule = "`group_column`, `time_column` and `keep_column` overrule that."
        notes.append(f"{roles_in_words(columns, part)} {overrule}")
    used = {
        label,
        group,
        time,
        columns.paths,
        columns.confidence,
        table.find("id"),
        *columns.inputs,
    }
    unused = tuple(name for name in table.columns if name not in used)
    answers = answers_in(table, [label], None) if label and is_packed(table, label) else []
    are_votes = len({a.row for a in answers}) < len(answers) or is_also_votes(table, options)
    keys = {
        table.find("id"),
        group,
        columns.paths,
        *columns.texts,
        *unused,
        *filter(table.find, IDS),
    }
    return Corpus(
        _name(table),
        part,
        columns=columns,
        notes=(*notes,),
        unused_columns=unused,
        strong_column=strong,
        answers=as_votes(table, answers, ids) if answers and are_votes else None,
        keys=replace(table, by_name={n: own for n, own in table.by_name.items() if n in keys}),
    )


def _lacks_labels(table: Table, options: ReadingOptions) -> bool:
    """Whether votes or checks must give them all."""
    has_others = (getattr(options, "votes", None) or options.classes) and not options.label_column
    return bool(
        (has_others or options.label_column == NONE) and not exports.find_label(table, None)
    )


def _confidence(table: Table, column: str | None, options: ReadingOptions) -> Floats | None:
    if not (column and table.find(column)):
        return None
    return confidences(table, column, is_stated=bool(options.confidence_column))


def as_part(raw: Raw, columns: Columns, labels: Array, ids: Array, like: Corpus | None) -> Part:
    if raw.files is not None:
        return image_part(raw.files.tolist(), labels, ids, like.train if like else None)
    values = [
        raw.numbers[name] if name in raw.numbers else raw.cells[name].tolist()
        for name in sorted(raw.cells)
    ]
    content, nothing = digest(columns.inputs, *values), np.empty((len(ids), 0), np.float32)
    return Part(
        nothing,
        labels,
        ids,
        content,
        cells=raw.cells,
        numbers=raw.numbers,
        text_columns=columns.texts,
    )


def raw_rows(table: Table, columns: Columns, finder: ImageFinder) -> Raw:
    """The columns that the model reads, wherever they stand in this table."""
    if columns.paths:
        return Raw(files=finder.files(table, columns.paths))
    missing = [name for name in columns.inputs if not table.find(name)]
    if missing:
        raise InputError(
            f"{table.name} lacks columns that the training data had: {listing(missing)}. It "
            f"has {listing(table.columns, 20)}. Name the columns alike in both."
        )
    position = {name: index for index, name in enumerate(table.columns)}
    in_order = sorted(columns.inputs, key=lambda name: position[table.find(name) or ""])
    numbers = number_columns(table, columns)

    def cells(name: str) -> Array:
        # A number's text is only ever shown, and takes eight times the number's memory.
        if name in numbers and name not in columns.dates and len(table) > _MOST_ROWS_AS_WRITTEN:
            return numbers[name]
        texts, first = category_cells(table, name, columns), dict[str, str]()
        if len(texts) <= _FEWEST_TO_SHARE:
            return texts
        return np.fromiter(map(first.setdefault, texts, texts), object, len(texts))

    return Raw(cells={name: cells(name) for name in in_order}, numbers=numbers)


def _columns(
    table: Table, label: str | None, options: ReadingOptions, finder: ImageFinder
) -> tuple[Columns, list[str]]:
    ignored, group = (
        options.ignore_column or [],
        stated_column(table, "group_column", options.group_column, label),
    )
    if group in map(table.find, options.keep_column or ()):
        group = None
    for name in ignored:
        if table.find(name) in (None, label):
            fix = "It holds the labels." if table.find(name) else suggest(name, table.columns)
            raise InputError(f"`ignore_column`: {table.name} has no feature {name!r}. {fix}")
    confidence = stated_column(table, "confidence_column", options.confidence_column, label)
    stated = {
        stated_column(table, "category_column", n, label) for n in options.category_column or ()
    }
    skipped, id_ = {label, group, confidence, *map(table.find, ignored)}, table.find("id")
    records = [name for name in exports.bookkeeping(table) if name not in skipped]
    notes = [f"The model does not see the labelling tool's records: {listing(records)}."]
    notes, others = notes[: len(records)], [c for c in table.columns if c not in skipped]
    others = [name for name in others if name not in records]
    names = [name for name in others if name != id_]
    paths = path_column(table, others, urls=bool(finder.root))
    if finder.root and not (paths := paths or finder.id_column(table, others)):
        raise InputError(
            f"`image_root`: no column of {table.name} names images in {finder.root}. Give "
            "the folder that holds them."
        )
    if not paths:
        columns, on_roles = tell_columns(table, label, names, stated | table.categories)
        columns = _without_labellers_remarks(replace(columns, confidence=confidence), options)
        words = [name for name in columns.texts if " " not in table.text(name)[0]]
        named = [n for n in others if n not in columns.inputs or n in words or len(others) == 1]
        paths = finder.id_column(table, named)
        if paths and set(columns.inputs) - {paths}:
            on_roles.append(
                f"The column {paths!r} names images, which the model does not see. To learn from "
                "them in place of the other columns, give their folder as `image_root`."
            )
        elif paths:
            return Columns(label, paths=paths, confidence=confidence), notes
        if urls := path_column(table, list(columns.inputs), urls=True):
            on_roles.append(
                f"The column {urls!r} has addresses of images, and the model sees only words. To "
                "learn from the images, download them and give their folder as `image_root`."
            )
        if not columns.inputs:
            raise InputError(
                f"{table.name} has no column to learn from, only {listing(table.columns)}. "
                "Add columns of numbers, categories or text, or give the folder of the images "
                "that it names as `image_root`."
            )
        return columns, notes + on_roles
    if unused := listing(name for name in names if name != paths):
        notes.append(f"The model sees the images in {paths!r}, and no other column ({unused}).")
    return Columns(label, paths=paths, confidence=confidence), notes


def _without_labellers_remarks(columns: Columns, options: ReadingOptions) -> Columns:
    """Beside text, how sure the labeller was and why are no inputs: new texts come without them."""
    stated = {*map(folded, (*(options.keep_column or ()), *(options.category_column or ())))}
    names = [name for name in columns.inputs if folded(name) not in stated]
    sure = [n for n in names if CONFIDENCE.fullmatch(folded(n)) and not options.confidence_column]
    rest = columns.without([*sure, *(name for name in names if _REASONS.fullmatch(folded(name)))])
    if not rest.texts or rest.inputs != rest.texts:
        return columns
    return replace(rest, confidence=columns.confidence or next(iter(sure), None))


def _name(table: Table) -> str:
    """adult/train.csv is adult."""
    if table.path == IN_MEMORY:
        return "table"
    path = table.path.resolve()
    return (split_of(path.stem, whole=True) and path.parent.name) or table.path.stem


def group_names(table: Table, column: str | None) -> Array | None:
    """A cell such as NA names no group."""
    if not (column and table.find(column)):
        return None
    cells = _names(table, column, table.text(column))
    return np.where(np.isin(cells, [*NO_NAME]), "", cells)


def _labels(table: Table, column: str, *, are_known: bool) -> Array:
    labels = exports.read_labels(table, column)
    distinct, filled = len(set(labels) - {""}), np.count_nonzero(labels != "")
    if not are_known and distinct > max(20, filled / 2):
        raise InputError(
            f"The column {column!r} has {distinct:,} different values in {filled:,} rows, so "
            "they are no classes. Check `label_column`; Surefoot does no regression."
        )
    return _names(table, column, labels)


def sample_ids(table: Table, group: str | None, notes: list[str]) -> Array:
    column = table.find("id")
    if ID in table.about:
        return _names(table, "id", table.about[ID])
    if column is not None and column != group:
        ids = table.text(column)
        if len(set(ids) - {""}) == len(ids):
            return _names(table, column, ids)
        notes.append(
            f"The column {column!r} has repeated or empty cells, so a sample's id is its row "
            "from 0."
        )
    return row_ids(len(table))


def _names(table: Table, column: str, cells: Array) -> Array:
    """As NumPy's text, in which every cell takes the room of the longest."""
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    if (longest := lengths.max(initial=0)) > max(
        _LONG_NAME, _MOST_LETTERS_OF_NAMES / max(1, len(cells))
    ):
        raise InputError(
            f"{table.where(int(lengths.argmax()))}: the cell in column {column!r} has "
            f"{longest:,} letters, too many for a label, an id or a group. Shorten it."
        )
    return cells.astype(str)
