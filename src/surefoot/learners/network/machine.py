"""The device, precision and threads that a run gets."""

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from surefoot.errors import InputError
from surefoot.learners.network.winograd import winograd
from surefoot.learners.options import NetworkOptions


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: str
    threads: int
    compile: bool

    @property
    def seconds_between_checkpoints(self) -> float:
        """On a GPU a round can take less time than its checkpoint."""
        return 10 if self.device.type == "cuda" else 0

    def autocast(self) -> torch.autocast:
        is_mixed = self.precision == "bf16"
        # A CUDA graph must not hold on to cached copies of the weights.
        return torch.autocast(self.device.type, torch.bfloat16, is_mixed, self.device.type == "cpu")

    def seed(self, seed: int) -> None:
        """Seed torch's generators for the CPU and this device, and no other device's."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def to_dict(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": str(self.device),
            "hardware": torch.cuda.get_device_name(self.device) if on_gpu else _cpu()["cpu_name"],
            "precision": self.precision,
            "threads": self.threads,
            "compile": self.compile,
            "torch": str(torch.__version__),
        }


@contextmanager
def using_machine(options: NetworkOptions) -> Iterator[Machine]:
    """Set torch up for a run, and leave its threads and generators as they were found."""
    device = device_named(options.device)
    precision = options.precision
    if precision == "auto":
        precision = "bf16" if _has_bf16(device) else "fp32"
    threads = torch.get_num_threads()
    _keep_freed_memory()
    try:
        torch.set_num_threads(options.threads or threads)
        cards = [device.index] if device.type == "cuda" else []
        saves_products = device.type == "cpu" and precision == "fp32" and _has_only_avx2()
        with (
            torch.cuda.device(device) if cards else nullcontext(),
            torch.random.fork_rng(devices=cards),
            torch.enable_grad(),
            autotuning(True),
            winograd(saves_products),
        ):
            yield Machine(device, precision, torch.get_num_threads(), options.compile)
    finally:
        torch.set_num_threads(threads)


@contextmanager
def autotuning(is_on: bool) -> Iterator[None]:
    """Whether cuDNN times its algorithms for each new shape."""
    was_on, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, is_on
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_on


def device_named(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    cards = torch.cuda.device_count()
    index = name.partition(":")[2]
    if int(index or 0) >= cards:
        raise InputError(
            f"`device={name}` is not there: torch {torch.__version__} sees {cards} CUDA devices. "
            "Use `device=auto`."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def _cpu() -> dict[str, Any]:
    return {"cpu_name": platform.machine(), **torch.cpu.get_capabilities()}


def _has_bf16(device: torch.device) -> bool:
    """In hardware: where it is emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(_cpu().get("avx512_bf16") or _cpu().get("amx_bf16"))


def _has_only_avx2() -> bool:
    """Where Winograd is known to pay. A timing could tell more, but would make runs differ."""
    return bool(_cpu().get("avx2") and not _cpu().get("avx512_f"))


@functools.cache
def _keep_freed_memory() -> None:
    """glibc hands freed activations back to the kernel, and each step then faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 1 << 30)
