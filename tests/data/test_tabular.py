from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, train
from own_data import customers, questions, write_csv

import surefoot
from surefoot import InputError
from surefoot.data.corpus import Columns
from surefoot.data.raw import Raw
from surefoot.features.table_columns import TableFeatures
from surefoot.recipe.resolve import request
from surefoot.runs.job import prepare

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(*TINY_RUN)]


def planned(rows, **given):
    return surefoot.plan(write_csv("t.csv", rows), **given)


def with_column(rows, name, value):
    return [{**row, name: value(index, row)} for index, row in enumerate(rows)]


@allowing("Many numbers", "Numbers that training never lacked", "The model ignores categories")
def test_a_table_is_learned_and_predicted_in_any_column_order():
    run = train(
        write_csv("t.csv", customers(400)), test=write_csv("u.csv", customers(seed=1)), model="mlp"
    )
    assert run.test.accuracy > 0.9
    model, frame = surefoot.load(run), pd.read_csv("u.csv")
    probs = model.predict("u.csv")
    shuffled = frame[["spend", "plan", "age"]].assign(other=1)
    np.testing.assert_array_equal(model.predict(shuffled), probs)
    odd = model.predict(pd.DataFrame({"age": [None, 1e9], "plan": ["new", None], "spend": [1, -5]}))
    np.testing.assert_allclose(odd.sum(axis=1), 1)
    with pytest.raises(InputError, match="lacks columns that the training data had: age"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(InputError, match="row 0: 'old' in column 'age'"):
        model.predict(frame.assign(age="old"))


def test_features_of_known_rows():
    def rows(numbers, colours):
        return Raw(cells={"c": np.array(colours, object)}, numbers={"x": np.array(numbers)})

    seen = rows([0, 10, 30, np.nan, np.nan], ["red", "red", "", "NA", "once"])
    encoder = TableFeatures.fit(seen, Columns(numbers=("x",), categories=("c",)))
    new = rows([5, 20, np.inf, np.nan], ["red", "", "once", "never"])
    assert encoder.encode(new).tolist() == [
        [0.5, 0, 0, 1, 0],
        [1, 0.5, 0, 0, 1],
        [1, 1, 0, 0, 0],
        [1, 0, 1, 0, 0],
    ]


@pytest.mark.parametrize(("rows", "column"), [(customers(), "plan"), (questions(), "text")])
def test_the_encoder_sees_the_training_split_alone(rows, column):
    def job(rows):
        return prepare(write_csv("t.csv", rows), request(None, {"epochs": 1}))

    before = job(rows)

    def changed(which):
        news = {column: "zebra zebra", **({"age": 900} if column == "plan" else {})}
        return job([row | news if i in which else row for i, row in enumerate(rows)])

    assert changed(before.rows.val.rows).encoding.encoder == before.encoding.encoder
    assert changed(before.rows.train.rows[:5]).encoding.encoder != before.encoding.encoder
    other_split = prepare(write_csv("t.csv", rows), request(None, {"epochs": 1, "seed": 1}))
    assert other_split.rows.train.part.inputs_digest != before.rows.train.part.inputs_digest


def test_identifiers_and_leaks_are_left_out_and_honest_columns_are_not():
    rows = customers()
    assert not planned(with_column(rows, "id", lambda i, _: f"c{i}"))["notes"]
    for name, value in (("row", lambda i, _: i), ("ticket", lambda i, _: f"T-{i * 7}")):
        plan = planned(with_column(rows, name, value))
        assert f"{name!r} looks like an identifier" in plan["notes"][0]
        assert name not in str(plan["data"]["columns"])
    leaking = planned(with_column(rows, "refund", lambda i, r: r["label"].upper()))
    assert leaking["data"]["columns"]["leaks"] == ["refund"]
    rare = with_column(rows, "label", lambda i, _: "fraud" if i % 70 == 0 else "fine")
    assert not planned(rare)["notes"]


def test_typos_in_numbers_and_labels_are_named():
    rows = customers()
    rows[4]["age"] = "3O"
    rows[5]["label"] = "Go"
    typo, case = planned(rows)["notes"]
    assert "line 6: '3O' is no number" in typo
    assert "'Go' as 'go'" in case


def test_a_table_of_constants_is_refused():
    with pytest.raises(InputError, match="nothing to learn"):
        train(write_csv("t.csv", [{"x": 1, "label": index % 2} for index in range(40)]))


def test_a_group_column_is_no_feature_and_copies_are_left_out_of_the_test_data():
    rows = with_column(customers(), "shop", lambda i, _: i % 20)
    test = write_csv("u.csv", [*customers(5, seed=1), *customers(2)])
    plan = planned(rows, group_column="shop", test=test)
    assert plan["data"]["columns"]["numbers"] == ["age", "spend"]
    assert plan["data"]["test"] == 5 and "(ids 5, 6)" in plan["notes"][-1]


def test_a_folder_of_tables_leaves_out_an_unlabelled_test_file_aloud():
    Path("set").mkdir()
    write_csv("set/train.csv", questions())
    write_csv("set/dev.csv", questions(9, seed=1))
    write_csv("set/test.csv", [{"text": "no label here"}])
    plan = surefoot.plan("set", model="linear")
    assert [plan["data"][key] for key in ("kind", "validation", "test")] == ["text", 9, 0]
    assert "test.csv has no labels" in plan["notes"][0]


def test_text_is_learned_from_strings_and_beside_other_columns():
    texts, labels = ([row[name] for row in questions(600)] for name in ("text", "label"))
    model = surefoot.load(train((texts, labels), "a", epochs=5))
    probs = model.predict(["Where is my CARD?", "some cakes", "", "🙂 未知"])
    assert [model.classes[i] for i in probs.argmax(axis=1)[:2]] == ["bank", "food"]
    assert np.isfinite(probs).all()
    with pytest.raises(InputError, match="in Python a list"):
        model.predict("where is my card")
    run = train(
        pd.DataFrame(with_column(questions(), "hour", lambda i, _: i % 5)), "b", model="mlp"
    )
    assert run.to_dict()["data"]["kind"] == "table"
    assert run.validation.accuracy == 1


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        ({}, {"label_column": "lable"}, "no column 'lable'. Did you mean 'label'"),
        ({}, {"label_column": "age"}, "does no regression"),
        ({}, {"group_column": "plans"}, "Did you mean 'plan'"),
        ({}, {"group_column": "label"}, "holds the labels"),
        ({}, {"ignore_column": "plans"}, "Did you mean 'plan'"),
        ({}, {"ignore_column": ["age", "label"]}, "holds the labels"),
        ({}, {"image_root": "."}, "no column of t.csv names images"),
        ({}, {"image_size": 32}, "not images"),
        ({}, {"model": "bag"}, "takes text"),
        ({}, {"model": "hf:some/model"}, "takes images or text"),
        ({}, {"finetune": True}, "not pretrained"),
        ({"label": "third"}, {"recalibrate": "platt"}, "for two classes, and the data has 3"),
    ],
)
def test_mistakes_are_refused(change, given, message):
    rows = customers()
    rows[3] |= change
    with pytest.raises(InputError, match=message):
        planned(rows, **given)


def test_validation_and_test_data_may_be_data_frames():
    frames = [pd.DataFrame(customers(n, seed)) for seed, n in enumerate((200, 40, 50))]
    files = [write_csv(f"{n}.csv", customers(n, seed)) for seed, n in enumerate((200, 40, 50))]
    of_frames, of_files = (
        train(a, str(type(a).__name__), val=b, test=c, model="linear")
        for a, b, c in (frames, files)
    )
    assert (of_frames.validation.n, of_frames.test.n) == (40, 50)
    assert of_frames.test.nll == pytest.approx(of_files.test.nll)


def test_amounts_in_several_units_draw_a_note():
    units = ("kg", "g", "lb")
    rows = [row | {"mass": f"{n // 6}{units[n % 3]}"} for n, row in enumerate(customers())]
    assert ["'mass'" in note and "one unit" in note for note in planned(rows)["notes"]] == [True]


@pytest.mark.parametrize("seed", [0, 42])
def test_the_split_is_random_on_data_drawn_from_numpy_with_the_runs_seed(seed):
    price = np.random.default_rng(seed).uniform(size=2000)
    val = prepare(
        (price[:, None], price > 0.5), request(None, {"seed": seed, "val_fraction": 0.1})
    ).rows.val
    assert (price[val.rows] % 0.5).mean() == pytest.approx(0.25, abs=0.04)
