"""Label noise, estimated from held-out predictions whose labels are themselves noisy.

The model is P(label = j) = Σ_k softmax(logits / τ)_k · T_kj. With uniform noise at rate ε,
T = (1−ε)·I + ε/K. docs/methods.md gives the tests that decide between no noise, uniform noise and
a full matrix T.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.errors import Caution, unsaid
from surefoot.seeds import Stream, generator

_LEVEL = 0.01
_NEGLIGIBLE_RATE = 0.02
"""On clean labels a network's own surprises pass for a point or two of noise."""
_HIGHEST_RATE = 0.98
_WITHIN_CHANCE = 1.92
"""A fall of the log-likelihood that stays inside a 95% interval."""
_LOG_SHARPNESS = (-5.0, 5.0)
_ROWS_A_CELL = 10
_PRIOR_ROWS = 5.0
"""Each class's row of the matrix leans towards uniform noise as if by so many samples."""
_MOST_VALUES, _FEWEST_ROWS = 1 << 20, 2000
"""A fit makes many passes, so it takes a sample of very many predictions."""
_MOST_RUNS = 256
_TINY = 1e-300


@dataclass(frozen=True)
class Noise:
    """An estimate of how true classes become given labels."""

    temperature: float = 1.0
    rate: float = 0.0
    """ε of the uniform fit, or 0 where the test does not support noise."""
    matrix: list[list[float]] | None = None
    """True class × given label, where it fits better than uniform noise."""
    wrong: float = 0.0
    """The estimated share of wrong labels. A redrawn label may be right, so it is below ε."""
    p_value: float = 1.0
    """Of the likelihood-ratio test against negligible noise."""

    def __post_init__(self) -> None:
        if not (0 < self.temperature < math.inf and 0 <= self.rate < 1):
            raise ValueError("the temperature must be positive, and the rate a share")
        if self.matrix is not None:
            matrix = np.array(self.matrix, np.float64)
            if matrix.shape != (len(matrix),) * 2 or not (matrix > 0).all():
                raise ValueError("the noise matrix must be square and positive")

    @property
    def found(self) -> bool:
        return self.rate > 0

    def transitions(self, classes: int) -> Floats:
        return _uniform(self.rate, classes) if self.matrix is None else np.array(self.matrix)

    def added_to(self, logits: Floats) -> Floats:
        """From the logits of the true class to those of the given label."""
        probs = _softmax(logits)
        if self.matrix is None:
            return np.asarray(np.log((1 - self.rate) * probs + self.rate / logits.shape[1]))
        return np.asarray(np.log(probs @ np.array(self.matrix)))

    def posterior(self, logits: Floats, labels: Integers) -> Floats:
        """Each class's probability of being the true one, once the given label is known too."""
        joint = _softmax(logits) + _TINY
        if self.matrix is None:  # with thousands of classes, a matrix would be most of the work
            is_given = np.equal.outer(labels, np.arange(logits.shape[1]))
            joint *= (1 - self.rate) * is_given + self.rate / logits.shape[1]
        else:
            joint *= np.array(self.matrix).T[labels]
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def estimate_noise(
    logits: Floats, labels: Integers, caution: Caution = unsaid, *, uniform: bool = False
) -> Noise:
    """From held-out logits. Without evidence of noise, only the p-value is set."""
    from scipy.special import chdtrc, ndtr

    likelihood = _Likelihood(logits, labels)
    temperature, rate, best = likelihood.uniform(_NEGLIGIBLE_RATE, _HIGHEST_RATE)
    gain = max(0.0, best - likelihood.uniform(1e-9, _NEGLIGIBLE_RATE)[2])
    p_value = float(ndtr(-math.sqrt(2 * gain))) if gain else 1.0
    if p_value >= _LEVEL:
        return Noise(p_value=p_value)
    noise, classes = Noise(temperature, rate, p_value=p_value), logits.shape[1]
    sharpest = likelihood.uniform(_NEGLIGIBLE_RATE, _HIGHEST_RATE, _LOG_SHARPNESS[1])[2]
    if sharpest > best - _WITHIN_CHANCE:
        caution(
            "Wrong labels alone could explain every miss, so nothing bounds the confidence. "
            "The fit takes the lowest that the labels allow."
        )
        temperature, rate = likelihood.softest(best - 0.5, temperature)
        noise = replace(noise, temperature=temperature, rate=rate)
    elif not uniform and len(likelihood.labels) >= _ROWS_A_CELL * classes**2:
        temperature, matrix, fuller = likelihood.matrix(temperature, rate)
        if chdtrc(classes * (classes - 1) - 1, 2 * max(0.0, fuller - best)) < _LEVEL:
            noise = replace(noise, temperature=temperature, matrix=matrix.tolist())
    if noise.matrix is None:
        return replace(noise, wrong=noise.rate * (1 - 1 / classes))
    probs = _softmax(likelihood.logits / noise.temperature)
    right = probs.mean(axis=0) @ np.diagonal(noise.matrix)
    return replace(noise, wrong=float(1 - right))


def noise_aware_nll(logits: Floats, labels: Integers) -> float:
    """The NLL at the best temperature and rate of uniform noise. It compares models, cheaply.

    Two classes are allowed no noise, since it would excuse a model that is sure of a toss-up.
    """
    likelihood, highest = (
        _Likelihood(logits, labels),
        _HIGHEST_RATE if logits.shape[1] > 2 else 1e-9,
    )
    return -likelihood.uniform(1e-9, highest)[2] / len(likelihood.labels)


def _softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _uniform(rate: float, classes: int) -> Floats:
    return np.asarray((1 - rate) * np.eye(classes) + rate / classes)


def _merged(logits: Floats) -> tuple[Floats, Integers]:
    """Of very many classes, each row's unlikely ones as the means of runs; and the runs' sizes."""
    if (classes := logits.shape[1]) <= _MOST_RUNS:
        return logits, np.ones(classes, int)
    ends = np.unique(np.geomspace(1, classes, _MOST_RUNS).round().astype(int))
    sizes, falling = np.diff(ends, prepend=0), np.sort(logits, axis=1)[:, ::-1]
    return np.add.reduceat(falling, ends - sizes, axis=1) / sizes, sizes


class _Likelihood:
    """Maximum-likelihood fits. Each returns τ, the noise, and the log-likelihood."""

    def __init__(self, logits: Floats, labels: Integers) -> None:
        if len(labels) > (most := max(_FEWEST_ROWS, _MOST_VALUES // logits.shape[1])):
            rows = generator(0, Stream.NOISE_SAMPLE).permutation(len(labels))[:most]
            logits, labels = logits[rows], labels[rows]
        self.labels = labels
        self.logits = np.maximum(logits.astype(np.float64) - logits.max(axis=1)[:, None], -1e4)
        self._own = self.logits[np.arange(len(self.labels)), self.labels]
        self._merged, self._sizes = _merged(self.logits)

    def uniform(
        self, lowest: float, highest: float, log_sharpness: float | None = None
    ) -> tuple[float, float, float]:
        """With a rate between the two, and with log(1/τ) held fixed if it is given."""
        chance = 1 / self.logits.shape[1]

        def of(parameters: Floats) -> tuple[float, Floats]:
            sharpness, rate = math.exp(parameters[0]), parameters[1]
            weights = np.exp(sharpness * self._merged) * self._sizes
            total = weights.sum(axis=1)
            own = np.exp(sharpness * self._own) / total
            seen = (1 - rate) * own + rate * chance
            lead = sharpness * (self._own - np.einsum("ij,ij->i", weights, self._merged) / total)
            slopes = (1 - rate) * (own * lead / seen).sum(), ((chance - own) / seen).sum()
            return float(np.log(seen).sum()), np.array(slopes)

        # A model that is flat and labels that are noisy can both be local optima.
        starts = [[0.0, lowest], [1.0, (lowest + highest) / 2]]
        bounds = [_LOG_SHARPNESS, (lowest, highest)]
        if log_sharpness is not None:
            starts, bounds[0] = [[log_sharpness, starts[1][1]]], (log_sharpness, log_sharpness)
        best, value = max((self._maximize(of, x, bounds) for x in starts), key=lambda fit: fit[1])
        return math.exp(-best[0]), float(best[1]), value

    def softest(self, least: float, temperature: float) -> tuple[float, float]:
        """The highest τ from `temperature` up whose log-likelihood is `least`, and its rate."""
        soft, sharp = _LOG_SHARPNESS[0], -math.log(temperature)
        while sharp - soft > 0.02:
            middle = (soft + sharp) / 2
            is_likely = self.uniform(_NEGLIGIBLE_RATE, _HIGHEST_RATE, middle)[2] >= least
            soft, sharp = (soft, middle) if is_likely else (middle, sharp)
        return self.uniform(_NEGLIGIBLE_RATE, _HIGHEST_RATE, sharp)[:2]

    def matrix(self, temperature: float, rate: float) -> tuple[float, Floats, float]:
        classes = self.logits.shape[1]
        start, marks = _uniform(rate, classes), np.eye(classes)[self.labels]

        def rows(parameters: Floats) -> Floats:
            return np.asarray(_softmax(parameters[1:].reshape(classes, classes)))

        def of(parameters: Floats, prior: float = _PRIOR_ROWS) -> tuple[float, Floats]:
            scaled, matrix = self.logits * math.exp(parameters[0]), rows(parameters)
            probs = _softmax(scaled)
            joint = probs * matrix.T[self.labels]
            seen = joint.sum(axis=1, keepdims=True)
            posterior = joint / seen
            counts = posterior.T @ marks + prior * start
            by_cell = counts - matrix * counts.sum(axis=1, keepdims=True)
            value = np.log(seen).sum() + prior * (start * np.log(matrix)).sum()
            return float(value), np.append(((posterior - probs) * scaled).sum(), by_cell)

        first = [-math.log(temperature), *np.log(start).flat]
        best, _ = self._maximize(of, first, [_LOG_SHARPNESS] + [(-20.0, 20.0)] * classes**2)
        return math.exp(-best[0]), rows(best), of(best, prior=0.0)[0]

    def _maximize(
        self,
        function: Callable[[Floats], tuple[float, Floats]],
        start: list[float],
        bounds: list[tuple[float, float]],
    ) -> tuple[Floats, float]:
        from scipy.optimize import minimize

        n = len(self.labels)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            value, slopes = function(parameters)
            return -value / n, -slopes / n

        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
        return found.x, -float(found.fun) * n
