"""A model together with its preprocessing: from stored samples to logits."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from surefoot.arrays import Floats
from surefoot.data.dataset import Samples
from surefoot.errors import InputError
from surefoot.features.backbone import Backbone
from surefoot.features.hub import Pinned, pin
from surefoot.files.array_cache import gather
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
from surefoot.learners.options import NetworkOptions
from surefoot.options.declaring import PRETRAINED
from surefoot.options.plugins import Plugin

_VALUES_FOR_STATISTICS = 1 << 22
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
    def for_training(cls, train: Samples, classes: int, options: NetworkOptions) -> "Network":
        finetunes = pin(options.pretrained) if options.pretrained and options.finetune else None
        network = cls(options.model, train.part.inputs.shape[1:], classes, finetunes)
        network.fit_preprocessing(train)
        return network

    def forward(self, samples: Tensor, mix_features: Mix | None = None) -> Tensor:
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
        """Standardize each channel or feature by an even sample of the training split."""
        stride = max(1, len(train) * int(np.prod(self.sample_shape)) // _VALUES_FOR_STATISTICS)
        values = gather(train.part.inputs, train.rows[::stride]).reshape(-1, len(self.mean))
        if isinstance(self.body, TwoStage):
            if isinstance(self.body.features, TermBag):
                self.body.features.fit_rarity(values)
            return
        spread = values.std(axis=0, dtype=np.float64)
        if train.part.cells is not None and 0 <= values.min() <= values.max() <= 1:
            spread[:] = 0.5  # a table's flags: their own spread would make the rare ones huge
        self.mean.copy_(torch.from_numpy(values.mean(axis=0, dtype=np.float64)))
        self.scale.copy_(torch.from_numpy(np.where(spread > 0, spread, 1)))

    @torch.no_grad()
    def logits(self, batches: Iterable[Tensor]) -> Floats:
        self.eval()
        return torch.cat([self(batch) for batch in batches]).float().cpu().numpy()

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
