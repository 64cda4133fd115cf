"""Images in parquet files, as Hugging Face lays them out."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from surefoot.arrays import Array
from surefoot.data.corpus import Corpus, Part, row_ids
from surefoot.data.image_cache import cached_images
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.files.cache import stamp

_SPLIT_WORDS = {
    "train": {"train", "training"},
    "val": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
}
_LABEL_COLUMNS = ("label", "labels", "fine_label")
_UNLABELLED = -1


def parquet_files(folder: Path) -> list[Path]:
    return sorted(path for depth in range(3) for path in folder.glob("*/" * depth + "*.parquet"))


def read_parquet_corpus(path: Path, label_column: str | None) -> Corpus:
    splits = {"train": [path]} if path.is_file() else _by_split(path)
    parts = {split: _part(files, label_column) for split, files in splits.items()}
    train = parts["train"]
    if train is None:
        raise InputError(f"No sample in {splits['train'][0]} has a label. Give labelled data.")
    for split in (split for split, part in parts.items() if part is None):
        warn(f"The {split} split of {path} has no labels, and is left out.")
    return Corpus(path.stem, train, parts.get("val"), parts.get("test"))


def _by_split(folder: Path) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    files = parquet_files(folder)
    for file in files:
        words = set(re.split(r"[^a-z]+", str(file.relative_to(folder)).lower()))
        for split in [split for split, names in _SPLIT_WORDS.items() if words & names][:1]:
            splits.setdefault(split, []).append(file)
    splits = splits or {"train": files}
    if "train" not in splits:
        raise InputError(f"{folder} has no training split. Add files named train-*.parquet.")
    homes = sorted({str(file.parent) for file in splits["train"]})
    if len(homes) > 1:
        raise InputError(f"{folder} holds several data sets: {listing(homes)}. Give one of them.")
    return splits


def _part(files: list[Path], label_column: str | None) -> Part | None:
    try:
        schema = pq.read_schema(files[0])
        image_column = _image_column(schema, files[0])
        label_column = _label_column(schema, label_column, files[0])
        declared = _declared_classes(schema, label_column)
        labels = _labels(files, label_column, declared)
        if labels is None:
            return None
        source = [[stamp(file) for file in files], image_column]
        images, content = cached_images(source, lambda: _decode(files, image_column))
        own_ids = _column(files, "id") if "id" in schema.names else None
    except pa.ArrowException as error:
        raise InputError(
            f"{listing(files, 2)} cannot be read as parquet ({error}). Fetch the files again."
        ) from error
    ids = row_ids(len(labels)) if own_ids is None else np.array(own_ids).astype(str)
    return Part(images, labels, ids, content, declared)


def _column(files: list[Path], name: str) -> list[object]:
    return [v for file in files for v in pq.ParquetFile(file).read([name])[name].to_pylist()]


def _image_column(schema: pa.Schema, file: Path) -> str:
    for field in schema:
        is_image = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
        if is_image or pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type):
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
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[column]["names"]))
    except (KeyError, ValueError, TypeError):
        return ()


def _labels(files: list[Path], column: str, declared: tuple[str, ...]) -> Array | None:
    values = _column(files, column)
    if all(value in (None, _UNLABELLED) for value in values):
        return None
    names: dict[object, str] = dict(enumerate(declared))
    for row, value in enumerate(values):
        if value is None or (declared and value not in names):
            raise InputError(
                f"Row {row} of {listing(files, 2)} has {value} in {column!r}, which is no class. "
                "Label the row or remove it."
            )
    return np.array([names[value] if declared else str(value) for value in values])


def _encoded(files: list[Path], column: str) -> Iterator[tuple[str, bytes]]:
    """Each image's place, for a message, and its bytes."""
    for file in files:
        batches = pq.ParquetFile(file).iter_batches(batch_size=256, columns=[column])
        for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
            yield f"Row {row} of {file}", (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def _decode(files: list[Path], column: str) -> Iterator[Array]:
    grey = all(_open(place, data).mode in ("L", "1") for place, data in _encoded(files, column))
    size = None
    for place, data in _encoded(files, column):
        image = _open(place, data, "L" if grey else "RGB")
        size = size or image.size
        if image.size != size:
            raise InputError(f"{place} has the size {image.size}, the first {size}. Resize them.")
        yield np.asarray(image).reshape(1, image.height, image.width, -1)


def _open(place: str, data: bytes, mode: str | None = None) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data))
        return image.convert(mode) if mode else image
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{place} is no readable image. Replace it or remove it.") from error
