"""No work is lost to a write, and no damage is believed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from own_data import questions, write_csv

from surefoot import SurefootWarning
from surefoot.files.array_cache import cached_array
from surefoot.files.atomic import replacing, write_text
from surefoot.files.own_outputs import keeping, remove_own

FILE = Path("out.csv")


def output(text, path=FILE):
    with keeping(path):
        write_text(path, text)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir() if path.is_file()}


def test_only_an_unchanged_output_is_replaced_without_a_copy():
    output("first")
    output("second")
    for correction in ("mine", "mine again"):
        FILE.write_text(correction)
        with pytest.warns(SurefootWarning, match=r"kept in out\.kept-\d\.csv"):
            output("third")
    assert contents() == {
        "out.csv": "third",
        "out.kept-1.csv": "mine",
        "out.kept-2.csv": "mine again",
    }


def test_a_copy_that_a_killed_write_left_is_dropped_by_the_next():
    FILE.write_text("written, and not marked")
    Path("out.kept-1.csv").hardlink_to(FILE)
    output("written, and not marked")
    assert list(contents()) == ["out.csv"]


def test_a_link_to_a_kept_file_loses_nothing():
    Path("out.kept-1.csv").write_text("mine")
    FILE.symlink_to("out.kept-1.csv")
    with pytest.warns(SurefootWarning, match="kept-2"):
        output("new")
    assert contents()["out.kept-2.csv"] == "mine"


def test_a_copy_that_a_person_made_of_an_output_is_theirs():
    output("first")
    Path("copy.csv").write_text("first")
    for path in (FILE, Path("copy.csv")):
        remove_own(path)
    assert contents() == {"copy.csv": "first"}


def test_a_failed_write_leaves_things_as_they_were():
    FILE.write_text("mine")
    with pytest.raises(ZeroDivisionError), keeping(FILE):
        write_text(FILE, str(1 / 0))
    assert contents() == {"out.csv": "mine"}


@pytest.mark.parametrize("flag", ["--out", "--save"])
@pytest.mark.filterwarnings("always::surefoot.errors.SurefootWarning")
def test_recalibrate_keeps_what_it_replaces(cli, flag):
    Path("p.csv").write_text("label,p\n" + "1,.9\n1,.8\n0,.7\n0,.2\n1,.3\n" * 9)
    Path("train.csv").write_text("mine")
    flags = {"--out": "new.csv", flag: "train.csv"}
    ended = cli("recalibrate", "p.csv", "--fit-on", "p.csv", *sum(flags.items(), ()))
    assert ended.status == 0 and "train.kept-1.csv" in ended.err
    assert Path("train.kept-1.csv").read_text() == "mine"


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a partial file goes after a day")
def test_what_a_killed_writer_left_goes_and_a_living_writer_s_stays():
    code = """
import os, pathlib
from surefoot.files.atomic import replacing
with replacing(pathlib.Path("killed.csv")):
    os._exit(9)
"""
    subprocess.run([sys.executable, "-c", code], check=False)
    assert len(contents()) == 1
    with replacing(Path("slow.csv")) as stream:
        write_text(FILE, "new")
        stream.write(b"slow")
    assert contents() == {"out.csv": "new", "slow.csv": "slow"}


def test_a_cache_file_of_zeros_is_made_again(empty_cache):
    def cached():
        return cached_array("test", "source", lambda: [np.arange(1, 9)])[0].tolist()

    assert cached() == cached()
    [file] = empty_cache.glob("test/*.bin")
    file.write_bytes(bytes(file.stat().st_size))
    assert cached() == list(range(1, 9))


def test_help_prints_on_a_console_that_has_no_greek():
    command = [sys.executable, "-m", "surefoot", "train", "--help"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and b"--mixup" in done.stdout


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_full_disk_gets_one_line_and_loses_nothing(suffix):
    Path("small").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=16k tmpfs small"
    if not shutil.which("unshare") or subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    scores = np.random.default_rng(0).random(3000)
    Path("p.csv").write_text("label,p\n" + "".join(f"{n % 2},{p}\n" for n, p in enumerate(scores)))
    out = f"small/out.{suffix}"
    command = f"{sys.executable} -m surefoot recalibrate p.csv --fit-on p.csv --out {out}"
    script = f"{mount}; echo mine > {out}; {command}; echo $?; ls -A small; cat {out}"
    done = subprocess.run([*private, script], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["1", f"out.{suffix}", "mine"]
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"Error: {out}: No space left on device")


@pytest.mark.filterwarnings("always::surefoot.errors.SurefootWarning")
def test_predict_keeps_the_training_data_and_corrections(cli, no_report):
    data = Path(write_csv("train.csv", questions())).read_text()
    trained = cli("train", "train.csv", "--out", "run", "--model", "linear")
    assert "3 classes in the column 'label': bank (30), food (30), sport (30)" in trained.err
    Path("new.csv").write_bytes("text\nмоя card\n".encode("koi8_r"))
    predict = ("predict", "run", "new.csv", "--encoding", "koi8_r", "--out", "train.csv")
    assert [cli(*predict).status for _ in range(2)] == [0, 0]
    Path("train.csv").write_text("corrected")
    assert "train.kept-2.csv" in cli(*predict).err
    assert [Path(f"train.kept-{n}.csv").read_text() for n in (1, 2)] == [data, "corrected"]


@pytest.mark.parametrize("header", ["id,label,drawn", "ID;label;True_Label"])
def test_no_output_takes_the_place_of_checks(header, cli, no_report):
    cli("train", write_csv("train.csv", questions()), "--out", "run", "--model", "linear")
    checks = f"{header}\n" + ("0,bank,random\n" if "," in header else "0;bank;food\n")
    FILE.write_text(checks)
    held = ("run/validation.npz", "--fit-on", "run/validation.npz")
    for command in (
        ("predict", "run", "train.csv"),
        ("decide", *held, "--coverage", 0.9),
        ("recalibrate", *held),
    ):
        ended = cli(*command, "--out", FILE)
        assert ended.status == 2 and "holds checks" in ended.err
    assert FILE.read_text() == checks
