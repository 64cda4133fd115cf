"""C-scores from the user's own training function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.calibration.predictions import predictions
from surefoot.data.splits import fold_numbers
from surefoot.errors import InputError
from surefoot.integrations.settings import checked_labels, whole_number
from surefoot.seeds import Stream, generator

FitAndPredict = Callable[[Integers, Integers], Any]


def cscores(
    labels: Any,
    *,
    logits: FitAndPredict | None = None,
    probs: FitAndPredict | None = None,
    folds: int = 4,
    repeats: int = 1,
    seed: int = 0,
) -> Floats:
    """Each sample's mean loss under models that did not train on it; higher is harder.

    The function takes two arrays of indices. It trains a new model on the first, and returns its
    predictions for the second. Give it as `logits` or as `probs`, according to what it returns.
    """
    labels = checked_labels(labels)
    folds, repeats = whole_number("folds", folds, 2), whole_number("repeats", repeats, 1)
    seed = whole_number("seed", seed, 0)
    kind, function = ("probs", probs) if logits is None else ("logits", logits)
    if not callable(function) or (logits is not None and probs is not None):
        raise InputError(
            "Give one function of (training indices, held-out indices): as `logits=` or as "
            "`probs=`, according to what it returns for the held-out samples."
        )
    if folds > len(labels):
        raise InputError(f"`folds={folds}` is more than the {len(labels)} samples. Lower it.")
    total = np.zeros(len(labels))
    for repeat in range(repeats):
        draw = generator(seed, Stream.FOLDS, repeat).random(len(labels))
        numbers = fold_numbers(labels, folds, draw)
        for fold in range(folds):
            is_held = numbers == fold
            returned = function(np.flatnonzero(~is_held), np.flatnonzero(is_held))
            try:
                total[is_held] += predictions(labels[is_held], **{kind: returned}).rows.nll
            except InputError as error:
                raise InputError(
                    f"The {kind} for the {is_held.sum():,} held-out samples of fold {fold + 1} "
                    f"cannot be used: {error}"
                ) from error
    return total / repeats
