import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import allowing, assert_same_run, train

from surefoot.recipe.options import Options
from surefoot.runs.run import read_run


def test_the_main_job(cli):
    command = ("train", "digits", "--recipe", "curriculum", "--label-noise", "0.4")
    ended = cli(*command)
    assert ended.status == 0
    assert "Report: runs/digits/report.html" in ended.out
    assert "left" in ended.err
    again = cli(*command, "--json")
    result = json.loads(again.out)
    assert "finished already" in again.err
    assert result.keys() >= {"out", "rounds", "best_round", "validation", "test", "cost"}
    assert result["test"]["accuracy"] > 0.85
    assert result["test"]["recalibrated"]["ece"] < result["test"]["ece"] / 2
    assert result["cost"]["upfront_epoch_equivalents"] == pytest.approx(3 * 2.5 + 1 / 3)
    refused = cli(*command, "--no-stratify")
    assert refused.status == 2
    assert "--stratify: True there, False now" in refused.err


def test_plan_trains_nothing(cli):
    command = ("train", "digits", "--recipe", "max-entropy", "--rounds", "4", "--plan")
    plan = json.loads(cli(*command, "--json").out)
    assert (plan["steps"], plan["pools"]) == (30, [1294, 1294, 388, 388])
    assert "1294×2, 388×2" in cli(*command).out
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reach", "0.5", "--order", "none"], "--reach has no effect with --order none"),
        (["--recipe", "max-entropy", "--rounds", "2"], "Lower --warmup, or raise --rounds"),
        (["--device", "gpu"], "Did you mean 'cuda'?"),
        (["--order", "anti-curr"], "hard-first"),
        (["--epochs", "[red]x"], "--epochs must be a valid number, not [red]x"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(cli, arguments, message):
    ended = cli("train", "digits", *arguments, "--json")
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err
    assert not list(Path().iterdir())


def test_a_title_names_an_order_that_is_not_the_recipes(cli):
    flags = "--recipe standard --order easy-first --rounds 1 --plan"
    said = cli("train", "digits", *flags.split()).out
    assert said.startswith("standard with order easy-first on digits")
    assert "1 round, 3 steps" in said


def test_divergence_exits_with_1(cli):
    ended = cli("train", "digits", "--model", "mlp", "--lr", "1e12", "--json")
    assert (ended.status, ended.out) == (1, "")
    assert "diverged" in ended.err
    assert "--lr 0.1." in ended.err


def test_help_has_every_option(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    text = cli("train", "--help").out
    assert [
        name for name in Options.model_fields if f"--{name.replace('_', '-')}" not in text
    ] == []


# On some CPUs, forty rounds get every validation digit right.
@allowing("Recalibration on the validation data: No prediction is wrong")
def test_ctrl_c_leaves_a_run_that_resumes_to_the_unbroken_result(cli):
    given = {"recipe": "max-entropy", "model": "mlp", "rounds": 40, "threads": 1, "device": "cpu"}
    arguments = ["train", "digits", *(f"--{name}={value}" for name, value in given.items())]
    with subprocess.Popen(
        [sys.executable, "-m", "surefoot", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("round 3 of"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 1
    assert "resumes" in said
    assert "Traceback" not in said
    assert "Resuming after round" in cli(*arguments).err
    assert_same_run(read_run(Path("runs/digits")), train("digits", **given))
