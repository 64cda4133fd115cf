"""Handing tasks to an executor until every run has ended."""

import queue
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from surefoot.studies.tasks import Task, perform

ATTEMPTS = 3
_PAUSE = 0.5


class Inline(Executor):
    """Runs each call at once, in this process."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def dispatch(
    tasks: list[Task],
    executor: Executor,
    slots: int,
    on_end: Callable[[Task], None],
    on_retry: Callable[[Task, str], None],
    *,
    waits_for_others: bool = True,
) -> None:
    """Keep up to `slots` tasks with the executor, in order. A student follows its teacher.

    A run that another process holds is tried again later, since that process may die.
    """
    places = {task.key: place for place, task in enumerate(tasks)}
    ready = [task for task in reversed(tasks) if task.teacher_key not in places]  # next is last
    students = defaultdict(list)
    for task in tasks:
        if task.teacher_key in places:
            students[task.teacher_key].append(task)
    held_by_others: list[Task] = []
    deaths: Counter[str] = Counter()
    submitted: dict[Future[None], Task] = {}
    returned: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def collect(future: Future[None]) -> None:
        task = submitted.pop(future)
        error = "cancelled" if future.cancelled() else future.exception()
        if error is not None and not task.folder.outcome(task.key):
            deaths[task.key] += 1
            cause = str(error) or type(error).__name__
            if deaths[task.key] < ATTEMPTS:
                on_retry(task, cause)
                ready.append(task)
                return
            task.folder.record_failure(task.key, f"Its worker was lost {ATTEMPTS} times: {cause}")
        if task.folder.outcome(task.key):
            if taught := students.pop(task.key, None):
                ready.extend(taught)
                ready.sort(key=lambda waiting: -places[waiting.key])
            on_end(task)
        else:
            held_by_others.append(task)

    try:
        while ready or submitted or (held_by_others and (waits_for_others or students)):
            while ready and len(submitted) < slots:
                task = ready.pop()
                future = _submit(executor, task)
                submitted[future] = task
                future.add_done_callback(returned.put)
            try:
                collect(returned.get(timeout=_PAUSE))
            except queue.Empty:
                ready[:0] = reversed(held_by_others)
                held_by_others.clear()
    finally:
        for future in submitted:
            future.cancel()


def _submit(executor: Executor, task: Task) -> Future[None]:
    try:
        return executor.submit(perform, task)
    except BrokenExecutor as error:
        refused: Future[None] = Future()
        refused.set_exception(error)
        return refused
