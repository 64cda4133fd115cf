"""A run, checked and ready to train. Nothing here trains, writes a run or imports torch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from surefoot.data.cautions import cautions
from surefoot.data.corpus import Corpus, roles_in_words
from surefoot.data.encoder import Effort
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import Rows, make_rows
from surefoot.data.samples import Samples
from surefoot.data.sampling import sampled
from surefoot.decisions.class_mix import class_shares
from surefoot.errors import InputError, listing, warn
from surefoot.extras import install_hint, require_extra
from surefoot.features.encoding import EncodedPart, Encoding
from surefoot.files.cache import digest
from surefoot.files.table import INDEX, Table
from surefoot.learners.learner import Context, Learner, learner_for
from surefoot.learners.options import CONVOLUTIONAL, is_network
from surefoot.options.declaring import MACHINE, each_of
from surefoot.options.plugins import Estimator
from surefoot.progress import Progress
from surefoot.recipe.keywords import TrainOptions
from surefoot.recipe.options import Options, declared_default, plain, under
from surefoot.recipe.resolve import OF_BLEND, Request, defaults_for, request
from surefoot.runs.identity import identity
from surefoot.runs.score_sources import planned_scores, stored_scores, upfront_cost
from surefoot.runs.validation import Validation, plan_validation
from surefoot.selection.scores import ScoreTable
from surefoot.shares import group_numbers
from surefoot.workers import RANKS, Workers, blas

_SAMPLES = {"features": "rows of features", "table": "rows of a table", "text": "texts"}


@dataclass(frozen=True)
class Job:
    recipe: str
    options: Options
    rows: Rows
    identity: Mapping[str, Any]
    stored_scores: ScoreTable | None
    """From a score file or a teacher's record."""
    notes: tuple[str, ...]
    encoding: Encoding
    read: Corpus
    """The data before unlabelled rows were added."""
    for_review: bool = False
    source: str | list[str] | None = None
    """The data's name or absolute path, where it has one."""
    workers: Workers | None = None
    budget: Mapping[str, Any] | None = None
    """The `minutes`, and the `options` that were planned for them."""

    def noting(self, notes: list[str]) -> "Job":
        return replace(self, notes=(*notes, *self.notes))

    @property
    def learner(self) -> Learner:
        return learner_for(self.options)

    @cached_property
    def validation(self) -> Validation:
        is_quick = self.learner.can_be_cross_fitted(self.rows.corpus)
        return plan_validation(self.rows, self.options, is_quick=is_quick)

    def context(self, progress: Progress, title: str = "Training") -> Context:
        return Context(progress, title, workers=self.workers)

    def encode(self, progress: Progress, versions: Path | None = None) -> None:
        """Encode the inputs now and show how far that is. Otherwise their first use does it."""
        self.encoding.versions = versions or self.encoding.versions
        test = None if self.for_review else self.rows.test
        for name, part in (("training", self.rows.part), ("test", test and test.part)):
            if isinstance(part, EncodedPart) and not part.is_encoded:
                steps = math.ceil(len(part.labels) / part.encoder.block)
                with (
                    progress.stage(f"Encoding the {name} data", steps),
                    blas().limit(limits=self.options.threads),
                ):
                    part.encode(Effort(self.options.device, self.workers, progress.step))
                if (pretrained := part.encoder.pretrained_part) and not self.for_review:
                    for note in pretrained.notes_on_cut_texts(part.raw):
                        warn(f"In the {name} data, {note}")

    def description(self) -> list[str]:
        """How the data was read, in lines to print before any work is spent on it."""
        corpus = self.rows.corpus
        roles = roles_in_words(corpus.columns, corpus.train)
        is_noted = any(note.startswith(roles) for note in self.notes)
        return corpus.description() + [roles] * bool(roles and not is_noted)

    def describe(self) -> dict[str, Any]:
        """The part of a result, or of a plan, that says what the run is."""
        data, machine = self.rows, under(MACHINE)
        return {
            "recipe": self.recipe,
            "options": {n: plain(v) for n, v in self.options.active.items() if n not in machine},
            "budget": self.budget,
            "data": {
                "name": data.corpus.name,
                "source": self.source,
                "kind": data.corpus.kind,
                "fingerprint": data.corpus.fingerprint,
                "columns": data.corpus.columns.to_dict(),
                "classes": list(data.classes),
                "train": len(data.train),
                "validation": len(data.labelled(self.validation.is_held)),
                "test": len(data.test) if data.test else 0,
                "labels_changed": data.labels_changed,
            },
        }


def plan(
    data: Any, *, recipe: str | Path | None = None, **options: Unpack[TrainOptions]
) -> dict[str, Any]:
    """Show what `train` would do, and train nothing.

    Parameters
    ----------
    data, recipe, **options
        As for `train`.

    Returns
    -------
    dict
        The resolved `options`, the `data` as read, `rounds`, `steps`, each round's pool size in
        `pools`, `epoch_equivalents` and `notes`. What only training can tell is None.

    Examples
    --------
    >>> surefoot.plan("digits", recipe="max-entropy", rounds=4)["pools"]
    [1294, 1294, 388, 388]
    """
    job = prepare(data, request(recipe, options))
    check_can_be_saved(job.options)
    upfront = upfront_cost(job.options, len(job.rows.train))
    forecast = job.learner.forecast(job.rows.train, job.rows.val, planned_scores(upfront))
    return {
        **job.describe(),
        "rounds": job.options.rounds if forecast.is_open else forecast.rounds,
        "steps": forecast.steps,
        "pools": None if forecast.is_open else forecast.pools,
        "epoch_equivalents": forecast.epoch_equivalents,
        "upfront_epoch_equivalents": upfront,
        "notes": list(job.notes),
        "read": job.description(),
    }


def prepare(data: Any, asked: Request, *, for_review: bool = False) -> Job:
    return prepare_on(read_corpus(data, asked.resolve()), asked, for_review=for_review)


def prepare_on(corpus: Corpus, asked: Request, *, for_review: bool = False) -> Job:
    """A job `for_review` only estimates the labels. It has the rows without a label too."""
    options = asked.resolve(defaults_for(corpus))
    if options.folds and corpus.val:
        raise InputError(
            "`folds` has no effect on data that brings its own validation split. Drop it."
        )
    if corpus.answers and asked.given.get("relabel"):
        raise InputError("`relabel` has no effect on data that holds votes. Drop it.")
    rows, learner = make_rows(corpus, options, for_review=for_review), learner_for(options)
    fingerprint = rows.corpus.fingerprint
    rows = sampled(rows, options.max_rows, options.seed) if options.max_rows else rows
    _check_suits_data(options, rows)
    learner.forecast(rows.train, rows.val, planned_scores(upfront_cost(options, len(rows.train))))
    stored, of_scores = stored_scores(options, rows)
    notes = (
        *_notes_on_defaults(asked, options, corpus),
        *cautions(rows.corpus),
        *rows.notes,
        *of_scores,
    )
    wanted = replace(
        learner.wanted(corpus.kind),
        image_size=options.image_size,
        device=options.device,
        int8=options.int8,
    )
    encoding, identifying = Encoding(rows, wanted), identity(options, fingerprint)
    if corpus.keys and any(isinstance(own, Table) for _, v in options for own in each_of(v)):
        identifying["index"] = digest([*map(str, corpus.keys.about.get(INDEX, ()))])  # joins them
    return Job(
        asked.recipe,
        options,
        encoding.rows,
        identifying,
        stored,
        notes,
        encoding,
        corpus,
        for_review,
    )


def _check_suits_data(options: Options, data: Rows) -> None:
    corpus = data.corpus
    if corpus.kind != "images":
        for name in ("augment", "image_size"):
            if getattr(options, name) != declared_default(name):
                raise InputError(f"`{name}` has no effect on data that is not images. Drop it.")
    _check_models(options, corpus)
    if corpus.mirrors is False and "flip" in options.augment:
        raise InputError(
            f"`augment={options.augment}` would mirror {corpus.name}, which changes what an image "
            "shows. Use `augment=crop` or `augment=none`."
        )
    if options.class_shares is not None:
        class_shares(options.class_shares, data.classes)
    if options.recalibrate == "platt" and len(data.classes) != 2:
        raise InputError(
            f"`recalibrate=platt` is for two classes, and the data has {len(data.classes):,}. Use "
            "`recalibrate=vector` or `recalibrate=temperature`."
        )
    if options.needs_cscores:
        check_folds(options, data.train)
    if "cuda" in options.device and not (options.is_network or options.pretrained):
        raise InputError(f"`model={options.model}` runs on the CPU. Drop `device`.")
    if len(np.unique(data.train.labels)) < 2 and corpus.descriptions is None:
        raise InputError("The training split holds one class only. Train on more samples.")


def check_can_be_saved(options: Options) -> None:
    if isinstance(options.model, Estimator):
        raise InputError(
            f"`model`: {options.model.name} could only be saved as a pickle, and a run holds "
            "none. Give it to surefoot.score or surefoot.review, or as `cscore_model`."
        )


def check_uses_workers(job: Job) -> None:
    options = job.options
    has_features = options.pretrained and not options.finetune
    has_folds = options.folds or options.needs_cscores or job.rows.has_checks_or_votes
    if job.workers and not (has_folds or has_features):
        raise InputError(
            "`scheduler` and `executor` have no effect on a run without folds, checks, votes, "
            "c-scores or a frozen pretrained model. Drop them. To share out one network, use "
            "torchrun."
        )
    if RANKS.get() and not job.learner.trains_in_rounds:
        raise InputError(
            f"torchrun shares out a network's batches, and `model={options.model}` is no network. "
            "Choose one as `model`, or start without torchrun and give `scheduler`."
        )
    if RANKS.get() and options.compile:
        raise InputError("`compile` does not work under torchrun. Drop it.")


def check_folds(options: Options, samples: Samples) -> None:
    groups = samples.groups
    count = len(samples) if groups is None else len(np.unique(group_numbers(groups)))
    if options.cscore_folds > count:
        raise InputError(
            f"`cscore_folds={options.cscore_folds}` is more than the {count:,} "
            + (
                "samples. Lower it."
                if groups is None
                else "groups. Lower it, or check `group_column`."
            )
        )


def _notes_on_defaults(asked: Request, options: Options, corpus: Corpus) -> Iterator[str]:
    for_speed = [name for name in ("precision", "compile") if name in asked.given]
    if for_speed and options.is_network and asked.is_blend_without(for_speed, defaults_for(corpus)):
        yield (
            f"Only a network has `{for_speed[0]}`, so this run trains one in place of the default "
            "blend. Drop it for the blend, or give `model`."
        )
    if corpus.kind == "text" and options.model == "blend" and "encoder" not in asked.stated:
        if options.pretrained:
            is_rival = options.encoder != defaults_for(corpus)[OF_BLEND].get("encoder")
            yield (
                f"The blend also reads the features of {options.pretrained}, fetched from Hugging "
                "Face on first use. "
                + "On a sample, it predicted held-out labels better than the default. " * is_rival
                + "`encoder=none` does without."
            )
        else:
            fix = (
                "Train again into a new folder once it can be fetched."
                if asked.default_encoder
                else install_hint("transformers")
            )
            yield (
                "The model reads the texts' terms alone. A pretrained encoder usually adds "
                f"accuracy. {fix}"
            )
    if not corpus.are_photos or options.names_pretrained in asked.stated:
        return
    if not options.pretrained:
        yield (
            "These are photos, on which a pretrained model usually does far better than `model="
            f"{options.model}`. {install_hint('transformers')}"
        )
    else:
        yield (
            f"These are photos, so the model builds on the pretrained {options.pretrained}, "
            "fetched from Hugging Face on first use. `model=small` trains a network from scratch."
        )


def _check_models(options: Options, corpus: Corpus) -> None:
    kind, default = corpus.kind, defaults_for(corpus)["model"]
    if options.int8 and (options.finetune or not options.pretrained):
        raise InputError("`int8` has no effect without a frozen pretrained model. Drop it.")
    if options.finetune_epochs and not (options.pretrained and kind == "text"):
        raise InputError("`finetune_epochs` has no effect without text and an encoder. Drop it.")
    if options.pretrained:
        if kind not in ("images", "text"):
            beside = listing((*corpus.columns.numbers, *corpus.columns.categories))
            fix = f", or remove the columns beside the text: {beside}" * bool(corpus.columns.texts)
            name = options.names_pretrained
            raise InputError(
                f"`{name}={getattr(options, name)}` takes images or text, and these samples are "
                f"{_SAMPLES[kind]}. Drop it{fix}."
            )
        require_extra("transformers", "A pretrained model")
    for name in ("model", "cscore_model"):
        model = getattr(options, name)
        takes = "text" if model == "bag" else "images" if model in CONVOLUTIONAL else kind
        if takes != kind:
            raise InputError(
                f"`{name}={model}` takes {takes}, and these samples are "
                f"{_SAMPLES.get(kind, kind)}. Use `{name}={default}`"
                + (", or give samples × height × width." if kind == "features" else ".")
            )
    other = options.cscore_model
    reads_other_inputs = (
        options.finetune
        or (is_network(other) and (options.model == "bag") != (other == "bag"))
        or (options.pretrained and other in CONVOLUTIONAL)
    )
    if other is not None and reads_other_inputs:
        raise InputError(
            f"`cscore_model={other}` cannot read the inputs of `model={options.model}`. Drop it, "
            "or write its scores with surefoot score and give that file as `score`."
        )
