"""A column means at prediction what it meant in training, also in a batch of one row."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import options, train

import surefoot
from surefoot import InputError
from surefoot.data.readers.new_samples import Reader
from surefoot.data.readers.sources import read_corpus

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning"),
]


def trained_on(cell, name="x", sep=";", **given):
    lines = [f"{cell(n)}{sep}{n % 7}{sep}{n % 2}" for n in range(120)]
    Path("t.csv").write_text("\n".join([f"{name}{sep}k{sep}label", *lines]))
    return read_corpus("t.csv", options(time_column="none", **given))


def read_later(corpus, samples):
    """By what a model stores."""
    stored = json.loads(json.dumps(Reader(corpus.kind, corpus.columns, []).to_dict()))
    if isinstance(samples, str):
        Path("u.csv").write_text(samples)
        samples = "u.csv"
    raw = next(Reader.from_stored(stored, []).blocks(samples)).raw
    name = next(name for name in raw.cells if name != "k")
    return raw.numbers.get(name, raw.cells[name]).tolist()


def day(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cell", "new", "value"),
    [
        (lambda n: f"0,{n + 300}", "x;k\n1,250;3", 1.25),
        (lambda n: f"0,{n + 300}", 'x,k\n"1,250",3', 1.25),
        (lambda n: f"0,{n + 300}", "x,k\n1.234,3", 1.234),
        (lambda n: f"0,{n + 300}", "x;k\n0.5;3", 0.5),
        (lambda n: f"1.{n + 300},5", "x;k\n1.250;3", 1250),
        (lambda n: f"1.{n + 300},5", "x,k\n1.250,3", 1250),
        (lambda n: f"1.{n + 300},5", "x,k\n1250.5,3", 1250.5),
        (lambda n: f"{n}.5%", "x,k\n0.054,3", 0.054),
        (lambda n: n % 3 % 2, "x,k\nTRUE,3", 1),
        (lambda n: f"01/{n % 12 + 1:02}/{2021 + n // 60}", "x,k\n01/06/2023,3", day(2023, 6, 1)),
        (lambda n: ["038.9", "250.1", "V58.6"][n % 3], "x,k\n38.9,3", "038.9"),
        (lambda n: f"0{n % 20 + 10}.9", "x,k\n18.9,3", "018.9"),
        (lambda n: f"1,{n + 300}.5", "x;k\n1,250;3", 1250),
        (lambda n: f"{n},5 €", "x;k\n1,250 €;3", 1.25),
        (lambda n: f"${n + 1300}.19", "x,k\n$1395.19,3", 1395.19),
        (lambda n: f"${n % 12}.19", "x,k\n$1395.19,3", 1395.19),
        (lambda n: f"{n}.19", "x,k\n$1395.19,3", 1395.19),
        (lambda n: f"{n % 28 + 1}/01/2024", "x,k\n01/02/2024,3", day(2024, 2, 1)),
        (lambda n: f"2024-01-{n % 28 + 1:02}", "x,k\n45323,3", day(2024, 2, 1)),
        (lambda n: f"2024-01-{n % 28 + 1:02}", "x,k\n13/02/2024,3", day(2024, 2, 13)),
        (lambda n: f"07-Apr-{(40 + n // 2) % 100}", "x,k\n07-Apr-48,3", day(1948, 4, 7)),
        (lambda n: f"4/17/{(40 + n % 66) % 100:02}", "x,k\n4/7/03,3", day(2003, 4, 7)),
        (lambda n: f"4/17/{20 + n % 30}", "x,k\n4/7/48,3", day(2048, 4, 7)),
        (lambda n: f"Mar-{10 + n % 15}", "x,k\nFeb-24,3", day(2024, 2, 1)),
        (lambda n: f"{n % 12 + 1:02}/2023", "x,k\n2/2024,3", day(2024, 2, 1)),
        (lambda n: f"Q{n % 3 + 1} 2023", "x,k\n2024-Q2,3", day(2024, 4, 1)),
        (lambda n: ["02116", "60601"][n % 3 % 2], "x,k\n2116.0,3", "02116"),
        (lambda n: ["007", "A12", "031"][n % 3], "x,k\n7,3", "007"),
        (lambda n: "uvwxyz"[n] * 3 if n < 6 else n / 2, "x,k\ntbd,3", np.nan),
        (lambda n: n / 2 if n else "inf", "x,k\n-inf,3", np.nan),
    ],
)
def test_one_row_is_read_as_training_was(cell, new, value):
    np.testing.assert_equal(read_later(trained_on(cell), new), [value])


@pytest.mark.parametrize(
    ("cell", "new", "cause"),
    [
        (lambda n: f"{n}kg", "500g", "not a number"),
        (lambda n: f"${n}", "€500", "not a number"),
        (lambda n: f"{n % 28 + 1}/01/2024", "01/31/2024", "with the day first"),
        (lambda n: f"2024-01-{n % 28 + 1:02}", "01/02/2024", "the day or the month"),
    ],
)
def test_a_cell_that_training_does_not_explain_is_refused(cell, new, cause):
    with pytest.raises(InputError, match=cause):
        read_later(trained_on(cell), f"x,k\n{new},3")


def test_births_lie_in_the_past_and_serial_numbers_are_dates():
    births = trained_on(lambda n: f"07-Apr-{30 + n % 19}", "dob")
    assert births.train.numbers["dob"].max() == day(1948, 4, 7)
    serials = trained_on(lambda n: 45000 + n // 2, "order_date")
    for cell in ("45323", "2024-02-01"):
        assert read_later(serials, f"order_date,k\n{cell},3") == [45323]


def test_a_code_is_a_category_by_its_name_its_type_or_the_option():
    def code(n):
        return 2116 + n % 5 * 1000

    assert read_later(trained_on(code, "zip_code"), "zip_code,k\n02116,3") == ["2116"]
    assert trained_on(code, "lines_of_code").columns.categories == ()
    assert trained_on(code, category_column="X").columns.categories == ("x",)
    frame = pd.read_csv("t.csv", sep=";").astype({"x": "category"})
    frame.to_parquet("t.parquet")
    for data in (frame, "t.parquet"):
        corpus = read_corpus(data, options())
        assert read_later(corpus, pd.DataFrame({"x": [2116.0], "k": 1})) == ["2116"]
    with pytest.raises(InputError, match="`category_column`"):
        trained_on(code, category_column="x", ignore_column="x")


@pytest.mark.parametrize("units", ["kg,cm,", "[m/s],-,class", "°C,,"])
def test_a_row_of_units_is_no_sample(units):
    rows = [f"{n / 2},{n % 9},{'ab'[n % 2]}" for n in range(40)]
    Path("t.csv").write_text("\n".join(["x,k,label", units, *rows]))
    corpus = read_corpus("t.csv", options())
    assert (corpus.columns.numbers, corpus.train.ids[0], corpus.notes) == (("x", "k"), "0", ())


def test_a_category_of_a_thousand_levels_decides():
    levels = np.random.default_rng(0).permutation(12_000) % 1000
    frame = pd.DataFrame({"kind": [f"k{n}" for n in levels], "x": np.arange(12_000) / 7})
    frame["label"] = levels % 2
    model = surefoot.load(train(frame, model="boosting", group_column="none", val_fraction=0.05))
    new = pd.DataFrame({"kind": [f"k{n}" for n in range(1001)], "x": 5.0})
    assert (model.predict(new).argmax(axis=1) == np.arange(1001) % 2).mean() > 0.8


@pytest.mark.parametrize(
    ("cell", "new", "cause"),
    [
        (lambda n: f"{n}.5%", "x,k\n5.4,3", "had the sign %"),
        (lambda n: f"{n}.5", "x,k\n5.4%,3", "had no sign %"),
        (lambda n: f"{n}.5 kg", "x,k\n11.9 lb,3", "its unit was kg"),
        (lambda n: ["3.1", "3.10", "x"][n % 3], pd.DataFrame({"x": [3.1], "k": 3}), "as text"),
    ],
)
def test_a_cell_that_may_mean_something_else_than_in_training_is_refused(cell, new, cause):
    with pytest.raises(InputError, match=cause):
        read_later(trained_on(cell), new)


def test_one_and_zero_are_true_and_false():
    table = pd.DataFrame({"x": np.arange(120) % 3 == 0, "k": np.arange(120) % 7})
    table["label"] = np.where(table.x ^ (table.index % 11 == 0), "go", "stay")
    model = surefoot.load(train(table, model="linear", keep_column=["x"]))
    np.testing.assert_array_equal(model.predict(table.assign(x=1 * table.x)), model.predict(table))
