"""Whatever a user gives a finished model, read a block at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surefoot.arrays import Array
from surefoot.data.corpus import Columns, Corpus, as_tuples, prefixed
from surefoot.data.options import DataOptions, ReadingOptions
from surefoot.data.parts import Part, joined_parts, row_ids
from surefoot.data.raw import Raw
from surefoot.data.readers import exports
from surefoot.data.readers import published as named
from surefoot.data.readers.image_paths import ImageFinder, path_column
from surefoot.data.readers.images import as_text, files_below, ids_within, part_from_files
from surefoot.data.readers.in_memory import as_inputs, is_strings, label_names
from surefoot.data.readers.parquet import holds_images, parquet_files, read_parquet_images
from surefoot.data.readers.pictures import as_file, is_picture
from surefoot.data.readers.published import find_cifar, holds_idx
from surefoot.data.readers.sources import read_corpus
from surefoot.data.readers.tabular import as_part, raw_rows
from surefoot.errors import InputError, counted, listing, shown, warn
from surefoot.files.cache import digest
from surefoot.files.cells import MISSING
from surefoot.files.frames import are_records, as_table, is_frame
from surefoot.files.label_cells import WITHHELD
from surefoot.files.npz import read_npz
from surefoot.files.table import Table
from surefoot.files.tables import TEXT_SUFFIXES, is_table, read_table, read_table_chunks
from surefoot.names import Names, folded
from surefoot.paths import expanded

_ROWS, _ROWS_OF_A_FILE = 4096, 10_000


@dataclass(frozen=True)
class Block:
    raw: Raw
    ids: Array
    labels: Array | None = None
    table: Table | None = None
    """The same rows with all their columns, if they come from a table."""

    def column(self, name: str | None) -> Array:
        """Its cells, which are all empty if the rows have no such column."""
        if self.table is None or name is None or not self.table.find(name):
            return np.full(len(self.ids), "")
        return self.table.text(name)

    def carried(self, group: str | None) -> dict[str, Array]:
        """What an audit of its predictions needs from it."""
        found = {} if self.labels is None else {"label": self.labels}
        if group and folded(group) != "id" and self.table is not None and self.table.find(group):
            found[group] = self.table.text(group)
        return found


@dataclass(frozen=True)
class Reader:
    """What a model knows of the data that it was trained on."""

    kind: str
    columns: Columns
    classes: list[str]
    id_column: str | None = None
    encoding: str | None = None
    image_root: Path | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], classes: list[str]) -> "Reader":
        return cls(stored["kind"], Columns(**as_tuples(stored["columns"])), classes)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "columns": self.columns.to_dict()}

    def blocks(self, samples: Any) -> Iterator[Block]:
        if self.id_column and not is_table(expanded(samples)):
            raise InputError("`id_column` has no effect on an input that is no table. Drop it.")
        suffix = Path(samples).suffix.lower() if isinstance(samples, str | Path) else None
        if self.encoding and suffix not in TEXT_SUFFIXES:
            raise InputError("`encoding` has no effect on an input that is no text file. Drop it.")
        if self.image_root and not (self.kind == "images" and suffix and is_table(Path(samples))):
            raise InputError("`image_root` has no effect without a table of images. Drop it.")
        for block in self._blocks(samples):
            if block.labels is not None:
                block = replace(block, labels=self._as_classes(block.labels))
            yield block

    def _as_classes(self, labels: Array) -> Array:
        """pandas and spreadsheets write the class 1 as 1.0, and True as TRUE."""
        names, cells = Names(self.classes), labels.tolist()
        blank = {
            c for c in set(cells) if c.lower() in (*MISSING, WITHHELD) and names.find(c) is None
        }
        spelled = {cell: "" if cell in blank else names.spelled(cell) for cell in set(cells)}
        return np.array([spelled[cell] for cell in cells], object)

    def _blocks(self, samples: Any) -> Iterator[Block]:
        if isinstance(samples, str | Path):
            return self._of_source(samples)
        if isinstance(samples, Image.Image):
            samples = [samples]
        samples = [samples] if isinstance(samples, Mapping) and _is_one_row(samples) else samples
        if self.kind in ("table", "text") or (self.kind == "images" and _has_columns(samples)):
            return iter([self._of_table(self._as_table(samples), 0, ImageFinder(None))])
        if self.kind == "images" and (is_strings(samples) or _are_pictures(samples)):
            return _split(Raw(files=np.fromiter(map(as_file, samples), object)))
        return _split(Raw(as_inputs(samples)))

    def _as_table(self, samples: Any) -> Table:
        inputs = self.columns.inputs
        if not (_has_columns(samples) or (is_strings(samples) and len(inputs) == 1)):
            raise InputError(
                f"The model reads the columns {listing(inputs)}. Give a DataFrame, a list of dicts "
                "or a table's path" + (", or a list of strings." if self.kind == "text" else ".")
            )
        if not len(samples):
            raise InputError("There are no samples. Give one at least.")
        return exports.unwrapped(as_table(samples, inputs[0] if inputs else ""), self.columns.label)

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
            files, table = read_parquet_images(path)
            return _split(Raw(files=files), *self._ids_and_labels(table, 0))
        if self.kind != "features" and is_table(path):
            return self._of_table_file(path)
        if self.kind in ("images", "features") and path.suffix.lower() == ".npz":
            return _of_npz(path)
        if self.kind == "images" and path.is_dir():
            is_packed = holds_idx(path) or find_cifar(path) or parquet_files(path)
            return self._of_corpus(path) if is_packed else self._of_folder(path)
        if self.kind == "images" and is_picture(path.name):
            return _split(Raw(files=np.array([str(path)], object)), np.array([as_text(path.name)]))
        takes = {
            "images": "a folder of images, one image, a table of paths or an npz file",
            "features": "an npz file with the array x",
        }.get(self.kind, f"a table with the columns {listing(self.columns.inputs)}")
        raise InputError(f"The model cannot read {shown(path)}. Give {takes}.")

    def _of_table_file(self, path: Path) -> Iterator[Block]:
        done, finder = 0, ImageFinder(self.image_root)
        for table in read_table_chunks(path, _ROWS_OF_A_FILE, self.encoding):
            yield self._of_table(exports.unwrapped(table, self.columns.label), done, finder)
            done += len(table)

    def _of_table(self, table: Table, first_row: int, finder: ImageFinder) -> Block:
        columns = self.columns
        if self.kind == "images":
            paths = table.find(columns.paths) if columns.paths else None
            paths = paths or path_column(table, table.columns, urls=bool(finder.root))
            if not (paths := paths or finder.id_column(table, table.columns)):
                raise InputError(
                    f"{table.name} has no column of paths to images. Add one, or give the "
                    "folder of the images that it names as `image_root`."
                )
            columns = Columns(paths=paths)
        return Block(
            raw_rows(table, columns, finder), *self._ids_and_labels(table, first_row), table
        )

    def _ids_and_labels(self, table: Table, first_row: int) -> tuple[Array, Array | None]:
        id_column, label = (
            self.id_column or table.find("id"),
            table.find(self.columns.label or "label"),
        )
        rows = np.array([*map(str, range(first_row, first_row + len(table)))])
        is_label = label and label not in self.columns.inputs
        labels = exports.read_labels(table, label, self.classes) if label and is_label else None
        return table.text(id_column) if id_column else rows, labels

    def _of_folder(self, folder: Path) -> Iterator[Block]:
        """An image has a label if a folder above it, within this one, is named after a class."""
        found = list(files_below(folder))
        files = list(filter(is_picture, found))
        if not files:
            raise InputError(f"{shown(folder)} holds no images. Give a folder that does.")
        if others := [shown(Path(file)) for file in found if not is_picture(file)]:
            warn(f"Files that are not named as images are left out: {listing(others, 3)}.")
        ids, known = ids_within(folder, files), Names(self.classes)
        above = (map(known.spelled, id_.split("/")[-2::-1]) for id_ in ids)
        labels = np.array([next((n for n in names if n in known.names), "") for names in above])
        for table in filter(is_table, sorted(folder.glob("metadata.*"))[:1]):
            named = self._metadata_labels(table)
            labels = np.array([named.get(*pair) for pair in zip(files, labels, strict=True)])
        return _split(Raw(files=np.array(files, object)), ids, labels if any(labels) else None)

    def _metadata_labels(self, path: Path) -> dict[str, str]:
        """By file, from Hugging Face's table beside the images."""
        table = read_table(path)
        label, paths = table.find(self.columns.label or "label"), table.find("file_name")
        if not (label and paths):
            return {}
        files = (str(path.parent / name) for name in table.text(paths))
        return dict(zip(files, exports.read_labels(table, label, self.classes), strict=True))

    def _of_corpus(self, source: str | Path) -> Iterator[Block]:
        corpus = read_corpus(source, ReadingOptions())
        part = corpus.test or corpus.train
        if corpus.test:
            warn(f"{corpus.name} has splits. These predictions are for its test split.")
        return _split(part.raw, part.ids, part.labels)


def with_unlabelled(corpus: Corpus, options: DataOptions, are_used: bool) -> Corpus:
    """With the samples of the option `unlabelled` below the data's own rows that have no label."""
    if options.unlabelled is not None:
        part = read_unlabelled(options.unlabelled, options, corpus)
        ids = np.array(prefixed(part.ids.tolist(), "unlabelled/", {*corpus.ids}))
        corpus = replace(corpus, unlabelled=joined_parts(corpus.unlabelled, replace(part, ids=ids)))
    if not corpus.unlabelled or are_used:
        return corpus
    note = (
        f"Nothing is learnt from the {counted(len(corpus.unlabelled.ids), 'unlabelled row')} "
        "without `checked` or `votes`. surefoot review offers them for checking."
    )
    return replace(corpus, notes=(*corpus.notes, note))


def read_unlabelled(source: Any, options: ReadingOptions, like: Corpus) -> Part:
    """More samples like the training data's, in any form that a model predicts on."""
    is_file = isinstance(source, str | Path) and is_table(Path(source))
    encoding = options.encoding if is_file and Path(source).suffix in TEXT_SUFFIXES else None
    root = options.image_root if is_file else None
    source = source[0] if isinstance(source, tuple) and source[-1] is None else source
    reader = Reader(like.kind, like.columns, list(like.classes), None, encoding, root)
    blocks = list(reader.blocks(source))
    raws, ids = [b.raw for b in blocks], np.concatenate([b.ids for b in blocks]).astype(str)
    blank = np.full(len(ids), "")
    if raws[0].array is not None:
        inputs = np.concatenate([raw.array for raw in raws if raw.array is not None])
        return Part(inputs, blank, ids, digest(inputs))
    if raws[0].files is not None:
        files = np.concatenate([raw.files for raw in raws if raw.files is not None])
        if isinstance(files[0], str):
            return as_part(Raw(files=files), like.columns, blank, ids, like)
        content = [digest(np.frombuffer(file, np.uint8)) for file in files]
        return part_from_files(files, digest(content), blank, ids, like.train)
    cells = {name: np.concatenate([r.cells[name] for r in raws]) for name in raws[0].cells}
    numbers = {name: np.concatenate([r.numbers[name] for r in raws]) for name in raws[0].numbers}
    return as_part(Raw(cells=cells, numbers=numbers), like.columns, blank, ids, like)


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


def _has_columns(samples: Any) -> bool:
    return is_frame(samples) or are_records(samples)


def _is_one_row(cells: Mapping[str, Any]) -> bool:
    return not any(np.ndim(cell) for cell in cells.values())


def _are_pictures(samples: Any) -> bool:
    return isinstance(samples, list | tuple) and any(isinstance(s, Image.Image) for s in samples)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a text too long to be a file's name
        return False
