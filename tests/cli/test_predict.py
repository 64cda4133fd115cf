import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import allowing, blobs, pictures, train
from own_data import customers, read_csv, write_csv

import surefoot

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def run():
    write_csv("new.csv", customers(50, seed=1))
    return train(write_csv("rows.csv", customers()), epochs=3)


def test_the_table_holds_the_calibrated_probabilities_across_chunks(run, cli, monkeypatch):
    monkeypatch.setattr("surefoot.data.readers.new_samples._ROWS", 16)
    ended = cli("predict", "run", "new.csv", "--out", "answers.csv", "--json")
    rows, probs = read_csv("answers.csv"), surefoot.load(run).predict("new.csv")
    *released, flag, score = rows[0]
    assert released == ["id", "prediction", "confidence", "prob_go", "prob_stay", "label"]
    assert (flag, score) == ("unfamiliar", "unfamiliarity")
    assert [row["id"] for row in rows] == list(map(str, range(50)))
    assert [row["prediction"] == "go" for row in rows] == (probs[:, 0] > 0.5).tolist()
    np.testing.assert_allclose([float(row["prob_stay"]) for row in rows], probs[:, 1])
    right = np.mean([row["prediction"] == row["label"] for row in rows])
    assert json.loads(ended.out)["accuracy"] == right
    assert json.loads(cli("audit", "answers.csv", "--json").out)["accuracy"] == pytest.approx(right)


def test_ids_are_kept_and_there_is_no_label_without_one(run, cli):
    write_csv("new.csv", [{"id": "007", "spend": "", "plan": "unheard of", "age": 30}])
    assert cli("predict", "run", "new.csv").status == 0
    [row] = read_csv("predictions.csv")
    assert (row["id"], "label" in row) == ("007", False)


@pytest.mark.filterwarnings("default:The model ignores|Numbers that|Many numbers")
def test_a_category_is_recognized_in_another_case_or_unicode_form(run, cli):
    plans = ["pro", "PRO", "\uff50ro", "basic"]
    write_csv("new.csv", [{"age": 30, "plan": plan, "spend": 100} for plan in plans])
    assert "Note" not in cli("predict", "run", "new.csv").err
    *same, other = (float(row["prob_go"]) for row in read_csv("predictions.csv"))
    assert same == pytest.approx([same[0]] * 3, abs=1e-6)
    assert other != pytest.approx(same[0], abs=1e-3)


@pytest.mark.filterwarnings("default:The model ignores|Numbers that|Many numbers")
def test_cells_unlike_those_of_training_are_counted_across_chunks(run, cli, monkeypatch):
    monkeypatch.setattr("surefoot.data.readers.new_samples._ROWS", 16)
    assert "Note" not in cli("predict", "run", "new.csv").err
    rows = [row | {"age": row["age"] * 12} for row in customers(50)]
    rows[3]["plan"] = rows[40]["plan"] = "pro."
    rows[20]["age"] = ""
    notes = " ".join(cli("predict", "run", write_csv("new.csv", rows)).err.split())
    assert "not learned: 'plan' in 2 of 50 rows (such as 'pro.')." in notes
    assert "its median: 'age' in 1 of 50 rows." in notes
    assert "its nearest end: 'age' in 49 of 50 rows (such as" in notes
    assert "spend" not in notes


@allowing("The classes '1', 'True' differ only")
def test_labels_count_as_pandas_or_a_spreadsheet_rewrites_them(cli):
    def table(name, go, stay):
        spelled = {"go": go, "stay": stay}
        return write_csv(name, [row | {"label": spelled[row["label"]]} for row in customers()])

    train(table("rows.csv", "1", "True"), epochs=1)
    cli("predict", "run", "rows.csv", "--out", "plain.csv")
    cli("predict", "run", table("new.csv", "1.0", "TRUE"))
    assert read_csv("predictions.csv") == read_csv("plain.csv")


def test_a_tilde_is_the_home_folder(run, cli, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert "is the input" in cli("predict", "~/run", "~/new.csv", "--out=new.csv").err
    assert cli("predict", "~/run", "~/new.csv", "--out=~/answers.csv").status == 0
    assert len(read_csv("answers.csv")) == 50


def test_a_target_accuracy_is_met_on_new_data_or_declared_out_of_reach(cli):
    def data(n, seed):
        x, y = blobs(n, seed=seed)
        return x[:, 1:], y

    train(data(600, 0), val=data(3000, 1), epochs=5)
    np.savez("new.npz", **dict(zip("xy", data(3000, 2), strict=True)))
    ended = cli("predict", "run", "new.npz", "--target-accuracy", "0.95")
    rows = read_csv("predictions.csv")
    answered = [row["prediction"] == row["label"] for row in rows if row["abstain"] == "False"]
    assert np.mean(answered) >= 0.95 > np.mean([row["prediction"] == row["label"] for row in rows])
    assert len(answered) > 1500
    assert f"Left to a person: {3000 - len(answered):,} of 3,000" in ended.out
    ended = cli("predict", "run", "new.npz", "--target-accuracy", "0.9999")
    assert ended.status == 2 and "99.99% is out of reach" in ended.err
    assert read_csv("predictions.csv") == rows
    best = re.search(r"--target-accuracy ([\d.]+\d)", ended.err)[1]
    assert cli("predict", "run", "new.npz", "--target-accuracy", best).status == 0
    ended = cli("export", "run", "--out", "model.onnx", "--target-accuracy", "0.9999")
    assert ended.status == 2 and best in ended.err and not Path("model.onnx").exists()


def test_bad_input_is_refused_and_loses_nothing(run, cli, monkeypatch):
    monkeypatch.setattr("surefoot.data.readers.new_samples._ROWS", 16)
    rows = customers(50)
    rows[40]["age"] = "forty"
    write_csv("late.csv", rows)
    Path("predictions.csv").write_text("earlier")
    for arguments, message in (
        (["run", "late.csv"], "line 42: 'forty'"),
        (["run", "new.csv", "--out", "new.csv"], "is the input"),
        (["run", "new.csv", "--target-accuracy", "98"], "between 0 and 1"),
        (["run", "absent.csv"], "nothing at 'absent.csv'"),
        (["run", "."], "Give a table with the columns age, spend, plan"),
        (["absent", "new.csv"], "no finished run"),
    ):
        out = () if "--out" in arguments else ("--out", "predictions.csv")
        ended = cli("predict", *out, *arguments)
        assert (ended.status, message in ended.err) == (2, True), ended.err
    assert Path("predictions.csv").read_text() == "earlier"


def test_the_default_name_replaces_only_what_predict_wrote(run, cli):
    assert [cli("predict", "run", "new.csv").status for _ in range(2)] == [0, 0]
    Path("predictions.csv").write_text("mine")
    refused = cli("predict", "run", "new.csv")
    assert (refused.status, Path("predictions.csv").read_text()) == (2, "mine")
    assert cli("predict", "run", "new.csv", "--out", "run/check.csv").status == 2
    assert cli("predict", "run", "new.csv", "--out", "predictions.csv").status == 0


def test_any_column_can_be_the_id(run, cli):
    write_csv("new.csv", [row | {"key": f"0{n}"} for n, row in enumerate(customers(3))])
    assert cli("predict", "run", "new.csv", "--id-column", "key").status == 0
    assert [row["id"] for row in read_csv("predictions.csv")] == ["00", "01", "02"]
    assert "Did you mean 'key'" in cli("predict", "run", "new.csv", "--id-column", "kye").err
    assert "no table" in cli("predict", "run", "run", "--id-column", "key").err


@pytest.mark.parametrize("data", [blobs(300), pictures(300)], ids=["features", "pixels"])
def test_samples_on_another_scale_draw_one_warning(data, recwarn):
    model = surefoot.load(train(data, epochs=1))
    recwarn.clear()
    model.predict(data[0])
    assert not recwarn
    model.predict(data[0] / 255)
    assert ["same scale" in str(warning.message) for warning in recwarn] == [True]
