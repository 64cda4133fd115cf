"""Labelled samples that a run has not seen, as rows on which its promises can rest."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.predictions import Predictions
from surefoot.data.check_files import CHOSEN, DRAWN
from surefoot.data.readers.new_samples import is_drawn_at_random
from surefoot.decisions.drift import group_numbers, rows_a_draw
from surefoot.decisions.evidence import FEWEST_TO_RECALIBRATE, GIVEN_LABELS, Basis, Evidence
from surefoot.errors import InputError, counted, listing, warn
from surefoot.features.table_columns import StrangeCells, TableFeatures
from surefoot.models.classifier import Classifier, model_inputs, raw_logits, warn_of_scale
from surefoot.models.reference import Reference, cell_counts
from surefoot.runs.run import Run

_MOST_SEEN = 0.25
"""Of the rows, the share that may be in the training data before that draws a warning."""


def read_fresh_rows(
    classifier: Classifier, samples: Any, run: Run
) -> tuple[Evidence, Reference | None]:
    """The rows with their logits before any stage; and the reference, for which they are usual."""
    reference, classes = classifier._reference, classifier.classes
    group_column = run.to_dict()["options"].get("group_column")
    found, left_out = dict[str, list[Array]](), Counter[str]()
    histograms = reference.histograms if reference else ()
    counts, chosen = [np.zeros(len(own.counts), np.int64) for own in histograms], 0
    encoder = classifier._encoder
    strange = StrangeCells(encoder) if isinstance(encoder, TableFeatures) else None

    def add(**columns: Array) -> None:
        for name, cells in columns.items():
            found.setdefault(name, []).append(cells)

    for block in classifier._reader.blocks(samples):
        labels = np.full(len(block.ids), "") if block.labels is None else block.labels
        is_random, is_known = is_drawn_at_random(block), np.isin(labels, classes)
        chosen += int((~is_random & (labels != "")).sum())
        left_out.update(labels[is_random & ~is_known].tolist())
        if not len(rows := np.flatnonzero(is_random & is_known)):
            continue
        raw = block.raw.take(rows)
        if strange:
            strange.add(raw)
        add(labels=labels[rows], ids=block.ids[rows], groups=block.column(group_column)[rows])
        for inputs in model_inputs(classifier, raw):
            if "logits" not in found:
                warn_of_scale(classifier, inputs[:256])
            add(logits=raw_logits(classifier, inputs))
            if detector := reference and reference.detector:
                add(distances=detector.distances(inputs), is_stored=detector.is_stored(inputs))
        for total, own in zip(counts, histograms, strict=True):
            total += cell_counts(raw, own.column, own.edges, encoder)
    joined = {name: np.concatenate(parts) for name, parts in found.items()}
    label_column = classifier._reader.columns.label or "label"
    basis = _basis(len(joined.get("ids", ())), left_out, chosen, label_column)
    if len(present := set(joined["labels"].tolist())) == 1:
        raise InputError(
            f"All {len(joined['labels']):,} labelled rows are of the class {present.pop()!r}, and "
            "a fit needs two classes. Label more rows, drawn at random from all that are in use."
        )
    for note in strange.notes() if strange else ():
        warn(note)
    clusters = group_numbers(joined["groups"])
    if reference:
        detector = reference.detector
        seen = joined["is_stored"].mean() * reference.trained_on / len(detector.rows)
        if seen > _MOST_SEEN:
            caution = (
                f"About {min(seen, 1):.0%} of the rows are also in the training data. Unless as "
                "many in use will be, the probabilities and the promises are too high."
            )
            warn(caution)
            basis = basis.assuming(caution)
        scores = detector.scores(joined["distances"], joined["logits"])
        reference = replace(
            reference,
            detector=replace(detector, held_out=scores),
            histograms=tuple(
                replace(own, counts=now.tolist())
                for own, now in zip(histograms, counts, strict=True)
            ),
            rows_a_draw=rows_a_draw(clusters),
        )
    code_of = {name: code for code, name in enumerate(classes)}
    codes = np.array([code_of[label] for label in joined["labels"].tolist()])
    predictions = Predictions(codes, joined["logits"], True, tuple(classes), clusters=clusters)
    return Evidence(predictions, basis, joined["ids"].astype(str)), reference


def _basis(rows: int, left_out: Counter[str], chosen: int, label_column: str) -> Basis:
    """`left_out` counts the random rows by their label, which is empty or no class."""
    blank, unknown = left_out.pop("", 0), listing(map(repr, sorted(left_out)))
    if rows < FEWEST_TO_RECALIBRATE:
        raise InputError(
            f"The samples have {counted(rows, 'labelled row')}, and a fit needs "
            f"{FEWEST_TO_RECALIBRATE}. "
            + f"The run has no class {unknown}. " * bool(left_out)
            + f"Rows that {DRAWN!r} marks as {CHOSEN!r} do not count. " * bool(chosen)
            + f"Give a random sample with its classes: for a table, in the column {label_column!r}."
        )
    assumes = ["Chance picked the rows, from those in use, and the model did not train on them."]
    if blank:
        assumes.append(f"None of the {counted(blank, 'row')} without a label was skipped as hard.")
    if chosen:
        warn(f"Left out: {counted(chosen, 'row')} that were chosen, and not drawn at random.")
    if left_out:
        assumes.append(
            f"The run has no class {unknown}, so {counted(left_out.total(), 'row')} were left out. "
            "The promises are about rows of the known classes."
        )
        warn(assumes[-1])
    return Basis("fresh labelled rows", GIVEN_LABELS, tuple(assumes))
