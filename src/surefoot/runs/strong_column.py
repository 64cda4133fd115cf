"""How well the rows can be told without a column that tells most labels by itself."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.data.samples import Split
from surefoot.features.encoding import Encoding
from surefoot.learners.cross_prediction import by_row, cross_predict, tuned
from surefoot.progress import Progress
from surefoot.runs.held_out import HeldOut
from surefoot.runs.job import Job

_ENOUGH = 1000


def without_strong_column(
    job: Job, splits: list[Split], held: HeldOut, progress: Progress
) -> dict[str, Any] | None:
    """The `column`, and the `accuracy_without` it of a quick model, on the run's own splits."""
    corpus = job.rows.corpus
    if (name := corpus.strong_column) is None:
        return None
    judge = job.learner.judge(corpus)
    rows = replace(
        job.encoding.read, corpus=replace(corpus, columns=corpus.columns.without([name]))
    )
    part = Encoding(rows, judge.wanted(rows.corpus.kind)).rows.part
    judged = np.cumsum(
        [np.isin(split.held.rows, held.rows[held.is_judged]).sum() for split in splits]
    )
    splits = [split.on(part) for split in splits[: 1 + np.searchsorted(judged, _ENOUGH)]]
    context = job.context(progress, f"Without {name!r}")
    context = replace(context, chosen=tuned(judge, splits[0].train, context))
    found, logits = by_row(splits, cross_predict(judge, splits, context))
    places = np.searchsorted(held.rows, found)
    weights = (held.weights * held.is_judged)[places]
    accuracy = np.average(logits.argmax(axis=1) == held.labels[places], weights=weights)
    return {"column": name, "accuracy_without": float(accuracy)}
