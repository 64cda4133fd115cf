import math

import pytest
from helpers import options

from surefoot import InputError
from surefoot.selection import pacing
from surefoot.selection.schedule import Schedule

GROWING = ("linear", "quad", "root", "step", "exp", "log")


@pytest.mark.parametrize(
    ("epochs", "steps", "counts"),
    [
        (5, 1_760, (10, 13, 8, 21, 19, 7)),
        (25, 8_800, (46, 61, 36, 105, 90, 28)),
        (100, 35_200, (182, 242, 141, 417, 355, 109)),
    ],
)
def test_the_curriculum_studys_round_counts(epochs, steps, counts):
    for name, count in zip(GROWING, counts, strict=True):
        rounds = list(Schedule(45_000, options("curriculum", pacing=name, epochs=epochs)))
        assert (len(rounds), sum(round.steps for round in rounds)) == (count, steps), name


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("linear", 0.4),
        ("quad", 0.25),
        ("root", 0.6),
        ("step", 0.2),
        ("exp", 0.2 + 0.8 * (math.e**2.5 - 1) / (math.e**10 - 1)),
        ("log", 0.2 + 0.8 * (1 + 0.1 * math.log(0.25 + math.e**-10))),
    ],
)
def test_closed_forms_at_a_quarter_of_the_reach(name, right):
    assert pacing.PACINGS[name].share(0.2, reach=0.8, start=0.2) == pytest.approx(right)


def sizes(samples, recipe, **given):
    return [round.pool_size for round in Schedule(samples, options(recipe, **given))]


@pytest.mark.parametrize("name", GROWING)
def test_a_tiny_reach_does_not_overflow(name):
    assert sizes(1000, "curriculum", pacing=name, reach=0.01, rounds=3) == [200, 1000, 1000]


def test_a_budget_in_rounds_counts_the_warmup():
    found = sizes(1000, "curriculum", rounds=5, warmup=1, batch_size=10)
    assert found == [1000, 400, 600, 800, 1000]


def test_a_reach_above_one_never_uses_all_data():
    assert sizes(1000, "curriculum", rounds=4, reach=1.6) == [200, 325, 450, 575]


def test_the_smallest_pools():
    assert sizes(1000, "curriculum", rounds=1, start=0, batch_size=50) == [50]
    assert sizes(1000, "max-entropy", rounds=1, warmup=0, keep=1e-6) == [1]


def test_a_fraction_of_an_epoch():
    rounds = Schedule(1000, options(epochs=2.5, batch_size=100))
    assert [round.steps for round in rounds] == [10, 10, 5]


@pytest.mark.parametrize("broken", [lambda progress: math.nan, lambda: 1, lambda progress: "all"])
def test_a_broken_pacing_is_named(broken):
    with pytest.raises(InputError, match=r"The pacing .*lambda"):
        sizes(100, "curriculum", rounds=2, pacing=broken)
