"""One review: the data, its checks file, and what the page may ask of them."""

import os
import shlex
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.data.annotations import table_ids
from surefoot.data.readers.sources import read_corpus
from surefoot.errors import InputError, shown
from surefoot.files.cache import digest
from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.labels.targets import NO_LABEL
from surefoot.paths import user_path
from surefoot.reports.suspects import picture_file
from surefoot.reviewing.answers import Answer, ChecksFile, Edit
from surefoot.reviewing.browsing import Browser, Query
from surefoot.reviewing.estimates import advice, with_unsure, wrong_labels
from surefoot.reviewing.findings import Findings, Known
from surefoot.reviewing.queue import Queue
from surefoot.reviewing.trial import Trial
from surefoot.runs.inspecting import shown_sample
from surefoot.runs.job import prepare_on, with_reachable_encoder
from surefoot.runs.labelling import can_refit
from surefoot.runs.reviewing import Subject

_QUEUED, _ANSWERS_A_RENEWAL, _GUESSES = 20, 10, 5
_WHOLE, _BRIEF = (500, 100_000), (8, 400)
"""How many cells of a sample are sent, and how many characters of each."""


class NotSaved(InputError):
    """The checks file cannot be read or written now. The same edits may succeed later."""


class Session:
    """The page names a sample by its row among the training, validation and unlabelled ones."""

    def __init__(self, subject: Subject, flags: Sequence[str] = ()) -> None:
        """`flags` are the command's options, for the command that trains."""
        assert subject.checked
        _check_path(subject.checked, subject)
        corpus = read_corpus(subject.data, subject.with_checks().resolve())
        # Without the checks, so that no drop or new class asks for new cross-predictions.
        job = prepare_on(corpus, subject.asked, annotate=True)
        self.job = job = with_reachable_encoder(job, subject.asked)
        assert job.annotations
        self._corpus, self._about = job.data.corpus, job.annotations
        rows, classes = self._about.rows, job.data.classes
        given = np.full(len(table_ids(self._corpus)), "", object)
        given[rows] = np.array([*classes, ""], object)[self._about.labels]
        self.file = ChecksFile(subject.checked, self._corpus, classes, given)
        self.identity = digest(table_ids(self._corpus).tolist(), self._corpus.train.inputs_digest)
        """Changes when a row may stand for another sample."""
        self._lock, self._queue = threading.RLock(), Queue(rows, job.options.seed)
        self._unlearnt, self._learnt_from = 0, self.file.answers
        self.findings = Findings(job, self._known)
        self._browser, votes = Browser(job, self.findings), self._about.votes
        self._is_voted = np.isin(np.arange(len(rows)), votes.rows if votes else [])
        recipe = ["--recipe", shown(subject.recipe)] if subject.recipe else []
        data = shown(Path(subject.data)) if subject.recipe else str(subject.data)
        self._train = ["train", data, *recipe, *flags]
        self._trial = Trial(self._train)

    def close(self) -> None:
        self._trial.stop()
        self.findings.stop()

    def state(self) -> dict[str, Any]:
        """What every view needs, and the next samples to check."""
        trouble, findings = None, self.findings
        with self._lock:
            try:
                self.file.refresh()
            except (InputError, OSError) as error:
                trouble = self._trouble(error)
            answers, classes = self.file.answers, self.file.classes
            self._renew(after=_ANSWERS_A_RENEWAL)
        kinds = [answer.kind for answer in answers.values()]
        return {
            "identity": self.identity,
            "name": self._corpus.name,
            "kind": self._corpus.kind,
            "file": shown(self.file.path),
            "samples": len(self._about.rows),
            "has_unlabelled": bool((self._browser.given == NO_LABEL).any()),
            "has_votes": self._about.votes is not None,
            "classes": classes,
            "classes_of_data": len(self.job.data.classes),
            "answered": len(kinds) - kinds.count("none"),
            "queue": [self._to_check(row, drawn) for row, drawn in self._upcoming()],
            "work": findings.work,
            "error": findings.error,
            "trouble": trouble,
            "notice": self.file.notice,
        }

    def save(self, identity: str, edits: list[Edit]) -> dict[str, Any]:
        """`refused` has the answers that stood in an edit's way."""
        if identity != self.identity:
            raise InputError("The data has changed since this page was opened. Reload the page.")
        with self._lock:
            self._positions([edit.row for edit in edits])
            spelled = {answer: self._spelled(answer) for e in edits for answer in (e.was, e.now)}
            edits = [Edit(edit.row, spelled[edit.was], spelled[edit.now]) for edit in edits]
            try:
                refused = self.file.apply(edits)
            except (InputError, OSError) as error:
                raise NotSaved(self._trouble(error)) from error
            found = [{"row": row, "answer": asdict(self.file.answer(row))} for row in refused]
        return {"refused": found, "state": self.state()}

    def listing(self, query: Query) -> dict[str, Any] | None:
        with self._lock:
            self._renew()
            answers = self.file.answers
        if query.view == "history":  # without the rows that only wait
            answers = {row: answer for row, answer in answers.items() if answer.kind != "none"}
        return self._browser.listing(query, Known.of(answers, self.file.classes, self._about.rows))

    def samples(self, rows: list[int], whole: bool = False) -> list[dict[str, Any]]:
        """An unsure random row stays blind, since it may yet be answered."""
        unsure = Answer("unsure", "", "random")
        return [self._sample(row, self.file.answer(row) == unsure, whole) for row in rows]

    def examples(self, codes: list[int], shown_row: int) -> list[list[dict[str, Any]]]:
        """None is a row that is about to be checked, whose label that would give away."""
        known, hidden = self._known(), np.array([shown_row, *dict(self._upcoming())])
        return [self.samples(self._browser.examples(code, known, hidden)) for code in codes]

    def picture(self, row: int, side: int) -> tuple[bytes, str]:
        self._positions([row])
        if self._corpus.kind != "images":
            raise LookupError(row)
        return picture_file(np.asarray(shown_sample(self._corpus, row, side)), side)

    def progress(self, measure: bool = False) -> dict[str, Any]:
        """With `measure`, a trial run begins. A quick one begins whenever it is out of date."""
        trial, opinion, given = self._trial, self.findings.opinion, self._browser.given
        with self._lock:
            self._renew()
            known, answers = self._known(), list(self.file.answers.values())
            version, is_ready = _version(known), known.checks.can_estimate and opinion is not None
            if is_ready and (measure or (can_refit(self.job) and trial.version != version)):
                trial.start(self.file.path, version)
        figures, result = wrong_labels(known, given), trial.result
        checked = result["noise"]["checked"] if result else {}
        curve = opinion.curve if opinion else None
        is_current = bool(result and result["version"] == version)
        if result and is_current:
            curve, figures["changed"] = checked["curve"], checked["changed"]
            if checked["wrong"] is not None:  # with votes, the checks have moved the consensus
                figures["wrong"] = {
                    "value": checked["wrong"],
                    "interval": result["noise"]["interval"],
                }
                figures["confusions"] = checked["confusions"]
        left = len(self._about.rows) - sum(answer.kind != "none" for answer in answers)
        unsure = answers.count(Answer("unsure", "", "random"))
        return figures | {
            "checks": len(known.checks),
            "random": int(known.checks.random.sum()),
            "fewest_random": FEWEST_RANDOM,
            "dropped": len(known.dropped),
            "unsure": sum(answer.kind == "unsure" for answer in answers),
            "unsure_random": unsure,
            "with_unsure": with_unsure(known, given, unsure),
            "curve": curve,
            "advice": advice(figures["wrong"], curve, left, float(np.mean(given == NO_LABEL))),
            "accuracy": checked.get("accuracy"),
            "trial": {
                "ready": is_ready,
                "running": trial.is_running,
                "current": is_current,
                "checks": checked.get("rows"),
                "error": trial.error,
            },
            "command": self.command(),
        }

    def command(self) -> str:
        """It names a folder that does not exist yet."""
        endings = chain([""], (f"-{number}" for number in count(2)))
        folders = (Path("runs", f"{self._corpus.name}-checked{ending}") for ending in endings)
        out = next(folder for folder in folders if not folder.exists())
        words = ["surefoot", *self._train, "--checked", shown(self.file.path), "--out", str(out)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def _trouble(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"{shown(self.file.path)}: {error.strerror}."
        return str(error)

    def _known(self) -> Known:
        with self._lock:
            return Known.of(self.file.answers, self.file.classes, self._about.rows)

    def _renew(self, after: int = 1) -> None:
        """Have the label model learn again, once the answers have changed so many times."""
        if self.file.answers is not self._learnt_from:
            self._unlearnt += max(1, abs(len(self.file.answers) - len(self._learnt_from)))
            self._learnt_from = self.file.answers
        if self._unlearnt >= after:
            self._unlearnt = 0
            self.findings.renew()

    def _upcoming(self) -> list[tuple[int, str]]:
        opinion = self.findings.opinion
        useful = self._about.rows[opinion.useful].tolist() if opinion else []
        return list(islice(self._queue.upcoming(self.file.answers, useful), _QUEUED))

    def _spelled(self, answer: Answer) -> Answer:
        label = self.file.class_named(answer.label) if answer.kind == "class" else ""
        return replace(answer, label=label)

    def _positions(self, rows: list[int]) -> list[int]:
        in_use = self._about.rows
        positions = np.searchsorted(in_use, rows).clip(max=len(in_use) - 1)
        if (in_use[positions] != rows).any():
            raise LookupError(rows)
        return list(positions.tolist())

    def _to_check(self, row: int, drawn: str) -> dict[str, Any]:
        return self._sample(row, is_blind=drawn == "random", whole=True) | {"drawn": drawn}

    def _sample(self, row: int, is_blind: bool, whole: bool) -> dict[str, Any]:
        [position], findings = self._positions([row]), self.findings
        sample: dict[str, Any] = {"row": row, "answer": asdict(self.file.answer(row))}
        if self._corpus.kind != "images":
            sample |= self._content(row, *(_WHOLE if whole else _BRIEF))
        if is_blind:  # also without its id, which for a photo names the class's folder
            return sample | {"blind": True}
        sample["id"] = str(self._about.ids[position])
        sample["given"] = [*self.job.data.classes, None][self._browser.given[position]]
        if self._is_voted[position]:
            sample["voted"] = True
        if opinion := findings.opinion:
            probs, classes = opinion.probs[position], opinion.known.classes
            likeliest = np.argsort(-probs, kind="stable")[:_GUESSES]
            sample["guesses"] = [
                [classes[code], round(float(probs[code]), 3)] for code in likeliest
            ]
        if findings.unfamiliarity is not None:
            sample["unfamiliarity"] = float(findings.unfamiliarity[position])
        return sample

    def _content(self, row: int, most_cells: int, most_characters: int) -> dict[str, Any]:
        found, texts = shown_sample(self._corpus, row), self._corpus.columns.texts
        if not isinstance(found, Mapping):
            found = {f"x{column}": f"{value:g}" for column, value in enumerate(found.tolist())}
        names = sorted(found, key=lambda name: name not in texts)[:most_cells]
        cells = [
            {
                "name": name,
                "value": found[name][:most_characters] + "…" * (len(found[name]) > most_characters),
                "is_text": name in texts,
            }
            for name in names
        ]
        return {"cells": cells, "more": len(found) - len(cells)}


def _version(known: Known) -> str:
    checks = known.checks
    return digest(known.classes, checks.rows, checks.answers, checks.random, known.dropped)


def _check_path(checks: Path, subject: Subject) -> None:
    if checks.suffix.lower() not in (".csv", ".tsv") or checks.is_dir():
        raise InputError(
            f"The page saves to a CSV or TSV file, and {shown(checks)} is none. Save it as CSV and "
            "give that as `checked`, or use `next`, which reads any table."
        )
    options = [value for value in subject.asked.stated.values() if isinstance(value, Path)]
    for source in (user_path(subject.data), *options):
        if source.exists() and checks.resolve().is_relative_to(source.resolve()):
            raise InputError(
                f"The page would write to {shown(checks)}, which is part of the data in "
                f"{shown(source)}. Give a file outside it as `checked`."
            )
