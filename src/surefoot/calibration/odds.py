"""Between logits, probabilities and log-odds; and the logistic fit on log-odds.

These are in NumPy because importing SciPy takes longer than a whole audit.
"""

import math

import numpy as np

from surefoot.arrays import Array, Floats

POOLS = 4096

_MOST_STEPS = 100
_RIDGE = 1e-9


def sigmoid(odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-odds)))


def logit(probs: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probs) - np.log1p(-probs))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def log_odds(logits: Floats) -> Floats:
    """Of each class against all the others. They stay finite where a probability rounds to 1."""
    if logits.shape[1] == 2:
        return logits - logits[:, ::-1]
    top = np.arange(len(logits)), logits.argmax(axis=1)
    logs = log_softmax(logits)
    others = logs.copy()
    others[top] = -np.inf
    odds = others - np.log1p(-np.exp(others))
    second = np.maximum(others.max(axis=1), np.finfo(np.float64).min)
    with np.errstate(divide="ignore"):
        odds[top] = logs[top] - second - np.log(np.exp(others - second[:, None]).sum(axis=1))
    return np.asarray(odds)


def limit_of(odds: Floats) -> float:
    """The log-odds that stand for a probability of 0 or 1: twice as sure as the surest other."""
    return float(np.abs(odds[np.isfinite(odds)]).max(initial=0) + np.log(2))


def bounded(odds: Floats, limit: float) -> Floats:
    return np.nan_to_num(odds, posinf=limit, neginf=-limit)


def fit_logistic(
    odds: Floats, count: Array, hits: Array, *, free_slope: bool = True
) -> tuple[float, float]:
    """The slope and intercept under which `hits` of `count` are likeliest. `odds` rise."""
    starts = [(1.0, 0.0), (0.0, 0.0)] if free_slope else [(1.0, 0.0)]
    if len(odds) > 8 * POOLS:
        starts = [fit_logistic(*pooled(odds, count, hits), free_slope=free_slope)]
    ones = np.ones(len(odds))
    if free_slope:
        slope, intercept = fit_terms(np.array([odds, ones]), count, hits, np.array(starts))
        return float(slope), float(intercept)
    return 1.0, float(fit_terms(ones[None], count, hits, np.array(starts)[:, 1:], odds)[0])


def pooled(odds: Floats, count: Array, hits: Array) -> tuple[Floats, Floats, Floats]:
    """Runs of neighbours as single points. A fit on them is close to the fit on all."""
    starts = np.arange(0, len(odds), math.ceil(len(odds) / POOLS))
    mass, count, hits = (np.add.reduceat(x, starts) for x in (odds * count, count, hits))
    return mass / count, count, hits


def fit_terms(
    terms: Floats, count: Array, hits: Array, starts: Floats, offset: Floats | float = 0.0
) -> Floats:
    """A logistic regression on the rows of `terms`, by Newton's method from the best start."""

    def loss_at(fit: Floats) -> float:
        z = fit @ terms + offset
        return float(count @ (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) - hits @ z)

    loss, fit = min(((loss_at(start), start) for start in starts), key=lambda pair: pair[0])
    for _ in range(_MOST_STEPS):
        probs = sigmoid(fit @ terms + offset)
        gradient = terms @ (count * probs - hits)
        step = np.linalg.solve(information(terms, count, probs), gradient)
        if gradient @ step < 1e-11 * (1 + loss):
            return np.asarray(fit - step)
        while (lower := loss_at(fit - step)) > loss and np.abs(step).max() > 1e-12:
            step /= 2
        loss, fit = lower, fit - step
    return np.asarray(fit)


def information(terms: Floats, count: Array, probs: Floats) -> Floats:
    """Fisher's, of a logistic regression; with a slight ridge, so that it can be inverted."""
    curvature = (terms * (count * probs * (1 - probs))) @ terms.T
    return np.asarray(curvature + _RIDGE * np.diag(1 + curvature.diagonal()))
