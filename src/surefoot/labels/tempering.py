"""Temperature scaling against a distribution for each sample, in place of a label."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from surefoot.arrays import Floats

_MOST_ROWS = 12_000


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
