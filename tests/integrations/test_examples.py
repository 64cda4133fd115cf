"""The examples run, and docs/own-loop.md shows each as a true diff against a loop that runs."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT

FASHION = Path("/usr/share/datasets/fashion-mnist")
NAMES = ["plain_loop.py", "with_lightning.py", "with_transformers.py"]


def sides(name):
    page = (ROOT / "docs" / "own-loop.md").read_text("utf-8")
    [diff] = re.findall(rf"\(\.\./examples/{name}\).*?```diff\n(.*?)```", page, re.DOTALL)
    lines = diff.splitlines()
    return ["".join(f"{line[1:]}\n" for line in lines if line[:1] != other) for other in "+-"]


@pytest.mark.parametrize("name", NAMES)
def test_the_diff_leads_to_the_example(name):
    before, after = sides(name)
    assert after == (ROOT / "examples" / name).read_text("utf-8")
    assert "surefoot" not in before


@pytest.mark.parametrize("name", NAMES)
def test_both_sides_run(name, request, monkeypatch, capsys):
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
    for source in sides(name):
        exec(compile(source, name, "exec"), {"__name__": __name__})
        printed = float(re.findall(r"accuracy (\d\.\d+)", capsys.readouterr().out)[-1])
    [report] = Path("runs").glob("*/report.html")
    history = [json.loads(line) for line in report.with_name("history.jsonl").open()]
    assert history[-1]["pool"]["size"] == int(0.3 * history[0]["pool"]["size"])
    assert history[-1]["validation"]["accuracy"] == pytest.approx(printed, abs=1e-3)
    assert history[-1]["validation"]["nll"] < history[0]["validation"]["nll"]
