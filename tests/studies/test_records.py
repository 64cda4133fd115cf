"""A study on borrowed machines: a time limit, a clean stop, and records to go on from."""

import gzip
import importlib
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w
from helpers import ROOT

import surefoot
from surefoot.runs.run import read_run

TEACHER = {"recipe": "standard", "record_scores": True, "score": "entropy"}
STUDENT = {"recipe": "max-entropy", "teacher": "teacher", "teacher_scores": "recorded"}
pytestmark = pytest.mark.usefixtures("no_report", "no_figures")


def train(out, arms, **given):
    """The study, and the arms that it trained."""
    trained = set()
    spec = {"data": "digits", "options": {"model": "mlp", "rounds": 3}, "arms": arms}
    how = {"seeds": 1, "workers": 0, "progress": False, "records": "records", **given}
    study = surefoot.study(spec, out=out, callback=lambda entry: trained.add(entry["arm"]), **how)
    return study, trained


def figures(study, arm):
    return {name: figure["mean"] for name, figure in study.arms[arm]["test"].items()}


def test_another_machine_and_other_run_keys_go_on_from_the_records(tmp_path, monkeypatch):
    first, _ = train("here", {"standard": {}})
    monkeypatch.setattr("surefoot.studies.planning.Plan.key", lambda _, arm, seed: f"new{seed}")
    again, trained = train("there", {"renamed": {"recipe": "standard"}})
    assert not trained
    assert again.arms["renamed"]["runs"][0]["key"] == "new0"
    assert figures(again, "renamed") == pytest.approx(figures(first, "standard"), 1e-5)
    (record,) = Path("records").iterdir()
    assert record.stat().st_size < 20_000
    assert str(tmp_path) not in gzip.decompress(record.read_bytes()).decode()


@pytest.mark.parametrize("other", [{"lr": 0.01}, {"train_size": 500}, {"seeds": [1]}])
def test_a_record_does_not_stand_in_for_another_run(other):
    train("here", {"standard": {}})
    assert train("there", {"standard": {}}, **other)[1] == {"standard"}


@pytest.mark.parametrize(("out", "option"), [("here", "out"), ("there", "records")])
def test_a_finished_run_does_not_pass_for_one_in_another_precision(out, option):
    train("here", {"standard": {}}, precision="fp32")
    with pytest.raises(surefoot.InputError, match=f"fp32 there, bf16 now.*another `{option}`"):
        train(out, {"standard": {}}, precision="bf16")
    assert not train(out, {"standard": {}}, precision="fp32")[1]
    assert not train(out, {"standard": {}})[1]


def test_a_study_says_which_records_it_found_and_names_no_winner_without_a_rival(capsys):
    arms, how = {"standard": {}, "fast": {"lr": 0.01}}, {"minutes": 0, "progress": True}
    train("here", {"standard": {}, "slow": {"lr": 0.0001}})
    some, _ = train("there", arms, **how)
    assert "holds 1 record of these runs, and 1 of other" in capsys.readouterr().err
    assert "standard is the only arm with a result so far" in some._repr_html_()
    none, _ = train("elsewhere", arms, records="mistyped", **how)
    assert "mistyped holds no records yet" in capsys.readouterr().err
    assert "No arm has finished yet" in none._repr_html_()


def test_a_record_outlives_options_that_come_and_go():
    train("here", {"standard": {}})
    (file,) = Path("records").iterdir()
    record = json.loads(gzip.decompress(file.read_bytes()))
    del record["run"]["options"]["mixup"]
    record["run"]["options"]["dropped_since"] = 3
    file.write_bytes(gzip.compress(json.dumps(record).encode()))
    assert not train("there", {"standard": {}})[1]
    file.write_bytes(b"no record")
    with pytest.raises(surefoot.InputError, match=file.name):
        train("there", {"standard": {}})


@pytest.mark.parametrize("scores", ["recorded", "final"])
def test_a_recorded_teacher_teaches_on_another_machine(scores):
    arms = {"student": {**STUDENT, "teacher_scores": scores}, "teacher": TEACHER}
    first, _ = train("here", arms)
    next(Path("records").glob("*student*")).unlink()
    again, trained = train("there", arms)
    assert trained == {"student"}
    assert figures(again, "student") == figures(first, "student")


@pytest.mark.parametrize("out", ["there", "new"])
def test_a_teacher_that_was_recorded_without_students_trains_again_for_one(out):
    train("here", {"teacher": TEACHER})
    assert not train("there", {"teacher": TEACHER})[1]
    study, trained = train(out, {"teacher": TEACHER, "student": STUDENT})
    assert trained == {"teacher", "student"}
    assert study.to_dict()["counts"]["done"] == 2


def test_cscores_are_not_computed_again_on_another_machine(monkeypatch):
    plain, _ = train("plain", {"anti-curriculum": {}}, records=None)
    train("here", {"curriculum": {}})
    monkeypatch.delattr("surefoot.runs.upfront_scores.held_out_log_probs")
    study, _ = train("there", {"anti-curriculum": {}})
    assert figures(study, "anti-curriculum") == figures(plain, "anti-curriculum")
    noisy = {"curriculum": {"label_noise": 0.4}}
    with pytest.warns(surefoot.SurefootWarning):  # other labels need c-scores of their own
        assert train("noisy", noisy)[0].to_dict()["counts"]["failed"] == 1


def test_the_time_limit_stops_within_a_run_and_the_next_start_resumes_it(monkeypatch):
    spec = {"data": "digits", "seeds": 2, "arms": {"standard": {"model": "mlp", "rounds": 3}}}
    rounds, clock = [], time.time

    def after_round(entry):
        rounds.append((entry["seed"], entry["round"]))
        if rounds[-1] == (1, 0):
            monkeypatch.setattr(time, "time", lambda: clock() + 3600)

    how = {"workers": 0, "progress": False, "callback": after_round, "records": "records"}
    counts = surefoot.study(spec, minutes=30, **how).to_dict()["counts"]
    assert (counts["done"], counts["waiting"], counts["failed"]) == (1, 1, 0)
    assert len(list(Path("records").iterdir())) == 1
    assert surefoot.study(spec, minutes=0, **how).to_dict()["counts"] == counts
    assert surefoot.study(spec, **how).to_dict()["counts"]["done"] == 2
    assert rounds == [(seed, round) for seed in range(2) for round in range(3)]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_study_without_a_traceback_and_keeps_its_records(own, stop):
    Path("s.toml").write_text(tomli_w.dumps({**own, "seeds": 1}))
    Path("hang").touch()
    command = "study s.toml --out study --workers 1 --records records"
    process = subprocess.Popen(
        [sys.executable, "-m", "surefoot", *command.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list(Path().glob("hanging-*")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    Path("hang").unlink()
    shutil.rmtree("study")
    trained = set()
    surefoot.study(
        "s.toml",
        records="records",
        workers=0,
        progress=False,
        callback=lambda e: trained.add(e["arm"]),
    )
    assert trained == {"own"}


@pytest.mark.parametrize("flags", ["--minutes -1", "--minutes 1 --slurm", "--minutes 1 --plan"])
def test_a_time_limit_that_cannot_hold_is_refused(cli, flags):
    ended = cli("study", "quickstart", *flags.split())
    assert ended.status == 2 and "--minutes" in ended.err


def test_the_findings_measure_the_wrong_labels_in_each_pool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "findings")
    study, _ = train("study", {"curriculum": {"label_noise": 0.4, "cscore_epochs": 5}})
    importlib.import_module("wrong_in_pools").measure(study.out)
    history = read_run(study.out / "runs" / study.arms["curriculum"]["runs"][0]["key"]).history
    shares = [entry["pool"]["wrong_share"] for entry in history]
    assert len(shares) == 3 and shares[0] < 0.05 < shares[-1] <= 0.4
