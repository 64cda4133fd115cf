"""The one way to predict: read samples, encode them, and run a model, natively or through ONNX."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.stage import Stage
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.data.readers.new_samples import Block, Reader
from surefoot.errors import InputError, listing, warn
from surefoot.features.table_columns import StrangeCells
from surefoot.files.frames import index_of
from surefoot.showing import Shown

if TYPE_CHECKING:
    import pandas

    from surefoot.reports.document import Report

Columns: TypeAlias = dict[str, Array]
"""Arrays by name, each with an entry a row."""


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Shown):
    reader: Reader
    encoder: Encoder

    @property
    def classes(self) -> list[str]:
        """The class of each column of `predict`'s answer."""
        return self.reader.classes

    def __repr__(self) -> str:
        inputs = listing(self.reader.columns.inputs, 3) or self.reader.kind
        return f"<{type(self).__name__} from {inputs} to {listing(self.classes, 3)}>"

    def _report(self) -> "Report":
        from surefoot.reports.model_report import model_report

        return model_report(self.reader)

    def predict(self, samples: Any) -> Floats:
        """Calibrated probabilities for samples like those trained on.

        Parameters
        ----------
        samples
            An array, a DataFrame, or a list of dicts, texts, paths or Pillow images; or the path of
            a table, an image or a folder of images.

        Returns
        -------
        ndarray
            Samples × classes, in the order of `classes`.

        Examples
        --------
        >>> run = surefoot.train("digits", model="linear", progress=False)
        >>> blank_images = [[[0] * 8] * 8] * 3
        >>> surefoot.load(run).predict(blank_images).shape
        (3, 10)
        """
        return np.concatenate([own["probabilities"] for _, own in self.blocks(samples)])

    def outputs(self, inputs: Array) -> Columns:
        """For encoded samples: their `probabilities`, and their `logits` before any stage."""
        raise NotImplementedError

    def encoded(self, raw: Raw) -> Array:
        """As far as the model will read them."""
        return self.encoder.encode(raw)

    def doubt_scale(self, inputs: Array) -> None:
        """Warn if encoded samples seem to be in another unit than those trained on."""

    def blocks(
        self,
        samples: Any,
        more: Callable[[Array, Floats], Columns] | None = None,
        *,
        in_full: bool = False,
    ) -> Iterator[tuple[Block, Columns]]:
        """Each block of samples with its outputs. `more` makes others from inputs and logits."""
        encoder, strange, is_first = self.encoder, StrangeCells(self.encoder), True
        for block in self.reader.blocks(samples):
            parts = []
            for inputs in map(
                encoder.encode if in_full else self.encoded, block.raw.blocks(encoder.block)
            ):
                if is_first:
                    self.doubt_scale(inputs[:256])
                own, is_first = self.outputs(inputs), False
                parts.append(own | more(inputs, own["logits"]) if more else own)
            strange.add(block.raw)
            yield block, stacked(parts)
        for note in strange.notes():
            warn(note)


def stacked(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def conformed(shape: tuple[int, ...], inputs: Array) -> Array:
    if inputs.shape[1:] == (math.prod(shape),) and shape[-1] == 1:
        inputs = inputs.reshape(-1, *shape)
    if inputs.shape[1:] != shape:
        raise InputError(
            f"The model takes samples of shape {shape}, and these have {inputs.shape[1:]}. "
            "Give an array whose first axis runs over the samples, even for one."
        )
    return inputs


def answer_columns(
    ids: Array, probs: Floats, classes: Sequence[str], others: Mapping[str, Array]
) -> Columns:
    """A table of predictions, in the order in which it is shown."""
    last = {
        name: others[name] for name in ("label", "unfamiliar", "unfamiliarity") if name in others
    }
    return {
        "id": ids,
        "prediction": np.array(classes)[probs.argmax(axis=1)],
        "confidence": probs.max(axis=1),
        **{name: cells for name, cells in others.items() if name not in last},
        **{f"prob_{name}": own for name, own in zip(classes, probs.T, strict=True)},
        **last,
    }


def as_frame(
    chunks: Iterable[Columns], samples: Any, stages: Sequence[Stage]
) -> "pandas.DataFrame":
    """With the index of the `samples`, by which pandas joins it to them, and the promise."""
    import pandas

    from surefoot.reports.decision_report import promise_of

    tables = [pandas.DataFrame(chunk) for chunk in chunks]
    frame = pandas.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    if (index := index_of(samples)) is not None and len(index) == len(frame):
        frame.index = index
    frame.attrs["promise"] = promise_of(stages)
    return frame
