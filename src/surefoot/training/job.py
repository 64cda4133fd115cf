"""A run, checked and ready to train. Nothing here trains, writes a run or imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.data.corpus import Corpus
from surefoot.data.dataset import Dataset, make_dataset
from surefoot.data.score_files import read_score_file
from surefoot.data.sources import read_corpus
from surefoot.errors import InputError
from surefoot.recipe.options import MACHINE, Options, in_group, plain
from surefoot.recipe.resolve import Request, request
from surefoot.runs.identity import identity
from surefoot.selection.schedule import Schedule
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Selector
from surefoot.training.cost import needs_cscores, planned_cost, upfront_cost
from surefoot.training.teachers import check_teacher, recorded_scores


@dataclass(frozen=True)
class Job:
    recipe: str
    options: Options
    data: Dataset
    identity: Mapping[str, Any]
    stored_scores: ScoreTable | None
    """From a score file or a teacher's record."""
    notes: tuple[str, ...]

    def describe(self) -> dict[str, Any]:
        """The part of a result, or of a plan, that says what the run is."""
        data, machine = self.data, in_group(MACHINE)
        return {
            "recipe": self.recipe,
            "options": {n: plain(v) for n, v in self.options.active.items() if n not in machine},
            "data": {
                "name": data.corpus.name,
                "kind": data.corpus.kind,
                "fingerprint": data.corpus.fingerprint,
                "classes": list(data.classes),
                "train": len(data.train),
                "validation": len(data.val),
                "test": len(data.test) if data.test else 0,
                "labels_changed": data.labels_changed,
            },
        }


def plan(data: Any, *, recipe: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """What `train` would do with the same arguments: its steps, pools and cost."""
    job = prepare(data, request(recipe, options))
    selector = Selector(job.data.train.labels, job.options, job.stored_scores)
    rounds = list(selector.schedule)
    return {
        **job.describe(),
        "rounds": len(rounds),
        "steps": sum(round.steps for round in rounds),
        "pools": [round.pool_size for round in rounds],
        "epoch_equivalents": planned_cost(selector),
        "upfront_epoch_equivalents": upfront_cost(job.options, len(job.data.train)),
        "notes": list(job.notes),
    }


def prepare(data: Any, asked: Request) -> Job:
    return prepare_on(read_corpus(data, asked.resolve()), asked)


def prepare_on(corpus: Corpus, asked: Request) -> Job:
    options = asked.resolve(corpus.defaults)
    data = make_dataset(corpus, options)
    _check_suits_data(options, data)
    stored, notes = None, list(data.notes)
    if isinstance(options.score, Path):
        from_file = read_score_file(options.score, data)
        stored = ScoreTable.fixed(from_file.difficulty)
        if from_file.know_clean_labels and options.label_noise:
            notes.append(
                "The published c-scores were computed from the clean labels, so they know nothing "
                "of this run's wrong ones. Use `score=cscore` for scores of the labels as given."
            )
    elif options.teacher is not None:
        check_teacher(options.teacher, data)
        if options.teacher_scores == "recorded":
            stored = recorded_scores(options.teacher, options, data)
    identifying = identity(options, corpus.fingerprint)
    return Job(asked.recipe, options, data, identifying, stored, tuple(notes))


def _check_suits_data(options: Options, data: Dataset) -> None:
    corpus, samples = data.corpus, len(data.train)
    if corpus.kind != "images":
        if options.augment != "none":
            raise InputError("`augment` has no effect on data that is not images. Drop it.")
        for name in ("model", "cscore_model"):
            model = getattr(options, name)
            if isinstance(model, str) and model != "mlp":
                raise InputError(
                    f"`{name}={model}` takes images, and these samples are rows of features. "
                    f"Use `{name}=mlp`, or give samples × height × width."
                )
    if corpus.mirrors is False and "flip" in options.augment:
        raise InputError(
            f"`augment={options.augment}` would mirror {corpus.name}, which changes what an image "
            "shows. Use `augment=crop` or `augment=none`."
        )
    if needs_cscores(options) and options.cscore_folds > samples:
        raise InputError(
            f"`cscore_folds={options.cscore_folds}` is more than the {samples} training samples. "
            "Lower it."
        )
    if len(np.unique(data.train.labels)) < 2:
        raise InputError("The training split holds one class only. Train on more samples.")
    Schedule(samples, options).check_selects()
