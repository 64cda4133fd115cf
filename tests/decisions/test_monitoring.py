import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chi2_contingency, fisher_exact

from surefoot.calibration.predictions import Predictions
from surefoot.decisions.drift import (
    Histogram,
    bin_edges,
    binned,
    moved_by_chance,
    moved_share,
    same_shares_p_value,
)
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence
from surefoot.decisions.monitoring import Batch, Drift, judge
from surefoot.decisions.sets import Sets


def rows(random, n, copies=1):
    """Calibrated probabilities of three classes, labels, flags and a column."""
    labels = random.choice(3, n // copies, p=[0.6, 0.3, 0.1])
    seen = 2 * np.eye(3)[labels] + random.normal(size=(len(labels), 3))
    own = softmax(2 * seen + np.log([0.6, 0.3, 0.1]), axis=1), labels, seen[:, 0] > 3.4, seen[:, 1]
    return [np.repeat(column, copies, axis=0) for column in own]


def judged(random, held_out, size, copies=1):
    probs, labels, flags, column = rows(random, held_out, copies)
    clusters = np.arange(held_out) // copies
    predictions = Predictions(labels, probs, False, clusters=clusters)
    evidence = Evidence(predictions, Basis("rows", GIVEN_LABELS), unfamiliar=flags)
    edges, now = bin_edges(column), rows(random, size, copies)
    before = Histogram("x", edges, [""] * (len(edges) + 2), binned(column, edges).tolist())
    batch = Batch(*now[:3], [Drift(before, copies, binned(now[3], edges))], copies)
    return judge(batch, evidence, [Sets.shown_by(evidence, 0.9, per_class=True)]), evidence, batch


@pytest.mark.parametrize(
    ("held_out", "size", "copies"), [(150, 1000, 1), (500, 30, 1), (600, 600, 10)]
)
def test_false_alarms_are_rare_over_all_checks_together(held_out, size, copies):
    random = np.random.default_rng(0)
    results = [judged(random, held_out, size, copies)[0] for _ in range(120)]
    assert len(results[0]["checks"]) == 7
    assert np.mean([result["alarm"] for result in results]) <= 0.05


def test_the_shift_that_chance_gives():
    pairs = np.random.default_rng(0).multinomial([900, 400], np.arange(1, 10) / 45, size=(300, 2))
    mean = np.mean([moved_share(*pair) for pair in pairs])
    assert moved_by_chance(*pairs[0]) == pytest.approx(mean, rel=0.05)


def test_the_p_values_are_scipys():
    result, evidence, batch = judged(np.random.default_rng(1), 400, 300)
    table = [[flags.sum(), (~flags).sum()] for flags in (batch.unfamiliar, evidence.unfamiliar)]
    assert result["checks"][0]["p_value"] == pytest.approx(fisher_exact(table, "greater").pvalue)
    before, now = np.array([50, 30, 20, 3, 4, 2]), np.array([40, 45, 10, 1, 3, 4])
    pooled = [[*counts[:3], counts[3:].sum()] for counts in (before, now)]
    assert same_shares_p_value(before, now) == pytest.approx(chi2_contingency(pooled).pvalue)
