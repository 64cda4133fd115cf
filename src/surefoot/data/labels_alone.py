"""A table that holds labels, votes or probabilities, and not the samples themselves."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Floats
from surefoot.calibration.inputs import checked_values
from surefoot.calibration.predictions import Predictions
from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.readers.exports import find_label
from surefoot.data.readers.sources import read_corpus
from surefoot.files import prediction_columns as conventions
from surefoot.files.table import Table
from surefoot.names import Names, folded

_STAND_IN = "no samples"


@dataclass(frozen=True)
class LabelsAlone:
    corpus: Corpus
    log_probs: Floats
    """The table's rows × the corpus's classes, as the table states them; or else even."""


def labels_alone(
    table: Table, options: ReadingOptions, others: Collection[str]
) -> LabelsAlone | None:
    """None if it has samples. The columns `others` are none."""
    label = find_label(table, options.label_column) or table.find(*conventions.PREDICTION_NAMES)
    confidence = table.find(options.confidence_column or "", *conventions.CONFIDENCE_NAMES)
    kept = [name for name in (table.find("id"), label, confidence) if name]
    known = {*map(folded, (*kept, *others, *(options.ignore_column or ())))}
    free = [name for name in table.columns if folded(name) not in known]
    found = conventions.class_columns(table, free, {*table.text(label)} if label else set())
    if not (found and found.classes and found.are_logits is not None):
        found = None
    if (free and not found) or not (found or label or getattr(options, "votes", None)):
        return None
    columns = {name: table.by_name[name] for name in kept} | {_STAND_IN: np.zeros(len(table))}
    if found and found.classes:
        values = np.column_stack([*map(table.numbers, found.columns)])
        values = checked_values(values, are_logits=bool(found.are_logits))
        stated = log_softmax(
            Predictions(np.zeros(0, int), values, bool(found.are_logits)).logits(), 1
        )
        if not label:
            columns[label := "label"] = np.array(found.classes, object)[stated.argmax(axis=1)]
        table = replace(table, class_names=table.class_names | {label: tuple(found.classes)})
    reading = {"label_column": label, "confidence_column": confidence, "ignore_column": None}
    corpus = read_corpus(replace(table, by_name=columns), options.model_copy(update=reading))
    log_probs = np.zeros((len(table), len(corpus.classes)))
    if found and found.classes:
        log_probs = stated[:, Names(found.classes).codes([*corpus.classes])].clip(-20)
    return LabelsAlone(replace(corpus, columns=corpus.columns.without([_STAND_IN])), log_probs)
