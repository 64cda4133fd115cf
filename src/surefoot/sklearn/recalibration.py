"""A wrapper that recalibrates any scikit-learn classifier, and scorers of calibration."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, check_cv, cross_val_predict
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from surefoot import metrics
from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.classes import class_names, positive_index
from surefoot.calibration.recalibrators import METHODS
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.files.calibrator_files import fit_recalibrator

_OF_THE_TOP_CLASS = (
    *("ece", "adaptive_ece", "smooth_ece", "classwise_ece", "mce", "ks", "cece", "nll", "brier"),
)
_OF_AN_EVENT = ("event_ece", "event_brier")


class Recalibrated(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose probabilities are recalibrated on rows that it did not train on.

    One recalibrator is fitted on cross-validated predictions, and the estimator on all rows.

    Parameters
    ----------
    estimator : classifier
        With `predict_proba` or `decision_function`. One in a `FrozenEstimator` is not trained
        again, and all the rows given to `fit` serve the recalibrator.
    method : {"auto", "temperature", "vector", "platt", "isotonic", "noise-aware"}
        "auto" is Platt scaling for two classes, and temperature scaling for more.
    cv : int, splitter or iterable
        The folds, which must hold out each row once. A number gives stratified ones, which keep
        each of `groups` whole.
    n_jobs : int, optional
        How many folds to train at a time.

    Attributes
    ----------
    estimator_ : classifier
        Fitted on all rows.
    recalibrator_ : Calibrator
        As from `surefoot.fit_recalibrator`.
    classes_ : numpy.ndarray
        In the order of the probabilities' columns.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = load_wine(return_X_y=True)
    >>> Recalibrated(GaussianNB()).fit(x, y).predict_proba(x[:2]).shape
    (2, 3)
    """

    def __init__(
        self, estimator: Any, *, method: str = "auto", cv: Any = 5, n_jobs: int | None = None
    ) -> None:
        self.estimator, self.method, self.cv, self.n_jobs = estimator, method, cv, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the estimator, and fit the recalibrator.

        Parameters
        ----------
        X, y : array-like
            As the estimator takes them.
        sample_weight : array-like, optional
            For the recalibrator, and for the estimator if its `fit` has this parameter.
        groups : array-like, optional
            Rows that share one, such as a patient's visits, stay in one fold.

        Returns
        -------
        Recalibrated
        """
        if self.method not in (methods := ("auto", *METHODS)):
            raise InputError(
                f"There is no recalibrator {self.method!r}. {suggest(self.method, methods)}"
            )
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        is_frozen, weighted = isinstance(self.estimator, FrozenEstimator), {}
        if sample_weight is not None and has_fit_parameter(self.estimator, "sample_weight"):
            weighted["sample_weight"] = np.asarray(sample_weight)
        elif sample_weight is not None and not is_frozen:
            warn(
                f"{type(self.estimator).__name__}.fit has no sample_weight, so it trains without "
                "the weights, and only the recalibrator has them."
            )
        self.estimator_ = clone(self.estimator).fit(X, y, **weighted)
        self.classes_ = self.estimator_.classes_
        if len(self.classes_) < 2:
            raise InputError("The labels have one class, and there must be two or more.")
        response, kind = _response(self.estimator_)
        if is_frozen:
            held_out = getattr(self.estimator_, response)(X)
        else:
            by_group = groups is not None and isinstance(self.cv, int)
            folds = (
                StratifiedGroupKFold(self.cv) if by_group else check_cv(self.cv, y, classifier=True)
            )
            held_out = cross_val_predict(
                self.estimator,
                X,
                y,
                groups=groups,
                cv=folds,
                n_jobs=self.n_jobs,
                params=weighted,
                method=response,
            )
        fitted = fit_recalibrator(
            _positions(y, self.classes_),
            **{kind: held_out},
            method=self.method,
            weights=sample_weight,
        )
        self.recalibrator_ = replace(fitted, classes=class_names(self.classes_))
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The recalibrated probabilities.

        Parameters
        ----------
        X : array-like
            As the estimator takes it.

        Returns
        -------
        ndarray
            Samples × `classes_`.
        """
        check_is_fitted(self)
        response, kind = _response(self.estimator_)
        probs = self.recalibrator_.apply(**{kind: getattr(self.estimator_, response)(X)})
        return np.column_stack([1 - probs, probs]) if probs.ndim == 1 else probs

    def predict(self, X: Any) -> Array:
        """The class that is most probable after recalibration.

        Parameters
        ----------
        X : array-like
            As the estimator takes it.

        Returns
        -------
        ndarray
            One of `classes_` for each sample.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


@dataclass(frozen=True)
class Scorer:
    metric: str
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        options, classes = dict(self.options), estimator.classes_
        if self.metric in _OF_AN_EVENT:
            options["positive"] = positive_index(class_names(classes), options.get("positive"))
        labels, probs = _positions(y, classes), np.asarray(estimator.predict_proba(X))
        return -float(getattr(metrics, self.metric)(labels, probs=probs, **options))


def scorer(metric: str, *, bins: int | None = None, positive: Any = None) -> Scorer:
    """A `scoring` for `cross_val_score` or a search: the metric negated, so that higher is better.

    Parameters
    ----------
    metric : str
        An error in `surefoot.metrics`, such as "ece", "smooth_ece" or, of two classes, "event_ece".
    bins : int, optional
        For a metric that has bins.
    positive : optional
        For an event's metric, its class. By default the one called 1, true or yes, else the second.

    Returns
    -------
    callable
        Of an estimator, samples and labels.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.naive_bayes import GaussianNB
    >>> cross_val_score(GaussianNB(), *load_wine(return_X_y=True), scoring=scorer("ece")).shape
    (5,)
    """
    if metric not in (known := (*_OF_THE_TOP_CLASS, *_OF_AN_EVENT)):
        raise InputError(f"There is no scorer {metric!r}. {suggest(metric, known)}")
    options = {k: v for k, v in (("bins", bins), ("positive", positive)) if v is not None}
    for name in options.keys() - getattr(metrics, metric).__kwdefaults__.keys():
        raise InputError(f"`{name}` has no effect on {metric}. Drop it.")
    return Scorer(metric, options)


def _response(estimator: Any) -> tuple[str, str]:
    """The method to call, and whether it gives `probs` or `logits`."""
    for response, kind in (("predict_proba", "probs"), ("decision_function", "logits")):
        if hasattr(estimator, response):
            return response, kind
    raise InputError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, so there is "
        "nothing to recalibrate. Give a classifier that has one."
    )


def _positions(y: Any, classes: Array) -> Integers:
    position = {name: index for index, name in enumerate(np.asarray(classes).tolist())}
    labels = column_or_1d(y).tolist()
    if unknown := set(labels) - position.keys():
        raise InputError(
            f"The estimator was not trained on the classes {listing(sorted(unknown))}. Use "
            "stratified folds, or leave those rows out."
        )
    return np.array([position[label] for label in labels])
