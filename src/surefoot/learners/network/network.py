"""A model together with its preprocessing: from stored samples to logits."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surefoot.arrays import Array, Floats, as_array
from surefoot.data.samples import Samples
from surefoot.errors import InputError, shown
from surefoot.features.backbone import Backbone
from surefoot.features.hub import Pinned
from surefoot.features.pretrained import batches_by_size
from surefoot.files.cache import digest, file_digest, record_folder
from surefoot.learners.learner import Stored, evenly_sampled, mean_and_spread
from surefoot.learners.network.architectures import (
    BUILT_IN,
    Mix,
    Shape,
    TermBag,
    TwoStage,
    bag,
    head_on_features,
    with_new_head,
)
from surefoot.learners.network.machine import device_named
from surefoot.learners.options import NETWORKS, NetworkOptions
from surefoot.options.declaring import PRETRAINED
from surefoot.options.plugins import Plugin, is_reference

_VALUES_A_BATCH = 1 << 19
_CONTRACT = "A model takes shape and classes, and returns a torch module that gives logits."


class Network(nn.Module):
    """Takes samples as they are stored: of any number type, and images channels-last."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        model: str | Plugin,
        sample_shape: Shape,
        classes: int,
        finetunes: Pinned | None = None,
    ) -> None:
        super().__init__()
        self.sample_shape = sample_shape
        self.mirror_average = False
        self.register_buffer("mean", torch.zeros(sample_shape[-1]))
        self.register_buffer("scale", torch.ones(sample_shape[-1]))
        shape = (sample_shape[-1], *sample_shape[:-1])
        if finetunes:
            backbone = Backbone(finetunes, reads_text=len(shape) == 1)
            self.body: nn.Module = with_new_head(backbone, torch.ones(1, *sample_shape), classes)
        elif isinstance(model, Plugin):
            self.body = _users_module(model, shape, classes)
        elif model.startswith(PRETRAINED):
            self.body = head_on_features(shape[0], classes)
        else:
            self.body = bag(classes) if model == "bag" else BUILT_IN[model](shape, classes)
        # A user's module may call view() on its activations, which needs the default layout.
        self.channels_last = len(shape) == 3 and not finetunes and self._takes_channels_last(model)

    @classmethod
    def for_training(cls, train: Samples, options: NetworkOptions) -> "Network":
        pretrained = train.part.encoder.pretrained_part
        finetunes = pretrained.pinned if pretrained and options.finetune else None
        network = cls(options.model, train.part.inputs.shape[1:], train.targets.classes, finetunes)
        network.fit_preprocessing(train)
        network.mirror_average = options.mirror_average
        return network

    def forward(
        self, samples: Tensor, mix_features: Mix | None = None, mirrors: bool = True
    ) -> Tensor:
        logits = self._once(samples, mix_features)
        if mirrors and self.mirror_average and not self.training:
            return (logits + self._once(samples.flip(2), None)) / 2
        return logits

    def _once(self, samples: Tensor, mix_features: Mix | None) -> Tensor:
        if isinstance(self.body, TwoStage):
            return self.body.forward(samples, mix_features)
        inputs = (samples - self.mean) / self.scale
        if inputs.ndim == 4:
            inputs = inputs.permute(0, 3, 1, 2)
            if not self.channels_last:
                # With one channel, contiguous() would keep strides that pass for channels-last.
                inputs = inputs.clone(memory_format=torch.contiguous_format)
        logits: Tensor = self.body(inputs)
        return logits

    def fit_preprocessing(self, train: Samples) -> None:
        if not isinstance(self.body, TwoStage):
            for buffer, values in zip((self.mean, self.scale), mean_and_spread(train), strict=True):
                buffer.copy_(torch.from_numpy(values))
        elif isinstance(self.body.features, TermBag):
            self.body.features.fit_rarity(evenly_sampled(train))

    @torch.no_grad()
    def logits(self, batches: Iterable[Tensor], mirrors: bool = True) -> Floats:
        self.eval()
        return torch.cat([self(batch, None, mirrors) for batch in batches]).float().cpu().numpy()

    def _takes_channels_last(self, model: str | Plugin) -> bool:
        self.channels_last = True
        self.body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if isinstance(model, Plugin):
            try:
                self.logits([torch.zeros(2, *self.sample_shape)])
            except RuntimeError:
                for tensor in (*self.body.parameters(), *self.body.buffers()):
                    tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
                return False
        return True


@dataclass(frozen=True)
class NetworkModel:
    network: Network
    name: str | Plugin

    @property
    def sample_shape(self) -> Shape:
        return self.network.sample_shape

    @property
    def block(self) -> int:
        most = 512 if self._is_pretrained else 1024 if len(self.sample_shape) == 1 else 128
        return int(np.clip(_VALUES_A_BATCH // np.prod(self.sample_shape), 8, most))

    @property
    def _is_pretrained(self) -> bool:
        return isinstance(getattr(self.network.body, "features", None), Backbone)

    def logits(self, inputs: Array) -> Floats:
        device, inputs = self.network.mean.device, np.require(inputs, requirements=["C", "W"])
        if not self._is_pretrained:
            return self.network.logits([torch.from_numpy(inputs).to(device)])
        batches = [*batches_by_size(inputs, device)]
        logits = self.network.logits(torch.from_numpy(inputs[rows]).to(device) for rows in batches)
        return logits[np.concatenate(batches).argsort()]

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        if mark := _trust_mark(str(self.name)):
            mark.touch()
        about = {"model_is_users": isinstance(self.name, Plugin)}
        if self.network.mirror_average:
            about["mirror_average"] = True
        return as_arrays(self.network.state_dict()), about

    def statistics(self) -> tuple[Floats, Floats]:
        return self.network.mean.cpu().numpy(), self.network.scale.cpu().numpy()

    def in_torch(self) -> Network:
        return self.network


def load_network(stored: Stored) -> NetworkModel:
    about, pretrained, name = stored.about, stored.encoder.pretrained_part, _stored_name(stored)
    finetunes = pretrained.pinned if pretrained and not pretrained.frozen else None
    with torch.random.fork_rng(devices=[]):
        network = Network(name, tuple(about["sample_shape"]), len(about["classes"]), finetunes)
    network.mirror_average = about.get("mirror_average", False)
    try:
        network.load_state_dict(as_tensors(stored.arrays))
    except RuntimeError as error:
        raise InputError(
            f"The weights in {shown(stored.path)} do not fit the model. Give the function that the "
            f"run was trained with, {about['model']}."
        ) from error
    return NetworkModel(network.to(device_named(stored.device)), name)


@contextmanager
def capturing_embeddings(model: nn.Module) -> Iterator[list[Tensor]]:
    """For each call of the model in the block, the input of the last linear layer that it runs."""
    captured: list[Tensor] = []
    latest: list[Tensor] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        latest[:] = inputs[:1]

    def keep(*_: Any) -> None:
        if not latest:
            raise InputError(
                "A sample's embedding is the input of the model's last torch.nn.Linear, and this "
                "model runs none. End it with one."
            )
        captured.append(latest.pop().detach().flatten(1).float().cpu())

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        hooks.enter_context(model.register_forward_hook(keep))
        yield captured


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Copies that share no memory with the tensors."""
    return {name: np.array(as_array(tensor, name), order="C") for name, tensor in tensors.items()}


def as_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _stored_name(stored: Stored) -> str | Plugin:
    """A run folder may come from anyone, so code that it names does not run on its word alone."""
    name, out = stored.about["model"], shown(stored.path.parent)
    if not stored.about["model_is_users"]:
        if name not in NETWORKS and not name.startswith(PRETRAINED):
            raise InputError(f"The model in {out} is damaged. Copy the run again.")
        return str(name)
    if stored.given is None and not ((mark := _trust_mark(name)) and mark.exists()):
        raise InputError(
            f"The run in {out} used its own model, {name}, and a run holds no code. Give that "
            "function: surefoot.load(run, model=...)."
        )
    model: str | Plugin = NetworkOptions.parse({"model": stored.given or name})["model"]
    return model


def _trust_mark(model: str) -> Path | None:
    """Where this machine notes that its user has trained with this very file."""
    file = Path(model.rpartition(":")[0])
    if not (is_reference(model) and file.is_file()):
        return None
    return record_folder("trusted-models") / digest(model, file_digest(file))


def _users_module(model: Plugin, shape: Shape, classes: int) -> nn.Module:
    """The module, tried on two samples so that a mistake shows before training does."""
    try:
        module = model.function(shape, classes)
        if not isinstance(module, nn.Module):
            raise TypeError(f"it returns a {type(module).__name__}")
        with torch.no_grad():
            outputs = module.eval()(torch.zeros(2, *shape))
            found = tuple(outputs.shape)
    except Exception as error:
        raise InputError(f"The model {model.name} fails: {error!r}. {_CONTRACT}") from error
    if found != (2, classes):
        raise InputError(
            f"The model {model.name} gives shape {found} for 2 samples of {classes} classes. "
            + _CONTRACT
        )
    if outputs.min() >= 0 and (outputs.sum(dim=1) - 1).abs().max() < 1e-5:
        raise InputError(
            f"The model {model.name} gives probabilities. Remove its last softmax. {_CONTRACT}"
        )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"The model {model.name} has no parameter to train. {_CONTRACT}")
    return module
