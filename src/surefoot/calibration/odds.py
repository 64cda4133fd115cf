"""Between logits, probabilities and log-odds; and the logistic fit on log-odds.

These are in NumPy because importing SciPy takes longer than a whole audit.
"""

import numpy as np

from surefoot.arrays import Array, Floats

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
    """The slope and intercept under which `hits` of `count` are likeliest, by Newton's method."""

    def loss_at(fit: Floats) -> float:
        z = fit[0] * odds + fit[1]
        return float((count * (np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))) - hits * z).sum())

    starts = [np.array([slope, 0.0]) for slope in ((1.0, 0.0) if free_slope else (1.0,))]
    loss, fit = min(((loss_at(start), start) for start in starts), key=lambda pair: pair[0])
    for _ in range(_MOST_STEPS):
        probs = sigmoid(fit[0] * odds + fit[1])
        miss, weight = count * probs - hits, count * probs * (1 - probs)
        gradient = np.array([miss @ odds * free_slope, miss.sum()])
        cross = weight @ odds * free_slope
        curvature = np.array([[weight @ odds**2, cross], [cross, weight.sum()]])
        step = np.linalg.solve(curvature + _RIDGE * np.diag(1 + curvature.diagonal()), gradient)
        if gradient @ step < 1e-11 * (1 + loss):
            fit = fit - step
            break
        while (lower := loss_at(fit - step)) > loss and np.abs(step).max() > 1e-12:
            step /= 2
        loss, fit = lower, fit - step
    return float(fit[0]), float(fit[1])
