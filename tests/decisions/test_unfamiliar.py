import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from surefoot.decisions.unfamiliar import unlikeness


@pytest.mark.parametrize("kind", ["plain", "angle", "sparse"])
def test_unlikeness_is_the_distance_that_scikit_learn_finds(kind):
    points = np.random.default_rng(0).exponential(size=(200, 12))
    seen = {
        "plain": points,
        "angle": normalize(points - points.mean(axis=0)),
        "sparse": normalize(points),
    }[kind]
    distances = NearestNeighbors(n_neighbors=10).fit(seen).kneighbors()[0].mean(axis=1)
    given = sparse.csr_array(points) if kind == "sparse" else points
    found = unlikeness(given, by_angle=kind != "plain")
    assert found == pytest.approx(distances / np.median(distances), abs=1e-4)
