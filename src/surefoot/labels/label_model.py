"""The label model: every sample's true class, learnt from a few hundred checks.

It is a Gaussian process regression on the checks' one-hot answers. Its mean is a mix of the given
label and the cross-prediction, so with few checks it changes little. Its kernel is a sum of ways
in which two samples can be alike, and the checks weigh those by marginal likelihood. That stays
valid when checks were chosen for being doubtful, which cross-validation on them does not.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize, nnls

from surefoot.arrays import Floats, Integers
from surefoot.labels.checks import Checks
from surefoot.labels.clues import Clues
from surefoot.labels.slips import Reading, answer_counts
from surefoot.labels.targets import one_hot

_LOG_WEIGHT_SD = 1.5
_MIX, _MIX_PRECISION, _OF_SOURCES_PRECISION = (0.6, 0.3), 6.0, 30.0
"""The shares of the cross-prediction and of the given label in the mean. Others start at 0."""
# Time grows with the cube of these.
_MOST_FOR_WEIGHTS, _MOST_CHECKS = 500, 3000
_CELLS_A_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class LabelModel:
    clues: Clues
    checks: Checks
    weights: Floats
    mix: Floats
    coefficients: Floats
    left_out: Floats
    """Checks × classes: each check's scores, had it not been made."""
    precision: Floats
    reading: Reading

    @classmethod
    def fit(
        cls,
        clues: Clues,
        checks: Checks,
        weights: Floats | None = None,
        again: Checks | None = None,
    ) -> "LabelModel":
        """With the `weights` of another fit, it takes one matrix inversion."""
        checks = _at_most(checks, _MOST_CHECKS)
        if weights is None:
            weights = _likeliest_weights(clues, _at_most(checks, _MOST_FOR_WEIGHTS))
        covariance = clues.kernel(weights, checks.rows, checks.rows)
        covariance[np.diag_indices(len(checks))] += weights[-1]
        said, precision = answer_counts(checks, again, clues.classes), _inverse(covariance)[0]
        answers = said / said.sum(axis=1, keepdims=True) - 1 / clues.classes
        mix, residuals, _ = _mix(precision, clues.guesses(checks.rows), answers)
        coefficients = precision @ residuals
        left_out = answers - coefficients / precision.diagonal()[:, None]
        reading = Reading.fit(left_out, said)
        return cls(clues, checks, weights, mix, coefficients, left_out, precision, reading)

    def covariance(self, rows: Integers) -> Floats:
        """What is still unknown of these rows' scores."""
        shared = self.clues.kernel(self.weights, rows, self.checks.rows)
        return self.clues.kernel(self.weights, rows, rows) - shared @ self.precision @ shared.T

    def probabilities(self, rows: Integers | None = None) -> Floats:
        """Of each class being the true one. A checked row's own answer is left out of its own."""
        clues, checked = self.clues, self.checks.rows
        rows = np.arange(len(clues)) if rows is None else rows
        width = max(len(checked), clues.classes * len(self.mix))
        blocks = np.array_split(rows, 1 + len(rows) * width // _CELLS_A_BLOCK)
        scores = np.concatenate(
            [
                clues.guesses(block) @ self.mix
                + clues.kernel(self.weights, block, checked) @ self.coefficients
                for block in blocks
            ]
        )
        check_of = np.full(len(clues), -1)
        check_of[checked] = np.arange(len(checked))
        is_checked = check_of[rows] >= 0
        scores[is_checked] = self.left_out[check_of[rows[is_checked]]]
        return self.reading.probabilities(scores)


def _at_most(checks: Checks, count: int) -> Checks:
    if len(checks) <= count:
        return checks
    return checks.take(np.linspace(0, len(checks) - 1, count).astype(np.int64))


def _inverse(covariance: Floats) -> tuple[Floats, float]:
    """The inverse, and the log of the determinant."""
    factor = np.linalg.cholesky(covariance)
    lower = lapack.dpotri(factor, lower=1)[0]
    return lower + np.tril(lower, -1).T, 2 * float(np.log(factor.diagonal()).sum())


def _mix(precision: Floats, guesses: Floats, answers: Floats) -> tuple[Floats, Floats, float]:
    """The likeliest mix of the guesses with no negative share, the answers' residuals, and what
    the mix costs for straying from the usual one.
    """
    others = (0, guesses.shape[2] - len(_MIX))
    usual = np.pad(_MIX, others)
    stiffness = np.pad([_MIX_PRECISION] * 2, others, constant_values=_OF_SOURCES_PRECISION)
    whitened = np.tensordot(precision, guesses, 1).reshape(-1, len(usual))
    curvature = guesses.reshape(-1, len(usual)).T @ whitened + np.diag(stiffness)
    pull = answers.ravel() @ whitened + stiffness * usual
    root = np.linalg.cholesky(curvature)
    mix = nnls(root.T, np.linalg.solve(root, pull))[0]
    return mix, answers - guesses @ mix, float(stiffness @ (mix - usual) ** 2)


def _likeliest_weights(clues: Clues, checks: Checks) -> Floats:
    parts = np.array(
        [*(k for _, k in clues.kernels(checks.rows, checks.rows)), np.eye(len(checks))]
    )
    guesses = clues.guesses(checks.rows)
    answers = one_hot(checks.answers, clues.classes) - 1 / clues.classes
    usual, free_classes = np.log(clues.usual_weights), clues.classes - 1

    def loss(logs: Floats) -> tuple[float, Floats]:
        precision, log_determinant = _inverse(np.tensordot(np.exp(logs), parts, 1))
        _, residuals, straying = _mix(precision, guesses, answers)
        coefficients, drift = precision @ residuals, (logs - usual) / _LOG_WEIGHT_SD
        value = (residuals * coefficients).sum() + free_classes * log_determinant
        value += straying + drift @ drift
        slope = free_classes * precision - coefficients @ coefficients.T
        slopes = np.exp(logs) * np.tensordot(parts, slope, 2) + 2 * drift / _LOG_WEIGHT_SD
        return float(value) / 2, slopes / 2

    # The bounds keep the matrix invertible where every check confirms its label.
    bounds = [(start - 5, start + 5) for start in usual]
    found = minimize(
        loss, usual, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 15}
    )
    return np.asarray(np.exp(found.x))
