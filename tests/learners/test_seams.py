"""A policy, a learner and a stage that are added as docs/architecture.md says."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_run, blobs, interrupt, options, spy_on, train
from scipy.special import softmax

import surefoot
from surefoot import InputError, Policy
from surefoot.calibration.stage import Stage
from surefoot.data.splits import make_folds
from surefoot.decisions.stages import STAGES
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.learners.cross_prediction import by_row, held_out_log_probs
from surefoot.learners.learner import Context, logits_of
from surefoot.models.classifier import copy_with_stages
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare
from surefoot.selection.policies import POLICIES
from surefoot.workers import Workers

pytestmark = pytest.mark.usefixtures("no_report")
TAKING_TURNS = {"order": "least-seen", "pacing": "constant", "keep": 0.25, "rounds": 4}


class LeastSeen(Policy):
    def choose(self, round, known):
        seen = self.state.setdefault("seen", np.zeros(len(known.labels)))
        pool = np.argsort(seen, kind="stable")[: round.pool_size]
        seen[pool] += 1
        return pool


@pytest.fixture
def least_seen(monkeypatch):
    monkeypatch.setitem(POLICIES, "least-seen", LeastSeen)


def test_a_policy_with_memory_runs_and_resumes_in_the_loop(least_seen):
    pools = spy_on(blobs(), **TAKING_TURNS).pools
    assert len(set(np.concatenate(pools))) == 216 == 4 * len(pools[0])
    given = {"recipe": "standard", "batch_size": 20, **TAKING_TURNS}
    interrupt(blobs(), "broken", 8, **given)
    assert_same_run(train(blobs(), "broken", **given), train(blobs(), "unbroken", **given))


def test_a_policy_with_memory_runs_and_resumes_in_a_sampler(least_seen):
    first, second = (surefoot.Sampler([0, 1] * 20, batch_size=5, **TAKING_TURNS) for _ in "12")
    seen = [i for _, _ in zip(range(2), first.rounds(), strict=False) for b in first for i in b]
    torch.save(first.state_dict(), "state.pt")
    second.load_state_dict(torch.load("state.pt", weights_only=True))
    seen += [index for _ in second.rounds() for batch in second for index in batch]
    assert sorted(seen) == list(range(40))


@pytest.mark.parametrize("given", [{"model": "linear"}, {"model": "mlp", "epochs": 40}])
def test_a_learner_fits_soft_targets_and_weights(given):
    """Half of the rows are told (.9, .1) at three times the weight, and half (.1, .9)."""
    x, y = np.random.default_rng(0).normal(size=(1200, 1)), np.arange(1200) % 2
    job = prepare((x, y), request("standard", given))
    train_ = job.rows.train
    soft = np.array([[0.9, 0.1], [0.1, 0.9]])[train_.labels]
    targets = Targets(np.full(len(train_), NO_LABEL), 2, soft, 1.5 - train_.labels)
    model = job.learner.fit(replace(train_, targets=targets), Context()).model
    assert softmax(logits_of(model, train_), axis=1)[:, 0].mean() == pytest.approx(0.7, abs=0.02)


def test_cross_prediction_averages_the_folds_that_held_a_sample_out():
    samples = prepare(blobs(), request(None, {})).rows.train
    folds = make_folds(samples.labels, 3, seed=0, repeats=2)
    numbers = (np.full((fold.size, 1), number) for number, fold in enumerate(folds))
    rows, found = by_row([*map(samples.split, folds)], numbers)
    holders = np.array([fold.is_held for fold in folds])
    np.testing.assert_array_equal(rows, samples.rows)
    np.testing.assert_allclose(found[:, 0], np.arange(6) @ holders / 2)


def test_folds_that_other_code_fitted_are_not_reused(monkeypatch, empty_cache):
    samples, given = prepare(blobs(), request(None, {})).rows.train, options(model="linear")
    counts = []
    for version in ("old", "old", "new"):
        monkeypatch.setattr("surefoot.learners.cross_prediction.code_version", lambda v=version: v)
        held_out_log_probs(samples, given, Context())
        counts.append(len(list(empty_cache.rglob("*.npz"))))
    assert counts == [4, 4, 8]


def test_folds_on_an_executor_equal_those_in_turn(monkeypatch):
    samples, given = prepare(blobs(), request(None, {})).rows.train, options(model="linear")
    in_turn = held_out_log_probs(samples, given, Context())
    monkeypatch.setenv("SUREFOOT_CACHE", "another-cache")
    with ThreadPoolExecutor(2) as executor:
        at_once = held_out_log_probs(samples, given, Context(workers=Workers(executor)))
    np.testing.assert_array_equal(at_once, in_turn)
    assert len(list(Path("another-cache").rglob("*.npz"))) == 4


@dataclass(frozen=True)
class Urgent(Stage):
    method = "urgent"
    above: float

    def decide(self, probs):
        return {"urgent": probs[:, 0] > self.above}


def test_a_model_holds_its_stages_in_order_and_in_its_file(monkeypatch):
    monkeypatch.setitem(STAGES, "urgent", Urgent)
    x, _ = data = blobs()
    model = surefoot.load(train(data, model="linear", recalibrate="vector"))
    file = Path("run/model.safetensors")
    copy_with_stages(file, file, [*model.stages, Urgent(0.3)])
    assert [stage.method for stage in surefoot.load("run").stages] == ["vector", "urgent"]
    table = surefoot.load("run").decide(x)
    assert table["urgent"].tolist() == (model.predict(x)[:, 0] > 0.3).tolist()


def test_python_abstains_as_the_command_does(cli):
    import pandas

    x, y = blobs(3000)
    np.savez("new.npz", x=x, y=y)
    model = surefoot.load(train((x, y), model="linear", val_fraction=0.5))
    assert cli("predict", "run", "new.npz", "--target-accuracy", 0.95).status == 0
    table = model.decide("new.npz", target_accuracy=0.95)
    written = pandas.read_csv(
        "predictions.csv", dtype=dict.fromkeys(["id", "prediction", "label"], str)
    )
    pandas.testing.assert_frame_equal(table, written, check_dtype=False, atol=1e-5)
    answered = table[~table["abstain"]]
    assert 0.3 < len(answered) / 3000 < 0.9
    assert (answered["prediction"] == answered["label"]).mean() > 0.95
    with pytest.raises(InputError, match="between 0 and 1"):
        model.decide(x, target_accuracy=95)


@pytest.mark.parametrize("damage", ["zeros", "header", "deleted"])
def test_a_damaged_model_is_not_believed(damage):
    train(blobs(), model="linear")
    file = Path("run/model.safetensors")
    if damage == "deleted":
        file.unlink()
    else:
        whole = file.read_bytes()
        renamed = whole.replace(b'[\\"0\\", \\"1\\"', b'[\\"1\\", \\"0\\"')
        file.write_bytes(whole[:-16] + bytes(16) if damage == "zeros" else renamed)
    for use in (lambda: surefoot.load("run"), lambda: train(blobs(), model="linear")):
        with pytest.raises(InputError, match=r"model\.safetensors is (damaged|missing)"):
            use()


def test_recalibrated_validation_figures_are_out_of_sample():
    """Isotonic regression on rows with no signal looks better than a coin only on its own rows."""
    random = np.random.default_rng(0)
    data = random.normal(size=(300, 20)), np.arange(300) % 2
    run = train(data, model="linear", recalibrate="isotonic", val_fraction=0.2, seed=1)
    stored = np.load(run.out / "validation.npz")
    in_sample = surefoot.load(run).stages[0].apply(stored["logits"])
    assert run.validation.recalibrated.cross_fitted
    assert run.validation.recalibrated.nll > np.log(2)
    assert run.validation.recalibrated.nll > surefoot.metrics.nll(
        stored["labels"], logits=in_sample
    )
