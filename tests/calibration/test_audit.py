import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import allowing
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import surefoot
from surefoot import InputError, SurefootWarning, metrics
from surefoot.calibration.audit import Audit
from surefoot.calibration.bins import Bins, bin_index, bin_sums
from surefoot.calibration.intervals import ece_interval
from surefoot.calibration.verdict import top_label_test
from surefoot.files.atomic import json_text
from surefoot.reports.findings import verdict_sentences


def binned_error(probs, outcomes, edges):
    bins = pd.cut(probs, np.unique([-1, *edges, 2]))
    return pd.Series(probs - outcomes).groupby(bins, observed=True).sum().abs().sum() / len(probs)


@pytest.mark.parametrize("bins", [1, 7, 10, 15, 100])
def test_a_bin_holds_its_upper_edge_and_not_the_next_float(bins):
    edges = np.arange(1, bins + 1) / bins
    assert bin_index(edges, bins).tolist() == list(range(bins))
    assert bin_index(np.nextafter(edges[:-1], 2), bins).tolist() == list(range(1, bins))


def test_figures_agree_with_direct_computation(model):
    labels, logits = model(1000, 6, 2)
    probs = softmax(logits, axis=1)
    audit, predicted = surefoot.audit(labels, logits=logits), probs.argmax(1)
    confidence, correct = probs.max(1), predicted == labels
    by_class = [binned_error(probs[:, k], labels == k, np.arange(1, 15) / 15) for k in range(6)]
    assert audit.classwise_ece == pytest.approx(np.mean(by_class))
    quantiles = np.quantile(confidence, np.arange(1, 15) / 15, method="inverted_cdf")
    assert audit.adaptive_ece == pytest.approx(binned_error(confidence, correct, quantiles))
    assert audit.balanced_accuracy == pytest.approx(sk.balanced_accuracy_score(labels, predicted))
    precision, recall, _, count = sk.precision_recall_fscore_support(labels, predicted)
    found = [[c["precision"], c["accuracy"], c["count"]] for c in audit.per_class]
    np.testing.assert_allclose(found, np.transpose([precision, recall, count]))
    for row in audit.risk_coverage:
        kept = confidence >= row["threshold"]
        assert (row["coverage"], row["accuracy"]) == pytest.approx(
            (kept.mean(), correct[kept].mean())
        )
    wilson = stats.binomtest(correct.sum(), 1000).proportion_ci(method="wilson")
    assert audit.intervals["accuracy"] == pytest.approx(list(wilson))
    for name in vars(audit).keys() & metrics.__all__:
        assert getattr(audit, name) == pytest.approx(getattr(metrics, name)(labels, logits=logits))


@pytest.mark.parametrize(("piled", "power"), [(0, 1), (0, 2), (0.6, 1), (0.6, 0.5)])
@allowing("The confidence is under 50%")
def test_smooth_ece_equals_a_direct_kernel_sum(piled, power):
    random = np.random.default_rng(0)
    confidence = np.where(random.random(200) < piled, 1.0, random.uniform(0.1, 1, 200))
    correct = random.random(200) < 0.97 * confidence**power
    grid = np.linspace(0, 1, 401)[:, None]
    images = [sign * confidence + shift for sign in (1, -1) for shift in (-2, 0, 2)]

    def error(sigma):
        kernel = sum(np.exp(-(((grid - image) / sigma) ** 2) / 2) for image in images)
        smoothed = kernel @ (correct - confidence) / (200 * sigma * np.sqrt(2 * np.pi))
        return np.trapezoid(np.abs(smoothed), grid[:, 0])

    audit = surefoot.audit(correct, predicted=np.ones(200, bool), confidence=confidence)
    assert audit.smooth_ece == pytest.approx(brentq(lambda s: error(s) - s, 0.005, 0.5), abs=2e-5)


@pytest.mark.parametrize("error", [0, 0.02, 0.1])
def test_the_ece_interval_covers_and_the_verdict_seldom_cries_wolf(error):
    random, covered, alarms = np.random.default_rng(0), 0, 0
    for _ in range(300):
        confidence = 0.2 + 0.8 * random.beta(3, 1, 500)
        correct = random.random(500) < confidence - error
        sums = Bins(*bin_sums(bin_index(confidence, 15), confidence, correct, 15))
        low, high = ece_interval(sums)
        covered += low <= error <= high
        alarms += top_label_test(sums).verdict != "no evidence"
    assert covered >= 0.93 * 300
    by_chance = stats.binom.ppf(0.99, 300, 0.05)
    assert {0: alarms <= by_chance, 0.02: alarms < 150, 0.1: alarms > 0.95 * 300}[error]


def test_the_floor_is_that_of_labels_redrawn_row_by_row(model):
    labels, logits = model(1000, 10)
    random = np.random.default_rng(1)
    redrawn = [(logits + random.gumbel(size=logits.shape)).argmax(1) for _ in range(200)]
    floor = np.mean([metrics.ece(labels, logits=logits) for labels in redrawn])
    assert surefoot.audit(labels, logits=logits).ece_floor == pytest.approx(floor, rel=0.05)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    ("temperature", "verdict"), [(2, "overconfident"), (0.5, "underconfident"), (1, "no evidence")]
)
def test_verdicts(model, classes, temperature, verdict):
    labels, logits = model(3000, classes, temperature)
    assert surefoot.audit(labels, logits=logits).verdict == verdict


def test_errors_both_ways_have_no_direction():
    right = [1] * 800 + [0] * 200
    audit = surefoot.audit(right * 2, predicted=[1] * 2000, confidence=[0.6] * 1000 + [0.99] * 1000)
    assert audit.verdict == "miscalibrated"


def test_plain_words():
    def words(right, n, **options):
        audit = surefoot.audit(
            np.arange(n) < right, predicted=[True] * n, confidence=[0.9] * n, **options
        )
        return " ".join(verdict_sentences(audit))

    assert "when it says 90% it is right 81% of the time" in words(810, 1000)
    assert "outside the tolerance" in words(810, 1000, tolerance=0.02)
    assert "not proof" in words(45, 50)
    assert "too little data" in words(45, 50, tolerance=0.02)
    tiny = words(179_200, 200_000, tolerance=0.02)
    assert all(phrase in tiny for phrase in ("Overconfident", "is small", "is within"))


def test_the_positive_class_view_of_a_known_case():
    audit = surefoot.audit([0, 1, 0, 0], probs=[[0.8, 0.2], [0.2, 0.8]] * 2)
    assert (audit.ece, audit.binary["ece"]) == pytest.approx((0.05, 0.25))


@pytest.mark.parametrize("seed", range(3))
def test_tied_rows_in_any_order(seed):
    labels = np.random.default_rng(seed).permutation([1] * 50 + [0] * 50)
    audit = surefoot.audit(labels, probs=[0.5] * 100)
    assert (audit.ks, audit.adaptive_ece, audit.binary["ece"]) == pytest.approx((0, 0, 0))
    assert all(0 <= low <= high <= 1 for low, high in audit.intervals.values())


def test_rare_events_with_odds_49_times_too_high(rare_events):
    labels, odds = rare_events()
    probs = expit(odds + np.log(49))
    audit = surefoot.audit(labels, probs=probs, recalibrate="auto")
    view, after = audit.binary, audit.recalibrated
    assert (audit.verdict, after.method, after.verdict) == ("too high", "platt", "no evidence")
    assert (view["predicted_events"], view["observed_events"]) == pytest.approx(
        (probs.sum(), labels.sum())
    )
    assert view["auroc"] == pytest.approx(sk.roc_auc_score(labels, probs))
    assert view["brier_skill"] == pytest.approx(1 - np.mean((probs - labels) ** 2) / labels.var())
    slope = LogisticRegression(C=np.inf, tol=1e-8).fit(odds[:, None], labels).coef_.item()
    assert view["slope"] == pytest.approx(slope, rel=1e-3)
    assert expit(odds + np.log(49) + view["intercept"]).sum() == pytest.approx(labels.sum())
    both = np.column_stack([1 - probs, probs])
    assert surefoot.audit(labels, probs=both, positive=0).verdict == "too low"


def test_a_flat_column_is_that_of_the_positive_class():
    labels, probs = ["ok", "fraud", "ok"], [0.1, 0.8, 0.3]
    with pytest.raises(InputError, match="positive"):
        surefoot.audit(labels, probs=probs)
    audits = [
        surefoot.audit(labels, probs=probs, positive="fraud", classes=c)
        for c in (None, ["fraud", "ok"])
    ]
    audits.append(surefoot.audit([1, 0, 1], probs=probs, positive=0))
    streamed = surefoot.Accumulator(positive=0)
    streamed.update([1, 0, 1], probs=probs)
    for audit in (*audits, streamed.result()):
        assert (audit.accuracy, audit.binary["predicted_events"]) == pytest.approx((1, 1.2))


def test_every_container_gives_the_same_audit(model):
    labels, logits = model(200, 3)
    logits = torch.tensor(logits).bfloat16()
    values, names = logits.double().numpy(), np.array(["dog", "cat", "eel"])
    right = pytest.approx(surefoot.audit(labels, logits=values).ece, abs=1e-7)
    assert surefoot.audit(torch.tensor(labels), logits=logits.requires_grad_()).ece == right
    assert surefoot.audit(labels.tolist(), logits=values.tolist()).ece == right
    assert surefoot.audit(labels, logits=np.asfortranarray(values, np.float16)).ece == right
    assert surefoot.audit(names[labels], logits=values, classes=names).ece == right
    frame = pd.DataFrame(values, columns=names)
    assert surefoot.audit(pd.Series(names[labels], dtype="category"), logits=frame).ece == right
    with pytest.warns(SurefootWarning, match="sorted order"):
        assert surefoot.audit(names[labels], logits=values[:, [1, 0, 2]]).ece == right


def test_groups_and_the_order_of_rows(model):
    labels, logits = model(600, 3, 2)
    by, order = np.array(["b", "a", "a"] * 200), np.random.default_rng(0).permutation(600)
    audit, shuffled = (
        surefoot.audit(labels[r], logits=logits[r], by=by[r], recalibrate="auto")
        for r in (slice(None), order)
    )
    alone, group = surefoot.audit(labels[::3], logits=logits[::3]), audit.groups["b"]
    assert group == replace(alone, confusion_matrix=None, adjusted_p_value=group.adjusted_p_value)
    for one, other in ((audit, shuffled), (audit.recalibrated, shuffled.recalibrated)):
        assert (one.ece, one.ece_floor, one.p_value) == pytest.approx(
            (other.ece, other.ece_floor, other.p_value)
        )
    stored = json.loads(json_text(audit.to_dict()))
    assert Audit.from_dict(stored) == audit
    assert Audit.from_dict({"n": 3, "ece": 0.1, "from_the_future": 1}).verdict is None


def test_cross_fitting_does_not_flatter():
    random = np.random.default_rng(0)
    labels, logits = random.integers(30, size=120), random.normal(size=(120, 30))
    own = surefoot.audit(labels, logits=logits, recalibrate="vector", calibrate_on=(labels, logits))
    crossed = surefoot.audit(labels, logits=logits, recalibrate="vector")
    assert own.recalibrated.nll < np.log(30) < crossed.recalibrated.nll


def test_a_paired_comparison(model):
    labels, logits = model(3000, 4)
    found = surefoot.audit(labels, logits=logits, against=2 * logits).differences
    assert {k: v["better"] for k, v in found.items()} == {"accuracy": None} | dict.fromkeys(
        ("ece", "ks", "nll", "brier"), "this"
    )
    losses = [-np.log(softmax(x, axis=1)[np.arange(3000), labels]) for x in (logits, 2 * logits)]
    assert found["nll"]["interval"] == pytest.approx(
        list(stats.ttest_rel(*losses).confidence_interval()), abs=1e-4
    )
    errors = [metrics.ece(labels, logits=x) for x in (logits, 2 * logits)]
    assert found["ece"]["difference"] == pytest.approx(errors[0] - errors[1])
    same = surefoot.audit(labels, logits=logits, against=logits).differences
    assert not any(difference["better"] for difference in same.values())


@pytest.mark.parametrize("shape", [(10_000, 10), (200_000, 10), (2_000, 1_000)])
@allowing("The logits carry no signal")
def test_extra_memory_stays_under_the_inputs_size(shape):
    random = np.random.default_rng(0)
    logits, labels = random.standard_normal(shape, "f"), random.integers(shape[1], size=shape[0])
    surefoot.audit([1], probs=[0.9])  # NumPy imports some of its modules on first use
    tracemalloc.start()
    surefoot.audit(labels, logits=logits)
    surefoot.fit_temperature(labels, logits=logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ([1], {"probs": [1.0]}),
        ([0, 1], {"probs": [1.0, 0.0]}),
        ([0, 0, 1], {"logits": [-1e4, 900, -np.inf]}),
        ([2, 0], {"logits": [[0, 1, -np.inf], [3e38, -3e38, 0]]}),
    ],
)
@allowing(
    ".* the two classes may be swapped",
    ".* give their label a probability of 0",
    "No prediction is wrong",
    "Every row has the same outcome",
    "The logits carry no signal",
)
def test_extreme_predictions_give_a_whole_audit(labels, values):
    audit = surefoot.audit(
        labels * 20, **{k: v * 20 for k, v in values.items()}, recalibrate="auto"
    )
    assert 0 <= audit.intervals["ece"][0] <= audit.ece <= audit.intervals["ece"][1] <= 1
    assert "nan" not in repr(audit.to_dict())
    assert verdict_sentences(audit)
