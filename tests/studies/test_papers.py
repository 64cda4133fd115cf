"""The papers' presets, and the tables and figures that a study file declares."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from helpers import allowing

import surefoot
from surefoot.recipe.resolve import read_toml
from surefoot.reports.study_exhibit_figures import draw_exhibit
from surefoot.reports.study_exhibits import exhibits_of
from surefoot.studies.analysis import Analysis
from surefoot.studies.api import prepare, slots_for
from surefoot.studies.folder import StudyFolder
from surefoot.studies.manifest import manifest
from surefoot.studies.preset_files import PRESETS


def planned(spec, *only, data=None, **options):
    return prepare(spec, data, None, options, only)[0]


def at_stand_in_size(paper):
    preset = f"{paper}-paper"
    table = read_toml(PRESETS / f"{preset}.toml")["paper"]
    return {"preset": preset, "paper": table | {"samples": 1500}}


@pytest.mark.parametrize("paper", ["curriculum", "prioritization"])
def test_each_table_has_an_arm_for_each_of_its_published_rows_and_no_other(cifar_shaped, paper):
    with (PRESETS / f"{paper}_published.csv").open() as table:
        rows = Counter(row["source"] for row in csv.DictReader(table))
    written = manifest(planned(at_stand_in_size(paper)))
    arms = {arm["name"]: arm for arm in written["arms"]}
    exhibits = {exhibit["name"]: exhibit["entries"] for exhibit in written["exhibits"]}
    for source, count in rows.items():
        entries = exhibits[source.lower().replace(" ", "-")]
        sources = [[row["source"] for row in arms[e["arm"]]["published"]] for e in entries]
        assert len(entries) == count and all(source in each for each in sources)
    assert exhibits.keys() == read_toml(PRESETS / f"{paper}-paper.toml")["exhibits"].keys()


def test_one_table_at_one_budget_plans_just_that_and_reads_no_other_data(cifar_shaped, cli):
    Path("cifar100.npz").unlink()
    command = "study curriculum-paper --only table-2 --epochs 5 --model mlp --plan --json"
    plan = json.loads(cli(*command.split()).out)
    assert (len(plan["arms"]), plan["runs"]) == (7, 35)
    protocol = [plan["arms"][1][key] for key in ("model", "lr", "batch_size", "budget", "scores")]
    assert protocol == ["mlp", 0.1, 128, "5 epochs", "cifar10_cscores.npz"]
    assert len(planned("curriculum-paper", "table-2", epochs=5, seeds=2).runs) == 14


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--only table-12", "table-11"),
        ("--only table-2 --epochs 7", "100, 25, 5"),
        ("--only table-2 --label-noise 0.4", "table-2"),
        ("--only table-5 --data cifar10.npz", "table-5"),
        ("--only table-4 --cscore-folds 3", "--cscore-folds"),
    ],
)
def test_what_narrows_to_nothing_or_has_no_effect_is_refused(cifar_shaped, cli, flags, words):
    ended = cli("study", "curriculum-paper", *flags.split())
    assert ended.status == 2 and words in ended.err


def test_an_option_on_the_grid_keeps_the_baseline_and_the_teacher(cifar_shaped):
    plan = planned("prioritization-paper", "table-2", data="cifar10.npz", keep=0.1, seeds=1)
    assert Counter(arm.options.active.get("keep") for arm in plan.arms) == {None: 5, 0.1: 4}
    assert [run.arm.family for run in plan.runs[:2]] == ["standard", "teacher"]


def test_the_most_telling_runs_come_first_and_share_a_card(cifar_shaped, monkeypatch):
    plan = planned("curriculum-paper")
    kinds = [(run.arm.question, run.arm.family) for run in plan.runs]
    assert {question for question, _ in kinds[:15]} == {"cifar10 epochs=25 label_noise=0"}
    assert {question for question, _ in kinds[15:27]} == {"cifar10 epochs=25 label_noise=0.4"}
    assert [run.seed for run in plan.runs[:15]] == [0] * 5 + [1] * 5 + [2] * 5
    monkeypatch.setattr("surefoot.studies.pool._cards", lambda: ["0", "1"])
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    assert slots_for(plan, None) == ["0", "1"] * 3


def test_published_cscores_order_clean_labels_only(cifar_shaped):
    for arm in planned("curriculum-paper").arms:
        if arm.options.ranks_by_score:
            published = Path(f"{arm.value('data')}_cscores.npz").absolute()
            assert arm.options.score == ("cscore" if arm.options.label_noise else published)


@pytest.mark.parametrize(
    "departure",
    [{"model": "mlp"}, {"train_size": 200}, {"label_smoothing": 0.1}, {"score": "cscore"}],
)
def test_published_figures_stand_only_beside_their_protocol(cifar_shaped, departure):
    def arm(spec, **options):
        return manifest(planned(spec, "table-2", epochs=5, **options))["arms"][1]

    spec = at_stand_in_size("curriculum")
    assert arm(spec, lr=0.1, threads=2)["published"]
    for found in (arm(spec, **departure), arm(spec | {"options": departure})):
        assert not found["published"]
        assert found["departures"][0].startswith(next(iter(departure)))
    assert arm("curriculum-paper")["departures"] == ["1,500 samples"]


def test_without_the_published_cscores_the_user_is_told_and_gets_no_comparison(cifar_shaped):
    Path("cifar10_cscores.npz").unlink()
    with pytest.warns(surefoot.SurefootWarning, match="cifar10_cscores.npz"):
        arms = manifest(planned(at_stand_in_size("curriculum"), "table-2", epochs=5))["arms"]
    assert [bool(arm["published"]) for arm in arms] == [True] + [False] * 6


def test_a_narrowed_study_cannot_confirm_a_claim_about_more_arms(own, no_figures):
    check = {"arms": ["standard"], "metric": "ece", "expect": "same"}
    spec = own | {
        "arms": {"plain": {}, "standard": {"grid": {"mixup": [0, 0.2]}}},
        "claims": {"M": {"text": "", "checks": [check]}},
    }
    (claim,) = surefoot.study(spec, mixup=0, workers=0, progress=False).to_dict()["claims"]
    assert [figure["outcome"] for figure in claim["figures"]] == ["holds", "not tested"]
    assert claim["verdict"] == "unclear"


def test_a_table_without_a_finished_run_is_said_to_be_missing(own, no_figures, cli):
    table = {"title": "", "arms": {"plain": ["standard"]}, "metrics": ["ece"]}
    spec = own | {"exhibits": {"table-1": table}}
    Path("paper.toml").write_text(tomli_w.dumps(spec))
    assert "for want of a finished run: table-1" in cli("study", "paper.toml", "--minutes", "0").out


class Misleading(surefoot.Policy):
    def choose(self, round, known):
        wrong = np.eye(known.classes)[(known.labels + 1) % known.classes]
        return surefoot.Choice(range(round.pool_size), targets=wrong)


def test_a_table_has_the_papers_form_and_marks_a_model_from_the_warmup(own, no_figures):
    Path("published.csv").write_text("order,keep,ece,ece_sd,doubt\nresample,0.5,0.0123,0.001,odd\n")
    rows = {"plain": ["standard", "random-subset"], "misled": ["misled"]}
    spec = own | {
        "options": own["options"] | {"lr": 0.3},
        "arms": {
            "standard": {},
            "random-subset": {"warmup": 0},
            "misled": {"order": Misleading, "warmup": 1},
        },
        "grid": {"keep": [0.5, 0.9]},
        "published": "published.csv",
        "paper": {"format": ".4f", "terms": {"keep": "k"}},
        "exhibits": {"table-1": {"title": "", "arms": rows, "across": "keep", "metrics": ["ece"]}},
    }
    study = surefoot.study(spec, out="study", workers=0, progress=False)
    lines = Path("study/tables/table-1.tex").read_text().splitlines()
    header, plain, published, misled = (
        line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line
    )
    assert header == ["method", "seeds", "ECE (all data)", "ECE (k=0.5)", "ECE (k=0.9)"]
    ece = study.arms["random-subset keep=0.5"]["test"]["ece"]
    assert plain[3] == rf"{ece['mean']:.4f} $\pm$ {ece['sd']:.4f}"
    assert published == [r"published \ddag{}", "", "--", r"0.0123 $\pm$ 0.0010", "--"]
    assert (misled[0], r"\dag" in plain[0]) == (r"misled \dag{}", False)
    assert r"misled keep=0.9 \dag{}" in Path("study/summary.tex").read_text()


@allowing("The logits carry no signal")
def test_each_kind_of_figure_is_written_and_curves_run_by_round_and_by_cost(own, no_figures, cli):
    kinds = {"bars": ["ece"], "curves": ["test ece"], "class-shares": [], "reliability": []}
    arms = {"all": ["standard"], "some": ["own"]}
    own["exhibits"] = {
        k: {"title": k, "kind": k, "arms": arms, "metrics": m} for k, m in kinds.items()
    }
    own["arms"]["other"] = {"mixup": 0.2}
    Path("s.toml").write_text(tomli_w.dumps(own))
    only = [word for kind in kinds for word in ("--only", kind)]
    assert cli("study", "s.toml", "--workers", 0, *only).status == 0
    assert {path.stem for path in Path("runs/s/figures").iterdir()} == kinds.keys()
    assert Path("runs/s/report.html").read_text().count('<svg role="img"') == 4

    analysis = Analysis(StudyFolder(Path("runs/s")))
    summary = analysis.summary()
    assert summary["counts"]["done"] == 4
    bars, curves, *_ = (draw_exhibit(each, analysis.course) for each in exhibits_of(summary))
    lengths = [
        bar.get_width()
        for group in bars.axes[0].containers
        for bar in getattr(group, "patches", ())
    ]
    assert lengths == [arm["test"]["ece"]["mean"] for arm in summary["arms"]]
    by_round, by_cost = (axes.lines[1].get_xdata() for axes in curves.axes)
    assert list(by_round) == [1, 2, 3, 4]
    assert by_cost == pytest.approx(np.cumsum([135, 111, 87, 64]) / 135)
