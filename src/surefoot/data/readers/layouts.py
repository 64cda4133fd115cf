"""Which tables in a folder are the data: train.csv, Hugging Face's shards, or a metadata.csv."""

import warnings
from contextlib import suppress
from pathlib import Path

from surefoot.data.corpus import split_of
from surefoot.data.options import ReadingOptions
from surefoot.data.readers.exports import find_label
from surefoot.data.readers.image_paths import ImageFinder, path_column
from surefoot.data.readers.images import entries, holds_pictures
from surefoot.data.readers.tabular import open_table
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.tables import SHARD, check_shards, is_table

Splits = dict[str, list[Path]]


def split_tables(folder: Path, options: ReadingOptions) -> Splits | None:
    """Each split's files; None where no table is meant, so that folders name the classes."""
    folders = [path for path in entries(folder) if path.is_dir()]
    named = {split: path for path in folders if (split := split_of(path.name, whole=True))}
    tables = _tables_in(folder)
    with_images = [path for path in folders if holds_pictures(path)]
    has_splits = any(path in named.values() for path in with_images)
    # train_config.json is no table of the images around it.
    is_named = any(
        split_of(path.stem, whole=path.suffix == ".json" and bool(with_images)) == "train"
        for path in tables
    )
    is_meant = is_named or options.label_column or options.image_root
    if tables and (is_meant or (len(with_images) < 2 and not has_splits)):
        return _by_split(folder, tables)
    # Beside the folders of several classes, a table counts only if it has classes of its own.
    if own := [table for table in tables if _overrules_folders(table, options)]:
        return _by_split(folder, own)
    inside = {split: _tables_in(path) for split, path in named.items()}
    if has_splits:
        for table in sorted(inside.get("train", ()), key=lambda table: table.stem != "metadata"):
            if _overrules_folders(table, options):
                return {s: [t for t in ts if t.stem == table.stem][:1] for s, ts in inside.items()}
        return None
    if inside.get("train"):
        return {split: _one_table(folder, found) for split, found in inside.items()}
    if not with_images and (below := [t for path in folders for t in _tables_in(path)]):
        is_published = any(split_of(table.stem) == "train" for table in below)
        return _by_split(folder, below) if is_published else None
    return None


def _tables_in(folder: Path) -> list[Path]:
    """Plain text files count only if they are named after a split: most are read-mes."""
    files = [p for p in entries(folder) if p.is_file() and is_table(p)]
    files = [p for p in files if "submission" not in p.stem.lower() or len(files) == 1]
    tables = [p for p in files if p.suffix.lower() != ".txt" or split_of(p.stem)]
    # JSON is as often a description of the data.
    others = [p for p in tables if p.suffix.lower() != ".json"]
    return others or [p for p in tables if split_of(p.stem)]


def _by_split(folder: Path, tables: list[Path]) -> Splits:
    splits = {s: [t for t in tables if split_of(t.stem) == s] for s in ("train", "val", "test")}
    if not splits["train"]:
        splits = {"train": [t for t in tables if t.stem == "metadata"] or tables}
    return {split: _one_table(folder, found) for split, found in splits.items()}


def _one_table(folder: Path, files: list[Path]) -> list[Path]:
    wholes = {(f.parent, f.suffix, SHARD.sub("", f.stem).strip("0123456789")) for f in files}
    are_shards = all(SHARD.search(file.stem) or file.stem.isdecimal() for file in files)
    if len(files) > 1 and (len(wholes) > 1 or not are_shards):
        raise InputError(
            f"{shown(folder)} holds several tables that could be meant: "
            f"{listing(file.relative_to(folder) for file in files)}. Give one file, and others as "
            "`val` and `test`."
        )
    check_shards(files)
    return files


def _overrules_folders(path: Path, options: ReadingOptions) -> bool:
    """Whether the table labels the images around it otherwise than their folders' names do."""
    is_metadata = path.stem == "metadata"
    with suppress(*() if is_metadata else (InputError,)):
        with warnings.catch_warnings(action="ignore"):  # if it is meant, it is read again
            table, finder = open_table([path], options), ImageFinder(options.image_root)
        label = find_label(table, options.label_column)
        others = [name for name in table.columns if name != label]
        column = path_column(table, others) or finder.id_column(table, others)
        if column and is_metadata and not label:
            if options.label_column or not any(p.is_dir() for p in entries(path.parent)):
                return True
            warn(
                f"{shown(path)} has no column 'label', so the folders name the classes. If one of "
                f"{listing(others)} does, give it as `label_column`."
            )
        if not (column and label):
            return False
        labels = table.text(label).tolist()
        homes = [Path(file).parent.name for file in finder.files(table, column)]
        if is_metadata:
            return bool(options.label_column or options.group_column) or labels != homes
        is_one_to_one = len({*zip(labels, homes, strict=True)}) == len({*labels}) == len({*homes})
        return not is_one_to_one and set(labels).isdisjoint(homes) and not table.find("prediction")
    return False
