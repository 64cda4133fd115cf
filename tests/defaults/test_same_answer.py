"""The same question, asked in two ways, has one answer."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from own_data import customers

import surefoot
from surefoot.reviewing.session import Session
from surefoot.runs.subject import Subject

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning"),
]


@pytest.fixture(params=["plain", "groups", "time", "checks"])
def given(request):
    """Writes data.csv, and gives the options to go with it."""
    table = pd.DataFrame(customers(600)).replace("", None).astype({"spend": float})
    true = table.label.copy()
    table.loc[::6, "label"] = "go"
    if request.param == "groups":
        table["customer_id"] = np.arange(600) // 4
    if request.param == "time":
        table["created"] = pd.date_range("2025-01-01", periods=600)
    table.to_csv("data.csv", index=False)
    if request.param != "checks":
        return {"model": "linear"}
    for count in (100, 50):
        rows = surefoot.review(
            "data.csv", checked="checks.csv", next=count, model="linear", progress=False
        )
        rows.assign(label=true[rows.id.astype(int)].to_numpy()).to_csv(
            "checks.csv", mode="a", header=count == 100, index=False
        )
    return {"model": "linear", "checked": "checks.csv"}


def test_a_file_and_a_data_frame_give_one_run(given):
    frame = pd.read_csv("data.csv")
    if "created" in frame:
        frame["created"] = pd.to_datetime(frame.created)
    of_file, of_frame = train("data.csv", "file", **given), train(frame, "frame", **given)
    assert of_file.validation.to_dict() == of_frame.validation.to_dict()
    assert of_file.noise == of_frame.noise
    np.testing.assert_allclose(
        surefoot.load(of_file).predict(frame), surefoot.load(of_frame).predict("data.csv")
    )


def test_the_page_and_score_suspect_the_same_rows(given):
    scores = surefoot.score("data.csv", progress=False, **given)
    session = Session(Subject.of("data.csv", Path("checks.csv"), {"model": "linear"}))
    session.findings.start()
    deadline = time.monotonic() + 120
    while not (opinion := session.findings.opinion):
        assert session.findings.error is None and time.monotonic() < deadline
        time.sleep(0.05)
    session.close()
    assert scores.suspect.any()
    np.testing.assert_array_equal(opinion.suspects.is_suspect, scores.suspect)
    np.testing.assert_allclose(opinion.suspects.log_probs, scores.log_probs, atol=1e-6)


def test_an_audit_of_a_runs_predictions_gives_the_runs_figures(given, cli):
    run = train("data.csv", **given).validation.to_dict()
    audit = json.loads(cli("audit", "run/validation.npz", "--json").out)
    for name in ("n", "accuracy", "ece", "nll", "p_value"):
        assert audit[name] == pytest.approx(run[name]), name
    # Only the run knows that its folds trained on each other's 150 groups.
    allowed = 0.005 if "customer_id" in pd.read_csv("data.csv") else 1e-9
    assert audit["intervals"]["accuracy"] == pytest.approx(
        run["intervals"]["accuracy"], abs=allowed
    )
