"""A finished model as one ONNX file: model, calibration, decisions, and how to read its input."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict
from functools import reduce
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from surefoot.arrays import Array, Floats
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.decisions.abstention import refuse_to_answer_nothing
from surefoot.decisions.costs import Costs
from surefoot.decisions.settings import DecisionSettings
from surefoot.decisions.stages import decided, passed_through
from surefoot.errors import InputError, listing, warn
from surefoot.features.pretrained import Pretrained
from surefoot.features.terms import PADDING
from surefoot.files.atomic import scratch_folder, write_bytes
from surefoot.files.own_outputs import keeping
from surefoot.models.classifier import Classifier, decision_stages, flag_scores
from surefoot.models.export_flag import flag
from surefoot.models.exported import FORMAT_VERSION, Photos, Tokens, decision_columns

_TOLERANCE = 1e-3
_MOST_BYTES = 2_000_000_000


class _Whole(nn.Module):
    def __init__(self, classifier: Classifier, settings: DecisionSettings) -> None:
        super().__init__()
        pretrained = classifier.encoder.pretrained_part
        self.backbone = pretrained.backbone if pretrained and pretrained.frozen else nn.Identity()
        self.model: Any = classifier.model.in_torch()
        self._stages, self._tokens = classifier.stages, classifier.encoder.views.get("tokens")
        self.decisions = decision_stages(classifier, settings)
        self.decision_names = next(
            (s.decisions for s in self.decisions if isinstance(s, Costs)), []
        )
        self.false_alarms = settings.false_alarm_rate
        is_asked = settings.false_alarms or (settings.target_accuracy and self.false_alarms)
        reference = classifier.reference
        self.detector = reference.detector if reference and is_asked else None

    def encoded(self, samples: Tensor, tokens: Tensor | None = None) -> Tensor:
        """With `tokens`, the samples are the same texts' terms."""
        if tokens is None:
            return self.backbone(samples)  # type: ignore[no-any-return]
        parts = [samples.float(), self.backbone(tokens)]
        if self._tokens:
            width = self._tokens.stop - self._tokens.start
            parts.insert(1, nn.functional.pad(tokens, (0, width), value=PADDING)[:, :width].float())
        return torch.cat(parts, dim=1)

    def forward(self, samples: Tensor, tokens: Tensor | None = None) -> dict[str, Tensor]:
        inputs = self.encoded(samples, tokens)
        logits = self.model(inputs, tokens) if self._tokens else self.model(inputs)
        skipped = getattr(self.model, "skips", lambda _: None)(inputs)
        calibrated = reduce(lambda own, stage: stage.apply_in_torch(own), self._stages, logits)
        flags = (
            flag(self.detector, self.false_alarms, inputs, logits, skipped) if self.detector else {}
        )
        probs, decisions = calibrated.double().softmax(dim=1), dict[str, Tensor]()
        for stage in self.decisions:
            decisions |= stage.decide_in_torch(probs)
        if flags and "abstain" in decisions:
            decisions["abstain"] = decisions["abstain"] | flags["unfamiliar"]
        return {"probabilities": calibrated.softmax(dim=1), "logits": logits} | decisions | flags


def export_onnx(classifier: Classifier, out: Path, settings: DecisionSettings) -> dict[str, Any]:
    """Nothing is written unless onnxruntime agrees. Returns what `export --json` prints."""
    whole, encoder = _Whole(classifier, settings).eval(), classifier.encoder
    refuse_to_answer_nothing(whole.decisions)
    examples = _examples(classifier, rows=3, width=12)
    model = _trace(whole, examples)
    stages = [stage.to_dict() for stage in whole.decisions]
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": classifier.classes,
        "preprocessing": encoder.preprocessing(),
        "reading": classifier.reader.to_dict() | {"pretrained": _without_transformers(encoder)},
        "stages": stages,
        "decisions": whole.decision_names,
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    with scratch_folder(out) as scratch:
        _save(model, scratch / out.name)
        difference = _check(scratch / out.name, whole, classifier)
        for file in sorted(scratch.iterdir(), reverse=True):  # the weights first
            with keeping(out.with_name(file.name)):
                file.replace(out.with_name(file.name))
    inputs = [
        {
            "name": name,
            "dtype": str(example.numpy().dtype),
            "shape": [None if axis in free else size for axis, size in enumerate(example.shape)],
        }
        for (name, example), free in zip(examples.items(), _free_axes(examples), strict=True)
    ]
    return {
        "out": str(out),
        "input": inputs[0],
        "inputs": inputs,
        "outputs": [output.name for output in model.graph.output],
        "stages": stages,
        "largest_difference": difference,
    }


def _save(model: Any, path: Path) -> None:
    """protobuf holds 2 GiB at most, so larger weights go into a file beside the model."""
    import onnx

    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) < _MOST_BYTES:
        write_bytes(path, model.SerializeToString())
        return
    weights = f"{path.name}.data"
    onnx.save_model(model, path, save_as_external_data=True, location=weights)
    path.with_name(weights).chmod(path.stat().st_mode)  # onnx makes it private
    warn(f"The weights are too large for one ONNX file. Keep {weights} beside {path.name}.")


def _free_axes(examples: dict[str, Tensor]) -> tuple[dict[int, str], ...]:
    """Positions in a text may be any number, unless further inputs are joined on after them."""
    *joined, (name, last) = examples.items()
    any_length = {1: name} if last.dtype == torch.int32 else {}
    return (*({0: "samples"} for _ in joined), {0: "samples"} | any_length)


def _trace(whole: _Whole, examples: dict[str, Tensor]) -> Any:
    try:
        with _quiet():
            outputs = list(whole(*examples.values()))
            program = torch.onnx.export(
                whole,
                tuple(examples.values()),
                input_names=list(examples),
                output_names=outputs,
                dynamic_shapes=_free_axes(examples),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(
            f"torch cannot express this model in ONNX ({cause}). Use surefoot predict, or train "
            "another model."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    return model


def _examples(classifier: Classifier, rows: int, width: int) -> dict[str, Tensor]:
    """Each input by name, with random samples in its usual range."""
    if not (examples := classifier.encoder.examples(rows, width)):
        mean, spread = classifier.model.statistics()
        noise = np.random.default_rng(rows).normal(size=(rows, *classifier.model.sample_shape))
        examples = {
            "pixels" if noise.ndim == 4 else "features": (mean + spread * noise).astype("f4")
        }
    return {name: torch.from_numpy(own) for name, own in examples.items()}


def _without_transformers(encoder: Encoder) -> dict[str, Any] | None:
    """A pretrained model's preprocessing as `Tokens` or `Photos`, if that agrees on probes."""
    if not (pretrained := encoder.pretrained_part):
        return None
    plain, probes = (_as_tokens if pretrained.columns else _as_photos)(pretrained)
    if plain and all(np.array_equal(plain.encode(p), pretrained.preprocess(p)) for p in probes):
        return asdict(plain)
    warn(
        f"Only Transformers knows how {pretrained.name} prepares a sample, so surefoot.load_onnx "
        "cannot read this file. Prepare its input with Transformers."
    )
    return None


def _as_tokens(pretrained: Pretrained) -> tuple[Tokens | None, list[Raw]]:
    texts = np.array(["Where's my Café card?", "", "カード  lost\n" * 300], object)
    probe, steps = Raw(cells=dict.fromkeys(pretrained.columns, texts)), pretrained.steps or {}
    if (tokenizer := getattr(pretrained._tokenizer, "backend_tokenizer", None)) is None:
        return None, []
    prompt, lower_case = steps.get("prompt", ""), bool(steps.get("lower_case"))
    settings = tokenizer.to_str(), pretrained.most_tokens, prompt, lower_case
    return Tokens(pretrained.columns, *settings), [probe]


def _as_photos(pretrained: Pretrained) -> tuple[Photos | None, list[Raw]]:
    own, random = pretrained.preprocessing()["processor"], np.random.default_rng(0)
    size, crop = own.get("size") or {}, own.get("do_center_crop") and own["crop_size"]["height"]
    resize: Any = size.get("shortest_edge") or (size.get("width"), size.get("height"))
    if own.get("crop_pct") and isinstance(resize, int):  # ConvNeXt and ResNet
        resize, crop = (
            (int(resize / own["crop_pct"]), resize) if resize < 384 else ((resize,) * 2, 0)
        )
    if not (size.keys() & {"shortest_edge", "height"} and "resample" in own):
        return None, []
    shapes = (1, 301, 450, 3), (1, 90, 61, 3)
    probes = [Raw(random.integers(256, size=shape, dtype=np.uint8)) for shape in shapes]
    return Photos(
        resize, own["resample"], crop or None, pretrained.side, pretrained.value_range
    ), probes


def _check(file: Path, whole: _Whole, classifier: Classifier) -> float:
    """On other shapes than were traced. Each stage is held to its own NumPy form."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(file, settings, providers=["CPUExecutionProvider"])
    differences, differing = [], set[str]()
    for rows in (1, 5):
        examples = _examples(classifier, rows, width=9)
        values = session.run(None, {name: own.numpy() for name, own in examples.items()})
        outputs = {o.name: own for o, own in zip(session.get_outputs(), values, strict=True)}
        probs, logits = outputs["probabilities"], outputs["logits"]
        with torch.no_grad():
            inputs = whole.encoded(*examples.values()).numpy()
            own_logits = classifier.model.logits(inputs)
        own_probs = softmax(passed_through(classifier.stages, logits.astype(np.float64)), axis=1)
        differing |= _differing_decisions(whole, classifier, inputs, outputs, own_probs)
        differences += [probs - own_probs, softmax(logits, axis=1) - softmax(own_logits, axis=1)]
    largest = float(np.abs(np.concatenate(differences)).max())
    if not largest <= _TOLERANCE:
        raise InputError(
            f"In onnxruntime the exported model's probabilities differ by {largest:.2g}, so "
            "nothing was written. Use surefoot predict, or train another model."
        )
    if differing:
        raise InputError(
            f"In onnxruntime the exported model's {listing(sorted(differing))} differs from the "
            "run's, so nothing was written. Use surefoot predict, or export without decisions."
        )
    return largest


def _differing_decisions(
    whole: _Whole, classifier: Classifier, inputs: Array, outputs: dict[str, Array], probs: Floats
) -> set[str]:
    own = {}
    if detector := whole.detector:
        scores = flag_scores(classifier, inputs, outputs["logits"])
        own["unfamiliar"] = detector.columns(scores, whole.false_alarms)["unfamiliar"]
    own |= decided(whole.decisions, probs, own.get("unfamiliar"))
    theirs = decision_columns(
        outputs | {"probabilities": probs}, classifier.classes, whole.decision_names
    )
    return {name for name, cells in own.items() if cells.tolist() != theirs[name].tolist()}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, and on torchvision's absence."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        unread = StringIO()
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stderr(unread),
            redirect_stdout(unread),
        ):
            yield
    finally:
        logging.disable(level)
