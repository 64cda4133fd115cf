"""The examples run, as they are and with the recipe that docs/own-loop.md compares them with."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT

FASHION = Path("/usr/share/datasets/fashion-mnist")
NAMES = ["plain_loop.py", "with_lightning.py", "with_transformers.py"]


@pytest.mark.parametrize(("recipe", "kept"), [("max-entropy", 0.3), ("standard", 1)])
@pytest.mark.parametrize("name", NAMES)
def test_an_example_runs_and_learns(name, recipe, kept, request, monkeypatch, capsys):
    assert f"(../examples/{name})" in (ROOT / "docs" / "own-loop.md").read_text("utf-8")
    if name == "plain_loop.py":
        if not FASHION.is_dir():
            pytest.skip("Debian's dataset-fashion-mnist is not installed")
        arguments = [FASHION, 1000]
    elif name == "with_lightning.py":
        arguments = [320]
    else:
        arguments = [request.getfixturevalue("real_data") / "banking77/train.csv", 700]
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    monkeypatch.setattr("os.environ", dict(os.environ))  # The frameworks leave their seeds there.
    source = (ROOT / "examples" / name).read_text("utf-8").replace("max-entropy", recipe)
    exec(compile(source, name, "exec"), {"__name__": __name__})
    printed = float(re.findall(r"accuracy (\d\.\d+)", capsys.readouterr().out)[-1])
    [report] = Path("runs").glob("*/report.html")
    history = [json.loads(line) for line in report.with_name("history.jsonl").open()]
    assert history[-1]["pool"]["size"] == int(kept * history[0]["pool"]["size"])
    assert history[-1]["validation"]["accuracy"] == pytest.approx(printed, abs=1e-3)
    assert history[-1]["validation"]["nll"] < history[0]["validation"]["nll"]
