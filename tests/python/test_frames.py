"""A frame, a dict or a list gives what the same table's file gives."""

import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import train
from own_data import customers

import surefoot
from surefoot.sklearn import Classifier

pytestmark = pytest.mark.usefixtures("no_report")
QUICK = {"model": "linear", "progress": False}


@pytest.fixture
def frame():
    rows = pd.DataFrame(customers(300)).drop(columns="spend")
    rows["label"] = np.where(
        rows.age + np.random.default_rng(0).normal(0, 9, 300) > 50, "go", "stay"
    )
    return rows.set_axis(np.random.default_rng(0).permutation(300))


def labels_of(run):
    return pd.read_csv(run.out / "labels.csv", index_col="id")


def test_what_review_returns_can_be_filled_in_and_handed_back(frame):
    rows = surefoot.review(frame, checked=pd.DataFrame(), next=60, **QUICK)
    assert rows.age.astype(float).tolist() == frame.age[rows.index].tolist()
    rows["label"] = frame.label[rows.index]
    rows.to_csv("checks.csv", index=False)
    of_frame, of_file = (
        surefoot.train(frame, checked=own, **QUICK) for own in (rows, "checks.csv")
    )
    assert of_frame.noise == of_file.noise and of_frame.noise["checked"]["rows"] > 50
    more = surefoot.review(frame, checked=rows, next=20, **QUICK)
    assert not {*more.id[more.drawn != "again"]} & {*rows.id}
    found = surefoot.estimate(frame, checked=pl.from_pandas(rows), **QUICK)
    assert found.label_accuracy["value"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("form", [dict, pd.Series, lambda own: pd.DataFrame({"label": own})])
def test_labels_without_ids_are_joined_by_the_index(frame, form):
    flipped = frame.label[:7].map({"go": "stay", "stay": "go"})
    labels = labels_of(surefoot.train(frame, checked=form(flipped.to_dict()), **QUICK))
    assert labels.label[labels.source == "checked"].to_dict() == dict(enumerate(flipped))


def test_a_dicts_keys_are_ids_where_the_data_has_them_and_a_series_keeps_to_the_index(frame):
    named = frame.assign(id=np.arange(300)[::-1])
    for checked, id_ in (({5: "go"}, 5), (pd.Series({5: "go"}), named.id[5])):
        labels = labels_of(surefoot.train(named, checked=checked, **QUICK))
        assert labels.index[labels.source == "checked"].tolist() == [id_]


def test_an_index_that_cannot_name_the_rows_is_refused(frame):
    with pytest.raises(surefoot.InputError, match="index has repeats"):
        surefoot.train(frame.set_axis([0] * 300), checked={0: "go"}, **QUICK)
    with pytest.raises(surefoot.InputError, match="key 777"):
        surefoot.train(frame, label_file={777: "go"}, **QUICK)
    with pytest.raises(surefoot.InputError, match="may count its rows"):
        surefoot.train(frame, label_file=frame[["label"]].reset_index(), **QUICK)
    with pytest.raises(surefoot.InputError, match="mixes lists"):
        surefoot.train(frame, votes={"a": frame.label[::-1], "b": [*frame.label]}, **QUICK)
    with pytest.raises(surefoot.InputError, match="no rows"):
        surefoot.train(frame, checked=pd.DataFrame(), **QUICK)


def test_votes_in_any_form_reach_their_rows(frame):
    wide = pd.DataFrame(dict.fromkeys("abc", frame.label))
    long = (
        wide.reset_index(drop=True)
        .rename_axis("id")
        .reset_index()
        .melt("id", None, "annotator", "label")
    )
    for votes in (
        wide[::-1],
        pl.from_pandas(wide),
        long,
        {name: frame.label.tolist() for name in "abc"},
    ):
        run = surefoot.train(frame.drop(columns="label"), votes=votes, **QUICK)
        assert (labels_of(run).label.to_numpy() == frame.label).mean() > 0.97


@pytest.mark.parametrize(
    "classes",
    [
        ["stay", "go"],
        pd.Series({"stay": "kept", "go": "left"}),
        {"stay": "kept", "go": "left"},
        pd.DataFrame({"name": ["stay", "go"]}),
    ],
)
def test_classes_in_any_form_keep_their_order(frame, classes):
    assert surefoot.plan(frame, classes=classes)["data"]["classes"] == ["stay", "go"]


def test_costs_in_any_form_give_the_threshold_that_they_imply(frame):
    model = surefoot.load(surefoot.train(frame, **QUICK))
    by_class = {"go": {"go": 0, "stay": 9}, "stay": {"go": 1, "stay": 0}}
    table = pd.DataFrame(by_class).T
    named = table.rename_axis("true").reset_index()
    for costs in (by_class, table, table[::-1], named, pl.from_pandas(named), [[0, 9], [1, 0]]):
        found = model.decide(frame, costs=costs)
        assert ((found.decision == "go") == (found.prob_go > 0.1)).all()
    found = model.decide(frame, costs=[[0, 1], [1, 0]])
    assert (found.decision == found.prediction).all()


def test_polars_and_dicts_give_what_pandas_gives(frame):
    polars = pl.from_pandas(frame)
    run = surefoot.train(frame, **QUICK)
    assert surefoot.train(polars, **QUICK).key == run.key
    model = surefoot.load(run)
    for samples in (polars, frame.to_dict("records")):
        assert np.array_equal(model.predict(samples), model.predict(frame))
    probs = model.predict(frame)
    audit = surefoot.audit(
        polars["label"], probs=pl.DataFrame(probs, model.classes), by=polars[["plan"]]
    )
    theirs = surefoot.audit(frame.label, probs=probs, classes=model.classes, by=frame[["plan"]])
    assert [own.n for own in audit.groups.values()] == [own.n for own in theirs.groups.values()]
    assert audit.nll == pytest.approx(theirs.nll)
    fitted = Classifier("linear").fit(polars.drop("label"), polars["label"])
    assert fitted.score(polars.drop("label"), polars["label"]) > 0.8


def test_results_keep_the_index_and_carry_their_promise(frame):
    model = surefoot.load(surefoot.train(frame, **QUICK))
    found = model.decide(frame, target_accuracy=0.85)
    assert frame.assign(p=found.prediction).p.tolist() == found.prediction.tolist()
    least = found.attrs["promise"]["abstention"]["threshold"]["confidence"]
    assert found.confidence[~found.abstain].min() >= least
    found.to_parquet("found.parquet")
    assert pd.read_parquet("found.parquet").attrs == found.attrs
    assert model.decide(frame).attrs["promise"] is None
    assert surefoot.score(frame, **QUICK).to_frame().label.equals(frame.label.astype("str"))


def test_another_models_predictions_are_decided_as_by_the_command(cli):
    random = np.random.default_rng(0)
    risk = random.random(900)
    table = pd.DataFrame(
        {"label": 1 * (random.random(900) < risk), "prob_0": 1 - risk, "prob_1": risk}
    )
    held, new = table[:600], table[600:].drop(columns="label")
    held.to_csv("held.csv", index=False), new.to_csv("new.csv", index=False)
    cli("decide", "new.csv", "--fit-on", "held.csv", "--target-accuracy", 0.8, "--out", "out.csv")
    expected = pd.read_csv("out.csv").set_axis(new.index)
    found = surefoot.decide(new, fit_on=held, target_accuracy=0.8)
    assert found.abstain.equals(expected.abstain) and 0 < found.abstain.mean() < 1
    of_arrays = surefoot.decide(risk[600:], fit_on=(held.label, risk[:600]), target_accuracy=0.8)
    assert np.allclose(of_arrays.prob_1, expected.prob_1)


def test_a_second_frame_gets_a_folder_of_its_own(frame):
    other = frame.drop(columns="plan")
    folders = [surefoot.train(own, **QUICK).out for own in (frame, other, frame, other)]
    assert folders == [Path("runs/table"), Path("runs/table-2")] * 2


@pytest.mark.parametrize("model", ["blend", "mlp"])
def test_a_model_goes_to_a_worker_without_its_folder(frame, model):
    loaded = surefoot.load(train(frame, model=model))
    sent, expected = pickle.dumps(loaded), loaded.decide(frame, coverage=0.8)
    shutil.rmtree("run")
    task = joblib.delayed(lambda own: pickle.loads(own).decide(frame, coverage=0.8))
    for found in joblib.Parallel(2)([task(sent)]):
        pd.testing.assert_frame_equal(found, expected)


def test_an_export_from_python_answers_as_its_run_and_can_be_pickled(frame):
    run = surefoot.train(frame, **QUICK)
    about = surefoot.export(run, "model.onnx", target_accuracy=0.8)
    found = pickle.loads(pickle.dumps(surefoot.load_onnx("model.onnx"))).decide(frame)
    assert found.abstain.equals(surefoot.load(run).decide(frame, target_accuracy=0.8).abstain)
    assert found.attrs["promise"]["words"] == about["promise"]["words"]
