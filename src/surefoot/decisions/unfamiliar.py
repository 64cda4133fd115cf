"""Samples that are unlike the training data."""

import numpy as np
from scipy import sparse

from surefoot.arrays import Array, Floats

_MOST_OTHERS = 5_000
"""Neighbours are sought among so many rows, so that time grows linearly."""
_CELLS_A_BLOCK = 1 << 22


def unlikeness(points: Array | sparse.csr_array, *, by_angle: bool, neighbours: int = 10) -> Floats:
    """How unlike the others each row is: its mean distance to its nearest ones, over the median.

    `by_angle` suits terms and pretrained features, whose length says little.

    >>> unlikeness(np.array([[0.0], [1], [2], [12]]), by_angle=False, neighbours=1).tolist()
    [1.0, 1.0, 1.0, 10.0]
    """
    count = points.shape[0]
    if count < 2:
        return np.ones(count)
    points = points.astype(np.float32)
    if isinstance(points, np.ndarray):
        points = points - points.mean(axis=0)
    squares = np.asarray((points * points).sum(axis=1))
    if by_angle:
        points = sparse.diags_array(1 / np.sqrt(squares + 1e-24)) @ points
        squares = np.ones(count, np.float32)  # an empty row is at right angles to all
    others = np.unique(np.linspace(0, count - 1, min(count, _MOST_OTHERS)).astype(int))
    among, nearest, distances = points[others].T, min(neighbours, len(others) - 1), []
    for rows in np.array_split(np.arange(count), 1 + count * len(others) // _CELLS_A_BLOCK):
        products = points[rows] @ among
        gaps = squares[others] - 2 * (products.toarray() if sparse.issparse(products) else products)
        gaps[rows[:, None] == others] = np.inf
        closest = np.partition(gaps, nearest - 1, axis=1)[:, :nearest] + squares[rows, None]
        distances.append(np.sqrt(np.maximum(closest, 0)).mean(axis=1, dtype=np.float64))
    found = np.concatenate(distances)
    return np.asarray(found / (np.median(found) or found.mean() or 1))
