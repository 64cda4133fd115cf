"""`minutes` and `max_rows`, on a clock that only the work itself moves."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, blobs, interrupt, pictures, train
from own_data import questions, tiny_image_model, tiny_text_model

import surefoot
from surefoot.errors import quietly
from surefoot.features.pretrained import Pretrained
from surefoot.learners.linear import Regression
from surefoot.reports.model_summary import model_facts
from surefoot.runs import budget

pytestmark = [pytest.mark.usefixtures("no_report"), allowing("This run uses a random", *TINY_RUN)]


@pytest.fixture
def clock(monkeypatch):
    """A probe's fit takes `a_row` seconds a row, to the `power` of 1 by default."""
    state, learn = SimpleNamespace(now=0.0, a_row=0.01, power=1), budget.learn

    def timed(job, *others):
        state.now += state.a_row * len(job.rows) ** state.power
        return learn(job, *others)

    monkeypatch.setattr(budget, "learn", timed)
    for module in ("budget", "training"):
        monkeypatch.setattr(
            f"surefoot.runs.{module}.time", SimpleNamespace(perf_counter=lambda: state.now)
        )
    return state


@pytest.fixture
def slow_encoder(clock, monkeypatch):
    timed = Pretrained.timed

    def slowly(self, device, raw):
        clock.now += 0.05 * len(raw)
        return timed(self, device, raw)[0], 0.05 * len(raw)

    monkeypatch.setattr(Pretrained, "timed", slowly)


def test_the_sample_fits_the_time_and_a_repeat_is_the_same_run_on_a_slower_machine(clock):
    data = blobs(20_000)
    run = train(data, minutes=1, model="linear")
    rows = run.to_dict()["data"]["train"]
    assert 0.5 * 60 < clock.now + clock.a_row * rows < 1.2 * 60
    clock.a_row = 1
    assert train(data, minutes=1, model="linear").key == run.key
    (run.out / "result.json").unlink()
    assert train(data, minutes=1, model="linear").key == run.key
    assert train(data, "again", recipe=run.out / "recipe.toml").key == run.key
    with pytest.raises(surefoot.InputError, match="holds a run with `minutes=1`"):
        train(data, minutes=2, model="linear")
    with pytest.raises(surefoot.InputError, match="holds a run with other data or options"):
        train(data, minutes=1, model="linear", seed=1)


def test_another_plan_never_advises_deleting_the_folder_that_holds_the_checks(clock):
    x, y = blobs()
    checks = train((x, y), minutes=1, model="linear").out / "mine.csv"
    pd.DataFrame({"id": range(5), "label": y[:5]}).to_csv(checks, index=False)
    with pytest.raises(surefoot.InputError, match=r"Give another `out`\.$"):
        train((x, y), minutes=1, model="linear", checked=checks)


def test_a_fit_that_is_mostly_overhead_on_few_rows_still_gets_most_of_the_time(clock):
    clock.a_row, clock.power = 0.15, 0.5
    rows = train(blobs(200_000), minutes=1, model="linear").to_dict()["data"]["train"]
    assert 0.6 * 60 < clock.now + clock.a_row * rows**clock.power < 1.2 * 60


def test_the_folds_of_an_earlier_plan_do_not_make_this_machine_look_faster(clock, monkeypatch):
    clock.a_row, fit, rows = 0, Regression.fit, pd.DataFrame(questions(6000))

    def slowly(self, *given, **named):
        clock.now += 1e-3 * len(self._factors)
        return fit(self, *given, **named)

    monkeypatch.setattr(Regression, "fit", slowly)
    for out in ("first", "second"):
        began = clock.now
        train(rows, out, minutes=1, encoder="none", threads=1)
        assert clock.now - began < 1.2 * 60


def test_enough_time_gives_the_usual_run_and_too_little_is_said_at_once(clock):
    assert (
        train(blobs(), minutes=5, model="linear").key == train(blobs(), "usual", model="linear").key
    )
    clock.a_row = 1
    with pytest.raises(surefoot.InputError, match="too little"):
        train(blobs(2000), "short", minutes=0.5, model="linear")
    with pytest.raises(surefoot.InputError, match="too little"):
        train(blobs(), "over already", minutes=0.001, model="linear")
    for wrong in ({"minutes": 0}, {"minutes": 1, "epochs": 3}):
        with pytest.raises(surefoot.InputError, match="`minutes`"):
            train(blobs(), "wrong", **wrong)


def test_spare_time_goes_into_fine_tuning_and_scarce_time_encodes_fewer_texts(clock, slow_encoder):
    rows, encoder = pd.DataFrame(questions(3000)), tiny_text_model("tiny")
    clock.a_row = 0.001
    short = train(rows, "short", minutes=1.5, encoder=encoder).to_dict()
    assert short["data"]["train"] > 600 and clock.now < 1.2 * 90
    long = train(rows, "long", minutes=9, encoder=encoder).to_dict()
    assert 0.5 < long["options"]["finetune_epochs"] < 1.1
    assert long["chosen"]["members"][-1]["name"] == "fine-tuned encoder"
    for weight in (0, 0.5):
        long["chosen"]["members"][-1]["weight"] = weight
        assert ("Fine-tuning did not help" in " ".join(model_facts(long))) == (not weight)


def test_broken_fine_tuning_goes_on_from_its_checkpoint_to_the_same_model(capsys):
    rows = pd.DataFrame(questions(1500))
    given = {"encoder": tiny_text_model("tiny"), "finetune_epochs": 4}
    whole = train(rows, "whole", **given)
    interrupt(rows, "broken", 170, **given)
    resumed = surefoot.train(rows, out="broken", **given)
    assert 0 < int(re.search(r"fine-tuned encoder: (\d+) steps", capsys.readouterr().err)[1]) < 128
    assert resumed.to_dict()["chosen"] == whole.to_dict()["chosen"]


@pytest.mark.parametrize("wrong", [0, 0.25])
def test_the_encoder_is_fine_tuned_once_whether_or_not_labels_are_mended(capsys, wrong):
    rows = pd.DataFrame(questions(1500))
    is_wrong = np.random.default_rng(0).random(len(rows)) < wrong
    rows.loc[is_wrong, "label"] = np.random.default_rng(1).permutation(rows.label[is_wrong])
    changed = (rows.label != pd.DataFrame(questions(1500)).label).sum()
    with quietly():
        run = surefoot.train(rows, encoder=tiny_text_model("tiny"), finetune_epochs=1)
    assert len(re.findall(r"fine-tuned encoder: \d+ steps", capsys.readouterr().err)) == 1
    assert (run.noise or {}).get("relabelled", 0) == pytest.approx(changed, rel=0.25)


def test_scarce_time_encodes_fewer_images_of_an_array(clock, slow_encoder):
    clock.a_row = 0.001
    run = train(pictures(3000), minutes=1, model=tiny_image_model("tiny"))
    assert run.to_dict()["data"]["train"] > 400 and clock.now < 1.2 * 60


def test_the_time_that_a_refusal_names_is_enough(clock, slow_encoder):
    rows, encoder = pd.DataFrame(questions(3000)), tiny_text_model("tiny")
    clock.a_row = 0.02
    with pytest.raises(surefoot.InputError, match="too little") as refusal:
        train(rows, minutes=0.05, encoder=encoder, int8=False)
    named, began = float(re.search(r"Give (\S+),", str(refusal.value))[1]), clock.now
    train(rows, minutes=named, encoder=encoder, int8=False)
    assert clock.now - began < 1.2 * 60 * named


def test_a_network_gets_the_epochs_that_fit(clock, monkeypatch):
    learner = "surefoot.learners.network.learner.NetworkLearner"
    monkeypatch.setattr(f"{learner}.seconds_a_sample", lambda self, rows: 10 / len(rows))
    assert 4 < train(pictures(), minutes=1, recipe="standard").to_dict()["options"]["epochs"] < 6


def test_a_sample_keeps_its_checks_and_votes_with_their_rows():
    x, y = blobs(3000)
    frame = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(label=y)
    votes = pd.DataFrame(dict.fromkeys("abc", frame.label))
    checked = {row: (y[row] + 1) % 3 for row in (5, 1500, 2999)}
    run = train(
        frame,
        test=frame[:1500].assign(x0=frame.x0 + 0.5),
        votes=votes,
        checked=checked,
        max_rows=600,
        model="linear",
    )
    labels = pd.read_csv(run.out / "labels.csv", index_col="id")
    assert 600 <= len(labels) <= 603 and run.test.n == 200
    assert "random 600 of the 3,000 samples, and every checked" in str(run.to_dict()["notes"])
    assert labels.label[labels.source == "checked"].to_dict() == checked
    assert (labels.label == y[labels.index]).mean() > 0.98
    assert np.ptp(np.bincount(labels.given_label)) <= 3


def test_chosen_checks_do_not_make_a_sample_look_worse_than_the_data():
    x, y = blobs(6000)
    random = np.random.default_rng(0)
    given = np.where(random.random(len(y)) < 0.2, (y + 1) % 3, y)
    drawn, others = np.split(random.permutation(len(y)), [150])
    rows = np.r_[drawn, others[given[others] != y[others]][:300]]
    checked = pd.DataFrame({"id": rows, "label": y[rows], "drawn": "chosen"})
    checked.loc[:149, "drawn"] = "random"
    frame = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(label=given)
    low, high = train(frame, checked=checked, max_rows=500, model="linear").noise["interval"]
    assert low < (given != y).mean() < high < 0.35
