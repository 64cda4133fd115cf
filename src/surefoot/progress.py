"""Telling the user how far the work is, on standard error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
import rich.text
from rich.console import Console


class Progress:
    """Says nothing. `ConsoleProgress` is the one that does."""

    @contextmanager
    def stage(
        self, title: str, steps: int | None = None, done: int = 0, unit: str = "steps"
    ) -> Iterator[None]:
        yield

    def step(self) -> None:
        pass

    def status(self, text: str) -> None:
        """The latest figures of the current stage."""

    def say(self, text: str) -> None:
        pass


def reporter_for(progress: bool) -> Progress:
    return ConsoleProgress() if progress else Progress()


class ConsoleProgress(Progress):
    """A bar with the time left on a terminal; plain lines in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._is_live = self._console.is_terminal or self._console.is_jupyter
        self._bar = self._new_bar()

    @contextmanager
    def stage(
        self, title: str, steps: int | None = None, done: int = 0, unit: str = "steps"
    ) -> Iterator[None]:
        # Whole runs end too seldom for the last two minutes to tell their pace.
        self._bar = self._new_bar() if unit == "steps" else self._new_bar(math.inf)
        task = self._bar.add_task(title, total=steps, completed=done, status="")
        if unit != "steps":
            # The pace counts from the first advance, and workers' first runs end together.
            self._bar.advance(task, 0)
        if steps and steps > 1 and not self._is_live:
            self.say(f"{title}: {steps - done:,} {unit}")
        if self._is_live:
            self._bar.start()
        try:
            yield
        finally:
            if self._is_live:
                self._bar.stop()

    def step(self) -> None:
        self._bar.advance(self._bar.task_ids[0])

    def status(self, text: str) -> None:
        task = self._bar.tasks[0]
        self._bar.update(task.id, status=text)
        if not self._is_live:
            minutes, seconds = divmod(round(task.time_remaining or 0), 60)
            self.say(f"{text}; {minutes}:{seconds:02} left" if task.time_remaining else text)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def _new_bar(self, speed_period: float = 120) -> rich.progress.Progress:
        return rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=16),
            _TimeLeft(compact=True),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=speed_period,
            redirect_stdout=False,
        )


class _TimeLeft(rich.progress.TimeRemainingColumn):
    def render(self, task: rich.progress.Task) -> rich.text.Text:
        text = super().render(task)
        return text + " left" if task.total else text
