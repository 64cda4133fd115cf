"""Small files of finished runs, from which a study goes on on another machine.

A run's key changes with Surefoot's code. A record is known by what stays: the data's name and size,
the seed, and the options.
"""

import gzip
import json
import re
import shutil
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.errors import InputError, counted, shown
from surefoot.files.atomic import json_text, write_bytes, write_json, write_json_lines
from surefoot.files.cache import digest, file_digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.options.plugins import Plugin
from surefoot.progress import Progress
from surefoot.recipe.options import Options, declared_default, plain
from surefoot.runs import layout
from surefoot.runs.identity import precision_differences
from surefoot.runs.job import Job
from surefoot.runs.run import read_run
from surefoot.runs.upfront_scores import upfront_scores
from surefoot.selection.scores import ScoreTable
from surefoot.studies.arms import Arm
from surefoot.studies.folder import DONE, StudyFolder
from surefoot.studies.planning import DECIDING_CSCORES, Plan, PlannedRun

_SUFFIX = ".json.gz"


class Records:
    """A folder of records, as one plan reads it and adds to it."""

    def __init__(self, path: Path, plan: Plan, folder: StudyFolder) -> None:
        if path.is_file():
            raise InputError(f"{shown(path)} is a file. Give a folder as `records`.")
        self._path, self._plan, self._folder = path, plan, folder
        stored = {}
        for file in sorted(path.glob(f"*{_SUFFIX}")):
            identity, record = _read(file)
            stored[identity] = file, record["result"]
        self._files: dict[str, Path] = {}
        self._students: dict[str | None, list[PlannedRun]] = defaultdict(list)
        for run in plan.runs:
            self._students[run.teacher_key].append(run)
            if found := stored.get(_identity(self._described(run.arm, run.seed))):
                self._files[run.key], result = found
                refuse_other_precision(run, result, path, "records")
        self._unused = len(stored) - len({*self._files.values()})

    @property
    def summary(self) -> str:
        """So that a mistyped folder, or records of other options, do not go unnoticed."""
        if not self._files and not self._unused:
            return f"{shown(self._path)} holds no records yet."
        others = f", and {self._unused:,} of other data, options or seeds" * bool(self._unused)
        own = counted(len(self._files), "record")
        return f"{shown(self._path)} holds {own} of these runs{others}."

    def stands_in_for(self, run: PlannedRun) -> bool:
        """A teacher's record does only with the files that its untrained students read."""
        if run.key not in self._files:
            return False
        return all(self._beside(run, name).is_file() for name in self._read_by_students(run))

    def restore(self) -> None:
        """Lay the recorded runs out as finished ones, without their models and predictions."""
        for run in self._plan.runs:
            out = self._folder.run(run.key)
            lacks_files = any(not (out / name).exists() for name in self._read_by_students(run))
            if self.stands_in_for(run):
                self._lay_out(run)
            elif lacks_files and self._folder.outcome(run.key) == DONE and _is_record(out):
                shutil.rmtree(out)  # it was laid out before it had these students, and must train

    def keep(self) -> None:
        """Record the finished runs that have no record yet."""
        for run in self._plan.runs:
            if not self.stands_in_for(run) and self._folder.outcome(run.key) == DONE:
                self._write(run)

    def cscores(self, run: PlannedRun) -> Path | None:
        """The start of the name of the file for the run's c-scores, if it computes any."""
        if not run.arm.options.needs_cscores:
            return None
        described = self._described(run.arm, run.seed)
        deciding = {n: v for n, v in described["options"].items() if n in DECIDING_CSCORES}
        name = _identity(described | {"options": deciding})
        measure = [run.arm.options.fold_epochs, described["options"].get("score")]
        return self._path / f"cscores-{digest(name, measure)}"

    def _described(self, arm: Arm, seed: int) -> dict[str, Any]:
        options = {name: _portable(v) for name, v in arm.options.active.items() if name != "seed"}
        if arm.teacher:
            options["teacher"] = self._described(arm.teacher, seed)
        samples = self._plan.work(arm).samples
        return {"data": arm.value("data"), "samples": samples, "seed": seed, "options": options}

    def _read_by_students(self, run: PlannedRun) -> set[str]:
        return {
            layout.SCORES if student.arm.options.teacher_scores == "recorded" else layout.MODEL
            for student in self._students[run.key]
            if student.key not in self._files and self._folder.outcome(student.key) != DONE
        }

    def _beside(self, run: PlannedRun, name: str) -> Path:
        return self._path / self._files[run.key].name.replace(_SUFFIX, f".{name}")

    def _write(self, run: PlannedRun) -> None:
        finished = read_run(self._folder.run(run.key))
        described, result = self._described(run.arm, run.seed), finished.to_dict()
        # Paths mean nothing on another machine.
        del result["out"]
        result["data"]["source"] = None
        paths = [n for n, v in run.arm.options.active.items() if isinstance(v, Path | Plugin)]
        for name in result["options"].keys() & {*paths, "teacher"}:
            result["options"][name] = Path(result["options"][name]).name
        figures = json_text({"result": result, "history": finished.history})
        record = json.loads(figures, parse_float=lambda digits: float(f"{float(digits):.6g}"))
        title = re.sub(r"\W+", "-", f"{described['data']} {run.arm.family}")[:60]
        file = self._path / f"{title}-seed{run.seed}-{_identity(described)}{_SUFFIX}"
        self._path.mkdir(parents=True, exist_ok=True)
        content = gzip.compress(json_text({"run": described, **record}).encode(), mtime=0)
        write_bytes(self._files.setdefault(run.key, file), content)
        for name in self._read_by_students(run):
            write_bytes(self._beside(run, name), (finished.out / name).read_bytes())

    def _lay_out(self, run: PlannedRun) -> None:
        out = self._folder.run(run.key)
        with self._folder.claim(run.key) as is_ours:
            if not is_ours:
                return
            out.mkdir(parents=True, exist_ok=True)
            for name in self._read_by_students(run):
                if not (out / name).exists():
                    write_bytes(out / name, self._beside(run, name).read_bytes())
            if not self._folder.outcome(run.key):
                _, record = _read(self._files[run.key])
                result = record["result"] | {"key": run.key, "is_record": True}
                result["data"]["fingerprint"] = run.arm.corpus.fingerprint
                write_json_lines(out / layout.HISTORY, record["history"])
                write_json(out / layout.RESULT, result)


def refuse_other_precision(
    run: PlannedRun, result: Mapping[str, Any], folder: Path, option: str
) -> None:
    """`result` is the run's, as found in the `folder` that `option` names."""
    for change in precision_differences(result, run.arm.options):
        raise InputError(
            f"{shown(folder)} holds {run.arm.name} in another precision ({change}). Give another "
            f"`{option}`, or drop `precision`."
        )


def with_kept_cscores(job: Job, start: Path, progress: Progress) -> Job:
    """The job with its c-scores from the records, where they are put first if need be."""
    if job.rows.has_checks_or_votes:  # checks and votes change the training split as the run goes
        return job
    train = job.rows.train
    path = start.with_name(f"{start.name}-{digest(train.ids.tolist(), train.labels.tolist())}.npz")
    if not path.is_file():
        with job.learner.machine() as machine:
            table = upfront_scores(job, train, machine["device"], progress)
        assert table
        path.parent.mkdir(parents=True, exist_ok=True)
        write_npz(path, scores=table.at(0).astype(np.float32))
    scores = read_npz(path, ["scores"])["scores"].astype(np.float64)
    return replace(job, stored_scores=ScoreTable.fixed(scores))


def _is_record(out: Path) -> bool:
    return bool(read_run(out).to_dict().get("is_record"))


def _portable(value: Any) -> Any:
    """Files, functions and arrays go by their content."""
    if isinstance(value, Path):
        return file_digest(value) if value.is_file() else value.name
    if isinstance(value, tuple):
        return digest(*(np.asarray(part).tolist() for part in value))
    return value.digest if isinstance(value, Plugin) else plain(value)


def _identity(described: Mapping[str, Any]) -> str:
    """Options that have since been dropped do not count, nor do new ones at their default."""
    options = {
        name: _identity(value) if isinstance(value, dict) else value
        for name, value in described["options"].items()
        if name.partition(".")[0] in Options.model_fields
        and Options.doc(name).in_key
        and value != declared_default(name)
    }
    # So that 25 and 25.0 are alike.
    return digest(json.loads(json.dumps({**described, "options": options}), parse_int=float))


def _read(file: Path) -> tuple[str, dict[str, Any]]:
    """The record's identity, and its content."""
    try:
        record = json.loads(gzip.decompress(file.read_bytes()))
        return _identity(record["run"]), {key: record[key] for key in ("result", "history")}
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{shown(file)} is damaged, or is no record ({error!r}). Restore it or delete it."
        ) from error
