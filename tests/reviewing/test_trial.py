"""The training that Progress runs in the background."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from own_data import questions, write_csv

from surefoot.reviewing.trial import Trial

SLOW_MODEL = "import pathlib, time; pathlib.Path('training').touch(); time.sleep(600)"
SERVER = """
import pathlib, time
from surefoot.reviewing.trial import Trial
Trial(["train", "data.csv", "--model", "slow.py:net"]).start(pathlib.Path("checks.csv"), "1")
time.sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def training(empty_cache):
    """A server's process, and that of the trial which it started."""
    write_csv("data.csv", questions())
    write_csv("checks.csv", [{"id": 0, "label": "bank"}])
    Path("slow.py").write_text(SLOW_MODEL)
    processes = [server := psutil.Popen([sys.executable, "-c", SERVER], stdin=subprocess.DEVNULL)]
    try:
        wait_until(Path("training").exists)
        processes += server.children()
        yield processes
    finally:
        for process in processes:
            if not has_ended(process):
                process.kill()
        server.wait()


def test_it_ends_with_a_killed_server_and_leaves_nothing(training, empty_cache):
    server, trial = training
    assert len(list((empty_cache / "scratch").iterdir())) == 1
    server.kill()
    wait_until(lambda: has_ended(trial))
    assert not list((empty_cache / "scratch").iterdir())


def test_it_clears_away_a_killed_trial_but_not_a_running_one(training, empty_cache):
    def after_another_trial():
        (other := Trial(["--version"])).start(Path("checks.csv"), "1")
        other.stop()
        return list((empty_cache / "scratch").iterdir())

    server, trial = training
    [folder] = after_another_trial()
    assert (folder / "checks.csv").exists() and not has_ended(trial)
    server.suspend(), trial.kill(), server.kill(), server.wait()
    assert folder.exists()
    assert not after_another_trial()
