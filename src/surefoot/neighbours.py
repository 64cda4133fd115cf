"""Nearest neighbours, in time that grows about linearly with the data."""

from typing import Literal, NamedTuple

import numpy as np

from surefoot.arrays import Array, Floats, Integers

Metric = Literal["cosine", "euclidean"]

_MOST_FOR_EXACT = 10_000
"""Comparing a vector with so many others takes about as long as its part in an index."""
_CELLS_A_BLOCK = 1 << 22


class Neighbours(NamedTuple):
    """Each is points × neighbours, the nearest first."""

    rows: Integers
    distances: Floats
    """Euclidean, or one minus the cosine. A vector of zeros has a cosine of 0 with any other."""


def nearest(
    points: Array,
    references: Array | None = None,
    *,
    count: int,
    metric: Metric = "cosine",
    skipping: Integers | None = None,
) -> Neighbours:
    """For each point, the `count` nearest `references`, or as many as there are.

    `skipping` is each point's own row in `references`, or a number that is no row. Without
    `references`, points are sought among each other and skip themselves.

    The search is exact if either side has at most 10,000 rows. Beyond that it goes through an HNSW
    index, which misses a few neighbours. Equal inputs give equal results in both ways.
    """
    points = _prepared(points, metric)
    if references is None:
        references, skipping = points, np.arange(len(points))
    else:
        references = _prepared(references, metric)
    sought = min(count + (skipping is not None), len(references))
    is_small = min(len(points), len(references)) <= _MOST_FOR_EXACT
    rows = (_exact if is_small else _indexed)(points, references, sought, metric)
    distances = _distances(points, references, rows, metric)
    if skipping is not None:
        distances[rows == skipping[:, None]] = np.inf
    order = np.lexsort((rows, distances))[:, : sought - (skipping is not None)]
    return Neighbours(np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1))


def _prepared(vectors: Array, metric: Metric) -> Floats:
    vectors = np.asarray(vectors, np.float32)
    if metric == "euclidean":
        return vectors
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _exact(points: Floats, references: Floats, count: int, metric: Metric) -> Integers:
    # Far from the origin, float32 would lose the differences between products.
    centre = references.mean(axis=0) if metric == "euclidean" else None
    if centre is not None:
        references = references - centre
        half_squares = np.einsum("ij,ij->i", references, references) / 2
    rows = np.empty((len(points), count), np.int64)
    for block in _blocks(len(points), len(references)):
        if centre is None:
            farness = -points[block] @ references.T
        else:
            farness = half_squares - (points[block] - centre) @ references.T
        rows[block] = np.argpartition(farness, count - 1, axis=1)[:, :count]
    return rows


def _indexed(points: Floats, references: Floats, count: int, metric: Metric) -> Integers:
    from usearch.index import Index

    index = Index(
        ndim=references.shape[1],
        metric="ip" if metric == "cosine" else "l2sq",
        dtype="f16" if metric == "cosine" else "f32",
        expansion_add=64,
        expansion_search=max(64, 2 * count),
    )
    # With more threads, the graph would depend on their timing.
    index.add(np.arange(len(references)), np.ascontiguousarray(references), threads=1)
    matches = index.search(np.ascontiguousarray(points), count, threads=1)
    rows = matches.keys.astype(np.int64)
    # Many equal vectors can form an island in the graph.
    if len(stranded := np.flatnonzero(matches.counts < count)):  # type: ignore[union-attr]
        rows[stranded] = _exact(points[stranded], references, count, metric)
    return rows


def _distances(points: Floats, references: Floats, rows: Integers, metric: Metric) -> Floats:
    distances = np.empty(rows.shape, np.float32)
    for block in _blocks(len(points), rows.shape[1] * points.shape[1]):
        found = references[rows[block]]
        if metric == "cosine":
            distances[block] = np.maximum(1 - np.einsum("ijk,ik->ij", found, points[block]), 0)
        else:
            distances[block] = np.linalg.norm(found - points[block, None], axis=2)
    return distances


def _blocks(rows: int, width: int) -> list[slice]:
    size = max(16, _CELLS_A_BLOCK // max(1, width))
    return [slice(start, start + size) for start in range(0, rows, size)]
