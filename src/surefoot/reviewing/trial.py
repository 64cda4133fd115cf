"""The command that the page recommends, run on a copy of the checks into a scratch folder.

Only a trained model has an accuracy. In a process of its own, it does not slow the answers.
That process is this module, run as a program.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import filelock

from surefoot.files.cache import cache_folder

_LOCK = "server.lock"


class Trial:
    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[str] | None = None
        self.answers: object = None
        """Those that the last trial began with."""
        self.result: dict[str, Any] | None = None
        """The last finished run's `noise`, and the `answers` that it is of."""
        self.error: str | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, checks: Path, answers: object) -> None:
        if self.is_running:
            return
        _remove_leftovers(folder := cache_folder("scratch"))
        with ExitStack() as held:
            scratch = held.enter_context(tempfile.TemporaryDirectory(dir=folder))
            held.enter_context(_lock(scratch))
            (copy := Path(scratch, checks.name)).write_bytes(checks.read_bytes())
            flags = ["--checked", str(copy), "--out", str(Path(scratch, "run")), "--json"]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, scratch, *self._arguments, *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
            self._thread = threading.Thread(target=self._finish, args=[held.pop_all()], daemon=True)
        self.answers, self.error = answers, None
        self._thread.start()

    def stop(self) -> None:
        if self._process and self._thread:
            self._process.kill()
            self._thread.join(timeout=5)

    def _finish(self, held: ExitStack) -> None:
        assert self._process
        with held:
            out, messages = self._process.communicate()
        if self._process.returncode:
            self.error = messages.rpartition("Error: ")[2].strip()[-500:] or "It was stopped."
        else:
            self.result = {"noise": json.loads(out)["noise"], "answers": self.answers}


def _lock(scratch: str | Path) -> filelock.BaseFileLock:
    """The server holds it. The system frees it however the server ends, on every platform."""
    return filelock.FileLock(Path(scratch, _LOCK), thread_local=False)


def _remove_leftovers(folder: Path) -> None:
    """Of trials that were killed together with their server."""
    for lock in list(folder.glob(f"*/{_LOCK}")):
        with suppress(OSError), _lock(lock.parent).acquire(blocking=False):
            shutil.rmtree(lock.parent, ignore_errors=True)


def _end_with_the_server(scratch: str) -> None:
    _lock(scratch).acquire(poll_interval=0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_server, args=[sys.argv.pop(1)], daemon=True).start()
    runpy.run_module("surefoot", run_name="__main__")
