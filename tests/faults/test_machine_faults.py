"""Kills, full disks and the like: the message is clear, and nothing finished is lost."""

import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import allowing, assert_same_run, blobs, interrupt, train
from own_data import photo_folder

import surefoot
from surefoot.data.options import ReadingOptions
from surefoot.data.readers.sources import read_corpus
from surefoot.files.cache import cache_folder
from surefoot.files.npz import write_npz
from surefoot.runs.run import read_run

pytestmark = pytest.mark.usefixtures("no_report")
GREEDY = """
import torch
from pathlib import Path

class Greedy(torch.nn.Linear):
    def forward(self, x):
        if Path("short").exists() and list(Path().rglob("checkpoint.safetensors")):
            torch.empty(1 << 58)
        return super().forward(x)

def model(shape, classes):
    return Greedy(shape[0], classes)
"""


@pytest.fixture
def data():
    x, y = blobs()
    np.savez("blobs.npz", x_train=x, y_train=y)
    return "blobs.npz"


@contextmanager
def no_room_for(size):
    """The kernel then fails a longer write part of the way through, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", ["train", "study"])
def test_fifty_kills_change_nothing(command):
    script = [sys.executable, Path(__file__).with_name("killing.py"), command, "50"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 50


def test_a_write_that_finds_no_room_keeps_the_last_checkpoint(cli, data):
    interrupt(data, "run", 5, epochs=5)
    before = Path("run/checkpoint.safetensors").read_bytes()
    with no_room_for(100_000):
        ended = cli("train", data, "--epochs", 5, "--out", "run")
    assert ended.status == 1
    assert "run/checkpoint.safetensors: File too large. Mend that, and repeat" in ended.err
    assert Path("run/checkpoint.safetensors").read_bytes() == before
    assert_same_run(train(data, "run", epochs=5), train(data, "whole", epochs=5))


def test_out_of_memory_is_named_and_the_run_resumes(cli, data):
    Path("own.py").write_text(GREEDY)
    Path("short").touch()
    command = "train", data, "--model", "own.py:model", "--epochs", 3, "--out"
    ended = cli(*command, "run")
    assert (ended.status, ended.err.count("Out of memory. Free some")) == (1, 1)
    Path("short").unlink()
    assert "Resuming after round 1" in cli(*command, "run").err
    cli(*command, "whole")
    assert_same_run(read_run(Path("run")), read_run(Path("whole")))


@allowing("1 of 1 runs failed")
def test_a_study_names_a_run_that_is_out_of_memory(data, monkeypatch):
    monkeypatch.setattr("surefoot.reports.study_page._figures", lambda *_: [])
    Path("own.py").write_text(GREEDY)
    Path("short").touch()
    spec = {"data": data, "seeds": 1, "arms": {"a": {"model": "own.py:model", "epochs": 2}}}
    problems = surefoot.study(spec, workers=0, progress=False).to_dict()["problems"]
    assert problems[0]["message"].startswith("Out of memory.")


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs a folder that even root cannot write")
def test_a_folder_that_cannot_be_written_is_named(cli, data, monkeypatch):
    for command in (("train", data), ("study", "quickstart")):
        ended = cli(*command, "--out", "/proc/run")
        assert (ended.status, "Cannot write to /proc/run" in ended.err) == (2, True)
    monkeypatch.setenv("SUREFOOT_CACHE", "/proc/cache")
    ended = cli("train", data, "--recipe", "curriculum", "--epochs", 2, "--cscore-folds", 2)
    assert (ended.status, "Set SUREFOOT_CACHE" in ended.err) == (0, True)


def test_a_full_cache_changes_no_result(empty_cache):
    photo_folder("photos", each=30)
    with no_room_for(20_000), pytest.warns(surefoot.SurefootWarning, match="SUREFOOT_CACHE"):
        without = read_corpus(Path("photos"), ReadingOptions()).train
        write_npz(cache_folder("folds") / "large.npz", logits=np.zeros(10_000))
    cached = read_corpus(Path("photos"), ReadingOptions()).train
    np.testing.assert_array_equal(without.inputs, cached.inputs)
    assert without.fingerprint == cached.fingerprint
    assert not [*empty_cache.glob("folds/*")]


def test_predicting_needs_no_cache(cli, monkeypatch):
    x, _ = data = blobs()
    train(data, epochs=1)
    np.savez("new.npz", x=x)
    Path("a-file").touch()
    monkeypatch.setenv("SUREFOOT_CACHE", "a-file")
    assert cli("predict", "run", "new.npz").status == 0
    assert len(Path("predictions.csv").read_text().splitlines()) == len(x) + 1


def test_cache_files_that_are_cut_short_are_made_again(empty_cache):
    rows = "".join(f"{a:.3f},{b:.3f},{y}\n" for (_, a, b, _), y in zip(*blobs(), strict=True))
    Path("t.csv").write_text("a,b,label\n" + rows)
    given = {"recipe": "curriculum", "epochs": 2, "cscore_folds": 2}
    first = train("t.csv", "first", **given)
    cached = [path for path in empty_cache.rglob("*.*") if path.stat().st_size]
    assert cached
    for path in cached:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_same_run(train("t.csv", "second", **given), first)
