"""Scaling the label estimate's probabilities, and a learner's by them."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logit

from surefoot.arrays import Array, Floats

_MOST_ROWS = 12_000
_AS_CLAIMED, _AS_CLAIMED_SD = np.array([1.0, 0.0]), np.array([0.2, 0.3])
"""The slope and shift of a claim's log-odds, before the checks speak."""
_LEAST_DOUBT = 1e-4


def temperature_for(logits: Floats, true: Floats) -> float:
    """One number needs no more than some thousands of rows."""
    step = 1 + len(logits) // _MOST_ROWS
    logits, true = logits[::step], true[::step]

    def loss(log: float) -> float:
        return float(-(true * log_softmax(logits / math.exp(log), axis=1)).sum())

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)


def scaled_to(logits: Floats, given: Floats) -> Floats:
    """Log-probabilities at that temperature. A strong penalty leaves logits far too flat."""
    return np.asarray(log_softmax(logits / temperature_for(logits, given), axis=1))


def borne_out(claims: Floats, rows: Array, is_right: Array) -> Floats:
    """Platt's scaling of every row's claimed confidence, by whether it was right in some `rows`."""
    odds = logit(claims.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
    signs = np.where(is_right, -1, 1)

    def loss(line: Floats) -> float:
        drift = (line - _AS_CLAIMED) / _AS_CLAIMED_SD
        surprise = np.logaddexp(0, signs * np.polyval(line, odds[rows])).sum()
        return float(surprise + drift @ drift / 2)

    return np.asarray(expit(np.polyval(minimize(loss, _AS_CLAIMED).x, odds)))
