"""Which of a run's rows its promises rest on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SHARED_SAMPLES, allowing, train
from scipy.special import softmax

import surefoot
from surefoot.runs.run import read_evidence

pytestmark = pytest.mark.usefixtures("no_report")


def overlapping(n, seed=0):
    """With each row's exact probabilities."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n)
    x = 1.8 * np.eye(3, 6)[y] + random.normal(size=(n, 6))
    return x.astype(np.float32), y, softmax(1.8 * x[:, :3], axis=1)


def stored(out="run"):
    rows = read_evidence(Path(out), None)
    return rows, rows.ids.astype(int)


def answered_accuracy(run, target):
    x, y, _ = overlapping(20_000, seed=1)
    table = surefoot.load(run).decide(x, target_accuracy=target)
    assert table.abstain.mean() < 0.8
    return (table.prediction.astype(int) == y)[~table.abstain].mean()


@allowing("Of .* samples, `label_file`", "Recalibration on the validation data")
@pytest.mark.parametrize("split", [{}, {"val_fraction": 0.5}], ids=["folds", "one split"])
@pytest.mark.parametrize("edit", ["dropped", "corrected"])
def test_what_a_label_file_does_to_suspects_does_not_raise_the_promise(split, edit):
    x, y, exact = overlapping(3000, seed=2)
    suspects = np.flatnonzero(exact[np.arange(len(y)), y] < 0.25)
    label = "drop" if edit == "dropped" else exact[suspects].argmax(axis=1)
    pd.DataFrame({"id": suspects, "label": label}).to_csv("labels.csv", index=False)
    run = train((x, y), model="linear", label_file="labels.csv", **split)
    rows, ids = stored()
    assert (rows.labels == y[ids]).all()
    assert np.isin(ids, suspects).mean() == pytest.approx(len(suspects) / len(y), abs=0.015)
    x, y, _ = overlapping(20_000, seed=1)
    low, high = run.validation.intervals["accuracy"]
    assert low - 0.01 < (surefoot.load(run).predict(x).argmax(axis=1) == y).mean() < high
    assert answered_accuracy(run, 0.9) > 0.9


@allowing("Of .* samples, `label_file`", "Recalibration on the validation data")
def test_only_a_users_own_validation_comes_back_from_a_label_file():
    (x, y, _), (val_x, val_y, _) = overlapping(300), overlapping(200, seed=2)
    ids = [*range(40), *(f"val/{row}" for row in range(30))]
    pd.DataFrame({"id": ids, "label": "drop"}).to_csv("labels.csv", index=False)
    train((x, y), val=(val_x, val_y), model="linear", label_file="labels.csv")
    rows, ids = stored()
    assert sorted(ids) == list(range(200))
    assert (rows.labels == val_y[ids]).all()
    np.testing.assert_allclose(rows.probs, surefoot.load("run").predict(val_x[ids]), atol=1e-5)


@allowing(SHARED_SAMPLES)
def test_validation_rows_that_were_trained_on_are_left_out():
    (x, y, _), (val_x, val_y, _) = overlapping(300), overlapping(200, seed=2)
    val_x[:50], val_y[:50] = x[:50], y[:50]
    train((x, y), val=(val_x, val_y), model="linear")
    assert sorted(stored()[1]) == list(range(50, 200))


def test_copies_count_about_once():
    x, y, _ = overlapping(200)
    train((np.repeat(x, 5, axis=0), np.repeat(y, 5)), model="linear")
    record = stored()[0].record()
    assert record["rows"] == 1000
    assert 170 < record["effective_rows"] <= 200


def write_checks(rows, labels, drawn):
    pd.DataFrame({"id": rows, "label": labels, "drawn": drawn}).to_csv("checks.csv", index=False)


def test_random_checks_make_the_promise_one_about_true_classes():
    x, y, exact = overlapping(1000)
    given = np.where(np.arange(1000) % 4 == 0, (y + 1) % 3, y)
    hard = np.argsort(exact.max(axis=1))[:200]
    at_random = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(1000), hard))[:400]
    checks = np.r_[hard, at_random]
    write_checks(checks, y[checks], ["chosen"] * 200 + ["random"] * 400)
    run = train((x, given), model="linear", checked="checks.csv")
    rows, ids = stored()
    assert (rows.basis.about, set(at_random) <= set(ids)) == ("true classes", True)
    assert (rows.labels == y[ids]).all()
    assert np.isin(ids, hard).mean() == pytest.approx(0.2, abs=0.05)
    assert answered_accuracy(run, 0.85) > 0.85


def test_chosen_checks_alone_leave_the_promise_on_the_given_labels():
    x, y, exact = overlapping(600)
    doubted = np.argsort(exact[np.arange(600), y])[:100]
    write_checks(doubted, exact[doubted].argmax(axis=1), "chosen")
    train((x, y), model="linear", checked="checks.csv")
    rows, ids = stored()
    assert rows.basis.about == "given labels"
    assert (rows.labels == y[ids]).all()
    assert np.isin(ids, doubted).mean() == pytest.approx(1 / 6, abs=0.05)


def test_votes_count_without_the_models_opinion_of_them():
    x, y, exact = overlapping(400)
    votes = [pd.DataFrame({"id": range(400), "annotator": who, "label": y}) for who in "ab"]
    split = np.flatnonzero(exact.argmax(axis=1) != y)
    votes[1].loc[split, "label"] = exact[split].argmax(axis=1)
    pd.concat(votes).to_csv("votes.csv", index=False)
    run = train((x, y), model="linear", votes="votes.csv")
    rows = stored()[0]
    assert run.validation.accuracy == (rows.probs.argmax(axis=1) == rows.labels).mean() < 0.95


def test_a_released_run_promises_on_its_validation_and_doubts_its_label_file(cli):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip")
    command = "predict", "table", "table.csv", "--target-accuracy", 0.3, "--coverage", 0.8, "--json"
    ended = cli(*command)
    basis = json.loads(ended.out)["abstention"]["basis"]
    assert (basis["rows"], basis["about"]) == (
        len(np.load("table/validation.npz")["ids"]),
        "given labels",
    )
    assert "--label-file" not in ended.err
    result = json.loads(Path("table/result.json").read_text())
    result["options"]["label_file"] = "labels.csv"
    Path("table/result.json").write_text(json.dumps(result))
    assert "the promise is too high" in cli(*command).err
