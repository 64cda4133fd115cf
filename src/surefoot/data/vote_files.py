"""The votes of annotators, rules or language models, joined to the data's samples."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.check_files import class_codes, notes_on_new_classes
from surefoot.data.corpus import Corpus
from surefoot.data.options import ReadingOptions
from surefoot.data.parts import row_ids
from surefoot.data.readers import exports
from surefoot.data.readers.annotations import votes_in
from surefoot.data.readers.answers import IDS, as_votes, confidences
from surefoot.data.readers.tabular import is_also_votes, sample_ids
from surefoot.data.row_ids import FINGERPRINT, identified, rows_named
from surefoot.errors import InputError, counted, listing
from surefoot.files.label_cells import abstentions, listed_labels
from surefoot.files.table import INDEX, SAVED_INDEX, Table
from surefoot.files.tables import joined, read_table
from surefoot.labels.votes import Votes
from surefoot.names import Names, label_key, one_spelling

_ROW_NUMBERS = ("key", "index", "idx", "row", "row_id", "row_index")
_FEWEST_TO_COMPARE, _LEAST_KAPPA = 100, 0.2


@dataclass(frozen=True)
class VoteFile:
    votes: Votes
    annotators: tuple[str, ...]
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def read_votes(corpus: Corpus, options: ReadingOptions) -> VoteFile:
    """Those that the data holds itself, and those of the option `votes`."""
    tables, notes = vote_tables(corpus, options, corpus.classes)
    table, rows = (
        joined(tables),
        np.concatenate([rows_named(t, corpus, repeats=True) for t in tables]),
    )
    labels, classes = class_codes(table, table.text("label"), corpus.classes)
    if corpus.ids_are_made_up or all(map(str.isdecimal, {*table.text("id")})):
        _refuse_unrelated(table, labels, corpus.codes(corpus.whole)[rows], len({*rows.tolist()}))
    people = table.text("annotator")
    spellings = one_spelling(counts := Counter[str](people), label_key)
    spelled = {name: spellings[label_key(name)] for name in counts}
    names, annotators = np.unique([spelled[name] for name in people], return_inverse=True)
    # An annotator who saw a sample twice counts once for each thing that they said.
    cast, firsts = np.unique(np.c_[rows, annotators, labels], axis=0, return_index=True)
    stated = confidences(table, "confidence")
    votes = Votes(cast[:, 0], cast[:, 1], cast[:, 2], None if stated is None else stated[firsts])
    notes += notes_on_new_classes(table.path, classes[len(corpus.classes) :])
    return VoteFile(votes, tuple(names.tolist()), classes, tuple(notes))


def vote_tables(
    corpus: Corpus, options: ReadingOptions, classes: Collection[str]
) -> tuple[list[Table], list[str]]:
    """A row a vote, with the data's ids and without abstentions; and notes on those."""
    tables, notes = [corpus.answers] if corpus.answers else [], list[str]()
    path = getattr(options, "votes", None)
    if path and not (corpus.answers and is_also_votes(corpus.answers, options)):
        table = exports.unwrapped(read_table(path, options.encoding), options.label_column)
        answers, columns = votes_in(table, options.label_column, classes, corpus.columns.inputs)
        votes = as_votes(table, answers, _sample_ids(table, columns, corpus))
        if table.find(FINGERPRINT):
            marks = table.text(FINGERPRINT)[[answer.row for answer in answers]]
            votes = replace(votes, by_name=votes.by_name | {FINGERPRINT: marks})
        tables.append(votes)
    return [_cast(table, corpus, options, classes, notes) for table in tables], notes


def named_classes(names: Collection[str], classes: Collection[str]) -> dict[str, str]:
    """Each name's class, or "". Where no name is one, the numbers 0, 1, … count the classes."""
    known, codes = Names(list(classes)), Names([*map(str, range(len(classes)))])
    are_codes = all(known.find(name) is None for name in names) and not any(
        label_key(name).isdecimal() and codes.find(name) is None for name in names
    )
    found = {name: (codes if are_codes else known).find(name) for name in names}
    return {name: "" if place is None else known.names[place] for name, place in found.items()}


def _cast(
    table: Table,
    corpus: Corpus,
    options: ReadingOptions,
    classes: Collection[str],
    notes: list[str],
) -> Table:
    cells = table.text("label")
    counts, stated = Counter[str](cells), Names(options.missing_label or ())
    silent = abstentions(counts, classes) | {n for n in counts if stated.find(n) is not None}
    spelled = {name: name for name in counts.keys() - silent}
    are_numbers = all(label_key(name).isdecimal() for name in spelled)
    if corpus.descriptions or (are_numbers and corpus.train.declared_classes):
        spelled = named_classes(spelled, classes)
    elif spelled and are_numbers and classes and not any(c[:1].isdecimal() for c in classes):
        raise InputError(
            f"The votes in {table.name} are numbers, and the classes are {listing(classes)}. Give "
            "the classes in the order of 0, 1, … as `classes`."
        )
    for name in (name for name in spelled.values() if len(listed_labels(name)) > 1):
        where = table.where(int((cells == name).argmax()))
        raise InputError(f"{where} has a vote of several labels: {name}. Keep one.")
    labels = np.array([spelled.get(cell, "") for cell in cells], object)
    if left := Counter[str](cells[labels == ""]):
        notes.append(
            f"In {table.name}, {counted(left.total(), 'answer')} that abstain or name no class "
            f"count as no vote: {listing((repr(n[:40]) for n, _ in left.most_common()), 5)}."
        )
    if not any(labels):
        seen = f": none of {listing(map(repr, counts), 5)} is a class"
        raise InputError(
            f"{table.name} holds no vote{seen * bool(counts)}. Give "
            "rows of id, annotator and label, with the classes' names or their places from 0."
        )
    return replace(table, by_name=table.by_name | {"label": labels}).take(labels != "")


def _sample_ids(table: Table, answers: list[str], corpus: Corpus) -> Array:
    """The id of the sample that each row of a file of votes is about."""
    keys, size = (
        corpus.keys,
        len(corpus.train.ids) + len(corpus.unlabelled.ids if corpus.unlabelled else ()),
    )
    own = sample_ids(keys, corpus.columns.group, []) if keys else row_ids(size)
    shared = [n for n in (keys.columns if keys else ()) if table.find(n) not in (None, *answers)]
    contents = [name for name in shared if name in (*corpus.columns.texts, corpus.columns.paths)]
    others = (n for n in shared if keys and n not in contents and len({*keys.text(n)}) == len(own))
    column = table.find("custom_id", "id", *others, *IDS, *_ROW_NUMBERS, *_like_ids(table, answers))
    if keys and contents:
        ids = _by_key(table, column, keys, own, is_only_tie=False) if column else None
        return _by_content(table, ids, keys, contents, own)
    if column:
        return _by_key(table, column, keys, own, is_only_tie=True)
    if INDEX in table.about:
        is_listed = np.array_equal(table.about[INDEX], np.arange(len(table)))
        theirs = keys.about.get(INDEX, np.empty(0)).tolist() if keys else []
        if not is_listed or {*theirs} == {*range(len(own))}:
            return identified(table, corpus).text("id")
    return _by_order(table, corpus, own)


def _by_order(table: Table, corpus: Corpus, own: Array) -> Array:
    keys, saved = corpus.keys, table.about.get(SAVED_INDEX, np.empty(0)).tolist()
    theirs = keys.about.get(SAVED_INDEX, np.empty(0)).tolist() if keys else []
    if saved != theirs and saved != row_ids(len(saved)).tolist():
        raise InputError(
            f"The first column of {table.name} has no name, and does not count its rows. If it "
            "holds the samples' ids, name it 'id'. If the rows are in the data's order, remove it."
        )
    # The reader skips empty rows, which here are samples without a vote.
    if len(table) < len(own) == np.ptp(table.places) + 1:
        return np.asarray(own[table.places - table.places[0]])
    if len(table) != len(own) or not (keys or corpus.ids_count_rows):
        raise InputError(
            f"{table.name} has no column 'id', and {len(table):,} rows for the data's "
            f"{len(own):,}. Add each sample's id, or give a row a sample in the data's order."
        )
    return own


def _like_ids(table: Table, answers: list[str]) -> Iterator[str]:
    """The columns with another word or whole number in each row."""
    for name in (name for name in table.columns if name not in answers):
        cells = {*table.text(name)}
        if len(cells) == len(table) and all(re.fullmatch(r"[\w-]+", cell) for cell in cells):
            yield name


def _by_key(
    table: Table, column: str, keys: Table | None, own: Array, *, is_only_tie: bool
) -> Array:
    """Through the data's column of that name, its ids, or another column that has all the cells."""
    cells = table.text(column)
    candidates = [own]
    if keys and (same := keys.find(column, "id")) and is_only_tie:
        if len({*keys.text(same)} - {""}) < len(own):
            raise InputError(
                f"The column {same!r} of {keys.name} has repeated or empty cells, so the votes in "
                f"{table.name} cannot be joined by it. Give each sample an id of its own in both."
            )
        candidates = [keys.text(same)]
    elif keys:
        columns = (keys.text(name) for name in keys.columns)
        candidates += [named for named in columns if len({*named}) == len(own)]
    # A batch of requests names the sample 17 as request-17.
    prefix = re.sub(r"(?<=[-_:])[^-_:]*$|\d+$", "", cells[0])
    numbers = [cell.removeprefix(prefix) for cell in cells]
    if prefix and is_only_tie and not (keys and keys.find(column, "id")):
        numbers = _counted_from_zero(table, numbers, len(own))
    for written in cells.tolist(), numbers:
        for named in candidates:
            if ((rows := Names(named.tolist()).codes(written)) >= 0).all():
                return np.asarray(own[rows])
    if candidates[0] is not own and not np.array_equal(candidates[0], own):
        raise InputError(
            f"The column {column!r} of {table.name} has cells that the data's lacks. Is the file "
            "of other data?"
        )
    return cells


def _counted_from_zero(table: Table, numbers: list[str], samples: int) -> list[str]:
    """Requests are numbered from 0 or from 1."""
    if not all(map(str.isdecimal, numbers)) or min(values := [*map(int, numbers)]) != 1:
        return numbers
    if max(values) < samples:
        raise InputError(
            f"The requests in {table.name} begin with 1, which may be the data's first row or its "
            "second. Give the data a column 'id' with the requests' numbers."
        )
    return [str(value - 1) for value in values]


def _by_content(
    table: Table, ids: Array | None, keys: Table, columns: list[str], own: Array
) -> Array:
    """Tools number their tasks themselves, so a text or a path overrules an id."""
    theirs, ours = (
        ["\n".join(map(label_key, row)) for row in zip(*map(t.text, columns), strict=True)]
        for t in (table, keys)
    )
    by_id, first = dict(zip(own.tolist(), ours, strict=True)), dict[str, str]()
    for content, id_ in zip(ours, own.tolist(), strict=True):
        first.setdefault(content, id_)
    if ids is None:
        ids = own if len(own) == len(table) else np.full(len(table), "")
    fits = np.array([by_id.get(id_) == content for id_, content in zip(ids, theirs, strict=True)])
    if fits.mean() > 0.9:  # the others were edited, or are of validation or unlabelled data
        return ids
    for row in (row for row, content in enumerate(theirs) if content not in first):
        raise InputError(
            f"{table.where(row)}: no sample has the {columns[0]!r} "
            f"{table.text(columns[0])[row][:60]!r}, and the ids do not fit either. Is the file of "
            "other data?"
        )
    return np.where(fits, ids, [first[content] for content in theirs])


def _refuse_unrelated(table: Table, said: Integers, given: Integers, samples: int) -> None:
    """Where only numbers tie votes to samples, the labels show if they are the wrong ones."""
    said, given = said[given >= 0], given[given >= 0]
    if min(samples, len(said)) < _FEWEST_TO_COMPARE or min(len({*said}), len({*given})) < 2:
        return
    shares = (
        np.bincount(own, minlength=max(said.max(), given.max()) + 1) / len(own)
        for own in (said, given)
    )
    chance, agreed = float(np.dot(*shares)), float((said == given).mean())
    doubt = 1.5 * np.sqrt(agreed * (1 - agreed) / min(samples, len(said)))
    if (
        abs(agreed - chance) + doubt < _LEAST_KAPPA * (1 - chance)
        and abs(agreed - chance) < 2 * doubt
    ):
        raise InputError(
            f"The votes in {table.name} agree with the labels no more than chance would "
            f"({agreed:.0%}), so their row numbers or ids seem to be of other rows. Give the data "
            "and the votes the same column 'id', or leave the labels out with `label_column=none`."
        )
