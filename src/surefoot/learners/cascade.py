"""For text, terms answer first. Only the rows that they are unsure of go through the encoder."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import pick
from surefoot.features.terms import PADDING

_MOST_MISTAKES, _MOST_NLL = 0.001, 0.012
"""What the cascade may add to the whole blend's, a row, as that blend itself expects."""
_FEWEST_ROWS, _LEAST_SAVED = 500, 0.2
_USUAL_TEXTS = 0.98


@dataclass(frozen=True)
class Cascade:
    factor: float
    """Of the terms' logits, where they answer alone."""
    least_confidence: float
    most_rare: float
    """The share of a text's terms that may be rare. An off-topic text has more, however sure."""
    common_terms: int
    encoded: float
    """The share of the held-out rows that needed the encoder."""

    @classmethod
    def fit(
        cls, terms: Array, common_terms: int, of_terms: Floats, factor: float, of_all: Floats
    ) -> "Cascade | None":
        """On held-out texts and their logits. It reads no label, so those can still test it."""
        rare = _rare_shares(terms, common_terms)
        most_rare = float(np.quantile(rare, _USUAL_TEXTS))
        alone, whole = log_softmax(factor * of_terms, axis=1), log_softmax(of_all, axis=1)
        order = np.argsort(-alone.max(axis=1))
        order, probs = order[rare[order] <= most_rare], np.exp(whole)
        mistakes = probs.max(axis=1) - pick(probs, alone.argmax(axis=1))
        nll = (probs * (whole - alone)).sum(axis=1)
        saved = min(
            np.count_nonzero(loss[order].cumsum() <= most * len(terms))
            for loss, most in ((mistakes, _MOST_MISTAKES), (nll, _MOST_NLL))
        )
        if len(terms) < _FEWEST_ROWS or saved < _LEAST_SAVED * len(terms):
            return None
        least = float(np.exp(alone[order[saved - 1]].max()))
        return cls(factor, least, most_rare, common_terms, 1 - saved / len(terms))

    def is_sure(self, terms: Array, logits: Floats) -> Array:
        confidence = softmax(self.factor * logits, axis=1).max(axis=1)
        is_usual = _rare_shares(terms, self.common_terms) <= self.most_rare + 1e-6
        return np.asarray((confidence >= self.least_confidence) & is_usual)

    def is_sure_in_torch(self, terms: Any, logits: Any) -> Any:
        confidence = (self.factor * logits).softmax(dim=1).amax(dim=1)
        is_term, is_common = terms != PADDING, (terms >= 0) & (terms < self.common_terms)
        rare = 1 - is_common.float().sum(dim=1) / is_term.float().sum(dim=1).clamp_min(1)
        return (confidence >= self.least_confidence) & (rare <= self.most_rare + 1e-6)


def _rare_shares(terms: Array, common_terms: int) -> Floats:
    is_term, is_common = terms != PADDING, (terms >= 0) & (terms < common_terms)
    return np.asarray(1 - is_common.sum(axis=1) / np.maximum(is_term.sum(axis=1), 1))
