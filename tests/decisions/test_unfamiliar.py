import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from surefoot.decisions.unfamiliar import Detector, Space, unlikeness


@pytest.mark.parametrize("kind", ["plain", "angle", "sparse"])
def test_unlikeness_is_the_distance_that_scikit_learn_finds(kind):
    points = np.random.default_rng(0).exponential(size=(200, 12))
    seen = points if kind == "plain" else normalize(points)
    distances = NearestNeighbors(n_neighbors=10).fit(seen).kneighbors()[0].mean(axis=1)
    given = sparse.csr_array(points) if kind == "sparse" else points
    found = unlikeness(given, by_angle=kind != "plain")
    assert found == pytest.approx(distances / np.median(distances), abs=1e-4)


def test_rows_that_lack_the_topic_of_all_others_are_the_most_unlike():
    points = np.random.default_rng(0).normal(size=(300, 100))
    points[3:, 0] += 10
    assert set(unlikeness(points, by_angle=True).argsort()[-3:]) == {0, 1, 2}


def test_a_sketch_roughly_keeps_distances():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(40, 3000)) + random.normal(size=(40, 1))
    space = Space(0, np.zeros(3000), random.choice([-1.0, 1], 3000), 256, by_angle=False)
    assert pdist(space.points(inputs)) == pytest.approx(pdist(inputs), rel=0.25)


@pytest.mark.parametrize(("held_out", "rate", "expected"), [(19, 0.05, 0.05), (50, 0.1, 5 / 51)])
def test_rows_like_the_held_out_ones_are_flagged_at_the_stated_rate(held_out, rate, expected):
    random, flagged = np.random.default_rng(0), []
    for scores in random.normal(size=(2000, held_out + 50)):
        columns = Detector(None, None, 1, held_out=scores[:held_out]).columns(
            scores[held_out:], rate
        )
        assert (columns["unfamiliar"] == (columns["unfamiliarity"] >= 1 - rate - 1e-9)).all()
        flagged.append(columns["unfamiliar"].mean())
    assert np.mean(flagged) == pytest.approx(expected, abs=0.004)
