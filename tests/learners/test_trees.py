"""Trees as arrays predict what the libraries that grew them predict."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, train
from sklearn.ensemble import ExtraTreesRegressor

import surefoot
from surefoot.learners.boosting import ExtraTrees
from surefoot.learners.learner import Context, logits_of
from surefoot.learners.trees import at_most
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

pytestmark = pytest.mark.usefixtures("no_report")


def orders(count=400, classes=2, seed=0):
    """The label follows a set of towns, whether a weight is missing, and a threshold."""
    random = np.random.default_rng(seed)
    town, price = random.integers(12, size=count), random.lognormal(size=count)
    weight = np.where(random.random(count) < 0.3, np.nan, random.normal(size=count))
    label = ((town % 3 == 0).astype(int) + np.isnan(weight) + (price > 2)) % classes
    towns = [f"town-{'abcdefghijkl'[number]}" for number in town]
    return pd.DataFrame({"town": towns, "price": price, "weight": weight, "label": label})


def spied(monkeypatch, owner, name):
    results, function = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *a, **k: results.append(function(*a, **k)) or results[-1]
    )
    return results


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_trees_give_lightgbms_scores(classes, monkeypatch):
    boosters = spied(monkeypatch, lightgbm, "train")
    job = prepare(orders(classes=classes), request(None, {"model": "boosting"}))
    model = job.learner.fit(job.rows.train, Context(chosen={"rounds": 30, "rows": 300})).model
    inputs = np.array(job.rows.train.part.inputs)
    inputs[:20, 0] = 256  # a town that training never saw
    theirs = boosters[0].predict(inputs[:, :3], raw_score=True).reshape(400, -1) + model.bias
    assert model.level_set.any() and model.empty_goes_right.any()
    np.testing.assert_allclose(model.logits(inputs)[:, -len(model.bias) :], theirs, atol=1e-4)


def test_extra_trees_give_scikit_learns_probabilities(monkeypatch):
    forests = spied(monkeypatch, ExtraTreesRegressor, "fit")
    job = prepare(orders(classes=3), request(None, {"model": "boosting", "val_fraction": 0.3}))
    model, held = ExtraTrees(job.options).fit(job.rows.train, Context()).model, job.rows.val
    theirs = forests[0].predict(held.part.inputs[held.rows])
    np.testing.assert_allclose(np.exp(logits_of(model, held)) - model.bias, theirs, atol=1e-5)


def test_a_threshold_between_two_neighbouring_floats_still_parts_them():
    low = np.float32(0.1)
    high = np.nextafter(low, np.float32(1))
    assert low <= at_most([(float(low) + 3 * float(high)) / 4])[0] < high


def test_boosting_learns_categories_and_gaps_and_predicts_without_torch_or_lightgbm(python):
    orders(800).to_csv("train.csv", index=False)
    orders(seed=1).to_csv("test.csv", index=False)
    run = train("train.csv", model="boosting", test="test.csv", recalibrate="none")
    assert run.test.accuracy > 0.95
    printed = python(
        "import sys, surefoot\n"
        "table = surefoot.load('run').decide('test.csv')\n"
        "print((table.prediction == table.label).mean(), {'torch', 'lightgbm'} & set(sys.modules))"
    )
    assert printed == f"{run.test.accuracy} set()\n"


def test_it_stops_early_where_there_is_nothing_to_learn():
    table = orders().assign(label=np.random.default_rng(5).integers(2, size=400))
    job = prepare(table, request(None, {"model": "boosting"}))
    assert job.learner.tune(job.rows.train, Context())["rounds"] < 10


def test_a_blend_of_a_table_exports(cli, monkeypatch):
    monkeypatch.setattr("surefoot.learners.blend_weights._SMALLEST_GAIN", -1)  # keeps every member
    onnxruntime = pytest.importorskip("onnxruntime")
    table = orders(500, classes=3)
    table["label"] = np.where(np.arange(500) % 4, table["label"], table["price"] > 1)
    model = surefoot.load(train(table, class_shares="equal"))
    assert len(model.model.members) == 4
    assert cli("export", "run", "--out", "model.onnx").status == 0
    [block] = model.reader.blocks(table)
    session = onnxruntime.InferenceSession(Path("model.onnx"), providers=["CPUExecutionProvider"])
    [probs] = session.run(["probabilities"], {"features": model.encoder.encode(block.raw)})
    np.testing.assert_allclose(probs, model.predict(table), atol=1e-3)


@allowing(*TINY_RUN)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("values", [[0.0], [7.0], [1e-40, -1e-40, 0]])
def test_with_nothing_to_split_boosting_gives_the_classes_shares(values):
    x, y = np.resize(values, (80, 2)), np.arange(80) % 4 == 0
    run = train((x, y.astype(int)), model="boosting", recalibrate="none")
    np.testing.assert_allclose(surefoot.load(run).predict(x[:1]), [[0.75, 0.25]], atol=0.01)
    assert np.isfinite(surefoot.load(run).decide(x[:1]).unfamiliarity).all()


@pytest.mark.parametrize(("platform", "threads"), [("linux", 2), ("darwin", 1)])
def test_on_macos_lightgbm_starts_no_threads(platform, threads, monkeypatch):
    boosters = spied(monkeypatch, lightgbm, "train")
    job = prepare(orders(), request(None, {"model": "boosting", "threads": 2}))
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("sys.platform", platform)
        job.learner.fit(job.rows.train, Context(chosen={"rounds": 2, "rows": 10_000}))
    assert boosters[0].params["num_threads"] == threads
