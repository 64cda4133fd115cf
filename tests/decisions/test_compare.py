"""`compare` against counts made by hand, and McNemar's test."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train
from scipy.stats import binomtest

import surefoot

pytestmark = [pytest.mark.usefixtures("no_report"), allowing("Left out", "Rows are grouped")]


def rows(count, seed, classes="abc"):
    random = np.random.default_rng(seed)
    codes = random.integers(len(classes), size=count)
    table = pd.DataFrame(2 * np.eye(4)[codes] + random.normal(size=(count, 4))).add_prefix("x")
    return table.round(4).assign(label=np.array([*classes])[codes])


@pytest.fixture
def runs():
    return (
        train(rows(400, 0).drop(columns="x0"), "old", model="linear"),
        train(rows(400, 1), "new", model="linear"),
    )


def test_the_difference_and_the_changed_rows_are_those_counted_by_hand(runs):
    later = rows(1500, 2).set_axis(range(9000, 10_500))
    old, new = (surefoot.load(run).decide(later).prediction for run in runs)
    mended, broken = (
        ((a == later.label) & (b != later.label)).sum() for a, b in ((new, old), (old, new))
    )
    found = surefoot.compare(*runs, later)
    accuracy = found.to_dict()["metrics"]["accuracy"]
    assert accuracy["difference"] == pytest.approx((mended - broken) / 1500)
    assert np.ptp(accuracy["interval"]) == pytest.approx(
        3.92 * (mended + broken) ** 0.5 / 1500, rel=0.05
    )
    assert binomtest(mended, mended + broken).pvalue < 0.01 and found.verdict == "better"
    assert found.changed.index.equals(later.index[old != new])
    assert (found.changed.outcome == "mended").sum() == mended
    recall = (new == "a")[later.label == "a"].mean()
    assert found.to_dict()["by_class"][0]["new"] == pytest.approx(recall)


def test_the_gate_passes_only_a_run_that_is_shown_no_worse(runs, cli):
    rows(1500, 2).to_csv("many.csv", index=False)
    rows(30, 2).to_csv("few.csv", index=False)
    rows(1500, 2).drop(columns="label").to_csv("blank.csv", index=False)
    cases = {
        "old new many.csv": 0,
        "new old many.csv": 3,
        "old new blank.csv": 3,
        "new new many.csv": 0,
    }
    cases |= {"old new few.csv": 3, "old new few.csv --margin 0.3": 0}
    assert {case: cli("compare", *case.split(), "--gate").status for case in cases} == cases


def test_rows_that_trained_either_run_never_count(runs):
    fresh = rows(300, 2)
    mixed = pd.concat([rows(400, 0)[:50], fresh, rows(400, 1)[::-1]])
    mixed.to_csv("mixed.csv", index=False, sep=";", decimal=",")
    found, expected = (surefoot.compare(*runs, own).to_dict() for own in ("mixed.csv", fresh))
    assert found["metrics"] == expected["metrics"] and found["left_out"]["trained"] == 450
    with pytest.raises(surefoot.InputError, match="400 rows that trained"):
        surefoot.compare(*runs, rows(400, 1))
    shutil.rmtree("new/private-samples")
    with pytest.raises(surefoot.InputError, match="trained it"):
        surefoot.compare(*runs, "mixed.csv")
    assert surefoot.compare(*runs, fresh).to_dict()["metrics"] == expected["metrics"]


def test_rows_that_recalibrated_a_run_or_share_its_groups_never_count():
    visits = rows(900, 0).assign(patient_id=np.arange(900) // 3)
    run = train(visits[:301], model="linear")
    renewed = surefoot.recalibrate(run, visits[303:402], out="renewed")
    assert surefoot.compare(run, renewed, visits).to_dict()["left_out"] == {
        "trained": 400,
        "groups": 2,
    }
    found = surefoot.compare(run, run, visits, group_column="none")
    assert found.to_dict()["left_out"] == {"trained": 301, "groups": 0}


def test_new_rows_of_a_table_with_few_values_count_though_they_equal_old_ones():
    def coarse(seed):
        table = rows(400, seed)
        return table.assign(**{name: (table[name] > 1).astype(str) for name in table.columns[:4]})

    run = train(coarse(0), model="linear")
    assert surefoot.compare(run, run, coarse(1)).to_dict()["rows"] > 330
    with pytest.raises(surefoot.InputError, match="trained a run"):
        surefoot.compare(run, run, coarse(0))


def test_a_class_that_a_run_lacks_counts_as_wrong_for_it(runs, cli):
    train(rows(500, 3, "abcd"), "wider", model="linear")
    rows(800, 4, "abcd").to_csv("later.csv", index=False)
    found = json.loads(cli("compare", "new", "wider", "later.csv", "--json").out)
    of_d = found["by_class"][3]
    assert (of_d["old"], of_d["verdict"], found["classes"]["added"]) == (0, "better", ["d"])
    assert found["metrics"]["nll"]["old"] is None and found["verdict"] == "better"


def test_checking_the_changed_rows_gives_what_labelling_all_would(runs, cli):
    later = rows(600, 2)
    later.drop(columns="label").to_csv("later.csv", index=False)
    assert json.loads(cli("compare", "old", "new", "later.csv", "--json").out)["verdict"] is None
    asked = pd.read_csv("compare/check.csv")
    answered = asked.assign(label=later.label[asked.id].to_numpy())
    answered.to_csv("compare/check.csv", index=False)
    ended = cli("compare", "old", "new", "later.csv", "--checked", "compare/check.csv", "--json")
    found, expected = json.loads(ended.out), surefoot.compare(*runs, later).to_dict()
    whole = expected["metrics"]["accuracy"]["interval"]
    assert found["metrics"]["accuracy"]["interval"] == pytest.approx(whole)
    assert pd.read_csv("compare/check.csv").equals(answered)
    moved = later.drop(columns="label").sort_values("x1")
    assert (
        surefoot.compare(*runs, moved, checked=answered).to_dict()["outcomes"] == found["outcomes"]
    )
    with pytest.raises(surefoot.InputError, match="not among the compared rows"):
        surefoot.compare(*runs, rows(600, 9), checked=answered)
    some = surefoot.compare(*runs, "later.csv", checked=answered[:30]).to_dict()["metrics"]
    assert some["accuracy"]["interval"][0] < whole[0] < whole[1] < some["accuracy"]["interval"][1]
