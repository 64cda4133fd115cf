import numpy as np
import pytest


@pytest.fixture
def model():
    """Labels and logits; the labels follow the logits divided by `temperature`."""

    def draw(n=2000, classes=5, temperature=1.0, seed=0):
        random = np.random.default_rng(seed)
        logits = 2 * random.normal(size=(n, classes))
        return (logits + random.gumbel(size=logits.shape)).argmax(1), logits * temperature

    return draw


@pytest.fixture
def rare_events():
    """Labels with about 2% events, and their true log-odds."""

    def draw(n=20_000, seed=0):
        random = np.random.default_rng(seed)
        odds = random.normal(-4.6, 1.25, n)
        return (odds + random.logistic(size=n) > 0).astype(int), odds

    return draw
