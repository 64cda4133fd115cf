"""What a run may use beside its own thread: other cores, an executor, or torchrun's processes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from surefoot.errors import InputError
from surefoot.extras import require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 256
"""How many tasks wait in an executor, whose number of workers is not known."""
RANKS = ContextVar[Any]("ranks", default=None)
"""Under torchrun, the `Ranks` that train each network together."""


@dataclass(frozen=True)
class Workers:
    executor: Any
    """Anything whose `submit` gives an object with a `result`, as those of concurrent.futures,
    Dask and submitit do.
    """

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """What is still waiting when this ends is cancelled."""
        waiting: deque[Any] = deque()
        try:
            for item in items:
                waiting.append(self.executor.submit(function, item))
                if len(waiting) >= _IN_FLIGHT:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for task in waiting:
                task.cancel()


@cache
def blas() -> Any:
    """NumPy and SciPy each bring a BLAS, whose idle threads would spin against the other's."""
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


def cores_allowed() -> int:
    """`threads` limits BLAS, and other work follows that limit."""
    return int(max((pool["num_threads"] for pool in blas().info()), default=os.cpu_count() or 1))


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`, with an item on each core that BLAS may use. Small fits gain more that way."""
    cores = cores_allowed()
    with blas().limit(limits=1), ThreadPoolExecutor(cores) as threads:
        return [*(threads.map if cores > 1 else map)(function, items)]


@contextmanager
def workers_of(executor: Any, scheduler: str | None) -> Iterator[Workers | None]:
    """Those of the executor, or of the Dask cluster at that address."""
    if executor is not None and scheduler is not None:
        raise InputError("Give only one of `executor` and `scheduler`.")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"`executor` is a {type(executor).__name__}, which has no submit method.")
    if scheduler is None:
        yield None if executor is None else Workers(executor)
    else:
        with dask_client(scheduler) as client:
            yield Workers(client.get_executor(pure=False))


def dask_client(address: str) -> Any:
    require_extra("dask", "A Dask cluster")
    try:
        return import_module("distributed").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start it, or correct the address."
        ) from error
