"""A finished model: its reader, encoder, learnt model and stages, in one file."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from scipy.special import softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.audit import Audit, audit_predictions
from surefoot.calibration.inputs import ROWS_FOR_A_PATTERN
from surefoot.calibration.stage import Stage
from surefoot.data.raw import Raw
from surefoot.data.readers.new_samples import Reader
from surefoot.decisions.class_mix import ClassMix
from surefoot.decisions.evidence import Evidence
from surefoot.decisions.outcome import Outcome
from surefoot.decisions.settings import Decisions, DecisionSettings
from surefoot.decisions.shortfalls import limits_of
from surefoot.decisions.stages import decided, passed_through, stage_from_dict
from surefoot.errors import InputError, shown, warn
from surefoot.features.encoding import encoder_from_dict
from surefoot.features.hub import pin
from surefoot.files.tensor_files import read_tensors, write_tensors
from surefoot.learners.learner import Model, Stored, learner_class, skips
from surefoot.learners.options import ModelOptions
from surefoot.models.deciding import corrected, fit_decisions
from surefoot.models.predictor import Columns, Predictor, answer_columns, as_frame, conformed
from surefoot.models.reference import NO_REFERENCE, Reference

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from surefoot.reports.document import Report

IF_DAMAGED = "Copy it again, or train into a new folder."
_FEWEST_TO_DOUBT = 30
"""Fewer rows seldom show that they are unlike the held-out ones, and a service cannot wait."""


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Predictor):
    """A finished run's model, as `surefoot.load` returns it.

    Attributes
    ----------
    stages : tuple
        What the logits pass through, in order, such as the run's recalibrator. Each has a
        `to_dict()`.
    """

    model: Model
    stages: tuple[Stage, ...] = ()
    evidence: Callable[[], Evidence] | None = None
    """Reads the rows on which a further stage is fitted."""
    reference: Reference | None = None
    fitted: dict[Any, tuple[Stage, ...]] = field(default_factory=dict, init=False)
    """The decisions by their settings, so that a service fits them once."""

    def decide(self, samples: Any, **settings: Unpack[Decisions]) -> "pandas.DataFrame":
        """The table that `surefoot predict` writes.

        Parameters
        ----------
        samples
            As for `predict`.
        **settings
            The decision flags of `surefoot predict`: `target_accuracy`, `coverage`, `per_class`,
            `costs` (a table, or its path), `adapt` and `false_alarms`.

        Returns
        -------
        DataFrame
            The columns `id`, `prediction`, `confidence`, those that the settings add, `prob_` and
            each class, `label` if the samples have labels, `unfamiliar` and `unfamiliarity`. It has
            the samples' index, and `attrs["promise"]` says what is promised.

        Examples
        --------
        >>> run = surefoot.train("digits", model="linear", progress=False)
        >>> model, blank = surefoot.load(run), [[[0] * 8] * 8]
        >>> table = model.decide(blank, target_accuracy=0.9, coverage=0.9, per_class=True)
        >>> list(table.columns[:5])
        ['id', 'prediction', 'confidence', 'abstain', 'set']
        """
        asked = DecisionSettings.named(settings)
        stages, blocks = answers(self, asked, samples)
        chunks = list(blocks)
        cautions = [own for stage in stages for own in limits_of(stage)]
        if asked.promises and len(chunks[0]["id"]) >= _FEWEST_TO_DOUBT:
            outcome = Outcome(None, self.classes, asked, stages, evidence_of(self, asked))
            for chunk in chunks:
                outcome.count(chunk)
            cautions += outcome.doubts()
        for caution in cautions:
            warn(caution)
        return as_frame(chunks, samples, stages)

    def figures(self) -> "dict[str, Figure]":
        from surefoot.reports.audit_figures import all_figures

        return all_figures(self._audit())

    def _report(self) -> "Report":
        from surefoot.reports.model_report import model_report

        return model_report(self.reader, self._audit())

    def _audit(self) -> Audit:
        return audit_predictions(evidence_of(self, DecisionSettings()).predictions)

    def __getstate__(self) -> dict[str, Any]:
        """A worker need not see the run's folder."""
        return vars(self) | {"evidence": self.evidence and partial(copy, self.evidence())}

    def outputs(self, inputs: Array) -> Columns:
        model, inputs = self.model, conformed(self.model.sample_shape, inputs)
        parts = (
            inputs[start : start + model.block] for start in range(0, len(inputs), model.block)
        )
        logits = np.concatenate([*map(model.logits, parts)]).astype(np.float64)
        probs = softmax(passed_through(self.stages, logits), axis=1)
        return {"logits": logits, "probabilities": probs}

    def encoded(self, raw: Raw) -> Array:
        return self.encoder.encode_unless(raw, partial(skips, self.model))

    def doubt_scale(self, inputs: Array) -> None:
        inputs, spread = conformed(self.model.sample_shape, inputs), self.model.statistics()[1]
        if inputs.ndim == 4 and not self.encoder.pretrained_part:
            ratio = float(inputs.std() / spread.mean())
            what, fix = "pixels", "on the same scale, such as 0 to 255, and not normalized"
        elif self.reader.kind == "features" and len(inputs) >= ROWS_FOR_A_PATTERN:
            ratio = float(np.median(inputs.std(axis=0) / spread))
            what, fix = "features", "on the same scale"
        else:
            return
        if ratio > 10 or (0 < ratio < 0.1 and inputs.dtype != np.uint8):
            warn(f"These {what} vary {ratio:.2g} times as much as in training. Give them {fix}.")


def unfamiliarity(classifier: Classifier, inputs: Array, logits: Floats) -> Columns:
    """Each sample's `score`, if the model can tell."""
    if not classifier.reference:
        return {}
    inputs = conformed(classifier.model.sample_shape, inputs)
    return {"score": flag_scores(classifier, inputs, logits)}


def flag_scores(classifier: Classifier, inputs: Array, logits: Floats) -> Floats:
    assert classifier.reference
    detector, distances = classifier.reference.detector, np.zeros(len(inputs))
    if (is_read := ~skips(classifier.model, inputs)).any():
        distances[is_read] = detector.distances(inputs if is_read.all() else inputs[is_read])
    return detector.scores(distances, logits)


def evidence_of(classifier: Classifier, settings: DecisionSettings) -> Evidence:
    """The rows that a promise may rest on, after the model's own stages."""
    assert classifier.evidence
    evidence = classifier.evidence()
    if reference := classifier.reference:
        limit = reference.detector.limit(settings.false_alarm_rate)
        evidence = replace(evidence, unfamiliar=reference.evidence_scores > limit)
    for stage in classifier.stages:
        evidence = evidence.under(stage) if isinstance(stage, ClassMix) else evidence
    return evidence


def decision_stages(
    classifier: Classifier, settings: DecisionSettings, batch: Floats | None = None
) -> tuple[Stage, ...]:
    """Those that the settings ask for. `adapt` needs the probabilities of the `batch`."""
    if settings.false_alarms:
        _check_can_flag(classifier.reference, settings.false_alarms)
    if not settings.asks_anything:
        return ()
    fit = partial(fit_decisions, settings, batch=batch, encoding=classifier.reader.encoding)
    if settings.adapt:
        return fit(evidence_of(classifier, settings))
    key = settings.version()
    if key not in classifier.fitted:
        classifier.fitted[key] = fit(evidence_of(classifier, settings))
    return classifier.fitted[key]


def _check_can_flag(reference: Reference | None, false_alarms: float) -> None:
    if reference is None:
        raise InputError(f"`false_alarms` has no effect. {NO_REFERENCE}")
    if math.isinf(reference.detector.limit(false_alarms)):
        raise InputError(
            f"`false_alarms={false_alarms:g}` takes {math.ceil(1 / false_alarms) - 1:,} held-out "
            f"rows, and the run has {len(reference.detector.held_out):,}. Raise it, or recalibrate "
            "the run on more rows."
        )


def answers(
    classifier: Classifier, settings: DecisionSettings, samples: Any
) -> tuple[tuple[Stage, ...], Iterator[Columns]]:
    """The stages that the settings add; and the table of predictions, a block of rows at a time."""
    flags = partial(unfamiliarity, classifier) if settings.false_alarm_rate else None
    read, group = classifier.blocks(samples, flags), classifier.reader.columns.group
    blocks: Iterable[tuple[Array, Columns, Columns]] = (
        (block.ids, block.carried(group), outputs) for block, outputs in read
    )
    batch = None
    if settings.adapt:  # no row can be answered before all are seen
        blocks = list(blocks)
        batch = np.concatenate([outputs["probabilities"] for *_, outputs in blocks])
    added, reference = decision_stages(classifier, settings, batch), classifier.reference

    def chunks() -> Iterator[Columns]:
        names = None
        for ids, carried, outputs in blocks:
            probs, others = corrected(added, outputs["probabilities"]), {}
            if reference and flags:
                others = reference.detector.columns(outputs["score"], settings.false_alarm_rate)
            elif reference:
                others = {"unfamiliar": np.zeros(len(ids), bool)}
            others |= decided(classifier.stages + added, probs, others.get("unfamiliar"))
            # In JSON lines, a later block may lack the key.
            names = [*carried] if names is None else names
            others |= {name: carried.get(name, np.full(len(ids), "")) for name in names}
            yield answer_columns(ids, probs, classifier.classes, others)

    return added, chunks()


def write_classifier(path: Path, classifier: Classifier, name: object) -> None:
    """`name` is the option `model`, which tells the learner that can load it."""
    arrays, own = classifier.model.stored()
    about = {
        "model": str(name),
        "sample_shape": classifier.model.sample_shape,
        "classes": classifier.classes,
        **classifier.reader.to_dict(),
        "encoder": classifier.encoder.to_dict(),
    }
    write_tensors(path, arrays, about | own | _stored_stages(classifier.stages))


def copy_with_stages(source: Path, path: Path, stages: Sequence[Stage]) -> None:
    """The model is not built, so a user's own needs no code."""
    arrays, about = read_tensors(source, IF_DAMAGED)
    write_tensors(path, arrays, about | _stored_stages(stages))


def _stored_stages(stages: Sequence[Stage]) -> dict[str, Any]:
    stored = [stage.to_dict() for stage in stages]
    return {"recalibrator": stored[0] if stored else None, "later_stages": stored[1:]}


def read_classifier(path: Path, given: Any = None, device: str = "cpu") -> Classifier:
    """`given` is the user's own model function, or where the pretrained model is now."""
    arrays, about = read_tensors(path, IF_DAMAGED)
    encoder = encoder_from_dict(about["encoder"])
    if pretrained := encoder.pretrained_part:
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
    reader = Reader.from_stored(about, about["classes"])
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
