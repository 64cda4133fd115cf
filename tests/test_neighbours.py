"""Both searches against scikit-learn's."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from surefoot import neighbours
from surefoot.neighbours import nearest


@pytest.fixture(params=["exact", "indexed"])
def recall(request, monkeypatch):
    if request.param == "indexed":
        monkeypatch.setattr(neighbours, "_MOST_FOR_EXACT", 10)
    return 0.999 if request.param == "exact" else 0.98


def clusters(rows, seed):
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(20, 24))
    return centres[random.integers(20, size=rows)] + 0.5 * random.normal(size=(rows, 24))


@pytest.mark.parametrize(
    ("metric", "offset"), [("cosine", 0), ("euclidean", 0), ("euclidean", 1e3)]
)
@pytest.mark.parametrize("among_themselves", [True, False])
def test_neighbours_are_those_of_scikit_learn(recall, metric, offset, among_themselves):
    references = clusters(1500, 1) + offset
    points = None if among_themselves else clusters(300, 2) + offset
    distances, rows = NearestNeighbors(metric=metric).fit(references).kneighbors(points, 7)
    arrays = [references] if among_themselves else [points, references]
    found, again = (nearest(*arrays, count=7, metric=metric) for _ in range(2))
    assert (found.rows == rows).mean() > recall
    assert np.allclose(
        found.distances[found.rows == rows], distances[found.rows == rows], atol=1e-3
    )
    assert np.array_equal(found.rows, again.rows)


def test_equal_vectors_are_each_others_neighbours_and_never_their_own(recall):
    kinds = np.arange(900) % 3
    found = nearest(np.eye(3)[kinds], count=40)
    assert (kinds[found.rows] == kinds[:, None]).mean() > recall
    assert (found.rows != np.arange(900)[:, None]).all()
    assert all(len(set(row)) == 40 for row in found.rows.tolist())


def test_there_are_no_more_neighbours_than_references():
    line = np.array([[0.0], [1.0], [3.0]])
    assert nearest(line, count=5, metric="euclidean").rows.tolist() == [[1, 2], [0, 2], [1, 0]]
    assert nearest(line[:1], count=5).rows.shape == (1, 0)
    assert nearest(line[:0], line, count=5).rows.shape == (0, 3)
    skipping = np.array([0, -1])
    found = nearest(line[:2], line, count=1, metric="euclidean", skipping=skipping)
    assert found.rows.tolist() == [[1], [1]]
