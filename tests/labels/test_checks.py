"""Estimates from checks, against populations whose every row is known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, hypergeom

from surefoot.labels.check_sample import CheckSample, wrong_labels
from surefoot.labels.checks import FIRST_RANDOM, Checks
from surefoot.labels.choosing import drawn, in_turn, random_among_next
from surefoot.labels.slips import Slips
from surefoot.labels.strata import strata_of


def checked_in_batches(true, batches, seed):
    """The first rows are the most useful ones."""
    generator, checks = np.random.default_rng(seed), Checks.none()
    for count in batches:
        unchecked = np.setdiff1d(np.arange(len(true)), checks.rows)
        random = random_among_next(count, max(0, FIRST_RANDOM - checks.random.sum()), generator)
        rows = in_turn(random, unchecked, unchecked, generator)
        rows, random = np.append(checks.rows, rows), np.append(checks.random, random[: len(rows)])
        checks = Checks(rows, true[rows], random)
    return checks


def sample_of(checks, population, **known):
    sample = CheckSample.of(checks, np.zeros(population, int), np.ones(population, bool))
    return replace(sample, **known)


def drawn_by_need(true, needs, count, seed):
    rows, chances = drawn(np.arange(len(true)), needs, count, np.random.default_rng(seed))
    return Checks(rows, true[rows], np.ones(count, bool), chances)


def held(shares, truth):
    return np.mean([share.interval[0] <= truth <= share.interval[1] for share in shares])


@pytest.mark.parametrize("hits", [0, 6, 50, 150, 300])
def test_with_even_draws_alone_the_interval_is_a_little_wider_than_the_exact_one(hits):
    checks = Checks(np.arange(300), 1 * (np.arange(300) < hits), np.ones(300, bool))
    share, exact = sample_of(checks, 50_000).share(1), binomtest(hits, 300).proportion_ci()
    assert share.value == pytest.approx(hits / 300)
    assert 0.8 < np.ptp(share.interval) / np.ptp(exact) < 1.2
    assert share.interval == pytest.approx(exact, abs=0.015)


def test_the_interval_holds_where_chosen_checks_use_up_the_wrong_labels():
    wrong = 1 * (np.arange(500) < 150)
    draws = [checked_in_batches(wrong, [100, 100, 100], seed) for seed in range(300)]
    shares = [sample_of(checks, 500).share(1) for checks in draws]
    assert held(shares, 0.3) > 0.93
    assert np.mean([share.value for share in shares]) == pytest.approx(0.3, abs=0.01)
    assert np.mean([checks.answers[checks.random].mean() for checks in draws]) < 0.2


def test_the_share_is_right_on_average_over_every_possible_draw():
    wrong, kinds, shares = 1 * (np.arange(7) < 4), np.array([1, 1, 0, 1, 1, 1], bool), []
    for first in itertools.permutations(range(7), 2):
        chosen = min(set(range(7)) - set(first))
        for last in itertools.permutations(set(range(7)) - {*first, chosen}, 3):
            rows = np.array([*first, chosen, *last])
            shares.append(sample_of(Checks(rows, wrong[rows], kinds), 7).share(1).value)
    assert np.mean(shares) == pytest.approx(4 / 7)


@pytest.mark.parametrize("rate", [0.02, 0.3])
@pytest.mark.parametrize("model", ["right", "useless", "contrary", "sure of itself"])
def test_a_poor_label_model_costs_width_and_never_validity(model, rate):
    random = np.random.default_rng(0)
    chance = random.beta(0.2 * rate / (1 - rate), 0.2, 5000)
    true = 1 * (random.random(5000) < chance)
    thought = {
        "right": chance,
        "useless": random.permutation(chance),
        "contrary": 1 - chance,
        "sure of itself": np.zeros(5000),
    }[model]
    needs, expected = np.sqrt(thought * (1 - thought)), np.c_[1 - thought, thought]
    draws = (drawn_by_need(true, needs, 300, seed) for seed in range(300))
    shares = [sample_of(checks, 5000, expected=expected).share(1) for checks in draws]
    assert held(shares, true.mean()) >= 0.93
    plain = binomtest(round(300 * true.mean()), 300).proportion_ci()
    is_narrower = np.mean([np.ptp(s.interval) for s in shares]) < 0.8 * np.ptp(plain)
    assert is_narrower == (model == "right" and rate > 0.1)


def test_checks_are_worth_as_many_random_ones_as_their_estimates_spread_shows():
    random = np.random.default_rng(1)
    chance = random.beta(0.2, 0.2, 20_000)
    true, expected = 1 * (random.random(20_000) < chance), np.c_[1 - chance, chance]
    draws = (drawn_by_need(true, np.sqrt(chance * (1 - chance)), 200, s) for s in range(300))
    samples = [sample_of(checks, 20_000, expected=expected) for checks in draws]
    by_spread = true.var() / np.var([sample.share(1).value for sample in samples])
    assert by_spread > 600
    assert np.median([sample.worth(2) for sample in samples]) == pytest.approx(by_spread, rel=0.2)


def test_a_known_rate_of_slips_is_taken_out_of_a_share():
    answers = 1 * (np.arange(1000) < 260)
    checks, slips = Checks(np.arange(1000), answers, np.ones(1000, bool)), Slips(0.1, (0.05, 0.15))
    share, plain = (sample_of(checks, 10**6, **own).share(1) for own in ({"slips": slips}, {}))
    assert share.value == pytest.approx((0.26 - 0.1) / 0.8)
    assert np.ptp(share.interval) > 1.5 * np.ptp(plain.interval)


def test_where_every_row_is_checked_the_share_is_known():
    checks = Checks(np.arange(40), 1 * (np.arange(40) < 10), np.ones(40, bool))
    assert sample_of(checks, 40).share(1).interval == [0.25, 0.25]


def test_a_random_check_without_an_answer_could_be_either():
    def interval(first):
        answers = np.where(np.arange(100) < 25, first, 0)
        return (
            sample_of(Checks(np.arange(100), answers, np.ones(100, bool)), 5000).share(1).interval
        )

    assert interval(-1) == pytest.approx([interval(0)[0], interval(1)[1]])


def test_confusions_count_random_checks():
    checks = Checks(np.arange(7), np.array([0, 1, 1, 1, 1, 1, 1]), np.arange(7) != 2)
    given = np.r_[1, 1, 0, np.ones(47, int)]
    [found] = wrong_labels(sample_of(checks, 50), given, "ab")["confusions"][:1]
    assert found.items() >= {"true": "a", "given": "b", "count": 1, "of": 1}.items()


def test_rows_that_no_draw_could_reach_are_told_from_the_others_and_seldom_by_mistake():
    def strata(drawn_from, seed):
        rows = np.random.default_rng(seed).permutation(drawn_from)[:100]
        checks = Checks(rows, rows, np.ones(100, bool))
        return strata_of(checks, [np.arange(3000)], np.ones(3000, bool))

    assert np.mean([strata(3000, seed).any() for seed in range(300)]) < 0.02
    found = strata(2400, 0)
    assert found[2400:].all() and not found[:2300].any()


def test_batches_start_at_random_then_take_the_useful_rows_and_repeat_none():
    checks = checked_in_batches(np.zeros(2000, int), [20, 105, 100], seed=0)
    assert len(set(checks.rows)) == 225
    assert [part.sum() for part in np.split(checks.random, [20, 125])] == [20, 30, 25]
    assert checks.rows[~checks.random].max() < 225
    assert checks.rows[checks.random].mean() == pytest.approx(1000, abs=200)


def test_a_batch_ends_with_the_last_unchecked_row():
    checks = checked_in_batches(np.zeros(130, int), [100, 100, 100], seed=0)
    assert sorted(checks.rows) == list(range(130))


@pytest.mark.parametrize("usual", [0.0, 0.02, 0.12, 0.5, 0.98, 1.0])
def test_a_random_sample_is_seldom_taken_for_a_picked_one(usual):
    count, population = 40, 4000
    checks = Checks(np.arange(count), np.zeros(count, int), np.ones(count, bool))
    sample, refused, total = sample_of(checks, population), [], round(usual * population)
    for marked in range(max(0, total + count - population), min(count, total) + 1):
        marks = np.zeros(population, bool)
        marks[:marked] = marks[count : count + total - marked] = True
        refused += [marked] * sample.is_unlike_its_rows(marks)
    assert hypergeom.pmf(refused, population, total, count).sum() < 0.001
    assert bool(refused) == (0 < usual < 1)
