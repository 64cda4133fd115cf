"""How a round's samples are split into batches and ranks, and how ranks exchange values."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch.distributed as dist

from surefoot.arrays import Integers
from surefoot.errors import InputError

T = TypeVar("T")


def process_group() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, once torch.distributed is set up."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return None


@dataclass(frozen=True)
class Layout:
    """The batch size, gradient accumulation and ranks, which decide a pool's batches and steps."""

    batch_size: int
    """Samples in one forward pass of one rank."""
    accumulation: int
    drop_last: bool
    rank: int = 0
    ranks: int = 1

    @property
    def step_size(self) -> int:
        """Samples behind one optimizer step."""
        return self.batch_size * self.accumulation * self.ranks

    def used(self, samples: int) -> int:
        """How many of a round's samples are trained on. Its only batch is never dropped."""
        across = self.batch_size * self.ranks
        return samples - samples % across if self.drop_last and samples >= across else samples

    def batches(self, samples: int) -> int:
        return math.ceil(self.used(samples) / (self.batch_size * self.ranks))

    def steps(self, samples: int) -> int:
        return math.ceil(self.batches(samples) / self.accumulation)

    def share(self, order: Integers) -> Integers:
        """This rank's samples. The first ones are repeated where ranks would otherwise differ."""
        used = self.used(len(order))
        if used % self.ranks:
            return np.resize(order, used + -used % self.ranks)[self.rank :: self.ranks]
        return order[self.rank : used : self.ranks]

    def gather(self, own: T) -> list[T]:
        """Every rank's value, in the order of the ranks. All of them must call this."""
        if self.ranks == 1:
            return [own]
        group = process_group()
        if group is None:
            raise InputError(
                f"With `num_replicas={self.ranks}` the ranks must exchange what they saw, and "
                "torch.distributed is not set up. Call init_process_group first."
            )
        everyone: list[Any] = [None] * group[1]
        dist.all_gather_object(everyone, own)
        return everyone
