import numpy as np
import pytest
from scipy import stats

from surefoot.studies.analysis import judge
from surefoot.studies.inference import Blocks, Estimate, verdict


def blocks(table):
    return Blocks(
        {
            str(arm): {seed: value for seed, value in enumerate(row) if not np.isnan(value)}
            for arm, row in enumerate(table)
        }
    )


def test_two_arms_give_the_paired_t_interval():
    table = np.random.default_rng(0).normal(size=(2, 5))
    expected = stats.ttest_rel(table[1], table[0]).confidence_interval()
    assert blocks(table).difference("1", "0").interval(1) == pytest.approx(tuple(expected))


def test_missing_runs_give_the_regression_on_arm_and_seed():
    table = np.random.default_rng(1).normal(size=(4, 4)) + 10 * np.arange(4)
    table[1, 3] = table[2, 0] = np.nan
    arm, seed = np.nonzero(~np.isnan(table))
    design = np.column_stack([np.eye(4)[arm][:, 1:], np.eye(4)[seed]])
    fitted, (squares,), *_ = np.linalg.lstsq(design, table[arm, seed])
    variance = squares / (14 - 7) * np.linalg.inv(design.T @ design)[0, 0]
    estimate = blocks(table).difference("1", "0")
    assert (estimate.value, estimate.error**2) == pytest.approx((fitted[0], variance))
    assert (estimate.freedom, estimate.seeds) == (7, 3)


def test_false_alarms_stay_near_five_percent_a_question():
    random, alarms = np.random.default_rng(2), 0
    for _ in range(1500):
        fit = blocks(random.normal(size=(6, 3)) + 3 * random.normal(size=3))
        intervals = [fit.difference(str(arm), "0").interval(5) for arm in range(1, 6)]
        alarms += any(verdict(interval, 0, True) != "unclear" for interval in intervals)
    assert 0.02 < alarms / 1500 < 0.06


@pytest.mark.parametrize("sds", [[1] * 7 + [5], [5] + [1] * 7])
def test_false_alarms_stay_near_five_percent_with_one_noisy_arm(sds):
    random, alarms = np.random.default_rng(2), 0
    for _ in range(1500):
        fit = blocks(random.normal(size=(8, 3)) * np.c_[sds])
        intervals = [fit.difference(str(arm), "0").interval(7) for arm in range(1, 8)]
        alarms += any(verdict(interval, 0, True) != "unclear" for interval in intervals)
    assert 0.03 < alarms / 1500 < 0.07


def test_a_wild_arm_neither_hides_the_others_nor_borrows_their_precision():
    table = np.random.default_rng(3).normal(size=(5, 3))
    table[1] += 10
    table[4] = [-100, 60, 130]
    fit = blocks(table)
    assert verdict(fit.difference("1", "0").interval(4), 0.1, True) == "better"
    assert verdict(fit.difference("4", "0").interval(4), 0.1, True) == "unclear"


def test_accuracies_that_tie_by_chance_give_no_certainty():
    fit = Blocks({"a": {0: 0.9, 1: 0.8}, "b": {0: 0.95, 1: 0.85}}, step=1 / 20)
    rounding = stats.uniform(scale=1 / 20).var()
    assert fit.difference("b", "a").error == pytest.approx((2 * rounding / 2) ** 0.5)
    assert verdict(fit.difference("b", "a").interval(1), 0.005, True) == "unclear"
    assert fit.difference("a", "a").interval(1) == (0, 0)


def test_one_seed_gets_no_interval():
    estimate = blocks([[1.0], [3.0], [4.0]]).difference("1", "0")
    assert (estimate.value, estimate.interval(2)) == (2, None)


@pytest.mark.parametrize(
    ("interval", "word"),
    [((-3, -0.1), "better"), ((0.1, 3), "worse"), ((0.1, 0.9), "same"), ((-0.5, 3), "unclear")],
)
def test_verdicts_where_lower_is_better(interval, word):
    assert verdict(interval, 1, higher_is_better=False) == word


def test_the_seeds_needed_are_the_fewest_that_decide():
    needed = Estimate(1.0, 3, 2 / 3**0.5, 2).seeds_to_decide(1, margin=0.1)
    half_widths = [stats.t.ppf(0.975, n - 1) * 2 / n**0.5 for n in (needed - 1, needed)]
    assert half_widths[0] > 1 > half_widths[1]


@pytest.mark.parametrize(
    ("expect", "estimates", "outcome"),
    [
        ("lower", [(-5, 1)], "holds"),
        ("lower", [(5, 1)], "fails"),
        ("lower", [(-0.5, 0.01)], "fails"),
        ("lower", [(-1, 1)], "unclear"),
        ("lower", [(-5, 1), (5, 1)], "fails"),
        ("lower", [(-5, 1), None], "unclear"),
        ("lower", [(-5, None)], "unclear"),
        ("lower", [None], "not tested"),
        ("lower", [], "not tested"),
        ("higher", [(5, 1)], "holds"),
        ("same", [(0, 0.1)], "holds"),
        ("same", [(0, 5)], "unclear"),
        ("same", [(5, 1)], "fails"),
        ("not lower", [(0, 0.1), (9, 1)], "holds"),
        ("not lower", [(0, 5)], "unclear"),
        ("not lower", [(-5, 1)], "fails"),
        ("not higher", [(5, 1)], "fails"),
    ],
)
def test_claims_with_a_margin_of_one(expect, estimates, outcome):
    def difference(arm, against, metric):
        return estimates[arm] and Estimate(estimates[arm][0], 3, estimates[arm][1], 20)

    pairs = [{"arm": arm, "against": "", "beyond": None} for arm in range(len(estimates))]
    claim = {
        "name": "",
        "text": "",
        "checks": [{"metric": "ece", "expect": expect, "pairs": pairs}],
    }
    assert judge(claim, difference, {"ece": 1})["verdict"] == outcome


def test_a_claim_can_be_about_a_difference_of_differences():
    def difference(arm, against, metric):
        return Estimate({"noisy": -5, "clean": -9}[arm], 3, 0.5, 20)

    pair = {"arm": "noisy", "against": "", "beyond": ["clean", ""]}
    claim = {
        "name": "",
        "text": "",
        "checks": [{"metric": "e", "expect": "lower", "pairs": [pair]}],
    }
    judged = judge(claim, difference, {"e": 1})
    assert (judged["verdict"], judged["figures"][0]["difference"]) == ("fails", 4)
