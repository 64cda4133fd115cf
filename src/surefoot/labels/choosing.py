"""Which rows a person should check next."""

import numpy as np
from scipy.linalg.blas import dger

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.checks import LATER_RANDOM_SHARE
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.slips import Slips

_CANDIDATES, _CANDIDATES_A_PICK, _MOST_PICKS = 800, 4, 400
_ASKED_AGAIN, _SELDOM_AGAIN = 0.16, 0.03
_EARLY, _SHOW_CARE = 90, 10
"""The early checks teach most, and so many second answers that all agree show a careful person."""
_AGAIN_AT_RANDOM, _SUPPOSED_SLIPS, _MOST_ANSWERS = 0.25, 0.1, 3
_EVEN_PART = 0.3
"""Of every row's chance. A row that the label model is wrongly sure of can still be drawn."""


def most_useful(
    estimate: LabelEstimate, choosable: Integers, count: int, random: np.random.Generator
) -> Integers:
    """One by one, the doubtful row whose answer would teach most about the other doubtful rows.

    Each pick lowers what is unknown of the rows that are like it, which spreads the batch.
    """
    if not len(choosable):
        return choosable
    probs = estimate.doubts[choosable]
    top = np.partition(probs, -2, axis=1)
    doubt = (1 - top[:, -1] + top[:, -2]) ** 2 + 1e-9
    order = np.argsort(random.exponential(size=len(doubt)) / doubt)
    picks = min(count, _MOST_PICKS, len(choosable))
    candidates = order[: max(_CANDIDATES, _CANDIDATES_A_PICK * picks)]
    unknown, noise = estimate.covariance(choosable[candidates])
    worth, picked = impurity(probs[candidates]) + 1e-9, []
    for _ in range(picks):
        spread = unknown.diagonal() + noise
        picked.append(
            best := int((worth * np.einsum("ij,ij->i", unknown, unknown) / spread).argmax())
        )
        taught = unknown[best].copy()
        unknown = dger(-1 / spread[best], taught, taught, a=unknown.T, overwrite_a=True).T
        worth[best] = 0
    return choosable[[*dict.fromkeys([*candidates[picked], *order])][:count]]


def impurity(probs: Floats) -> Floats:
    """Gini's: the chance that two draws from a row's probabilities differ."""
    return np.asarray((1 - np.einsum("ij,ij->i", probs, probs)).clip(0))


def drawn(
    rows: Integers, needs: Floats, count: int, random: np.random.Generator
) -> tuple[Integers, Floats]:
    """Rows drawn one after another by their need of a check, and the chance of each draw."""
    weights = _EVEN_PART + (1 - _EVEN_PART) * needs / max(needs.mean(), 1e-12)
    order = np.argsort(random.exponential(size=len(rows)) / weights)[:count]
    left = weights.sum() - weights[order].cumsum() + weights[order]
    return rows[order], weights[order] / left


def share_to_ask_again(estimate: LabelEstimate) -> float:
    is_needless = len(estimate.checks) < _EARLY or len(estimate.sources.again) >= _SHOW_CARE
    return _SELDOM_AGAIN if is_needless and not estimate.slips.rate else _ASKED_AGAIN


def to_ask_again(
    estimate: LabelEstimate, count: int, barred: Integers, random: np.random.Generator
) -> Integers:
    """The answers that are likeliest to be slips, and some at random, since asking only where the
    label model disagrees would flatter it.
    """
    rows, said = estimate.checks.rows, estimate.said
    slips = Slips(max(estimate.slips.rate, _SUPPOSED_SLIPS))
    settled, answers = slips.settled(estimate.probabilities[rows], said), said.sum(axis=1)
    doubt = 1 - (settled * (said == said.max(axis=1, keepdims=True))).max(axis=1)
    is_confirmed = said.max(axis=1) > 1
    open_ = np.flatnonzero(~is_confirmed & (answers < _MOST_ANSWERS) & ~np.isin(rows, barred))
    by_lot = random.permutation(open_)[: random.binomial(count, _AGAIN_AT_RANDOM)]
    return rows[
        [*dict.fromkeys([*by_lot, *open_[np.argsort(-doubt[open_], kind="stable")]])][:count]
    ]


def random_among_next(
    count: int, owed: int, random: np.random.Generator, share: float = LATER_RANDOM_SHARE
) -> Array:
    """Which of the next checks are random: as many as are `owed`, and a `share` of the others."""
    first = min(count, owed)
    return random.permutation(count) < first + int((count - first) * share + 0.5)


def in_turn(
    is_random: Array, drawable: Integers, useful: Integers, random: np.random.Generator
) -> Integers:
    """A row for each entry of `is_random`, for as long as any is left.

    Each random row is drawn from all that are not above it, so a person may stop at any line.
    """
    shuffled = random.permutation(drawable).tolist()
    queues = {True: iter(shuffled), False: iter([*useful.tolist(), *shuffled])}
    taken: dict[int, None] = {}
    for kind in is_random[: len(drawable)].tolist():
        taken[next(row for row in queues[kind] if row not in taken)] = None
    return np.array(list(taken), np.int64)
