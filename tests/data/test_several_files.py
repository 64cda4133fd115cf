"""Several files train as the table that a careful person would have joined."""

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train

import surefoot

pytestmark = [pytest.mark.usefixtures("no_report"), allowing(".*adds to the data's classes")]


def month(seed, classes="abc", rows=300):
    random = np.random.default_rng(seed)
    codes = random.integers(len(classes), size=rows)
    table = pd.DataFrame(3 * np.eye(4)[codes] + random.normal(size=(rows, 4))).add_prefix("x")
    return table.round(3).assign(label=np.array([*classes])[codes])


@pytest.fixture
def months():
    tables = {"january": month(1), "february": month(2)}
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    return tables


def checked_labels(run):
    labels = pd.read_csv(run.out / "labels.csv", index_col="id")
    return labels.label[labels.source == "checked"].to_dict()


def test_files_in_other_styles_give_the_joined_tables_result(months, cli):
    other = months["february"].rename(columns=str.upper).iloc[:, ::-1]
    other.to_csv("february.csv", index=False, sep=";", decimal=",")
    assert (
        cli("train", "january.csv", "february.csv", "--model", "linear", "--out", "two").status == 0
    )
    joined = pd.concat(months.values())
    expected = surefoot.load(train(joined, model="linear")).predict(joined)
    assert np.allclose(surefoot.load("two").predict(joined), expected)


def test_each_files_checks_stay_with_its_rows_in_any_order_and_may_add_a_class(months):
    expected = {}
    for name, table in months.items():
        rows = surefoot.review(f"{name}.csv", next=25, model="linear", progress=False)
        rows["label"] = table.label[rows.id.astype(int)].to_numpy()
        rows.loc[:2, "label"] = f"only {name}"
        rows.to_csv(f"{name}-checks.csv", index=False)
        expected |= dict(zip(f"{name}/" + rows.id, rows.label, strict=True))
    for number, names in enumerate(([*months], [*months][::-1])):
        checked = [f"{name}-checks.csv" for name in names]
        run = train(["january.csv", "february.csv"], str(number), checked=checked, model="linear")
        assert checked_labels(run) == expected


def test_bare_checks_go_by_their_place_or_are_refused(months):
    files, bare = ["january.csv", "february.csv"], pd.DataFrame({"id": [3], "label": ["a"]})
    run = train(files, checked=[bare, bare.assign(id=4)], model="linear")
    assert checked_labels(run) == {"january/3": "a", "february/4": "a"}
    with pytest.raises(surefoot.InputError, match="february/3"):
        train(files, "other", checked=bare, model="linear")


def test_each_files_random_checks_stand_for_that_file_alone(months):
    wrong = months["february"].assign(label="a")
    checks = [
        pd.DataFrame({"id": ids, "label": own.label[ids], "drawn": "random"})
        for own, ids in zip(months.values(), (range(0, 300, 5), range(0, 300, 3)), strict=True)
    ]
    found = surefoot.estimate(
        [months["january"], wrong], checked=checks, model="linear", progress=False
    )
    right = (1 + (months["february"].label == "a").mean()) / 2
    assert found.label_accuracy["value"] == pytest.approx(right, abs=0.04)


def test_ids_that_come_again_are_one_customer(months):
    with pytest.warns(surefoot.SurefootWarning, match="grouped by 'id'"):
        tables = [own.assign(id=[f"c{n}" for n in range(300)]) for own in months.values()]
        train(tables, model="linear")
    counted = [own.assign(id=range(1, 301)) for own in months.values()]
    assert "group" not in surefoot.plan(counted)["data"]["columns"]


def test_what_cannot_be_joined_is_named(months, tmp_path):
    with pytest.warns(surefoot.SurefootWarning, match="'extra'"):
        surefoot.plan([months["january"], months["february"].assign(extra=1)])
    with pytest.raises(surefoot.InputError, match="given twice"):
        surefoot.plan(["january.csv", "./january.csv"])
    with pytest.raises(surefoot.InputError, match="no table"):
        surefoot.plan(["january.csv", tmp_path])


def test_frames_keep_an_index_that_names_their_rows(months):
    frames = [months["january"], months["february"].set_axis(range(400, 700))]
    assert checked_labels(train(frames, checked={402: "a"}, model="linear")) == {"2/2": "a"}
