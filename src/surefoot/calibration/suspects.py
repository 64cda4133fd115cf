"""Which labels are probably wrong, judged from held-out predictions."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.scaling import fit_temperature
from surefoot.errors import SurefootWarning

# Even in data that shows no noise, a glaring label deserves a look.
_LEAST_NOISE = 0.005
# The clearest samples are mislabelled less often than the rest.
_LENIENCE = 1.5


def doubt(labels: Integers, log_probs: Floats) -> Floats:
    """The log odds of the likeliest other class against the label. Above 0, that class wins."""
    own = np.arange(len(labels)), labels
    others = log_probs.copy()
    others[own] = -np.inf
    return np.asarray(others.max(axis=1) - log_probs[own])


def find_suspects(labels: Integers, log_probs: Floats) -> Array:
    """A mask of the labels against which the evidence outweighs the odds that a label is right.

    So where labels are mostly right, it takes more to doubt one.
    """
    with warnings.catch_warnings(action="ignore", category=SurefootWarning):
        temperature = fit_temperature(labels, logits=log_probs).temperature
    noise = max(_noise_rate(labels, log_probs), _LEAST_NOISE)
    needed = np.log(max((1 - noise) / noise / _LENIENCE, 1))
    return np.asarray(doubt(labels, log_probs) / temperature > needed)


def _noise_rate(labels: Integers, log_probs: Floats) -> float:
    """The disagreement in each class's more confident half, where the model is seldom at fault."""
    guesses = log_probs.argmax(axis=1)
    lead = -doubt(guesses, log_probs)
    is_clear = np.zeros(len(labels), bool)
    for guess in np.unique(guesses):
        members = np.flatnonzero(guesses == guess)
        is_clear[members] = lead[members] >= np.median(lead[members])
    return float((guesses != labels)[is_clear].mean())


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """What `surefoot.score` found. Each array has the training samples in order, then validation's.

    Attributes
    ----------
    ids, labels : ndarray
        Each sample's id, and its given label.
    difficulty : ndarray
        The c-score: the label's mean loss under models that did not train on the sample.
    suspect : ndarray of bool
        Whether the label is probably wrong.
    suggested_labels : ndarray
        The likeliest class.
    log_probs : ndarray
        Samples × `classes`: those models' mean, or what checks, votes or neighbours make of it.
    checks : int
        How many checks the suggestions and flags rest on.
    name, classes, notes
        The data's name, its classes, and cautions about the result.

    Examples
    --------
    >>> scores = surefoot.score("digits", model="linear", label_noise=0.1, progress=False)
    >>> bool(scores.suspect[scores.worst_first()[:20]].all())
    True
    """

    name: str
    classes: tuple[str, ...]
    ids: Array
    labels: Array
    difficulty: Floats
    suggested_labels: Array
    suspect: Array
    log_probs: Floats
    notes: tuple[str, ...] = ()
    checks: int = 0

    def __repr__(self) -> str:
        return f"<Scores of {self.name}: {self.suspect.sum():,} of {len(self.ids):,} suspect>"

    def worst_first(self) -> Integers:
        """The samples' positions, from the most doubtful label to the least."""
        return np.argsort(-doubt(self._codes(self.labels), self.log_probs), kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """A summary: how many samples are suspect, in all and by class."""
        labels, suggested = self._codes(self.labels), self._codes(self.suggested_labels)
        sizes, flagged = np.bincount(labels), labels[self.suspect]
        by_class = []
        for code in np.flatnonzero(sizes):
            taken_for = suggested[self.suspect][flagged == code]
            commonest = self.classes[np.bincount(taken_for).argmax()] if len(taken_for) else None
            by_class.append(
                {
                    "class": self.classes[code],
                    "n": int(sizes[code]),
                    "suspects": len(taken_for),
                    "suspect_rate": len(taken_for) / int(sizes[code]),
                    "mostly_suggested": commonest,
                }
            )
        return {
            "n": len(labels),
            "suspects": len(flagged),
            "suspect_rate": len(flagged) / len(labels),
            "agreement": float((labels == suggested).mean()),
            "checks": self.checks,
            "classes": by_class,
            "notes": list(self.notes),
        }

    def _codes(self, names: Array) -> Integers:
        position = {name: code for code, name in enumerate(self.classes)}
        return np.array([position[name] for name in names.tolist()], np.int64)
