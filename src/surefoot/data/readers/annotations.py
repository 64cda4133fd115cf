"""Which columns of a table hold answers, and a table of annotations as one row a sample."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from surefoot.data.readers import exports
from surefoot.data.readers.answers import (
    ANNOTATORS,
    ANSWER_KEYS,
    CONFIDENCE,
    IDS,
    OTHER_SOURCES,
    REMARK,
    Answer,
    answers_in,
    by_cell,
    is_packed,
    packed,
)
from surefoot.errors import InputError, listing, warn
from surefoot.files.label_cells import abstentions
from surefoot.files.table import Table
from surefoot.names import folded, label_key

_OF_A_SOURCE = re.compile(
    r"(annotator|annotation|rater|worker|coder|labell?er|judge|vote|lf|rule|weak_label)s?(_.+|\d+)"
    r"|votes|annotations"
)
_OF_A_REQUEST = re.compile(r"(?:response|result|modeloutput)_(?:.*_)?([a-z]+)")
_OF_AN_ANNOTATION = re.compile(
    r"(.*_)?(id|at|time|timestamp|date|seconds|duration|status)|" + REMARK.pattern
)
_MOST_VOTES = 1000


def votes_in(
    table: Table, question: str | None, classes: Collection[str], inputs: Collection[str] = ()
) -> tuple[list[Answer], list[str]]:
    """The answers in a table that is known to hold votes, and the columns that they fill."""
    label, annotator = table.find(question or "label"), table.find(*ANNOTATORS)
    label, key = label or exports.find_label(table, None), table.find(*IDS)
    samples = len({*table.text(key)}) if key else len(table)
    is_long, others = annotator or samples < len(table), list[str]()
    if nested := _by_request(table, ANSWER_KEYS):
        columns, annotator = [nested], _by_request(table, ("model", "modelversion"))
    elif weak := [name for name in table.columns if name.startswith(exports.WEAK_LABELS)]:
        columns = weak
    elif label and (is_packed(table, label) or (is_long and not table.find("label_1"))):
        columns = [label]
    else:
        skipped = {key, annotator, *exports.bookkeeping(table), *map(table.find, inputs)}
        others = [n for n in table.columns if not (n in skipped or CONFIDENCE.fullmatch(folded(n)))]
        if counted := _counts_by_class(table, others, classes):
            return counted, others
        columns = _sharing_labels(table, others, classes, samples)
    if not columns:
        raise InputError(
            f"{table.name} holds no votes: it has {listing(table.columns)}. Give rows of id, "
            "annotator and label, or id and a column for each source."
        )
    if len(columns) == 1 and not annotator:
        names = (*OTHER_SOURCES, *(others if is_long and len(others) == 2 else ()))
        annotator = table.find(*(name for name in names if table.find(name) not in columns))
    return answers_in(table, columns, annotator if len(columns) == 1 else None, classes), columns


def _by_request(table: Table, keys: tuple[str, ...]) -> str | None:
    """The column of a language model's nested response that ends in the first of the `keys`."""
    found = (_OF_A_REQUEST.fullmatch(folded(name)) for name in table.columns)
    ends = {match[1]: match[0] for match in found if match and "error" not in match[0]}
    return table.find(*(ends[key] for key in keys if key in ends))


def _counts_by_class(table: Table, names: list[str], classes: Collection[str]) -> list[Answer]:
    """Where columns are classes, and cells say how many chose them. Such rows have one sum."""
    columns = [table.numbers_or_none(name) for name in names]
    if len(names) < 2 or any(column is None for column in columns):
        return []
    counts = np.nan_to_num(np.array(columns, float).T)
    sums, are_classes = counts.sum(axis=1), {*map(label_key, names)} <= {*map(label_key, classes)}
    # Sources that nearly always name the class 1 have one sum too, but equal cells.
    is_usual = (sums == np.median(sums)) & (sums > 1)
    has_one_sum = is_usual.mean() > 0.9 and np.mean(np.ptp(counts, axis=1) > 0) > 0.5
    are_named = are_classes and not any(map(str.isdecimal, names))
    if not (np.isin(counts, range(_MOST_VOTES)).all() and (are_named or has_one_sum)):
        return []
    cells = (cell for cell in np.argwhere(counts) for _ in range(int(counts[*cell])))
    return [Answer(int(row), label=names[column]) for row, column in cells]


def _sharing_labels(
    table: Table, names: list[str], classes: Collection[str], samples: int
) -> list[str]:
    """Sources name the data's classes, or else those that other sources name."""
    said = {}
    for name in names:
        counts = Counter(answer.label for answer in answers_in(table, [name], None, classes))
        silent = abstentions(counts, classes) | {"-1"}
        keys = Counter(label_key(label) for label in counts.elements() if label not in silent)
        if len(keys) <= max(20, min(keys.total(), samples) / 2):
            said[name] = keys

    def share(name: str, known: Collection[str]) -> float:
        return sum(n for key, n in said[name].items() if key in known) / max(1, said[name].total())

    known = {*map(label_key, classes)}
    if sources := [name for name in said if share(name, known) > 0.3]:
        return sources
    columns_with = Counter(key for keys in said.values() for key in keys)
    shared = {key for key, count in columns_with.items() if count > 1}
    # A rule may be the only source of its class, and is silent on other rows.
    is_rule = {name: len(keys) == 1 and keys.total() < len(table) for name, keys in said.items()}
    sources = [name for name in said if share(name, shared) > 0.3 or is_rule[name]]
    if sources or len(said) == 1:
        return sources or [*said]
    return [name for name in map(table.find, ANSWER_KEYS) if name and name in names][:1]


def by_sample(table: Table, question: str | None, *, holds_votes: bool = False) -> Table:
    """With one row a sample, and all of its answers `packed` in the column of labels."""
    table = exports.unwrapped(table, question)
    label, annotator = exports.find_label(table, question), table.find(*ANNOTATORS)
    columns = [name for name in table.columns if _OF_A_SOURCE.fullmatch(folded(name))]
    columns = [name for name in columns if folded(name) not in (*ANNOTATORS, "annotation_id")]
    if holds_votes and not (label and annotator):
        answers, columns = votes_in(table, question, ())
    elif not (label or question or annotator) and (columns[1:] or _has_lists(table, columns)):
        answers = answers_in(table, columns, None)
    elif label and (is_packed(table, label) or _has_lists(table, [label])):
        answers, columns = answers_in(table, [label], annotator), [label]
    elif label and (holds_votes or _sample_key(table, [label], False)):
        # Prodigy's verdicts and Hugging Face's codes are read row by row.
        plain = table.by_name | {label: exports.read_labels(table, label)}
        annotator, columns = annotator or table.find(*OTHER_SOURCES), [label]
        answers = answers_in(replace(table, by_name=plain), columns, annotator)
    else:
        return table
    key = _sample_key(table, columns, holds_votes)
    cells = table.text(key).tolist() if key else range(len(table))
    place = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    answers = [answer._replace(row=place[cells[answer.row]]) for answer in answers]
    dropped = {*columns, *(_varying(table, key) if key else ())}
    if len(answers) > len({answer.row for answer in answers}):
        dropped |= {annotator or "", *(n for n in table.columns if CONFIDENCE.fullmatch(folded(n)))}
    if columns[1:]:
        warn(f"{table.name}: the columns {listing(columns)} are read as votes.")
    table = table.take(np.unique([place[cell] for cell in cells], return_index=True)[1])
    kept = {name: own for name, own in table.by_name.items() if name not in dropped}
    if key and folded(key) in IDS and not replace(table, by_name=kept).find("id"):
        kept["id"] = kept.pop(key)
    # Tools' own names for the label count only beside the records that are dropped here.
    if label not in table.by_name or label.endswith("_0") or folded(label) == "choice":
        label = question or "label"
    return replace(table, by_name=kept | {label: packed(answers, len(table))}, class_names={})


def _has_lists(table: Table, columns: list[str]) -> bool:
    """Of votes. A list of one sample's several labels has no name twice."""
    cells = {cell for name in columns for cell in {*table.text(name)} if re.search(r"[\[|;]", cell)}
    listed = by_cell(cells).values()
    return any(len({answer.label for answer in own}) < len(own) for own in listed)


def _sample_key(table: Table, answers: list[str], holds_votes: bool) -> str | None:
    """The column whose repeats are annotations of one sample: its rows have the same inputs."""
    annotator = table.find(*ANNOTATORS)
    names = (*IDS, "text") if annotator or holds_votes else ("id",)
    for key in filter(None, map(table.find, names)):
        cells = table.text(key)
        if "" in cells or (count := len({*cells})) == len(cells):
            continue
        varying = _varying(table, key)
        records = {annotator or table.find(*OTHER_SOURCES), *exports.bookkeeping(table)}
        others = varying - {*answers, *records}
        others = {name for name in others if not CONFIDENCE.fullmatch(folded(name))}
        if annotator:
            others = {name for name in others if not _OF_AN_ANNOTATION.fullmatch(folded(name))}
        # Equal texts may be different samples, unless most come several times.
        is_likely = folded(key) != "text" or (count < len(cells) / 1.5 and not table.find("id"))
        if is_likely and (holds_votes or (not others and varying & {*answers, annotator})):
            return key
    return None


def _varying(table: Table, key: str) -> set[str]:
    """The columns in which rows of one key differ."""
    first: dict[str, int] = {}
    rows = [first.setdefault(cell, row) for row, cell in enumerate(table.text(key))]
    pairs = {name: (cells, cells[rows]) for name, cells in table.by_name.items()}
    return {name for name, (a, b) in pairs.items() if ((a != b) & ((a == a) | (b == b))).any()}
