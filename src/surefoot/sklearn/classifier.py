"""Surefoot's training as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from surefoot.arrays import Array, Floats
from surefoot.calibration.result import Audit
from surefoot.data.readers.column_roles import names_a_code
from surefoot.data.readers.groups import fewest_groups
from surefoot.data.samples import Samples
from surefoot.decisions.class_mix import class_shares
from surefoot.decisions.options import DecisionOptions
from surefoot.errors import InputError, warn
from surefoot.files.frames import in_pandas
from surefoot.learners.learner import Context
from surefoot.progress import Progress
from surefoot.recipe.resolve import request
from surefoot.runs.encoder_choice import with_best_encoder
from surefoot.runs.job import prepare
from surefoot.runs.learning import learn
from surefoot.runs.upfront_scores import upfront_scores

_FLOATS = [np.float32, np.float64]
_NEED_A_RUN = (
    "val",
    "test",
    "label_file",
    "checked",
    "votes",
    "unlabelled",
    "record_scores",
    "classes",
)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`surefoot.train` as an estimator, for a Pipeline, `cross_val_score` or a grid search.

    It writes no run folder. `X` is an array of numbers, a DataFrame or a list of texts. Only a
    DataFrame may have missing numbers. One that is all numbers, with none missing, counts as an
    array. Any other is read as a table, where a column named `id` is no feature.

    Parameters
    ----------
    model, encoder, recalibrate, class_shares, threads
        The options of those names. None takes the default.
    random_state : int or RandomState
        The option `seed`, or a generator to draw it from.
    options : dict, optional
        Any other options, and `recipe`; but none that brings labels of its own, such as `val`.

    Attributes
    ----------
    classes_ : ndarray
        The class of each column of `predict_proba`.
    validation_ : Audit
        Of the held-out predictions that the recalibrator was fitted on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> scores = cross_val_score(Classifier("linear"), *load_wine(return_X_y=True), cv=2)
    >>> bool(scores.mean() > 0.9)
    True
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        encoder: str | None = None,
        recalibrate: str | None = None,
        class_shares: str | Mapping[Any, float] | None = None,
        threads: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.recalibrate = recalibrate
        self.class_shares = class_shares
        self.threads = threads
        self.random_state = random_state
        self.options = options

    def fit(self, X: Any, y: Any) -> Self:
        """Train and calibrate.

        Parameters
        ----------
        X, y
            The samples, and a label for each.

        Returns
        -------
        Classifier
        """
        if y is None:
            raise InputError("Classifier requires y to be passed, but the target y is None.")
        samples, y = self._samples(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(samples, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has one class. A classifier needs two at least.")
        asked = request(*self._recipe_and_options())
        job = with_best_encoder(prepare((samples, codes), asked), asked, Progress())
        with job.learner.machine() as machine:

            def context(train: Samples) -> Context:
                return Context(scores=upfront_scores(job, train, machine["device"], Progress()))

            learnt = learn(job, context, Progress())
        self._classifier = learnt.classifier
        self.validation_ = Audit.from_dict(learnt.figures["validation"])
        for note in (*job.notes, *learnt.notes):
            warn(note)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities.

        Parameters
        ----------
        X
            Samples like those fitted on.

        Returns
        -------
        ndarray
            Samples × classes, in the order of `classes_`.
        """
        check_is_fitted(self)
        return self._classifier.predict(self._samples(X, reset=False))

    def predict(self, X: Any) -> Array:
        """The likeliest class.

        Parameters
        ----------
        X
            Samples like those fitted on.

        Returns
        -------
        ndarray
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _samples(self, X: Any, reset: bool) -> Any:
        X = in_pandas(X)
        is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
        if is_flat and any(isinstance(text, str) for text in X):
            return ["" if pandas.isna(text) else str(text) for text in X]
        if reset:
            self._medians = self._medians_if_plain(X)
        if not hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, dtype=_FLOATS)
        if self._medians is None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows = validate_data(self, X, reset=reset, dtype=_FLOATS, ensure_all_finite="allow-nan")
        return np.where(np.isnan(rows), self._medians, rows)

    def _medians_if_plain(self, X: Any) -> Floats | None:
        """For an array, and a frame of numbers alone, which scikit-learn expects to act as one.

        They stand in for numbers that a later frame lacks, as they would in a table.
        """
        names_columns = any(name.endswith("_column") for name in self.options or ())
        columns = X.dtypes.items() if isinstance(X, pandas.DataFrame) else ()
        if names_columns or any(
            kind == "category" or fewest_groups(str(name)) or names_a_code(str(name))
            for name, kind in columns
        ):
            return None
        rows = np.asarray(X) if isinstance(X, pandas.DataFrame | np.ndarray) else np.empty(0)
        is_plain = rows.dtype.kind in "iuf" and rows.size and np.isfinite(rows).all()
        return np.median(rows, axis=0) if is_plain else None

    def _recipe_and_options(self) -> tuple[Any, dict[str, Any]]:
        own = self.get_params(deep=False)
        others, own["seed"] = dict(own.pop("options") or {}), own.pop("random_state")
        if isinstance(own["seed"], np.random.RandomState | np.random.Generator):
            own["seed"] = int.from_bytes(own["seed"].bytes(4))
        if twice := [name for name in others if own.get(name) is not None]:
            raise InputError(
                f"`{twice[0]}` is a parameter of Classifier. Give it there, not in options."
            )
        if unusable := [name for name in _NEED_A_RUN if others.get(name) is not None]:
            raise InputError(
                f"`{unusable[0]}` has no effect in Classifier, which learns from X and y alone and "
                "writes no run. Drop it, or use surefoot.train."
            )
        # The run knows classes by number.
        if (shares := own["class_shares"]) not in (None, "equal"):
            stated = DecisionOptions.parse({"class_shares": shares})["class_shares"]
            own["class_shares"] = dict(
                enumerate(class_shares(stated, list(map(str, self.classes_))))
            )
        return others.pop("recipe", None), {n: v for n, v in own.items() if v is not None} | others
