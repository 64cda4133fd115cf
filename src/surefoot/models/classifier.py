"""A finished model: its encoder, network, classes and recalibrator, in one file."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.inputs import ROWS_FOR_A_PATTERN
from surefoot.calibration.recalibrators import Recalibrator, recalibrator_from_dict
from surefoot.data.corpus import Columns, Raw, as_tuples
from surefoot.data.readers.new_samples import Block, Reader
from surefoot.errors import InputError, shown, warn
from surefoot.features.encoding import Encoder, encoder_from_dict, encoder_to_dict
from surefoot.features.hub import pin
from surefoot.features.pretrained import Pretrained
from surefoot.features.table_columns import StrangeCells, TableFeatures
from surefoot.files.cache import cache_folder, digest, file_digest
from surefoot.learners.network.network import Network
from surefoot.models.tensor_files import read_tensors, write_tensors
from surefoot.options import plugins
from surefoot.options.declaring import PRETRAINED
from surefoot.paths import user_path
from surefoot.recipe.options import Options, parse_options
from surefoot.runs import layout
from surefoot.runs.run import Run, finished_file

_VALUES_A_BATCH = 1 << 19


class Classifier:
    """What `surefoot.load` returns."""

    def __init__(
        self,
        reader: Reader,
        encoder: Encoder | None,
        network: Network,
        recalibrator: Recalibrator | None,
    ) -> None:
        self.classes = reader.classes
        """The class of each column of `predict`'s answer."""
        self._reader = reader
        self._encoder = encoder
        self._network = network
        self._recalibrator = recalibrator

    def predict(self, samples: Any) -> Floats:
        """Calibrated probabilities, samples × classes, for samples like those trained on.

        They may be an array, a DataFrame, a list of texts, of paths or of Pillow images, or the
        path of a table, an image or a folder of images.
        """
        return np.concatenate([probs for _, probs in predicted_blocks(self, samples)])

    def _probs(self, raw: Raw, is_first: bool) -> Floats:
        if self._encoder is None:
            assert raw.array is not None
            blocks: Iterable[Array] = [raw.array]
        else:
            blocks = map(self._encoder.encode, raw.blocks(self._encoder.block))
        logits: list[Floats] = []
        for inputs in blocks:
            if is_first and not logits:
                self._warn_of_scale(self._conform(inputs)[:256])
            logits.append(calibrated_logits(self, inputs))
        return np.asarray(softmax(np.concatenate(logits), axis=1))

    def _warn_of_scale(self, inputs: Array) -> None:
        scale = self._network.scale.cpu().numpy()
        if inputs.ndim == 4 and not isinstance(self._encoder, Pretrained):
            ratio = float(inputs.std() / scale.mean())
            what, fix = "pixels", "on the same scale, such as 0 to 255, and not normalized"
        elif self._encoder is None and len(inputs) >= ROWS_FOR_A_PATTERN:
            ratio = float(np.median(inputs.std(axis=0) / scale))
            what, fix = "features", "on the same scale"
        else:
            return
        if ratio > 10 or (0 < ratio < 0.1 and inputs.dtype != np.uint8):
            warn(
                f"These {what} vary {ratio:.2g} times as much as those trained on. Give them {fix}."
            )

    def _conform(self, inputs: Array) -> Array:
        shape = self._network.sample_shape
        if inputs.shape[1:] == (math.prod(shape),) and shape[-1] == 1:
            inputs = inputs.reshape(-1, *shape)
        if inputs.shape[1:] != shape:
            raise InputError(
                f"The model takes samples of shape {shape}, and these have {inputs.shape[1:]}. "
                "Give an array whose first axis runs over the samples, even for one."
            )
        return inputs


def predicted_blocks(
    classifier: Classifier, samples: Any, id_column: str | None = None
) -> Iterator[tuple[Block, Floats]]:
    encoder = classifier._encoder
    strange = StrangeCells(encoder) if isinstance(encoder, TableFeatures) else None
    for index, block in enumerate(replace(classifier._reader, id_column=id_column).blocks(samples)):
        if strange:
            strange.add(block.raw)
        yield block, classifier._probs(block.raw, is_first=index == 0)
    for note in strange.notes() if strange else ():
        warn(note)


def calibrated_logits(classifier: Classifier, inputs: Array) -> Floats:
    """For inputs that are encoded already."""
    network, recalibrator = classifier._network, classifier._recalibrator
    size = int(np.clip(_VALUES_A_BATCH // math.prod(network.sample_shape), 8, 256))
    if isinstance(classifier._encoder, Pretrained) and not classifier._encoder.frozen:
        size = min(size, 32)
    batches = torch.from_numpy(np.require(classifier._conform(inputs), requirements="W")).split(
        size
    )
    logits = network.logits(batch.to(network.mean.device) for batch in batches).astype(np.float64)
    return recalibrator.apply(logits) if recalibrator else logits


def save(classifier: Classifier, model: str | plugins.Plugin, out: Path) -> None:
    recalibrator = classifier._recalibrator
    about = {
        "model": str(model),
        "model_is_users": isinstance(model, plugins.Plugin),
        "sample_shape": classifier._network.sample_shape,
        "classes": classifier.classes,
        "kind": classifier._reader.kind,
        "columns": classifier._reader.columns.to_dict(),
        "encoder": encoder_to_dict(classifier._encoder),
        "recalibrator": recalibrator and recalibrator.to_dict(),
    }
    write_tensors(out / layout.MODEL, classifier._network.state_dict(), about)
    if mark := _trust_mark(str(model)):
        mark.touch()


def load(run: str | Path | Run, *, model: str | Callable[..., Any] | None = None) -> Classifier:
    """The model of a finished run, on the CPU.

    A run that used your own model function needs it again as `model`, unless it is in a file that
    was trained with on this machine and has not changed since. A pretrained model whose
    folder has moved is given again as `model="hf:FOLDER"`.
    """
    return load_classifier(run.out if isinstance(run, Run) else user_path(run), model)


def load_classifier(out: Path, model: Any = None, device: torch.device | None = None) -> Classifier:
    path = finished_file(out, layout.MODEL)
    tensors, about = read_tensors(path, "Copy it again, or train into a new folder.")
    encoder, finetunes = encoder_from_dict(about["encoder"]), None
    if isinstance(encoder, Pretrained):
        encoder, model = _moved(encoder, model) if model else encoder, None
        finetunes = None if encoder.frozen else encoder.pinned
    with torch.random.fork_rng(devices=[]):
        shape = tuple(about["sample_shape"])
        network = Network(_model(about, model, out), shape, len(about["classes"]), finetunes)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {shown(path)} do not fit the model. Give the function that the run "
            f"was trained with, {about['model']}."
        ) from error
    recalibrator = about["recalibrator"] and recalibrator_from_dict(about["recalibrator"])
    if isinstance(encoder, Pretrained) and device:
        encoder.use_device(str(device))
    reader = Reader(about["kind"], Columns(**as_tuples(about["columns"])), about["classes"])
    return Classifier(reader, encoder, network.to(device), recalibrator)


def _moved(encoder: Pretrained, given: Any) -> Pretrained:
    name = Options(**parse_options({"model": given})).pretrained
    found = pin(name) if name else None
    if found is None or found.version != encoder.version:
        raise InputError(
            f"`model`: {given} is not the pretrained model that the run was trained with, "
            f"{encoder.name}. Give an unchanged copy of that as hf:FOLDER, or drop it."
        )
    return replace(encoder, name=found.name)


def _model(about: dict[str, Any], given: Any, out: Path) -> str | plugins.Plugin:
    """A run folder may come from anyone, so code that it names does not run on its word alone."""
    name = about["model"]
    if not about["model_is_users"]:
        if given is not None:
            raise InputError(f"`model` has no effect on a run of the built-in {name}. Drop it.")
        if plugins.is_reference(name):
            raise InputError(f"The model in {shown(out)} is damaged. Copy the run again.")
        if name.startswith(PRETRAINED):
            return str(name)
    elif given is None:
        mark = _trust_mark(name)
        if mark is None or not mark.exists():
            raise InputError(
                f"The run in {shown(out)} used its own model, {name}, and a run holds no code. "
                "Give that function: surefoot.load(run, model=...)."
            )
    model: str | plugins.Plugin = parse_options({"model": given or name})["model"]
    return model


def _trust_mark(model: str) -> Path | None:
    """Where this machine notes that its user has trained with this very file."""
    file = Path(model.rpartition(":")[0])
    if not (plugins.is_reference(model) and file.is_file()):
        return None
    return cache_folder("trusted-models") / digest(model, file_digest(file))
