"""What drives a run's model, as seen on rows that it did not train on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.classes import positive_index
from surefoot.calibration.design import Design
from surefoot.calibration.predictions import pick
from surefoot.data.raw import Raw
from surefoot.data.samples import Samples
from surefoot.decisions.stages import passed_through
from surefoot.features.encoding import in_view
from surefoot.features.terms import Terms
from surefoot.files.array_cache import gather
from surefoot.labels.targets import NO_LABEL
from surefoot.learners.learner import Model
from surefoot.privacy import is_masked, rounded_edges
from surefoot.progress import Progress
from surefoot.seeds import Stream, generator

if TYPE_CHECKING:
    from surefoot.runs.learning import Learnt

_ROWS_TO_PREDICT, _MOST_ROWS, _FEWEST_ROWS, _MOST_REPEATS = 20_000, 2000, 30, 5
_MOST_COLUMNS = 200
_CURVES, _CURVE_POINTS, _ROWS_A_POINT = 3, 8, 150
_MOST_TEXTS, _TERMS_A_CLASS = 3000, 8


def drivers_of(learnt: "Learnt", progress: Progress) -> dict[str, Any] | None:
    """The telling `terms` of texts; or a table's `columns` by importance, and a few `effects`."""
    part, kind = learnt.job.rows.part, learnt.job.rows.corpus.kind
    if kind == "text":
        return {"terms": _telling_terms(learnt)}
    sources = None if kind == "images" else part.encoder.sources(part.inputs.shape[1])
    if sources is None or len({*sources}) > _MOST_COLUMNS:
        return None
    model, samples, labels = _unseen_rows(learnt, progress)
    if len(samples) < _FEWEST_ROWS:
        return None
    random, names = generator(0, Stream.DRIVERS), [*dict.fromkeys(sources.tolist())]
    some = random.permutation(len(samples))[: min(_MOST_ROWS, _ROWS_TO_PREDICT // len(names))]
    samples, labels = samples.take(some), labels[some]

    def predict(inputs: Array) -> Floats:
        blocks = np.array_split(inputs, 1 + len(inputs) // model.block)
        logits = np.concatenate([*map(model.logits, blocks)]).astype(np.float64)
        return np.asarray(softmax(passed_through(learnt.stages, logits), axis=1))

    probe = _Probe(predict, gather(samples.part.inputs, samples.rows), sources)
    columns = _importances(probe, names, labels, random)
    telling = (own["column"] for own in columns[:_CURVES] if own["interval"][0] > 0)
    effects = [_effect(probe, name, samples, learnt.job.rows.classes) for name in telling]
    return {"rows": len(samples), "columns": columns, "effects": [*filter(None, effects)]}


def _unseen_rows(learnt: "Learnt", progress: Progress) -> tuple[Model, Samples, Integers]:
    """A cross-fitted run's saved model knows every row, so a fold's stands in for it."""
    job, trained, held = learnt.job, learnt.trained, learnt.held_out
    if job.rows.test and len(job.rows.test) >= _FEWEST_ROWS:
        return trained.fit.model, job.rows.test, job.rows.test.labels
    split, model = max(trained.splits, key=lambda own: len(own.held)), trained.fit.model
    if not job.validation.own:
        context = replace(job.context(progress, "Weighing the columns"), chosen=trained.fit.chosen)
        model = job.learner.fit(
            split.train, replace(context, validation=split.validation, scores=split.scores)
        ).model
    labels = held.labels[np.searchsorted(held.rows, split.held.rows)]
    return model, split.held.take(labels != NO_LABEL), labels[labels != NO_LABEL]


@dataclass(frozen=True)
class _Probe:
    predict: Callable[[Array], Floats]
    inputs: Array
    sources: Array

    def with_column(self, name: str, donors: Array) -> Floats:
        """The first rows' probabilities, each with that column's inputs from its donor."""
        return self.predict(np.where(self.sources == name, donors, self.inputs[: len(donors)]))


def _importances(
    probe: _Probe, names: list[str], labels: Integers, random: np.random.Generator
) -> list[dict[str, Any]]:
    """What shuffling each column costs (Breiman): the `value` in NLL, and in `accuracy`."""

    def losses(probs: Floats) -> Floats:
        return np.stack([-np.log(pick(probs, labels) + 1e-12), probs.argmax(axis=1) != labels])

    repeats = np.clip(_ROWS_TO_PREDICT // (len(labels) * len(names)), 1, _MOST_REPEATS)
    orders = [random.permutation(len(labels)) for _ in range(repeats)]
    usual, design, found = losses(probe.predict(probe.inputs)), Design(np.ones(len(labels))), []
    for name in names:
        shuffled = [losses(probe.with_column(name, probe.inputs[order])) for order in orders]
        rise, mistakes = np.mean(shuffled, axis=0) - usual
        interval = design.error((rise - rise.mean()) / len(rise)).around(float(rise.mean()))
        about = {"value": float(rise.mean()), "interval": interval}
        found.append({"column": name, **about, "accuracy": float(mistakes.mean())})
    return sorted(found, key=lambda own: -own["value"])


def _effect(
    probe: _Probe, name: str, samples: Samples, classes: tuple[str, ...]
) -> dict[str, Any] | None:
    """The mean probabilities if every row had one of these values (partial dependence)."""
    part = samples.part
    if part.cells is not None and name not in part.numbers:
        levels = getattr(part.encoder, "categories", {}).get(name, ())
        values: Any = [level for level in levels if not is_masked(level)][:_CURVE_POINTS]
    else:
        numbers = part.numbers[name] if part.cells else part.inputs[:, probe.sources == name]
        numbers = numbers[samples.rows][np.isfinite(numbers[samples.rows])].astype(np.float64)
        shares = np.linspace(0.03, 0.97, _CURVE_POINTS)
        edges = np.quantile(numbers if len(numbers) else 0, shares, method="nearest")
        values = rounded_edges(np.unique(edges), numbers).tolist()
    if len(values) < 2:
        return None
    if part.cells is None:
        donors = np.repeat(np.array(values, np.float32)[:, None], len(probe.sources), 1)
    else:
        raw, own = part.raw.take(samples.rows[[0] * len(values)]), {name: np.array(values)}
        numbers_now = {**raw.numbers, **own} if name in raw.numbers else raw.numbers
        donors = part.encoder.encode(Raw(cells={**raw.cells, **own}, numbers=numbers_now))
    count = min(len(samples), _ROWS_A_POINT)
    means = np.array([probe.with_column(name, np.tile(own, (count, 1))).mean(0) for own in donors])
    moved = (
        [positive_index(classes)] if len(classes) == 2 else np.argsort(-np.ptp(means, axis=0))[:4]
    )
    probabilities = {classes[code]: means[:, code].tolist() for code in moved}
    return {"column": name, "values": values, "probabilities": probabilities}


def _telling_terms(learnt: "Learnt") -> dict[str, list[dict[str, Any]]]:
    """For each class, the words that most set apart the held-out texts that the model gives it.

    Each has its `share` of those texts, and its share `elsewhere`. None is rare.
    """
    rows, held = learnt.job.rows, learnt.held_out
    some = generator(0, Stream.DRIVERS).permutation(len(held.rows))[:_MOST_TEXTS]
    part = in_view(learnt.trained.train, "terms").part
    if isinstance(terms := part.encoder, Terms):
        positions = gather(part.inputs, held.rows[some])
    else:
        raw, ties = rows.part.raw.take(held.rows[some]), rows.part.tied_groups
        groups = None if ties is None else ties[held.rows[some]]
        terms = Terms.fit(raw, rows.corpus.columns.texts, groups, pieces=False)
        positions = terms.encode(raw)
    words = [n for n, term in enumerate(terms.vocabulary) if term.replace(" ", "").isalnum()]
    texts, places = np.nonzero(positions >= 0)
    marks = np.ones(len(texts)), (texts, positions[texts, places])
    has_word = sparse.csc_array(marks, (len(some), max(1, terms.size)))[:, words]
    probs = softmax(passed_through(learnt.stages, held.logits[some].astype(np.float64)), axis=1)
    inside, sizes = has_word.T @ probs, probs.sum(axis=0)
    outside = inside.sum(axis=1, keepdims=True) - inside
    share, elsewhere = inside / (sizes + 1e-9), outside / (len(some) - sizes + 1e-9)
    evidence = inside * np.log((share + 1e-9) / (elsewhere + 1 / len(some)))
    return {
        name: [
            {
                "term": terms.vocabulary[words[at]],
                "share": float(share[at, code]),
                "elsewhere": float(elsewhere[at, code]),
            }
            for at in np.argsort(-evidence[:, code])[:_TERMS_A_CLASS]
            if evidence[at, code] > 2
        ]
        for code, name in enumerate(rows.classes)
    }
