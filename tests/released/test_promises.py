"""What a release stored still opens. Never edit an archive to make these pass."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import surefoot

HERE = Path(__file__).parent
RECORD = runpy.run_path(str(HERE / "record.py"))
command = RECORD["command"]


@pytest.fixture(params=sorted(HERE.glob("format-*.zip")), ids=lambda path: path.stem)
def stored(request):
    shutil.unpack_archive(request.param)


@pytest.mark.parametrize(
    ("run", "source"), [("images", "digits"), ("table", "table.csv"), ("text", "text.csv")]
)
def test_a_stored_run_predicts_as_it_did_and_is_still_that_run(stored, run, source):
    np.testing.assert_allclose(surefoot.load(run).predict(source), np.load(f"{run}.npy"), atol=1e-4)
    result = json.loads(Path(run, "result.json").read_text())
    again = command(f"train {source} --recipe {run}/recipe.toml --out {run}")
    assert again == result | {"out": run}


def test_a_stored_run_can_be_reported(stored):
    accuracy = command("report images")["test"]["accuracy"]
    assert f"{accuracy:.1%}" in Path("images/report.html").read_text()


def test_a_stored_study_opens_and_has_nothing_left_to_train(stored):
    assert command("report study")["counts"]["done"] == 2
    assert command("study study.toml --plan --out study")["to_train"] == 0


@pytest.mark.parametrize("method", RECORD["METHODS"])
def test_a_stored_calibrator_maps_as_it_did(stored, method):
    command(f"recalibrate answers.csv --using {method}.json --out again.csv")
    pandas.testing.assert_frame_equal(*map(pandas.read_csv, ("again.csv", f"{method}.csv")))


def test_stored_scores_feed_training(stored):
    files = "--recipe curriculum --score suspects.csv --label-file suspects.csv"
    assert command(f"train table.csv {files} --plan")["pools"][0] == 36


@pytest.fixture(params=["stored-180a4f5", "stored-e20a5c4"])
def stored_by_a_user(request, real_data):
    shutil.unpack_archive(real_data / f"{request.param}.zip")


def assert_same_probabilities(found, expected):
    found, expected = (pandas.read_csv(path).filter(like="prob_") for path in (found, expected))
    pandas.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_users_runs_predict_decide_and_report(stored_by_a_user):
    new_texts = next(Path().glob("t*_new.csv"))
    for run, rows in (("table", "adult_new.csv"), ("text", new_texts)):
        decided = command(f"predict {run} {rows} --coverage 0.9 --out {run}.out.csv")
        assert decided["sets"]["basis"]["rows"] > 0
        assert_same_probabilities(f"{run}.out.csv", f"{run}_expected.csv")
        accuracy = command(f"report {run}")["validation"]["accuracy"]
        assert f"{accuracy:.1%}" in Path(run, "report.html").read_text()


def test_a_users_study_has_its_results(stored_by_a_user):
    command("report study")
    summary = pandas.read_csv("study/summary.csv").set_index("arm")
    expected = json.loads(Path("study_expected.json").read_text())
    assert summary["validation_accuracy_mean"].to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_users_checks_and_onnx_file_still_serve(real_data):
    shutil.unpack_archive(real_data / "stored-e20a5c4.zip")
    surefoot.load_onnx("table.onnx").decide("adult_new.csv").to_csv("onnx.csv")
    assert_same_probabilities("onnx.csv", "table_expected.csv")
    before = json.loads(Path("text/result.json").read_text())["noise"]
    now = command("train trec.csv --checked checks.csv --model linear --out again")["noise"]
    assert now["checked"]["random"] == before["checked"]["random"]
    assert now["checked"]["changed"] == before["checked"]["changed"]
    assert now["wrong"] == pytest.approx(before["wrong"], abs=0.03)
