"""Gradient-boosted trees, grown by LightGBM; and extremely randomized trees, by scikit-learn."""

import sys
import time
from math import prod
from typing import Any

import numpy as np
from scipy.special import entr, expit, log_softmax, softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.samples import Samples
from surefoot.errors import InputError
from surefoot.features.encoding import Wanted, in_view
from surefoot.files.array_cache import gather
from surefoot.labels.targets import Targets
from surefoot.learners.cross_prediction import tuning_folds
from surefoot.learners.learner import Context, Fit, Learner, Stored, evenly_sampled, one_round
from surefoot.learners.trees import MOST_DEPTH, Trees, at_most

_MOST_ROUNDS, _PATIENCE = 1000, 25
_FEW_ROWS = 5000
"""Below this, random thresholds generalize better than the best ones."""
_BITS_OF_ONE = 0x3F800000
_FOREST_SIZE = 100
_LEAVES_A_TREE = 3000
_LEAST_PROBABILITY = 0.01
"""Shared among the classes, since no tree's zero is a certainty."""


class Boosting(Learner):
    """The loss is computed here, because LightGBM's own takes no soft targets for many classes."""

    is_thread_safe = True

    def wanted(self, kind: str) -> Wanted:
        return Wanted(self.options.pretrained, views=not self.options.pretrained)

    def tune(self, train: Samples, context: Context) -> dict[str, Any]:
        lightgbm = _lightgbm()
        folds, size = tuning_folds(train, self.options.seed), {"rows": len(train)}
        if not (folds and _has_a_split(train)):
            return {"rounds": _PATIENCE, **size}
        loss = _Loss(train.targets.smoothed(self.options.label_smoothing))
        with context.progress.stage(f"{context.title}, counting trees"):
            curves = lightgbm.cv(
                self._settings(train, loss, len(train)),
                _dataset(train),
                _MOST_ROUNDS,
                folds=[(np.flatnonzero(~f.is_hidden), np.flatnonzero(f.is_held)) for f in folds],
                feval=loss.mean,
                callbacks=[
                    lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=loss.least_gain)
                ],
            )
        return {"rounds": len(curves["valid loss-mean"]), **size}

    def fit(self, train: Samples, context: Context) -> Fit:
        lightgbm = _lightgbm()
        began, chosen = time.perf_counter(), dict(context.chosen or self.tune(train, context))
        loss, rounds = _Loss(train.targets.smoothed(self.options.label_smoothing)), chosen["rounds"]
        trees = [{"tree_structure": {"leaf_value": 0}}] * len(loss.bias)
        if _has_a_split(train):
            with context.progress.stage(context.title, rounds):
                trees = lightgbm.train(
                    self._settings(train, loss, chosen["rows"]),
                    _dataset(train),
                    rounds,
                    callbacks=[lambda _: context.progress.step()],
                ).dump_model()["tree_info"]
        model = _of_booster(trees, loss.bias, train)
        return Fit(model, one_round(train, rounds, rounds, began), chosen=chosen)

    @classmethod
    def load(cls, stored: Stored) -> Trees:
        return Trees.load(stored)

    def _settings(self, train: Samples, loss: "_Loss", rows: int) -> dict[str, Any]:
        """They follow the `rows` that were tuned on, so a fold's model is like the saved one."""
        is_small = rows < _FEW_ROWS
        return {
            "objective": loss.slopes,
            "num_class": len(loss.bias),
            "metric": "None",
            "learning_rate": 0.1 if is_small or rows > 100_000 else 0.06,
            "num_leaves": 31,
            "max_depth": 10,
            "min_data_in_leaf": int(np.clip(rows // 50, 1, 5)) if is_small else 20,
            "max_bin": 63 if is_small else 255,
            "min_data_in_bin": 1 if is_small else 3,
            "min_data_per_group": 10 if is_small else 100,
            # Among few columns, a tree that lacks some would miss their interactions.
            "feature_fraction": 0.6
            if prod(in_view(train, "codes").part.inputs.shape[1:]) >= 10
            else 1,
            "feature_pre_filter": False,
            "extra_trees": is_small,
            "lambda_l2": 1.0,
            "seed": self.options.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            # On few rows, threads wait for each other longer than they work. On macOS, LightGBM's
            # threads crash beside torch's own copy of OpenMP (pytorch/pytorch issue 191933).
            "num_threads": 1 if is_small or sys.platform == "darwin" else self.options.threads or 0,
            "verbosity": -1,
        }


class _Loss:
    """Weighted cross-entropy. LightGBM's label of a row is that row's position, by `as_labels`."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets.distributions().astype(np.float32)
        self._weights = targets.loss_weights
        self._of_data = dict[Any, tuple[Floats, Floats]]()
        log_shares = np.log(self._weights @ self._targets + 0.5)
        self.bias = (np.diff(log_shares) if targets.classes == 2 else log_shares).astype(np.float32)

    @property
    def least_gain(self) -> float:
        """Soft targets can be approached for ever, long after their own error is the larger one."""
        entropy = np.average(entr(self._targets).sum(axis=1), weights=self._weights)
        return 1e-4 + 0.02 * float(entropy)

    def slopes(self, scores: Floats, data: Any) -> tuple[Floats, Floats]:
        logits, targets, weights = self._of(scores, data)
        probs = expit(logits) if len(self.bias) == 1 else softmax(logits, axis=1)
        first, second = (probs - targets) * weights, probs * (1 - probs) * weights
        return first.reshape(scores.shape), second.reshape(scores.shape)

    def mean(self, scores: Floats, data: Any) -> tuple[str, float, bool]:
        logits, targets, weights = self._of(scores, data)
        if len(self.bias) == 1:
            losses = np.logaddexp(0, logits) - targets * logits
        else:
            losses = -targets * log_softmax(logits, axis=1)
        return "loss", float((losses * weights).sum() / max(weights.sum(), 1e-12)), False

    def _of(self, scores: Floats, data: Any) -> tuple[Floats, Floats, Floats]:
        """Two classes have one logit and one target."""
        if data not in self._of_data:
            rows = as_positions(data.get_label())
            self._of_data[data] = self._targets[rows, -len(self.bias) :], self._weights[rows, None]
        targets, weights = self._of_data[data]
        return scores.reshape(targets.shape) + self.bias, targets, weights


def as_labels(positions: Integers) -> Floats:
    """Labels are float32, which counts only to 2**24. So take the n-th float after 1.

    >>> as_positions(as_labels(np.array([0, 2**24 + 1, 200_000_000]))).tolist()
    [0, 16777217, 200000000]
    """
    return np.asarray(positions + _BITS_OF_ONE, np.int32).view(np.float32)


def as_positions(labels: Floats) -> Integers:
    return np.asarray(labels, np.float32).view(np.int32).astype(np.int64) - _BITS_OF_ONE


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        fix = "Run: brew install libomp" if sys.platform == "darwin" else "Install libgomp."
        cause = str(error).partition("\n")[0]
        raise InputError(f"LightGBM needs the system's OpenMP library ({cause}). {fix}") from error
    return lightgbm


def _rows(samples: Samples) -> Array:
    return gather(samples.part.inputs, samples.rows).reshape(len(samples), -1).astype(np.float32)


def _has_a_split(train: Samples) -> bool:
    """LightGBM fails if no column varies, and it takes numbers up to 1e-35 for zero."""
    inputs = in_view(train, "codes").part.inputs
    columns = (c[train.rows] for c in inputs.reshape(len(inputs), -1).T)
    return any(len(np.unique(np.where(np.abs(c) <= 1e-35, 0, c))) > 1 for c in columns)


def _dataset(train: Samples) -> Any:
    categories = list(range(train.part.encoder.code_columns))
    rows = _rows(in_view(train, "codes"))
    return _lightgbm().Dataset(
        rows, as_labels(np.arange(len(rows))), categorical_feature=categories
    )


def _of_booster(trees: list[dict[str, Any]], bias: Floats, train: Samples) -> Trees:
    nodes = [tree["tree_structure"] for tree in trees]
    children, levels_left = [], list[list[int]]()
    for index, node in enumerate(nodes):  # which grows meanwhile
        if "leaf_value" in node:
            children.append([index, index])
            continue
        children.append([len(nodes), len(nodes) + 1])
        nodes += [node["left_child"], node["right_child"]]
        if node["decision_type"] == "==":
            levels_left.append([*map(int, str(node.pop("threshold")).split("||"))])
            node["level_set"] = len(levels_left)
    levels = np.arange(max(map(max, levels_left), default=0) + 2)
    levels_right = [levels < 0, *(~np.isin(levels, left) for left in levels_left)]

    def column(key: str, absent: Any, dtype: Any) -> Array:
        return np.array([node.get(key, absent) for node in nodes], dtype)

    return Trees(
        train.part.inputs.shape[1:],
        roots=np.arange(len(trees), dtype=np.int32),
        feature=column("split_feature", 0, np.int32),
        threshold=at_most(column("threshold", 0, np.float64)),
        empty_goes_right=~column("default_left", True, bool),
        level_set=column("level_set", 0, np.int32),
        children=np.array(children, np.int32),
        values=column("leaf_value", 0, np.float32)[:, None],
        levels_right=np.array(levels_right),
        bias=bias,
        are_probabilities=np.array(False),
        **_statistics(train),
    )


class ExtraTrees(Learner):
    """Regression on the targets, which for hard labels splits as the Gini index does."""

    is_thread_safe = True

    def fit(self, train: Samples, context: Context) -> Fit:
        from sklearn.ensemble import ExtraTreesRegressor

        began, targets = time.perf_counter(), train.targets.smoothed(self.options.label_smoothing)
        forest = ExtraTreesRegressor(
            _FOREST_SIZE,
            max_features="sqrt",
            max_depth=MOST_DEPTH,
            min_samples_leaf=max(1, len(train) // _LEAVES_A_TREE),
            random_state=self.options.seed,
            n_jobs=1 if len(train) < _FEW_ROWS else self.options.threads or -1,
        )
        # scikit-learn looks for NaN by a sum in float32, which huge numbers overflow to no harm.
        with context.progress.stage(context.title), np.errstate(over="ignore", invalid="ignore"):
            forest.fit(_rows(train), targets.distributions(), targets.weights)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])

        def joined(name: str) -> Array:
            return np.concatenate([getattr(tree, name) for tree in trees])

        children = np.stack([joined("children_left"), joined("children_right")], axis=1)
        own, firsts = np.arange(roots[-1]), np.repeat(roots[:-1], np.diff(roots))
        model = Trees(
            train.part.inputs.shape[1:],
            roots=roots[:-1].astype(np.int32),
            feature=np.maximum(joined("feature"), 0).astype(np.int32),
            threshold=at_most(joined("threshold")),
            empty_goes_right=joined("missing_go_to_left") == 0,
            level_set=np.zeros(roots[-1], np.int32),
            children=np.where(children < 0, own[:, None], children + firsts[:, None]).astype(
                np.int32
            ),
            values=(joined("value")[:, :, 0] / len(trees)).astype(np.float32),
            levels_right=np.zeros((1, 1), bool),
            bias=np.full(targets.classes, _LEAST_PROBABILITY / targets.classes, np.float32),
            are_probabilities=np.array(True),
            **_statistics(train),
        )
        return Fit(model, one_round(train, len(trees), len(trees), began))

    @classmethod
    def load(cls, stored: Stored) -> Trees:
        return Trees.load(stored)


def _statistics(train: Samples) -> dict[str, Floats]:
    values = evenly_sampled(train)
    values = np.nan_to_num(values.reshape(-1, values.shape[-1]).astype(np.float64))
    return {
        "mean": values.mean(axis=0),
        "spread": np.where(values.std(axis=0) > 0, values.std(axis=0), 1),
    }
