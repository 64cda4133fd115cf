"""The processes that torchrun starts, and what passes between them.

Rank 0 makes the whole run, as a single process would: it alone reads the data, chooses the pools
and writes the folder. The others wait for its calls to a trainer, and make each of them too.
"""

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # imported later, its default arguments would keep the group for ever

from surefoot.arrays import Array
from surefoot.data.parts import Part
from surefoot.files.array_cache import is_in_file

_PATIENCE = timedelta(days=30)
"""Rank 0 may decode or encode for hours. If a process dies, torchrun ends the others."""


class Ranks:
    def __init__(self, device: str) -> None:
        on_cards = device != "cpu" and torch.cuda.is_available()
        if on_cards:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        if not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_cards else "gloo", timeout=_PATIENCE)
        self.rank, self.count = dist.get_rank(), dist.get_world_size()
        self._share_a_machine = os.environ.get("LOCAL_WORLD_SIZE") == str(self.count)
        self._parts: dict[int, Part] = {}
        """Those that were sent already, by their id in rank 0."""
        self._is_in_call = False

    @contextmanager
    def together(self, method: str, *arguments: Any) -> Iterator[None]:
        """Has the other ranks make this call too. They make the calls within it by themselves."""
        if self.rank == 0 and not self._is_in_call:
            stream = io.BytesIO()
            sender = cloudpickle.Pickler(stream)
            sender.persistent_id = self._packed
            sender.dump((method, arguments))
            dist.broadcast_object_list([stream.getvalue()])
        was_in_call, self._is_in_call = self._is_in_call, True
        try:
            yield
        finally:
            self._is_in_call = was_in_call

    def next_call(self) -> tuple[str, tuple[Any, ...]]:
        """Waits for rank 0's `together`."""
        dist.broadcast_object_list(received := [b""])
        parts = self._unpacked

        class Receiver(pickle.Unpickler):
            def persistent_load(self, packed: Any) -> Part:
                return parts(*packed)

        call: tuple[str, tuple[Any, ...]] = Receiver(io.BytesIO(received[0])).load()
        return call

    def joined(self, own: Array) -> Array:
        """Every rank's rows, in the order of the ranks."""
        dist.all_gather_object(everyones := [own] * self.count, own)
        return np.concatenate(everyones)

    def _packed(self, part: object) -> tuple[Any, ...] | None:
        """A part's inputs travel once; on one machine, those in the cache travel by name."""
        if not isinstance(part, Part):
            return None
        if id(part) in self._parts:
            return id(part), None, None
        self._parts[id(part)] = part
        inputs: Any = part.inputs
        by_name = self._share_a_machine and is_in_file(inputs)
        inputs = (inputs.filename, inputs.dtype, inputs.shape) if by_name else np.asarray(inputs)
        return id(part), inputs, part.encoder

    def _unpacked(self, key: int, inputs: Any, encoder: Any) -> Part:
        if key not in self._parts:
            if isinstance(inputs, tuple):
                inputs = np.memmap(inputs[0], inputs[1], mode="c", shape=inputs[2])
            self._parts[key] = Part(inputs, np.empty(0), np.empty(0), "", encoder=encoder)
        return self._parts[key]
