"""Images in files: a folder a class, or wherever a table's paths lead."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import LARGEST_SMALL_IMAGE, Corpus, split_of
from surefoot.data.parts import Part
from surefoot.data.raw import Raw
from surefoot.data.readers.pictures import Pixels, common_range, in_threads, is_picture, read_header
from surefoot.errors import InputError, listing, shown
from surefoot.files.array_cache import cached_array
from surefoot.files.cache import DIGEST_LENGTH, digest, stamp

_PHOTO_SIDE = 64
_CLUTTER = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _is_visible(path.name))


def files_below(folder: Path) -> Iterator[str]:
    """In a fixed order. Links are followed, unless they lead in a circle."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        above = {here, *here.parents, *(path.resolve() for path in Path(parent).parents)}
        folders[:] = sorted(
            name for name in folders if _is_visible(name) and (here / name).resolve() not in above
        )
        yield from (f"{parent}{os.sep}{name}" for name in sorted(names) if _is_visible(name))


def holds_pictures(folder: Path) -> bool:
    return any(map(is_picture, files_below(folder)))


def ids_within(folder: Path, files: list[str]) -> Array:
    return np.array([as_text(file[len(str(folder)) + 1 :].replace(os.sep, "/")) for file in files])


def as_text(name: str) -> str:
    """A file's name, with an escape such as \\xe9 for each byte that is not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def read_image_folder(folder: Path, like: Corpus | None, may_lack_labels: bool = False) -> Corpus:
    """`like` is the training data, where this is validation or test data."""
    notes: list[str] = []
    parts: dict[str, Part] = {}
    reference = like.train if like else None
    for split, home in _split_folders(folder, notes).items():
        classes = [path for path in entries(home) if path.is_dir()]
        if not classes and split != "train":
            notes.append(f"{shown(home)} has no folder a class, so no labels. It is left out.")
            continue
        files, labels = _labelled_files(home, classes, notes, may_lack_labels)
        parts[split] = image_part(files, np.array(labels), ids_within(folder, files), reference)
        reference = reference or parts[split]
    train, val, test = parts["train"], parts.get("val"), parts.get("test")
    return Corpus(as_text(folder.name), train, val, test, notes=tuple(map(as_text, notes)))


def image_part(files: list[str], labels: Array, ids: Array, like: Part | None) -> Part:
    for file in files:
        if not Path(file).is_file():
            raise InputError(f"There is no image at {shown(Path(file))}. Correct or remove it.")
    source = digest([stamp(Path(file)) for file in files])
    return part_from_files(np.array(files, object), source, labels, ids, like)


def part_from_files(
    files: Array, source: object, labels: Array, ids: Array, like: Part | None
) -> Part:
    """Small images of one size stay as they are. Others become squares, and keep their files."""
    headers, _ = cached_array("headers", [source, "with ranges"], lambda: _headers(files))
    identifying = np.column_stack([headers[:, :3].astype(np.int64), headers[:, 6].view(np.int64)])
    content = hashlib.sha256(identifying.tobytes()).hexdigest()[:DIGEST_LENGTH]
    value_range = like.value_range if like else common_range(headers)
    heights, widths, grey = headers[:, :3].T
    side = int(np.median(np.minimum(heights, widths)))
    if like is not None and like.inputs.ndim == 4:
        shape = like.inputs.shape[1:]
    elif np.ptp(heights) == np.ptp(widths) == 0 and side <= LARGEST_SMALL_IMAGE:
        shape = (int(heights[0]), int(widths[0]), 1 if grey.all() else 3)
    else:
        shape = (*[min(side, _PHOTO_SIDE)] * 2, 1 if grey.all() else 3)
    encoder, content = Pixels(shape, False, value_range), digest(content, shape, *value_range or ())
    raw = Raw(files=files)
    pixels, _ = cached_array(
        "images", content, lambda: map(encoder.encode, raw.blocks(encoder.block))
    )
    return Part(
        pixels, labels, ids, content, files=files, original_side=side, value_range=value_range
    )


def _headers(files: Array) -> Iterator[Array]:
    """A row an image: its `read_header`, and the bits of a hash of its file."""

    def header(file: Any) -> Array | str:
        try:
            found = read_header(file)
        except InputError as error:
            return str(error)
        hashed = hashlib.sha256(Path(file).read_bytes() if isinstance(file, str) else file)
        return np.append(found, np.int64(int.from_bytes(hashed.digest()[:7])).view(np.float64))[
            None
        ]

    faults = []
    for row in in_threads(header, files):
        if isinstance(row, str):
            faults.append(row)
        else:
            yield row
    if faults:
        more = [f"So it is with {len(faults) - 20:,} more."] if len(faults) > 20 else []
        raise InputError("\n".join([*faults[:20], *more]))


def _split_folders(folder: Path, notes: list[str]) -> dict[str, Path]:
    folders = [path for path in entries(folder) if path.is_dir()]
    named = {split: path for path in folders if (split := split_of(path.name, whole=True))}
    # A folder called train that holds only images is a class, as among bus, car and train.
    if "train" not in named or not any(path.is_dir() for path in entries(named["train"])):
        if "train" in named and len(named) == len(folders):
            raise InputError(
                f"{shown(named['train'])} has no folder a class. Sort its images into one for "
                "each class, or give a table of paths and labels."
            )
        return {"train": folder}
    others = [path.name for path in folders if path not in named.values()]
    if others:
        notes.append(f"Beside the splits in {shown(folder)}, {listing(others)} is left out.")
    return {"train": named["train"], **named}


def _labelled_files(
    home: Path, classes: list[Path], notes: list[str], may_lack_labels: bool
) -> tuple[list[str], list[str]]:
    loose = [path.name for path in entries(home) if path.is_file() and is_picture(path.name)]
    if loose and not may_lack_labels:
        raise InputError(
            f"{shown(home)} holds images outside any class's folder, so they have no label: "
            f"{listing(loose, 3)}. Move each into a folder named after its class, or give a table "
            "of paths and labels. To start without labels, give `classes` or `label_column=none`."
        )
    files, labels, others = [str(home / name) for name in loose], [""] * len(loose), []
    for folder in classes:
        found = list(files_below(folder))
        pictures = list(filter(is_picture, found))
        if not pictures:
            raise InputError(
                f"The class folder {shown(folder)} holds no JPEG, PNG or other image that Surefoot "
                "reads. Add some, or remove the folder."
            )
        others += [shown(Path(file)) for file in found if not is_picture(file)]
        files += pictures
        labels += [as_text(folder.name)] * len(pictures)
    if others:
        notes.append(f"Files that are not named as images are left out: {listing(others, 3)}.")
    return files, labels


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _CLUTTER
