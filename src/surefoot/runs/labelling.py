"""What a run makes of its labels: the targets to train on, from checks, votes or neither."""

from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.check_files import ANSWER, GIVEN
from surefoot.data.dataset import Samples
from surefoot.data.splits import Fold, Groups, make_folds
from surefoot.files.array_cache import cached_array
from surefoot.files.cache import digest
from surefoot.files.own_outputs import keeping
from surefoot.files.table_writer import write_table
from surefoot.labels.checks import Checks
from surefoot.labels.correcting import Corrections, scaled_to
from surefoot.labels.label_model import Clues
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.labels.unchecked import evident_noise, relabelled
from surefoot.labels.votes import Consensus, consensus
from surefoot.learners.blend import LinearBlend
from surefoot.learners.cross_prediction import cross_predict, held_out_log_probs
from surefoot.learners.learner import Context, Fit, logits_of
from surefoot.learners.linear import matrices
from surefoot.progress import Progress
from surefoot.runs.job import Job
from surefoot.runs.score_sources import upfront_scores
from surefoot.seeds import Stream, generator

_ROWS_TO_CHECK = 300
_CLUE_FOLDS, _CHECK_FOLDS = 4, 5
_MOST_HELD_OUT = 2000
_MOST_PIXELS_TO_REFIT = 1 << 21


@dataclass(frozen=True, eq=False)
class Labelling:
    """What became of the labels of the samples that a job's annotations list."""

    given: Integers
    """As given, or by the votes' consensus."""
    targets: Targets
    corrections: Corrections | None
    consensus: Consensus | None


def labelled(job: Job, progress: Progress) -> tuple[Job, Labelling | None]:
    """The job with the targets that its checks and votes give. Without any, it is unchanged."""
    known = job.annotations
    if known is None or not (known.checks or known.votes):
        return job, None
    given, clues, agreed = gather_clues(job, progress)
    corrections = None
    if known.checks:
        with progress.stage("Learning from the checks"):
            corrections = Corrections.learn(given, known.checks, clues)
            targets = corrections.targets()
    else:
        targets = Targets(given, clues.classes, clues.given, (given != NO_LABEL).astype(float))
    taught = corrections.given_with_noise() if corrections and _outgrows_its_folds(job) else None
    return _with_targets(job, taught or targets), Labelling(given, targets, corrections, agreed)


def gather_clues(
    job: Job, progress: Progress, log_probs: Floats | None = None
) -> tuple[Integers, Clues, Consensus | None]:
    """Each sample's label, all that is known of it without the checks, and any consensus."""
    known, classes = job.annotations, len(job.data.classes)
    assert known
    given, agreed = np.equal.outer(known.labels, np.arange(classes)).astype(float), None

    def agree(*evidence: Any) -> tuple[Consensus, Floats]:
        assert known.votes
        found = consensus(known.votes, len(given), classes, *evidence)
        return found, np.where(found.probs.any(axis=1, keepdims=True), found.probs, given)

    if known.votes:
        agreed, given = agree()
    samples = Samples(job.data.train.part, known.rows, Targets(known.labels, classes, given))
    if log_probs is None:
        log_probs = _cross_predicted(job, samples, progress)
    log_probs = scaled_to(log_probs, given)
    if known.votes:
        agreed, given = agree(log_probs, known.checks)
    labels = np.where(given.any(axis=1), given.argmax(axis=1), NO_LABEL)
    return labels, Clues(given, log_probs, matrices(samples) if can_refit(job) else []), agreed


def can_refit(job: Job) -> bool:
    """Whether the learner is quick enough to be fitted again without each fold of the checks.

    Otherwise the random checks are kept out of its training, and the label model gets no features,
    through which their answers would reach it all the same.
    """
    options, train = job.options, job.data.train
    if not options.is_network:
        return True
    if options.finetune or options.teacher:
        return False
    corpus = job.data.corpus
    pixels = len(corpus.train.ids) * prod(train.part.inputs.shape[1:])
    return corpus.kind != "images" or bool(options.pretrained) or pixels <= _MOST_PIXELS_TO_REFIT


def _outgrows_its_folds(job: Job) -> bool:
    """A network that starts from scratch ends far better than its briefly trained folds.

    Targets that rest on their predictions would teach it their mistakes.
    """
    return not (can_refit(job) or job.options.finetune)


def _cross_predicted(job: Job, samples: Samples, progress: Progress) -> Floats:
    """Log-probabilities from the labels as given, so that more checks find them in the cache."""
    has_label = samples.targets.distributions().sum(axis=1) > 0
    taught, others = samples.take(has_label), samples.take(~has_label)
    in_order = np.argsort(np.argsort(~has_label, kind="stable"))
    if not can_refit(job):
        found = held_out_log_probs(
            taught, job.options, progress, outside=others or None, title="Cross-predicting"
        )
        return found[in_order]
    learner = LinearBlend(job.options.model_copy(update={"label_smoothing": 0}))
    chosen: dict[str, Any] = {}

    def predict(fold: Fold) -> Floats:
        fit = learner.fit(taught.take(~fold.is_held), Context(chosen=chosen))
        progress.step()
        chosen.update(fit.chosen)
        scored = (s for s in (taught.take(fold.is_held), others) if s)
        return np.asarray(log_softmax(np.concatenate([logits_of(fit.model, s) for s in scored]), 1))

    def predict_all() -> list[Array]:
        folds = _folds(taught.labels, _CLUE_FOLDS, job.options.seed, taught.groups)
        with progress.stage("Cross-predicting the labels", len(folds)):
            return [cross_predict(predict, folds)[in_order]]

    about = samples.part.inputs_digest, samples.rows, samples.targets.distributions()
    key = digest(*about, job.options.seed, job.options.group_column)
    return np.asarray(cached_array("cross-predictions", key, predict_all)[0])


def _folds(labels: Integers, count: int, seed: int, groups: Array | None) -> list[Fold]:
    most = len(labels) if groups is None else len(Groups(groups, labels))
    return make_folds(labels, max(2, min(count, most)), seed, groups=groups)


def _with_targets(job: Job, targets: Targets) -> Job:
    known, data, options = job.annotations, job.data, job.options
    assert known and targets.weights is not None
    is_val = np.isin(known.rows, data.val.rows)
    trains = known.positions(data.train)
    # Scores that were made beforehand are for the training split as it is.
    if not (job.stored_scores or options.teacher):
        # The checks take validation's place, except for a network, which picks its round by it.
        spares_val = options.is_network or data.corpus.val or not (known.checks or options.folds)
        trains = np.flatnonzero((targets.weights > 0) & ~(is_val & bool(spares_val)))
    if known.checks and not can_refit(job):
        tests = np.isin(np.arange(len(targets)), _random_rows(known.checks))
        targets = targets.weighted(1.0 - tests)
    everyone = Samples(data.train.part, known.rows, targets)
    return replace(job, data=replace(data, train=everyone.take(trains), val=everyone.take(is_val)))


def _random_rows(checks: Checks) -> Integers:
    return checks.rows[checks.random] if checks.can_estimate else checks.rows[:0]


@dataclass(frozen=True)
class HeldOut:
    """Logits of models that trained neither on these samples nor on their checks."""

    positions: Integers
    logits: Floats
    is_typical: Array
    """Whether the sample is here by chance, and not only for being checked."""


def held_out_checks(job: Job, corrections: Corrections, fit: Fit, progress: Progress) -> HeldOut:
    """For the checked samples, and enough others to fit a calibrator on."""
    known, checks, seed = job.annotations, corrections.checks, job.options.seed
    assert known
    part, count = job.data.train.part, len(known.rows)
    everyone = Samples(part, known.rows, corrections.targets())
    if not can_refit(job):
        held = np.union1d(known.positions(job.data.val), _random_rows(checks))
        return HeldOut(held, logits_of(fit.model, everyone.take(held)), np.ones(len(held), bool))
    typical = generator(seed, Stream.CHECK).permutation(count)[: min(count // 2, _MOST_HELD_OUT)]
    held, groups = np.union1d(typical, checks.rows), everyone.groups
    kinds = np.isin(held, checks.rows).astype(np.int64) + np.isin(held, checks.rows[checks.random])
    folds = _folds(kinds, _CHECK_FOLDS, seed, None if groups is None else groups[held])
    trains, validates = known.positions(job.data.train), known.positions(job.data.val)
    scores = upfront_scores(job, job.options.device, Progress())

    def predict(fold: Fold) -> Floats:
        unseen = np.isin(np.arange(count), held[fold.is_held])
        if groups is not None:
            unseen |= np.isin(groups, groups[unseen]) & (groups != "")
        targets = corrections.targets(corrections.without(np.flatnonzero(unseen)))
        samples = replace(everyone, targets=targets)
        context = Context(validation=samples.take(validates) or None, chosen=fit.chosen)
        if scores is None:
            train = samples.take(trains[~unseen[trains]])
        else:  # they are by position, so no row may go
            train = replace(samples, targets=targets.weighted(1.0 - unseen)).take(trains)
        model = job.learner.fit(train, replace(context, scores=scores)).model
        progress.step()
        return logits_of(model, samples.take(held[fold.is_held]))

    with progress.stage("Testing on the checks", len(folds)):
        return HeldOut(held, cross_predict(predict, folds), np.isin(held, typical))


def second_look(job: Job, labels: Integers, logits: Floats, progress: Progress) -> Job | None:
    """The job with mended labels, if a first fit's held-out predictions show plain mistakes."""
    options, data = job.options, job.data
    if not options.relabel or options.probabilities == "given-label":
        return None
    if evident_noise(labels, logits) is None:
        return None
    splits = [data.train] if data.corpus.val else [data.train, data.val]
    rows, first = np.unique(np.concatenate([s.rows for s in splits]), return_index=True)
    labels = np.concatenate([s.labels for s in splits])[first]
    samples = Samples(data.train.part, rows, Targets(labels, len(data.classes)))
    log_probs = _cross_predicted(job, samples, progress)
    with progress.stage("Mending the labels"):
        soft = relabelled(labels, log_probs, embeddings(job, samples))
    if soft is None:
        return None
    samples = replace(samples, targets=Targets(labels, len(data.classes), soft))
    train, *val = (samples.take(np.searchsorted(rows, split.rows)) for split in splits)
    return replace(job, data=replace(data, train=train, val=val[0] if val else data.val))


def embeddings(job: Job, samples: Samples) -> Array | None:
    """Features in which near samples may be trusted to share a class.

    A table has none: its rows can be equal, and still have different outcomes.
    """
    if job.options.finetune or not (job.options.pretrained or job.data.corpus.kind == "features"):
        return None
    return next((block for block in matrices(samples) if isinstance(block, np.ndarray)), None)


def write_labels(path: Path, job: Job, labelling: Labelling) -> None:
    """Every sample's likeliest class. It is a label file for other runs."""
    known, targets, names = job.annotations, labelling.targets, np.array([*job.data.classes, ""])
    assert known and targets.weights is not None
    probs = labelling.corrections.probabilities() if labelling.corrections else targets.soft
    assert probs is not None
    source = np.full(len(targets), "given", object)
    if labelling.consensus:
        source[labelling.consensus.labels != NO_LABEL] = "votes"
    source[targets.labels != labelling.given] = "model"
    source[known.checks.rows] = "checked"
    columns = {
        "id": known.ids,
        "label": names[targets.labels],
        "probability": np.where(source == "checked", 1, probs.max(axis=1)).round(4),
        "source": source,
        GIVEN: names[known.labels],
    }
    with keeping(path):
        write_table(path, [{name: cells[targets.weights > 0] for name, cells in columns.items()}])


def write_check_file(path: Path, samples: Samples, classes: tuple[str, ...], seed: int) -> None:
    """In random order, so that the rows above any line are a random sample too."""
    some = samples.take(generator(seed, Stream.CHECK).permutation(len(samples))[:_ROWS_TO_CHECK])
    columns = {
        "id": some.ids,
        "label": np.array([*classes, ""])[some.targets.given],
        ANSWER: np.full(len(some), ""),
    }
    cells = (some.part.cells or {}).items()
    inputs = {name: column[some.rows] for name, column in cells if name.lower() not in columns}
    with keeping(path):
        write_table(path, [columns | inputs])
