"""Samples that are unlike the training data: far from its rows, and hard for the model to place."""

import math
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature

NEIGHBOURS = 3
_CELL = 5
UNKNOWN_TERM = -2
"""Among positions in a vocabulary, a term that it lacks."""
FURTHEST = 10.0
"""A standardized value is cut off here, so that one wild cell cannot set the scale for all."""
_MOST_OTHERS = 5_000
"""`unlikeness` seeks neighbours among so many rows, so that time grows linearly."""
_CELLS_A_BLOCK = 1 << 18
_LEAST_ENTROPY_SPREAD = 0.1


@dataclass(frozen=True)
class Space:
    """Turns a model's inputs into points whose distances mean something."""

    start: int
    """The inputs before this one, along their last axis, are left out."""
    mean: Floats
    """Empty where the inputs are positions in a vocabulary, padded with -1."""
    scale: Floats
    """Of each input or term. Its sign is random."""
    width: int
    """Values whose positions differ by a multiple of this are added. Under random signs that
    roughly keeps distances (a count sketch)."""
    by_angle: bool
    vocabulary: int | None = None
    """The positions from this one on are shared by the terms that training seldom or never met."""

    def points(self, inputs: Array) -> Floats:
        rows, inputs = len(inputs), inputs[..., self.start :]
        if len(self.mean):
            values = (inputs.reshape(rows, -1).astype(np.float32) - self.mean) * self.scale
            points = values.clip(-FURTHEST, FURTHEST, out=values)[:, : self.width]
            for start in range(self.width, len(self.mean), self.width):
                points[:, : len(self.mean) - start] += values[:, start : start + self.width]
        else:
            terms = inputs.clip(0, len(self.scale) - 1)
            cells = np.arange(rows)[:, None] * self.width + terms % self.width
            weights = self.scale[terms] * (inputs >= 0)
            sums = np.bincount(cells.ravel(), weights.ravel(), rows * self.width)
            points = sums.reshape(rows, -1).astype(np.float32)
        if self.by_angle:
            points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
        return np.asarray(points)

    def unknown_shares(self, inputs: Array) -> Floats:
        """Of each text's terms. Its point cannot show the words that training never met."""
        if len(self.mean):
            return np.zeros(len(inputs))
        return np.asarray(
            self.is_unknown(inputs).sum(axis=1) / np.maximum((inputs != -1).sum(axis=1), 1)
        )

    def is_unknown(self, terms: Any) -> Any:
        return (terms == UNKNOWN_TERM) | (terms >= (self.vocabulary or 1 << 30))


@dataclass(frozen=True)
class Detector:
    """Scores a sample by its distance to the training data, plus its prediction's entropy.

    It reads the logits before any stage, so that no recalibration and no class mix moves a flag.
    """

    space: Space
    rows: Array
    """The means of small cells of training samples, as int8 in units of `step`."""
    step: float
    temperature: float = 1.0
    entropy_weight: float = 0.0
    held_out: Floats = field(default_factory=lambda: np.empty(0))
    """The scores of held-out rows."""

    @classmethod
    def around(cls, points: Floats, cells: Integers, space: Space) -> "Detector":
        """`cells` has a number for each point, as `cells_of` gives them."""
        cells = np.unique(cells, return_inverse=True)[1]
        members = sparse.csr_array((1 / np.bincount(cells)[cells], (cells, np.arange(len(cells)))))
        means = np.asarray(members @ points, np.float32)
        if space.by_angle:
            means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
        step = float(np.abs(means).max()) / 127 or 1.0
        return cls(space, np.round(means / step).astype(np.int8), step)

    def fitted(
        self,
        distances: Floats,
        held_out: Predictions,
        entropy_worth: float,
        is_skipped: Any = False,
    ) -> "Detector":
        """The entropy is scaled to vary `entropy_worth` times as much as the distances."""
        scaled = replace(self, temperature=Temperature.fit(held_out).temperature)
        # Where every held-out row is plain, a trace of doubt must not outweigh any distance.
        spread = max(float(scaled._entropy(held_out.logits()).std()), _LEAST_ENTROPY_SPREAD)
        weight = entropy_worth * (float(distances.std()) or 1.0) / spread
        scaled = replace(scaled, entropy_weight=weight)
        distances = np.where(is_skipped, 0, distances)
        return replace(scaled, held_out=scaled.scores(distances, held_out.logits()))

    def distances(self, inputs: Array) -> Floats:
        points, by_angle = self.space.points(inputs), self.space.by_angle
        found = _mean_distances(points, self.points.T, self.squares, NEIGHBOURS, by_angle, None)
        return found + self.space.unknown_shares(inputs)

    def scores(self, distances: Floats, logits: Floats) -> Floats:
        return distances + self.entropy_weight * self._entropy(logits)

    def columns(self, scores: Floats, false_alarms: float) -> dict[str, Array]:
        """`unfamiliarity` is the share of held-out rows that score lower: one less a p-value."""
        lower = np.searchsorted(self.sorted_scores, scores)
        return {
            "unfamiliar": scores > self.limit(false_alarms),
            "unfamiliarity": lower / (len(self.held_out) + 1),
        }

    def limit(self, false_alarms: float) -> float:
        """A new row like the held-out ones scores higher at most this often."""
        rank = math.ceil((1 - false_alarms) * (len(self.held_out) + 1) - 1e-9)
        return float(self.sorted_scores[rank - 1]) if rank <= len(self.held_out) else math.inf

    def marks(self, inputs: Array) -> Integers:
        """Equal for samples that are equal, as near as rounding can tell."""
        return marks_of(np.round(self.space.points(inputs) / self.step).clip(-127, 127))

    @cached_property
    def points(self) -> Floats:
        return self.rows * np.float32(self.step)

    @cached_property
    def squares(self) -> Floats:
        return _squares(self.points, self.space.by_angle)

    @cached_property
    def sorted_scores(self) -> Floats:
        return np.sort(self.held_out)

    def _entropy(self, logits: Floats) -> Floats:
        probs = softmax(logits.astype(np.float64) / self.temperature, axis=1)
        return np.asarray(entr(probs).sum(axis=1))


def marks_of(rounded: Array) -> Integers:
    return np.array([zlib.crc32(row.tobytes()) for row in rounded.astype(np.int8)], np.int64)


def cells_of(points: Floats) -> Integers:
    """Near points share a number. No cell's mean is a sample, since each has five points or more.

    A set is halved across its longest axis until the halves would be too small.
    """
    cells, open_, count = np.zeros(len(points), np.int64), [np.arange(len(points))], 0
    while open_:
        if len(rows := open_.pop()) < 2 * _CELL:
            cells[rows], count = count, count + 1
            continue
        centred = points[rows] - points[rows].mean(axis=0)
        along = centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()]
        for _ in range(2):
            along = centred @ (np.sign(along) @ centred)
        cut = np.clip(np.count_nonzero(along < 0), len(rows) // 8, len(rows) * 7 // 8)
        cut = np.clip(round(cut / _CELL) * _CELL, _CELL, len(rows) - _CELL)
        open_ += np.split(rows[along.argsort()], [cut])
    return cells


def unlikeness(points: Array | sparse.csr_array, *, by_angle: bool, neighbours: int = 10) -> Floats:
    """How unlike the others each row is: its mean distance to its nearest ones, over the median.

    `by_angle` suits terms and pretrained features, whose length says little.

    >>> unlikeness(np.array([[0.0], [1], [2], [12]]), by_angle=False, neighbours=1).tolist()
    [1.0, 1.0, 1.0, 10.0]
    """
    count = points.shape[0]
    if count < 2:
        return np.ones(count)
    rows: Any = points.astype(np.float32)
    if by_angle:
        rows = sparse.diags_array(1 / np.sqrt(_squares(rows, False) + 1e-24)) @ rows
    elif not sparse.issparse(rows):
        rows = rows - rows.mean(axis=0)
    others = np.unique(np.linspace(0, count - 1, min(count, _MOST_OTHERS)).astype(int))
    among, groups = rows[others], (np.arange(count), others)
    found = _mean_distances(rows, among.T, _squares(among, by_angle), neighbours, by_angle, groups)
    return np.asarray(found / (np.median(found) or found.mean() or 1))


def _squares(points: Any, by_angle: bool) -> Floats:
    """By angle, even an empty row has length 1, which puts it at right angles to all others."""
    return np.ones(points.shape[0], "f4") if by_angle else np.asarray((points * points).sum(axis=1))


def _mean_distances(
    points: Any,
    among: Any,
    squares: Floats,
    neighbours: int,
    by_angle: bool,
    groups: tuple[Integers, Integers] | None,
) -> Floats:
    """`among` is features × rows, with their squared lengths. Both sides are dense, or sparse."""
    nearest, size, found = min(neighbours, len(squares)), 1 + _CELLS_A_BLOCK // len(squares), []
    for start in range(0, points.shape[0], size):
        block = points[start : start + size]
        products = (-2 * block) @ among
        gaps = products if isinstance(products, np.ndarray) else products.toarray()
        gaps += squares
        if groups:
            gaps[groups[0][start : start + size, None] == groups[1]] = np.inf
        distances = np.sqrt(
            np.maximum(_least(gaps, nearest) + _squares(block, by_angle)[:, None], 0)
        )
        is_found = np.isfinite(distances)
        total = distances.sum(axis=1, where=is_found, dtype=np.float64)
        found.append(total / np.maximum(is_found.sum(axis=1), 1))
    return np.asarray(np.concatenate(found))


def _least(values: Floats, count: int) -> Floats:
    """Of each row, which is spoilt. For a few, this is several times as fast as a partition."""
    rows, found = np.arange(len(values)), []
    for _ in range(count):
        found.append(values[cells := (rows, values.argmin(axis=1))])
        values[cells] = np.inf
    return np.stack(found, axis=1)
