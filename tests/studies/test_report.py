import csv
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from helpers import blobs

import surefoot
from surefoot.reports.study_summary import answer, questions

HOSTILE = "=<img src=x onerror=alert(1)> 50%_$x$"


def test_the_report_of_forty_arms_in_a_browser(own, open_page):
    Path("published.csv").write_text("source,order,mixup,ece\nTable 9,none,,0.123\n")
    check = {"arms": ["standard"], "metric": "ece", "expect": "same"}
    spec = {
        **own,
        # Identical arms train once, so these forty are eight runs.
        "arms": {"standard": {}, **{f"{HOSTILE} {n}": own["arms"]["own"] for n in range(19)}},
        "grid": {"mixup": [0, 0.2]},
        "published": "published.csv",
        "claims": {"M1": {"text": "Mixup changes nothing.", "checks": [check]}},
    }
    study = surefoot.study(spec, out="study", workers=0, progress=False, rounds=2)
    page = open_page("study/report.html")

    winner = study.to_dict()["questions"][0]["winner"]
    assert page.locator(".conclusion").inner_text().startswith(winner)
    accuracy = study.arms[winner]["test"]["accuracy"]["mean"]
    assert page.locator(".key-figures b").first.inner_text() == f"{accuracy:.1%}"
    assert Path("study", page.locator("ul.next code").last.inner_text(), "result.json").is_file()
    assert page.locator(".claim summary").inner_text().startswith("M1")
    rows = page.locator("table.results").first.locator("tbody tr").all_inner_texts()
    assert len(rows) == 40
    assert HOSTILE in rows[-1]
    assert "0.123" in page.locator("main").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1100
    assert page.locator(".differences").evaluate("e => e.offsetWidth <= e.parentNode.clientWidth")
    labels = page.locator('svg[aria-label^="ece bars"] text', has_text="mixup=")
    boxes = sorted((label.bounding_box() for label in labels.all()), key=lambda box: box["y"])
    assert len(boxes) == 40
    assert all(a["y"] + a["height"] <= b["y"] for a, b in pairwise(boxes))
    assert min(box["height"] for box in boxes) >= 12

    pdfs = list(Path("study/figures").iterdir())
    assert len(pdfs) == page.locator("svg[role=img]").count() >= 12
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)
    assert r"50\%\_\$x\$" in Path("study/summary.tex").read_text()
    with Path("study/summary.csv").open(encoding="utf-8-sig") as table:
        last = list(csv.DictReader(table))[-1]
    assert not last["arm"].startswith("=")
    assert float(last["test_ece_mean"]) == list(study.arms.values())[-1]["test"]["ece"]["mean"]


def test_two_classes_are_judged_by_the_positive_ones_probability(own, no_figures):
    x, y = blobs(300)
    study = surefoot.study(own, data=(x[:, 1:], y == 0), out="study", workers=0, progress=False)
    results = (study.out / "runs" / run["key"] / "result.json" for run in study.arms["own"]["runs"])
    mean = fmean(json.loads(path.read_text())["validation"]["binary"]["ece"] for path in results)
    _, _, _, _, header, _, _, row, *_ = Path("study/summary.tex").read_text().splitlines()
    assert dict(zip(header.split(" & "), row.split(" & "), strict=True))["event ECE"].startswith(
        f"{mean:.3f}"
    )
    assert "event ECE" in answer(questions(study.to_dict())[0])[1]


def test_the_answer_explains_a_winning_control_and_warns_of_unlike_validation(own, no_figures):
    own["arms"]["other"] = {"val_fraction": 0.3, "recalibrate": "isotonic"}
    study = surefoot.study({**own, "controls": True}, seeds=1, workers=0, progress=False)
    ranking = ["own: random pool", "other", "standard", "own"]
    lines = answer(replace(questions(study.to_dict())[0], ranking=ranking))
    assert lines[1].startswith("own (") and "against own: random pool" in lines[2]
    assert "differ in val_fraction" in lines[-1]


def test_report_takes_a_run_folder_and_refuses_any_other(own, cli):
    run = surefoot.train("blobs.npz", out="run", epochs=1, progress=False)
    assert cli("report", "run").status == 0
    rebuilt = Path("run/report.html").read_text()
    assert f"{run.test.accuracy:.1%}" in rebuilt
    ended = cli("report", ".")
    assert ended.status == 2
    assert "neither a study nor a run" in ended.err


def test_an_arm_without_rounds_is_reported_beside_a_network(own):
    arms = {"network": {"model": "mlp"}, "linear": {"model": "linear"}}
    spec = {"data": own["data"], "seeds": 1, "options": {"epochs": 2}, "arms": arms}
    study = surefoot.study(spec, out="study", workers=0, progress=False)
    assert study.to_dict()["counts"]["done"] == 2
    assert "epochs" not in study.arms["linear"]["options"]
    assert "linear" in Path("study/report.html").read_text("utf-8")
    assert not list(Path("study/figures").glob("*class-shares*"))
