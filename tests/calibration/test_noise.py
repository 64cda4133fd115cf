"""Labels are drawn from known probabilities and corrupted by known noise."""

import numpy as np
import pytest
import torch
from helpers import allowing
from scipy.optimize import minimize
from scipy.special import softmax

import surefoot
from surefoot.calibration.recalibrators import recalibrator_from_dict
from surefoot.labels.noise import Noise


def simulated(transitions, n=5000, spread=3.0, temperature=1.0, seed=0):
    """Logits that need `temperature`, the true classes, and the given labels."""
    random, transitions = np.random.default_rng(seed), np.asarray(transitions)
    logits = spread * random.normal(size=(n, len(transitions)))

    def draw(probs):
        return (probs.cumsum(axis=1) < random.random((n, 1))).sum(axis=1)

    true = draw(softmax(logits, axis=1))
    return logits * temperature, true, draw(transitions[true])


def uniform(rate, classes):
    return (1 - rate) * np.eye(classes) + rate / classes


@pytest.mark.parametrize(("rate", "temperature"), [(0.1, 1.0), (0.4, 0.5), (0.7, 2.0)])
def test_uniform_noise_and_the_temperature_are_recovered(rate, temperature):
    logits, true, given = simulated(uniform(rate, 10), 20_000, temperature=temperature)
    noise = surefoot.fit_noise(given, logits=logits)
    assert noise.matrix is None
    assert noise.rate == pytest.approx(rate, abs=0.025)
    assert noise.temperature == pytest.approx(temperature, rel=0.12)
    assert noise.wrong == pytest.approx((true != given).mean(), abs=0.025)
    assert surefoot.metrics.ece(true, logits=noise.apply(logits)) < 0.035


def test_the_fit_is_the_maximum_that_a_search_without_gradients_finds():
    logits, _, given = simulated(uniform(0.3, 4), 150, spread=5)

    def nll(x):
        own = softmax(logits / x[0], axis=1)[np.arange(150), given]
        return -np.log((1 - x[1]) * own + x[1] / 4).sum()

    noise = surefoot.fit_noise(given, logits=logits)
    best = minimize(nll, [1, 0.3], method="Nelder-Mead").x
    assert [noise.temperature, noise.rate] == pytest.approx(best, abs=2e-3)


def test_noise_that_favours_some_classes_gets_a_matrix():
    transitions = 0.75 * uniform(0.2, 4) + 0.25 * np.roll(np.eye(4), 1, axis=1)
    logits, true, given = simulated(transitions, 20_000)
    noise = surefoot.fit_noise(given, logits=logits)
    np.testing.assert_allclose(noise.matrix, transitions, atol=0.03)
    assert noise.wrong == pytest.approx((true != given).mean(), abs=0.02)
    assert surefoot.metrics.ece(true, logits=noise.apply(logits)) < 0.02


def test_overlapping_classes_are_seldom_taken_for_noise():
    found = 0
    for seed in range(60):
        logits, _, given = simulated(np.eye(2), 500, spread=0.7, seed=seed)
        found += surefoot.fit_noise(given, logits=logits).found
    assert found <= 2


def test_on_a_real_networks_clean_labels_it_is_temperature_scaling(real_data):
    stored = np.load(real_data / "predictions/cifar10_resnet50_val.npz")
    noise = surefoot.fit_noise(stored["labels"], logits=stored["logits"])
    assert (noise.found, noise.wrong) == (False, 0)
    assert noise.temperature == pytest.approx(1.062584, abs=1e-5)


def test_the_given_labels_probabilities_hold_for_given_labels():
    logits, _, given = simulated(uniform(0.4, 5))
    stored = surefoot.fit_noise(given, logits=logits).to_dict()
    true_class, given_label = (
        recalibrator_from_dict(stored | {"given_label": choice}).apply(logits)
        for choice in (False, True)
    )
    assert surefoot.metrics.ece(given, logits=given_label) < 0.03
    assert surefoot.metrics.ece(given, logits=true_class) > 0.2


def test_the_posterior_follows_bayes():
    posterior = Noise(rate=0.4).posterior(np.log([[0.9, 0.1]]), np.array([1]))
    np.testing.assert_allclose(posterior, [[0.18 / 0.26, 0.08 / 0.26]])


def test_where_noise_could_explain_every_miss_the_confidence_stays_finite():
    logits, _, _ = simulated(np.eye(2), 300)
    given = np.where(np.arange(300) % 5 == 0, logits.argmin(axis=1), logits.argmax(axis=1))
    with pytest.warns(surefoot.SurefootWarning, match="nothing bounds the confidence"):
        noise = surefoot.fit_noise(given, logits=logits)
    assert noise.temperature > 0.05
    assert noise.wrong == pytest.approx(0.2, abs=0.02)


def test_a_fit_applies_to_tensors():
    logits, _, given = simulated(uniform(0.4, 3), 300)
    tensor = torch.tensor(logits, requires_grad=True)
    for fit in (surefoot.fit_noise, surefoot.fit_temperature):
        fitted = fit(given, logits=tensor)
        np.testing.assert_allclose(fitted.apply(tensor), logits / fitted.temperature)


@allowing("Wrong labels alone could explain")
def test_probabilities_of_zero_and_one_can_be_fitted():
    labels = np.arange(400) % 2
    probs = np.eye(2)[np.where(np.arange(400) < 80, 1 - labels, labels)]
    assert surefoot.fit_noise(labels, probs=probs).wrong == pytest.approx(0.2, abs=1e-3)


def test_merging_the_unlikely_of_very_many_classes_leaves_the_fit_as_it_is(monkeypatch):
    logits, _, given = simulated(uniform(0.3, 400), 600, spread=5.0, temperature=2.0)
    merged = surefoot.fit_noise(given, logits=logits)
    monkeypatch.setattr("surefoot.labels.noise._MOST_RUNS", 400)
    whole = surefoot.fit_noise(given, logits=logits)
    assert whole.rate == pytest.approx(0.3, abs=0.07)
    assert merged.rate == pytest.approx(whole.rate, abs=1e-3)
    assert merged.temperature == pytest.approx(whole.temperature, rel=1e-3)
