"""Collects the logits that a loop reports to its Sampler, and turns them into scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from surefoot.arrays import Floats, Integers, as_array
from surefoot.errors import InputError, warn
from surefoot.integrations.ranks import Layout
from surefoot.labels.noise import Noise
from surefoot.selection.options import SelectionOptions
from surefoot.selection.scores import difficulties

# Logits wait on their device until there are this many, so that a step never waits for the host.
_MOST_LOGITS = 2**20
_MOST_BATCHES = 1024


class Observations:
    """The scores of one round. The selector gets them at its end, so the pool stays fixed."""

    def __init__(self, labels: Integers, options: SelectionOptions, noise: Noise) -> None:
        self._noise = noise
        self._labels = labels
        self._options = options
        self._waiting: list[tuple[Tensor, Tensor]] = []
        self._waiting_logits = 0
        self._own: list[tuple[Integers, Floats]] = []
        self._merged: list[tuple[Integers, Floats]] = []

    @property
    def is_merged(self) -> bool:
        return not (self._waiting or self._own)

    def add(self, indices: Any, logits: Any) -> None:
        indices, logits = _copy(indices, "indices"), _copy(logits, "logits")
        if indices.ndim != 1 or indices.is_floating_point() or indices.dtype == torch.bool:
            raise InputError(
                f"The indices are {indices.dtype} of shape {tuple(indices.shape)}. Give the "
                "batch's indices, as `sampler.indexed(dataset)` yields them, and then its logits."
            )
        if logits.ndim != 2 or len(logits) != len(indices) or not logits.is_floating_point():
            raise InputError(
                f"The logits are {logits.dtype} of shape {tuple(logits.shape)}, for "
                f"{len(indices)} samples. Give the model's logits, samples × classes (one column "
                "for a binary model), and not losses."
            )
        self._waiting.append((indices, logits))
        self._waiting_logits += logits.numel()
        is_first = not (self._own or self._merged)  # Mistakes should show at once.
        if is_first or self._waiting_logits >= _MOST_LOGITS or len(self._waiting) >= _MOST_BATCHES:
            self._score_waiting()

    def merge(self, layout: Layout) -> None:
        """Exchange scores, so that every rank has those of all ranks."""
        self._score_waiting()
        self._merged += layout.gather(_joined(self._own))
        self._own = []

    def arrays(self) -> tuple[Integers, Floats]:
        """The indices seen, and their scores; where an index comes twice, the later counts."""
        self._score_waiting()
        return _joined(self._merged + self._own)

    def restore(self, indices: Integers, scores: Floats) -> None:
        self._merged = [(indices, scores)]

    def _score_waiting(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting, self._waiting_logits = self._waiting, [], 0
        indices, logits = (as_array(torch.cat(part), "") for part in zip(*waiting, strict=True))
        outside = (indices < 0) | (indices >= len(self._labels))
        if outside.any():
            raise InputError(
                f"There is no sample {indices[outside][0]} among {len(self._labels):,}. Give the "
                "indices that `sampler.indexed(dataset)` yields."
            )
        if _look_like_probabilities(logits):
            warn(
                "The logits look like probabilities, which would rank the samples wrongly. Give "
                "the model's output before its softmax, or the logarithm of the probabilities."
            )
        if logits.shape[1] == 1:
            logits = np.column_stack([np.zeros_like(logits), logits])
        labels = self._labels[indices]
        if len(labels) and labels.max() >= logits.shape[1]:
            raise InputError(
                f"The logits have {logits.shape[1]} classes, and sample "
                f"{indices[labels.argmax()]} has the label {labels.max()}. Number the classes "
                "from 0, as the model does."
            )
        # A step that overflows in half precision says nothing about its samples.
        sound = np.isfinite(logits.max(axis=1))
        scores = np.full(len(indices), np.nan)
        if sound.any():
            scores[sound] = difficulties(self._options, logits[sound], labels[sound], self._noise)
        self._own.append((indices.astype(np.int64), scores))


def _copy(values: Any, name: str) -> Tensor:
    """A copy, because a compiled model writes its next output over the last."""
    if isinstance(values, Tensor):
        return values.detach().clone()
    array = as_array(values, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} are a {type(values).__name__}. Give a tensor or an array.")
    return torch.from_numpy(array.copy())


def _look_like_probabilities(values: Floats) -> bool:
    """One row or column may do so by chance. The slack allows for half precision."""
    if min(values.shape) < 2 or not values.min() >= 0:
        return False
    return bool(np.allclose(values.sum(axis=1), 1, rtol=0, atol=0.01))


def _joined(parts: list[tuple[Integers, Floats]]) -> tuple[Integers, Floats]:
    indices, scores = zip((np.empty(0, np.int64), np.empty(0)), *parts, strict=True)
    return np.concatenate(indices), np.concatenate(scores)
