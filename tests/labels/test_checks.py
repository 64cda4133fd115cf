"""Estimates from checks, against populations whose every row is known."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from surefoot.labels.check_sample import CheckSample, wrong_labels
from surefoot.labels.checks import FIRST_RANDOM, Checks, next_checks, random_among_next
from surefoot.labels.strata import strata_of


def checked_in_batches(probs, batches, seed):
    generator, checks = np.random.default_rng(seed), Checks.none()
    for count in batches:
        unchecked = np.setdiff1d(np.arange(len(probs)), checks.rows)
        random = random_among_next(count, max(0, FIRST_RANDOM - checks.random.sum()), generator)
        rows = next_checks(random, unchecked, unchecked, probs, generator)
        rows, random = np.append(checks.rows, rows), np.append(checks.random, random[: len(rows)])
        checks = Checks(rows, np.zeros(len(rows), int), random)
    return checks


def sample_of(checks, population):
    return CheckSample.of(checks, np.zeros(population, int), np.ones(population, bool))


def estimate_share(checks, hits, population):
    return sample_of(checks, population).share(hits)


def test_with_random_checks_alone_the_interval_is_wilsons():
    checks = Checks(np.arange(80), np.zeros(80, int), np.ones(80, bool))
    for hits in (0, 13, 80):
        share = estimate_share(checks, np.arange(80) < hits, 5000)
        assert share.value == hits / 80
        assert share.interval == pytest.approx(binomtest(hits, 80).proportion_ci(method="wilson"))


def test_the_interval_holds_where_chosen_checks_use_up_the_wrong_labels():
    first = np.linspace(0.5, 1, 500)
    wrong, probs = first < 0.65, np.c_[first, 1 - first]
    shares, plain, ratios = [], [], []
    for seed in range(300):
        checks = checked_in_batches(probs, [100, 100, 100], seed)
        hits = wrong[checks.rows]
        sample = sample_of(checks, 500)
        share = sample.share(wrong[sample.checks.rows])
        binomial = binomtest(hits[checks.random].sum(), checks.random.sum())
        ratios.append(np.ptp(share.interval) / np.ptp(binomial.proportion_ci(method="wilson")))
        shares.append(share)
        plain.append(binomial.statistic)
    assert np.mean([s.interval[0] <= wrong.mean() <= s.interval[1] for s in shares]) > 0.92
    assert np.mean([s.value for s in shares]) == pytest.approx(wrong.mean(), abs=0.01)
    assert np.mean(ratios) < 1.02
    assert np.mean(plain) < wrong.mean() - 0.03


def test_the_share_is_right_on_average_over_every_possible_draw():
    wrong, kinds, shares = np.arange(7) < 4, np.array([1, 1, 0, 1, 1, 1], bool), []
    for first in itertools.permutations(range(7), 2):
        chosen = min(set(range(7)) - set(first))
        for last in itertools.permutations(set(range(7)) - {*first, chosen}, 3):
            rows = np.array([*first, chosen, *last])
            shares.append(estimate_share(Checks(rows, rows, kinds), wrong[rows], 7).value)
    assert np.mean(shares) == pytest.approx(4 / 7)


def test_where_every_row_is_checked_the_share_is_known():
    checks = Checks(np.arange(40), np.zeros(40, int), np.ones(40, bool))
    assert estimate_share(checks, np.arange(40) < 10, 40).interval == [0.25, 0.25]


def test_a_random_check_without_an_answer_could_be_either():
    checks = Checks(np.arange(100), np.where(np.arange(100) < 25, -1, 0), np.ones(100, bool))
    low, high = estimate_share(checks, np.zeros(100, bool), 5000).interval
    assert (low, high) == pytest.approx((0, binomtest(25, 100).proportion_ci(method="wilson").high))


def test_confusions_count_random_checks():
    checks = Checks(np.arange(7), np.array([0, 1, 1, 1, 1, 1, 1]), np.arange(7) != 2)
    found = wrong_labels(sample_of(checks, 50), np.array([1, 1, 0, 1, 1, 1, 1]), "ab")
    assert found["confusions"] == [{"true": "a", "given": "b", "count": 1, "of": 1}]


def test_rows_that_no_draw_could_reach_are_told_from_the_others_and_seldom_by_mistake():
    def strata(drawn_from, seed):
        rows = np.random.default_rng(seed).permutation(drawn_from)[:100]
        checks = Checks(rows, rows, np.ones(100, bool))
        return strata_of(checks, [np.arange(3000)], np.ones(3000, bool))

    assert np.mean([strata(3000, seed).any() for seed in range(300)]) < 0.02
    found = strata(2400, 0)
    assert found[2400:].all() and not found[:2300].any()


def test_batches_start_at_random_then_favour_close_calls_and_repeat_no_row():
    first = np.linspace(0.5, 1, 2000)
    checks = checked_in_batches(np.c_[first, 1 - first], [60, 140, 100], seed=0)
    assert len(set(checks.rows)) == 300
    assert [part.sum() for part in np.split(checks.random, [60, 200])] == [60, 65, 25]
    assert checks.rows[~checks.random].max() < 300
    assert checks.rows[checks.random].mean() == pytest.approx(1000, abs=150)


def test_a_batch_ends_with_the_last_unchecked_row():
    checks = checked_in_batches(np.full((130, 2), 0.5), [100, 100, 100], seed=0)
    assert sorted(checks.rows) == list(range(130))
