"""The options of `surefoot score`: those that can change a held-out prediction."""

from collections.abc import Mapping
from typing import Any

from surefoot.errors import InputError
from surefoot.recipe.options import DATA, MACHINE, MODEL, Options, checked, in_group
from surefoot.recipe.resolve import Request, request

_OF_FOLDS = ("cscore_folds", "cscore_repeats")
_INSTEAD = {"rounds": "epochs", "cscore_epochs": "epochs", "cscore_model": "model"}

SCORE_OPTIONS = [
    *(name for name in in_group(DATA, MODEL) if name not in ("test", "rounds")),
    *_OF_FOLDS,
    *in_group(MACHINE),
]


def score_request(options: Mapping[str, Any]) -> Request:
    """Standard training with these options. Check all that can be checked without the data."""
    if "recipe" in options:
        raise InputError("`recipe` has no effect on scoring, which trains on all data. Drop it.")
    given = checked(options)
    refused = [
        f"`{name}` has no effect on scoring. "
        + (f"Use `{_INSTEAD[name]}`." if name in _INSTEAD else "Drop it.")
        for name in given
        if name not in SCORE_OPTIONS
    ]
    if "val_fraction" in given and not (given.get("label_noise") or given.get("train_size")):
        refused.append(
            "`val_fraction` has no effect on scoring, which treats training and validation "
            "samples alike. Drop it."
        )
    if refused:
        raise InputError("\n".join(refused))
    return request("standard", {n: value for n, value in options.items() if n not in _OF_FOLDS})


def fold_options(resolved: Options, options: Mapping[str, Any]) -> Options:
    """The resolved options, with the budget of each fold."""
    epochs = resolved.epochs
    if epochs and options.get("epochs") is None and resolved.augment == "none":
        # Without augmentation, the second half of a run goes into learning wrong labels by heart.
        epochs /= 2
    of_folds = checked({name: options[name] for name in _OF_FOLDS if name in options})
    return resolved.model_copy(update={**of_folds, "cscore_epochs": epochs})
