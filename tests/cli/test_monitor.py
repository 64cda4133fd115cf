import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY_RUN, allowing, train
from own_data import photo_folder

import surefoot
from surefoot import InputError, SurefootWarning

pytestmark = allowing("The model ignores categories", "Many numbers or dates lie outside")


def customers(n, seed, leaving=0.3, gap=2.5):
    random = np.random.default_rng(seed)
    leaves = random.random(n) < leaving
    return pd.DataFrame(
        {
            "calls": (random.normal(size=n) + gap * leaves).round(3),
            "spend": random.normal(100, 10, n).round(2),
            "plan": random.choice(["basic", "<b>pro</b>"], n),
            "fate": np.where(leaves, "go", "stay"),
        }
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("monitor") / "run"
    return train(customers(2000, 0), out, model="linear", label_column="fate").out


def alarms(result):
    return {check["name"] for check in result["checks"] if check["alarm"]}


def test_a_batch_like_the_training_data_passes_the_gate(run, cli):
    customers(1000, 1).to_csv("new.csv", index=False)
    ended = cli("monitor", run, "new.csv", "--gate", "--target-accuracy", 0.95, "--coverage", 0.9)
    assert (ended.status, ended.err) == (0, "")
    assert "No alarm" in ended.out and "Accuracy of answered rows" in ended.out


def test_the_figures_are_those_of_the_table_of_predictions(run):
    rows = customers(500, 2)
    rows.loc[200:, "fate"] = None
    result = surefoot.monitor(run, rows, target_accuracy=0.95, coverage=0.9)
    table = surefoot.load(run).decide(rows, target_accuracy=0.95, coverage=0.9)
    known, found = table[:200], {check["name"]: check["value"] for check in result["checks"]}
    is_right = known.prediction == known.label
    assert result["unfamiliar_share"] == pytest.approx(table.unfamiliar.mean())
    assert result["abstained_share"] == pytest.approx(table.abstain.mean())
    assert (result["labelled"], result["accuracy"]) == (200, pytest.approx(is_right.mean()))
    assert found["target_accuracy"] == pytest.approx(is_right[~known.abstain].mean())
    covered = [label in own.split("|") for label, own in zip(known.label, known.set, strict=True)]
    assert found["coverage"] == pytest.approx(np.mean(covered))


def test_a_changed_mix_is_estimated_without_labels(run):
    rows = customers(3000, 3, leaving=0.9)
    result = surefoot.monitor(run, rows.drop(columns="fate"))
    table = surefoot.load(run).decide(rows)
    accuracy = (table.prediction == table.label).mean()
    assert "class_shares" in alarms(result)
    assert result["class_shares"]["go"] == pytest.approx(0.9, abs=0.03)
    assert result["estimated_accuracy"] == pytest.approx(accuracy, abs=0.025)
    assert result["expected"]["accuracy"] - accuracy > 0.04


def test_only_labels_show_that_the_classes_changed_their_meaning(run):
    rows = customers(600, 4)
    rows["fate"] = rows.fate.sample(frac=1, random_state=0).to_numpy()
    promises = {"target_accuracy": 0.9, "coverage": 0.9, "per_class": True}
    assert not surefoot.monitor(run, rows.drop(columns="fate"), **promises)["alarm"]
    broken = {"accuracy", "target_accuracy", "class_accuracy", "coverage", "class_coverage"}
    assert alarms(surefoot.monitor(run, rows, **promises)) == broken


@pytest.mark.parametrize("stand_in", [-999, 999])
def test_a_stand_in_for_a_counts_zeros_is_drift_on_either_side(stand_in):
    def with_count(rows):
        return rows.assign(returns=np.random.default_rng(len(rows)).poisson(0.25, len(rows)))

    run = train(with_count(customers(1000, 0)), model="linear", label_column="fate")
    rows = with_count(customers(500, 1)).replace({"returns": {0: stand_in}})
    columns = surefoot.monitor(run, rows)["columns"]
    assert [column["column"] for column in columns if column["drifted"]] == ["returns"]


@allowing(".*'paused'")
def test_labels_that_are_no_class_of_the_run_raise_an_alarm(run):
    rows = customers(100, 1)
    rows.loc[:9, "fate"] = "paused"
    assert "new_classes" in alarms(surefoot.monitor(run, rows))


def test_the_page_follows_a_drift_over_time(run, cli, open_page):
    rows = customers(1400, 5).drop(columns="fate")
    rows["day"] = pd.date_range("2026-01-05", periods=70).repeat(20).strftime("%d.%m.%Y")
    rows.loc[700:, ["spend", "plan"]] = 900, "<i>gold</i>"
    rows.to_csv("new.csv", index=False)
    ended = cli("monitor", run, "new.csv", "--out", "seen", "--gate", "--json")
    result = json.loads(ended.out)
    assert ended.status == 3 and result == json.loads(Path("seen/monitor.json").read_text())
    assert {c["column"] for c in result["columns"] if c["drifted"]} == {"spend", "plan"}
    weeks = result["periods"]
    assert [(week["start"], week["rows"]) for week in weeks[:2]] == [
        ("2026-01-05", 140),
        ("2026-01-12", 140),
    ]
    assert [week["unfamiliar_share"] > 0.5 for week in weeks] == [False] * 5 + [True] * 5
    page = open_page("seen/report.html")
    assert page.locator("svg").count() == 5 and not page.locator("i").count()
    assert "plan: <i>gold</i>" in page.inner_text("main")


def test_the_rows_to_check_come_back_and_only_the_random_ones_count(run, cli):
    rows = customers(1000, 6)
    rows.drop(columns="fate").to_csv("new.csv", index=False)
    cli("monitor", run, "new.csv", "--out", "seen")
    checks = pd.read_csv("seen/check.csv")
    assert checks.reason.value_counts().to_dict() == {
        "random": 100,
        "unfamiliar": 25,
        "doubtful": 25,
    }
    assert checks.id.is_unique and (checks.calls.to_numpy() == rows.calls[checks.id]).all()
    checks.assign(fate=rows.fate[checks.id].to_numpy()).to_csv("seen/check.csv", index=False)
    ended = cli("monitor", run, "seen/check.csv", "--json")
    assert json.loads(ended.out)["labelled"] == 100 and "Left out: 50 rows" in ended.err
    ended = cli("recalibrate", run, "--fit-on", "seen/check.csv", "--out", "copy", "--json")
    assert json.loads(ended.out)["data"]["validation"] == 100
    assert "would be lost" in cli("monitor", run, "seen/check.csv", "--out", "seen").err
    assert "kept in seen/check.kept-1.csv" in cli("monitor", run, "new.csv", "--out", "seen").err


def test_a_run_of_the_first_release_is_monitored_and_recalibrated(cli):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip")
    ended = cli("monitor", "table", "table.csv", "--json", "--out", "seen")
    result = json.loads(ended.out)
    assert "cannot tell unfamiliar rows" in ended.err and result["unfamiliar_share"] is None
    assert [check["name"] for check in result["checks"]] == ["doubtful", "class_shares", "accuracy"]
    assert cli("recalibrate", "table", "--fit-on", "table.csv", "--out", "copy").status == 0
    assert len(surefoot.load("copy").decide("table.csv", coverage=0.9)) == result["n"]


@allowing(*TINY_RUN, "Recalibration on the fresh rows: No prediction is wrong")
def test_images_to_check_come_back_as_a_table_of_paths(no_report):
    photo_folder("photos", each=15)
    photo_folder("new", each=12, seed=1)
    for colour in ("red", "green", "blue"):
        Path("new", colour).rename(Path("new", f"from-{colour}"))
    run = train("photos", model="linear")
    assert surefoot.monitor(run, "new", out="seen")["labelled"] == 0
    checks = pd.read_csv("seen/check.csv")
    checks.assign(label=checks.id.str.extract("from-(.*)/")[0]).to_csv("done.csv", index=False)
    assert surefoot.monitor(run, "done.csv")["accuracy"] == 1
    assert surefoot.recalibrate(run, "done.csv", out="copy").validation.n == 36


def test_bad_flags_get_a_message(run, cli):
    customers(50, 7).assign(day="01/02/2026").to_csv("new.csv", index=False)
    assert "may begin with the day or the month" in cli("monitor", run, "new.csv").err
    assert "holds no dates" in cli("monitor", run, "new.csv", "--date-column", "plan").err
    assert "Did you mean 'day'" in cli("monitor", run, "new.csv", "--date-column", "dy").err
    assert "holds a run" in cli("monitor", run, "new.csv", "--out", run).err
    with pytest.raises(InputError, match="`adapt` has no effect"):
        surefoot.monitor(run, "new.csv", adapt=True)


def test_fresh_rows_renew_the_probabilities_and_the_promise(run):
    fresh, later = customers(1500, 8, 0.5, gap=1.5), customers(4000, 9, 0.5, gap=1.5)
    copy = surefoot.recalibrate(run, fresh, out="copy")
    assert {"target_accuracy", "columns"} <= alarms(
        surefoot.monitor(run, later, target_accuracy=0.85)
    )
    result = surefoot.monitor(copy, later, target_accuracy=0.85)
    assert not result["alarm"] and result["abstained_share"] < 0.7
    assert (result["basis"]["source"], result["basis"]["rows"]) == ("fresh labelled rows", 1500)
    codes = (later.fate == "stay").astype(int)
    before, after = (
        surefoot.audit(codes, probs=surefoot.load(r).predict(later)) for r in (run, copy)
    )
    assert after.ece < 0.03 < 0.1 < before.ece
    page = Path("copy/report.html").read_text()
    assert "the fresh rows" in page


def test_rows_that_are_not_fresh_or_not_labelled(run):
    with pytest.raises(InputError, match="are in the training data"):
        surefoot.recalibrate(run, customers(2000, 0), out="copy")
    with pytest.raises(InputError, match=r"0 labelled rows.*in the column 'fate'"):
        surefoot.recalibrate(run, customers(99, 1).drop(columns="fate"), out="other")
    with pytest.raises(InputError, match="All 99 labelled rows are of the class 'stay'"):
        surefoot.recalibrate(run, customers(99, 1, leaving=0), out="other")
    with pytest.warns(SurefootWarning, match="'spend' in 99 of 99 rows"):
        surefoot.recalibrate(run, customers(99, 1).assign(spend=None), out="without-spend")
    with pytest.warns(SurefootWarning, match="no class 'left'"):
        rows = customers(1000, 2)
        rows.loc[:99, "fate"] = "left"
        other = surefoot.recalibrate(run, rows, out="other")
    with pytest.warns(SurefootWarning, match="out of reach"):
        assert surefoot.load(other).decide(customers(99, 3), target_accuracy=0.95).abstain.all()


@pytest.mark.parametrize(
    ("name", "first", "a_day"),
    [
        ("day", 46027, 1),
        ("OrderDate", 46027.75, 1),
        ("timestamp", 1767571200, 86_400),
        ("created_at", 1767571200_000, 86_400_000),
        ("date", 20260105, 1),
    ],
)
def test_dates_that_are_numbers_are_followed_over_time(run, name, first, a_day):
    rows = customers(90, 1).assign(salary=46000, **{name: first + a_day * (np.arange(90) // 30)})
    rows.loc[89, name] = None
    rows.to_csv("new.csv", index=False, sep=";", decimal=",")
    for samples in (rows, "new.csv"):
        with pytest.warns(SurefootWarning, match="is 2026-01-05"):
            periods = surefoot.monitor(run, samples)["periods"]
        days = [(period["start"], period["rows"]) for period in periods]
        assert days == [("2026-01-05", 30), ("2026-01-06", 30), ("2026-01-07", 29)]


@allowing("The column 'sold' is read as")
def test_other_numbers_are_dates_only_on_request_and_then_do_not_drift(no_report):
    run = train(
        customers(400, 0).assign(sold=45000 + np.arange(400) // 9),
        model="linear",
        label_column="fate",
    )
    rows = customers(400, 1).assign(sold=46027)
    plain, dated = surefoot.monitor(run, rows), surefoot.monitor(run, rows, date_column="sold")
    assert (plain["periods"], "columns" in alarms(plain)) == ([], True)
    assert (dated["periods"][0]["start"], "columns" in alarms(dated)) == ("2026-01-05", False)


def test_the_rows_to_check_keep_the_columns_to_look_them_up_by(run):
    rows = customers(300, 1).assign(fate=None, customer=[f"C{n:03}" for n in range(300)])
    surefoot.monitor(run, rows.rename(columns=str.title), out="seen")
    checks = pd.read_csv("seen/check.csv")
    assert list(checks) == ["id", "drawn", "fate", "reason", "Customer", "calls", "spend", "plan"]
    assert checks.Customer.tolist() == rows.customer[checks.id].tolist()


def test_the_gate_names_the_broken_promise_and_the_advice_can_be_followed(run, cli):
    def said(rows, *flags):
        rows.to_csv("new.csv", index=False)
        ended = cli("monitor", run, "new.csv", "--gate", *flags)
        return " ".join((ended.out + ended.err).split())

    shifted = customers(1000, 1, leaving=0.8, gap=1.5)
    words = said(shifted, "--coverage", 0.9)
    assert "Gate not passed: Coverage is" in words and "most of all 'go'" in words
    assert "surefoot recalibrate" in words
    assert "surefoot recalibrate" not in said(shifted.assign(fate=shifted.fate[:29]))
    words = said(shifted.replace({"go": "1", "stay": "0"}))
    assert "no class for 1,000 labels" in words and "surefoot recalibrate" not in words
    assert "no promise is checked" in said(shifted.drop(columns="fate"), "--coverage", 0.9)
    assert max(check["expected"] for check in surefoot.monitor(run, shifted[:1])["checks"]) < 1
