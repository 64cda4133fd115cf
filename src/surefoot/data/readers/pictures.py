"""One image file, whatever its mode, as the picture that a viewer shows."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from surefoot.arrays import Array
from surefoot.data.corpus import Raw
from surefoot.errors import InputError, shown
from surefoot.paths import user_path

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif"),
)
_GREY_MODES = ("1", "L", "LA", "I", "F")
_MOST_PIXELS = 150_000_000
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError)

T = TypeVar("T")


@dataclass(frozen=True)
class Pixels:
    """The encoder that brings images to one shape: height, width and channels."""

    block: ClassVar[int] = 64
    shape: tuple[int, ...]
    resizes_arrays: bool = False

    def encode(self, raw: Raw) -> Array:
        if raw.files is not None:
            return np.stack(list(in_threads(self.decode, raw.files)))
        assert raw.array is not None
        if raw.array.shape[1:] == self.shape or not self.resizes_arrays or raw.array.ndim != 4:
            return raw.array
        return np.stack([self._resize(image) for image in raw.array])

    def decode(self, file: Any) -> Array:
        return self._fit(read_picture(file, at_least=2 * max(self.shape[:2])))

    def _fit(self, picture: Image.Image) -> Array:
        height, width, channels = self.shape
        picture = picture.convert("L" if channels == 1 else "RGB")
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
    _plain(ImageOps.exif_transpose(image)).save(stream, "bmp")
    return stream.getvalue()


def from_array(image: Array) -> Image.Image:
    return _plain(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image))


def read_picture(file: Any, at_least: int) -> Image.Image:
    """Upright, opaque, and 8-bit grey or RGB. A large JPEG is decoded only as far as `at_least`."""
    with _opened(file) as image:
        image.draft(None, (at_least, at_least))
        return _plain(ImageOps.exif_transpose(image))


def read_header(file: Any) -> tuple[int, int, bool]:
    """The upright height and width, and whether the image is grey."""
    with _opened(file) as image:
        is_turned = image.format != "TIFF" and image.getexif().get(0x0112) in (5, 6, 7, 8)
        width, height = image.size[::-1] if is_turned else image.size
        return height, width, image.mode.partition(";")[0] in _GREY_MODES


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """`map`, a few hundred items at a time. Pillow decodes without the interpreter's lock."""
    remaining = iter(items)
    with ThreadPoolExecutor(8) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        while some := list(islice(remaining, 256)):
            yield from pool.map(function, some)


@contextmanager
def _opened(file: Any) -> Iterator[Image.Image]:
    is_path = isinstance(file, str)
    name = shown(Path(file)) if is_path else "An image"
    too_large = f"{name} is gigantic, with more than {_MOST_PIXELS:,} pixels. Shrink or remove it."
    try:
        with Image.open(file if is_path else io.BytesIO(file), formats=_formats()) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise InputError(too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except _DAMAGE as error:
        cause = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{name} is no readable image{cause}. Replace or remove it.") from error


def _formats() -> list[str]:
    """Whatever a file's name says, Pillow would also hand PostScript to another program."""
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _plain(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.nan_to_num(np.asarray(image, np.float32))
        scale = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        return Image.fromarray((values * scale).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
