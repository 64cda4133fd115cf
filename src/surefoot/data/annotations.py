"""A dataset joined with what else is known of its labels: checks, votes and unlabelled rows."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.check_files import read_checks, read_votes
from surefoot.data.corpus import Corpus, Part, Raw
from surefoot.data.dataset import Dataset, Samples
from surefoot.data.label_files import labelled_ids
from surefoot.data.readers.new_samples import read_unlabelled
from surefoot.errors import InputError, counted, shown
from surefoot.files.array_cache import scratch_array
from surefoot.files.cache import digest
from surefoot.labels.checks import Checks
from surefoot.labels.options import LabelOptions
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.labels.votes import Votes


@dataclass(frozen=True, eq=False)
class Annotations:
    """Of the samples in use, be they for training, for validation or unlabelled.

    Checks and votes name a sample by its position in these arrays.
    """

    rows: Integers
    """Where each sample is in the one part that the dataset's training and validation share."""
    ids: Array
    """As tables have them."""
    labels: Integers
    """As given, or NO_LABEL."""
    checks: Checks
    unanswered: Integers
    """The samples that the checks file lists without an answer."""
    dropped: int
    votes: Votes | None
    annotators: tuple[str, ...]

    def positions(self, samples: Samples) -> Integers:
        return np.searchsorted(self.rows, samples.rows)


def table_ids(corpus: Corpus) -> Array:
    """The ids of the training, validation and unlabelled samples."""
    others = [corpus.unlabelled.ids] if corpus.unlabelled else []
    return np.concatenate([labelled_ids(corpus), *others], dtype=object)


def with_unlabelled(corpus: Corpus, options: Any, *, are_used: bool) -> Corpus:
    """With the samples of the option `unlabelled` below the data's own rows that have no label."""
    if options.unlabelled is not None:
        part, taken = read_unlabelled(options.unlabelled, options, corpus), {*table_ids(corpus)}
        ids = part.ids.tolist()
        while not taken.isdisjoint(ids):
            ids = [f"unlabelled/{id_}" for id_ in ids]
        part = replace(part, ids=np.array(ids))
        corpus = replace(corpus, unlabelled=joined_parts(corpus.unlabelled, part))
    if not corpus.unlabelled:
        return corpus
    rows = counted(len(corpus.unlabelled.ids), "unlabelled row")
    note = (
        f"Checks and votes can give a class to the {rows}."
        if are_used
        else f"Nothing is learnt from the {rows} without `checked` or `votes`. surefoot review "
        "offers them for checking."
    )
    return replace(corpus, notes=(*corpus.notes, note))


def with_annotations(
    data: Dataset, options: LabelOptions, *, needs_answers: bool
) -> tuple[Dataset, Annotations]:
    """The dataset gains the classes that checks and votes add, and loses what checks drop."""
    corpus, classes, notes = data.corpus, data.classes, list(data.notes)
    part, ids = joined_parts(corpus.train, corpus.val, corpus.unlabelled), table_ids(corpus)
    train = replace(data.train, part=part)
    val = Samples(part, data.val.rows + len(corpus.train.ids) * bool(corpus.val), data.val.targets)
    labels, in_use = np.full(len(ids), NO_LABEL), part.labels == ""
    for samples in (val, train):
        labels[samples.rows], in_use[samples.rows] = samples.labels, True
    voted = read_votes(options.votes, corpus) if options.votes else None
    if voted:
        classes, notes = voted.classes, [*notes, *voted.notes]
    checks = Checks.none()
    unanswered = dropped = checks.rows
    if options.checked:
        file = read_checks(options.checked, corpus, classes, np.array([*classes, ""])[labels])
        checks, unanswered, dropped = file.checks, file.unanswered, np.unique(file.dropped)
        classes, notes = file.classes, [*notes, *file.notes]
        in_use[dropped] = False
        if needs_answers and not (len(checks) or len(dropped)):
            raise InputError(
                f"{shown(options.checked)} has no answers. Write each row's true class in it, also "
                "where the given label is right."
            )
    if unused := int((~in_use[checks.rows]).sum()):
        notes.append(f"Left out: {counted(unused, 'check')} of samples that this run does not use.")
    position = np.cumsum(in_use) - 1
    checks, votes = checks.take(in_use[checks.rows]), None
    if voted and (kept := in_use[voted.votes.rows]).any():
        cast = voted.votes
        votes = Votes(position[cast.rows[kept]], cast.annotators[kept], cast.labels[kept])

    def remaining(samples: Samples, split: str) -> Samples:
        if samples and not in_use[samples.rows].any():
            raise InputError(f"`checked` drops every {split} sample. Keep more of them.")
        samples = samples.take(in_use[samples.rows])
        return replace(samples, targets=Targets(samples.labels, len(classes)))

    data = replace(
        data,
        corpus=replace(corpus, train=replace(corpus.train, declared_classes=classes)),
        train=remaining(train, "training"),
        val=remaining(val, "validation"),
        test=data.test and replace(data.test, targets=Targets(data.test.labels, len(classes))),
        notes=tuple(notes),
        dropped=tuple(dict.fromkeys([*data.dropped, *ids[dropped].tolist()])),
    )
    annotations = Annotations(
        rows=np.flatnonzero(in_use),
        ids=ids[in_use],
        labels=labels[in_use],
        checks=replace(checks, rows=position[checks.rows]),
        unanswered=position[unanswered[in_use[unanswered]]],
        dropped=len(dropped),
        votes=votes,
        annotators=voted.annotators if voted else (),
    )
    return data, annotations


def joined_parts(*given: Part | None) -> Part:
    first, *others = parts = [part for part in given if part]
    if not others:
        return first
    inputs = np.concatenate([part.inputs for part in parts]) if first.cells is not None else None
    blocks = (block.array for part in parts for block in Raw(part.inputs).blocks(1024))
    kind = np.result_type(*(part.inputs for part in parts))
    groups = [np.full(len(p.ids), "") if p.groups is None else p.groups for p in parts]
    files = [part.files for part in parts if part.files is not None]
    return replace(
        first,
        inputs=scratch_array(np.asarray(x, kind) for x in blocks) if inputs is None else inputs,
        labels=np.array([*chain.from_iterable(part.labels.tolist() for part in parts)]),
        ids=np.concatenate([part.ids for part in parts]),
        inputs_digest=digest([part.inputs_digest for part in parts]),
        groups=None if first.groups is None else np.concatenate(groups),
        cells=first.cells
        and {name: np.concatenate([(p.cells or {})[name] for p in parts]) for name in first.cells},
        numbers={name: np.concatenate([p.numbers[name] for p in parts]) for name in first.numbers},
        files=np.concatenate(files) if len(files) == len(parts) else None,
    )
