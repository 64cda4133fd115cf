"""Correcting probabilities for classes that are more or less common in use than in training."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import chdtri

from surefoot.arrays import Floats
from surefoot.calibration.odds import log_softmax
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.errors import InputError, listing, suggest

_ROUNDING = 0.025
_PRIOR_ROWS = 0.5
"""A class, in the old mix. They keep a class that one batch lacks from becoming impossible."""
_FALSE_SHIFTS = 0.01


@dataclass(frozen=True)
class ClassMix(Stage):
    """Bayes' rule: each probability is multiplied by its class's share in use over that before."""

    method: ClassVar[str] = "class-mix"
    shares: list[float]
    shares_before: list[float]

    @classmethod
    def toward(cls, shares: Sequence[float], fitted_on: Predictions) -> "ClassMix":
        """The shares before are the mean probabilities, which is the mix that the model assumes."""
        before = np.maximum(fitted_on.probs().mean(axis=0), 1e-9)
        return cls(list(shares), before.tolist())

    def apply(self, logits: Floats) -> Floats:
        return np.asarray(log_softmax(logits.astype(np.float64)) + self._log_factors)

    def apply_in_torch(self, logits: Any) -> Any:
        return logits + logits.new_tensor(self._log_factors.tolist())

    @property
    def _log_factors(self) -> Floats:
        return np.asarray(np.log(np.maximum(self.shares, 1e-30) / self.shares_before))


def estimate_shares(probs: Floats, before: Floats, repeats: Floats | float = 1.0) -> Floats:
    """The class shares that make a batch likeliest, by EM (Saerens, Latinne and Decaestecker).

    `before` are the shares that the calibrated probabilities assume. Each row counts `repeats`
    times.
    """
    ratios, prior, shares = probs / before, _PRIOR_ROWS * len(before) * before, before
    for _ in range(1000):
        rows = shares * ((repeats / (ratios @ shares)) @ ratios) + prior
        last, shares = shares, rows / rows.sum()
        if np.abs(shares - last).max() < 1e-7:
            break
    return shares


def changed_mix(probs: Floats, before: Floats, rows_before: float) -> ClassMix | None:
    """The correction for a batch, unless chance explains its shares: a likelihood-ratio test.

    `before` is itself a mean of `rows_before` rows, whose noise adds to the batch's.
    """
    before = np.maximum(before, 1e-9)
    shares = estimate_shares(probs, before)
    gain = 2 * np.log(probs @ (shares / before)).sum() / (1 + len(probs) / rows_before)
    if gain < chdtri(len(before) - 1, _FALSE_SHIFTS):
        return None
    return ClassMix(shares.tolist(), before.tolist())


def class_shares(stated: str, classes: Sequence[str]) -> list[float]:
    """From "equal", or "spam=0.02,ham=0.98", or that as JSON. One class may be left to the rest."""
    if stated == "equal":
        return [1 / len(classes)] * len(classes)
    try:
        pairs = (entry.rpartition("=")[::2] for entry in stated.split(","))
        entries = list(json.loads(stated).items() if stated.startswith("{") else pairs)
        given = {name.strip(): _share(str(share)) for name, share in entries}
    except ValueError:
        given, entries = {}, [("", "")]
    if (
        len(given) != len(entries)
        or "" in given
        or not all(0 <= s < math.inf for s in given.values())
    ):
        raise InputError(
            f"`class_shares={stated}` cannot be read. Give equal, or each class once with its "
            f"share, as in {classes[0]}=0.05."
        )
    for name in given.keys() - set(classes):
        raise InputError(f"`class_shares`: there is no class {name!r}. {suggest(name, classes)}")
    left, total = [name for name in classes if name not in given], sum(given.values())
    if len(left) == 1 and total < 1:
        given[left[0]], total = 1 - total, 1.0
    elif left or not total:
        raise InputError(
            f"`class_shares` leaves open the share of {listing(left or classes)}. Name every "
            "class; or all but one, with shares that sum to less than 1."
        )
    elif (
        any(str(share).strip().endswith("%") for _, share in entries) and abs(total - 1) > _ROUNDING
    ):
        raise InputError(f"`class_shares` sum to {total:.0%}. Make that 100%.")
    return [given[name] / total for name in classes]


def _share(text: str) -> float:
    text = text.strip()
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
