"""Results show themselves, and the example notebook runs."""

import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, allowing
from matplotlib.figure import Figure
from nbclient import NotebookClient
from own_data import customers

import surefoot

QUICK = {"model": "linear", "progress": False}
HOSTILE = "<script>alert(1)</script>"


@allowing("On validation the model does no better")
def test_each_result_shows_itself_and_gives_tables_and_figures(open_page):
    rows = pd.DataFrame(customers(600))
    rows["label"] = np.where(
        rows.age + np.random.default_rng(0).normal(0, 9, 600) > 50, HOSTILE, "no"
    )
    frame, later = rows[:400], rows[400:]
    run, checks = (
        surefoot.train(frame, **QUICK),
        surefoot.review(frame, next=50, aim="estimate", **QUICK),
    )
    arms = {"data": "digits", "arms": {"linear": {"model": "linear"}}}
    results = [
        run,
        run.validation,
        surefoot.audit([0, 1, 2] * 20, probs=[[0.5, 0.3, 0.2]] * 60),
        surefoot.estimate(frame, checked=checks.assign(label=checks.given_label), **QUICK),
        surefoot.score(frame, **QUICK),
        surefoot.load(run),
        surefoot.compare(surefoot.train(frame[:100], **QUICK), run, later),
        surefoot.study(arms, seeds=1, workers=0, progress=False),
    ]
    for result in results:
        assert repr(result).startswith(f"<{type(result).__name__} ") and len(repr(result)) < 150
        assert {type(table) for table in result.tables().values()} == {pd.DataFrame}
        assert {isinstance(own, Figure) for own in result.figures().values()} == {True}
    Path("cells.html").write_text("<h1>Mine</h1>" + "".join(own._repr_html_() for own in results))
    page = open_page("cells.html")
    assert page.locator(".surefoot").count() == len(results)
    assert page.locator("body > h1").evaluate("own => getComputedStyle(own).fontSize") == "32px"

    saved, tables = run.validation.recalibrated, surefoot.report(run.out).tables()
    auroc = tables["Key figures"].loc["AUROC"].tolist()
    assert auroc == pytest.approx(
        [saved.binary["auroc"], *saved.binary["intervals"]["auroc"]], abs=1e-3
    )
    assert tables["Class by class"].samples.sum() == 400


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "labels_to_model.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    assert any("image/png" in own for own in shown)
    assert any("verdict 'better'" in own["text/plain"] for own in shown)
    assert float(shown[-1]["text/plain"].removeprefix("np.float64").strip("()")) > 0.85


def test_a_type_checker_finds_a_wrong_option():
    calls = [
        '"digits", epochs=2.5, augment="crop"',
        '"digits", epoch=2',
        '"digits", augment="crops"',
    ]
    Path("mine.py").write_text(
        "import surefoot\n" + "".join(f"surefoot.train({c})\n" for c in calls)
    )
    files = [
        ROOT / "src/surefoot" / f"{n}.py" for n in ("__init__", "runs/training", "recipe/keywords")
    ]
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", *files, "mine.py"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert {
        line.split(":")[1] for line in lines if line.startswith("mine.py") and "error" in line
    } == {"3", "4"}
