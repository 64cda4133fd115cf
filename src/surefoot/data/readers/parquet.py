"""Images in parquet files, as Hugging Face lays them out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surefoot.arrays import Array
from surefoot.data.corpus import LARGEST_SMALL_IMAGE, Columns, Corpus, split_of
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import Part, row_ids
from surefoot.data.readers.groups import NONE, individuals_among
from surefoot.data.readers.images import part_from_files
from surefoot.data.readers.pictures import Pixels, common_range, read_header
from surefoot.data.readers.published import in_official_order
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.files.array_cache import cached_array
from surefoot.files.cache import stamp
from surefoot.files.typed_tables import class_labels

_LABEL_COLUMNS = ("label", "labels", "fine_label")
_UNLABELLED = -1


def parquet_files(folder: Path) -> list[Path]:
    return sorted(path for depth in range(3) for path in folder.glob("*/" * depth + "*.parquet"))


def holds_images(file: Path) -> bool:
    with _reading([file]):
        return any(map(_is_image, pq.read_schema(file)))


def read_parquet_corpus(path: Path, options: ReadingOptions, like: Corpus | None) -> Corpus:
    splits = {"train": [path]} if path.is_file() else _by_split(path)
    files = splits.pop("train")
    with _reading(files):
        schema = pq.read_schema(files[0])
        label = _label_column(schema, options.label_column, files[0])
        names = [field.name for field in schema if field.name != label and not _is_image(field)]
        named = individuals_among(names, lambda name: np.array(_column(files, name), object))
        group = options.group_column or next(iter(named), None)
    group = None if group == NONE else group
    train = _part(files, label, group, like.train if like else None)
    if train is None:
        raise InputError(f"No sample in {files[0]} has a label. Give labelled data.")
    parts = {s: _part(found, label, group, train) for s, found in splits.items()}
    for split in (split for split, part in parts.items() if part is None):
        warn(f"The {split} split of {path} has no labels, and is left out.")
    corpus = Corpus(
        path.stem, train, parts.get("val"), parts.get("test"), columns=Columns(label, group=group)
    )
    is_bare = train.groups is None and train.files is None and train.ids[0] == "0"
    return in_official_order(corpus) if is_bare else corpus


def read_parquet_images(file: Path, label: str | None) -> tuple[Array, Array, Array | None]:
    """The images' bytes, their ids and, if it has any, their labels."""
    with _reading([file]):
        schema = pq.read_schema(file)
        images = _spilled([file], _image_column(schema, file))
        label = next((name for name in (label, *_LABEL_COLUMNS) if name in schema.names), None)
        labels = _labels([file], label, _declared_classes(schema, label)) if label else None
        return images, _ids([file], schema, len(images)), labels


@contextmanager
def _reading(files: list[Path]) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(
            f"{listing(files, 2)} cannot be read as parquet ({error}). Fetch the files again."
        ) from error


def _by_split(folder: Path) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    files = parquet_files(folder)
    for file in files:
        if split := split_of(str(file.relative_to(folder))):
            splits.setdefault(split, []).append(file)
    splits = splits or {"train": files}
    if "train" not in splits:
        raise InputError(f"{folder} has no training split. Add files named train-*.parquet.")
    homes = sorted({str(file.parent) for file in splits["train"]})
    if len(homes) > 1:
        raise InputError(f"{folder} holds several data sets: {listing(homes)}. Give one of them.")
    return splits


def _part(files: list[Path], label: str, group: str | None, like: Part | None) -> Part | None:
    with _reading(files):
        schema = pq.read_schema(files[0])
        column = _image_column(schema, files[0])
        declared = _declared_classes(schema, _label_column(schema, label, files[0]))
        labels = _labels(files, label, declared)
        if labels is None:
            return None
        if group is not None and group not in schema.names and like is None:
            raise InputError(f"{files[0]} has no column {group!r}. {suggest(group, schema.names)}")
        groups = None
        if group is not None and group in schema.names:
            groups = np.array(["" if v is None else str(v) for v in _column(files, group)])
        ids, source = _ids(files, schema, len(labels)), [[stamp(file) for file in files], column]
        headers, _ = cached_array("headers", [source, "ranges"], lambda: _headers(files, column))
        shapes = headers[:, :3].astype(np.int64)
        height, width = shapes[:, :2].max(axis=0).tolist()
        channels = 1 if shapes[:, 2].all() else 3
        is_small = min(height, width) <= LARGEST_SMALL_IMAGE
        if (
            is_small
            and not np.ptp(shapes[:, :2], axis=0).any()
            and not (like and like.original_side)
            and (like is not None or common_range(headers) is None)
        ):
            shape = (height, width, channels)
            pixels, content = cached_array("images", source, lambda: _decode(files, column, shape))
            part = Part(pixels, labels, ids, content)
        else:
            part = part_from_files(_spilled(files, column), source, labels, ids, like)
    return replace(part, declared_classes=declared, groups=groups)


def _ids(files: list[Path], schema: pa.Schema, count: int) -> Array:
    return np.array(_column(files, "id")).astype(str) if "id" in schema.names else row_ids(count)


def _column(files: list[Path], name: str) -> list[object]:
    return [v for file in files for v in pq.ParquetFile(file).read([name])[name].to_pylist()]


def _is_image(field: pa.Field) -> bool:
    in_struct = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
    return bool(in_struct or pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type))


def _image_column(schema: pa.Schema, file: Path) -> str:
    for field in filter(_is_image, schema):
        return str(field.name)
    raise InputError(f"{file} has no column of images, only {listing(schema.names)}.")


def _label_column(schema: pa.Schema, given: str | None, file: Path) -> str:
    if given is not None:
        if given not in schema.names:
            raise InputError(f"{file} has no column {given!r}. {suggest(given, schema.names)}")
        return given
    for name in _LABEL_COLUMNS:
        if name in schema.names:
            return name
    raise InputError(
        f"{file} has no column 'label'. Give one of {listing(schema.names)} as `label_column`."
    )


def _declared_classes(schema: pa.Schema, column: str) -> tuple[str, ...]:
    return class_labels(schema).get(column, ())


def _labels(files: list[Path], column: str, declared: tuple[str, ...]) -> Array | None:
    values = _column(files, column)
    if all(value in (None, _UNLABELLED) for value in values):
        return None
    names: dict[object, str] = {None: "", _UNLABELLED: ""} | dict(enumerate(declared))
    for row, value in enumerate(values):
        if declared and value not in names:
            raise InputError(
                f"Row {row} of {listing(files, 2)} has {value} in {column!r}, which is no class. "
                "Label the row or remove it."
            )
    return np.array([names[value] if declared or value is None else str(value) for value in values])


def _encoded(files: list[Path], column: str) -> Iterator[tuple[str, bytes]]:
    """Each image's place, for a message, and its bytes."""
    for file in files:
        batches = pq.ParquetFile(file).iter_batches(batch_size=256, columns=[column])
        for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
            yield f"Row {row} of {file}", (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def _headers(files: list[Path], column: str) -> Iterator[Array]:
    for place, data in _encoded(files, column):
        with _naming(place):
            yield read_header(data)[None]


def _decode(files: list[Path], column: str, shape: tuple[int, ...]) -> Iterator[Array]:
    for place, data in _encoded(files, column):
        with _naming(place):
            yield Pixels(shape).decode(data)[None]


def _spilled(files: list[Path], column: str) -> Array:
    """Each image's bytes, as a view of a file in the cache."""
    source = [[stamp(file) for file in files], column]

    def images() -> Iterator[Array]:
        return (np.frombuffer(data, np.uint8) for _, data in _encoded(files, column))

    joined, _ = cached_array("images", [source, "bytes"], images)
    sizes, _ = cached_array(
        "headers", [source, "sizes"], lambda: (np.array(x.shape) for x in images())
    )
    return np.fromiter(np.split(np.asarray(joined), np.cumsum(sizes)[:-1]), object)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
