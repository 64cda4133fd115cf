"""Which rows a run is tested on, and what the model that predicts each may learn from."""

from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array
from surefoot.data.rows import Rows
from surefoot.data.splits import (
    Fold,
    first_folds,
    forward_in_time,
    held_by,
    hiding,
    nothing_to_validate_on,
)
from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.recipe.options import Options
from surefoot.seeds import Stream, generator

FOLDS = 5


@dataclass(frozen=True)
class Validation:
    folds: list[Fold]
    own: Fold | None
    """The only fold, where the saved model itself is tested. None if the run is cross-fitted."""
    is_testable: Array
    """The rows that are held out if they are checked."""

    @property
    def is_held(self) -> Array:
        return held_by(self.folds)


def plan_validation(rows: Rows, options: Options, *, is_quick: bool) -> Validation:
    """A learner that `is_quick` is fitted again without each fold of the checks."""
    can_estimate, apart = rows.sources.checks.can_estimate, rows.validation
    if options.folds or (can_estimate and is_quick) or not rows.train:
        folds = rows.folds(options.folds or FOLDS, options.seed)
        folds = folds if rows.part.times is None else forward_in_time(folds, rows.part)
        if can_estimate:
            folds = [
                fold
                for fold in folds
                if fold.size and (rows.known_labels[~fold.is_hidden] >= 0).any()
            ]
        else:
            folds = first_folds(folds, rows.known_labels)
        if not folds:
            raise nothing_to_validate_on(rows.corpus)
        return Validation(folds, None, held_by(folds))
    if not can_estimate or rows.part.times is not None:
        return Validation([apart], apart, apart.is_held)
    # The model trains once, so half of the checks teach it and the other half test it.
    checks = rows.sources.checks
    share = max(0.5, 1.5 * FEWEST_RANDOM / checks.answered.random.sum())
    is_testable = generator(options.seed, Stream.EVIDENCE).random(len(rows)) < share
    is_testable = apart.is_held | (is_testable & rows.in_use & ~apart.is_hidden)
    is_listed = rows.is_dropped | np.isin(np.arange(len(rows)), checks.rows)
    fold = hiding(is_testable & is_listed, rows.part)
    fold = Fold(fold.is_held | apart.is_held, fold.is_hidden | apart.is_hidden)
    return Validation([fold], fold, is_testable)
