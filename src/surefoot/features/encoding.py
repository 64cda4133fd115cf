"""The step between a dataset as read and the inputs of its network.

All of it happens on first use, so planning a run neither fits an encoder nor fetches a model.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import as_tuples
from surefoot.data.encoder import Effort, Encoder
from surefoot.data.parts import Part
from surefoot.data.raw import Raw
from surefoot.data.readers.pictures import Pixels
from surefoot.data.rows import Rows
from surefoot.data.samples import Samples
from surefoot.features.hub import Pinned, pin
from surefoot.features.table_columns import TableFeatures
from surefoot.features.terms import Terms
from surefoot.features.views import TableViews, TextViews
from surefoot.files.atomic import write_json
from surefoot.files.cache import digest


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
    codes: bool = False
    """Whether it takes `trailing_codes`, as a learner with views does."""
    tokens: bool = False
    """Whether a text's views include its tokens, for fine-tuning."""


class Encoding:
    """A run's encoder, which sees no label and no validation data, and the rows that it encodes."""

    def __init__(self, rows: Rows, wanted: Wanted) -> None:
        self.read = rows
        self._wanted = wanted
        self.versions: Path | None = None
        """A file that holds a pretrained model to one version while a run is unfinished."""

    @cached_property
    def encoder(self) -> Encoder:
        corpus, wanted = self.read.corpus, self._wanted
        if wanted.pretrained:
            from surefoot.features.pretrained import Pretrained

            pinned, frozen = self._pin(wanted.pretrained), wanted.frozen
            texts, scale = corpus.columns.texts, corpus.train.value_range
            pretrained = Pretrained.for_training(
                pinned, frozen, texts, wanted.image_size, scale, wanted.int8
            )
            has_views = wanted.views and texts
            return TextViews(self._terms(), pretrained, wanted.tokens) if has_views else pretrained
        if corpus.kind == "images":
            resizes = wanted.image_size is not None or corpus.train.files is not None
            return Pixels(self._image_shape, resizes, corpus.train.value_range)
        if corpus.kind == "features":
            return Encoder()
        if wanted.terms:
            return self._terms()
        kind = TableViews if wanted.views else TableFeatures
        raw, groups = self._training_rows()
        fitted = kind.fit(raw, corpus.columns, groups)
        return fitted.with_codes() if wanted.views or wanted.codes else fitted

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
        return float(pretrained.seconds) if (pretrained := self.encoder.pretrained_part) else 0.0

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
        return self._encoding.encoder

    @property
    def raw(self) -> Raw:
        return self._source.raw

    @cached_property
    def inputs(self) -> Array:
        return self.encode()

    @cached_property
    def inputs_digest(self) -> str:
        return _key(self.encoder, self._source)

    @property
    def is_encoded(self) -> bool:
        return "inputs" in vars(self)

    def encode(self, effort: Effort | None = None) -> Array:
        if not self.is_encoded:
            effort = effort or Effort(self._encoding._wanted.device)
            vars(self)["inputs"] = encoded(self.encoder, self._source, effort)
        return self.inputs


def encoded(encoder: Encoder, part: Part, effort: Effort) -> Array:
    return encoder.encode_all(part.raw, _key(encoder, part), effort)


def encoder_from_dict(stored: Mapping[str, Any] | None) -> Encoder:
    if stored is None:
        return Encoder()
    if stored["kind"] == "TextViews":
        own: list[Any] = [encoder_from_dict(stored[name]) for name in ("terms", "pretrained")]
        return TextViews(own[0], own[1], stored.get("has_tokens", False))
    settings = as_tuples(stored)
    kinds: dict[str, Any] = {
        kind.__name__: kind for kind in (TableFeatures, TableViews, Terms, Pixels)
    }
    if (name := settings.pop("kind")) == "Pretrained":  # only that one imports torch
        from surefoot.features.pretrained import Pretrained

        kinds[name] = Pretrained
    encoder: Encoder = kinds[name](**settings)
    return encoder


def in_view(samples: Samples, name: str | None) -> Samples:
    """The samples with only those inputs, if their encoder has such a view."""
    if name is None or name not in (part := samples.part).encoder.views:
        return samples
    encoder, inputs = part.encoder.view(name, part.inputs)
    plain = inputs, part.labels, part.ids, digest(part.inputs_digest, name)
    view = Part(*plain, cells=part.cells, tied_groups=part.tied_groups, encoder=encoder)
    return replace(samples, part=view)


def _key(encoder: Encoder, part: Part) -> str:
    return digest(encoder.to_dict(), part.inputs_digest)
