"""What is known of every sample before any check, in the form that the label model takes."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.targets import or_else
from surefoot.labels.votes import Votes

# Where the kernels' weights start, and are drawn back to: shares of a one-hot answer's variance.
_CONSTANT, _SAME_LABEL, _NEAR_LOGITS, _UNEXPLAINED = 0.1, 0.03, 0.05, 0.5
_ALIGNED_DENSE, _NEAR_DENSE, _ALIGNED_SPARSE, _WITHIN_A_LABEL = 0.1, 0.2, 0.2, 0.1
_SAME_VOTES, _AS_CONFIDENT = 0.05, 0.02
_MOST_SOURCES = 24
"""So many of the busiest sources have a share of their own in the mean."""


class Clues:
    """
    Parameters
    ----------
    given
        Samples × classes: the given label as a distribution, or zeros where there is none.
    log_probs
        Samples × classes, from models that did not train on the sample.
    features
        Dense or sparse matrices with a row a sample. There may be none.
    votes
        What each source said, and how sure it was.
    """

    def __init__(
        self,
        given: Floats,
        log_probs: Floats,
        features: Sequence[Any] = (),
        votes: Votes | None = None,
    ) -> None:
        self.probs = softmax(log_probs, axis=1)
        self.given = or_else(given, self.probs)
        self.classes = given.shape[1]
        self._features, self._votes = features, votes
        logits = np.maximum(log_probs, -20.0)
        self._logits = _standardized(logits - logits.mean(axis=1, keepdims=True))

    def __len__(self) -> int:
        return len(self.given)

    def kernels(self, rows: Integers, others: Integers) -> Iterator[tuple[float, Floats]]:
        """Each way of being alike: its usual weight, and a matrix of `rows` × `others`."""
        same_label, of_features = self.given[rows] @ self.given[others].T, []
        yield _CONSTANT, np.ones((len(rows), len(others)))
        yield _SAME_LABEL, same_label
        yield _NEAR_LOGITS, _aligned_and_near(self._logits[rows], self._logits[others])[1]
        for block in self._blocks:
            if not isinstance(block, np.ndarray):
                aligned = (block[rows] @ block[others].T).toarray()
                yield _ALIGNED_SPARSE, aligned
            else:
                aligned, near = _aligned_and_near(block[rows], block[others])
                yield from ((_ALIGNED_DENSE, aligned), (_NEAR_DENSE, near))
            of_features.append(aligned)
        if of_features:
            # A source that takes one class for another does so on samples that are alike.
            yield _WITHIN_A_LABEL, same_label * sum(of_features) / len(of_features)
        if (cast := self._cast) is not None:
            yield _SAME_VOTES, (cast[rows] @ cast[others].T).toarray()
        if (stated := self._stated) is not None:
            yield _AS_CONFIDENT, stated[rows] @ stated[others].T

    def kernel(self, weights: Floats, rows: Integers, others: Integers) -> Floats:
        parts = zip(weights[:-1], self.kernels(rows, others), strict=True)
        return np.asarray(sum(weight * part for weight, (_, part) in parts))

    @property
    def usual_weights(self) -> Floats:
        """One for each of `kernels`, and last the variance that none explains."""
        weights = [weight for weight, _ in self.kernels(np.arange(1), np.arange(1))]
        return np.asarray(np.divide([*weights, _UNEXPLAINED], self.classes))

    def guesses(self, rows: Integers) -> Floats:
        """Rows × classes × guesses, centred: the cross-prediction, the given label, the stated
        confidence, and each of the busiest sources' votes. The label model's mean mixes them.
        """
        found = [self.probs[rows], self.given[rows]]
        if (stated := self._stated) is not None:
            found.append(stated[rows])
        found += [own[rows].toarray() for own in self._by_source]
        stacked = np.stack(found, axis=2)
        return np.asarray(stacked - stacked.mean(axis=1, keepdims=True))

    @cached_property
    def _blocks(self) -> list[Any]:
        return [*map(_standardized, self._features)]

    @cached_property
    def _cast(self) -> Any:
        """Samples × each source's classes, where there are several sources."""
        if not (votes := self._votes) or not np.ptp(votes.annotators):
            return None
        cells = votes.annotators * self.classes + votes.labels
        shape = len(self), (int(votes.annotators.max()) + 1) * self.classes
        return _standardized(sparse.csr_array((np.ones(len(votes)), (votes.rows, cells)), shape))

    @cached_property
    def _by_source(self) -> list[Any]:
        if self._cast is None or not self._votes:
            return []
        busiest = np.argsort(-np.bincount(self._votes.annotators), kind="stable")[:_MOST_SOURCES]
        return [self._cast[:, s * self.classes : (s + 1) * self.classes].sign() for s in busiest]

    @cached_property
    def _stated(self) -> Floats | None:
        """Samples × classes: how much surer than usual its sources were of that class.

        A language model's confidence says little by itself, and more within a class that it names.
        """
        if not self._votes or self._votes.confidence is None:
            return None
        votes = self._votes.take(np.isfinite(self._votes.confidence))
        assert votes.confidence is not None
        cells = np.unique(votes.annotators * self.classes + votes.labels, return_inverse=True)[1]
        keys, sizes = 2 * cells + votes.confidence, np.bincount(cells)
        ranks = sum(np.searchsorted(np.sort(keys), keys, side) for side in ("left", "right")) / 2
        shares = (ranks - (sizes.cumsum() - sizes)[cells]) / sizes[cells]
        stated = np.zeros((len(self), self.classes))
        np.add.at(stated, (votes.rows, votes.labels), shares - 0.5)
        return np.asarray(_standardized(stated)) if stated.any() else None


def _standardized(block: Any) -> Any:
    """Rows of length 1 on average, and centred unless that would fill a sparse matrix."""
    if not isinstance(block, np.ndarray):
        block = block.tocsr().astype(np.float32)
        squares = float(block.data @ block.data)
    else:
        block = np.asarray(block - block.mean(axis=0), np.float32)
        squares = float(np.einsum("ij,ij->i", block, block).sum())
    return block * np.float32(math.sqrt(block.shape[0] / squares) if squares else 0)


def _aligned_and_near(left: Array, right: Array) -> tuple[Floats, Floats]:
    """The linear kernel and the Gaussian one."""
    left, right = left.astype(np.float64), right.astype(np.float64)
    products = left @ right.T
    distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products
    return products, np.exp(-distances)
