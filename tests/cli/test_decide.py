import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from scipy.special import softmax

import surefoot
from surefoot.calibration.predictions import Predictions
from surefoot.decisions.costs import Costs, cost_curves
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence

CLASSES = ["churn", "stay"]
COSTS = "true,stay,churn,ask\nstay,0,1,0.6\nchurn,10,,0.6\n"
MATRIX = np.array([[0, 10, 0.6], [1, 0, 0.6]])


def customers(n, seed, churn=0.05):
    """The probabilities are exact where 5% churn."""
    random = np.random.default_rng(seed)
    codes = (random.random(n) > churn).astype(int)
    x = 1.6 * np.eye(2)[codes] + random.normal(size=(n, 2))
    probs = softmax(1.6 * x + np.log([0.05, 0.95]), axis=1)
    columns = {
        "label": np.array(CLASSES)[codes],
        "prob_churn": probs[:, 0],
        "prob_stay": probs[:, 1],
    }
    return pd.DataFrame({"id": [f"c{row}" for row in range(n)], **columns})


@pytest.fixture
def decide(cli):
    customers(6000, 0).to_csv("held.csv", index=False)
    customers(4000, 1).to_csv("new.csv", index=False)
    Path("costs.csv").write_text(COSTS)

    def run(*flags, file="new.csv", fit_on="held.csv"):
        out = () if "--out" in flags else ("--out", "out.csv")
        ended = cli("decide", file, "--fit-on", fit_on, *out, *flags)
        assert "Traceback" not in ended.err
        return ended

    return run


def written():
    return pd.read_csv("out.csv", keep_default_na=False)


def test_labelled_new_rows_give_the_measured_cost_against_the_best_constant_decision(decide):
    customers(4000, 1, churn=0.6).to_csv("new.csv", index=False)
    found = json.loads(decide("--costs", "costs.csv", "--json").out)["costs"]["input"]
    rows = written()
    costs = MATRIX[pd.Index(CLASSES).get_indexer(rows.label)]
    decided = pd.Index([*CLASSES, "ask"]).get_indexer(rows.decision)
    assert found["cost"] == pytest.approx(costs[np.arange(len(rows)), decided].mean())
    assert found["best_constant"] == {
        "decision": "churn",
        "cost": pytest.approx(costs[:, 0].mean()),
    }
    assert found["cost"] > found["best_constant"]["cost"]
    said = decide("--costs", "costs.csv").out
    assert f"{found['cost']:.4g}" in said and f"{costs[:, 0].mean():.4g}" in said


def test_it_says_that_half_the_churners_are_answered_wrongly_and_can_bound_that(decide):
    customers(5000, 1, churn=0.5).to_csv("new.csv", index=False)

    def wrong_churners():
        churners = written().query("label == 'churn'")
        return (~churners.abstain & (churners.prediction == "stay")).mean()

    said = " ".join(decide("--target-accuracy", 0.95).out.split())
    assert wrong_churners() > 0.45
    assert "of the rows of 'churn' are answered wrongly. --per-class bounds that." in said
    assert "rests on 6,000 rows of held.csv, and is about agreement with their labels" in said
    decide("--target-accuracy", 0.95, "--per-class")
    assert wrong_churners() <= 0.05
    assert written().query("label == 'stay'").abstain.mean() < 0.5


def test_an_input_whose_labels_miss_the_promise_is_told_so(decide):
    customers(2000, 1, churn=0.3).to_csv("shifted.csv", index=False)
    for promise in ("--target-accuracy", "--coverage"):
        assert "miss the promise" not in decide(promise, 0.95).err
        assert "miss the promise" in decide(promise, 0.95, file="shifted.csv").err


def test_the_json_counts_what_the_table_holds(decide):
    flags = "--target-accuracy", 0.98, "--coverage", 0.98, "--costs", "costs.csv", "--json"
    result, table = json.loads(decide(*flags).out), written()
    members = [cell.split("|") for cell in table["set"]]
    covered = np.mean([label in own for label, own in zip(table.label, members, strict=True)])
    assert result["sets"]["input"]["covered"] == covered == pytest.approx(0.98, abs=0.008)
    assert result["abstention"]["abstained"] == table.abstain.sum()
    assert result["accuracy"] == table[~table.abstain].eval("label == prediction").mean()
    cheapest = (table[["prob_churn", "prob_stay"]].to_numpy() @ MATRIX).argmin(axis=1)
    assert table.decision.tolist() == [[*CLASSES, "ask"][at] for at in cheapest]
    assert set(table.decision) == {"churn", "stay", "ask"}
    cost = MATRIX[(table.label == "stay").astype(int), cheapest].mean()
    assert result["costs"]["input"]["cost"] == pytest.approx(cost)
    assert cost < 0.7 * result["costs"]["cost_of_likeliest"]


def test_the_order_of_columns_and_the_lack_of_labels_change_nothing(decide):
    decide("--coverage", 0.9, "--method", "none")
    plain = written()
    np.testing.assert_allclose(plain.prob_churn, pd.read_csv("new.csv").prob_churn)
    pd.read_csv("new.csv")[["prob_stay", "prob_churn", "id"]].to_csv("bare.csv", index=False)
    decide("--coverage", 0.9, "--method", "none", file="bare.csv")
    pd.testing.assert_frame_equal(written(), plain.drop(columns="label"))


def test_adapt_finds_the_share_of_churners_and_mends_the_errors(decide):
    shifted = customers(4000, 2, churn=0.5)
    shifted.to_csv("shifted.csv", index=False)
    result = json.loads(decide("--adapt", "--coverage", 0.9, "--json", file="shifted.csv").out)
    assert result["adapt"]["class_shares"]["churn"] == pytest.approx(0.5, abs=0.04)
    before = ((shifted.prob_churn > 0.5) != (shifted.label == "churn")).mean()
    assert 1 - result["accuracy"] < 0.55 * before
    assert result["sets"]["input"]["covered"] == pytest.approx(0.9, abs=0.03)
    assert "nothing was corrected" in " ".join(decide("--adapt").out.split())


def test_the_confidence_alone_is_enough_for_a_target_accuracy(decide):
    for name, seed in (("held.csv", 0), ("new.csv", 1)):
        random = np.random.default_rng(seed)
        confidence, predicted = random.uniform(0.2, 1, 5000), random.integers(9, size=5000)
        label = np.where(random.random(5000) < confidence, predicted, (predicted + 1) % 9)
        columns = {"label": label, "prediction": predicted, "confidence": confidence}
        pd.DataFrame(columns).to_csv(name, index=False)
    result = json.loads(decide("--target-accuracy", 0.7, "--json").out)
    answered = written().query("not abstain")
    assert 0.4 < answered.confidence.min() < 0.48  # above 0.4, the accuracy is 0.7
    assert result["accuracy"] == answered.eval("label == prediction").mean()
    assert "--coverage needs every class's probability" in decide("--coverage", 0.9).err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("true,stay,chrun\nstay,0,1\nchurn,10,0\n", "Did you mean 'churn'?"),
        ("true,stay,churn\nstay,0,1\n", "no row for 'churn'"),
        ("true,stay,ask\nstay,0,1\nchurn,10,1\n", "no column for 'churn'"),
        ("true,stay,churn\nstay,0,1\nchurn,10,0\nstay,0,2\n", "line 4: 'stay' has two rows"),
        ("true,stay,churn\nstay,0,1\nchurn,ten,0\n", "line 3: 'ten' in column 'stay'"),
        ("true,stay,churn\nstay,0,\nchurn,10,0\n", "deciding 'churn' for a true 'stay' is missing"),
        ("true,stay,churn\nstay,0,1\nchurn,10,0\nask,1,1\n", "the row 'ask' names no class"),
        ("predicted,stay,churn\nstay,0,10\nchurn,1,0\n", "the rows must be the true classes"),
        ("true,stay,churn\nstay,1,0\nchurn,0,10\n", "If these are gains"),
        ("true,stay,churn\nstay,0,$1\nchurn,10 €,0\n", "Give all in one currency"),
        ("true,decided,cost\nstay,churn,1\nchurn,stay,10\n", "column 'decided' names no class"),
        ("stay,churn\n0,1\n10,0\n", "under the header true,churn,stay,ask"),
    ],
)
def test_a_malformed_table_of_costs_is_explained(decide, text, words):
    Path("costs.csv").write_text(text)
    ended = decide("--costs", "costs.csv")
    assert (ended.status, words in ended.err, Path("out.csv").exists()) == (2, True, False), (
        ended.err
    )


def test_the_layout_of_the_costs_changes_nothing(decide):
    Path("costs.csv").write_text(";ASK;churn;True;stay\n;0,6;0;churn;10\n;0,6;1;stay;0\n")
    costs = json.loads(decide("--costs", "costs.csv", "--json").out)["costs"]
    assert (costs["decisions"], costs["matrix"]) == ([*CLASSES, "ask"], MATRIX.tolist())


def test_flags_that_cannot_work_are_refused(decide):
    for flags, words in (
        ((), "nothing to decide"),
        (("--per-class",), "--per-class has no effect"),
        (("--coverage", 95), "between 0 and 1"),
        (("--coverage", 0.9, "--report", "page.pdf"), "End it in .html"),
        (("--coverage", 0.9, "--out", "held.csv"), "would be lost"),
        (("--costs", "costs.csv", "--out", "costs.csv"), "would be lost"),
        (("--costs", "absent.csv"), "absent.csv is not a file"),
    ):
        ended = decide(*flags)
        assert (ended.status, words in ended.err) == (2, True), ended.err


def test_the_curves_are_those_of_each_threshold_tried_in_turn():
    table = customers(500, 0, churn=0.3)
    probs, labels = (
        table[["prob_churn", "prob_stay"]].to_numpy(),
        (table.label == "stay").to_numpy(int),
    )
    held = Evidence(Predictions(labels, probs, False), Basis("rows", GIVEN_LABELS))
    churn, asking = cost_curves(Costs.shown_by(held, [*CLASSES, "ask"], MATRIX), held)
    for at in (20, 130, 180):
        flagged = probs[:, 0] >= churn.thresholds[at]
        assert churn.cost[at] == pytest.approx(MATRIX[labels, 1 - flagged].mean())
        assert churn.precision[at] == pytest.approx((labels[flagged] == 0).mean())
        assert churn.recall[at] == pytest.approx(flagged[labels == 0].mean())
        decided = np.where(probs.max(axis=1) >= asking.thresholds[at], probs.argmax(axis=1), 2)
        assert asking.cost[at] == pytest.approx(MATRIX[labels, decided].mean())


def test_a_run_decides_alike_in_python_and_by_command_with_its_report(cli, no_report):
    def frame(n, seed, churn):
        rows = customers(n, seed, churn).replace("churn", "<b>churn")
        return rows.assign(score=np.log(rows.prob_churn / rows.prob_stay))[["score", "label"]]

    model = surefoot.load(train(frame(3000, 0, 0.1), model="linear"))
    frame(500, 1, 0.4).to_csv("new.csv", index=False)
    Path("costs.csv").write_text(COSTS.replace("churn", "<b>churn"))
    settings = {"target_accuracy": 0.9, "coverage": 0.9, "costs": "costs.csv"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += ["--per-class", "--adapt", "--threads=1", "--report=page.html", "--out=out.csv"]
    assert cli("predict", "run", "new.csv", *flags).status == 0
    table = model.decide("new.csv", **settings, per_class=True, adapt=True)
    pd.testing.assert_frame_equal(table, written().astype({"id": str}), check_dtype=False)
    assert table["prob_<b>churn"].mean() == pytest.approx(0.4, abs=0.06)
    page = Path("page.html").read_text()
    assert (page.count("<svg"), "<b>churn" in page, "&lt;b&gt;churn" in page) == (4, False, True)

    assert "ask" in set(model.decide("new.csv", costs="costs.csv").decision)
    Path("costs.csv").write_text(COSTS.replace("churn", "<b>churn").replace("0.6", "9.9"))
    assert "ask" not in set(model.decide("new.csv", costs="costs.csv").decision)
    frame(500, 1, 0.1).eval("score = score + 40 * (index < 150)").to_csv("odd.csv", index=False)
    assert "may not hold for this input" in cli("predict", "run", "odd.csv", "--coverage=0.9").err
    with pytest.warns(surefoot.SurefootWarning, match="out of reach"):
        model.decide("new.csv", target_accuracy=0.9999)
    with pytest.raises(surefoot.InputError, match="Did you mean 'coverage'"):
        model.decide("new.csv", covrage=0.9)


@pytest.mark.parametrize(
    "text",
    [
        'true,stay,churn,why\nstay,$0,$150.50,a voucher\nchurn,"$120,000",-$20,\n',
        "true;stay;churn\nstay;0,00 €;150,50 €\nchurn;120.000,00 €;-20,00 €\n",
    ],
)
def test_costs_are_read_and_shown_as_money(decide, text):
    Path("costs.csv").write_text(text, "utf-8")
    costs = json.loads(decide("--costs", "costs.csv", "--json").out)["costs"]
    assert costs["matrix"] == [[-20, 120_000], [150.5, 0]]
    said = " ".join(decide("--costs", "costs.csv").out.split())
    assert f"likeliest class costs {costs['cost_of_likeliest']:,.0f}." in said


def test_other_class_shares_that_break_the_promise_are_noted_without_labels(decide):
    def doubts(churn, *flags):
        customers(3000, 1, churn).drop(columns="label").to_csv("bare.csv", index=False)
        return " ".join(json.loads(decide(*flags, "--json", file="bare.csv").out)["doubts"])

    said = doubts(0.3, "--target-accuracy", 0.95, "--report", "page.html")
    share, accuracy = map(int, re.findall(r"about (\d+)%", said))
    is_right = written().prediction == customers(3000, 1, 0.3).label
    assert share == pytest.approx(30, abs=4)
    assert accuracy == pytest.approx(100 * is_right[~written().abstain].mean(), abs=3)
    assert "<strong>The class shares have changed" in Path("page.html").read_text()
    assert "a coverage of about" in doubts(0.3, "--coverage", 0.9)
    assert not doubts(0.3, "--coverage", 0.9, "--per-class")
    assert not doubts(0.3, "--target-accuracy", 0.95, "--adapt")
    assert not doubts(0.05, "--target-accuracy", 0.95) + doubts(0, "--target-accuracy", 0.95)


def test_python_and_export_also_tell_the_limits_of_a_promise(cli, no_report):
    def frame(n, seed, churn):
        rows = customers(n, seed, churn)
        return rows.assign(score=np.log(rows.prob_churn / rows.prob_stay))[["score", "label"]]

    model = surefoot.load(train(frame(3000, 0, 0.05), model="linear"))
    with pytest.warns(surefoot.SurefootWarning) as caught:
        model.decide(frame(1000, 1, 0.4)[["score"]], target_accuracy=0.95)
    said = " ".join(str(warning.message) for warning in caught)
    assert "of 'churn' are answered wrongly" in said and "class shares have changed" in said
    for wrong in ({"coverage": [0.9]}, {"false_alarms": [0.1]}, {"adapt": "no"}):
        with pytest.raises(surefoot.InputError, match=next(iter(wrong))):
            model.decide(frame(5, 1, 0.4), **wrong)
    pytest.importorskip("onnxruntime")
    said = " ".join(cli("export", "run", "--out", "m.onnx", "--target-accuracy", 0.95).out.split())
    assert "at least 95% of the answered" in said and "of 'churn' are answered wrongly" in said
