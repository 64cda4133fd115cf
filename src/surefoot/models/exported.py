"""`surefoot.load_onnx`: an exported model that reads samples as its run did, without torch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from surefoot.arrays import Array
from surefoot.calibration.stage import Stage
from surefoot.data.corpus import as_tuples
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.data.readers.new_samples import Reader
from surefoot.data.readers.pictures import ValueRange, from_array, in_threads, read_picture
from surefoot.decisions.sets import SEPARATOR
from surefoot.decisions.stages import stage_from_dict
from surefoot.errors import InputError, check_format_version, shown
from surefoot.features.encoding import encoder_from_dict
from surefoot.features.terms import PADDING
from surefoot.features.views import TextViews
from surefoot.models.predictor import Predictor, answer_columns, as_frame, conformed, stacked
from surefoot.paths import user_path

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 1
_SAMPLES_A_PASS = 64


def load_onnx(path: str | Path, *, threads: int | None = None) -> "Exported":
    """Load a file that `surefoot export` wrote. It needs neither its run, nor torch, nor a network.

    Parameters
    ----------
    path : str or Path
        The ONNX file.
    threads : int, optional
        The CPU threads to use. Default: all.

    Returns
    -------
    Exported

    Examples
    --------
    >>> surefoot.load_onnx("model.onnx").decide(["Where is my card?"])  # doctest: +SKIP
    """
    if not find_spec("onnxruntime"):
        raise InputError("An exported model needs onnxruntime. Run: pip install onnxruntime")
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidProtobuf

    if not (path := user_path(path)).is_file():
        raise InputError(f"{shown(path)} is not a file. Give one that `surefoot export` wrote.")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads or 0, 3
    try:
        session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    except (Fail, InvalidProtobuf) as error:
        raise InputError(f"{shown(path)} is damaged, or no ONNX file. Export it again.") from error
    stored = session.get_modelmeta().custom_metadata_map
    if "reading" not in stored:
        raise InputError(
            f"{shown(path)} does not say how to read samples. It is not from `surefoot export`, or "
            "from an earlier version: export the run again."
        )
    check_format_version(json.loads(stored["format_version"]), FORMAT_VERSION, shown(path))
    names = ("reading", "classes", "preprocessing", "decisions", "stages")
    reading, classes, preprocessing, decisions, stages = (json.loads(stored[n]) for n in names)
    reader, stages = Reader.from_stored(reading, classes), tuple(map(stage_from_dict, stages))
    encoder = _encoder(preprocessing, reading["pretrained"])
    return Exported(reader, encoder, session, decisions, stages, path.absolute(), threads)


@dataclass(frozen=True, eq=False, repr=False)
class Exported(Predictor):
    """An exported model, as `surefoot.load_onnx` returns it. Threads may share one.

    Examples
    --------
    >>> surefoot.load_onnx("model.onnx").classes  # doctest: +SKIP
    """

    session: Any
    decisions: list[str]
    stages: tuple[Stage, ...]
    file: Path
    threads: int | None

    def __reduce__(self) -> tuple[Any, ...]:
        """onnxruntime's session cannot be pickled, so a worker reads the file."""
        return partial(load_onnx, threads=self.threads), (self.file,)

    def decide(self, samples: Any) -> "pandas.DataFrame":
        """The table that `surefoot predict` writes, under the flags that `export` was given.

        Parameters
        ----------
        samples
            As for `Classifier.predict`.

        Returns
        -------
        DataFrame
            As from `Classifier.decide`, without `label`.
        """
        chunks = []
        for block, outputs in self.blocks(samples):
            others = decision_columns(outputs, self.classes, self.decisions)
            chunks.append(answer_columns(block.ids, outputs["probabilities"], self.classes, others))
        return as_frame(chunks, samples, self.stages)

    def outputs(self, inputs: Array) -> dict[str, Array]:
        names, parts = [output.name for output in self.session.get_outputs()], []
        for start in range(0, len(inputs), _SAMPLES_A_PASS):
            values = self.session.run(names, self._named(inputs[start : start + _SAMPLES_A_PASS]))
            parts.append(dict(zip(names, values, strict=True)))
        return stacked(parts)

    def _named(self, inputs: Array) -> dict[str, Array]:
        *_, last = self.session.get_inputs()
        if last.name in ("pixels", "features"):
            return {last.name: conformed(tuple(last.shape[1:]), inputs).astype(np.float32)}
        named, inputs = {}, inputs.astype(np.int32)
        if terms := self.encoder.views.get("terms"):
            named["terms"], inputs = np.hsplit(inputs, [terms.stop])
        longest = (inputs != PADDING).sum(axis=1).max()
        return named | {last.name: inputs[:, : max(2, longest)]}


def decision_columns(
    outputs: Mapping[str, Array], classes: Sequence[str], decisions: Sequence[str]
) -> dict[str, Array]:
    """The graph's further outputs as in a table of predictions."""
    columns = {n: own for n, own in outputs.items() if n not in ("probabilities", "logits")}
    if "set" in columns:
        orders = np.argsort(-outputs["probabilities"], axis=1, kind="stable")
        members = (order[marks[order]] for order, marks in zip(orders, columns["set"], strict=True))
        columns["set"] = np.array([SEPARATOR.join(classes[c] for c in m) for m in members], object)
    if "decision" in columns:
        columns["decision"] = np.array(decisions)[columns["decision"]]
    return columns


@dataclass(frozen=True)
class Tokens(Encoder):
    """A pretrained text model's preprocessing. `tokenizer` is its tokenizer.json."""

    block = 512
    columns: tuple[str, ...]
    tokenizer: str
    most_tokens: int
    prompt: str
    lower_case: bool

    def encode(self, raw: Raw) -> Array:
        texts = [self.prompt + text for text in raw.texts(self.columns)]
        tokens = np.full((len(texts), self.most_tokens), PADDING, np.int32)
        for row, text in enumerate(texts):
            ids = self._tokenizer.encode(text.lower() if self.lower_case else text).ids
            tokens[row, : len(ids)] = ids
        return tokens

    @cached_property
    def _tokenizer(self) -> Any:
        # Version 1 has other methods, and Transformers does not run on it.
        if not (find_spec("tokenizers") and metadata.version("tokenizers").startswith("0.")):
            raise InputError(
                'This model needs its tokenizer\'s library. Run: pip install "tokenizers<1"'
            )
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.most_tokens)
        return tokenizer


@dataclass(frozen=True)
class Photos(Encoder):
    """A pretrained image model's preprocessing: resize, crop the centre, and resize to `side`."""

    block = 64
    resize: int | tuple[int, int]
    """The shorter side, or the width and the height."""
    resample: int
    crop: int | None
    side: int
    value_range: ValueRange

    def encode(self, raw: Raw) -> Array:
        if raw.files is not None:
            return np.stack(list(in_threads(self._of_file, raw.files)))
        if raw.array is None or raw.array.ndim != 4 or raw.array.dtype != np.uint8:
            raise InputError(
                "This model takes images with whole values from 0 to 255. Give them so."
            )
        return np.stack([self._pixels(from_array(image)) for image in raw.array])

    def _of_file(self, file: Any) -> Array:
        return self._pixels(read_picture(file, 2 * self.side, self.value_range))

    def _pixels(self, picture: Image.Image) -> Array:
        if isinstance(self.resize, int):
            width, height = (int(self.resize * own / min(picture.size)) for own in picture.size)
        else:
            width, height = self.resize
        picture = picture.convert("RGB").resize((width, height), self.resample)
        if self.crop:
            left, top = (width - self.crop) // 2, (height - self.crop) // 2
            picture = picture.crop((left, top, left + self.crop, top + self.crop))
        return np.asarray(picture.resize((self.side, self.side)))


def _encoder(preprocessing: dict[str, Any], pretrained: dict[str, Any] | None) -> Encoder:
    kind = preprocessing["kind"]
    if kind not in ("Pretrained", "TextViews"):
        return encoder_from_dict(None if kind == "None" else preprocessing)
    if pretrained is None:
        raise InputError(
            "Only Transformers knows how this model prepares a sample. Prepare its input with "
            "that, and give it to onnxruntime."
        )
    plain: Encoder = (Tokens if "tokenizer" in pretrained else Photos)(**as_tuples(pretrained))
    terms: Any = preprocessing.get("terms") and encoder_from_dict(preprocessing["terms"])
    return TextViews(terms, plain) if terms else plain
