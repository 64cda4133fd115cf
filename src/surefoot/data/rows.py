"""The rows: training, validation and unlabelled samples in one table, with one index."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.check_files import (
    DROPPED,
    CheckFile,
    among_all_files,
    check_tables,
    checked_rows,
    checks_in,
    read_label_file,
)
from surefoot.data.copies import has_been_seen
from surefoot.data.corpus import Corpus
from surefoot.data.experiments import long_tailed, thinned, with_noise
from surefoot.data.options import DataOptions
from surefoot.data.parts import Part
from surefoot.data.readers.new_samples import with_unlabelled
from surefoot.data.samples import Samples
from surefoot.data.splits import Fold, make_folds, unseen, validation_split
from surefoot.data.vote_files import VoteFile, read_votes
from surefoot.errors import InputError, counted, listing
from surefoot.files.table import Table
from surefoot.files.tables import read_table
from surefoot.labels.check_sample import CheckSample
from surefoot.labels.estimate import Sources
from surefoot.labels.strata import strata_of
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.seeds import Stream

_MANY_SKIPPED = 10


@dataclass(frozen=True, eq=False)
class Rows:
    """Each array has an entry a row. Checks, votes, folds and samples all count these rows."""

    corpus: Corpus
    part: Part
    """The inputs, groups and times."""
    labels: Integers
    """With the label file's corrections and any label noise; NO_LABEL for a row without one."""
    uncorrected: Integers
    """The same, as they were before the label file."""
    in_use: Array
    """False for the rows that `train_size` or `imbalance` leave out."""
    validation: Fold
    """It holds the validation data, if any is kept apart. What it hides never trains."""
    checked: CheckFile
    labels_changed: float
    """The share of training labels that the noise changed. A redrawn label may come up the same."""
    notes: tuple[str, ...]
    voted: VoteFile | None = None
    test: Samples | None = None
    only_teaches: Array | np.bool_ = np.False_
    """Rows that were added to a sample of the data for their checks. No estimate counts them."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ids(self) -> Array:
        return self.corpus.ids[: len(self)]

    @property
    def classes(self) -> tuple[str, ...]:
        """The data's, and then any that votes and checks add."""
        return self.checked.classes

    @property
    def classes_before_checks(self) -> tuple[str, ...]:
        return self.voted.classes if self.voted else self.corpus.classes

    @cached_property
    def is_dropped(self) -> Array:
        """By the label file or by a check."""
        return self.is_dropped_by_file | np.isin(np.arange(len(self)), self.checked.dropped)

    @cached_property
    def is_dropped_by_file(self) -> Array:
        return np.asarray((self.labels == NO_LABEL) & (self.uncorrected != NO_LABEL))

    @property
    def is_kept(self) -> Array:
        return np.asarray(self.in_use & ~self.is_dropped)

    @property
    def is_corrected(self) -> Array:
        return np.asarray((self.labels != self.uncorrected) & (self.labels != NO_LABEL))

    @cached_property
    def train(self) -> Samples:
        """The rows that train on their labels as given."""
        return self.labelled(self.is_kept & ~self.validation.is_hidden)

    @cached_property
    def val(self) -> Samples:
        return self.labelled(self.is_kept & self.validation.is_held)

    def labelled(self, among: Array) -> Samples:
        rows = np.flatnonzero(among & (self.labels != NO_LABEL))
        return Samples(self.part, rows, Targets(self.labels[rows], len(self.classes)))

    @cached_property
    def sources(self) -> Sources:
        votes, is_kept = self.voted and self.voted.votes, self.in_use & ~self.is_dropped_by_file
        return Sources(
            self.labels,
            len(self.classes),
            (votes and votes.take(is_kept[votes.rows])) or None,
            self.checked.checks.among(is_kept),
            self.checked.accepted.among(is_kept),
            self.checked.again.among(is_kept),
            self.part.confidence,
        )

    @cached_property
    def known_labels(self) -> Integers:
        """A row's label; or else, if it has none, its answer."""
        labels, checks = self.labels.copy(), self.sources.checks.among(self.labels == NO_LABEL)
        labels[checks.rows] = checks.answers
        return labels

    @property
    def has_checks_or_votes(self) -> bool:
        sources = self.sources
        return bool(sources.checks.answered or sources.accepted or sources.votes)

    def folds(self, count: int, seed: int, repeats: int = 1) -> list[Fold]:
        """Of the rows in use. No check changes them, so what was fitted on them stays of use."""
        ties, used = self.part.tied_groups, self.in_use
        groups = None if ties is None else ties[used]
        folds = make_folds(self.uncorrected[used] + 1, count, seed, repeats, groups)
        return [fold.among_all(used) for fold in folds]

    @cached_property
    def is_drawable(self) -> Array:
        """The rows of which the checks are a sample: all but those that were dropped by choice."""
        is_checked = np.isin(np.arange(len(self)), self.sources.checks.rows)
        return np.asarray((self.is_kept | is_checked) & ~self.only_teaches)

    def open_to_checks(self) -> tuple[Integers, Integers]:
        """The rows that chance may draw next, and those that may be chosen.

        Chance may also draw a row whose label was only accepted.
        """
        is_open = self.is_kept & ~np.isin(np.arange(len(self)), [*self.checked.lines])
        choosable = np.flatnonzero(is_open)
        return np.union1d(choosable, self.sources.accepted.rows), choosable

    def check_sample(self, among: Array | bool = True) -> CheckSample:
        return CheckSample.of(self.sources.checks, self._strata, self.is_drawable & among)

    @cached_property
    def _strata(self) -> Integers:
        if not self.sources.checks.random.any():
            return np.zeros(len(self), np.int64)
        ids = self.ids.astype(str)
        by_id = np.lexsort((ids, np.char.str_len(ids))).argsort()
        times = [] if self.part.times is None else [self.part.times]
        orderings, files = [np.arange(len(self)), by_id, *times], self.corpus.file_numbers
        return strata_of(self.sources.checks, orderings, self.is_drawable, files[: len(self)])


def make_rows(corpus: Corpus, options: DataOptions, *, for_review: bool = False) -> Rows:
    """`for_review`, rows without a label are in the table even without checks or votes."""
    uses_all = bool(for_review or options.checked or options.votes or corpus.answers)
    corpus = with_unlabelled(corpus, options, uses_all)
    rows = _labelled(corpus, corpus.whole if uses_all else corpus.labelled, options)
    if options.votes or corpus.answers:
        voted = read_votes(corpus, options)
        rows = replace(rows, voted=voted, checked=CheckFile({}, voted.classes))
    if options.checked:
        rows = _with_checks(rows, check_tables(options, corpus.columns.label), not for_review)
    if (
        len({*rows.known_labels.tolist()} - {NO_LABEL}) < 2
        and corpus.descriptions is not None
        and not for_review
    ):
        raise InputError(
            "There are no labels of two classes to learn from. Answer some rows with surefoot "
            "review, and give them as `checked`."
        )
    has_labels = (rows.uncorrected != NO_LABEL).any()
    if (has_labels and not rows.train) or (rows.validation.size and not rows.val):
        name = "checked" if len(rows.checked.dropped) else "label_file"
        split = "validation" if rows.train else "training"
        raise InputError(f"`{name}` drops every {split} sample. Keep more of them.")
    notes = *rows.notes, *(rows.voted.notes if rows.voted else ()), *rows.checked.notes
    if not (test := corpus.test):
        return replace(rows, notes=notes)
    is_fair = unseen(has_been_seen(test, corpus.train), "test", corpus.columns.group)
    if not is_fair.all():
        notes += (
            f"Left out of the test data: {counted(int((~is_fair).sum()), 'sample')} with a copy, "
            f"or a row of the same group, in training (ids {listing(test.ids[~is_fair], 4)}).",
        )
    targets = Targets(corpus.codes(test), len(rows.classes))
    samples = Samples(test, np.arange(len(targets)), targets)
    return replace(rows, notes=notes, test=samples.take(is_fair))


def _labelled(corpus: Corpus, part: Part, options: DataOptions) -> Rows:
    """Split, thinned, corrected by the label file, and then given their noise."""
    original = corrected = corpus.codes(part)
    if options.label_file:
        corrected = read_label_file(read_table(options.label_file, options.encoding), corpus)
        corrected = corrected[: len(original)]
    is_dropped, in_use = corrected == DROPPED, original == NO_LABEL
    # The split follows the original labels, so that no correction can move a row.
    validation = validation_split(corpus, part, original, options)
    train, val = (
        long_tailed(np.flatnonzero(mask & (original != NO_LABEL)), original, options)
        for mask in (~validation.is_hidden, validation.is_held)
    )
    train = thinned(train, original, is_dropped, options)
    in_use[train] = in_use[val] = True
    train, val = train[~is_dropped[train]], val[~is_dropped[val]]
    clean = np.where(in_use & ~is_dropped, corrected, NO_LABEL)
    labels = with_noise(clean, train, len(corpus.classes), options, Stream.NOISE)
    if options.noisy_validation and len(val):
        labels = with_noise(labels, val, len(corpus.classes), options, Stream.VALIDATION_NOISE)
    notes = _notes_on_corrections(corpus, original, corrected, train) if options.label_file else ()
    return Rows(
        corpus=corpus,
        part=part,
        labels=labels,
        uncorrected=np.where(in_use & (corrected != original), original, labels),
        in_use=in_use,
        validation=replace(validation, is_held=validation.is_held & in_use),
        checked=CheckFile({}, corpus.classes),
        labels_changed=int((labels != clean)[train].sum()) / max(len(train), 1),
        notes=tuple(notes),
    )


def _with_checks(rows: Rows, tables: list[Table], needs_answers: bool) -> Rows:
    corpus, checked = rows.corpus, rows.checked
    are_paired = len(tables) == len(corpus.id_prefixes)
    for place, table in enumerate(tables):
        table = among_all_files(table, corpus, place if are_paired else None)
        own = checks_in(table, checked_rows(table, corpus), corpus, checked.classes, rows.labels)
        if needs_answers and not (own.checks.answered or own.accepted or len(own.dropped)):
            raise InputError(
                f"{table.name} has no answers. Write each row's true class in it, also where the "
                "given label is right."
            )
        _refuse_corrections_alone(table, own, rows.labels)
        checked = checked.followed_by(own)
    labels, notes = checked.before_pasting(rows.labels), rows.notes
    if unused := int((~rows.is_kept)[checked.checks.answered.rows].sum()):
        notes += (f"Left out: {counted(unused, 'check')} of samples that this run does not use.",)
    uncorrected = np.where(rows.uncorrected == rows.labels, labels, rows.uncorrected)
    return replace(rows, checked=checked, labels=labels, uncorrected=uncorrected, notes=notes)


def _refuse_corrections_alone(table: Table, checked: CheckFile, labels: Integers) -> None:
    """If confirmations are left blank, the answers would teach that every label is wrong."""
    drawn = checked.checks.take(checked.checks.random).among(labels != NO_LABEL)
    given = checked.before_pasting(labels)[drawn.answered.rows]
    skipped = sum(
        checked.lines[row].answer == NO_LABEL and not checked.lines[row].is_unsure
        for row in drawn.rows.tolist()
    )
    if skipped >= _MANY_SKIPPED and len(given) and not (drawn.answered.answers == given).any():
        raise InputError(
            f"In {table.name}, {skipped:,} random rows are left empty, and every other one changes "
            "its label. Write each row's true class, also where the given label is right."
        )


def _notes_on_corrections(
    corpus: Corpus, original: Integers, corrected: Integers, train: Integers
) -> Iterator[str]:
    dropped = np.count_nonzero(corrected == DROPPED)
    changed = np.count_nonzero(corrected != original) - dropped
    if changed or dropped:
        yield (
            f"Of {np.count_nonzero(original != NO_LABEL):,} training and validation samples, "
            f"`label_file` changed the label of {changed:,} and dropped {dropped:,}."
        )
    else:
        yield "`label_file` changes no label. Corrections count only in its column 'label'."
    if len(lost := np.setdiff1d(corpus.codes(corpus.train), corrected[train])):
        yield (
            f"No training sample is left of {listing(corpus.classes[code] for code in lost)}, "
            "so the model cannot learn to predict that."
        )
