"""What was released keeps working. Never edit surface.txt or an archive to make these pass."""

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


def test_no_public_name_flag_or_key_is_gone(no_report):
    promised = set((HERE / "surface.txt").read_text().splitlines())
    assert promised - {*RECORD["names"](), *RECORD["json_keys"]()} == set()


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
