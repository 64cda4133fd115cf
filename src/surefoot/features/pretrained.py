"""The encoder of a pretrained model: its own preprocessing and, if it is frozen, its features."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from surefoot.arrays import Array
from surefoot.data.corpus import Raw
from surefoot.data.readers.pictures import ValueRange, from_array, in_threads, read_picture
from surefoot.errors import InputError
from surefoot.features.backbone import Backbone, load
from surefoot.features.hub import Pinned
from surefoot.features.terms import PADDING

_MOST_TOKENS = 256
_TOKENS_A_PASS = 2048
_IMAGES_A_PASS = 16


@dataclass
class Pretrained:
    name: str
    version: str
    frozen: bool
    columns: tuple[str, ...]
    """Those of text; none for images."""
    image_size: int | None
    value_range: ValueRange = None

    def __post_init__(self) -> None:
        self.device = torch.device("cpu")

    @property
    def block(self) -> int:
        return 512 if self.columns else 64

    @cached_property
    def pinned(self) -> Pinned:
        return Pinned(self.name, self.version)

    @cached_property
    def backbone(self) -> Backbone:
        with torch.random.fork_rng(devices=[]):
            return Backbone(self.pinned, reads_text=bool(self.columns)).eval()

    @cached_property
    def side(self) -> int:
        return self.image_size or self._own_side

    @cached_property
    def most_tokens(self) -> int:
        positions = getattr(load(self.pinned, "AutoConfig"), "max_position_embeddings", 10**6)
        # RoBERTa's positions start at 2.
        return int(min(_MOST_TOKENS, self._tokenizer.model_max_length, positions - 2))

    @property
    def known_tokens(self) -> int:
        return len(self._tokenizer)

    def describe(self) -> dict[str, Any]:
        """What another program needs to prepare samples as `preprocess` does."""
        if self.columns:
            return {"most_tokens": self.most_tokens}
        own = json.loads(self._processor.to_json_string())
        done_inside = {"do_rescale": False, "do_normalize": False}
        return {"side": self.side, "processor": own | self._image_settings | done_inside}

    def use_device(self, name: str) -> None:
        best = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(best if name == "auto" else name)

    def encode(self, raw: Raw) -> Array:
        if not self.frozen:
            return self.preprocess(raw)
        backbone, inputs = self.backbone.to(self.device), self.preprocess(raw)
        order, size = np.arange(len(inputs)), _IMAGES_A_PASS
        if self.columns:
            # Texts of like length go together, so that little work is spent on padding.
            lengths = (inputs != PADDING).sum(axis=1)
            order, size = lengths.argsort(), max(8, _TOKENS_A_PASS // int(lengths.max() + 1))
        size *= 1 if self.device.type == "cpu" else 8
        # Features are cached for runs of any precision.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            batches = torch.from_numpy(inputs[order]).to(self.device).split(size)
            features = torch.cat([backbone(batch) for batch in batches])
        return features.cpu().numpy()[order.argsort()]

    def preprocess(self, raw: Raw) -> Array:
        """Token ids or pixels, as `Backbone` takes them."""
        if self.columns:
            return self._tokens(raw.texts(self.columns))
        at_least = 2 * self.side
        if raw.files is not None:
            pictures = in_threads(
                lambda file: read_picture(file, at_least, self.value_range), raw.files
            )
        else:
            pictures = map(from_array, _as_bytes(raw.array))
        return np.stack([self._pixels(picture) for picture in pictures])

    @cached_property
    def _image_settings(self) -> dict[str, Any]:
        """The processor's sizes, scaled to `image_size`."""
        ratio = self.side / self._own_side
        sizes = {name: getattr(self._processor, name, None) for name in ("size", "crop_size")}
        return {
            name: {key: round(value * ratio) for key, value in dict(size).items() if value}
            for name, size in sizes.items()
            if size
        }

    def _tokens(self, texts: list[str]) -> Array:
        tokens = np.full((len(texts), self.most_tokens), PADDING, np.int32)
        found = self._tokenizer(texts, truncation=True, max_length=self.most_tokens)["input_ids"]
        for row, ids in enumerate(found):
            tokens[row, : len(ids)] = ids
        return tokens

    def _pixels(self, picture: Image.Image) -> Array:
        # A processor that crops nothing leaves images of different shapes.
        pixels = self._processed(picture, **self._image_settings)
        return np.asarray(Image.fromarray(pixels).resize((self.side, self.side)))

    def _processed(self, picture: Image.Image, **settings: Any) -> Array:
        output = self._processor(
            picture.convert("RGB"), do_rescale=False, do_normalize=False, **settings
        )
        return np.asarray(output["pixel_values"][0]).transpose(1, 2, 0).astype(np.uint8)

    @cached_property
    def _own_side(self) -> int:
        return int(self._processed(Image.new("RGB", (256, 256))).shape[0])

    @cached_property
    def _processor(self) -> Any:
        return load(self.pinned, "AutoImageProcessor", backend="pil")

    @cached_property
    def _tokenizer(self) -> Any:
        return load(self.pinned, "AutoTokenizer")


def _as_bytes(images: Array | None) -> Array:
    if images is None or images.ndim != 4 or images.dtype != np.uint8 or images.shape[3] > 4:
        raise InputError(
            "A pretrained model takes images with whole values from 0 to 255, and normalizes them "
            "itself. Give them so."
        )
    return images
