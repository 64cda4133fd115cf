import math

import numpy as np
import pytest

from surefoot import SurefootWarning, fit_temperature, metrics
from surefoot.calibration.predictions import predictions
from surefoot.runs.calibrating import fitted_for_run


@pytest.mark.parametrize(
    ("values", "labels", "right"),
    [
        ({"probs": np.full(4, 0.9, np.float32)}, [1, 1, 1, 0], 2),
        ({"logits": [[0, math.log(3)]] * 4}, [1, 1, 1, 0], 1),
        ({"logits": [4] * 4}, [1, 1, 1, 0], 3.640957),
        ({"logits": [[200, 0, 0]] * 4}, [0, 0, 0, 1], 111.622),
        ({"logits": [[0, 4, -math.inf]] * 4}, [1, 1, 1, 0], 3.640957),
    ],
)
def test_known_temperatures(values, labels, right):
    assert fit_temperature(labels, **values).temperature == pytest.approx(right, rel=1e-5)


def test_logits_without_signal():
    with pytest.warns(SurefootWarning, match="no signal"):
        fit = fit_temperature([1, 2, 0], logits=2 * np.eye(3))
    assert 1 < fit.temperature < math.inf


def test_every_prediction_right():
    with pytest.warns(SurefootWarning, match="No prediction is wrong"):
        assert fit_temperature([0, 1, 2], logits=2 * np.eye(3)).temperature == 1


@pytest.mark.parametrize("seed", range(5))
def test_no_other_temperature_has_a_lower_nll(seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(200, 4)) * 10.0 ** (seed - 2)
    labels = (logits / logits.std() + random.gumbel(size=logits.shape)).argmax(1)
    best = fit_temperature(labels, logits=logits).temperature
    for other in (1, best * 0.99, best * 1.01):
        assert metrics.nll(labels, logits=logits / best) <= metrics.nll(
            labels, logits=logits / other
        )


def test_real_network(real_data):
    val, test = (
        np.load(real_data / f"predictions/cifar10_resnet50_{s}.npz") for s in ("val", "test")
    )
    fit = fit_temperature(val["labels"], logits=val["logits"])
    assert fit.temperature == pytest.approx(1.062584, abs=2e-6)
    after = metrics.ece(test["labels"], logits=fit.apply(test["logits"]))
    assert after == pytest.approx(0.0097208, abs=1e-6)


@pytest.mark.parametrize("method", ["temperature", "noise-aware"])
@pytest.mark.parametrize(
    ("logit", "errors", "confidence"),
    [
        (1.5, 1, 98 / 100),
        (1.5, 9, 90 / 100),
        (1.5, 10, 88 / 98),
        (4.0, 1, 1 / (1 + math.exp(-4))),
        (9.0, 1, 97 / 98),
    ],
)
def test_few_errors_sharpen_a_run_no_further_than_laplaces_rule(method, logit, errors, confidence):
    held_out = predictions([0] * errors + [1] * (98 - errors), logits=[[0, logit]] * 98)
    temperature = fitted_for_run(method, held_out, is_plain=False).temperature
    assert 1 / (1 + math.exp(-logit / temperature)) == pytest.approx(confidence)
