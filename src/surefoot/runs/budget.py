"""`minutes`: the options that spend this much time best, from a short probe of this machine."""

import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.data.corpus import Corpus
from surefoot.data.sampling import rows_to_test
from surefoot.errors import InputError, quietly, shown
from surefoot.learners.learner import Context
from surefoot.options.declaring import BUDGETS
from surefoot.progress import Progress
from surefoot.recipe.resolve import NO_ENCODER, Request, read_toml
from surefoot.runs import layout
from surefoot.runs.encoder_choice import choose_encoder
from surefoot.runs.folder import RunFolder
from surefoot.runs.identity import identity, run_key
from surefoot.runs.job import Job, prepare_on
from surefoot.runs.learning import learn
from surefoot.runs.row_forecast import BESIDE_FITTING, RowForecast
from surefoot.runs.score_sources import upfront_cost

_PLANNED = ("max_rows", "finetune_epochs", *BUDGETS)
_FEWEST_ROWS, _ROWS_A_CLASS, _MOST_GROWTH = 200, 4, 16
_FAR = 8
"""A forecast of so many times the last timing is not trusted, unless much time is left over."""
_FOR_A_PROBE, _FOR_RIVAL_ENCODERS, _FOR_TIMING_AN_ENCODER = 0.4, 0.12, 0.02
"""The shares of the time left that each may take."""
_TO_WRITE = 3.0
"""Seconds for the report."""
_SMALL_FITS = 10.0
"""Seconds for the smallest probe and run, where a budget is refused before either is timed."""
_PASSES_A_STEP, _BESIDE_STEPS = 3.4, 1.2
"""A training step costs so many forward passes; and rounds are also evaluated and saved."""
_FEWEST_TO_TUNE, _LEAST_EPOCHS, _MOST_EPOCHS, _MOST_IMAGE_EPOCHS = 1000, 0.2, 4.0, 200
_VALIDATION_ROWS = 500


def check_minutes(minutes: Any, asked: Request) -> None:
    if isinstance(minutes, bool) or not (
        isinstance(minutes, Real) and 0 < float(minutes) < math.inf
    ):
        raise InputError(f"`minutes` takes a number above 0, not {minutes!r}.")
    for name in (name for name in _PLANNED if name in asked.stated):
        raise InputError(f"`minutes` plans `{name}` itself. Give one of them.")


def planned(job: Job, asked: Request, minutes: float, began: float, progress: Progress) -> Job:
    """`began` is when the command did, by `time.perf_counter`."""
    seconds = 60 * minutes - (time.perf_counter() - began)
    job, notes = choose_encoder(job, asked, progress, _FOR_RIVAL_ENCODERS * seconds)
    encoder = job.options.encoder or NO_ENCODER * (job.options.model == "blend")
    planner = _Planner(
        job, replace(asked, default_encoder=encoder or None), minutes, began, progress
    )
    options = planner.options()
    budget = {"minutes": minutes, "options": options, "encoder": encoder}
    return as_planned(job.read, asked, budget | {"of": _request_key(job.read, asked)}).noting(notes)


def plan_in_words(budget: Mapping[str, Any]) -> str:
    words = " ".join(f"{name}={value}" for name, value in budget["options"].items())
    plan = f"The plan for {budget['minutes']:g} min: {words or 'the usual run, which takes less'}."
    if "max_rows" in budget["options"] and budget["minutes"] < 1:
        plan += " Planning takes much of so short a budget, so a run on all rows may be as quick."
    return plan


def as_planned(corpus: Corpus, asked: Request, budget: Mapping[str, Any]) -> Job:
    asked = replace(_with_plan(asked, budget["options"]), default_encoder=budget["encoder"] or None)
    return replace(prepare_on(corpus, asked), budget=budget)


def stored_budget(run: Path, minutes: float | None, corpus: Corpus, asked: Request) -> Any:
    """The plan of the run in that folder, if it was for this request. Timings never repeat."""
    budget = _budget_in(run) if minutes else {}
    is_same = budget and budget["minutes"] == minutes
    return budget if is_same and budget["of"] == _request_key(corpus, asked) else None


def other_plan(folder: RunFolder, minutes: float | None) -> InputError:
    theirs = _budget_in(folder.path).get("minutes")
    how = "with other data or options"
    if theirs != minutes:
        how = f"with `minutes={theirs:g}`" if theirs else "without `minutes`"
    return InputError(f"{shown(folder.path)} holds a run {how}. {folder.if_taken}")


def _budget_in(run: Path) -> Any:
    recipe = run / layout.RECIPE
    return read_toml(recipe).get("run", {}).get("budget", {}) if recipe.is_file() else {}


def _request_key(corpus: Corpus, asked: Request) -> str:
    return run_key(identity(asked.resolve(), corpus.fingerprint))


@dataclass(frozen=True)
class _Planner:
    job: Job
    asked: Request
    minutes: float
    began: float
    progress: Progress

    @property
    def left(self) -> float:
        return 60 * self.minutes - (time.perf_counter() - self.began) - _TO_WRITE

    def options(self) -> dict[str, Any]:
        with self.progress.stage("Timing this machine"), self.job.learner.machine(), quietly():
            is_frozen = self.job.options.pretrained and not self.job.options.finetune
            if self.job.learner.trains_in_rounds and not is_frozen:
                return self._of_network()
            return self._of_rows()

    def _of_network(self) -> dict[str, Any]:
        """More epochs than usual repay only on images."""
        job, rows, usual = self.job, self.job.rows, self.job.options.epochs or 1
        job.encode(self.progress)
        cost = job.learner.forecast(rows.train, rows.val).epoch_equivalents or usual
        cost += upfront_cost(job.options, len(rows.train))
        seconds = job.learner.seconds_a_sample(rows.train) * len(rows.train) * cost / usual
        most = _MOST_IMAGE_EPOCHS if rows.corpus.kind == "images" else usual
        epochs, least = self.left / (_BESIDE_STEPS * seconds), job.options.warmup + 1
        if epochs < least:
            raise self._too_little(least * _BESIDE_STEPS * seconds)
        return {"epochs": round(min(epochs, most), 1)}

    def _of_rows(self) -> dict[str, Any]:
        """All rows if the time allows, and else a random sample. What is left may fine-tune."""
        rows, planned = self.job.rows, dict[str, Any]()
        everyone, tested = int(rows.in_use.sum()), len(rows.test or ())
        size = min(everyone, max(_FEWEST_ROWS, _ROWS_A_CLASS * len(rows.classes)))
        a_row, missing = self._encoding(self.job)
        if missing * a_row * (everyone + tested) > self.left and self._may_round():
            planned["int8"] = True
            a_row, missing = self._encoding(self._job(int8=True))
        if (least := missing * a_row * (size + min(tested, rows_to_test(size)))) > self.left:
            raise self._too_little(2 * least + _SMALL_FITS)
        forecast = RowForecast(self.job, missing * a_row, [(size, self._fitting(size, planned))])
        could_tune = self._may_tune() and not planned
        while larger := self._next_probe(forecast, could_tune):
            forecast.timings.append((larger, self._fitting(larger, planned)))
        if (spare := self.left - forecast.whole(everyone)) >= 0:
            return planned | (self._fine_tuning(spare, a_row) if could_tune else {})
        if (least := forecast.whole(forecast.timed_rows)) > self.left + 12 * self.minutes:
            raise self._too_little(least)
        if forecast.timed_rows < everyone:
            planned["max_rows"] = forecast.most_rows(forecast.whole, self.left)
        return planned

    def _next_probe(self, forecast: RowForecast, could_tune: bool) -> int | None:
        """Its rows, if a closer look is needed and can be afforded."""
        everyone, size, allowed = forecast.everyone, forecast.timed_rows, _FOR_A_PROBE * self.left
        is_far = forecast.fitting(everyone) > _FAR * forecast.timings[-1][1]
        if forecast.whole(everyone) <= self.left * (0.3 if could_tune or is_far else 1):
            return None
        larger = min(
            forecast.most_rows(forecast.fitting, BESIDE_FITTING * allowed),
            forecast.most_rows(forecast.whole, self.left - allowed),
            _MOST_GROWTH * size,
            everyone // 2,
        )
        spent = sum(seconds for _, seconds in forecast.timings)
        return larger if larger >= 2 * size and spent <= allowed else None

    def _fine_tuning(self, seconds: float, a_row: float) -> dict[str, Any]:
        rows = self.job.rows
        everyone, planned = int(rows.in_use.sum()), dict[str, Any]()
        held = len(rows.val) or min(everyone // 5, max(_VALIDATION_ROWS, everyone // 20))
        if not (rows.corpus.val or "val_fraction" in self.asked.stated):
            planned["val_fraction"] = round(held / everyone, 3)
        seconds -= a_row * (2 * held + len(rows.test or ()))
        epochs = seconds / (_PASSES_A_STEP * a_row * (everyone - held))
        if epochs < _LEAST_EPOCHS:
            return {}
        return planned | {"finetune_epochs": round(min(epochs, _MOST_EPOCHS), 2)}

    def _encoding(self, job: Job) -> tuple[float, float]:
        """The seconds that a pretrained model takes for a row, and the share that is not cached."""
        if not job.options.pretrained:
            return 0.0, 0.0
        encoder, raw = job.encoding.encoder.pretrained_part, job.rows.part.raw
        some = raw.take(np.random.default_rng(0).permutation(len(raw))[: encoder.block // 2])
        seconds = encoder.seconds_a_row(
            job.options.device, some, _FOR_TIMING_AN_ENCODER * self.left
        )
        return seconds, encoder.share_to_encode(some)

    def _fitting(self, size: int, planned: dict[str, Any]) -> float:
        job = self._job(**planned, max_rows=max(50, size))
        # Under the run's own seed, an earlier probe's folds would come from the cache in no time.
        options = job.options.model_copy(update={"seed": secrets.randbits(31)})
        job = replace(job, options=options, rows=replace(job.rows, test=None))
        if job.options.pretrained:  # which is timed apart
            job.encode(Progress())
        began = time.perf_counter()
        learn(job, lambda _: Context(), Progress())
        return time.perf_counter() - began

    def _job(self, **planned: Any) -> Job:
        return prepare_on(self.job.read, _with_plan(self.asked, planned))

    def _may_round(self) -> bool:
        encoder = self.job.encoding.encoder.pretrained_part
        return bool(encoder and "int8" not in self.asked.stated and encoder.gains_by_int8)

    def _may_tune(self) -> bool:
        options, rows = self.job.options, self.job.rows
        is_free = not ({"folds", "int8"} & {*self.asked.stated})
        has_encoder = options.model == "blend" and options.pretrained and rows.corpus.kind == "text"
        return bool(
            is_free and has_encoder and (rows.sources.as_given.any(axis=1)).sum() >= _FEWEST_TO_TUNE
        )

    def _too_little(self, seconds: float) -> InputError:
        needed = math.ceil(1.2 * (60 * self.minutes - self.left + seconds) / 6) / 10
        options = self.job.options
        # A linear model would wait as long for the pretrained features.
        has_quicker = options.model != "linear" and not options.pretrained
        return InputError(
            f"`minutes={self.minutes:g}` is too little to plan and train on this data on this "
            f"machine. Give {needed:g}, or train without `minutes`"
            + ", or with a quicker `model`, such as linear" * has_quicker
            + "."
        )


def _with_plan(asked: Request, planned: dict[str, Any]) -> Request:
    return replace(asked, given={**asked.given, **planned})
