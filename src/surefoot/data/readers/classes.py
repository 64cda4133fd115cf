"""From labels as a source gives them to classes: one spelling each, and no class for "missing"."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from surefoot.arrays import Array
from surefoot.data.check_files import ANSWER, check_tables
from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import Part
from surefoot.data.readers.answers import Answer, majority
from surefoot.data.row_ids import id_positions
from surefoot.data.vote_files import named_classes, vote_tables
from surefoot.errors import InputError, counted, listing, shortened
from surefoot.files.cells import MISSING
from surefoot.files.label_cells import WITHHELD, missing_labels
from surefoot.files.tables import joined
from surefoot.names import Names, label_key, one_spelling, spelling_key


def with_classes_settled(
    corpus: Corpus, options: ReadingOptions, described: dict[str, str] | None
) -> Corpus:
    """`described` are the classes, where it is not the labels that name them."""
    if described is not None:
        train = replace(corpus.train, declared_classes=tuple(described))
        corpus = replace(corpus, train=train, descriptions=tuple(described.values()))
    known, missing = _known_and_missing(corpus, options)
    if corpus.answers or (getattr(options, "votes", None) and len(known) < 2):
        corpus = replace(corpus, train=replace(corpus.train, labels=_by_majority(corpus, options)))
        known, missing = _known_and_missing(corpus, options)
    # Two folders, or two classes that a source declares, may differ in case alone.
    declared, are_folders = (
        corpus.train.declared_classes,
        corpus.kind == "images" and not corpus.columns.label,
    )
    key = spelling_key if declared or are_folders else label_key
    spellings = one_spelling(dict.fromkeys(declared, 1) or known, key)
    no_label = MISSING | {WITHHELD, *map(str.lower, missing), *(options.missing_label or ())}

    def classes_of(names: list[str]) -> dict[str, str]:
        if described is not None:
            return dict.fromkeys(names, "") | named_classes({*names} - missing, declared)
        return {name: class_of(name) for name in names}

    def class_of(name: str) -> str:
        if name in declared or name in missing:
            return name if name in declared else ""
        return spellings.get(key(name), "" if {key(name).lower(), name} & no_label else name)

    kept = {name: own for name, own in classes_of(sorted(known)).items() if own}
    if not kept and (known or described is None):
        which = f" that is among `classes`: it has {listing(known)}" * bool(known)
        raise InputError(
            f"No training sample of {corpus.name} has a label{which}. Give labelled data; or, to "
            "start with none, give `classes` or `label_column=none`."
        )
    notes = [*corpus.notes, *_notes_on_names(kept, options)]
    parts: dict[str, Part | None] = {}
    for split, title in (("train", "training"), ("val", "validation"), ("test", "test")):
        if (part := getattr(corpus, split)) is None:
            continue
        names, inverse = np.unique(part.labels, return_inverse=True)
        labels = np.array([*classes_of(names.tolist()).values()])[inverse]
        parts[split] = settled = replace(part, labels=labels)
        if not (is_blank := labels == "").any() or (split == "train" and not kept):
            continue
        marks = listing(
            repr(shortened(n, 40)) if n else "empty"
            for n in sorted({*part.labels[is_blank].tolist()})
        )
        if is_blank.all() and split == "val" and options.val is not None:
            raise InputError(f"`val` has no labels ({marks}). Give labelled data, or drop it.")
        if is_blank.all():
            notes.append(f"The {title} data has no labels ({marks}), and is left out.")
        elif marks != "empty" or split != "train" or not getattr(options, "checked", None):
            notes.append(
                f"Left out of the {title} data: {counted(int(is_blank.sum()), 'row')} with no "
                f"label ({marks}; ids {listing(part.ids[is_blank], 4)})."
                + " If such a word is a class, list those that are not as `missing_label`."
                * bool(
                    split == "train"
                    and marks != "empty"
                    and not (options.missing_label or declared)
                )
            )
        parts[split] = None if is_blank.all() else settled.take(np.flatnonzero(~is_blank))
        if split == "train":
            parts["unlabelled"] = settled.take(np.flatnonzero(is_blank))
    return replace(corpus, notes=tuple(notes), **parts)  # type: ignore[arg-type]


def with_checked_classes(corpus: Corpus, options: ReadingOptions) -> Corpus:
    """Validation and test data may have a class that only checks or votes give to training."""
    held = {name for part in (corpus.val, corpus.test) if part for name in part.labels.tolist()}
    lacking, named = held - {*corpus.classes}, set[str]()
    for table in check_tables(options, corpus.columns.label) if lacking else ():
        named |= {*table.text(table.find(ANSWER) or "label")}
    if lacking and (corpus.answers or getattr(options, "votes", None)):
        tables, _ = vote_tables(corpus, options, corpus.classes)
        named |= {name for table in tables for name in table.text("label")}
    if not lacking & named:
        return corpus
    classes = (*corpus.classes, *sorted(lacking & named))
    return replace(corpus, train=replace(corpus.train, declared_classes=classes))


def _by_majority(corpus: Corpus, options: ReadingOptions) -> Array:
    """Data that only votes label needs classes, and labels to be split by."""
    classes, ids = corpus.train.declared_classes, corpus.train.ids.tolist()
    table = joined(vote_tables(corpus, options, classes)[0])
    cast = zip(Names(ids).codes(table.text("id")).tolist(), table.text("label"), strict=True)
    if not (answers := [Answer(row, label=label) for row, label in cast if row >= 0]):
        id_positions(table, ids, "training sample", "Is the file of other data?")
    labels = majority(answers, len(ids), {*table.text("label")}, breaks_ties=True).astype(str)
    columns, named = corpus.columns, Names(sorted({*labels.tolist()} - {""}))
    for name in columns.categories if len(columns.inputs) == len(columns.texts) + 1 else ():
        if columns.texts and (named.codes(corpus.train.raw.cells[name]) >= 0).mean() > 0.5:
            raise InputError(
                f"The column {name!r} holds the classes of the votes, so it is no input. Give it "
                "as `label_column` or `ignore_column`."
            )
    return labels


def _known_and_missing(corpus: Corpus, options: ReadingOptions) -> tuple[dict[str, int], set[str]]:
    """The training labels with their counts, and apart from them those that mean "no label"."""
    counts, given = Counter[str](corpus.train.labels.tolist()), options.missing_label
    if given is not None:
        missing = {name for name in counts if spelling_key(name) in map(spelling_key, given)}
    elif corpus.train.declared_classes:
        missing = set()
    elif corpus.columns.label or corpus.train.cells is not None:
        missing = missing_labels(counts)
    else:  # a folder's name is meant as a class
        missing = missing_labels(counts) & {WITHHELD}
    missing.add("")
    return {name: count for name, count in counts.items() if name not in missing}, missing


def _notes_on_names(kept: dict[str, str], options: ReadingOptions) -> Iterator[str]:
    """`kept` has each label's class."""
    if merged := [f"{name!r} as {to!r}" for name, to in kept.items() if name != to]:
        yield f"Labels that are spelled in two ways count as one class: {listing(merged)}."
    for name in kept:
        may_be_none = name.lower() in MISSING or (name == WITHHELD and {*kept} == {"-1", "0", "1"})
        if may_be_none and options.missing_label is None and not options.classes:
            yield f"{name!r} is taken as a class. If it is none, give `missing_label={name}`."
    joined = (
        n for n in kept if n not in (parts := re.split(r" ?[#|;,] ?", n)) and {*parts} <= {*kept}
    )
    if several := next(joined, None):
        yield (
            f"The label {several!r} looks like several labels, and is taken as a class of its own. "
            "Surefoot learns one label a sample."
        )
