"""From labels as a source gives them to classes: one spelling each, and no class for "missing"."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import Part
from surefoot.errors import InputError, counted, listing
from surefoot.files.cells import MISSING
from surefoot.files.label_cells import WITHHELD, missing_labels
from surefoot.files.table import Table
from surefoot.files.tables import read_table
from surefoot.names import one_spelling, spelling_key


def with_classes_settled(corpus: Corpus, options: ReadingOptions) -> Corpus:
    if (votes := getattr(options, "votes", None)) and not any(corpus.train.labels):
        corpus = replace(
            corpus, train=_with_first_votes(corpus.train, read_table(votes, options.encoding))
        )
    counts = Counter[str](corpus.train.labels.tolist())
    missing = {"", *_missing(corpus, counts, options.missing_label)}
    known = {name: count for name, count in counts.items() if name not in missing}
    if not known:
        raise InputError(f"No training sample of {corpus.name} has a label. Give labelled data.")
    declared = corpus.train.declared_classes
    spellings = one_spelling(dict.fromkeys(declared, 1) or known)
    notes = [*corpus.notes, *_notes_on_names(known, spellings, options)]
    no_label = MISSING | {WITHHELD, *map(str.lower, missing), *(options.missing_label or ())}

    def class_of(name: str) -> str:
        if name in declared or name in missing:
            return name if name in declared else ""
        key = spelling_key(name)
        return spellings.get(key, "" if {key.lower(), name} & no_label else name)

    parts: dict[str, Part | None] = {}
    for split, title in (("train", "training"), ("val", "validation"), ("test", "test")):
        if (part := getattr(corpus, split)) is None:
            continue
        names, inverse = np.unique(part.labels, return_inverse=True)
        labels = np.array([*map(class_of, names.tolist())])[inverse]
        parts[split] = settled = replace(part, labels=labels)
        if not (is_blank := labels == "").any():
            continue
        marks = listing(
            repr(n) if n else "empty" for n in sorted({*part.labels[is_blank].tolist()})
        )
        if is_blank.all() and split == "val" and options.val is not None:
            raise InputError(f"`val` has no labels ({marks}). Give labelled data, or drop it.")
        if is_blank.all():
            notes.append(f"The {title} data has no labels ({marks}), and is left out.")
        else:
            notes.append(
                f"Left out of the {title} data: {counted(int(is_blank.sum()), 'row')} with no "
                f"label ({marks}; ids {listing(part.ids[is_blank], 4)})."
                + " If such a word is a class, list those that are not as `missing_label`."
                * bool(split == "train" and marks != "empty" and not options.missing_label)
            )
        parts[split] = None if is_blank.all() else settled.take(np.flatnonzero(~is_blank))
        if split == "train":
            parts["unlabelled"] = settled.take(np.flatnonzero(is_blank))
    return replace(corpus, notes=tuple(notes), **parts)  # type: ignore[arg-type]


def with_checked_classes(corpus: Corpus, options: ReadingOptions) -> Corpus:
    """Validation and test data may have a class that only checks or votes give to training."""
    held = {name for part in (corpus.val, corpus.test) if part for name in part.labels.tolist()}
    lacking, named = held - {*corpus.classes}, set[str]()
    for option in ("checked", "votes"):
        if lacking and (path := getattr(options, option, None)):
            table = read_table(path, options.encoding)
            named |= {*table.text(table.find("true_label") or "label")}
    if not lacking & named:
        return corpus
    classes = (*corpus.classes, *sorted(lacking & named))
    return replace(corpus, train=replace(corpus.train, declared_classes=classes))


def _with_first_votes(part: Part, table: Table) -> Part:
    """Data that only votes label needs classes, and labels to be split by."""
    cast = zip(table.text("id")[::-1], table.text("label")[::-1], strict=True)
    first = {id_: label for id_, label in cast if label}
    return replace(part, labels=np.array([first.get(id_, "") for id_ in part.ids.tolist()]))


def _missing(corpus: Corpus, counts: Counter[str], given: list[str] | None) -> set[str]:
    if given is not None:
        return {name for name in counts if spelling_key(name) in map(spelling_key, given)}
    # A folder's name, or a name that the source declares, is meant as a class.
    is_cell = corpus.columns.label or corpus.train.cells is not None
    if corpus.train.declared_classes:
        return set()
    return missing_labels(counts) if is_cell else missing_labels(counts) & {WITHHELD}


def _notes_on_names(
    known: dict[str, int], spellings: dict[str, str], options: ReadingOptions
) -> Iterator[str]:
    kept = {name: spellings.get(spelling_key(name), name) for name in sorted(known)}
    if merged := [f"{name!r} as {to!r}" for name, to in kept.items() if name != to]:
        yield f"Labels that are spelled in two ways count as one class: {listing(merged)}."
    for name in kept:
        may_be_none = name.lower() in MISSING or (name == WITHHELD and {*kept} == {"-1", "0", "1"})
        if may_be_none and options.missing_label is None:
            yield f"{name!r} is taken as a class. If it is none, give `missing_label={name}`."
    joined = (
        n for n in kept if n not in (parts := re.split(r" ?[#|;,] ?", n)) and {*parts} <= {*kept}
    )
    if several := next(joined, None):
        yield (
            f"The label {several!r} looks like several labels, and is taken as a class of its own. "
            "Surefoot learns one label a sample."
        )
