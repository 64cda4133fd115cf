"""A data set whose samples say which they are, so that no loop has to guess from position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from surefoot.errors import InputError


class Indexed(Dataset[tuple[int, Any]]):
    """Item i is `(i, dataset[i])`."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[int, Any]:
        if isinstance(index, list):
            raise InputError(
                "The Sampler yields whole batches. Give it to the DataLoader as "
                "`batch_sampler=sampler`, in place of `sampler` and `batch_size`."
            )
        return index, self.dataset[index]

    def __getitems__(self, indices: list[int]) -> list[tuple[int, Any]]:
        at_once = getattr(self.dataset, "__getitems__", None)
        if at_once and not isinstance(indices[0], list):
            return list(zip(indices, at_once(indices), strict=True))
        return [self[index] for index in indices]


@dataclass(frozen=True)
class IndexedCollate:
    """Lets a collate function that knows nothing of indices serve an `Indexed` data set."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, items: Sequence[tuple[int, Any]]) -> list[Tensor | Any]:
        indices, samples = zip(*items, strict=True)
        return [torch.tensor(indices), self.collate(list(samples))]
