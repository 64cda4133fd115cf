import json

import numpy as np
import pytest
from helpers import allowing
from scipy.special import expit, softmax
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression

from surefoot import InputError, fit_temperature, metrics
from surefoot.calibration.predictions import predictions
from surefoot.calibration.recalibrators import METHODS, fit_recalibrator, recalibrator_from_dict


def fit(method, labels, **values):
    return fit_recalibrator(method, predictions(labels, **values))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 6])
def test_each_mends_new_rows_and_survives_json(model, method, classes):
    (labels, logits), (new_labels, new) = (model(3000, classes, 3, seed) for seed in (0, 1))
    fitted = fit(method, labels, logits=logits)
    mended = recalibrator_from_dict(json.loads(json.dumps(fitted.to_dict()))).apply(new)
    best = metrics.nll(new_labels, logits=new / 3)
    assert (
        metrics.nll(new_labels, logits=mended) < best + 0.04 < metrics.nll(new_labels, logits=new)
    )
    from_probs = fitted.apply(np.log(softmax(new, axis=1)))
    np.testing.assert_allclose(softmax(from_probs, axis=1), softmax(mended, axis=1), atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("labels", "probs"),
    [
        ([1, 1, 1], [0.6, 0.7, 0.9]),
        ([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]),
        ([0, 1, 1, 0, 1, 0], [0, 0, 1, 1, 0.7, 0.6]),
        ([0, 1], [0.5, 0.5]),
        ([0, 1, 2], [[1, 0, 0], [1, 0, 0], [0.2, 0.5, 0.3]]),
    ],
)
@allowing(
    "No prediction is wrong",
    "Every row has the same outcome",
    ".* give their label a probability of 0",
    "Wrong labels alone could explain",
    "The logits carry no signal",
)
def test_degenerate_fits_still_give_probabilities(method, labels, probs):
    given = predictions(labels, probs=probs)
    mended = softmax(fit_recalibrator(method, given).apply(given.logits()), axis=1)
    np.testing.assert_allclose(mended.sum(axis=1), 1)


def test_platt_agrees_with_scikit_learn_and_leaves_a_calibrated_model_alone(rare_events):
    labels, odds = rare_events(100_000)
    platt = fit("platt", labels, probs=expit(odds))
    assert (-platt.slope, -platt.intercept) == pytest.approx(
        _sigmoid_calibration(odds, labels), abs=1e-3
    )
    assert (platt.slope, platt.intercept) == pytest.approx((1, 0), abs=0.15)


def test_isotonic_agrees_with_scikit_learn_and_is_never_certain(model):
    labels, logits = model(5000, 2, 2)
    odds = logits[:, 1] - logits[:, 0]
    ours = softmax(fit("isotonic", labels, logits=logits).apply(logits), axis=1)[:, 1]
    theirs = IsotonicRegression().fit_transform(odds, labels)
    inner = (theirs > 0.05) & (theirs < 0.95)
    np.testing.assert_allclose(ours[inner], theirs[inner], atol=1e-3)
    assert 0 < ours.min() < ours.max() < 1
    assert (np.diff(ours[np.argsort(odds)]) > 0).all()


def test_vector_scaling_mends_a_shifted_class(model):
    labels, logits = model(5000, 4)
    shifted = logits + np.array([1.5, 0, 0, 0])
    mended = fit("vector", labels, logits=shifted).apply(shifted)
    assert metrics.nll(labels, logits=mended) < metrics.nll(labels, logits=logits) + 0.003


def test_large_float32_logits_give_the_float64_temperature(model):
    from scipy.optimize import minimize_scalar

    labels, logits = model(6000, 50, 2.5)
    logits[labels != 3, 3] = -np.inf
    own = np.arange(6000), labels
    best = minimize_scalar(lambda t: -np.log(softmax(logits / t, axis=1)[own]).mean(), (2, 3))
    found = fit_temperature(labels, logits=logits.astype(np.float32)).temperature
    assert found == pytest.approx(best.x, rel=1e-5)


@pytest.mark.parametrize(
    "stored",
    [
        {"method": "magic"},
        {"method": "temperature", "temperature": -1},
        {"method": "platt", "slope": "1", "intercept": 0, "limit": 1},
        {"method": "vector", "scale": [1, 1], "bias": [0]},
        {"method": "isotonic", "knots": [1, 0], "values": [0, 1]},
    ],
)
def test_a_damaged_recalibrator_is_refused(stored):
    with pytest.raises(InputError, match="not usable"):
        recalibrator_from_dict(stored)
