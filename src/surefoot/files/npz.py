"""NumPy archives, never unpickled."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, listing
from surefoot.files.atomic import replacing
from surefoot.files.formats import check_format
from surefoot.files.limits import check_archive


def read_npz(path: Path, required: Iterable[str] = ()) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        if path.is_file():
            check_format(path)
        raise InputError(f"{path} is not an npz file, or is cut short. Save it with numpy.savez.")
    try:
        check_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save plain arrays of numbers or text with "
            "numpy.savez; arrays of Python objects are never loaded."
        ) from error
    missing = [name for name in required if name not in arrays]
    if missing:
        raise InputError(
            f"{path} has no array named {listing(missing)}; it has {listing(arrays) or 'none'}. "
            "Save it again under those names."
        )
    return arrays


def write_npz(path: Path, **arrays: Array) -> None:
    with replacing(path) as stream:
        np.savez(stream, **arrays)  # type: ignore[arg-type]
