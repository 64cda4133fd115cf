"""One optimizer step: augment, mix, forward, backward, update."""

import gc
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from surefoot.errors import InputError, warn
from surefoot.learners.network.architectures import BUILT_IN
from surefoot.learners.network.batches import Batch, augmentation
from surefoot.learners.network.machine import Machine, autotuning
from surefoot.learners.network.network import Network
from surefoot.learners.network.objectives import Objective, mix
from surefoot.learners.network.optimizers import Optimizer
from surefoot.learners.options import NETWORKS, NetworkOptions

_MOMENTUM = 0.1
_Work = Callable[..., tuple[Tensor, ...]]
_WARM_UP_STEPS = 3


class Step:
    def __init__(
        self,
        network: Network,
        options: NetworkOptions,
        machine: Machine,
        forward: Callable[..., Tensor] | None = None,
    ) -> None:
        """`forward` stands in for the network's own."""
        self.optimizer = Optimizer(network, options)
        self._forward = forward or network
        self._machine = machine
        self._batch_size = options.batch_size
        self._objective = Objective(options.label_smoothing, options.focal)
        self._augment = augmentation(options, network.sample_shape, machine.device)
        self._batch_norms = BatchNorms(network, options)
        usual = partial(self._update, self._forward, 1.0)
        if machine.compile:
            usual = partial(self._compiled_update, torch.compile(network, dynamic=False))
        # A graph replays kernels and no Python, so only networks known to allow that get one.
        graphs = machine.device.type == "cuda" and options.model in BUILT_IN and not forward
        # A policy may give weights or targets in some rounds only, and each form needs its graph.
        self._usual: dict[tuple[int, ...], _Work] = defaultdict(
            lambda: GraphedStep(usual) if graphs else usual
        )

    def __call__(self, batch: Batch, rate: float, index: int, share: float) -> tuple[Tensor, ...]:
        """The batch's mean loss, and its logits.

        `share` is the batch's size over that of its round's others. A short last batch counts for
        that much, because a full step on two or three samples can undo a round.
        """
        self.optimizer.set_rate(rate)
        samples = len(batch.labels)
        is_settled = self._batch_norms.prepare(samples, share, index)
        if is_settled and samples == self._batch_size:
            form = tuple(-1 if part is None else part.ndim for part in batch)
            return self._usual[form](*batch)
        # A growing pool ends each round on a new batch size, too rare to repay its tuning.
        with autotuning(samples == self._batch_size):
            return self._update(self._forward, share, *batch)

    @torch.no_grad()
    def look(self, network: Network, inputs: Tensor, index: int) -> Tensor:
        """Logits as the step `index` would see them. Only batch norm's statistics change."""
        network.train()
        self._batch_norms.prepare(len(inputs), 1.0, index)
        with self._machine.autocast():
            return cast(Tensor, network(inputs, None)).float()

    def _compiled_update(self, forward: Callable[..., Tensor], *batch: Any) -> tuple[Tensor, ...]:
        from torch._dynamo.exc import BackendCompilerFailed

        try:
            return self._update(forward, 1.0, *batch)
        except BackendCompilerFailed as error:
            cause = str(error.inner_exception).partition("\n")[0]
            raise InputError(
                f"`compile` fails here ({cause}). Repeat the command without it."
            ) from error

    def _update(
        self, forward: Callable[..., Tensor], share: float, *tensors: Any
    ) -> tuple[Tensor, ...]:
        inputs, labels, draws, mixing, weights, transitions = tensors
        if self._augment and draws is not None:
            inputs = self._augment(inputs, draws)
        mix_features = None
        if mixing is not None:
            if inputs.dtype == torch.int32:  # tokens, which cannot be mixed themselves
                mix_features = partial(mix, mixing=mixing)
            else:
                inputs = mix(inputs, mixing)
        with self._machine.autocast():
            logits = forward(inputs, mix_features)
        loss = self._objective(logits, labels, mixing, weights, transitions)
        self.optimizer.zero_grad()
        (loss * share).backward()
        self.optimizer.step()
        return loss.detach(), logits.detach()


class BatchNorms:
    def __init__(self, network: nn.Module, options: NetworkOptions) -> None:
        self._layers = [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]
        # Any other network may bring statistics and a momentum of its own.
        self._is_built_in = options.model in NETWORKS

    def prepare(self, samples: int, share: float, step: int) -> bool:
        """Set the layers up for a step, and say whether they are as they usually are.

        The first steps average evenly, or the initial variance of 1 would linger for dozens. A
        short batch counts for less, and a single sample, which has no statistics, for nothing.
        """
        momentum = max(_MOMENTUM * share, 1 / (step + 1))
        for layer in self._layers:
            if self._is_built_in:
                layer.momentum = momentum
            if samples == 1:
                layer.eval()
        return samples > 1 and momentum == _MOMENTUM


class GraphedStep:
    """`step` recorded once as a CUDA graph, and replayed with a single launch.

    At batch 128 a fast GPU finishes a step's kernels sooner than Python can launch them. The
    arguments must be tensors of unchanging shapes, or None.
    """

    def __init__(self, step: _Work) -> None:
        self._step = step
        self._warm_ups_left = _WARM_UP_STEPS
        self._has_failed = False
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor | None] = []
        self._outputs: tuple[Tensor, ...] = ()

    def __call__(self, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        if self._warm_ups_left:
            self._warm_ups_left -= 1
            return self._warm_up(*inputs)
        if self._graph is None and not self._has_failed:
            self._capture(*inputs)
        if self._graph is None:
            return self._step(*inputs)
        for fixed, new in zip(self._inputs, inputs, strict=True):
            if fixed is not None and new is not None:
                fixed.copy_(new)
        self._graph.replay()
        return tuple(output.clone() for output in self._outputs)

    def _warm_up(self, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        """A real step, on the stream of the capture, so that the libraries set themselves up."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = self._step(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return tuple(output.clone() for output in outputs)

    def _capture(self, *inputs: Tensor | None) -> None:
        """Records the step's kernels, and runs none."""
        self._inputs = [None if tensor is None else tensor.clone() for tensor in inputs]
        try:
            self._graph, self._outputs = self._record(lambda: self._step(*self._inputs))
        except RuntimeError as error:
            self._has_failed = True
            # A broken capture can leave the random generator in capture mode; a whole one ends it.
            with suppress(RuntimeError):
                self._record(lambda: (torch.zeros(1, device="cuda"),))
            cause = str(error).partition("\n")[0]
            warn(f"The step could not be captured as a CUDA graph ({cause}). Training goes on.")

    def _record(self, work: _Work) -> tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...]]:
        # An earlier run's graph that is collected during this capture would break it.
        gc.collect()
        graph = torch.cuda.CUDAGraph()
        # The outer block restores the stream, which torch.cuda.graph does not if its capture fails.
        with (
            torch.cuda.stream(self._stream),
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            return graph, work()
