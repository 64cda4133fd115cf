"""The device, precision and threads that a run gets."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from surefoot.errors import InputError
from surefoot.features.products import is_zen4_or_later
from surefoot.learners.network.winograd import WITH_AVX2, WITH_AVX512, Widths, winograd
from surefoot.learners.options import NetworkOptions
from surefoot.workers import RANKS

_HEAP_BLOCK = 31 << 20
"""About the most that glibc takes from its heap. Anything larger gets a mapping of its own."""
_HEAP_BLOCKS = 32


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
            **({"processes": ranks.count} if (ranks := RANKS.get()) else {}),
        }


@contextmanager
def using_machine(options: NetworkOptions) -> Iterator[Machine]:
    """Set torch up for a run, and leave its threads, generators and heap as they were found."""
    device = device_named(options.device)
    precision = options.precision
    if precision == "auto":
        precision = "bf16" if _is_bf16_faster(device) else "fp32"
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(options.threads or threads)
        cards = [device.index] if device.type == "cuda" else []
        widths = _winograd_widths() if device.type == "cpu" and precision == "fp32" else None
        with (
            torch.cuda.device(device) if cards else nullcontext(),
            torch.random.fork_rng(devices=cards),
            torch.enable_grad(),
            autotuning(True),
            winograd(widths),
            _keeping_freed_memory(),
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


def _is_bf16_faster(device: torch.device) -> bool:
    """A Xeon that has `avx512_bf16` and no AMX multiplies in bf16 at half the rate of fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(_cpu().get("amx_bf16") or is_zen4_or_later())


def _winograd_widths() -> Widths | None:
    """Where Winograd is known to pay. A timing could tell more, but would make runs differ."""
    is_zen5 = is_zen4_or_later() and _cpu().get("avx512_vp2intersect")
    if is_zen5:
        return None
    return WITH_AVX512 if _cpu().get("avx512_f") else WITH_AVX2 if _cpu().get("avx2") else None


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """glibc hands the free top of its heap back to the kernel, and each step faults it in anew.

    `mallopt` would stop that, but cannot be undone. So this grows the heap by untouched blocks,
    which cost no memory, and holds the highest. What is freed below it stays in the process.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    libc.free(libc.malloc(_HEAP_BLOCK))  # once one is freed, blocks this large come from the heap
    *below, highest = sorted(libc.malloc(_HEAP_BLOCK) or 0 for _ in range(_HEAP_BLOCKS))
    for block in below:
        libc.free(block)
    try:
        yield
    finally:
        libc.free(highest)
        libc.malloc_trim(0)
