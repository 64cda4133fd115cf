"""The default recipe and its parts, on clusters whose true classes are known."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SHARED_SAMPLES,
    TINY_RUN,
    allowing,
    assert_same_run,
    blobs,
    findings,
    interrupt,
    linear,
    pictures,
    spy_on,
    train,
)
from scipy.special import softmax

import surefoot
from surefoot import InputError
from surefoot.studies.api import prepare as planned_study

pytestmark = allowing(*TINY_RUN)


def clusters(n, seed, noise=0.0):
    x, y = blobs(n, 4, seed)
    x[:, 1:] += 1.5 * np.eye(4)[y]
    random = np.random.default_rng(seed + 100)
    return x, np.where(random.random(n) < noise, random.integers(4, size=n), y)


X, GIVEN = NOISY = clusters(2000, 0, 0.4)
TRUE = np.arange(2000) % 4
SPLITS = {"val": clusters(1000, 1, 0.4), "test": clusters(2000, 2)}
QUICK = {"model": "mlp", "epochs": 4, "batch_size": 50}


@pytest.fixture(scope="module")
def noisy_run(tmp_path_factory):
    return train(NOISY, tmp_path_factory.mktemp("auto") / "run", **QUICK, **SPLITS)


def test_it_is_the_default_and_is_calibrated_for_the_true_class(noisy_run, no_report):
    standard = train(NOISY, recipe="standard", **QUICK, **SPLITS)
    assert noisy_run.to_dict()["recipe"] == "auto"
    assert noisy_run.test.recalibrated.ece < 0.05 < 0.2 < standard.test.recalibrated.ece
    for run, meaning in ((noisy_run, "true-class"), (standard, "given-label")):
        assert run.noise["wrong"] == pytest.approx(0.3, abs=0.04)
        assert run.noise["probabilities"] == meaning
        assert f"describe the {meaning.replace('-', ' ')}" in findings(run)
    assert noisy_run.validation.recalibrated.ece < 0.04


def test_the_user_can_ask_for_the_given_labels_probabilities(no_report):
    run = train(NOISY, probabilities="given-label", **QUICK, **SPLITS)
    x, given = clusters(3000, 3, 0.4)
    assert surefoot.metrics.ece(given, probs=surefoot.load(run).predict(x)) < 0.04
    with pytest.raises(InputError, match="`recalibrate=noise-aware`"):
        surefoot.plan(NOISY, recipe="standard", probabilities="true-class")


def test_on_clean_labels_it_finds_no_noise_and_scales_by_temperature(no_report):
    run = train(clusters(2000, 0), val=clusters(2000, 1), **QUICK)
    held = np.load(run.out / "validation.npz")
    plain = surefoot.fit_temperature(held["labels"], logits=held["logits"])
    assert run.noise["wrong"] == 0 == run.history[-1]["wrong_labels"]
    assert run.validation.recalibrated.temperature == pytest.approx(plain.temperature)


def test_scoring_is_paid_from_the_budget_and_pools_follow_the_noise(no_report):
    given = {"recipe": "auto", "epochs": 8, "batch_size": 20, "keep": 0.5, **SPLITS}
    given["model"] = linear
    spied, planned = spy_on(NOISY, **given), surefoot.plan(NOISY, **given)
    trained, cost = sum(map(len, spied.batches)), spied.run.cost
    assert cost.epoch_equivalents == pytest.approx((trained + 4 * 500 / 3) / 2000)
    assert 7.98 < cost.epoch_equivalents <= 8
    assert (planned["pools"], planned["rounds"], planned["steps"]) == (None, None, cost.steps)
    assert len(spied.pools[0]) == 1000
    assert len(spied.pools[-2]) == pytest.approx(0.5 * 0.7 * 2000, abs=60)


def test_the_trusted_pacing_alone_filters_wrong_labels(no_report):
    given = {"order": "easy-first", "score": "loss", "pacing": "trusted", "keep": 1}
    pool = spy_on(NOISY, rounds=4, lr=0.05, refresh="fresh", **given, **SPLITS).pools[-1]
    assert len(pool) == pytest.approx(1400, abs=100)
    assert (GIVEN != TRUE)[pool].mean() < 0.06


def test_denoise_alone_trains_on_the_given_labels_probability(no_report):
    given = {"denoise": True, "recalibrate": "none", "checkpoint": "last"}
    spied = spy_on(NOISY, rounds=5, lr=0.05, **given, **SPLITS)
    rate = spied.run.history[1]["wrong_labels"] * 4 / 3
    pool, probs = spied.pools[2], softmax(spied.rounds(spied.logits)[2].astype(float), axis=1)
    own = (1 - rate) * probs[np.arange(2000), GIVEN[pool]] + rate / 4
    assert spied.run.history[2]["loss"] == pytest.approx(-np.log(own).mean(), rel=1e-5)
    assert spied.run.test.ece < 0.08


def test_the_weights_reach_the_loss(no_report):
    """At a rate of nearly 0 the model stands still, so every round estimates the same loss."""
    given = {"order": "weighted", "score": "loss", "pacing": "constant", "warmup": 1}
    spied = spy_on(NOISY, rounds=2, lr=1e-9, **given, **SPLITS)
    pool, logits = spied.pools[1], spied.rounds(spied.logits)[1]
    unweighted = -np.log(softmax(logits, axis=1)[np.arange(len(pool)), GIVEN[pool]]).mean()
    of_all, of_pool = (entry["loss"] for entry in spied.run.history)
    assert of_pool == pytest.approx(of_all, rel=0.01)
    assert unweighted > 1.05 * of_all


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_likeliest_round_is_kept(precision, no_report):
    noisy_run = train(NOISY, precision=precision, **QUICK, **SPLITS)
    nll = {
        e["round"]: e["validation"]["noise_aware_nll"] for e in noisy_run.history if e["validation"]
    }
    assert noisy_run.best_round == min(nll, key=nll.get)
    stored = np.load(noisy_run.out / "validation.npz")
    fit = surefoot.fit_noise(stored["labels"], logits=stored["logits"])
    through_noise = replace(fit, given_label=True).apply(stored["logits"])
    as_saved = surefoot.metrics.nll(stored["labels"], logits=through_noise)
    assert nll[noisy_run.best_round] == pytest.approx(as_saved)


def test_a_run_that_found_noise_resumes_to_the_unbroken_result(noisy_run, no_report):
    for steps in (45, 60):
        interrupt(NOISY, "broken", steps, **QUICK, **SPLITS)
    assert_same_run(train(NOISY, "broken", **QUICK, **SPLITS), noisy_run)


def test_convolutional_networks_get_muon_unless_told_otherwise():
    def chosen(data, **given):
        options = surefoot.plan(data, **given)["options"]
        return options["optimizer"], options["lr"], options.get("shift")

    assert chosen(pictures()) == ("muon", 0.02, 0.0625)
    assert chosen(pictures(), optimizer="sgd", augment="flip") == ("sgd", 0.1, None)
    assert chosen(pictures(), model=linear) == ("sgd", 0.1, 0.125)
    assert chosen(NOISY, model="mlp")[0] == "adamw"
    assert [surefoot.plan(x, epochs=5)["options"]["keep"] for x in (pictures(), NOISY)] == [0.5, 1]


@pytest.mark.parametrize(
    ("given", "ranking"),
    [
        ({}, ("uncertainty", "hard-first")),
        ({"model": "resnet18", "keep": 0.3}, ("uncertainty", "hard-first")),
        ({"model": "mlp"}, ("error", "weighted")),
        ({"score": "loss"}, ("loss", "weighted")),
        ({"order": "easy-first"}, ("error", "easy-first")),
        ({"record_scores": True}, ("error", "weighted")),
    ],
)
def test_convolutional_networks_take_the_most_uncertain_unless_told_otherwise(given, ranking):
    chosen = surefoot.plan(pictures(), **given)["options"]
    assert (chosen["score"], chosen["order"]) == ranking
    spec = {"data": pictures(), "options": given, "arms": {"auto": {}}}
    arm = planned_study(spec, None, "study", {})[0].arms[0]
    assert (arm.options.score, arm.options.order) == ranking


@pytest.mark.parametrize(
    ("given", "alternates"),
    [({}, True), ({"augment": "crop"}, False), ({"recipe": "standard"}, False)],
)
def test_auto_alternates_the_flips_of_images_that_are_flipped(given, alternates):
    options = surefoot.plan(pictures(), **{"augment": "crop-flip"} | given)["options"]
    assert options.get("alternate_flips", False) == alternates


def test_a_pacing_that_the_recipes_keep_would_undo_is_refused():
    with pytest.raises(InputError, match="the recipe's `keep=1`"):
        surefoot.plan(NOISY, pacing="constant")
    assert surefoot.plan(pictures(), pacing="constant")["pools"][0] == 27


def test_a_single_round_pays_for_no_estimate():
    assert surefoot.plan(NOISY, epochs=1, batch_size=100, **SPLITS)["steps"] == 20


@pytest.mark.parametrize("in_training", [0, 0.4])
def test_noisy_test_labels_are_explained_and_do_not_condemn_the_model(in_training):
    splits = {"val": clusters(1000, 1, in_training), "test": clusters(2000, 2, 0.3)}
    run = train(clusters(2000, 0, in_training), **QUICK, **splits)
    true_accuracy = (np.load(run.out / "test.npz")["logits"].argmax(1) == TRUE).mean()
    assert run.noise["test"]["true_accuracy"] == pytest.approx(true_accuracy, abs=0.04)
    assert run.test.recalibrated.verdict == "overconfident"
    page = (run.out / "report.html").read_text()
    assert "of the test labels look wrong" in page
    judged = run.noise["test"]["given_label"]["ece"]
    assert judged < 0.04 < 0.15 < run.test.recalibrated.ece
    assert f"{100 * run.test.recalibrated.ece:.1f} points" not in page


@allowing(SHARED_SAMPLES)
def test_imbalance_thins_training_and_validation_to_a_long_tail(no_report):
    run = train(
        (X, TRUE),
        imbalance=8,
        val_fraction=0.2,
        rounds=1,
        recipe="standard",
        test=(X + np.random.default_rng(0).normal(0, 0.3, X.shape), NOISY[1]),
    )
    shares = np.array(run.history[0]["pool"]["class_shares"])
    assert shares * 750 == pytest.approx([400, 200, 100, 50], abs=2)
    held_out = [entry["count"] for entry in run.validation.per_class]
    assert held_out == pytest.approx([100, 50, 25, 13], abs=1)
    assert run.test.n == 2000


def checked(run, answer=lambda row: int(row["id"]) % 4):
    with (run.out / "check.csv").open() as blank, Path("checked.csv").open("w") as filled:
        rows = [row | {"true_label": answer(row)} for row in csv.DictReader(blank)]
        writer = csv.DictWriter(filled, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def test_checked_labels_recalibrate_a_copy_without_training(cli):
    run = train(NOISY, recipe="standard", **QUICK, **SPLITS)
    before, rows = (run.out / "model.safetensors").read_bytes(), checked(run)
    ended = cli("recalibrate", "run", "--fit-on", "checked.csv", "--out", "sure", "--json")
    result = json.loads(ended.out)
    wrong = np.mean([int(row["label"]) != row["true_label"] for row in rows])
    assert result["noise"]["checked"] == {"rows": 300, "wrong": pytest.approx(wrong)}
    x, true = SPLITS["test"]
    ece = surefoot.metrics.ece(true, probs=surefoot.load("sure").predict(x))
    assert result["test"]["recalibrated"]["ece"] == pytest.approx(ece, abs=1e-6)
    assert ece < 0.03 < 0.2 < run.test.recalibrated.ece
    assert "Of 300 checked labels" in Path("sure/report.html").read_text()
    assert (run.out / "model.safetensors").read_bytes() == before
    assert "exists already" in cli("recalibrate", "run", "--fit-on", "x", "--out", "sure").err
    assert "copied from" in cli("recalibrate", "sure", "--fit-on", "checked.csv", "--out", "x").err


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda row: "", "has 0 checked rows"),
        (lambda row: "cat", "'cat' is not a class"),
        (
            lambda row: "" if int(row["id"]) % 4 == int(row["label"]) else int(row["id"]) % 4,
            "no random",
        ),
    ],
)
def test_a_file_that_is_not_checked_rightly_is_refused(noisy_run, answer, message):
    checked(noisy_run, answer)
    with pytest.raises(InputError, match=message):
        surefoot.recalibrate(noisy_run, "checked.csv", out="sure")
    assert [path.name for path in Path().iterdir()] == ["checked.csv"]


def test_the_given_labels_never_pass_for_checked_ones(noisy_run):
    checked(noisy_run)
    Path("renamed.csv").write_text(Path("checked.csv").read_text().replace("true_label", "truth"))
    with pytest.raises(InputError, match="true_label"):
        surefoot.recalibrate(noisy_run, "renamed.csv", out="sure")


def test_skipped_rows_count_as_wrong(noisy_run):
    checked(noisy_run, lambda row: "" if int(row["id"]) % 7 == 0 else int(row["id"]) % 4)
    run = surefoot.recalibrate(noisy_run, "checked.csv", out="sure")
    assert np.ptp(run.validation.intervals["accuracy"]) > 1 / 7
