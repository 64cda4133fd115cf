"""The other processes that a run may use: an executor for folds and features, or torchrun's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, TypeVar

from surefoot.errors import InputError
from surefoot.extras import require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 256
"""How many tasks wait in an executor, whose number of workers is not known."""
RANKS = ContextVar[Any]("ranks", default=None)
"""Under torchrun, the `Ranks` that train each network together."""
_executor = ContextVar[Any]("executor", default=None)


@contextmanager
def using_workers(executor: Any = None, scheduler: str | None = None) -> Iterator[None]:
    """Within this, `on_workers` goes to the executor, or to the Dask cluster at that address.

    An executor is anything whose `submit` gives an object with a `result`, as those of
    concurrent.futures, Dask and submitit do.
    """
    if executor is not None and scheduler is not None:
        raise InputError("Give only one of `executor` and `scheduler`.")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"`executor` is a {type(executor).__name__}, which has no submit method.")
    if scheduler is not None:
        with dask_client(scheduler) as client, using_workers(client.get_executor(pure=False)):
            yield
        return
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def has_workers() -> bool:
    return _executor.get() is not None


def on_workers(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on the executor. What is still waiting when this ends is cancelled."""
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(_executor.get().submit(function, item))
            if len(waiting) >= _IN_FLIGHT:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for task in waiting:
            task.cancel()


def dask_client(address: str) -> Any:
    require_extra("dask", "A Dask cluster")
    try:
        return import_module("distributed").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start it, or correct the address."
        ) from error
