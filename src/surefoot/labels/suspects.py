"""Which labels are probably wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.targets import NO_LABEL

# Even in data that shows no noise, a glaring label deserves a look.
_LEAST_NOISE = 0.005
# The clearest samples are mislabelled less often than the rest.
_LENIENCE = 1.5
_BY_CHANCE = 0.05


@dataclass(frozen=True, eq=False)
class Suspects:
    labels: Integers
    """Those that are judged, or NO_LABEL."""
    log_probs: Floats
    is_suspect: Array

    @property
    def suggested(self) -> Integers:
        return np.asarray(self.log_probs.argmax(axis=1))

    @property
    def worst_first(self) -> Integers:
        """The rows that have a label."""
        rows = np.flatnonzero(self.labels != NO_LABEL)
        return rows[np.argsort(-doubt(self.labels[rows], self.log_probs[rows]), kind="stable")]


def doubt(labels: Integers, log_probs: Floats) -> Floats:
    """The log odds of the likeliest other class against the label. Above 0, that class wins."""
    own = np.arange(len(labels)), labels
    others = log_probs.copy()
    others[own] = -np.inf
    return np.asarray(others.max(axis=1) - log_probs[own])


def doubt_needed(labels: Integers, log_probs: Floats) -> Floats:
    """For each row, the log odds that its label is right, which the evidence must outweigh.

    The noise is taken from each class's more confident half, where the model is seldom at fault. A
    class that is mislabelled plainly more often than the others has a noise of its own.
    """
    guesses, classes = log_probs.argmax(axis=1), log_probs.shape[1]
    lead = -doubt(guesses, log_probs)
    is_clear = np.zeros(len(labels), bool)
    for guess in np.unique(guesses):
        members = np.flatnonzero(guesses == guess)
        is_clear[members] = lead[members] >= np.median(lead[members])
    clear, wrong = (
        np.bincount(guesses[own], minlength=classes)
        for own in (is_clear, is_clear & (guesses != labels))
    )
    usual = max(wrong.sum() / max(clear.sum(), 1), _LEAST_NOISE)
    of_others = np.maximum((wrong.sum() - wrong) / np.maximum(clear.sum() - clear, 1), _LEAST_NOISE)
    stands_out = bdtrc(wrong - 1, clear, of_others) < _BY_CHANCE / classes
    noise = np.maximum(usual, stands_out * wrong / np.maximum(clear, 1))
    return np.asarray(np.log(np.maximum((1 - noise) / noise / _LENIENCE, 1))[guesses])
