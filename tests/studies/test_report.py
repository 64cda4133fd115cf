import csv
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas
import pytest
from helpers import blobs

import surefoot
from surefoot.reports import study_figures
from surefoot.reports.study_summary import answer, interval, questions
from surefoot.studies.analysis import Analysis
from surefoot.studies.folder import StudyFolder

HOSTILE = "=<img src=x onerror=alert(1)> 50%_$x$"


def latex_rows():
    lines = Path("study/summary.tex").read_text().splitlines()
    return [line.split(" & ") for line in lines if " & " in line]


def test_the_report_of_forty_arms_in_a_browser(own, open_page):
    Path("published.csv").write_text("source,order,mixup,ece\nTable 9,none,,0.123\n")
    check = {"arms": ["standard"], "metric": "ece", "expect": "same"}
    spec = {
        **own,
        # Identical arms train once, so these forty are eight runs.
        "arms": {"standard": {}, **{f"{HOSTILE} {n}": own["arms"]["own"] for n in range(19)}},
        "grid": {"mixup": [0, 0.2]},
        "options": {**own["options"], "rounds": 2},
        "published": "published.csv",
        "claims": {"M1": {"text": "Mixup changes nothing.", "checks": [check]}},
    }
    study = surefoot.study(spec, out="study", workers=0, progress=False)
    page = open_page("study/report.html")

    winner = study.to_dict()["questions"][0]["winner"]
    assert page.locator(".conclusion").inner_text().startswith(winner)
    accuracy = study.arms[winner]["test"]["accuracy"]["mean"]
    assert page.locator(".key-figures b").first.inner_text() == f"{accuracy:.1%}"
    assert Path("study", page.locator("ul.next code").last.inner_text(), "result.json").is_file()
    assert page.locator("summary").first.inner_text().startswith("The checks of M1")
    rows = page.locator("section table").first.locator("tbody tr").all_inner_texts()
    assert len(rows) == 40
    assert HOSTILE in rows[-1]
    assert "0.123" in page.locator("main").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1100
    differences = page.locator("section", has_text="Brackets hold").locator("table")
    assert differences.evaluate("e => e.offsetWidth <= e.parentNode.clientWidth")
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
    header, _, row, *_ = latex_rows()
    cell = dict(zip(header, row, strict=True))["event ECE"]
    assert cell.removeprefix(r"\textbf{").startswith(f"{mean:.3f}")
    assert "event ECE" in answer(questions(study.to_dict())[0])[1]


def test_the_answer_explains_a_winning_control_and_warns_of_unlike_validation(own, no_figures):
    own["arms"]["other"] = {"val_fraction": 0.3, "recalibrate": "isotonic"}
    study = surefoot.study({**own, "controls": True}, seeds=1, workers=0, progress=False)
    ranking = ["own: random pool", "other", "standard", "own"]
    lines = answer(replace(questions(study.to_dict())[0], ranking=ranking))
    assert lines[1].startswith("own (") and "against own: random pool" in lines[2]
    assert "differ in val_fraction" in lines[-1]


def test_the_answer_warns_of_wrong_validation_labels_and_of_no_others(no_figures):
    def warns(**options):
        spec = {"data": "digits", "seeds": 1, "arms": {"standard": {"model": "linear", **options}}}
        study = surefoot.study(spec, out="study", workers=0, progress=False)
        return "validation labels seem wrong" in answer(questions(study.to_dict())[0])[-1]

    assert warns(label_noise=0.4, noisy_validation=True)
    assert not warns(label_noise=0.4)
    assert not warns(label_noise=0.01, noisy_validation=True)


def test_an_intervals_end_keeps_the_sign_that_its_verdict_hangs_on():
    assert interval("ece", {"interval": [-0.0889, -0.0002]}) == "[-0.089, -0.000]"


def test_only_run_reports_that_exist_are_linked(own, no_figures, cli, open_page):
    study = surefoot.study(own, out="study", workers=0, progress=False)
    run = f"runs/{study.arms['own']['runs'][0]['key']}"
    assert cli("report", f"study/{run}").status == cli("report", "study").status == 0
    links = open_page("study/report.html").locator('a[href^="runs/"]').all()
    assert [link.get_attribute("href") for link in links] == [f"{run}/report.html"]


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


def test_a_paper_gets_marked_tables_named_arms_and_curves_by_cost(own, no_figures):
    arms = {"idle": {"lr": 1e-9}, "curriculum": {"cscore_folds": 2}}
    options = {"model": "own.py:model", "total_cost": 8, "batch_size": 20, "lr": 0.05}
    spec = {**own, "seeds": 5, "arms": arms, "options": options, "controls": True}
    study = surefoot.study(spec, out="study", workers=0, progress=False)
    assert all(
        7.8 < arm["cost"]["total_epoch_equivalents"]["mean"] <= 8 + 1e-9
        for arm in study.arms.values()
    )

    rows = latex_rows()[1:5]
    accuracies = {name: arm["test"]["accuracy"]["mean"] for name, arm in study.arms.items()}
    best = {name for name, mean in accuracies.items() if mean > max(accuracies.values()) - 1e-9}
    assert {row[0] for row in rows if row[2].startswith(r"\textbf")} == best
    assert [row[0] for row in rows if row[2].endswith(r"\rlap{$^{+}$}")] == ["curriculum"]

    against_pool = study.arms["curriculum"]["comparisons"]["curriculum: random pool"]["accuracy"]
    difference = f"curriculum vs its random pool & ${against_pool['difference']:+z.1%}"
    assert difference.replace("%", r"\%") in Path("study/summary.tex").read_text()
    listed = pandas.read_csv("study/comparisons.csv", index_col=["arm", "against", "metric"])
    row = listed.loc["curriculum", "curriculum: random pool", "accuracy"]
    assert [row["low"], row["high"]] == pytest.approx(against_pool["interval"])

    question, course = questions(study.to_dict())[0], Analysis(StudyFolder(study.out)).course
    labels = [
        label.get_text() for label in study_figures.differences(question).axes[0].get_yticklabels()
    ]
    assert labels[:2] == ["curriculum vs idle", "curriculum vs its random pool"]
    named = study_figures.against_cost(question, "accuracy").legends[0].texts
    assert [text.get_text() for text in named] == list(study.arms)
    courses = {"curriculum": course("curriculum")}
    figure = study_figures.curves(question, courses, ["curriculum"], "test ece")
    costs, eces = figure.axes[1].lines[0].get_data()
    # Two folds of two epochs on half the data, one pass to score, and the first pool.
    assert costs[0] == pytest.approx(2 + 1 / 3 + 27 / 135)
    histories = [
        study.out / "runs" / run["key"] / "history.jsonl"
        for run in study.arms["curriculum"]["runs"]
    ]
    last = [json.loads(path.read_text().splitlines()[-1])["test"]["ece"] for path in histories]
    assert eces[-1] == pytest.approx(np.mean(last))


def test_a_control_that_turns_out_identical_to_its_arm_is_dropped(own, no_figures, cli):
    """On clean labels auto keeps every sample, so its random pool is the very same training."""
    x, y = blobs(300)
    spec = {**own, "arms": {"standard": {}, "auto": {}}, "controls": True}
    data = x[:, 1:] + 5 * np.eye(3)[y], y
    study = surefoot.study(spec, data=data, out="study", workers=0, progress=False)
    assert "auto: random pool" not in [*study.arms, *study.arms["auto"]["comparisons"]]
    assert any("random pool is left out" in note["text"] for note in study.to_dict()["notes"])
    assert "random pool is left out" in " ".join(cli("report", "study").out.split())


class Unchanged(surefoot.Policy):
    paced = False

    def choose(self, round, known):
        return range(len(known.labels))


class Misleading(Unchanged):
    def choose(self, round, known):
        wrong = np.eye(known.classes)[(known.labels + 1) % known.classes]
        return surefoot.Choice(range(len(wrong)), targets=wrong)


def test_a_shared_control_stays_and_a_model_from_the_warmup_is_named(own):
    arms = {
        "random-subset": {"warmup": 1},
        "unchanged": {"order": Unchanged},
        "misleading": {"order": Misleading, "warmup": 1},
    }
    options = {"model": "own.py:model", "total_cost": 4, "batch_size": 20, "lr": 0.3}
    spec = {**own, "options": options, "arms": arms, "controls": True}
    study = surefoot.study(spec, out="study", workers=0, progress=False)
    assert "unchanged: equal cost" in study.arms["misleading"]["comparisons"]
    notes = " ".join(note["text"] for note in study.to_dict()["notes"])
    assert "equal cost is no control for unchanged" in notes and "left out" not in notes
    (question,) = questions(study.to_dict())
    assert "misleading (2 of 2)" in answer(question)[-1]

    # One vast interval is cut at both edges, and an arrow says so at each.
    question.pairs[0][2]["accuracy"] |= {"interval": [-99, 99], "verdict": "unclear"}
    axes = study_figures.differences(question).axes[0]
    arrows = [tuple(line.get_xydata()[0]) for line in axes.lines if line.get_marker() in "<>"]
    assert {(edge, 0) for edge in axes.get_xlim()} <= set(arrows) and axes.get_xlim()[1] < 99

    course = Analysis(StudyFolder(study.out)).course
    courses = {name: course(name) for name in study.arms}
    (legend,) = study_figures.curves(question, courses, ["unchanged"], "test ece").legends
    assert [text.get_text() for text in legend.texts] == ["unchanged", "3 other arms"]
