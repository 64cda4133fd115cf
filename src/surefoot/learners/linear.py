"""Multinomial logistic regression, with an L2 penalty that cross-validation chooses."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature
from surefoot.data.samples import Samples
from surefoot.data.splits import Fold
from surefoot.features.encoding import Wanted, in_view
from surefoot.files.array_cache import gather
from surefoot.labels.targets import Targets
from surefoot.learners.cross_prediction import tuning_folds
from surefoot.learners.lbfgs import minimize
from surefoot.learners.learner import Context, Fit, Learner, Stored, mean_and_spread, one_round
from surefoot.workers import blas, side_by_side

Matrix: TypeAlias = Floats | sparse.csr_array

PENALTIES = tuple(10 ** (1 - half / 2) for half in range(11))
"""λ in Σ loss + λ/2·‖weights‖², for rows of about unit length; so 1/C in scikit-learn's terms."""
_SMALLEST_GAIN = 0.003
"""A weaker penalty takes longer to fit, so it must lower the held-out loss by this share."""
_ARRAYS = ("weights", "mean", "spread", "rarity", "is_piece", "levels")
_MOST_WHITENED, _SPREAD_OF_A_FLAG = 4096, 0.5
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
    is_piece: Array
    """Words and their pieces are scaled apart, or the many pieces would drown the words."""
    levels: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many each of the encoder's `trailing_codes` has. Each level has a weight of its own."""
    block: ClassVar[int] = 4096

    @classmethod
    def untrained(cls, train: Samples) -> "LinearModel":
        """It knows how to scale its inputs, which takes no labels."""
        inputs, none = train.part.inputs, np.empty(0, np.float32)
        if (pieces := train.part.encoder.are_pieces) is None:
            mean, spread = mean_and_spread(train)
            if train.part.encoder.pretrained_part:
                # Its features share a scale, and some are all but constant.
                spread = np.full_like(spread, np.sqrt(np.mean(spread**2)))
            levels = np.array(train.part.encoder.trailing_codes, np.int64)
            if len(levels):  # the rows will be sparse, and centring rare flags would fill them
                spread[-len(levels) :] = _SPREAD_OF_A_FLAG
                mean[(spread == _SPREAD_OF_A_FLAG) & (mean < 0.5)] = 0
            return cls(inputs.shape[1:], none, mean, spread, none, none, levels)
        terms = gather(inputs, train.rows)
        counts = np.bincount(terms[terms >= 0], minlength=1)
        is_piece = np.append(pieces, False)[: len(counts)]
        rarity = np.where(counts > 0, np.log((1 + len(terms)) / (1 + counts)) + 1, 0)
        return cls(inputs.shape[1:], none, none, none, rarity.astype(np.float32), is_piece)

    def features(self, inputs: Array) -> Matrix:
        """Rows of about unit length, each followed by a 1 for the bias."""
        if not len(self.rarity):
            scaled = ((inputs - self.mean) / self._divisor).reshape(len(inputs), -1)
            scaled = np.concatenate([scaled, np.ones((len(inputs), 1))], axis=1, dtype=np.float32)
            return self._with_levels(scaled, inputs) if len(self.levels) else scaled
        bias = len(self.rarity)
        is_known = (inputs >= 0) & (inputs < bias)
        terms = np.where(is_known, inputs, 0)
        rarities, is_piece = self.rarity[terms] * is_known, self.is_piece[terms]
        values = _half_of_unit(rarities * is_piece) + _half_of_unit(rarities * ~is_piece)
        values = np.pad(values, ((0, 0), (0, 1)), constant_values=1)
        columns, present = np.pad(inputs, ((0, 0), (0, 1)), constant_values=bias), values > 0
        starts = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
        return sparse.csr_array(
            (values[present], columns[present], starts), (len(inputs), bias + 1)
        )

    def _with_levels(self, scaled: Floats, inputs: Array) -> Matrix:
        """With a flag for each level in place of the codes."""
        codes = inputs[:, -len(self.levels) :].astype(np.int64)
        rows, columns = np.nonzero(codes)
        values = np.full(len(rows), 1 / self._divisor[-1], np.float32)
        cells = rows, self._first_levels[columns] + codes[rows, columns] - 1
        flags = sparse.csr_array((values, cells), (len(codes), self.levels.sum()))
        dense, ones = (
            sparse.csr_array(own) for own in (scaled[:, : -len(self.levels) - 1], scaled[:, -1:])
        )
        return sparse.hstack([dense, flags, ones], format="csr")

    @property
    def _first_levels(self) -> Integers:
        return np.asarray(self.levels.cumsum() - self.levels)

    def logits(self, inputs: Array) -> Floats:
        return np.asarray(self.features(inputs) @ self.weights)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {name: getattr(self, name) for name in _ARRAYS}, {}

    def statistics(self) -> tuple[Floats, Floats]:
        return self.mean, self.spread

    def in_torch(self) -> Callable[[Any], Any]:
        import torch

        weights, mean, divisor, rarity, is_piece = (
            torch.tensor(array, dtype=torch.float32)
            for array in (self.weights, self.mean, self._divisor, self.rarity, self.is_piece)
        )

        def of_terms(terms: torch.Tensor) -> torch.Tensor:
            is_known = (terms >= 0) & (terms < len(rarity))
            terms = torch.where(is_known, terms, 0).long()
            rarities, pieces = rarity[terms] * is_known, is_piece[terms]
            kinds = rarities * pieces, rarities * (1 - pieces)
            values = sum(torch.nn.functional.normalize(own, dim=1) * 0.5**0.5 for own in kinds)
            assert isinstance(values, torch.Tensor)
            return (weights[terms] * values[..., None]).sum(dim=1) + weights[-1]

        dense, firsts = len(self.mean) - len(self.levels), torch.tensor(self._first_levels)

        def with_levels(inputs: torch.Tensor) -> torch.Tensor:
            codes = inputs[:, dense:].long()
            of_levels = weights[dense + firsts + (codes - 1).clamp_min(0)] * (codes > 0)[..., None]
            of_others = ((inputs - mean) / divisor)[:, :dense] @ weights[:dense]
            return of_others + of_levels.sum(dim=1) / divisor[-1] + weights[-1]

        if len(self.rarity) or len(self.levels):
            return of_terms if len(self.rarity) else with_levels
        return lambda inputs: ((inputs - mean) / divisor).flatten(1) @ weights[:-1] + weights[-1]

    @property
    def _divisor(self) -> Floats:
        return self.spread * np.prod(self.sample_shape) ** 0.5


def _half_of_unit(rows: Floats) -> Floats:
    """Rows whose squares sum to a half."""
    return np.asarray(rows / np.sqrt(2 * np.einsum("ij,ij->i", rows, rows) + 1e-24)[:, None])


class Linear(Learner):
    tolerance, is_thread_safe = _TOLERANCE, True

    def wanted(self, kind: str) -> Wanted:
        return replace(super().wanted(kind), codes=True)

    def tune(self, train: Samples, context: Context) -> dict[str, Any]:
        features = features_of(LinearModel.untrained(train), train)
        targets = train.targets.smoothed(self.options.label_smoothing)
        folds, progress = tuning_folds(train, self.options.seed), context.progress
        with progress.stage(
            f"{context.title}, choosing the penalty", len(PENALTIES), unit="trials"
        ):
            return {"penalty": choose_penalty(features, targets, folds, progress.step)}

    def fit(self, train: Samples, context: Context) -> Fit:
        began, chosen = time.perf_counter(), dict(context.chosen or self.tune(train, context))
        blank, targets = LinearModel.untrained(train), train.targets
        with context.progress.stage(context.title):
            regression = Regression(
                features_of(blank, train), targets.smoothed(self.options.label_smoothing)
            )
            weights, passes = regression.fit(chosen["penalty"], self.tolerance)
        history = one_round(train, passes, passes, began)
        return Fit(replace(blank, weights=weights), history, chosen=chosen)

    @classmethod
    def load(cls, stored: Stored) -> LinearModel:
        arrays = {name: stored.arrays[name] for name in _ARRAYS if name in stored.arrays}
        return LinearModel(tuple(stored.about["sample_shape"]), **arrays)


class RoughLinear(Linear):
    """For judging labels, which takes many fits and no last digit."""

    tolerance = _TOLERANCE_OF_TRIALS


def features_of(model: LinearModel, samples: Samples) -> Matrix:
    blocks = np.array_split(samples.rows, 1 + len(samples) // model.block)
    parts: list[Any] = [model.features(gather(samples.part.inputs, rows)) for rows in blocks]
    return (
        sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    )


def matrices(samples: Samples) -> list[Matrix]:
    """The samples as a linear model sees them: a dense or sparse matrix for each kind of input."""
    views = samples.part.encoder.views
    seen = [in_view(samples, name) for name in ("terms", "features", "smooth") if name in views]
    return [features_of(LinearModel.untrained(own), own)[:, :-1] for own in seen or [samples]]


def choose_penalty(
    features: Matrix,
    targets: Targets,
    folds: list[Fold],
    on_trial: Callable[[], None] = lambda: None,
) -> float:
    """By the held-out loss after temperature scaling, since a run is recalibrated in the end."""
    if not folds:
        return 1.0
    held = [np.flatnonzero(fold.is_held) for fold in folds]
    kept = [np.flatnonzero(~fold.is_hidden) for fold in folds]
    regressions = [Regression(features[rows], targets.take(rows)) for rows in kept]
    judging, best, lowest = targets.take(np.concatenate(held)), PENALTIES[0], np.inf
    for penalty in PENALTIES:
        fit = partial(Regression.fit, penalty=penalty, tolerance=_TOLERANCE_OF_TRIALS)
        fits = side_by_side(fit, regressions)
        logits = [features[rows] @ weights for rows, (weights, _) in zip(held, fits, strict=True)]
        on_trial()
        loss = _recalibrated_loss(np.concatenate(logits), judging)
        if loss > lowest * (1 - _SMALLEST_GAIN):
            break
        best, lowest = penalty, loss
    return best


def _recalibrated_loss(logits: Floats, targets: Targets) -> float:
    scaled = Temperature.fit(Predictions(targets.labels, logits, True)).apply(logits)
    losses = -(targets.distributions() * log_softmax(scaled, axis=1)).sum(axis=1)
    return float(losses @ targets.loss_weights)


class Regression:
    """One set of rows, fitted at any penalty. Each fit starts where the last one ended."""

    def __init__(self, features: Matrix, targets: Targets) -> None:
        self._features = features
        self._targets = targets
        self._soft = None if targets.soft is None else targets.soft.astype(np.float32)
        self._factors = targets.loss_weights.astype(np.float32)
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

        with blas().limit(limits=1):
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
