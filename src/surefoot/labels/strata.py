"""Finding the rows that had no chance of being checked, or a smaller one than the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy

from surefoot.arrays import Array, Integers
from surefoot.labels.checks import Checks

_UNEVEN = 9.0
"""A log likelihood ratio that checks drawn evenly exceed less than once in a hundred times."""


def strata_of(
    checks: Checks, orderings: Sequence[Array], population: Array, files: Integers | None = None
) -> Integers:
    """A number for each row, equal where random checks were drawn at one rate.

    Rows that were added after checking had no chance of being drawn, or a smaller one. No file says
    which those are, but they lie together in one of the `orderings`: by place, by id or by time.
    The rows of different `files` are known to have been drawn apart.
    """
    strata = np.zeros(len(population), np.int64) if files is None else files.copy()
    is_drawn = np.isin(np.arange(len(strata)), _evenly_drawn(checks))
    open_ = [np.flatnonzero(population & (strata == own)) for own in np.unique(strata)]
    while open_:
        if len(rows := open_.pop()) < 2:
            continue
        orders = [rows[np.argsort(key[rows], kind="stable")] for key in orderings]
        evidence, cut, order = max(
            ((*_likeliest_change(is_drawn[order]), order) for order in orders), key=lambda c: c[0]
        )
        # Checks that fill a block are the top of a file that its owner says is shuffled.
        is_block = max(is_drawn[order[:cut]].mean(), is_drawn[order[cut:]].mean()) > 0.9
        if evidence > _UNEVEN and not is_block:
            strata[order[cut:]] = strata.max() + 1
            open_ += [order[:cut], order[cut:]]
    return strata


def _likeliest_change(is_drawn: Array) -> tuple[float, int]:
    """The log likelihood ratio of two rates against one, and where the second begins."""

    def fit(drawn: Any, rows: Any) -> Any:
        return xlogy(drawn, drawn / rows) + xlogy(rows - drawn, 1 - drawn / rows)

    places, size = np.flatnonzero(is_drawn), len(is_drawn)
    cuts = np.union1d(places, [1, *places + 1]).clip(1, size - 1)
    before = np.searchsorted(places, cuts)
    gains = fit(before, cuts) + fit(len(places) - before, size - cuts) - fit(len(places), size)
    return float(gains.max()), int(cuts[gains.argmax()])


def _evenly_drawn(checks: Checks) -> Integers:
    """Doubtful rows may lie together too, so draws that favoured them are thinned out again."""
    drawn = checks.take(checks.random)
    if drawn.chances is None or np.isnan(drawn.chances).all():
        return drawn.rows
    lot = np.random.default_rng(0).random(len(drawn))
    return drawn.rows[~(lot * drawn.chances > np.nanquantile(drawn.chances, 0.1))]
