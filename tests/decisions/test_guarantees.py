"""The stages that promise something, on rows whose population is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit, softmax
from scipy.stats import binom, binomtest, norm

from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.odds_maps import Isotonic
from surefoot.calibration.predictions import Predictions
from surefoot.decisions.abstention import Abstention, risk_a_threshold
from surefoot.decisions.class_mix import ClassMix, changed_mix
from surefoot.decisions.evidence import TRUE_CLASSES, Basis, Evidence
from surefoot.decisions.sets import Sets
from surefoot.decisions.shortfalls import neglected_class
from surefoot.decisions.stages import decided, stage_from_dict

BASIS = Basis("random checks", TRUE_CLASSES)


def evidence(probs, labels, **more):
    return Evidence(Predictions(np.asarray(labels, int), np.asarray(probs), False, **more), BASIS)


def of_confidence(confidence, correct, **more):
    return evidence(np.c_[confidence, 1 - confidence], ~np.asarray(correct), **more)


def uniform(random, n):
    """Confidence is uniform on [0.5, 1] and calibrated, so above t the accuracy is (1 + t) / 2."""
    confidence = random.uniform(0.5, 1, n)
    return confidence, random.random(n) < confidence


def gaussians(random, n, shares, assumed=None):
    """Probabilities that are exact where the classes have the shares `assumed`."""
    labels = random.choice(len(shares), n, p=shares)
    x = 1.6 * np.eye(len(shares))[labels] + random.normal(size=(n, len(shares)))
    return softmax(1.6 * x + np.log(assumed or shares), axis=1), labels


def abstention(rows, target, per_class=False):
    return Abstention.shown_by(rows, target, per_class=per_class)


def inside(stage, probs):
    members = [cell.split("|") for cell in stage.decide(probs)["set"]]
    return np.array([[str(code) in own for code in range(probs.shape[1])] for own in members])


@pytest.mark.parametrize(
    ("n", "target", "fewest_found"), [(1000, 0.9, 90), (3000, 0.9, 100), (10_000, 0.96, 90)]
)
def test_the_target_holds_on_the_population_and_the_threshold_is_not_timid(n, target, fewest_found):
    random = np.random.default_rng(0)
    found = [abstention(of_confidence(*uniform(random, n)), target).threshold for _ in range(100)]
    accuracies = np.array([(1 + own["confidence"]) / 2 for own in found if own])
    assert len(accuracies) >= fewest_found
    assert (accuracies < target).sum() <= 5
    assert np.median(accuracies) < target + (1 - target) / 2


def test_the_bound_is_clopper_pearsons_and_ties_stay_together():
    confidence = np.repeat([0.9, 0.6], [400, 100])
    correct = np.concatenate([np.arange(400) >= 8, np.arange(100) < 40])
    stage = abstention(of_confidence(confidence, correct), 0.95)
    level = 1 - risk_a_threshold(0.05, 25)
    interval = binomtest(392, 400, alternative="greater").proportion_ci(level)
    expected = {"confidence": 0.9, "coverage": 0.8, "accuracy": 0.98, "lower_bound": interval.low}
    assert stage.threshold == pytest.approx(expected)
    assert stage.highest_target == 0.95


@pytest.mark.parametrize("risk", [0.05, 0.025])
@pytest.mark.parametrize("target", [0.98, 0.9, 0.6])
@pytest.mark.parametrize("mistakes", [4, 10, 26, 100])
def test_a_model_that_just_misses_at_every_threshold_passes_any_within_the_risk(
    risk, target, mistakes
):
    """The exact chance, by following the count of mistakes down the rows."""
    level, counts = risk_a_threshold(risk, mistakes), np.arange(mistakes + 1)
    unpassed, passed = 1.0 * (counts == 0), 0.0
    for rows in range(1, round(mistakes / (1 - target)) + 1):
        unpassed = np.convolve(unpassed, [target, 1 - target])[:-1]
        passes = binom.cdf(counts, rows, 1 - target) <= level
        passed, unpassed = passed + unpassed[passes].sum(), unpassed * ~passes
    assert risk / 2 * (mistakes > 4) <= passed <= 1.01 * risk


def test_few_rows_prove_little_and_the_advice_is_enough():
    few = of_confidence(np.linspace(0.99, 1, 50), np.ones(50, bool))
    assert abstention(few, 0.9).threshold["coverage"] == 1
    assert "more random checks would do" in abstention(few, 0.98).shortfall()
    random, reached = np.random.default_rng(0), []
    for _ in range(60):
        if more := abstention(of_confidence(*uniform(random, 100)), 0.9).more_rows:
            again = abstention(of_confidence(*uniform(random, 100 + more)), 0.9)
            reached.append((again.threshold is not None, more))
    share, typical = np.mean(reached, axis=0)[0], np.median(reached, axis=0)[1]
    assert (len(reached) > 40, share > 0.7, typical < 2000) == (True, True, True), (share, typical)


def test_more_rows_are_not_advised_for_a_model_that_is_too_poor():
    random = np.random.default_rng(0)
    stage = abstention(of_confidence(random.uniform(0.5, 1, 500), random.random(500) < 0.7), 0.95)
    assert stage.more_rows is None
    assert "more rows would not do" in stage.shortfall()
    assert abstention(of_confidence(np.ones(3), np.zeros(3, bool)), 0.5).highest_target is None


def test_copies_show_no_more_than_their_originals():
    confidence, correct = np.linspace(0.9, 1, 40), np.ones(40, bool)
    copies = np.repeat(np.arange(40), 10)
    assert abstention(of_confidence(confidence[copies], correct[copies]), 0.95).threshold
    tied = abstention(of_confidence(confidence[copies], correct[copies], clusters=copies), 0.95)
    assert tied.threshold is None
    assert 35 <= tied.basis["effective_rows"] <= 40


def test_groups_whose_rows_err_independently_cost_little():
    rows = of_confidence(*uniform(np.random.default_rng(0), 4000), clusters=np.arange(4000) // 8)
    assert rows.record()["effective_rows"] > 3400


def test_flagged_rows_abstain_and_do_not_carry_the_promise():
    """The flagged rows are the only sure ones, so without them the target is out of reach."""
    flagged = np.arange(1000) < 900
    rows = of_confidence(np.full(1000, 0.9), flagged | (np.arange(1000) % 4 > 0))
    assert abstention(replace(rows, unfamiliar=flagged), 0.95).threshold is None
    assert (decided([abstention(rows, 0.95)], rows.probs, flagged)["abstain"] == flagged).all()


def test_each_class_has_its_error_shown_and_per_class_bounds_it():
    random, churn = np.random.default_rng(0), [0.95, 0.05]
    probs, _ = gaussians(random, 40_000, churn)

    def wrong_churners(stage):
        """A churner's log-odds are normal, and those answered wrongly are the lowest."""
        answered = ~stage.decide(probs)["abstain"]
        highest = logit(probs[answered & (probs[:, 1] < 0.5), 1].max())
        return norm.cdf(highest, 1.6**2 + logit(0.05), 1.6 * 2**0.5), answered.mean()

    plain = abstention(evidence(*gaussians(random, 6000, churn)), 0.95)
    assert plain.classes[1]["wrong"] == pytest.approx(wrong_churners(plain)[0], abs=0.08)
    assert wrong_churners(plain)[0] > 0.4
    fits = [abstention(evidence(*gaussians(random, 6000, churn)), 0.95, True) for _ in range(40)]
    wrong, answered = np.transpose([wrong_churners(stage) for stage in fits])
    assert (wrong > 0.05).sum() <= 2
    assert np.median(answered) > 0.5
    most = int(binom.ppf(0.0125, fits[0].classes[1]["rows"], 0.05)) - 1
    assert round(fits[0].classes[1]["wrong"] * fits[0].classes[1]["rows"]) == most


@pytest.mark.parametrize(("n", "coverage", "left_out"), [(19, 0.95, 0), (99, 0.9, 9), (50, 0.9, 4)])
def test_the_sets_limit_is_split_conformals_order_statistic(n, coverage, left_out):
    probs, labels = gaussians(np.random.default_rng(n), n, [0.5, 0.3, 0.2])
    stage = Sets.shown_by(evidence(probs, labels), coverage, per_class=False)
    own = np.sort(probs[np.arange(n), labels])
    assert stage.least == pytest.approx([own[left_out]] * 3, rel=1e-4)
    assert inside(stage, probs)[np.arange(n), labels].sum() == n - left_out
    assert stage.shortfall() is None


def test_sets_cover_a_rare_class_only_when_asked_to():
    random, shares = np.random.default_rng(0), [0.8, 0.17, 0.03]
    held, (probs, labels) = (
        evidence(*gaussians(random, 20_000, shares)),
        gaussians(random, 20_000, shares),
    )
    overall, each = (
        inside(Sets.shown_by(held, 0.9, per_class=per_class), probs)[np.arange(len(labels)), labels]
        for per_class in (False, True)
    )
    assert overall.mean() == pytest.approx(0.9, abs=0.01)
    assert overall[labels == 2].mean() < 0.6
    assert [each[labels == c].mean() for c in range(3)] == pytest.approx([0.9] * 3, abs=0.04)


def test_a_set_lists_the_likeliest_class_first_and_may_be_empty():
    stage = Sets.shown_by(evidence([[0.35, 0.35, 0.3]] * 30, [0] * 30), 0.9, per_class=False)
    probs = np.array([[0.4, 0.1, 0.5], [0.34, 0.33, 0.33], [0, 1, 0]])
    assert stage.decide(probs)["set"].tolist() == ["2|0", "", "1"]


def test_too_few_rows_and_a_class_without_any_are_explained():
    probs, labels = gaussians(np.random.default_rng(0), 600, [0.5, 0.5, 0], [0.4, 0.4, 0.2])
    few = Sets.shown_by(evidence(probs[:18], labels[:18]), 0.95, per_class=False)
    assert inside(few, probs).all()
    assert "takes 19 rows, and there are 18" in few.shortfall()
    assert "No row is of '2'" in few.basis["assumes"][0]
    sets = Sets.shown_by(evidence(probs, labels), 0.9, per_class=True)
    assert inside(sets, probs)[:, 2].all()
    assert "'2' has none" in sets.shortfall()
    stage = abstention(evidence(probs, labels), 0.9, per_class=True)
    assert stage.decide(probs)["abstain"][probs.argmax(axis=1) != 2].all()
    assert "'2' has none" in stage.shortfall()


def test_promises_hold_at_the_class_shares_in_use():
    random, trained, in_use = np.random.default_rng(0), [0.9, 0.1], [0.5, 0.5]
    probs, labels = gaussians(random, 50_000, in_use)
    covered, broken = [], {"weighted": 0, "as they are": 0}
    for _ in range(20):
        held = evidence(*gaussians(random, 5000, trained))
        moved = held.under(ClassMix.toward(in_use, held.predictions))
        least = Sets.shown_by(moved, 0.9, per_class=False).least[0]
        covered.append((probs[np.arange(len(labels)), labels] >= least).mean())
        # Under even shares both classes err alike, so only a lopsided model shows the difference.
        lopsided = softmax(np.log(probs) + np.log(trained), axis=1)
        for name, rows in (("weighted", replace(held, shares=moved.shares)), ("as they are", held)):
            answered = ~abstention(rows, 0.9).decide(lopsided)["abstain"]
            assert answered.mean() > 0.1
            broken[name] += (lopsided.argmax(axis=1) == labels)[answered].mean() < 0.9
    assert np.mean(covered) == pytest.approx(0.9, abs=0.006)
    assert (broken["weighted"] <= 1, broken["as they are"]) == (True, 20)


def test_a_changed_mix_is_found_and_an_unchanged_one_left_alone():
    random, even = np.random.default_rng(0), [0.25] * 4
    shares = [0.7, 0.2, 0.1, 0]
    mix = changed_mix(gaussians(random, 5000, shares, even)[0], np.array(even), np.inf)
    assert mix.shares == pytest.approx(shares, abs=0.02)
    assert min(mix.shares) > 0

    def is_corrected():
        before = gaussians(random, 300, even)[0].mean(axis=0)
        return changed_mix(gaussians(random, 2000, even)[0], before, 300) is not None

    assert sum(is_corrected() for _ in range(100)) <= 4


def test_a_flexible_recalibrator_does_not_flatter_its_own_rows():
    """The scores are noise, so nothing can be right more than half the time."""
    random, gains = np.random.default_rng(0), []
    for _ in range(20):
        rows = Predictions(np.arange(100) % 2, random.normal(size=(100, 2)), True)
        fit = Isotonic.fit(rows)
        logits = fit.apply(rows.values), recalibrated_apart(rows, fit).values
        gains.append([(own.argmax(axis=1) == rows.labels).mean() - 0.5 for own in logits])
    seen, apart = np.mean(gains, axis=0)
    assert apart < 0.01 < 0.03 < seen


def test_a_stage_decides_the_same_after_a_trip_through_json():
    held = evidence(*gaussians(np.random.default_rng(0), 3000, [0.6, 0.4]))
    stages = [abstention(held, 0.9, True), Sets.shown_by(held, 0.9, per_class=True)]
    again = [stage_from_dict(json.loads(json.dumps(s.to_dict(), allow_nan=False))) for s in stages]
    np.testing.assert_equal(decided(again, held.probs), decided(stages, held.probs))


def test_a_class_is_named_only_where_chance_does_not_explain_its_error():
    def named(rows, wrong, others):
        classes = [{"class": "rare", "rows": rows, "wrong": wrong / rows}]
        classes += [{"class": "usual", "rows": 100, "wrong": 0.04}] * others
        return neglected_class({"target_accuracy": 0.95, "classes": classes})

    assert not named(35, 5, others=20)
    assert "14% of the rows of 'rare'" in named(350, 50, others=20)
    assert "75% of the rows of 'rare'" in named(8, 6, others=1)
