"""A run, checked and ready to train. Nothing here trains, writes a run or imports torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from surefoot.data.cautions import cautions
from surefoot.data.corpus import Corpus
from surefoot.data.dataset import Dataset, Samples, make_dataset
from surefoot.data.readers.sources import read_corpus
from surefoot.data.score_files import read_score_file
from surefoot.data.splits import stratified_sample
from surefoot.features.encoding import EncodedPart, Encoding, Wanted
from surefoot.options.declaring import MACHINE
from surefoot.progress import Progress
from surefoot.recipe.options import Options, plain, under
from surefoot.recipe.resolve import Request, defaults_for, request
from surefoot.runs.identity import identity
from surefoot.seeds import Stream, generator
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Selector
from surefoot.training.cost import planned_cost, upfront_cost
from surefoot.training.suitability import check_suits_data, notes_on_defaults
from surefoot.training.teachers import check_teacher, notes_on_teacher, recorded_scores


@dataclass(frozen=True)
class Job:
    recipe: str
    options: Options
    data: Dataset
    identity: Mapping[str, Any]
    stored_scores: ScoreTable | None
    """From a score file or a teacher's record."""
    notes: tuple[str, ...]
    encoding: Encoding

    @cached_property
    def noise_sample(self) -> Samples:
        """The validation samples on which training estimates the noise, few enough to be cheap."""
        val, most = self.data.val, max(1, len(self.data.train) // 4)
        if len(val) <= most:
            return val
        draw = generator(self.options.seed, Stream.NOISE_SAMPLE).random(len(val))
        return val.take(stratified_sample(val.labels, most, draw))

    def selector(self, table: ScoreTable | None) -> Selector:
        return Selector(self.data.train.labels, self.options, table, len(self.noise_sample))

    def encode(self, progress: Progress) -> None:
        """Encode the inputs now and show how far that is. Otherwise their first use does it."""
        for name, samples in (
            ("training", self.data.train),
            ("validation", self.data.val),
            ("test", self.data.test),
        ):
            part = samples and samples.part
            if isinstance(part, EncodedPart) and not part.is_encoded:
                steps = math.ceil(len(part.labels) / part.encoder.block)
                with progress.stage(f"Encoding the {name} data", steps):
                    part.encode(progress.step)

    def describe(self) -> dict[str, Any]:
        """The part of a result, or of a plan, that says what the run is."""
        data, machine = self.data, under(MACHINE)
        return {
            "recipe": self.recipe,
            "options": {n: plain(v) for n, v in self.options.active.items() if n not in machine},
            "data": {
                "name": data.corpus.name,
                "kind": data.corpus.kind,
                "fingerprint": data.corpus.fingerprint,
                "columns": data.corpus.columns.to_dict(),
                "classes": list(data.classes),
                "train": len(data.train),
                "validation": len(data.val),
                "test": len(data.test) if data.test else 0,
                "labels_changed": data.labels_changed,
            },
        }


def plan(data: Any, *, recipe: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """What `train` would do with this data, recipe and options: its steps, pools and cost."""
    job = prepare(data, request(recipe, options))
    selector = job.selector(job.stored_scores)
    rounds, is_open = list(selector.schedule), job.options.paces_by_noise
    return {
        **job.describe(),
        "rounds": job.options.rounds if is_open else len(rounds),
        "steps": sum(round.steps for round in rounds),
        "pools": None if is_open else [round.pool_size for round in rounds],
        "epoch_equivalents": planned_cost(selector),
        "upfront_epoch_equivalents": upfront_cost(job.options, len(job.data.train)),
        "notes": list(job.notes),
    }


def prepare(data: Any, asked: Request) -> Job:
    return prepare_on(read_corpus(data, asked.resolve()), asked)


def prepare_on(corpus: Corpus, asked: Request) -> Job:
    options = asked.resolve(defaults_for(corpus))
    data = make_dataset(corpus, options)
    check_suits_data(options, data)
    stored, notes = None, [*notes_on_defaults(asked, options, corpus), *cautions(data), *data.notes]
    if isinstance(options.score, Path):
        from_file = read_score_file(options.score, data)
        stored = ScoreTable.fixed(from_file.difficulty)
        if from_file.know_clean_labels and options.label_noise:
            notes.append(
                "The published c-scores were computed from the clean labels, so they know nothing "
                "of this run's wrong ones. Use `score=cscore` for scores of the labels as given."
            )
        if from_file.know_clean_labels and data.labels_corrected:
            notes.append(
                "The published c-scores were computed from the original labels, not from those of "
                "`label_file`. Use `score=cscore` for scores of the labels as given."
            )
    elif options.teacher is not None:
        check_teacher(options.teacher, data)
        notes += notes_on_teacher(options.teacher, options, data)
        if options.teacher_scores == "recorded":
            stored = recorded_scores(options.teacher, options, data)
    identifying = identity(options, corpus.fingerprint)
    encoding = Encoding(
        data,
        Wanted(
            options.pretrained,
            not options.finetune,
            options.model == "bag",
            options.image_size,
            options.device,
        ),
    )
    return Job(asked.recipe, options, encoding.data, identifying, stored, tuple(notes), encoding)
