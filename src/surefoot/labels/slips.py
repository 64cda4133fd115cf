"""A person who checks errs too. Only answers that were asked for again show how often.

A slip names any other class alike. Until two answers for one sample differ, there is taken to be
none.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from surefoot.arrays import Floats
from surefoot.labels.checks import Checks
from surefoot.labels.targets import one_hot
from surefoot.shares import Interval

_UNFORESEEN = 0.01
"""The share of true classes that nothing could foresee, such as the first of a new class."""
_LOG_SHARPNESS_SD = 0.5
_LOG_SHARPNESSES = np.linspace(-2, 2, 81)
"""About the usual one."""
_UNFORESEEN_SHARES = np.array([0.003, 0.01, 0.03, 0.06, 0.1, 0.2])
_SLIP_RATES = np.arange(1, 71) / 200


@dataclass(frozen=True)
class Slips:
    rate: float = 0.0
    """The share of answers that are not the true class."""
    interval: tuple[float, float] = (0.0, 0.0)

    def likelihoods(self, said: Floats) -> Floats:
        """Checks × classes: the chance of a check's answers, if that class is the true one."""
        others = said.sum(axis=1, keepdims=True) - said
        return np.asarray((1 - self.rate) ** said * (self.rate / (said.shape[1] - 1)) ** others)

    def settled(self, probs: Floats, said: Floats) -> Floats:
        """Each class's probability, from the answers and from what was thought before them."""
        joint = (probs + _UNFORESEEN / said.shape[1]) * self.likelihoods(said)
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def surprise(self, probs: Floats, said: Floats) -> float:
        """The answers' summed log loss, in which no single one can outweigh the rest."""
        joint = (probs + _UNFORESEEN / said.shape[1]) * self.likelihoods(said)
        return float(-np.log(joint.sum(axis=1)).sum())

    def redrawn(self, classes: int) -> Interval:
        """The share of answers that are any class by chance, and the ends of its interval."""
        return [rate * classes / (classes - 1) for rate in (self.rate, *self.interval)]


@dataclass(frozen=True)
class Reading:
    """How the label model's scores become probabilities of the true class, and those answers."""

    sharpness: float
    slips: Slips

    @classmethod
    def fit(cls, scores: Floats, said: Floats) -> "Reading":
        """`scores` know nothing of the check's own answers, which `said` counts by class.

        An answer that surprises is a slip, or a class that nothing could foresee. Asking again
        tells the two apart, also where surprising answers were asked for again more often.
        """
        classes = said.shape[1]
        differ = (np.count_nonzero(said, axis=1) > 1).any()
        rates = _SLIP_RATES[2 * (1 - 1 / classes) > 3 * _SLIP_RATES] if differ else np.zeros(1)
        shares = _UNFORESEEN_SHARES if differ else np.array([_UNFORESEEN])
        chances = np.stack([Slips(rate).likelihoods(said) for rate in rates], axis=2)
        sharpnesses = (2 + 2 * math.log(classes)) * np.exp(_LOG_SHARPNESSES)
        fits = np.empty((len(sharpnesses), len(shares), len(rates)))
        for place, sharpness in enumerate(sharpnesses):
            foreseen = (softmax(sharpness * scores, axis=1)[:, None] @ chances)[:, 0]
            for other, share in enumerate(shares):
                mixed = (1 - share) * foreseen + share * chances.mean(axis=1)
                fits[place, other] = np.log(mixed).sum(axis=0)
        fits -= (_LOG_SHARPNESSES[:, None, None] / _LOG_SHARPNESS_SD) ** 2 / 2
        of_sharpness, of_rate = (softmax(logsumexp(fits, axis)) for axis in ((1, 2), (0, 1)))
        low, high = rates[np.searchsorted(of_rate.cumsum(), (0.025, 0.975)).clip(0, len(rates) - 1)]
        slips = Slips(float(of_rate @ rates), (float(low), float(high)))
        return cls(math.exp(of_sharpness @ np.log(sharpnesses)), slips)

    def probabilities(self, scores: Floats) -> Floats:
        return np.asarray(softmax(self.sharpness * scores, axis=1))


def answer_counts(checks: Checks, again: Checks | None, classes: int) -> Floats:
    """Checks × classes: how many of a row's answers name the class."""
    said = one_hot(checks.answers, classes)
    if again and len(checks):
        place = dict(zip(checks.rows.tolist(), range(len(checks)), strict=True))
        for row, answer in zip(again.rows.tolist(), again.answers.tolist(), strict=True):
            if row in place:
                said[place[row], answer] += 1
    return said
