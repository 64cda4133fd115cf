"""Estimates from checks, against populations whose every row is known."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from surefoot.labels.checks import (
    Checks,
    confusions,
    estimate_share,
    next_checks,
    random_among_next,
)


def checked_in_batches(probs, batches, seed):
    generator, checks = np.random.default_rng(seed), Checks.none()
    for count in batches:
        unchecked = np.setdiff1d(np.arange(len(probs)), checks.rows)
        at_random = random_among_next(count, checks)
        rows, random = next_checks(count, at_random, unchecked, probs, generator)
        rows, random = np.append(checks.rows, rows), np.append(checks.random, random)
        checks = Checks(rows, np.zeros(len(rows), int), random)
    return checks


def test_with_random_checks_alone_the_interval_is_wilsons():
    checks = Checks(np.arange(80), np.zeros(80, int), np.ones(80, bool))
    for hits in (0, 13, 80):
        share = estimate_share(checks, np.arange(80) < hits, 5000)
        assert share.value == hits / 80
        assert share.interval == pytest.approx(binomtest(hits, 80).proportion_ci(method="wilson"))


def test_the_interval_holds_where_chosen_checks_use_up_the_wrong_labels():
    first = np.linspace(0.5, 1, 500)
    wrong, probs = first < 0.65, np.c_[first, 1 - first]
    shares, plain = [], []
    for seed in range(300):
        checks = checked_in_batches(probs, [100, 100, 100], seed)
        hits = wrong[checks.rows]
        share = estimate_share(checks, hits, 500)
        binomial = binomtest(hits[checks.random].sum(), checks.random.sum())
        assert np.ptp(share.interval) <= np.ptp(binomial.proportion_ci(method="wilson"))
        shares.append(share)
        plain.append(binomial.statistic)
    assert np.mean([s.interval[0] <= wrong.mean() <= s.interval[1] for s in shares]) > 0.92
    assert np.mean([s.value for s in shares]) == pytest.approx(wrong.mean(), abs=0.01)
    assert np.mean(plain) < wrong.mean() - 0.03


def test_the_share_is_right_on_average_over_every_possible_draw():
    wrong, kinds, shares = np.arange(7) < 4, np.array([1, 1, 0, 1, 1], bool), []
    for first in itertools.permutations(range(7), 2):
        chosen = min(set(range(7)) - set(first))
        for last in itertools.permutations(set(range(7)) - {*first, chosen}, 2):
            rows = np.array([*first, chosen, *last])
            shares.append(estimate_share(Checks(rows, rows, kinds), wrong[rows], 7).value)
    assert np.mean(shares) == pytest.approx(4 / 7)


def test_where_every_row_is_checked_the_share_is_known():
    checks = Checks(np.arange(40), np.zeros(40, int), np.ones(40, bool))
    assert estimate_share(checks, np.arange(40) < 10, 40).interval == [0.25, 0.25]


def test_confusions_count_random_checks_of_labelled_rows():
    checks = Checks(np.arange(4), np.array([0, 1, 1, 1]), np.array([True, True, False, True]))
    assert confusions(checks, np.array([1, 1, 0, -1]), 2).tolist() == [[0, 1], [0, 1]]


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
