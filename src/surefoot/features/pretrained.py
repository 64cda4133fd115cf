"""The encoder of a pretrained model: its own preprocessing and, if it is frozen, its features."""

import inspect
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import as_tuples
from surefoot.data.encoder import Effort, Encoder
from surefoot.data.raw import Raw, content
from surefoot.data.readers.pictures import ValueRange, from_array, in_threads, opened_picture
from surefoot.errors import InputError, warn
from surefoot.features import sample_cache
from surefoot.features.backbone import Backbone, load
from surefoot.features.hub import Pinned, is_whole
from surefoot.features.int8 import Int8Linear, has_int8_products, round_weights
from surefoot.features.own_steps import MOST_TOKENS, Steps, own_steps
from surefoot.features.products import OneDnnLinear, is_zen4_or_later, with_linear_layers
from surefoot.features.terms import PADDING, random_positions
from surefoot.files.array_cache import cached_array, scratch_array
from surefoot.files.cache import digest

# A CPU is fastest while activations fit its cache; a GPU, with few launches.
_TOKENS_A_PASS = {"cpu": 1024, "cuda": 16384}
_PIXELS_A_PASS = {"cpu": 4 * 224**2, "cuda": 128 * 224**2}
_PROBE_TOLERANCE = 0.01
_FEWEST_TO_TIME = 16


@dataclass
class Pretrained(Encoder):
    name: str
    version: str
    frozen: bool
    columns: tuple[str, ...]
    """Those of text; none for images."""
    image_size: int | None
    value_range: ValueRange = None
    steps: Steps | None = None
    int8: bool = False

    def __post_init__(self) -> None:
        self.device = torch.device("cpu")
        self.seconds = 0.0
        """What the features of `encode_all` took to compute, now or earlier."""
        self._needs_probe = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that needs the model loads it itself."""
        return Pretrained, tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def for_training(
        cls,
        pinned: Pinned,
        frozen: bool,
        columns: tuple[str, ...],
        image_size: int | None,
        value_range: ValueRange,
        int8: bool = False,
    ) -> "Pretrained":
        if columns and not (is_whole(pinned) or (pinned.folder / "modules.json").is_file()):
            warn(
                f"Without a network, the copy of {pinned.name} cannot be checked for missing "
                "files. If it is a sentence encoder, its pooling or prompt may be lost."
            )
        steps = own_steps(pinned, reads_text=bool(columns))
        made = cls(
            pinned.name, pinned.version, frozen, columns, image_size, value_range, steps, int8
        )
        made._needs_probe = True
        return made

    @property
    def block(self) -> int:
        return 512 if self.columns else 64

    @cached_property
    def pinned(self) -> Pinned:
        return Pinned(self.name, self.version, self.steps)

    @cached_property
    def backbone(self) -> Backbone:
        with torch.random.fork_rng(devices=[]):
            backbone = Backbone(self.pinned, reads_text=bool(self.columns)).eval()
        if self.frozen:
            backbone.drop_unread_work()
        if self.int8:
            round_weights(backbone)
        return backbone

    @cached_property
    def _cpu_backbone(self) -> torch.nn.Module:
        backbone = self.backbone.cpu()
        if self.int8 and has_int8_products():
            return with_linear_layers(backbone, Int8Linear)
        return with_linear_layers(backbone, OneDnnLinear) if is_zen4_or_later() else backbone

    @cached_property
    def side(self) -> int:
        return self.image_size or self._own_side

    @cached_property
    def most_tokens(self) -> int:
        positions = getattr(load(self.pinned, "AutoConfig"), "max_position_embeddings", 10**6)
        stated = (self.steps or {}).get("most_tokens", MOST_TOKENS)
        # RoBERTa's positions start at 2.
        return int(min(stated, self._tokenizer.model_max_length, positions - 2))

    def notes_on_cut_texts(self, raw: Raw) -> list[str]:
        if not self.columns:
            return []
        cut, most = 0, self.most_tokens
        for block in raw.blocks(self.block):
            texts = self._prompted(block.texts(self.columns))
            found = self._tokenizer(texts, truncation=True, max_length=most + 1)["input_ids"]
            cut += sum(len(ids) > most for ids in found)
        note = f"{self.name} reads only the first {most} tokens of {cut:,} of {len(raw):,} texts."
        return [note] * bool(cut)

    @property
    def pretrained_part(self) -> "Pretrained":
        return self

    def preprocessing(self) -> dict[str, Any]:
        if self.columns:
            return super().preprocessing() | {"most_tokens": self.most_tokens}
        own = json.loads(self._processor.to_json_string())
        own |= self._image_settings | self._only_resizing
        return super().preprocessing() | {"side": self.side, "processor": own}

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        if self.columns:
            return {"tokens": random_positions(len(self._tokenizer), rows, width)}
        shape = rows, self.side, self.side, 3
        return {"pixels": 255 * np.random.default_rng(rows).random(shape, np.float32)}

    def use_device(self, name: str) -> None:
        best = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(best if name == "auto" else name)

    def load(self) -> torch.nn.Module:
        """The frozen model, on its device and ready to encode."""
        self.probe()
        if self.device.type == "cpu":
            return self._cpu_backbone.cpu()
        return self.backbone.to(self.device)

    def encode(self, raw: Raw) -> Array:
        self.probe()
        if not self.frozen:
            return self.preprocess(raw)
        backbone, inputs = self.load(), self.preprocess(raw)
        batches = list(batches_by_size(inputs, self.device))
        # Features are cached for runs of any precision.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            on_device = (torch.from_numpy(inputs[rows]).to(self.device) for rows in batches)
            features = torch.cat([backbone(batch) for batch in on_device])
        return features.cpu().numpy()[np.concatenate(batches).argsort()]

    def encode_all(self, raw: Raw, key: str, effort: Effort) -> Array:
        if not self.frozen:
            return cached_array("encoded", key, lambda: self._encoded_blocks(raw, effort))[0]

        def computed(blocks: Iterator[Raw]) -> Iterator[tuple[Array, float]]:
            if not effort.workers:
                return (self.timed(effort.device, block) for block in blocks)
            encode = partial(_on_worker, json.dumps(asdict(self)), effort.device)
            return effort.workers.map(encode, map(self._for_sending, blocks))

        features, seconds = self._cache.features(raw, computed, effort.on_block)
        self.seconds += seconds
        return scratch_array(np.array_split(features, 1 + len(features) // self.block))

    def share_to_encode(self, raw: Raw) -> float:
        return self._cache.share_missing(raw)

    @property
    def gains_by_int8(self) -> bool:
        return self.device.type == "cpu" and has_int8_products()

    @property
    def _cache(self) -> sample_cache.SampleCache:
        return sample_cache.SampleCache(digest(asdict(self)), self.columns, self.block)

    def timed(self, device: str, raw: Raw) -> tuple[Array, float]:
        self.use_device(device)
        self.load()
        began = time.perf_counter()
        return self.encode(raw), time.perf_counter() - began

    def seconds_a_row(self, device: str, raw: Raw, within: float) -> float:
        """From as many of these samples as take about `within` seconds, and a few at least."""
        first_pass, count = raw.take(np.arange(min(2, len(raw)))), min(_FEWEST_TO_TIME, len(raw))
        self.timed(device, first_pass)  # which is slow
        seconds = self.timed(device, raw.take(np.arange(count)))[1] / count
        if (more := min(len(raw), int(within / seconds))) > count:
            return self.timed(device, raw.take(np.arange(more)))[1] / more
        return seconds

    def _for_sending(self, raw: Raw) -> Raw:
        """A worker need not see this machine's files."""
        self.probe()
        if raw.files is None:
            return raw
        return Raw(files=np.array([*map(content, raw.files)], object))

    def preprocess(self, raw: Raw) -> Array:
        """Token ids or pixels, as `Backbone` takes them."""
        if self.columns:
            return self._tokens(raw.texts(self.columns))
        settings = self._image_settings  # before any thread needs the processor
        if raw.files is None:
            return np.stack([self._pixels(from_array(x), settings) for x in _as_bytes(raw.array)])

        def decoded(file: Any) -> Array:
            with opened_picture(file, 2 * self.side, self.value_range) as picture:
                return self._pixels(picture, settings)

        return np.stack(list(in_threads(decoded, raw.files)))

    def probe(self) -> None:
        """Our way to the features must give what Transformers' own preprocessing gives."""
        if not self._needs_probe:
            return
        self._needs_probe, backbone = False, self.backbone.cpu()
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.random.fork_rng([]):
            ours, theirs = (
                self._probe_text(backbone) if self.columns else self._probe_image(backbone)
            )
        if not self.frozen:
            del self.backbone  # the network has a copy of its own
        difference = float((ours - theirs).norm() / theirs.norm())
        if not difference < _PROBE_TOLERANCE:
            raise InputError(
                f"`model`: on a probe, Surefoot's features of {self.name} differ by "
                f"{difference:.1%} from those of its own pipeline in Transformers, so it needs "
                "steps that Surefoot does not know. Give another model."
            )

    def _check_tokenizer(self) -> None:
        """Without its files, Transformers makes a tokenizer that knows no word."""
        needed = [*self._tokenizer.vocab_files_names.values()]
        if needed and not any(
            (self.pinned.folder / n).is_file() for n in (*needed, "tokenizer.json")
        ):
            raise InputError(
                f"`model`: {self.name} has no tokenizer files, such as {needed[0]}. Save the "
                "tokenizer into that folder with save_pretrained, or give another model."
            )

    def _probe_text(self, backbone: Backbone) -> tuple[torch.Tensor, torch.Tensor]:
        self._check_tokenizer()
        # Beside a longer text, ours is padded.
        texts = ["Where is my card?", "Where is my new card, please? It was due on the 3rd of May."]
        ours = backbone(torch.from_numpy(self._tokens(texts)))[:1]
        own = self._tokenizer(self._prompted(texts[:1]), return_tensors="pt")
        takes = inspect.signature(backbone.model.forward).parameters
        states = backbone.model(**{n: v for n, v in own.items() if n in takes}).last_hidden_state
        return ours, backbone.of_states(states, torch.ones(states.shape[:2], dtype=torch.bool))

    def _probe_image(self, backbone: Backbone) -> tuple[torch.Tensor, torch.Tensor]:
        coarse = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
        picture = Image.fromarray(coarse).resize((256, 256))
        ours = backbone(torch.from_numpy(self._processed(picture)[None]))
        own = self._processor(picture, return_tensors="pt")["pixel_values"].float()
        return ours, backbone.of_output(backbone.model(pixel_values=own, **backbone.any_size))

    def _prompted(self, texts: list[str]) -> list[str]:
        steps = self.steps or {}
        texts = [steps.get("prompt", "") + text for text in texts]
        return [text.lower() for text in texts] if steps.get("lower_case") else texts

    @property
    def _only_resizing(self) -> dict[str, bool]:
        """The processor's steps that the backbone takes over."""
        names = ("do_rescale", "do_normalize", *(self.steps or ()))
        return dict.fromkeys(names, False)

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
        texts = self._prompted(texts)
        found = self._tokenizer(texts, truncation=True, max_length=self.most_tokens)["input_ids"]
        for row, ids in enumerate(found):
            tokens[row, : len(ids)] = ids
        return tokens

    def _pixels(self, picture: Image.Image, settings: dict[str, Any]) -> Array:
        # A processor that crops nothing leaves images of different shapes.
        pixels = self._processed(picture, **settings)
        return np.asarray(Image.fromarray(pixels).resize((self.side, self.side)))

    def _processed(self, picture: Image.Image, **settings: Any) -> Array:
        output = self._processor(picture.convert("RGB"), **self._only_resizing, **settings)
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


def batches_by_size(inputs: Array, device: torch.device) -> Iterator[Integers]:
    """Texts of like length go together, the longest first, so that few tokens are padding."""
    sizes, budgets = np.full(len(inputs), inputs.shape[1] ** 2), _PIXELS_A_PASS
    if inputs.ndim == 2:
        sizes, budgets = (inputs != PADDING).sum(axis=1).clip(1), _TOKENS_A_PASS
    rest = np.argsort(-sizes, kind="stable")
    while len(rest):
        count = budgets["cpu" if device.type == "cpu" else "cuda"] // sizes[rest[0]]
        batch, rest = np.split(rest, [max(1, count)])
        yield batch


def _on_worker(settings: str, device: str, raw: Raw) -> tuple[Array, float]:
    return _workers_encoder(settings).timed(device, raw)


@lru_cache(1)
def _workers_encoder(settings: str) -> Pretrained:
    return Pretrained(**as_tuples(json.loads(settings)))


def _as_bytes(images: Array | None) -> Array:
    if images is None or images.ndim != 4 or images.dtype != np.uint8 or images.shape[3] > 4:
        raise InputError(
            "A pretrained model takes images with whole values from 0 to 255, and normalizes them "
            "itself. Give them so."
        )
    return images
