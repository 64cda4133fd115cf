"""From checks to what a learner trains on, and to what its confidence is calibrated on."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from surefoot.arrays import Floats, Integers
from surefoot.labels.checks import FEWEST_RANDOM, Checks, Share, estimate_share
from surefoot.labels.label_model import Clues, LabelModel
from surefoot.labels.noise import Noise
from surefoot.labels.targets import Targets
from surefoot.seeds import Stream, generator

_CHECKED_WEIGHT = 3.0
_TARGET_POWER = 2
"""Sharper targets teach the classes' borders better. Calibration undoes the sharpness."""
_MOSTLY_CHANGED = 0.9
_BLEND, _BLEND_SD = np.array([0.3, 0.7]), 0.5
"""The weights of a learner's and the label model's log-probabilities, before the checks speak."""
_CURVE_POINTS = 6


def are_only_corrections(checks: Checks, labels: Integers) -> bool:
    """Whether the rows seem to be listed for being wrong. They then teach nothing of others."""
    given = labels[checks.rows]
    changed = (checks.answers != given)[given >= 0]
    return not checks.random.any() and len(changed) > 0 and changed.mean() > _MOSTLY_CHANGED


@dataclass(frozen=True, eq=False)
class Corrections:
    """What the checks say of every sample."""

    labels: Integers
    """As given, or NO_LABEL."""
    checks: Checks
    clues: Clues
    weights: Floats | None
    """The label model's. None where the checks teach nothing of other samples."""

    @classmethod
    def learn(cls, labels: Integers, checks: Checks, clues: Clues) -> "Corrections":
        if not len(checks) or are_only_corrections(checks, labels):
            return cls(labels, checks, clues, None)
        fitted = LabelModel.fit(clues, _with_anchors(checks, labels, clues, checks))
        return cls(labels, checks, clues, fitted.weights)

    def probabilities(self, known: Checks | None = None, rows: Integers | None = None) -> Floats:
        """Of each true class, from the `known` checks or from all. No row uses its own answer."""
        known = self.checks if known is None else known
        if self.weights is None or not len(known):
            return self.clues.given if rows is None else self.clues.given[rows]
        taught = _with_anchors(known, self.labels, self.clues, self.checks)
        return LabelModel.fit(self.clues, taught, self.weights).probabilities(rows)

    def without(self, rows: Integers) -> Checks:
        return self.checks.take(~np.isin(self.checks.rows, rows))

    def targets(self, known: Checks | None = None) -> Targets:
        known = self.checks if known is None else known
        soft = self.probabilities(known) ** _TARGET_POWER
        soft /= soft.sum(axis=1, keepdims=True)
        soft[known.rows] = known.answers[:, None] == np.arange(self.clues.classes)
        checked = np.isin(np.arange(len(soft)), known.rows)
        weights = np.where(checked, _CHECKED_WEIGHT, 1.0)
        return Targets(self.labels, self.clues.classes, soft, weights, checked)

    def given_with_noise(self) -> Targets | None:
        """The labels as given, with the confusions that a network's loss is to allow for.

        None where that cannot carry what the checks know: of rows without a label, or a new class.
        """
        classes, checks = self.clues.classes, self.checks
        if self.weights is None or not np.array_equal(np.unique(self.labels), np.arange(classes)):
            return None
        counts = self.probabilities().T @ self.clues.given + 1 / classes
        wrong = float(1 - counts.trace() / counts.sum())
        matrix = counts / counts.sum(axis=1, keepdims=True)
        noise = Noise(rate=wrong, matrix=matrix.tolist(), wrong=wrong)
        labels = self.labels.copy()
        labels[checks.rows] = checks.answers
        checked = np.isin(np.arange(len(labels)), checks.rows)
        return Targets(labels, classes, None, np.ones(len(labels)), checked, noise)

    def true_classes(self, rows: Integers, logits: Floats) -> Floats:
        """The best guess for `rows`, given a learner's held-out `logits` for them too.

        A learner pools many targets, so it knows things that the label model does not. The checks
        among the rows weigh the two. Chosen checks may take part, because what they were chosen by
        is among the inputs.
        """
        opinions = log_softmax(logits, axis=1), np.log(self.probabilities(rows=rows) + 1e-9)
        both = np.stack(opinions, axis=2)
        answers = np.full(len(self.labels), -1)
        answers[self.checks.rows] = self.checks.answers
        is_checked = answers[rows] >= 0
        seen, own = both[is_checked], (np.arange(is_checked.sum()), answers[rows][is_checked])

        def loss(blend: Floats) -> float:
            drift = (blend - _BLEND) / _BLEND_SD
            return float(drift @ drift / 2 - log_softmax(seen @ blend, axis=1)[own].sum())

        blend = minimize(loss, _BLEND, bounds=[(0, None)] * 2).x
        return np.asarray(softmax(both @ blend, axis=1))

    def learning_curve(self) -> list[tuple[int, Share]]:
        """For more and more of the checks, the share of labels that the label model gets right.

        Every point is measured on all the random checks, none of them predicted from itself.
        """
        checks, curve = self.checks, []
        for count in np.unique(np.linspace(0, len(checks), _CURVE_POINTS + 1).round().astype(int)):
            guesses = self.probabilities(checks.take(slice(count)), checks.rows).argmax(axis=1)
            share = estimate_share(checks, guesses == checks.answers, len(self.labels), of_new=True)
            curve.append((int(count), share))
        return curve


def temperature_for(logits: Floats, true: Floats) -> float:
    """The temperature at which `logits` best fit a distribution a sample."""

    def loss(log: float) -> float:
        return float(-(true * log_softmax(logits / math.exp(log), axis=1)).sum())

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)


def scaled_to(logits: Floats, given: Floats) -> Floats:
    """Log-probabilities at that temperature. A strong penalty leaves logits far too flat."""
    return np.asarray(log_softmax(logits / temperature_for(logits, given), axis=1))


def _with_anchors(known: Checks, labels: Integers, clues: Clues, every: Checks) -> Checks:
    """Checks of suspects alone would teach that every label is suspect.

    Until some checks have looked at labels that the cross-prediction agrees with, a few such
    labels are taken to be right.
    """
    agrees = clues.probs.argmax(axis=1) == labels
    missing = FEWEST_RANDOM - int(agrees[every.rows].sum())
    if every.can_estimate or missing <= 0:
        return known
    agrees[every.rows] = False
    rows = generator(0, Stream.CHECK).permutation(np.flatnonzero(agrees))[:missing]
    return Checks(
        np.append(known.rows, rows),
        np.append(known.answers, labels[rows]),
        np.append(known.random, np.zeros(len(rows), bool)),
    )
