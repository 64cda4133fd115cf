"""Consensus from several sources' votes: Dawid and Skene's model, kept from its two failures.

That model takes sources for independent, and a source's silence for meaningless. Language models
share their mistakes, and a rule speaks by firing at all.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.checks import Checks
from surefoot.labels.targets import NO_LABEL, one_hot
from surefoot.labels.tempering import scaled_to

_ROUNDS, _SETTLED = 30, 1e-3
_CHECK_FOLDS = 5
_PRIOR_VOTES = 5.0
"""A source is taken to be like the others, as if by so many votes on each class."""
_ALIKE_POWER = 4
"""Two sources count as one by their agreement beyond chance, to this power."""
_RULES_POWER, _TIE = 6, 0.3
_CLEAR_LEAD = 1.0
"""In standard errors."""
_RARE_SILENCE = 1e-3
_DISSENT = 0.25
"""So many votes, spread over all classes, stand for the sources that were not asked."""


@dataclass(frozen=True, eq=False)
class Votes:
    """An entry a vote in each array."""

    rows: Integers
    annotators: Integers
    labels: Integers
    confidence: Floats | None = None
    """As the source stated it, from 0 to 1; NaN where it stated none."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Array) -> "Votes":
        stated = None if self.confidence is None else self.confidence[which]
        return Votes(self.rows[which], self.annotators[which], self.labels[which], stated)

    def of_source(self, source: int, samples: int) -> Integers:
        """Its vote for each sample, or NO_LABEL."""
        said, own = np.full(samples, NO_LABEL), self.annotators == source
        said[self.rows[own]] = self.labels[own]
        return said


@dataclass(frozen=True, eq=False)
class Consensus:
    probs: Floats
    """Samples × classes: each class's probability of being the true one. Zeros without a vote."""
    accuracy: Floats
    """For each source, the expected share of votes that name the true class."""

    @property
    def labels(self) -> Integers:
        return np.where(self.probs.any(axis=1), self.probs.argmax(axis=1), NO_LABEL)


def consensus(
    votes: Votes,
    samples: int,
    classes: int,
    log_probs: Floats | None = None,
    checks: Checks | None = None,
) -> Consensus:
    """Weigh each vote by what its source tends to say for each true class.

    `log_probs`, from models that did not train on the sample, bring in its features. `checks`
    show directly who is reliable; a checked row's own result comes from a fit without its answer.

    >>> votes = Votes(np.array([0, 0, 0, 1]), np.array([0, 1, 2, 0]), np.array([1, 1, 0, 0]))
    >>> consensus(votes, samples=3, classes=2).labels.tolist()
    [1, 0, -1]
    """
    panel = _Panel(votes, samples, classes, log_probs)
    found = panel.fitted(checks)
    if checks:
        # A source with few votes is judged largely by the row's own answer, which would then come
        # back as the consensus, and make it look better on the checks than it is elsewhere.
        folds = np.arange(len(checks)) % _CHECK_FOLDS
        for fold in np.unique(folds):
            rows, others = checks.rows[folds == fold], checks.take(folds != fold)
            found.probs[rows] = panel.fitted(others).probs[rows]
    return found


class _Panel:
    def __init__(self, votes: Votes, samples: int, classes: int, log_probs: Floats | None) -> None:
        self._votes, self._shape, self._log_probs = votes, (samples, classes), log_probs
        self._sources = sources = int(votes.annotators.max()) + 1
        cells = votes.annotators * classes + votes.labels
        self._cast = _counts(votes.rows, cells, (samples, sources * classes))
        self._is_voted = np.bincount(votes.rows, minlength=samples) > 0
        self._is_rule = _name_few_classes(self._cast.sum(axis=0).reshape(sources, classes))
        self._worth = np.where(self._is_rule, 1, self._independence())
        # The classes' shares come from the same votes, so they count for no more than those do.
        self._usual_worth = float(self._worth[votes.annotators].mean())
        tally = self._tally(self._worth)
        self._shares = tally / np.maximum(tally.sum(axis=1, keepdims=True), 1e-12)
        # Models break ties, without the bias towards some classes that they learnt from the votes.
        lot = np.random.default_rng(0).random
        leaning = lot(self._shape) if log_probs is None else softmax(log_probs, axis=1)
        self._leaning = leaning - leaning[self._is_voted].mean(axis=0)
        # Whether a rule is right cannot be told from other rules, nor how common the classes are.
        # So as far as rules cast the votes, each source has one vote.
        self._learnt = float(np.mean(~self._is_rule[votes.annotators])) ** _RULES_POWER
        if log_probs is not None and self._models_side_with_the_majority():
            self._learnt = 0.0

    def _models_side_with_the_majority(self) -> bool:
        """Weak sources that copy each other look like reliable ones, by their votes alone. Only
        the samples can tell, on the rows where the sources' habits would overrule the majority.
        """
        tally, found = self._tally(np.ones(self._sources)), self._fit(None, None)[0].argmax(axis=1)
        rows = np.flatnonzero(tally[np.arange(len(tally)), found] < tally.max(axis=1))
        leads = self._leaning[rows, tally[rows].argmax(axis=1)] - self._leaning[rows, found[rows]]
        return bool(leads.sum() > _CLEAR_LEAD * np.linalg.norm(leads))

    def fitted(self, checks: Checks | None) -> Consensus:
        logits, accuracy = self._fit(self._log_probs, checks)
        probs = self._no_surer_than_the_votes(logits, accuracy)
        return Consensus(probs * self._is_voted[:, None], accuracy)

    def _fit(self, log_probs: Floats | None, checks: Checks | None) -> tuple[Floats, Floats]:
        """Each sample's logits, and each source's accuracy."""
        classes, is_voted = self._shape[1], self._is_voted[:, None]
        probs, learnt = self._shares, self._learnt
        plain, ties = np.log(2 * classes) * np.eye(classes), (1 - learnt) * _TIE * self._leaning
        for _ in range(_ROUNDS):
            known = probs.copy()
            if checks:
                known[checks.rows] = one_hot(checks.answers, classes)
            counts = (self._cast.T @ known).reshape(self._sources, classes, classes)
            habits = np.log(_habits(counts)) * self._worth[:, None, None]
            habits = learnt * habits + (1 - learnt) * plain
            habits[self._is_rule] = plain
            # The models learnt from a worse consensus than this one, and are too unsure for it.
            prior = (
                self._usual_worth * np.log(probs.sum(axis=0) + 1)
                if log_probs is None
                else scaled_to(log_probs, known)
            )
            logits = learnt * prior + ties + self._cast @ habits.reshape(-1, classes)
            last, probs = probs, softmax(logits, axis=1) * is_voted
            if np.abs(probs - last).sum(axis=1).mean() < _SETTLED:
                break
        return logits, _accuracy(counts)

    def _no_surer_than_the_votes(self, logits: Floats, accuracy: Floats) -> Floats:
        """Sources may all share a mistake. So on average, the consensus is no surer than the share
        of the votes that back it, each weighed by its source's skill.
        """
        classes, voted = self._shape[1], logits[self._is_voted]
        skill = np.maximum(accuracy - 1 / classes, 0.01)
        weights = self._worth * skill / skill[self._votes.annotators].mean()
        tally = self._tally(weights)[self._is_voted]
        backing = tally[np.arange(len(tally)), voted.argmax(axis=1)] + _DISSENT / classes
        allowed = float(np.mean(backing / (tally.sum(axis=1) + _DISSENT)))

        def excess(sharpness: float) -> float:
            return float(softmax(voted * sharpness, axis=1).max(axis=1).mean() - allowed)

        sharpness = brentq(excess, 1e-6, 1, rtol=1e-3) if excess(1e-6) < 0 < excess(1) else 1
        return np.asarray(softmax(logits * sharpness, axis=1))

    def _tally(self, weights: Floats) -> Floats:
        votes, tally = self._votes, np.zeros(self._shape)
        np.add.at(tally, (votes.rows, votes.labels), weights[votes.annotators])
        return tally

    def _independence(self) -> Floats:
        """1 for a source unlike all others, and 1/3 for each of three that always agree."""
        votes, (samples, classes) = self._votes, self._shape
        asked = _counts(votes.rows, votes.annotators, (samples, self._sources))
        cells = votes.rows * classes + votes.labels
        said = _counts(cells, votes.annotators, (samples * classes, self._sources))
        shares = np.bincount(votes.labels) / len(votes)
        pairs, chance = (said.T @ said).tocoo(), min(float(shares @ shares), 0.99)
        both = (asked.T @ asked).tocsr()[pairs.row, pairs.col]
        alike = ((pairs.data - chance * both) / ((1 - chance) * (both + 10))).clip(0, 1)
        overlaps = alike**_ALIKE_POWER * both * (pairs.row != pairs.col)
        twins = np.bincount(pairs.row, overlaps, self._sources) / np.maximum(asked.sum(axis=0), 1)
        return np.asarray(1 / (1 + twins))


def _counts(rows: Integers, columns: Integers, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def _name_few_classes(said: Floats) -> Array:
    """Of sources × classes, the sources that are silent on more classes than chance explains."""
    unnamed = (said == 0) @ (said.sum(axis=0) / said.sum())
    is_selective = (unnamed > 0.25) & ((1 - unnamed) ** said.sum(axis=1) < _RARE_SILENCE)
    return np.asarray(is_selective | ((said > 0).sum(axis=1) == 1))


def _accuracy(counts: Floats) -> Floats:
    return np.asarray(np.einsum("aii->a", counts) / np.maximum(counts.sum(axis=(1, 2)), 1e-9))


def _habits(counts: Floats) -> Floats:
    """Source × vote × true class: the vote's probability.

    Most people in a crowd cast few votes. So each source leans towards the confusions of all, at
    its own accuracy.
    """
    right = np.eye(counts.shape[1])
    crowd = counts.sum(axis=0) + 1
    mistakes = crowd * (1 - right)
    mistakes /= mistakes.sum(axis=0)
    usual, cast = np.trace(crowd) / crowd.sum(), counts.sum(axis=(1, 2))
    skill = (_accuracy(counts) * cast + _PRIOR_VOTES * usual) / (cast + _PRIOR_VOTES)
    skill = skill[:, None, None]
    leaning = counts + _PRIOR_VOTES * (skill * right + (1 - skill) * mistakes)
    return np.asarray(leaning / leaning.sum(axis=1, keepdims=True))
