"""Batches from inputs that stay on disk, read while the steps before them run."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from surefoot.arrays import Array, Integers
from surefoot.data.array_cache import gather, is_in_file

_MOST_MAPPED_BYTES = 160 << 20
_SHARE_OF_FREE_GPU_MEMORY = 0.4
_BATCHES_AHEAD = 4


def fits(inputs: Array, device: torch.device) -> bool:
    """Whether the inputs should be on the device as a whole."""
    if device.type == "cuda":
        return bool(inputs.nbytes < _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0])
    return inputs.nbytes < _MOST_MAPPED_BYTES or not is_in_file(inputs)


def streamed(inputs: Array, rows: Integers, size: int, device: torch.device) -> Iterator[Tensor]:
    def read(start: int) -> Tensor:
        batch = torch.from_numpy(gather(inputs, rows[start : start + size]))
        return batch.pin_memory() if device.type == "cuda" else batch

    coming: deque[Future[Tensor]] = deque()
    with ThreadPoolExecutor(1) as reader:
        for start in range(0, len(rows), size):
            coming.append(reader.submit(read, start))
            if len(coming) > _BATCHES_AHEAD:
                yield coming.popleft().result().to(device, non_blocking=True)
        while coming:
            yield coming.popleft().result().to(device, non_blocking=True)
