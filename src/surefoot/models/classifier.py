"""A finished model: its reader, encoder, learnt model and stages, in one file."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.inputs import ROWS_FOR_A_PATTERN
from surefoot.calibration.stage import Stage
from surefoot.data.corpus import Columns, Raw, as_tuples
from surefoot.data.readers.new_samples import Block, Reader
from surefoot.decisions.class_mix import ClassMix
from surefoot.decisions.evidence import Evidence
from surefoot.decisions.settings import DecisionSettings
from surefoot.decisions.stages import decided, passed_through, stage_from_dict
from surefoot.errors import InputError, shown, warn
from surefoot.features.encoding import Encoder, as_pretrained, encoder_from_dict, encoder_to_dict
from surefoot.features.hub import pin
from surefoot.features.table_columns import StrangeCells, TableFeatures
from surefoot.files.tensor_files import read_tensors, write_tensors
from surefoot.learners.learner import Model, Stored, learner_class
from surefoot.learners.options import ModelOptions
from surefoot.models.deciding import corrected, fit_decisions

if TYPE_CHECKING:
    import pandas

IF_DAMAGED = "Copy it again, or train into a new folder."


@dataclass(frozen=True, eq=False, repr=False)
class Classifier:
    """A finished run's model, as `surefoot.load` returns it.

    Attributes
    ----------
    stages : tuple
        What the logits pass through, in order, such as the run's recalibrator. Each has a
        `to_dict()`.
    """

    _reader: Reader
    _encoder: Encoder | None
    _model: Model
    stages: tuple[Stage, ...] = ()
    _evidence: Callable[[], Evidence] | None = None
    """Reads the rows on which a further stage is fitted."""
    _decisions: dict[Any, tuple[Stage, ...]] = field(default_factory=dict, init=False)
    """By their settings, so that a service fits them once."""

    @property
    def classes(self) -> list[str]:
        """The class of each column of `predict`'s answer."""
        return self._reader.classes

    def predict(self, samples: Any) -> Floats:
        """Calibrated probabilities for samples like those trained on.

        Parameters
        ----------
        samples
            An array, a DataFrame, a list of texts, of paths or of Pillow images; or the path of a
            table, an image or a folder of images.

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
        return np.concatenate([probs for _, probs in predicted_blocks(self, samples)])

    def decide(self, samples: Any, **settings: Any) -> "pandas.DataFrame":
        """The table that `surefoot predict` writes.

        Parameters
        ----------
        samples
            As for `predict`.
        **settings
            The decision flags of `surefoot predict`: `target_accuracy`, `coverage`, `per_class`,
            `costs` (a table's path) and `adapt`.

        Returns
        -------
        DataFrame
            The columns `id`, `prediction`, `confidence`, those that the settings add, `prob_` and
            each class, and `label` if the samples have labels.

        Examples
        --------
        >>> run = surefoot.train("digits", model="linear", progress=False)
        >>> table = surefoot.load(run).decide([[[0] * 8] * 8], target_accuracy=0.9, coverage=0.9)
        >>> list(table.columns[:5])
        ['id', 'prediction', 'confidence', 'abstain', 'set']
        """
        import pandas

        stages, chunks = answers(self, DecisionSettings.named(settings), samples)
        for shortfall in filter(None, (stage.shortfall() for stage in stages)):
            warn(shortfall)
        tables = [pandas.DataFrame(chunk) for chunk in chunks]
        return pandas.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]


def evidence_of(classifier: Classifier) -> Evidence:
    """The rows that a promise may rest on, after the model's own stages."""
    assert classifier._evidence
    evidence = classifier._evidence()
    for stage in classifier.stages:
        evidence = evidence.under(stage) if isinstance(stage, ClassMix) else evidence
    return evidence


def decision_stages(
    classifier: Classifier, settings: DecisionSettings, batch: Floats | None = None
) -> tuple[Stage, ...]:
    """Those that the settings ask for. `adapt` needs the probabilities of the `batch`."""
    if not settings.asks_anything:
        return ()
    if settings.adapt:
        return fit_decisions(settings, evidence_of(classifier), batch)
    key = settings, settings.costs_version()
    if key not in classifier._decisions:
        classifier._decisions[key] = fit_decisions(settings, evidence_of(classifier))
    return classifier._decisions[key]


def with_decisions(classifier: Classifier, settings: DecisionSettings) -> Classifier:
    """The same model, with the stages that the settings ask for after its own."""
    return replace(classifier, stages=classifier.stages + decision_stages(classifier, settings))


def answers(
    classifier: Classifier, settings: DecisionSettings, samples: Any, id_column: str | None = None
) -> tuple[tuple[Stage, ...], Iterator[dict[str, Array]]]:
    """The stages that the settings add; and the table of predictions, a block of rows at a time."""
    blocks: Iterable[tuple[Block, Floats]] = predicted_blocks(classifier, samples, id_column)
    batch = None
    if settings.adapt:  # no row can be answered before all are seen
        blocks = [(replace(block, raw=Raw()), probs) for block, probs in blocks]
        batch = np.concatenate([probs for _, probs in blocks])
    added = decision_stages(classifier, settings, batch)

    def chunks() -> Iterator[dict[str, Array]]:
        classes, has_labels = np.array(classifier.classes), None
        for block, before in blocks:
            probs = corrected(added, before)
            prediction, confidence = classes[probs.argmax(axis=1)], probs.max(axis=1)
            chunk = {"id": block.ids, "prediction": prediction, "confidence": confidence}
            chunk |= decided(classifier.stages + added, probs)
            chunk |= {
                f"prob_{name}": p for name, p in zip(classifier.classes, probs.T, strict=True)
            }
            # In JSON lines, a later block may lack the key.
            if has_labels := (block.labels is not None if has_labels is None else has_labels):
                chunk["label"] = np.full(len(probs), "") if block.labels is None else block.labels
            yield chunk

    return added, chunks()


def predicted_blocks(
    classifier: Classifier, samples: Any, id_column: str | None = None
) -> Iterator[tuple[Block, Floats]]:
    encoder = classifier._encoder
    strange = StrangeCells(encoder) if isinstance(encoder, TableFeatures) else None
    for index, block in enumerate(replace(classifier._reader, id_column=id_column).blocks(samples)):
        if strange:
            strange.add(block.raw)
        logits: list[Floats] = []
        for inputs in _encoded(encoder, block.raw):
            if index == 0 and not logits:
                warn_of_scale(classifier, inputs[:256])
            logits.append(calibrated_logits(classifier, inputs))
        yield block, np.asarray(softmax(np.concatenate(logits), axis=1))
    for note in strange.notes() if strange else ():
        warn(note)


def calibrated_logits(classifier: Classifier, inputs: Array) -> Floats:
    """For inputs that are encoded already."""
    model, inputs = classifier._model, _conformed(classifier._model, inputs)
    logits = [model.logits(inputs[s : s + model.block]) for s in range(0, len(inputs), model.block)]
    return passed_through(classifier.stages, np.concatenate(logits).astype(np.float64))


def warn_of_scale(classifier: Classifier, inputs: Array) -> None:
    inputs, spread = _conformed(classifier._model, inputs), classifier._model.statistics()[1]
    if inputs.ndim == 4 and not as_pretrained(classifier._encoder):
        ratio = float(inputs.std() / spread.mean())
        what, fix = "pixels", "on the same scale, such as 0 to 255, and not normalized"
    elif classifier._encoder is None and len(inputs) >= ROWS_FOR_A_PATTERN:
        ratio = float(np.median(inputs.std(axis=0) / spread))
        what, fix = "features", "on the same scale"
    else:
        return
    if ratio > 10 or (0 < ratio < 0.1 and inputs.dtype != np.uint8):
        warn(f"These {what} vary {ratio:.2g} times as much as those trained on. Give them {fix}.")


def _encoded(encoder: Encoder | None, raw: Raw) -> Iterator[Array]:
    if encoder is None:
        assert raw.array is not None
        return iter([raw.array])
    return map(encoder.encode, raw.blocks(encoder.block))


def _conformed(model: Model, inputs: Array) -> Array:
    shape = model.sample_shape
    if inputs.shape[1:] == (math.prod(shape),) and shape[-1] == 1:
        inputs = inputs.reshape(-1, *shape)
    if inputs.shape[1:] != shape:
        raise InputError(
            f"The model takes samples of shape {shape}, and these have {inputs.shape[1:]}. "
            "Give an array whose first axis runs over the samples, even for one."
        )
    return inputs


def write_classifier(path: Path, classifier: Classifier, name: object) -> None:
    """`name` is the option `model`, which tells the learner that can load it."""
    arrays, own = classifier._model.stored()
    about = {
        "model": str(name),
        "sample_shape": classifier._model.sample_shape,
        "classes": classifier.classes,
        "kind": classifier._reader.kind,
        "columns": classifier._reader.columns.to_dict(),
        "encoder": encoder_to_dict(classifier._encoder),
    }
    write_tensors(path, arrays, about | own | _stored_stages(classifier.stages))


def copy_with_stages(source: Path, path: Path, stages: Sequence[Stage]) -> None:
    """The model is not built, so a user's own needs no code."""
    arrays, about = read_tensors(source, IF_DAMAGED)
    write_tensors(path, arrays, about | _stored_stages(stages))


def _stored_stages(stages: Sequence[Stage]) -> dict[str, Any]:
    """The first stands under the key at which the first release reads its one recalibrator."""
    stored = [stage.to_dict() for stage in stages]
    return {"recalibrator": stored[0] if stored else None, "later_stages": stored[1:]}


def read_classifier(path: Path, given: Any = None, device: str = "cpu") -> Classifier:
    """`given` is the user's own model function, or where the pretrained model is now."""
    arrays, about = read_tensors(path, IF_DAMAGED)
    encoder = encoder_from_dict(about["encoder"])
    if pretrained := as_pretrained(getattr(encoder, "pretrained", encoder)):
        if given is not None:
            pretrained.name, given = _moved_to(given, pretrained.name, pretrained.version), None
        pretrained.use_device(device)
    if given is not None and not about.get("model_is_users"):
        raise InputError(
            f"`model` has no effect on a run of the built-in {about['model']}. Drop it."
        )
    try:
        model = learner_class(about["model"]).load(
            Stored(path, arrays, about, encoder, given, device)
        )
    except KeyError as error:
        raise InputError(f"{shown(path)} is damaged ({error!r}). {IF_DAMAGED}") from error
    stages = filter(None, [about["recalibrator"], *about.get("later_stages", ())])
    reader = Reader(about["kind"], Columns(**as_tuples(about["columns"])), about["classes"])
    return Classifier(reader, encoder, model, tuple(map(stage_from_dict, stages)))


def _moved_to(given: Any, name: str, version: str) -> str:
    new_name = ModelOptions(**ModelOptions.parse({"model": given})).pretrained
    found = pin(new_name) if new_name else None
    if found is None or found.version != version:
        raise InputError(
            f"`model`: {given} is not the pretrained model that the run was trained with, "
            f"{name}. Give an unchanged copy of that as hf:FOLDER, or drop it."
        )
    return found.name
