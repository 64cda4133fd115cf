"""The columns that say how to validate, or that would not be known in use. None is an input."""

from dataclasses import replace

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import Columns, roles_in_words
from surefoot.data.options import ReadingOptions
from surefoot.data.raw import Raw
from surefoot.data.readers.groups import (
    MOST_MEASURES,
    MOST_ROWS,
    NONE,
    explained_by,
    fewest_groups,
    individuals_among,
    ranks_of,
)
from surefoot.data.readers.leaks import telling_columns
from surefoot.data.readers.times import find_clock, times_in
from surefoot.errors import InputError, suggest
from surefoot.files.table import Table

_FOLLOWS_TIME = 0.45
"""The share of the variance of the rows' order in time that their labels may explain."""


def stated_column(table: Table, option: str, name: str | None, label: str | None) -> str | None:
    """The column that an option names; None if it names none."""
    if name is None or name.lower() == NONE:
        return None
    if not (found := table.find(name)):
        fix = suggest(name, table.columns)
        raise InputError(f"`{option}`: {table.name} has no column {name!r}. {fix}")
    if found == label:
        raise InputError(f"`{option}`: {name!r} holds the labels. Give another column.")
    return found


def set_aside(
    table: Table, raw: Raw, columns: Columns, labels: Array, options: ReadingOptions
) -> tuple[Columns, str | None]:
    """The columns with their group, time and leaks, and without those as inputs; and the input
    that is strongest, if it tells most labels by itself.
    """
    label = columns.label
    kept = {stated_column(table, "keep_column", name, label) for name in options.keep_column or ()}
    for name in kept - {*columns.inputs}:
        raise InputError(f"`keep_column`: {name!r} is no column that a model can read. Drop it.")
    time = stated_column(table, "time_column", options.time_column, label)
    group = stated_column(table, "group_column", options.group_column, label)
    others = [name for name in table.columns if name not in (label, columns.paths, time, group)]
    individuals = [group]
    if options.group_column is None:
        measures = {n: raw.numbers[n] for n in columns.numbers if n not in columns.dates}
        kinds = {*columns.categories, *[*measures][:MOST_MEASURES]}
        named = [name for name in others if name in kinds or fewest_groups(name)]
        top = table.take(slice(MOST_ROWS))

        def cells_of(name: str) -> Array:
            return (table if fewest_groups(name) else top).text(name)

        individuals = [*individuals_among(named, cells_of, measures, labels)] or [None]
        group = individuals[0]
    if options.time_column is None:
        time = find_clock(table, [name for name in others if name not in individuals], raw, columns)
        _refuse_to_guess(table, time, labels)
    fair = columns.without({*individuals, time} - kept)
    telling = telling_columns(raw, fair, labels)
    leaks = tuple(name for name in telling.leaks if name not in kept)
    fair = replace(fair.without(leaks), group=group, time=time, leaks=leaks)
    if not (fair.inputs or fair.paths):
        raise InputError(
            f"No column is left to learn from. {roles_in_words(fair)} To train on one all the "
            "same, name it as `keep_column`."
        )
    return fair, telling.strongest or next(iter(kept.intersection(telling.leaks)), None)


def _refuse_to_guess(table: Table, time: str | None, labels: Array) -> None:
    """If early and late rows have different classes, the dates may well be an input instead."""
    if time is None or len(np.unique(labels)) > len(labels) / 10:
        return
    ranks = np.where(labels == "", np.nan, ranks_of(times_in(table, time)))
    if explained_by(np.unique(labels, return_inverse=True)[1], ranks) > _FOLLOWS_TIME:
        raise InputError(
            f"Rows that are early and late by {time!r} have different classes. If that column says "
            f"when rows happened, give `time_column={time}`, and later rows validate. If it is a "
            "fact to learn from, as the date of a last purchase is, give `time_column=none`."
        )
