"""Labelled samples that a run has not seen, as rows on which its promises can rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.decisions.evidence import FEWEST_TO_RECALIBRATE, GIVEN_LABELS, Basis
from surefoot.errors import InputError, counted, listing, warn
from surefoot.models.classifier import Classifier
from surefoot.models.reference import Reference
from surefoot.names import Names
from surefoot.runs.held_out import HeldOut, clusters_of
from surefoot.runs.new_rows import NewRows, read_new_rows
from surefoot.shares import group_numbers, rows_a_draw

_MOST_SEEN = 0.25
"""The share of the rows that chance may make equal to a training row."""


def read_fresh_rows(
    classifier: Classifier, samples: Any, group_column: str | None
) -> tuple[HeldOut, Reference | None, dict[str, Integers]]:
    """The rows with their logits before any stage; the reference, for which they are usual; and
    their marks, as of trained rows.
    """
    new = read_new_rows(
        classifier, samples, lambda _: {"group": group_column}, only_labelled=True, with_marks=True
    )
    found, classes = new.found, tuple(classifier.classes)
    basis = _basis(found["label"], found["row"], classifier)
    codes, logits = Names(classes).codes(found["label"]), found["logits"]
    ties = clusters_of(found["group"], None, codes, logits)
    predictions = Predictions(codes, logits, True, classes, clusters=ties)
    reference = classifier.reference and _usual_for(classifier.reference, new)
    marks = {"samples": found["hash"], "groups": np.zeros(0, np.int64)}
    return HeldOut.of(predictions, found["id"].astype(str), basis), reference, marks


def _usual_for(reference: Reference, new: NewRows) -> Reference:
    if (seen := reference.share_trained_on(new.found["mark"])) > _MOST_SEEN:
        raise InputError(
            f"About {seen:.0%} of these rows are in the training data, so they would "
            "flatter the model. Give only rows that it did not train on."
        )
    histograms = zip(reference.histograms, new.counts, strict=True)
    return replace(
        reference,
        detector=replace(reference.detector, held_out=new.found["score"]),
        histograms=tuple(replace(own, counts=now.tolist()) for own, now in histograms),
        rows_a_draw=rows_a_draw(group_numbers(new.found["group"])),
        evidence_scores=new.found["score"],
    )


def _basis(labels: Array, places: Array, classifier: Classifier) -> Basis:
    is_known = np.isin(labels, classifier.classes)
    unknown, rows = listing(map(repr, np.unique(labels[~is_known]).tolist())), int(is_known.sum())
    if rows < FEWEST_TO_RECALIBRATE:
        raise InputError(
            f"The samples have {counted(rows, 'labelled row')}, and a fit needs "
            f"{FEWEST_TO_RECALIBRATE}. "
            + f"The run has no class {unknown}. " * bool(unknown)
            + "Give a random sample with its classes: for a table, in the column "
            + f"{classifier.reader.columns.label or 'label'!r}."
        )
    if len(present := {*labels[is_known].tolist()}) == 1:
        raise InputError(
            f"All {rows:,} labelled rows are of the class {present.pop()!r}, and a fit needs two "
            "classes. Label more rows, drawn at random from all that are in use."
        )
    assumes = ["Chance picked the rows, from those in use, and the model did not train on them."]
    if places[-1] >= len(places):
        assumes.append("No row was left without a label for being hard.")
    if unknown:
        assumes.append(
            f"The run has no class {unknown}, so {counted(len(labels) - rows, 'row')} count as "
            "wrong. To learn it, train again with such rows."
        )
        warn(assumes[-1])
    return Basis("fresh labelled rows", GIVEN_LABELS, tuple(assumes))
