import numpy as np
import pytest
from scipy.stats import binomtest

from surefoot.decisions.abstention import highest_target, lowest_threshold


@pytest.mark.parametrize(
    ("n", "target", "fewest_found"), [(1000, 0.9, 90), (3000, 0.9, 100), (30_000, 0.97, 100)]
)
def test_the_target_holds_on_the_population_and_the_threshold_is_not_timid(n, target, fewest_found):
    """Confidence is uniform on [0.5, 1] and calibrated, so above t the accuracy is (1 + t) / 2."""
    random, accuracies = np.random.default_rng(0), []
    for _ in range(100):
        confidence = random.uniform(0.5, 1, n)
        found = lowest_threshold(confidence, random.random(n) < confidence, target)
        accuracies += [(1 + found.confidence) / 2] if found else []
    assert len(accuracies) >= fewest_found
    assert (np.array(accuracies) < target).sum() <= 5
    assert np.median(accuracies) < target + (1 - target) / 2


def test_the_bound_is_clopper_pearsons_and_ties_stay_together():
    confidence = np.repeat([0.9, 0.6], [400, 100])
    correct = np.concatenate([np.arange(400) >= 8, np.arange(100) < 40])
    found = lowest_threshold(confidence, correct, 0.95)
    assert (found.confidence, found.coverage, found.accuracy) == (0.9, 0.8, 0.98)
    interval = binomtest(392, 400, alternative="greater").proportion_ci(0.99)
    assert found.lower_bound == pytest.approx(interval.low)
    assert highest_target(confidence, correct) == 0.95


def test_few_samples_prove_little_even_if_all_are_right():
    assert lowest_threshold(np.linspace(0.9, 1, 50), np.ones(50, bool), 0.98) is None
    assert lowest_threshold(np.linspace(0.9, 1, 50), np.ones(50, bool), 0.9).coverage == 1
    assert highest_target(np.ones(3), np.zeros(3, bool)) is None
