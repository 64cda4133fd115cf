import numpy as np
import pytest
import torch
from helpers import options

from surefoot.labels.noise import Noise
from surefoot.labels.targets import Targets
from surefoot.selection import scores
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Selector, describe_pool


def selector(labels, table=None, **given):
    given = {"rounds": 3, "warmup": 0, **given}
    table = None if table is None else ScoreTable.fixed(np.array(table, float))
    return Selector(
        Targets(np.array(labels), max(labels) + 1), options("max-entropy", **given), table
    )


def next_pool(chooser):
    pool = chooser.deal().order
    chooser.move_to(chooser.index + 1)
    return pool


def test_scores_in_closed_form():
    logits, labels = np.log([[0.5, 0.25, 0.25]]) + 7, np.array([1])
    assert scores.entropy(logits, labels) == pytest.approx(1.5 * np.log(2))
    assert scores.loss(logits, labels) == pytest.approx(np.log(4))
    assert scores.margin(logits, labels) == pytest.approx(-0.25)


def test_the_error_of_many_classes_is_half_the_corrected_losss_gradient():
    logits = torch.tensor(np.random.default_rng(0).normal(size=(9, 300)) * 5, requires_grad=True)
    labels = np.append(logits[:4].argmax(dim=1), range(5))
    (0.7 * logits.softmax(dim=1)[range(9), labels] + 0.3 / 300).log().sum().backward()
    found = scores.error(logits.detach().numpy(), labels, Noise(rate=0.3))
    np.testing.assert_allclose(found, logits.grad.abs().sum(dim=1) / 2)


@pytest.mark.parametrize(("order", "right"), [("hard-first", 1), ("easy-first", 0)])
def test_a_pool_of_one_by_entropy(order, right):
    chooser = selector([1, 1], keep=0.5, order=order)
    chooser.observe(np.arange(2), np.log([[0.1, 0.9], [0.4, 0.6]]))
    assert next_pool(chooser).tolist() == [right]


@pytest.mark.parametrize("order", ["hard-first", "easy-first"])
def test_a_sample_never_scored_goes_first(order):
    chooser = selector([0] * 4, keep=0.25, order=order)
    chooser.observe(np.array([0, 1, 3]), np.array([[0.0, 0], [0, 1], [0, 50]]))
    assert next_pool(chooser).tolist() == [2]


@pytest.mark.parametrize("table", [None, [1.0] * 1000])
def test_ties_break_by_seed_and_not_by_row(table):
    one, again, other = (next_pool(selector([0] * 1000, table, seed=s)) for s in (0, 0, 1))
    assert len(set(one)) == len(one) == 300
    assert one.tolist() == again.tolist()
    assert set(one) != set(other)
    assert 440 < one.mean() < 560


@pytest.mark.parametrize("seed", range(20))
def test_a_stratified_pool_is_each_classs_hardest_within_one_of_its_share(seed):
    random = np.random.default_rng(seed)
    labels = np.append(random.choice(6, 300, p=random.dirichlet(np.full(6, 0.4))), 7)
    difficulty = random.normal(size=301) + labels
    pool = next_pool(selector(labels, difficulty, stratify=True, keep=random.uniform(0.01, 0.99)))
    chosen = np.isin(np.arange(301), pool)
    for label in np.unique(labels):
        mine = labels == label
        assert abs(chosen[mine].sum() - mine.mean() * len(pool)) < 1
        left_out = difficulty[mine & ~chosen].max(initial=-np.inf)
        assert (difficulty[mine & chosen] > left_out).all()


def test_a_stratified_pool_is_shuffled():
    labels = np.repeat([0, 1], 500)
    pool = next_pool(selector(labels, np.arange(1000), stratify=True))
    assert np.count_nonzero(np.diff(labels[pool])) > 100


def test_random_keeps_one_shuffle_and_resample_draws_anew():
    fixed, fresh = (selector([0] * 100, order=order) for order in ("random", "resample"))
    first, second = next_pool(fixed), next_pool(fixed)
    assert set(first) == set(second)
    assert first.tolist() != second.tolist()
    assert set(next_pool(fresh)) != set(next_pool(fresh))


def test_a_table_gives_the_row_held_at_that_share_of_the_budget():
    table = ScoreTable(np.array([0, 1 / 3, 2 / 3]), np.arange(3.0)[:, None])
    assert [table.at(r / 6)[0] for r in range(6)] == [0, 0, 1, 1, 2, 2]


def test_pool_description():
    found = describe_pool(np.array([0, 1, 2, 3]), np.array([3, 4]), np.array([0, 0, 0, 1, 1]), 3)
    assert found == {"size": 4, "class_shares": [0.75, 0.25, 0], "overlap": 0.25}
