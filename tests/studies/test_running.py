import csv
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from helpers import allowing

import surefoot
from surefoot.studies.analysis import Analysis, status
from surefoot.studies.folder import StudyFolder
from surefoot.studies.pool import local_slots

pytestmark = pytest.mark.usefixtures("no_figures")


def run(spec, out="study", **how):
    how = (
        how if how.keys() & {"workers", "executor", "scheduler", "slurm"} else how | {"workers": 0}
    )
    return surefoot.study(spec, out=out, progress=False, **how)


def numbers(out):
    arms = Analysis(StudyFolder(Path(out))).summary()["arms"]
    assert all(run["state"] == "done" for arm in arms for run in arm["runs"])
    return [(run["key"], run["validation"], run["test"]) for arm in arms for run in arm["runs"]]


def logged(name):
    """The lines that own.py has written there since the last call."""
    path = Path(name)
    lines = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return lines


def eventually(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def hanging():
    return [int(path.name.partition("-")[2]) for path in Path().glob("hanging-*")]


def has_ended(pid):
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def unbroken(own):
    run(own, "serial")
    logged("started"), logged("rounds")
    return numbers("serial")


def test_a_run_of_a_study_is_the_run_that_train_makes(own):
    study = run(own)
    options = {**own["options"], **own["arms"]["own"]}
    alone = [surefoot.train("blobs.npz", seed=s, out=f"r{s}", threads=1, **options) for s in (0, 1)]
    arm, nlls = study.arms["own"], [each.test.recalibrated.nll for each in alone]
    assert [each["key"] for each in arm["runs"]] == [each.key for each in alone]
    figure = arm["test"]["recalibrated_nll"]
    assert (figure["mean"], figure["sd"]) == pytest.approx((np.mean(nlls), np.std(nlls, ddof=1)))


def test_adding_a_seed_trains_only_what_is_new(own):
    one = run(own, seeds=1)
    assert one.arms["own"]["comparisons"]["standard"]["ece"]["verdict"] is None
    logged("started")
    assert run(own, seeds=2).arms["own"]["comparisons"]["standard"]["ece"]["verdict"]
    assert len(logged("started")) == 2


def test_cscores_and_teachers_are_trained_once(own, empty_cache):
    student = {"recipe": "max-entropy", "teacher": "big"}
    arms = {
        "recorded": {**student, "teacher_scores": "recorded"},
        "final": student,
        "big": {"record_scores": True, "seeds": [7]},
        "curriculum": {},
        "anti-curriculum": {},
    }
    spec = {**own, "seeds": 1, "arms": arms, "options": {**own["options"], "model": "mlp"}}
    study = run(spec, cscore_model="own.py:model")
    assert study.to_dict()["counts"]["done"] == 6  # the teacher at seed 0 too
    assert len(logged("started")) == 4  # folds
    upfront = study.arms["final"]["cost"]["upfront_epoch_equivalents"]["mean"]
    assert upfront == pytest.approx(4 + 1 / 3)


def test_failed_and_diverged_runs_are_shown_and_never_win(own, cli):
    Path("bad.py").write_text("def score(logits, labels):\n    raise KeyError('oops')\n")
    own["arms"] = {
        "standard": {},
        "wild": {"lr": 1e38},
        "pupil": {"recipe": "max-entropy", "teacher": "wild"},
        "broken": {"recipe": "max-entropy", "score": "bad.py:score"},
    }
    Path("s.toml").write_text(tomli_w.dumps(own))
    ended = cli("study", "s.toml", "--workers", 0, "--json")
    summary = json.loads(ended.out)
    assert ended.status == 1
    assert summary["counts"] == {"done": 2, "running": 0, "waiting": 0, "failed": 4, "diverged": 2}
    assert summary["questions"][0]["ranking"] == ["standard"]
    assert [arm["test"] for arm in summary["arms"][1:]] == [{}, {}, {}]
    for text in (cli("study", "s.toml", "--status").out, Path("runs/s/report.html").read_text()):
        assert "oops" in text and "Its teacher diverged" in text
    assert json.loads(cli("study", "s.toml", "--plan", "--json").out)["to_train"] == 4
    assert "wild, pupil, broken (no verdict)" in Path("runs/s/report.html").read_text()
    with Path("runs/s/runs.csv").open(encoding="utf-8-sig") as table:
        assert [row["state"] for row in csv.DictReader(table)].count("diverged") == 2


def test_students_train_seed_by_seed_too(own):
    arms = {
        "standard": {},
        "big": {"lr": 0.1},
        "pupil": {"recipe": "max-entropy", "teacher": "big"},
    }
    study = run({**own, "arms": arms})
    ended = {
        (study.out / "runs" / each["key"] / "result.json").stat().st_mtime_ns: each["seed"]
        for name in ("standard", "pupil")
        for each in study.arms[name]["runs"]
    }
    assert [ended[moment] for moment in sorted(ended)] == [0, 0, 1, 1]


def test_the_winner_ignores_the_test_data(own):
    study = run({**own, "metric": "nll"})
    winner = min(study.arms.values(), key=lambda arm: arm["validation"]["nll"]["mean"])
    for each in winner["runs"]:
        path = study.out / "runs" / each["key"] / "result.json"
        result = json.loads(path.read_text())
        result["test"]["nll"] = 99.0
        path.write_text(json.dumps(result))
    assert run({**own, "metric": "nll"}).to_dict()["questions"][0]["winner"] == winner["name"]


def test_a_killed_worker_costs_one_round(own, unbroken):
    Path("die once").touch()
    run(own, workers=2)
    assert not Path("die once").exists()
    assert numbers("study") == unbroken
    assert len(logged("rounds")) == 2 * 4 + 1


@pytest.mark.parametrize(("by_dask", "tries"), [(False, 3), (True, 1)])
@allowing("1 of 4 runs failed")
def test_retries_are_bounded_and_the_next_start_tries_again(own, by_dask, tries):
    from distributed import KilledWorker

    error = (
        KilledWorker("run", SimpleNamespace(address="w"), 3) if by_dask else ConnectionError("gone")
    )

    class Doomed(Executor):
        lost = 0

        def submit(self, function, task):
            future = Future()
            if getattr(task, "title", "") == "own, seed 1":
                self.lost += 1
                future.set_exception(error)
            else:
                future.set_result(function(task))
            return future

    doomed = Doomed()
    (problem,) = run(own, executor=doomed).to_dict()["problems"]
    assert (doomed.lost, problem["state"]) == (tries, "failed")
    assert run(own).to_dict()["counts"]["done"] == 4


def test_rocm_s_cards_get_a_worker_each(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda tool: tool == "rocm-smi")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,3")
    assert local_slots("auto", 1, None) == ["2", "3"]


def test_a_killed_parent_leaves_no_orphan_and_another_takes_over(own, unbroken, cli):
    Path("s.toml").write_text(tomli_w.dumps(own))
    Path("hang").touch()
    command = [sys.executable, "-m", "surefoot", "study", "s.toml", "--out=study", "--workers=1"]
    with subprocess.Popen(command) as parent, ThreadPoolExecutor(1) as beside:
        try:
            (worker,) = eventually(hanging)
            os.kill(worker, signal.SIGSTOP)
            Path("hang").unlink()
            second = beside.submit(run, own)
            eventually(lambda: status(StudyFolder(Path("study")))["counts"]["done"] == 3)
            assert "own, seed 0: running" in cli("study", "study", "--status").out
            assert "unfinished" in (
                cli("report", "study") and Path("study/report.html").read_text()
            )
            Path("hang").touch()
        finally:
            parent.kill()
            parent.wait()
            for pid in hanging():
                os.kill(pid, signal.SIGCONT)
        eventually(lambda: has_ended(worker))
        Path("hang").unlink()
        second.result()
    assert numbers("study") == unbroken
    assert len(logged("started")) == 4 + 1


def test_threads_and_a_lambda_give_the_same_numbers(own, unbroken):
    own["arms"]["own"]["pacing"] = lambda progress, keep: 1 - (1 - keep) * progress
    with ThreadPoolExecutor(3) as executor:
        run(own, executor=executor)
    assert [figures[1:] for figures in numbers("study")] == [figures[1:] for figures in unbroken]


def test_dask_gives_the_same_numbers(own, unbroken):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        run(own, scheduler=cluster.scheduler_address)
    assert numbers("study") == unbroken
    assert str(os.getpid()) not in logged("started")


def test_a_worker_that_does_not_share_the_folder_is_found_first(own):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, shared):
            shared.marker.unlink()
            return super().submit(function, shared)

    with Elsewhere() as executor, pytest.raises(surefoot.InputError, match="shared file system"):
        run(own, executor=executor)
    assert not logged("started")


def test_a_slurm_job_requeues_at_sigterm_and_writes_the_report(own, unbroken):
    import psutil

    Path("hang").touch()
    (job,) = run({**own, "slurm": {"cluster": "local", "jobs": 1}}, slurm=True).jobs
    try:
        (worker,) = eventually(hanging)
        os.kill(psutil.Process(worker).ppid(), signal.SIGTERM)
        eventually(lambda: has_ended(worker))
    finally:
        Path("hang").unlink()
    eventually(job.done)
    assert "Requeued" in job.stdout()
    assert numbers("study") == unbroken
    assert "own" in Path("study/report.html").read_text()


def test_sbatch_gets_the_study_files_settings(own, tmp_path, monkeypatch):
    for name in ("srun", "sbatch"):
        Path(name).write_text('#!/bin/sh\ncp "$1" script; echo Submitted batch job 7\n')
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("surefoot.studies.clusters._refuse_node_local", lambda paths: None)
    settings = {"partition": "big", "minutes": 90, "gpus": 2, "jobs": 3, "memory_gb": 8}
    study = run({**own, "slurm": settings}, slurm=True)
    assert [job.job_id for job in study.jobs] == ["7_0", "7_1", "7_2"]
    assert study.to_dict()["counts"]["waiting"] == 4
    for flag in ("partition=big", "time=90", "gpus-per-node=2", "array=0-2", "mem=8GB"):
        assert f"#SBATCH --{flag}" in Path("script").read_text()


def test_slurm_refuses_a_folder_that_nodes_do_not_share(own, tmp_path):
    if not tmp_path.is_relative_to("/tmp"):
        pytest.skip("the tests' folder is not under /tmp")
    with pytest.raises(surefoot.InputError, match="Each node has its own /tmp"):
        run(own, slurm=True)


def test_a_folder_with_other_files_is_left_alone(own):
    with pytest.raises(surefoot.InputError, match="no study"):
        run(own, out=".")


def test_a_worker_runs_a_policy_that_was_defined_in_python_with_its_controls(own, no_figures):
    class Window(surefoot.Policy):
        paced = False

        def __init__(self, size=10):
            self.size = size

        def choose(self, round, known):
            return range(round.index, round.index + self.size)

    arms = {"window": {"order": Window, "grid": {"param": {"size": [30, 60]}}}}
    options = {"model": "own.py:model", "total_cost": 1, "batch_size": 10}
    spec = {**own, "seeds": 1, "arms": arms, "options": options, "controls": True}
    study = surefoot.study(spec, out="study", workers=1, progress=False)
    rounds = {name: arm["cost"]["rounds"]["mean"] for name, arm in study.arms.items()}
    assert rounds == {"window size=30": 5, "window size=60": 3, "window size=30: equal cost": 1}


def test_an_error_in_a_policys_helper_is_located_and_keeps_its_traceback(own):
    Path("ranking_helper.py").write_text("def rank():\n    return 1 / 0\n")
    Path("broken.py").write_text(
        "import ranking_helper, surefoot\n"
        "class Broken(surefoot.Policy):\n"
        "    def choose(self, round, known):\n"
        "        return ranking_helper.rank()\n"
    )
    spec = {**own, "seeds": 1, "arms": {"broken": {"order": "broken.py:Broken"}}}
    with pytest.warns(surefoot.SurefootWarning, match="1 of 1 runs failed"):
        surefoot.study(spec, out="study", workers=0, progress=False)
    (file,) = Path("study/failures").iterdir()
    failure = json.loads(file.read_text())
    assert failure["message"].endswith(f"at line 2 of {Path('ranking_helper.py').resolve()}.")
    assert 'broken.py", line 4' in failure["traceback"]
