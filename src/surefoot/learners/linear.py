"""Multinomial logistic regression, with an L2 penalty that cross-validation chooses."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature
from surefoot.data.dataset import Samples
from surefoot.data.splits import Groups
from surefoot.errors import quietly
from surefoot.files.array_cache import gather
from surefoot.labels.targets import Targets
from surefoot.learners.cross_prediction import make_folds
from surefoot.learners.lbfgs import minimize
from surefoot.learners.learner import Context, Fit, Learner, Stored, mean_and_spread, one_round

Matrix: TypeAlias = Floats | sparse.csr_array

PENALTIES = tuple(10 ** (1 - half / 2) for half in range(11))
"""λ in Σ loss + λ/2·‖weights‖², for rows of about unit length; so 1/C in scikit-learn's terms."""
_FOLDS = 5
_ENOUGH_HELD_OUT = 1500
"""No further fold is fitted once the penalties have been compared on so many samples."""
_SMALLEST_GAIN = 0.003
"""A weaker penalty takes longer to fit, so it must lower the held-out loss by this share."""
_ARRAYS = ("weights", "mean", "spread", "rarity")
_MOST_WHITENED = 4096
_TOLERANCE, _TOLERANCE_OF_TRIALS = 1e-4, 3e-3


@dataclass(frozen=True)
class LinearModel:
    """Takes any array of numbers, or the positions of a text's terms, padded with -1."""

    sample_shape: tuple[int, ...]
    weights: Floats
    """Features × classes, with the bias as the last row."""
    mean: Floats
    spread: Floats
    rarity: Floats
    """Each term's inverse document frequency; empty for other inputs."""
    block: ClassVar[int] = 4096

    @classmethod
    def untrained(cls, train: Samples) -> "LinearModel":
        """It knows how to scale its inputs, which takes no labels."""
        inputs, none = train.part.inputs, np.empty(0, np.float32)
        if inputs.dtype != np.int32 or train.part.cells is None:
            return cls(inputs.shape[1:], none, *mean_and_spread(train), rarity=none)
        terms = gather(inputs, train.rows)
        counts = np.bincount(terms[terms >= 0], minlength=1)
        rarity = np.where(counts > 0, np.log((1 + len(terms)) / (1 + counts)) + 1, 0)
        return cls(inputs.shape[1:], none, none, none, rarity.astype(np.float32))

    def features(self, inputs: Array) -> Matrix:
        """Rows of about unit length, each followed by a 1 for the bias."""
        if not len(self.rarity):
            scaled = ((inputs - self.mean) / self._divisor).reshape(len(inputs), -1)
            return np.concatenate([scaled, np.ones((len(inputs), 1))], axis=1, dtype=np.float32)
        bias = len(self.rarity)
        is_known = (inputs >= 0) & (inputs < bias)
        values = np.where(is_known, self.rarity[np.where(is_known, inputs, 0)], 0)
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
        values = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
        columns, present = np.pad(inputs, ((0, 0), (0, 1)), constant_values=bias), values > 0
        starts = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
        return sparse.csr_array(
            (values[present], columns[present], starts), (len(inputs), bias + 1)
        )

    def logits(self, inputs: Array) -> Floats:
        return np.asarray(self.features(inputs) @ self.weights)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {name: getattr(self, name) for name in _ARRAYS}, {}

    def statistics(self) -> tuple[Floats, Floats]:
        return self.mean, self.spread

    def in_torch(self) -> Callable[[Any], Any]:
        import torch

        weights, mean, divisor, rarity = (
            torch.tensor(array, dtype=torch.float32)
            for array in (self.weights, self.mean, self._divisor, self.rarity)
        )

        def of_terms(terms: torch.Tensor) -> torch.Tensor:
            is_known = (terms >= 0) & (terms < len(rarity))
            terms = torch.where(is_known, terms, 0).long()
            values = torch.nn.functional.normalize(rarity[terms] * is_known, dim=1)
            return (weights[terms] * values[..., None]).sum(dim=1) + weights[-1]

        if len(self.rarity):
            return of_terms
        return lambda inputs: ((inputs - mean) / divisor).flatten(1) @ weights[:-1] + weights[-1]

    @property
    def _divisor(self) -> Floats:
        return self.spread * np.prod(self.sample_shape) ** 0.5


class Linear(Learner):
    def fit(self, train: Samples, context: Context) -> Fit:
        began, blank = time.perf_counter(), LinearModel.untrained(train)
        features = features_of(blank, train)
        targets = train.targets.smoothed(self.options.label_smoothing)
        penalty, passes = context.chosen.get("penalty"), 0.0
        with context.progress.stage(context.title, len(PENALTIES) + 1):
            if penalty is None:
                penalty, passes = choose_penalty(
                    features, targets, train.groups, self.options.seed, context.progress.step
                )
            weights, steps = Regression(features, targets).fit(penalty)
        model = replace(blank, weights=weights)
        seconds = time.perf_counter() - began
        history = one_round(
            model, train, context, steps=steps, cost=passes + steps, seconds=seconds
        )
        return Fit(model, history, chosen={"penalty": penalty})

    @classmethod
    def load(cls, stored: Stored) -> LinearModel:
        arrays = {name: stored.arrays[name] for name in _ARRAYS}
        return LinearModel(tuple(stored.about["sample_shape"]), **arrays)


def features_of(model: LinearModel, samples: Samples) -> Matrix:
    blocks = np.array_split(samples.rows, 1 + len(samples) // model.block)
    parts: list[Any] = [model.features(gather(samples.part.inputs, rows)) for rows in blocks]
    return sparse.vstack(parts, format="csr") if len(model.rarity) else np.concatenate(parts)


def matrices(samples: Samples) -> list[Matrix]:
    """The samples as a linear model sees them: a dense or sparse matrix for each kind of input."""
    return [features_of(LinearModel.untrained(samples), samples)[:, :-1]]


def choose_penalty(
    features: Matrix,
    targets: Targets,
    groups: Array | None = None,
    seed: int = 0,
    on_trial: Callable[[], None] = lambda: None,
) -> tuple[float, float]:
    """The penalty with the lowest held-out loss, and the passes over the data that finding it took.

    The loss is taken after temperature scaling, since a run is recalibrated in the end.
    """
    labels = targets.labels
    count = min(_FOLDS, len(labels) if groups is None else len(Groups(groups, labels)))
    if count < 2:
        return 1.0, 0.0
    folds = make_folds(labels, count, seed, groups=groups)
    held = [np.flatnonzero(fold.is_held) for fold in folds]
    held = held[: 1 + np.searchsorted(np.cumsum(list(map(len, held))), _ENOUGH_HELD_OUT)]
    kept = [np.flatnonzero(~fold.is_held) for fold in folds[: len(held)]]
    regressions = [Regression(features[rows], targets.take(rows)) for rows in kept]
    judging = targets.take(np.concatenate(held))
    best, lowest, passes = PENALTIES[0], np.inf, 0.0
    for penalty in PENALTIES:
        logits = []
        for regression, rows in zip(regressions, held, strict=True):
            weights, steps = regression.fit(penalty, _TOLERANCE_OF_TRIALS)
            logits.append(features[rows] @ weights)
            passes += steps * (1 - len(rows) / len(labels))
        on_trial()
        loss = _recalibrated_loss(np.concatenate(logits), judging)
        if loss > lowest * (1 - _SMALLEST_GAIN):
            break
        best, lowest = penalty, loss
    return best, passes


def _recalibrated_loss(logits: Floats, targets: Targets) -> float:
    with quietly():
        scaled = Temperature.fit(Predictions(targets.labels, logits, True)).apply(logits)
    losses = -(targets.distributions() * log_softmax(scaled, axis=1)).sum(axis=1)
    return float(np.average(losses, weights=targets.weights))


class Regression:
    """One set of rows, fitted at any penalty. Each fit starts where the last one ended."""

    def __init__(self, features: Matrix, targets: Targets) -> None:
        self._features = features
        self._targets = targets
        self._soft = None if targets.soft is None else targets.soft.astype(np.float32)
        factors = np.ones(len(targets)) if targets.weights is None else targets.weights
        self._factors = factors.astype(np.float32)
        self._weights = np.zeros((features.shape[1], targets.classes), np.float32)
        self._uncertainty = 1 / targets.classes
        """The mean of p·(1 − p), by which the Hessian is smaller than the features' squares."""
        self._axes: Floats | None = None
        if isinstance(features, np.ndarray) and features.shape[1] <= min(
            _MOST_WHITENED, 4 * len(features)
        ):
            stride = 1 + len(features) // (4 * _MOST_WHITENED)
            some = features[::stride]
            squares, self._axes = np.linalg.eigh(some.T @ some * stride)
        else:
            squares = np.asarray((features * features).sum(axis=0))
        self._squares = np.maximum(squares, 0)[:, None] * self._factors.mean()

    def fit(self, penalty: float, tolerance: float = _TOLERANCE) -> tuple[Floats, int]:
        """The weights, features × classes, and the number of passes over the rows."""

        def precondition(gradient: Floats) -> Floats:
            curvature = self._squares * np.float32(self._uncertainty) + np.float32(penalty)
            if self._axes is None:
                return np.asarray(gradient / curvature)
            return np.asarray(self._axes @ (self._axes.T @ gradient / curvature))

        self._weights, passes = minimize(
            lambda weights: self._loss(weights, penalty), self._weights, precondition, tolerance
        )
        return self._weights, passes

    def _loss(self, weights: Floats, penalty: float) -> tuple[float, Floats]:
        logits = np.asarray(self._features @ weights)
        logits -= logits.max(axis=1, keepdims=True)
        # Numbers too small for float32's normal range would slow every product down.
        probs = np.exp(np.maximum(logits, -40))
        totals = probs.sum(axis=1)
        probs /= totals[:, None]
        self._uncertainty = (
            max(1 - float(np.vdot(probs, probs)) / len(probs), 1e-4) / probs.shape[1]
        )
        if self._soft is None:
            own = np.arange(len(logits)), self._targets.given
            losses = np.log(totals) - logits[own]
            probs[own] -= 1
        else:
            losses = np.log(totals) - np.einsum("ij,ij->i", self._soft, logits)
            probs -= self._soft
        probs *= self._factors[:, None]
        gradient = np.ascontiguousarray(self._features.T @ probs)
        gradient += np.float32(penalty) * weights
        value = losses.astype(np.float64) @ self._factors + penalty / 2 * np.vdot(weights, weights)
        return float(value), gradient
