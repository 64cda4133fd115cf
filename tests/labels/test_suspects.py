import numpy as np
import pytest
from scipy.special import log_softmax

from surefoot.labels.checks import Checks
from surefoot.labels.estimate import LabelEstimate, Sources
from surefoot.labels.suspects import doubt, doubt_needed


def find_suspects(given, log_probs):
    sources = Sources(given, log_probs.shape[1], None, Checks.none(), Checks.none())
    return LabelEstimate.of(sources, log_probs).suspects().is_suspect


def world(noise, priors=(0.25,) * 4, gap=2.5, n=8000):
    """Gaussian classes, and the exact probabilities of the noisy label given the sample."""
    random, classes = np.random.default_rng(0), len(priors)
    true = random.choice(classes, n, p=priors)
    x = gap * np.eye(classes)[true] + random.normal(size=(n, classes))
    clean = np.exp(log_softmax(gap * x + np.log(priors), axis=1))
    wrong = random.random(n) < noise
    given = (true + wrong * random.integers(1, classes, n)) % classes
    noisy = (1 - noise) * clean + noise / (classes - 1) * (1 - clean)
    right = (1 - noise) * clean[np.arange(n), given] / noisy[np.arange(n), given]
    return given, np.log(noisy), wrong, right < 0.5


def f1(flags, wrong):
    return 2 * (flags & wrong).sum() / (flags.sum() + wrong.sum())


def test_doubt_is_the_log_odds_against_the_label():
    found = doubt(np.array([0, 2]), np.log([[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]))
    assert np.exp(found) == pytest.approx([0.5, 6])


@pytest.mark.parametrize("noise", [0.03, 0.1, 0.3, 0.5])
def test_flags_come_close_to_the_bayes_rule_at_any_noise(noise):
    given, log_probs, wrong, bayes = world(noise)
    assert f1(find_suspects(given, log_probs), wrong) > f1(bayes, wrong) - 0.05


def test_a_hard_problem_with_right_labels_gets_few_flags():
    given, log_probs, *_ = world(0, gap=2)
    assert (log_probs.argmax(axis=1) != given).mean() > 0.15
    assert find_suspects(given, log_probs).mean() < 0.03


def test_a_rare_class_is_not_flagged_for_being_rare():
    given, log_probs, *_ = world(0, priors=(0.98, 0.02), gap=1.5)
    assert (log_probs.argmax(axis=1) != given)[given == 1].mean() > 0.5
    assert find_suspects(given, log_probs)[given == 1].mean() < 0.15


def test_one_glaring_label_is_found_and_the_models_sharpness_does_not_matter():
    given, log_probs, *_ = world(0, gap=4)
    given[0] = (given[0] + 1) % 4
    flags = find_suspects(given, log_probs)
    assert flags[0] and flags.mean() < 0.001
    assert (find_suspects(given, log_softmax(log_probs / 10, axis=1)) == flags).all()


def test_a_class_that_is_often_mislabelled_needs_less_evidence_than_the_others():
    guesses = np.arange(1000) % 5
    labels = np.where((guesses == 0) & (np.arange(1000) < 60), 1, guesses)
    needed = doubt_needed(labels, np.log(np.where(np.eye(5)[guesses], 0.92, 0.02)))
    assert needed[guesses == 0] == pytest.approx(np.log(0.94 / 0.06 / 1.5))
    assert needed[guesses > 0] == pytest.approx(np.log(0.988 / 0.012 / 1.5))
