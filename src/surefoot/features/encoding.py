"""The step between a dataset as read and the inputs of its network.

All of it happens on first use, so planning a run neither fits an encoder nor fetches a model.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import as_tuples
from surefoot.data.parts import Part, Raw
from surefoot.data.readers.pictures import Pixels
from surefoot.data.rows import Rows
from surefoot.data.samples import Samples
from surefoot.features.hub import Pinned, pin
from surefoot.features.table_columns import TableFeatures
from surefoot.features.terms import Terms
from surefoot.features.views import TableViews, TextViews
from surefoot.files.array_cache import cached_array, scratch_array
from surefoot.files.atomic import write_json
from surefoot.files.cache import cache_folder, digest

if TYPE_CHECKING:
    from surefoot.features.pretrained import Pretrained


_FITTED = (TableFeatures, TableViews, Terms)


class Encoder(Protocol):
    """From samples as read to a network's inputs. It is a dataclass whose fields are plain JSON."""

    @property
    def block(self) -> int:
        """How many samples to encode at once."""

    def encode(self, raw: Raw) -> Array: ...


@dataclass(frozen=True)
class Wanted:
    """The kind of inputs that a learner takes."""

    pretrained: str | None
    frozen: bool = True
    """Whether that model's features are wanted, or only its preprocessing."""
    terms: bool = False
    """For text: the positions of its terms, in place of a table's flags."""
    views: bool = False
    """For a table, its values beside its ramps. For text, its terms beside pretrained features."""
    image_size: int | None = None
    device: str = "auto"
    int8: bool = False


class Encoding:
    """A run's encoder, which sees no label and no validation data, and the rows that it encodes."""

    def __init__(self, rows: Rows, wanted: Wanted) -> None:
        self.read = rows
        self._wanted = wanted
        self.versions: Path | None = None
        """A file that holds a pretrained model to one version while a run is unfinished."""

    @cached_property
    def encoder(self) -> Encoder | None:
        """None for rows of features, which go in as they are."""
        corpus, wanted = self.read.corpus, self._wanted
        if wanted.pretrained:
            from surefoot.features.pretrained import Pretrained

            pinned, frozen = self._pin(wanted.pretrained), wanted.frozen
            texts, scale = corpus.columns.texts, corpus.train.value_range
            pretrained = Pretrained.for_training(
                pinned, frozen, texts, wanted.image_size, scale, wanted.int8
            )
            return TextViews(self._terms(), pretrained) if wanted.views and texts else pretrained
        if corpus.kind == "images":
            resizes = wanted.image_size is not None or corpus.train.files is not None
            return Pixels(self._image_shape, resizes, corpus.train.value_range)
        if corpus.kind == "features":
            return None
        if wanted.terms:
            return self._terms()
        kind = TableViews if wanted.views else TableFeatures
        raw, groups = self._training_rows()
        return kind.fit(raw, corpus.columns, groups)

    def _terms(self) -> Terms:
        raw, groups = self._training_rows()
        return Terms.fit(raw, self.read.corpus.columns.texts, groups)

    def _training_rows(self) -> tuple[Raw, Array | None]:
        """With those that checks drop, so that no check changes the inputs."""
        read, ties = self.read, self.read.part.tied_groups
        rows = np.flatnonzero(read.in_use & ~read.is_dropped_by_file & ~read.validation.is_held)
        return read.part.raw.take(rows), None if ties is None else ties[rows]

    @cached_property
    def rows(self) -> Rows:
        """The same rows, in parts that hold encoded inputs. The corpus stays as it was read."""
        read, corpus = self.read, self.read.corpus
        is_ready = corpus.kind == "features" or (
            corpus.kind == "images" and self._image_shape == corpus.train.inputs.shape[1:]
        )
        if is_ready and not self._wanted.pretrained:
            return read
        test = read.test and replace(read.test, part=EncodedPart(read.test.part, self))
        return replace(read, part=EncodedPart(read.part, self), test=test)

    @property
    def feature_seconds(self) -> float:
        """What a frozen model's features of all splits took to compute, in this run or earlier."""
        seconds = 0.0
        if pretrained := as_pretrained(getattr(self.encoder, "pretrained", self.encoder)):
            for part in filter(None, (self.read.part, self.read.corpus.test)):
                with suppress(OSError, ValueError):  # a fine-tuned model has none
                    seconds += float(_seconds_file(pretrained, part).read_text())
        return seconds

    def _pin(self, name: str) -> Pinned:
        if self.versions and self.versions.is_file():
            return Pinned(**json.loads(self.versions.read_bytes()))
        pinned = pin(name)
        # A folder is held by its content, which is part of the run's key.
        if self.versions and not Path(name).is_absolute():
            write_json(self.versions, asdict(pinned))
        return pinned

    @property
    def _image_shape(self) -> tuple[int, ...]:
        shape, side = self.read.corpus.train.inputs.shape[1:], self._wanted.image_size
        return (side, side, shape[2]) if side else shape


class EncodedPart(Part):
    """A part whose inputs are encoded when they are first asked for."""

    _LAZY: ClassVar = ("inputs", "inputs_digest", "encoder")

    def __init__(self, source: Part, encoding: Encoding) -> None:
        kept = {f.name: getattr(source, f.name) for f in fields(Part) if f.name not in self._LAZY}
        vars(self).update(kept)
        self._source = source
        self._encoding = encoding

    def __repr__(self) -> str:
        return f"<EncodedPart of {len(self.labels):,} samples>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the encoded inputs, and not the data that they were made from."""
        plain = (np.asarray(self.inputs), self.labels, self.ids, self.inputs_digest)
        return partial(Part, encoder=self.encoder, tied_groups=self.tied_groups), plain

    @property
    def encoder(self) -> Encoder:
        assert self._encoding.encoder is not None
        return self._encoding.encoder

    @cached_property
    def inputs(self) -> Array:
        return self.encode()

    @cached_property
    def inputs_digest(self) -> str:
        return _key(self.encoder, self._source)

    @property
    def is_encoded(self) -> bool:
        return "inputs" in vars(self)

    def encode(self, on_block: Callable[[], None] | None = None) -> Array:
        if not self.is_encoded:
            device = self._encoding._wanted.device
            vars(self)["inputs"] = encoded(self.encoder, self._source, device, on_block)
        return self.inputs


def encoded(
    encoder: Encoder, part: Part, device: str, on_block: Callable[[], None] | None = None
) -> Array:
    """What depends on no split is kept in the cache, for every other run on that data."""

    def blocks() -> Iterator[Array]:
        if (pretrained := as_pretrained(encoder)) and pretrained.frozen:
            from surefoot.features.sample_cache import features_of

            features, seconds = features_of(
                pretrained, part.raw, device, on_block or (lambda: None)
            )
            write_json(_seconds_file(encoder, part), seconds)
            yield from np.array_split(features, 1 + len(features) // encoder.block)
            return
        for block in part.raw.blocks(encoder.block):
            yield encoder.encode(block)
            if on_block:
                on_block()

    if isinstance(encoder, TextViews):
        features = encoded(encoder.pretrained, part, device, on_block)
        rows = np.array_split(np.arange(len(features)), 1 + len(features) // encoder.block)
        return scratch_array(encoder.encode(part.raw.take(some), features[some]) for some in rows)
    if isinstance(encoder, _FITTED):
        return scratch_array(blocks())
    return cached_array("encoded", _key(encoder, part), blocks)[0]


def encoder_to_dict(encoder: Any) -> dict[str, Any] | None:
    if encoder is None:
        return None
    if isinstance(encoder, TextViews):
        return {"kind": "TextViews"} | {n: encoder_to_dict(own) for n, own in vars(encoder).items()}
    # Without the settings that are seldom used, inputs in the cache keep their keys.
    seldom = ("value_range", "steps", "int8")
    settings = {name: v for name, v in asdict(encoder).items() if v or name not in seldom}
    return {"kind": type(encoder).__name__, **settings}


def encoder_from_dict(stored: Mapping[str, Any] | None) -> Encoder | None:
    if stored is None:
        return None
    if stored["kind"] == "TextViews":
        own: list[Any] = [encoder_from_dict(stored[name]) for name in ("terms", "pretrained")]
        return TextViews(*own)
    settings = as_tuples(stored)
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (*_FITTED, Pixels)}
    if (name := settings.pop("kind")) == "Pretrained":  # only that one imports torch
        from surefoot.features.pretrained import Pretrained

        kinds[name] = Pretrained
    encoder: Encoder = kinds[name](**settings)
    return encoder


def in_view(samples: Samples, name: str | None) -> Samples:
    """The samples with only those inputs, if their encoder has such a view."""
    encoder, part = samples.part.encoder, samples.part
    if not (isinstance(encoder, TableViews | TextViews) and name in encoder.views):
        return samples
    inputs = part.inputs[:, encoder.views[name]]
    if isinstance(encoder, TextViews):
        is_terms = name == "terms"
        inputs, encoder = (
            (inputs.astype(np.int32), encoder.terms) if is_terms else (inputs, encoder.pretrained)
        )
    plain = inputs, part.labels, part.ids, digest(part.inputs_digest, name)
    view = Part(*plain, cells=part.cells, tied_groups=part.tied_groups, encoder=encoder)
    return replace(samples, part=view)


def as_pretrained(encoder: Any) -> "Pretrained | None":
    """The encoder if it is a pretrained model's. Unlike isinstance, this imports no torch."""
    return encoder if type(encoder).__name__ == "Pretrained" else None


def _key(encoder: Encoder, part: Part) -> str:
    return digest(encoder_to_dict(encoder), part.inputs_digest)


def _seconds_file(encoder: Encoder, part: Part) -> Path:
    return cache_folder("encoded") / f"{_key(encoder, part)}.seconds"
