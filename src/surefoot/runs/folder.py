"""Claiming a folder for a run, and writing to it while the claim holds."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from surefoot.errors import DivergedError, InputError, listing, shown
from surefoot.files.atomic import PARTIAL_FILES, write_json, write_json_lines, write_text
from surefoot.options.declaring import MACHINE, each_of
from surefoot.recipe.options import Options, is_in_memory, plain, under
from surefoot.recipe.resolve import NO_ENCODER, read_toml
from surefoot.runs import layout
from surefoot.runs.identity import differences, precision_differences, run_key, stored_identity
from surefoot.runs.layout import holds_training
from surefoot.runs.run import read_run


class BusyError(InputError):
    """Another process is training in the folder."""


@dataclass(frozen=True)
class RunFolder:
    path: Path
    options: Options
    identity: Mapping[str, Any]
    budget: Mapping[str, Any] | None = None

    def is_finished(self) -> bool:
        """Whether this very run is done there. A folder that holds anything else is refused."""
        self._refuse_other_content()
        return (self.path / layout.RESULT).is_file()

    @property
    def if_taken(self) -> str:
        """What to do about another run there. Deleting would lose checks that are kept in it."""
        files = (own for own in each_of(self.options.checked) if isinstance(own, Path))
        if any(self.path.resolve() in file.resolve().parents for file in files):
            return "Give another `out`."
        return "Give another `out`, or delete that folder to start afresh."

    def suits(self) -> bool:
        """Whether it is free, or holds this very run."""
        try:
            self._refuse_other_content()
        except InputError:
            return False
        return True

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder's lock, and record there how the block ends if it fails."""
        self._refuse_other_content()
        with self._locked():
            if not self.is_finished():
                for leftover in (*self.path.glob(PARTIAL_FILES), self.path / layout.DIVERGED):
                    leftover.unlink(missing_ok=True)
                if not holds_training(self.path):
                    self._drop_earlier_run()
                write_text(self.path / layout.RECIPE, self._recipe_toml())
            try:
                yield
            except DivergedError as error:
                write_json(self.path / layout.DIVERGED, {"message": str(error)})
                drop_working_files(self.path)
                raise
            except InputError:
                if not holds_training(self.path):
                    self._vacate()
                raise

    def write_history(self, history: list[dict[str, Any]]) -> None:
        write_json_lines(self.path / layout.HISTORY, history)

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self.path / layout.RESULT, result)
        drop_working_files(self.path)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / layout.LOCK)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise BusyError(
                f"Another process is training in {shown(self.path)}. Wait, or give another `out`."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {shown(self.path)}: {error.strerror}. Give another `out`."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def _refuse_other_content(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{shown(self.path)} is a file. Give a folder as `out`.")
        recipe = self.path / layout.RECIPE
        written = read_toml(recipe) if recipe.is_file() else {}
        stored = written.get("run")
        if not isinstance(stored, dict):
            others = sorted(p.name for p in self.path.iterdir() if not p.name.startswith("."))
            if others:
                raise InputError(
                    f"{shown(self.path)} holds files that are no run ({listing(others, 3)}). "
                    "Give a new or empty folder as `out`."
                )
            return
        layout.check_format_version(stored.get("format_version"), recipe)
        changes = differences(stored_identity(self.path), self.identity)
        if not changes and (self.path / layout.RESULT).is_file():
            changes = precision_differences(read_run(self.path).to_dict(), self.options)
        if changes and holds_training(self.path):
            raise InputError(
                f"{shown(self.path)} holds a different run:\n"
                + "".join(f"  {change}\n" for change in changes)
                + self.if_taken
            )

    def _recipe_toml(self) -> str:
        """It can be given as a recipe, so it names only what another run could be given too."""
        values = {name: plain(value) for name, value in self.options.active.items()}
        machine = {name: values.pop(name) for name in under(MACHINE) if name in values}
        arrays = {name for name, value in self.options if is_in_memory(value)}
        record = {
            "format_version": layout.FORMAT_VERSION,
            "key": run_key(self.identity),
            "identity": dict(self.identity),
            **({"budget": dict(self.budget)} if self.budget else {}),
        }
        options = {name: value for name, value in values.items() if name not in arrays}
        return tomli_w.dumps({**options, "machine": machine, "run": record})

    def _drop_earlier_run(self) -> None:
        """Its test predictions or scores would pass for those of a run that writes none."""
        drop_working_files(self.path)
        for name in (layout.HISTORY, layout.VALIDATION, layout.TEST, layout.SCORES, layout.REPORT):
            (self.path / name).unlink(missing_ok=True)

    def _vacate(self) -> None:
        drop_working_files(self.path)
        for name in (layout.HISTORY, layout.RECIPE, layout.LOCK):
            with suppress(OSError):
                (self.path / name).unlink()
        with suppress(OSError):
            self.path.rmdir()


def encoder_of_run(run: Path) -> str | None:
    """A run goes on with the encoder that it began with, whatever could be fetched or found now."""
    if not (holds_training(run) and (run / layout.RECIPE).is_file()):
        return None
    written = read_toml(run / layout.RECIPE)
    return written.get("encoder", NO_ENCODER) if written.get("model") == "blend" else None


def drop_working_files(run: Path) -> None:
    """A kill just after the result was written leaves them in a finished run, perhaps read-only."""
    for name in (layout.CHECKPOINT, layout.VERSIONS):
        with suppress(OSError):
            (run / name).unlink()
    shutil.rmtree(run / layout.ROUND_SCORES, ignore_errors=True)
