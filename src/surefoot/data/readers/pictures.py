"""One image file, whatever its mode, as the picture that a viewer shows."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from surefoot.arrays import Array
from surefoot.data.encoder import Effort, Encoder
from surefoot.data.raw import Raw
from surefoot.errors import InputError, is_of_machine, shown
from surefoot.files.array_cache import cached_array
from surefoot.paths import user_path
from surefoot.workers import cores_allowed

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif"),
)
_GREY_MODES = ("1", "L", "LA", "I", "F")
_MOST_PIXELS = 150_000_000
_MOST_PIXELS_SIDE_BY_SIDE, _MOST_THREADS = 16_000_000, 8
"""Larger images are decoded one at a time, which bounds the memory."""
_ONE_LARGE_IMAGE = threading.Lock()
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError)

T = TypeVar("T")
ValueRange: TypeAlias = tuple[float, float] | None
"""The values of a deep image that are black and white. None is the whole range of its type."""


@dataclass(frozen=True)
class Pixels(Encoder):
    """The encoder that brings images to one shape: height, width and channels."""

    block = 64
    shape: tuple[int, ...]
    resizes_arrays: bool = False
    value_range: ValueRange = None

    def encode(self, raw: Raw) -> Array:
        if raw.files is not None:
            return np.stack(list(in_threads(self.decode, raw.files)))
        assert raw.array is not None
        if raw.array.shape[1:] == self.shape or not self.resizes_arrays or raw.array.ndim != 4:
            return raw.array
        return np.stack([self._resize(image) for image in raw.array])

    def encode_all(self, raw: Raw, key: str, effort: Effort) -> Array:
        return cached_array("encoded", key, lambda: self._encoded_blocks(raw, effort))[0]

    def decode(self, file: Any) -> Array:
        with opened_picture(file, 2 * max(self.shape[:2]), self.value_range) as picture:
            return self._fit(picture)

    def _fit(self, picture: Image.Image) -> Array:
        height, width, channels = self.shape
        picture = _in_mode(picture, "L" if channels == 1 else "RGB")
        picture = picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
        return np.asarray(picture).reshape(height, width, -1)

    def _resize(self, image: Array) -> Array:
        if image.dtype == np.uint8 and {image.shape[2], self.shape[2]} <= {1, 3}:
            return self._fit(from_array(image))
        size = self.shape[1], self.shape[0]
        planes = map(Image.fromarray, image.transpose(2, 0, 1))
        return np.stack([np.asarray(plane.resize(size)) for plane in planes], axis=2)


def is_picture(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def as_file(image: Any) -> Any:
    """A path or a Pillow image, in the form that the readers here take."""
    if not isinstance(image, Image.Image):
        return str(user_path(str(image)))
    stream = io.BytesIO()
    image = ImageOps.exif_transpose(image)
    image.save(stream, "tiff") if _is_deep(image) else _plain(image).save(stream, "bmp")
    return stream.getvalue()


def from_array(image: Array) -> Image.Image:
    return _plain(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image))


@contextmanager
def opened_picture(file: Any, at_least: int, value_range: ValueRange) -> Iterator[Image.Image]:
    """Upright, opaque, and 8-bit grey or RGB. A large JPEG is decoded only as far as `at_least`.

    Shrink the picture within the block, during which other large images wait.
    """
    with _opened(file, at_least) as image:
        scale = value_range if _is_deep(image) else None
        ImageOps.exif_transpose(image, in_place=True)
        yield _plain(image, scale)


def read_picture(file: Any, at_least: int, value_range: ValueRange = None) -> Image.Image:
    with opened_picture(file, at_least, value_range) as picture:
        return picture.copy()


def read_header(file: Any) -> Array:
    """The upright height and width and whether it is grey; then, of a deep image, its lowest and
    highest value and whether they are floats, and of any other NaN.
    """
    with _opened(file) as image:
        extremes = [np.nan] * 3
        if _is_deep(image):
            values = _deep_values(image)
            extremes = [values.min(), values.max(), image.mode == "F"]
        is_turned = image.format != "TIFF" and image.getexif().get(0x0112) in (5, 6, 7, 8)
        width, height = image.size[::-1] if is_turned else image.size
        is_grey = image.mode.partition(";")[0] in _GREY_MODES
        return np.array([height, width, is_grey, *extremes], np.float64)


def common_range(headers: Array) -> ValueRange:
    """One scale for a set's deep images, which often fill only 10 or 12 of their 16 bits."""
    deep = headers[~np.isnan(headers[:, 3]), 3:6]
    if not len(deep) or np.ptp(deep[:, 2]):  # floats and whole numbers share no scale
        return None
    # A hot pixel in one image must not darken all the others.
    peaks = np.abs(deep[:, :2]).max(axis=1)
    deep = deep[peaks <= (16 * np.quantile(peaks, 0.9, method="lower") or np.inf)]
    low, high = float(deep[:, 0].min()), float(deep[:, 1].max())
    if high > low > 0.9 * high:  # a narrow band far above 0, as from a thermal camera
        return low, high
    low = min(0.0, low)
    if deep[:, 2].any():
        is_usual = 0.1 < high <= 1 or (64 < high <= 255 and deep[:, 1].min() > 1)
    else:
        is_usual = 2**14 <= high < 2**16
        high = 2.0 ** int(high).bit_length() - 1 if low == 0 else high
    return None if (is_usual and low >= -high / 100) or high <= low else (low, high)


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`map`, a few hundred items at a time. Pillow decodes without the interpreter's lock."""
    remaining, threads = iter(items), min(cores_allowed(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        while some := list(islice(remaining, 256)):
            yield from pool.map(function, some)


@contextmanager
def _opened(file: Any, at_least: int | None = None) -> Iterator[Image.Image]:
    is_path = isinstance(file, str)
    name = shown(Path(file)) if is_path else "An image"
    too_large = f"{name} is gigantic, with more than {_MOST_PIXELS:,} pixels. Shrink or remove it."
    try:
        with Image.open(file if is_path else io.BytesIO(file), formats=_formats()) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise InputError(too_large)
            if at_least:
                image.draft(None, (at_least, at_least))
            is_large = image.width * image.height > _MOST_PIXELS_SIDE_BY_SIDE
            with _ONE_LARGE_IMAGE if is_large else nullcontext(), closing(image):
                yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except _DAMAGE as error:
        if is_of_machine(error):
            raise
        cause = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{name} is no readable image{cause}. Replace or remove it.") from error


def _formats() -> list[str]:
    """Whatever a file's name says, Pillow would also hand PostScript to another program."""
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _is_deep(image: Image.Image) -> bool:
    """Of more than 8 bits a channel. Ask before the image is loaded."""
    stored = "".join(str(tile[3]) for tile in getattr(image, "tile", ())[:1])
    return image.mode.startswith(("I", "F")) or (image.mode == "RGB" and "RGB;16" in stored)


def _deep_values(image: Image.Image) -> Array:
    # Of 16 bits in colour, Pillow keeps the upper 8.
    values = np.asarray(image, np.float32) * (257 if image.mode == "RGB" else 1)
    is_gap = np.isin(values, (-9999, -32768)) | (values < -1e30)  # how rasters mark "no data"
    return np.nan_to_num(np.where(is_gap, 0, values), posinf=0)


def _plain(image: Image.Image, value_range: ValueRange = None) -> Image.Image:
    if value_range or image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = _deep_values(image)
        usual = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        low, high = value_range or (0, usual)
        scaled = (values - low) * (255 / (high - low))
        return Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return _in_mode(image, "L" if image.mode in ("1", "L") else "RGB")


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """`convert` would copy an image that is in that mode already."""
    return image if image.mode == mode else image.convert(mode)
