"""Difficulties: higher is harder.

A score takes `logits` (samples × classes) and `labels`, as NumPy arrays, and returns a number a
sample.

>>> margin(np.log([[0.1, 0.9], [0.4, 0.6]]), np.array([1, 1])).round(6)
array([-0.8, -0.2])
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from surefoot.arrays import Floats, Integers, as_array
from surefoot.errors import InputError
from surefoot.labels.noise import Noise
from surefoot.options.plugins import Plugin

Score = Callable[[Floats, Integers], Floats]


def entropy(logits: Floats, labels: Integers) -> Floats:
    """−Σ p log p"""
    return np.asarray(scipy.special.entr(scipy.special.softmax(logits, axis=1)).sum(axis=1))


def loss(logits: Floats, labels: Integers) -> Floats:
    """−log p of the sample's own label"""
    return np.asarray(-scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels])


def margin(logits: Floats, labels: Integers) -> Floats:
    """The second-largest probability minus the largest"""
    top = np.partition(scipy.special.softmax(logits, axis=1), -2, axis=1)
    return np.asarray(top[:, -2] - top[:, -1])


def error(logits: Floats, labels: Integers, noise: Noise | None = None) -> Floats:
    """Half the L1 norm of the loss's gradient in the logits: without noise, 1 − p of the label.

    Under the corrected loss it is near 0 both for a sample that is learnt and for a label that
    is not believed.
    """
    if noise is None:
        return np.asarray(-np.expm1(-loss(logits, labels)))
    if noise.matrix is None:
        losses = loss(logits, labels)
        kept = (1 - noise.rate) * np.exp(-losses)
        return np.asarray(-np.expm1(-losses) * kept / (kept + noise.rate / logits.shape[1]))
    gradient = scipy.special.softmax(logits, axis=1) - noise.posterior(logits, labels)
    return np.asarray(np.abs(gradient).sum(axis=1) / 2)


def uncertainty(logits: Floats, labels: Integers, noise: Noise | None = None) -> Floats:
    """The entropy, times the chance that the label is right.

    Entropy alone is high for many wrong labels, and a pool of the highest fills up with them.
    """
    if noise is None:
        return entropy(logits, labels)
    belief = noise.posterior(logits, labels)[np.arange(len(labels)), labels]
    return np.asarray(entropy(logits, labels) * belief)


def el2n(logits: Floats, labels: Integers) -> Floats:
    """‖p − one-hot label‖₂, as github.com/mansheej/data_diet defines it in data_diet/scores.py.

    Paul et al., "Deep Learning on a Data Diet: Finding Important Examples Early in Training".
    """
    errors = scipy.special.softmax(logits, axis=1)
    errors[np.arange(len(labels)), labels] -= 1
    return np.asarray(np.linalg.norm(errors, axis=1))


def label_margin(logits: Floats, labels: Integers) -> Floats:
    """The largest probability of another class minus that of the sample's own label"""
    probs, rows = scipy.special.softmax(logits, axis=1), np.arange(len(labels))
    own = probs[rows, labels]
    probs[rows, labels] = 0
    return np.asarray(probs.max(axis=1) - own)


HELD_OUT: dict[str, Score] = {"cscore": loss, "held-out-margin": label_margin}
"""Scores of the predictions of models that did not train on the sample."""
SCORES: dict[str, Score] = {
    score.__name__: score for score in (entropy, loss, margin, error, uncertainty, el2n)
}
_WITH_NOISE = {score.__name__: score for score in (error, uncertainty)}


def difficulties(
    score: Any, logits: Floats, labels: Integers, noise: Noise | None = None
) -> Floats:
    """The run's score of these samples; in float64, where confident ones do not all tie."""
    logits = logits.astype(np.float64)
    if isinstance(score, Plugin):
        return _checked_scores(score, logits, labels)
    if score in _WITH_NOISE and noise and noise.wrong:
        return _WITH_NOISE[str(score)](logits, labels, noise)
    return SCORES[str(score)](logits, labels)


def _checked_scores(score: Plugin, logits: Floats, labels: Integers) -> Floats:
    contract = "A score takes logits and labels as NumPy arrays and returns a number a sample."
    try:
        scores = as_array(score.function(logits, labels.copy()), "scores").astype(np.float64)
    except Exception as cause:
        raise InputError(f"The score {score.name} fails: {cause!r}. {contract}") from cause
    if scores.shape != labels.shape:
        raise InputError(
            f"The score {score.name} returns shape {scores.shape} for {len(labels)} samples. "
            + contract
        )
    if np.isnan(scores).any():
        raise InputError(f"The score {score.name} returns NaN. {contract}")
    return scores


@dataclass(frozen=True)
class ScoreTable:
    """Scores that are known before training, such as c-scores or a teacher's.

    Row i applies once `progress[i]` of the budget is spent. NaN marks a sample without a score.
    For a policy that needs a reference loss, the table holds that instead.
    """

    progress: Floats
    scores: Floats
    cost: float = 0.0
    """What making them took, in epoch equivalents."""

    @classmethod
    def fixed(cls, scores: Floats, cost: float = 0.0) -> "ScoreTable":
        return cls(np.zeros(1), scores[None], cost)

    def of(self, samples: Integers) -> "ScoreTable":
        return ScoreTable(self.progress, self.scores[:, samples], self.cost)

    def at(self, progress: float) -> Floats:
        row = np.searchsorted(self.progress, progress + 1e-12, side="right") - 1
        return np.asarray(self.scores[row])
