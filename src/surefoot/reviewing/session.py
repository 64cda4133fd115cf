"""One review: the data, its checks file, and what the page may ask of them."""

import os
import shlex
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.data.check_files import RANDOM
from surefoot.errors import InputError, shown
from surefoot.files.cache import digest
from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.labels.targets import NO_LABEL
from surefoot.paths import user_path
from surefoot.reports.suspects import picture_file
from surefoot.reviewing.answers import Answer, ChecksFile, Edit
from surefoot.reviewing.browsing import Browser, Query
from surefoot.reviewing.estimates import advice, towards
from surefoot.reviewing.findings import Findings
from surefoot.reviewing.queue import Plan, Queue, Tab
from surefoot.reviewing.trial import Trial
from surefoot.runs.aims import Aim, seed_of
from surefoot.runs.inspecting import shown_sample
from surefoot.runs.label_findings import describe_checks
from surefoot.runs.subject import Subject

_ANSWERS_A_RENEWAL, _SHORTLIST = 10, 8
_WHOLE, _BRIEF = (500, 100_000), (8, 400)
"""How many cells of a sample are sent, and how many characters of each."""


class NotSaved(InputError):
    """The checks file cannot be read or written now. The same edits may succeed later."""


class Session:
    def __init__(
        self, subject: Subject, flags: Sequence[str] = (), aim: Aim | None = None, checker: str = ""
    ) -> None:
        """`flags` are the command's options, for the command that trains."""
        assert subject.checked
        _check_path(subject.checked, subject)
        self.job = job = subject.prepared()
        rows, self._corpus = job.rows, job.rows.corpus
        self.file = ChecksFile(subject.checked, rows, checker)
        self._is_offered = rows.in_use & ~rows.is_dropped_by_file
        self.identity = digest(rows.ids.tolist(), self._corpus.train.inputs_digest)
        """Changes when a row may stand for another sample."""
        self._lock = threading.RLock()
        self._queue = Queue(np.flatnonzero(self._is_offered), seed_of(checker, job.options.seed))
        self.findings = Findings(job, self.file, aim or Aim())
        self._browser, votes = Browser(self.file, self.findings), rows.sources.votes
        self._is_voted = np.isin(np.arange(len(rows)), votes.rows if votes else [])
        recipe = ["--recipe", shown(subject.recipe)] if subject.recipe else []
        data = shown(Path(subject.data)) if subject.recipe else str(subject.data)
        self._train = ["train", data, *recipe, *flags]
        self._trial = Trial(self._train)

    def close(self) -> None:
        self._trial.stop()
        self.findings.stop()

    def state(self, tab: Tab) -> dict[str, Any]:
        """What every view needs, and the tab's next samples to check."""
        trouble, findings, file = None, self.findings, self.file
        with self._lock:
            try:
                file.refresh()
            except (InputError, OSError) as error:
                trouble = self._trouble(error)
            findings.renew(after=_ANSWERS_A_RENEWAL)
            answers, changes = file.answers, file.changes
            plan = findings.opinion.plan if findings.opinion else Plan()
            owed = file.rows.check_sample().random_owed
            queue = self._queue.deal(tab, answers, file.repeats, plan, owed)
            file.offered |= {row: plan.chances.get(row) for row in queue if row not in tab.shown}
        kinds = [answer.kind for answer in (answers | file.repeats).values()]
        return {
            "identity": self.identity,
            "name": self._corpus.name,
            "kind": self._corpus.kind,
            "file": shown(self.file.path),
            "samples": int(self._is_offered.sum()),
            "has_unlabelled": bool((self._browser.given == NO_LABEL)[self._is_offered].any()),
            "has_labels": bool((self._browser.given != NO_LABEL).any()),
            "has_votes": bool(self._is_voted.any()),
            "classes": file.rows.classes,
            "descriptions": file.descriptions,
            "has_repeats": bool(file.repeats),
            "classes_of_data": len(self.job.rows.classes_before_checks),
            "answered": len(kinds) - kinds.count("none"),
            "changes": changes,
            "queue": [self._sample(r, how == RANDOM) | {"drawn": how} for r, how in queue.items()],
            "work": findings.work,
            "error": findings.error,
            "trouble": trouble,
            "notice": self.file.notice,
        }

    def leave(self, tab: Tab) -> None:
        with self._lock:
            self._queue.release(tab)

    def save(self, tab: Tab, identity: str, edits: list[Edit]) -> dict[str, Any]:
        """`refused` has the samples whose answers were not those that the person saw."""
        if identity != self.identity:
            raise InputError("The data has changed since this page was opened. Reload the page.")
        with self._lock:
            for edit in edits:
                self._row(edit.row)
            spelled = {answer: self._spelled(answer) for e in edits for answer in (e.was, e.now)}
            edits = [Edit(edit.row, spelled[edit.was], spelled[edit.now]) for edit in edits]
            try:
                refused = self.file.apply(edits)
            except (InputError, OSError) as error:
                raise NotSaved(self._trouble(error)) from error
            return {"refused": self.samples(refused), "state": self.state(tab)}

    def listing(self, query: Query) -> dict[str, Any] | None:
        self.findings.renew()
        return self._browser.listing(query)

    def samples(self, rows: list[int], whole: bool = False) -> list[dict[str, Any]]:
        return [self._sample(row, self.file.answer(row).is_blind, whole) for row in rows]

    def conflicts(self, rows: list[int]) -> list[int]:
        return sorted(self._browser.in_conflict().intersection(rows))

    def examples(self, names: list[str], shown_row: int) -> list[list[dict[str, Any]]]:
        """None is a row that is about to be checked, whose label that would give away."""
        with self._lock:
            hidden = [self._row(number) for number in (shown_row, *self._queue.held)]
        return [self.samples(self._browser.examples(name, hidden)) for name in names]

    def picture(self, number: int, side: int) -> tuple[bytes, str]:
        row = self._row(number)
        if self._corpus.kind != "images":
            raise LookupError(row)
        return picture_file(np.asarray(shown_sample(self._corpus, row, side)), side)

    def progress(self, measure: bool = False) -> dict[str, Any]:
        """With `measure`, a trial run begins. A quick one begins whenever it is out of date."""
        trial, opinion, given = self._trial, self.findings.opinion, self._browser.given
        with self._lock:
            self.findings.renew()
            now = self.file.rows
            answers = {row: a for row, a in self.file.answers.items() if a.kind != "none"}
            is_ready = now.sources.checks.can_estimate and opinion is not None
            is_quick = self.job.learner.can_be_cross_fitted(self._corpus)
            if is_ready and (measure or (is_quick and trial.answers != answers)):
                trial.start(self.file.path, answers)
        # The checks alone give a wider interval, until the label model has learnt them all.
        learnt = opinion.of_checks if opinion and opinion.rows is now else None
        (figures, wrong), result = learnt or describe_checks(now, given, None), trial.result
        # More answers leave an accuracy true of the earlier ones. Changing one of those does not.
        stands = result and result["answers"].items() <= answers.items()
        checked = result["noise"]["checked"] if result and stands else {}
        curve = opinion.of_checks[0]["curve"] if opinion else None
        left = int(self._is_offered.sum()) - len(answers)
        unlabelled = figures["unlabelled"] / self._is_offered.sum()
        wrong = wrong and {name: wrong[name] for name in ("value", "interval")}
        return figures | {
            "checks": figures["rows"],
            "fewest_random": FEWEST_RANDOM,
            "unsure": sum(answer.kind == "unsure" for answer in answers.values()),
            "wrong": wrong,
            "confusions": figures["confusions"] or [],
            "curve": curve,
            "class_shares": opinion and opinion.class_shares,
            "advice": advice(wrong, curve, left, unlabelled)
            if not (left and opinion and opinion.outlook)
            else towards(self.findings.aim, opinion.outlook),
            "accuracy": checked.get("accuracy"),
            "trial": {
                "ready": is_ready,
                "running": trial.is_running,
                "current": bool(result and result["answers"] == answers),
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

    def _spelled(self, answer: Answer) -> Answer:
        label = self.file.class_named(answer.label) if answer.kind == "class" else ""
        return replace(
            answer, label=label, description=" ".join(answer.description.split()) * bool(label)
        )

    def _row(self, number: int) -> int:
        """The row of a sample or of its repeat."""
        repeat, row = divmod(number, len(self._is_offered))
        if repeat < 0 or not self._is_offered[row] or (repeat and row not in self.file.answers):
            raise LookupError(number)
        return row

    def _sample(self, number: int, is_blind: bool, whole: bool = True) -> dict[str, Any]:
        row = self._row(number)
        opinion, unfamiliarity = self.findings.opinion, self.findings.unfamiliarity
        given = [*self.job.rows.classes, None][self._browser.given[row]]
        sample: dict[str, Any] = {"row": number, "answer": asdict(self.file.answer(number))}
        if self._corpus.kind != "images":
            sample |= self._content(row, *(_WHOLE if whole else _BRIEF))
        likely: list[str] = []
        if opinion:
            codes = np.argsort(-opinion.probs[row], kind="stable")[:_SHORTLIST]
            likely = [opinion.rows.classes[code] for code in codes]
        shortlist = [*dict.fromkeys(filter(None, [given, *likely]))][:_SHORTLIST]
        if is_blind:  # also without its id, which for a photo names the class's folder
            # By name, so that no place in the list tells of the label or of the model's guess.
            shortlist = sorted(shortlist, key=str.casefold) if likely else []
            return sample | {"blind": True, "shortlist": shortlist}
        return sample | {
            "id": str(self.job.rows.ids[row]),
            "given": given,
            "said": self.file.said_of(row) if number != row else [],
            "shortlist": shortlist,
            "voted": bool(self._is_voted[row]),
            "guess": opinion and {"name": likely[0], "sure": float(opinion.probs[row].max())},
            "unfamiliarity": None if unfamiliarity is None else float(unfamiliarity[row]),
        }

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
