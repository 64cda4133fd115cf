"""Whatever a user gives a finished model, read a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surefoot.arrays import Array
from surefoot.data.corpus import Columns, Raw, row_ids
from surefoot.data.label_files import Names
from surefoot.data.options import ReadingOptions
from surefoot.data.readers import published as named
from surefoot.data.readers.images import files_below, ids_within
from surefoot.data.readers.in_memory import (
    AnyTable,
    as_frame,
    as_inputs,
    is_frame,
    is_strings,
    label_names,
    table_name,
)
from surefoot.data.readers.parquet import holds_images, parquet_files, read_parquet_images
from surefoot.data.readers.pictures import as_file, is_picture
from surefoot.data.readers.published import find_cifar, holds_idx
from surefoot.data.readers.sources import read_corpus
from surefoot.data.readers.tabular import path_column, raw_rows
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.npz import read_npz
from surefoot.files.tables import is_table, read_table_chunks
from surefoot.paths import expanded

_ROWS = 4096


@dataclass(frozen=True)
class Block:
    raw: Raw
    ids: Array
    labels: Array | None = None


@dataclass(frozen=True)
class Reader:
    """What a model knows of the data that it was trained on."""

    kind: str
    columns: Columns
    classes: list[str]
    id_column: str | None = None

    def blocks(self, samples: Any) -> Iterator[Block]:
        if self.id_column and not is_table(expanded(samples)):
            raise InputError("`id_column` has no effect on an input that is no table. Drop it.")
        for block in self._blocks(samples):
            if block.labels is not None:
                block = replace(block, labels=self._as_classes(block.labels))
            yield block

    def _as_classes(self, labels: Array) -> Array:
        """pandas and spreadsheets write the class 1 as 1.0, and True as TRUE."""
        names, cells = Names(self.classes), labels.tolist()
        found = {cell: names.find(cell) for cell in set(cells)}
        return np.array(
            [c if (at := found[c]) is None else self.classes[at] for c in cells], object
        )

    def _blocks(self, samples: Any) -> Iterator[Block]:
        if isinstance(samples, str | Path):
            return self._of_source(samples)
        if isinstance(samples, Image.Image):
            samples = [samples]
        if self.kind in ("table", "text") or (self.kind == "images" and is_frame(samples)):
            return iter([self._of_table(self._as_table(samples), 0)])
        if self.kind == "images" and (is_strings(samples) or _are_pictures(samples)):
            return _split(Raw(files=np.fromiter(map(as_file, samples), object)))
        return _split(Raw(as_inputs(samples)))

    def _as_table(self, samples: Any) -> AnyTable:
        inputs = self.columns.inputs
        if not (is_frame(samples) or (is_strings(samples) and len(inputs) == 1)):
            raise InputError(
                f"The model reads the columns {listing(inputs)}. Give a DataFrame or a table's "
                "path" + (", or a list of strings." if self.kind == "text" else ".")
            )
        if not len(samples):
            raise InputError("There are no samples. Give one at least.")
        return as_frame(samples, inputs[0] if inputs else "")

    def _of_source(self, source: str | Path) -> Iterator[Block]:
        path = expanded(source)
        if source in named.NAMES and self.kind == "images":
            return self._of_corpus(source)
        if not _exists(path):
            fix = "Give the path of a table of texts, or in Python a list of them."
            fix = fix if self.kind == "text" else "Correct the path."
            raise InputError(f"There is nothing at {str(source)[:100]!r}. {fix}")
        path = path.absolute()
        is_parquet = path.suffix.lower() == ".parquet"
        if self.kind == "images" and is_parquet and holds_images(path):
            if self.id_column:
                raise InputError("In parquet with images, ids are in 'id'. Drop `id_column`.")
            files, ids, labels = read_parquet_images(path, self.columns.label)
            return _split(Raw(files=files), ids, labels)
        if self.kind != "features" and is_table(path):
            return self._of_table_file(path)
        if self.kind in ("images", "features") and path.suffix.lower() == ".npz":
            return _of_npz(path)
        if self.kind == "images" and path.is_dir():
            is_packed = holds_idx(path) or find_cifar(path) or parquet_files(path)
            return self._of_corpus(path) if is_packed else self._of_folder(path)
        if self.kind == "images" and is_picture(path.name):
            return _split(Raw(files=np.array([str(path)], object)), np.array([path.name]))
        takes = {
            "images": "a folder of images, one image, a table of paths or an npz file",
            "features": "an npz file with the array x",
        }.get(self.kind, f"a table with the columns {listing(self.columns.inputs)}")
        raise InputError(f"The model cannot read {shown(path)}. Give {takes}.")

    def _of_table_file(self, path: Path) -> Iterator[Block]:
        done = 0
        for table in read_table_chunks(path, _ROWS):
            yield self._of_table(table, done)
            done += len(table)

    def _of_table(self, table: AnyTable, first_row: int) -> Block:
        columns = self.columns
        if self.kind == "images":
            paths = (columns.paths and table.find(columns.paths)) or path_column(
                table, table.columns
            )
            if not paths:
                raise InputError(f"{table_name(table)} has no column of paths to images. Add one.")
            columns = Columns(paths=paths)
        id_column = self.id_column or table.find("id")
        label = table.find(self.columns.label or "label")
        rows = np.arange(first_row, first_row + len(table)).astype(str)
        labels = table.text(label) if label and label not in columns.inputs else None
        return Block(raw_rows(table, columns), table.text(id_column) if id_column else rows, labels)

    def _of_folder(self, folder: Path) -> Iterator[Block]:
        """An image has a label if a folder above it, within this one, is named after a class."""
        found = list(files_below(folder))
        files = list(filter(is_picture, found))
        if not files:
            raise InputError(f"{shown(folder)} holds no images. Give a folder that does.")
        if others := [shown(Path(file)) for file in found if not is_picture(file)]:
            warn(f"Files that are not named as images are left out: {listing(others, 3)}.")
        ids, known = ids_within(folder, files), set(self.classes)
        above = (chain(filter(known.__contains__, id_.split("/")[-2::-1]), [""]) for id_ in ids)
        labels = np.array([next(names) for names in above])
        return _split(Raw(files=np.array(files, object)), ids, labels if any(labels) else None)

    def _of_corpus(self, source: str | Path) -> Iterator[Block]:
        corpus = read_corpus(source, ReadingOptions())
        part = corpus.test or corpus.train
        if corpus.test:
            warn(f"{corpus.name} has splits. These predictions are for its test split.")
        return _split(part.raw, part.ids, part.labels)


def _of_npz(path: Path) -> Iterator[Block]:
    arrays = read_npz(path)
    name = next((name for name in ("x", "x_test") if name in arrays), None)
    if name is None:
        raise InputError(f"{shown(path)} has no array named x or x_test. Save the samples as x.")
    inputs, labels = as_inputs(arrays[name]), arrays.get("y" + name[1:])
    if labels is not None and len(labels) != len(inputs):
        raise InputError(f"{shown(path)} has not one label a sample. Correct or remove them.")
    return _split(Raw(inputs), labels=None if labels is None else label_names(labels))


def _split(raw: Raw, ids: Array | None = None, labels: Array | None = None) -> Iterator[Block]:
    ids = row_ids(len(raw)) if ids is None else ids
    for start in range(0, len(raw), _ROWS):
        rows = np.arange(start, min(start + _ROWS, len(raw)))
        yield Block(raw.take(rows), ids[rows], None if labels is None else labels[rows])


def _are_pictures(samples: Any) -> bool:
    return isinstance(samples, list | tuple) and any(isinstance(s, Image.Image) for s in samples)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a text too long to be a file's name
        return False
