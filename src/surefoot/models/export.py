"""A finished model as one ONNX file: network, calibration, and how to prepare its input."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import reduce
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from surefoot.decisions.stages import passed_through
from surefoot.errors import InputError, warn
from surefoot.features.encoding import as_pretrained, encoder_to_dict
from surefoot.features.pretrained import Pretrained
from surefoot.features.terms import PADDING, Terms
from surefoot.features.views import TableViews, TextViews
from surefoot.files.atomic import scratch_folder, write_bytes
from surefoot.files.own_outputs import keeping
from surefoot.learners.learner import Model
from surefoot.models.classifier import Classifier

FORMAT_VERSION = 1
_OUTPUTS = ["probabilities", "logits"]
_TOLERANCE = 1e-3
_MOST_BYTES = 2_000_000_000
_SHORTEST_STRETCH = 1e-6


class _Whole(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        pretrained = as_pretrained(getattr(classifier._encoder, "pretrained", classifier._encoder))
        self.backbone = pretrained.backbone if pretrained and pretrained.frozen else nn.Identity()
        self.model = classifier._model.in_torch()
        self._stages = [stage.to_dict() for stage in classifier.stages]

    def encoded(self, samples: Tensor, tokens: Tensor | None = None) -> Tensor:
        """With `tokens`, the samples are the same texts' terms."""
        if tokens is None:
            return self.backbone(samples)  # type: ignore[no-any-return]
        return torch.cat([samples.float(), self.backbone(tokens)], dim=1)

    def forward(self, samples: Tensor, tokens: Tensor | None = None) -> tuple[Tensor, Tensor]:
        logits = self.model(self.encoded(samples, tokens))
        return reduce(recalibrate, self._stages, logits).softmax(dim=1), logits


def export_onnx(classifier: Classifier, out: Path) -> dict[str, Any]:
    """Nothing is written unless onnxruntime agrees. Returns what `export --json` prints."""
    whole = _Whole(classifier).eval()
    examples = _examples(classifier, rows=3, width=12)
    model = _trace(whole, examples)
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": classifier.classes,
        "preprocessing": _preprocessing(classifier._encoder),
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
        "outputs": _OUTPUTS,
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
            program = torch.onnx.export(
                whole,
                tuple(examples.values()),
                input_names=list(examples),
                output_names=_OUTPUTS,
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
    encoder, model = classifier._encoder, classifier._model
    if isinstance(encoder, TextViews):
        terms = _example(encoder.terms, model, rows, encoder.terms.width)
        return dict([terms, _example(encoder.pretrained, model, rows, width)])
    return dict([_example(encoder, model, rows, width)])


def _example(encoder: Any, model: Model, rows: int, width: int) -> tuple[str, Tensor]:
    if isinstance(encoder, TableViews):
        return "features", torch.from_numpy(encoder.encode(encoder.made_up_rows(rows)))
    random = torch.Generator().manual_seed(rows)
    if isinstance(encoder, Pretrained) and not encoder.columns:
        return "pixels", 255 * torch.rand(rows, encoder.side, encoder.side, 3, generator=random)
    if isinstance(encoder, Pretrained | Terms):
        is_bag = isinstance(encoder, Terms)
        known = len(encoder.vocabulary) if isinstance(encoder, Terms) else encoder.known_tokens
        ids = torch.randint(max(1, known), (rows, width), generator=random, dtype=torch.int32)
        ids[1:, width // 2 :] = PADDING
        return "terms" if is_bag else "tokens", ids
    noise = torch.randn(rows, *model.sample_shape, generator=random)
    mean, spread = (torch.tensor(values, dtype=torch.float32) for values in model.statistics())
    return "pixels" if noise.ndim == 4 else "features", mean + spread * noise


def _preprocessing(encoder: Any) -> dict[str, Any]:
    about = encoder_to_dict(encoder) or {"kind": "None"}
    if isinstance(encoder, TextViews):
        about["pretrained"] = _preprocessing(encoder.pretrained)
    return {**about, **encoder.describe()} if isinstance(encoder, Pretrained) else about


def _check(file: Path, whole: _Whole, classifier: Classifier) -> float:
    """On other shapes than were traced. The calibration is held to the recalibrator itself."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(file, settings, providers=["CPUExecutionProvider"])
    differences = []
    for rows in (1, 5):
        examples = _examples(classifier, rows, width=9)
        probs, logits = session.run(_OUTPUTS, {name: own.numpy() for name, own in examples.items()})
        with torch.no_grad():
            own_logits = classifier._model.logits(whole.encoded(*examples.values()).numpy())
        own_probs = softmax(passed_through(classifier.stages, logits), axis=1)
        differences += [probs - own_probs, softmax(logits, axis=1) - softmax(own_logits, axis=1)]
    largest = float(np.abs(np.concatenate(differences)).max())
    if not largest <= _TOLERANCE:
        raise InputError(
            f"In onnxruntime the exported model's probabilities differ by {largest:.2g}, so "
            "nothing was written. Use surefoot predict, or train another model."
        )
    return largest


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


def recalibrate(logits: Tensor, stored: Mapping[str, Any]) -> Tensor:
    """A stored stage as torch operations."""
    match stored["method"]:
        case "temperature":
            return logits / float(stored["temperature"])
        case "noise-aware":
            return _noise_aware(logits / float(stored["temperature"]), stored)
        case "class-mix":
            factors = torch.tensor(stored["shares"]).clamp_min(1e-30) / torch.tensor(
                stored["shares_before"]
            )
            return logits + factors.log()
        case "vector":
            scale, bias = (torch.tensor(stored[name]) for name in ("scale", "bias"))
            return logits.log_softmax(dim=1) * scale + bias
        case "platt":
            return _mapped(logits, lambda odds: stored["slope"] * odds + stored["intercept"])
        case "isotonic":
            return _mapped(logits, lambda odds: _interpolate(odds, stored))
    raise InputError(f"The stage {stored['method']} has no form in ONNX. Use surefoot predict.")


def _noise_aware(scaled: Tensor, stored: Mapping[str, Any]) -> Tensor:
    if not (stored["given_label"] and stored["rate"]):
        return scaled
    probs, rate = scaled.softmax(dim=1), float(stored["rate"])
    if stored["matrix"] is None:
        return ((1 - rate) * probs + rate / scaled.shape[1]).log()
    return (probs @ torch.tensor(stored["matrix"])).log()


def _mapped(logits: Tensor, map_: Callable[[Tensor], Tensor]) -> Tensor:
    if logits.shape[1] == 2:
        mapped = map_(logits[:, 1] - logits[:, 0])
        return torch.stack([torch.zeros_like(mapped), mapped], dim=1)
    mapped = map_(_log_odds(logits))
    return -(-mapped).relu() - (1 + (-mapped.abs()).exp()).log()


def _log_odds(logits: Tensor) -> Tensor:
    """The top class's come from the others' sum, because its own probability may round to 1."""
    logs = logits.log_softmax(dim=1)
    is_top = torch.arange(logits.shape[1]) == logits.argmax(dim=1, keepdim=True)
    others = torch.where(is_top, -1e30, logs)
    rest = torch.where(is_top, others.logsumexp(dim=1, keepdim=True), (1 - others.exp()).log())
    return logs - rest


def _interpolate(odds: Tensor, stored: Mapping[str, Any]) -> Tensor:
    knots, values = stored["knots"], stored["values"]
    stretches = [max(b - a, _SHORTEST_STRETCH) for a, b in pairwise(knots)]
    rises = [b - a for a, b in pairwise(values)]
    shares = ((odds[..., None] - torch.tensor(knots[:-1])) / torch.tensor(stretches)).clamp(0, 1)
    return (shares * torch.tensor(rises)).sum(dim=-1) + float(values[0])
