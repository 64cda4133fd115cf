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
from surefoot.data.parts import Part
from surefoot.data.readers import exports
from surefoot.data.readers.groups import individuals_among
from surefoot.data.readers.images import part_from_files
from surefoot.data.readers.pictures import Pixels, common_range, read_header
from surefoot.data.readers.published import in_official_order
from surefoot.data.readers.set_aside import stated_column
from surefoot.data.readers.tabular import group_names, sample_ids
from surefoot.errors import InputError, listing
from surefoot.files.array_cache import cached_array
from surefoot.files.cache import stamp
from surefoot.files.formats import check_format
from surefoot.files.table import Table
from surefoot.files.tables import check_shards, joined
from surefoot.files.typed_tables import parquet_blocks


def parquet_files(folder: Path) -> list[Path]:
    return sorted(path for depth in range(3) for path in folder.glob("*/" * depth + "*.parquet"))


def holds_images(file: Path) -> bool:
    check_format(file)
    with _reading([file]):
        return any(map(_is_image, pq.read_schema(file)))


def read_parquet_corpus(path: Path, options: ReadingOptions, like: Corpus | None) -> Corpus:
    splits = {"train": [path]} if path.is_file() else _by_split(path)
    table = _beside_images(files := splits.pop("train"))
    label = exports.label_column(table, options.label_column)
    group = stated_column(table, "group_column", options.group_column, label)
    if options.group_column is None:
        others = [name for name in table.columns if name != label]
        group = next(iter(individuals_among(others, table.text)), None)
    train = _part(files, table, label, group, like.train if like else None)
    val, test = (
        _part(splits[s], _beside_images(splits[s]), label, group, train) if s in splits else None
        for s in ("val", "test")
    )
    corpus = Corpus(path.stem, train, val, test, columns=Columns(label, group=group))
    is_bare = train.groups is None and train.files is None and train.ids[0] == "0"
    return in_official_order(corpus) if is_bare else corpus


def read_parquet_images(file: Path) -> tuple[Array, Table]:
    """The images' bytes, and the other columns."""
    with _reading([file]):
        return _spilled([file], _image_column(file)), _beside_images([file])


def _beside_images(files: list[Path]) -> Table:
    with _reading(files):
        others = [field.name for field in pq.read_schema(files[0]) if not _is_image(field)]
        return joined([block for file in files for block in parquet_blocks(file, True, others)])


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
    for shards in splits.values():
        check_shards(shards)
    return splits


def _part(
    files: list[Path], table: Table, label: str, group: str | None, like: Part | None
) -> Part:
    ids, groups = sample_ids(table, group, []), group_names(table, group)
    labels = exports.read_labels(table, exports.label_column(table, label)).astype(str)
    with _reading(files):
        column = _image_column(files[0])
        source = [[stamp(file) for file in files], column]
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
    return replace(part, declared_classes=exports.declared_classes(table, label), groups=groups)


def _is_image(field: pa.Field) -> bool:
    in_struct = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
    return bool(in_struct or pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type))


def _image_column(file: Path) -> str:
    for field in filter(_is_image, schema := pq.read_schema(file)):
        return str(field.name)
    raise InputError(f"{file} has no column of images, only {listing(schema.names)}.")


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
