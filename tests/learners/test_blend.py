"""The default model: which members it keeps, how it is validated, and what old commands get."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, blobs, findings, pictures, train
from own_data import customers, questions, tiny_text_model, write_csv
from scipy.special import log_softmax

import surefoot
from surefoot import InputError, SurefootWarning
from surefoot.features.terms import is_english, terms
from surefoot.labels.targets import Targets
from surefoot.learners.blend_weights import _useful_factors
from surefoot.learners.linear import Linear
from surefoot.recipe.resolve import builtin

pytestmark = pytest.mark.usefixtures("no_report")


def weights(run):
    return {m["name"]: m["weight"] for m in run.to_dict()["chosen"]["members"]}


def test_independent_evidence_is_added_and_noise_is_left_out():
    random = np.random.default_rng(0)
    one, other, noise = random.normal(size=(3, 4000, 3)) * 1.5
    labels = (one + other + random.gumbel(size=(4000, 3))).argmax(axis=1)
    logits = log_softmax(np.stack([2 * one, other, noise]), axis=2)
    factors = _useful_factors(logits, Targets(labels, 3), np.array([0.35, 0.7, 0.001]))
    np.testing.assert_allclose(factors, [0.5, 1, 0], atol=0.08)


def test_trees_carry_an_interaction_and_the_linear_member_is_not_saved():
    run = train(pd.DataFrame(customers(300)), test=pd.DataFrame(customers(seed=1)))
    assert run.test.accuracy > 0.93
    assert weights(run)["linear"] == 0
    assert sum(weights(run).values()) == pytest.approx(1)
    assert "linear" not in {member.kind for member in surefoot.load(run).model.members}
    facts = findings(run)
    assert "The blend: " in facts
    assert "300 validation predictions are from models that each left out a fold" in facts


def test_every_row_trains_and_validates_and_none_is_judged_by_a_model_that_saw_it():
    x, y = np.random.default_rng(0).normal(size=(200, 150)), np.arange(200) % 2
    run = train((x, y), model="linear", recalibrate="none", seed=2)
    assert (run.to_dict()["data"]["train"], run.validation.n) == (200, 200)
    assert sorted(np.load("run/validation.npz")["ids"].astype(int)) == list(range(200))
    assert 0.4 < run.validation.accuracy < 0.62
    assert (surefoot.load(run).predict(x).argmax(axis=1) == y).mean() > 0.75


def test_large_data_holds_out_only_as_many_folds_as_it_needs():
    data = surefoot.plan(blobs(20_000))["data"]
    assert (data["train"], data["validation"]) == (20_000, 8000)


def test_a_broken_run_repeats_no_finished_fold(empty_cache, monkeypatch):
    fits, fit = [], Linear.fit

    def breaking_once(self, rows, context):
        fits.append(len(rows))
        if len(fits) == 5:
            raise KeyboardInterrupt
        return fit(self, rows, context)

    monkeypatch.setattr(Linear, "fit", breaking_once)
    with pytest.raises(KeyboardInterrupt):
        train(blobs(), model="linear", threads=1)
    train(blobs(), model="linear", threads=1)
    assert fits[5:] == [240, 192, 192, 192]  # two folds, and a fit that weighs the columns


@pytest.mark.parametrize("model", ["linear", "boosting"])
def test_folds_side_by_side_predict_as_they_do_in_turn(model, tmp_path, monkeypatch):
    for threads in (1, 2):
        monkeypatch.setenv("SUREFOOT_CACHE", str(tmp_path / f"cache-{threads}"))
        train(blobs(), model=model, threads=threads, out=f"run-{threads}")
    in_turn, beside = (np.load(f"run-{threads}/validation.npz")["logits"] for threads in (1, 2))
    assert beside == pytest.approx(in_turn, abs=1e-4)


@pytest.mark.parametrize(
    ("given", "model", "folds"),
    [
        ({}, "blend", 5),
        ({"val_fraction": 0.2}, "blend", None),
        ({"label_noise": 0.2}, "blend", None),
        ({"label_noise": 0.2, "noisy_validation": True, "folds": 3}, "blend", 3),
        ({"model": "boosting"}, "boosting", 5),
        *(
            (given, "mlp", None)
            for given in (
                {"epochs": 2},
                {"lr": 0.01},
                {"keep": 0.5},
                {"checkpoint": "last"},
                {"precision": "fp32"},
                {"device": "cuda"},
                {"recipe": "standard"},
                {"recipe": "max-entropy"},
            )
        ),
    ],
)
def test_a_networks_option_still_trains_a_network(given, model, folds):
    options = surefoot.plan(blobs(), **given)["options"]
    assert (options["model"], options.get("folds")) == (model, folds)


@pytest.mark.parametrize(
    ("given", "is_noted"),
    [
        ({"precision": "fp32"}, True),
        ({"compile": True}, True),
        ({"precision": "fp32", "epochs": 2}, False),
        ({"precision": "fp32", "model": "mlp"}, False),
    ],
)
def test_an_option_for_speed_that_costs_the_blend_says_so(given, is_noted):
    notes = " ".join(surefoot.plan(blobs(), **given)["notes"])
    assert ("in place of the default blend" in notes) == is_noted


@pytest.mark.parametrize(
    ("data", "given", "words"),
    [
        (blobs(), {"folds": 3, "epochs": 2}, "`folds` has no effect on a network"),
        (blobs(), {"folds": 3, "val_fraction": 0.2}, "`val_fraction` has no effect with `folds`"),
        (blobs(), {"folds": 3, "val": blobs()}, "`folds` has no effect with `val`"),
        (pictures(), {"folds": 3}, "`folds` has no effect on a network"),
        ((np.eye(3), [0, 1, 2]), {}, "No sample can be spared.*so few"),
        (
            (pd.DataFrame({"x": np.arange(8) / 2, "g": [*"ab" * 4]}), [0, 1] * 4),
            {"group_column": "g"},
            "holds all of a class",
        ),
    ],
)
def test_folds_that_cannot_be_had_are_refused(data, given, words):
    with pytest.raises(InputError, match=words):
        surefoot.plan(data, **given)


def test_text_is_read_by_terms_and_an_encoder_and_exports_with_both(cli, monkeypatch):
    monkeypatch.setattr("surefoot.learners.blend_weights._SMALLEST_GAIN", -1)  # keeps both
    write_csv("d.csv", questions())
    run = train("d.csv", encoder=tiny_text_model("bert"), recalibrate="none")
    assert list(weights(run)) == ["linear on terms", "linear on pretrained features"]
    assert (surefoot.load(run).decide("d.csv").eval("prediction == label")).mean() > 0.95
    ended = cli("export", "run", "--out", "model.onnx")
    assert ended.status == 0, ended.err
    assert "Input: terms" in ended.out and "Input: tokens" in ended.out


def test_an_encoder_that_adds_nothing_is_not_needed_again(monkeypatch):
    monkeypatch.setattr(
        "surefoot.learners.blend_weights._useful_factors", lambda *_: np.array([1.0, 0])
    )
    write_csv("d.csv", questions())
    train("d.csv", encoder=tiny_text_model("bert"), recalibrate="none")
    shutil.rmtree("bert")
    assert (surefoot.load("run").decide("d.csv").eval("prediction == label")).mean() > 0.95


def test_an_encoder_that_cannot_be_fetched_leaves_terms_and_a_note(monkeypatch):
    def unreachable(name):
        raise InputError("could not be fetched")

    for language in ("english", "other-languages"):
        monkeypatch.setitem(builtin()["circumstances"], language, {"encoder": "hf:some/model"})
    write_csv("d.csv", questions())
    with (
        monkeypatch.context() as offline,
        pytest.warns(SurefootWarning, match="terms alone|fetched") as said,
    ):
        offline.setattr("surefoot.runs.encoder_choice.pin", unreachable)
        first = train("d.csv", recalibrate="none")
    assert "could not be fetched" in str(said[0].message)
    with pytest.warns(SurefootWarning, match="terms alone|fetched"):
        assert train("d.csv", recalibrate="none").key == first.key


def test_the_language_picks_the_encoder():
    assert is_english(["Where is my card?", "The payment was declined twice."])
    for text in ("Wo ist meine Karte?", "Ina katina yake?", "Где моя карта?", "บัตรของฉันอยู่ที่ไหน"):
        assert not is_english([text])


def test_terms_keep_marks_with_their_letters_and_cut_unspaced_scripts():
    assert list(terms("हिन्दी भाषा", 2))[:3] == ["हिन्दी", "भाषा", "हिन्दी भाषा"]
    assert list(terms("ที่ไหน", 2)) == ["ที่", "ไ", "ห", "น", "ที่ ไ", "ไ ห", "ห น", "\tที่ไห", "\tไหน"]
    for text in ("Où est ma carte ?", "Где моя карта", "我的卡在哪里 now"):
        assert list(terms(text, 2)) == list(terms(text, 1))


def test_stated_class_shares_give_the_bayes_probabilities_for_them():
    def drawn(share, count, seed):
        random = np.random.default_rng(seed)
        y = (random.random(count) < share).astype(int)
        return random.normal(size=(count, 1)) + 2 * y[:, None], y

    given = {"model": "linear", "test": drawn(0.1, 4000, 1)}
    plain, stated = (
        train(drawn(0.5, 4000, 0), out, class_shares=shares, **given)
        for out, shares in (("plain", None), ("stated", "1=10%"))
    )
    np.testing.assert_allclose(surefoot.load(stated).predict([[1.0]]), [[0.9, 0.1]], atol=0.02)
    assert (
        stated.test.recalibrated.binary["ece"] < 0.015 < 0.1 < plain.test.recalibrated.binary["ece"]
    )
    assert surefoot.plan(drawn(0.5, 50, 0), class_shares={0: 9, 1: 1})["options"]["class_shares"]


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ("0=0.5", "leaves open the share of 1, 2"),
        ("7=0.1", "no class '7'"),
        ("0.2,0.8", "cannot be read"),
        ("0=1,0=2,1=1", "cannot be read"),
        ("0=-1,1=1,2=1", "cannot be read"),
        ("0=60%,1=60%,2=1%", "sum to 121%"),
    ],
)
def test_unclear_class_shares_are_refused_before_training(shares, words):
    with pytest.raises(InputError, match=words):
        surefoot.plan(blobs(), class_shares=shares)


def test_class_shares_outlast_recalibration():
    y = np.arange(600) % 2
    x = np.random.default_rng(0).normal(size=(600, 1)) + 2 * y[:, None]
    run = train((x, y), model="linear", class_shares="1=10%")
    checks = pd.read_csv("run/check.csv")
    checks.assign(true_label=checks.label).to_csv("checked.csv", index=False)
    model = surefoot.load(surefoot.recalibrate(run, "checked.csv", out="checked"))
    np.testing.assert_allclose(model.predict([[1.0]]), [[0.9, 0.1]], atol=0.04)


def test_a_class_that_no_fold_can_hold_out_is_named():
    x, y = blobs(90)
    facts = findings(train((x, ["rare", *map(str, y[1:])]), model="linear"))
    assert "No validation sample is of 'rare', so" in facts


def test_a_plan_says_that_the_validation_rows_are_training_rows(cli):
    write_csv("d.csv", customers(80))
    said = " ".join(cli("train", "d.csv", "--plan").out.split())
    assert "80 training and 0 test samples. Of the training samples, 80 also validate" in said


def test_a_card_for_an_encoder_does_not_ask_for_a_network():
    planned = surefoot.plan(pd.DataFrame(questions()), encoder="hf:some/model", device="cuda")
    assert planned["options"]["model"] == "blend"


def test_notes_on_the_data_come_once_and_before_training():
    given = {"model": "linear", "test": tuple(map(np.append, blobs(9), blobs(seed=1), (0, 0)))}
    with pytest.warns(SurefootWarning) as caught:
        train(blobs(), **given)
    assert ["Left out of the test" in str(note.message) for note in caught] == [True]
    with warnings.catch_warnings(action="error"), pytest.raises(SurefootWarning):
        train(blobs(), "second", **given)
    assert not Path("second").exists()


@allowing(*TINY_RUN)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_huge_numbers_overflow_nothing():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 6))).add_prefix("x")
    y = (table.x0 + table.x1 > 0).astype(int)
    assert train((table.assign(x5=table.x5 * 1e300), y)).validation.accuracy > 0.85
