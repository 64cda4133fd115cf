"""A training step recorded once as a CUDA graph, and replayed with a single launch.

At batch 128 a fast GPU finishes a step's kernels sooner than Python can launch them.
"""

import gc
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from surefoot.errors import warn

Step = Callable[..., tuple[Tensor, ...]]
_WARM_UP_STEPS = 3


class GraphedStep:
    """Stands in for `step`, whose arguments must be tensors of unchanging shapes, or None."""

    def __init__(self, step: Step) -> None:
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

    def _record(self, work: Step) -> tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...]]:
        # An earlier run's graph that is collected during this capture would break it.
        gc.collect()
        graph = torch.cuda.CUDAGraph()
        # The outer block restores the stream, which torch.cuda.graph does not if its capture fails.
        with (
            torch.cuda.stream(self._stream),
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            return graph, work()
