"""Consensus from several annotators' votes, by Dawid and Skene's model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from surefoot.arrays import Floats, Integers
from surefoot.labels.checks import Checks
from surefoot.labels.correcting import scaled_to

_ROUNDS, _SETTLED = 50, 1e-4
_CHECK_FOLDS = 5
_PRIOR_VOTES = 5.0
"""An annotator is taken to be like the crowd, as if by so many votes on each class."""


@dataclass(frozen=True, eq=False)
class Votes:
    """An entry a vote in each array."""

    rows: Integers
    annotators: Integers
    labels: Integers


@dataclass(frozen=True, eq=False)
class Consensus:
    probs: Floats
    """Samples × classes: each class's probability of being the true one. Zeros without a vote."""
    accuracy: Floats
    """For each annotator, the expected share of votes that name the true class."""

    @property
    def labels(self) -> Integers:
        return np.where(self.probs.any(axis=1), self.probs.argmax(axis=1), -1)


def consensus(
    votes: Votes,
    samples: int,
    classes: int,
    log_probs: Floats | None = None,
    checks: Checks | None = None,
) -> Consensus:
    """Weigh each vote by what its annotator tends to say for each true class.

    `log_probs`, from models that did not train on the sample, bring in its features. `checks`
    show directly who is reliable; a checked row's own result comes from a fit without its answer.

    >>> votes = Votes(np.array([0, 0, 0, 1]), np.array([0, 1, 2, 0]), np.array([1, 1, 0, 0]))
    >>> consensus(votes, samples=3, classes=2).labels.tolist()
    [1, 0, -1]
    """
    found = _fitted(votes, samples, classes, log_probs, checks)
    if checks:
        # An annotator with few votes is judged largely by the row's own answer, which would then
        # come back as the consensus, and make it look better on the checks than it is elsewhere.
        folds = np.arange(len(checks)) % _CHECK_FOLDS
        for fold in np.unique(folds):
            rows, others = checks.rows[folds == fold], checks.take(folds != fold)
            found.probs[rows] = _fitted(votes, samples, classes, log_probs, others).probs[rows]
    return found


def _fitted(
    votes: Votes, samples: int, classes: int, log_probs: Floats | None, checks: Checks | None
) -> Consensus:
    people = int(votes.annotators.max()) + 1
    cells = votes.rows, votes.annotators * classes + votes.labels
    cast = sparse.csr_array((np.ones(len(votes.rows)), cells), shape=(samples, people * classes))
    tally = np.zeros((samples, classes))
    np.add.at(tally, (votes.rows, votes.labels), 1)
    is_voted = tally.any(axis=1, keepdims=True)
    probs = tally / np.maximum(tally.sum(axis=1, keepdims=True), 1)
    for _ in range(_ROUNDS):
        known = probs.copy()
        if checks:
            known[checks.rows] = checks.answers[:, None] == np.arange(classes)
        counts = (cast.T @ known).reshape(people, classes, classes)
        # The models learnt from a worse consensus than this one, and are too unsure for it.
        prior = np.log(probs.sum(axis=0) + 1) if log_probs is None else scaled_to(log_probs, known)
        evidence = cast @ np.log(_habits(counts)).reshape(-1, classes)
        last, probs = probs, softmax(prior + evidence, axis=1) * is_voted
        if np.abs(probs - last).mean() < _SETTLED:
            break
    return Consensus(probs, _accuracy(counts))


def _accuracy(counts: Floats) -> Floats:
    return np.asarray(np.einsum("aii->a", counts) / np.maximum(counts.sum(axis=(1, 2)), 1e-9))


def _habits(counts: Floats) -> Floats:
    """Annotator × vote × true class: the vote's probability.

    Most annotators cast few votes. So each leans towards the crowd's confusions, at their own
    accuracy.
    """
    right = np.eye(counts.shape[1])
    crowd = counts.sum(axis=0) + 1
    mistakes = crowd * (1 - right)
    mistakes /= mistakes.sum(axis=0)
    usual, cast = np.trace(crowd) / crowd.sum(), counts.sum(axis=(1, 2))
    skill = ((_accuracy(counts) * cast + _PRIOR_VOTES * usual) / (cast + _PRIOR_VOTES))[
        :, None, None
    ]
    leaning = counts + _PRIOR_VOTES * (skill * right + (1 - skill) * mistakes)
    return np.asarray(leaning / leaning.sum(axis=1, keepdims=True))
