"""Checks, votes and unlabelled rows through the commands, on a table whose truth is known."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, pictures, train
from insects import DATA, LINEAR, NAMES, TEST, TRUTH, answer, check, insects
from PIL import Image

import surefoot
from surefoot import InputError, SurefootWarning


def noted(call, *arguments, **given):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SurefootWarning)
        return call(*arguments, **given), " ".join(str(each.message) for each in caught)


def test_the_circle_on_the_command_line(cli, open_page):
    DATA.to_csv("data.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    given = ("data.csv", "--test", "test.csv", "--model", "linear")
    before = cli("train", *given, "--out", "before")
    words = " ".join(before.out.split())
    assert "agreement with the given labels" in words and "surefoot review" in words
    assert "clean" not in words and "no evidence of noise" not in words
    for batch, at_random in ((1, 44), (2, 21)):
        flags = ("--checked", "checks.csv", "--next", 100, "--out", f"{batch}.csv", "--json")
        assert json.loads(cli("review", "data.csv", *flags).out)["random"] == at_random
        rows = pd.read_csv(f"{batch}.csv")
        assert rows.label.isna().all()
        assert rows["size"].tolist() == DATA.set_index("id")["size"][rows.id].tolist()
        answer(rows)
    assert pd.read_csv("checks.csv").id.nunique() == 184
    after = json.loads(
        cli("train", *given, "--checked", "checks.csv", "--out", "after", "--json").out
    )
    noise, test = after["noise"], after["test"]["recalibrated"]
    assert json.loads(Path("before/result.json").read_text())["test"]["accuracy"] < 0.8
    assert test["accuracy"] > 0.96 and test["ece"] < 0.03
    assert noise["basis"] == "checked"
    assert noise["interval"][0] < (DATA.label != TRUTH.values).mean() < noise["interval"][1]
    low, high = noise["checked"]["accuracy"]["interval"]
    assert low - 0.02 < test["accuracy"] < high + 0.02 < low + 0.15
    assert [(c["true"], c["given"]) for c in noise["checked"]["confusions"]] == [("wasp", "bee")]
    checks, held = pd.read_csv("checks.csv"), np.load("after/validation.npz")
    assert set(checks.id[checks.drawn == "random"]) <= set(held["ids"]) <= set(checks.id)
    assert NAMES[held["labels"]].tolist() == TRUTH[held["ids"]].tolist()
    labels = pd.read_csv("after/labels.csv", index_col="id")
    assert (labels.label == TRUTH[labels.index]).mean() > 0.97
    page = open_page("after/report.html")
    assert page.get_by_role("img", name="Accuracy by the number of checks").is_visible()
    assert page.get_by_role("row", name="wasp bee").is_visible()


@pytest.mark.parametrize(
    "given",
    [
        {"model": "mlp", "epochs": 6, "batch_size": 32},
        {"model": "mlp", "epochs": 6, "batch_size": 32, "recipe": "curriculum"},
        {"model": "linear", "val": insects(100, 2)[0], "recalibrate": "vector"},
    ],
)
@allowing(*TINY_RUN)
def test_checks_teach_any_learner(given, no_report):
    run = train(DATA, checked=check(), test=TEST, **given)
    assert run.test.accuracy > 0.9
    assert run.noise["checked"]["accuracy"]["value"] == pytest.approx(run.test.accuracy, abs=0.06)


def test_a_costly_network_trains_once_and_is_tested_on_half_of_the_checks(monkeypatch, no_report):
    monkeypatch.setattr("surefoot.learners.network.learner._MOST_PIXELS_TO_REFIT", 0)
    images, true = pictures(600)
    given = np.where((true == 2) & (np.arange(600) % 4 > 0), 1, true)
    answers = {"id": range(0, 600, 5), "label": true[::5], "drawn": "random"}
    pd.DataFrame(answers).to_csv("checks.csv", index=False)
    options = {"model": "mlp", "augment": "none", "epochs": 4, "batch_size": 32, "lr": 0.01}
    options["checked"] = "checks.csv"
    run = train((images, given), test=pictures(300, seed=1), **options)
    assert run.validation.n == pytest.approx(65, abs=15)
    assert run.test.accuracy > 0.9


def test_no_check_is_tested_on_its_own_answer(no_report):
    """With more features than checks, a model could learn random answers by heart."""
    random = np.random.default_rng(0)
    x, labels = random.normal(size=(300, 400)), random.integers(2, size=300)
    answers = {"id": range(200), "label": random.integers(2, size=200), "drawn": "random"}
    pd.DataFrame(answers).to_csv("checks.csv", index=False)
    run, _ = noted(train, (x, labels), model="linear", checked="checks.csv")
    assert run.noise["checked"]["accuracy"]["value"] < 0.6


def test_without_the_column_drawn_checks_teach_but_carry_no_estimate(no_report):
    pd.read_csv(check())[["id", "label"]].to_csv("plain.csv", index=False)
    run = train(DATA, checked="plain.csv", **LINEAR)
    assert (run.noise["basis"], run.noise["interval"]) == ("model", None)
    written_over, _ = noted(train, DATA, "over", label_file="checks.csv", **LINEAR)
    assert run.test.accuracy > 0.95 > 0.9 > written_over.test.accuracy


def test_a_runs_check_file_serves_as_random_checks(no_report):
    rows = pd.read_csv(train(DATA, val=insects(100, 2)[0], **LINEAR).out / "check.csv")
    rows.assign(true_label=insects(100, 2)[1][rows.id].values).to_csv("filled.csv", index=False)
    run = train(DATA, "again", val=insects(100, 2)[0], checked="filled.csv", **LINEAR)
    assert run.noise["checked"]["random"] == 100
    assert run.test.accuracy > 0.93


def test_a_check_can_drop_a_sample_or_name_a_new_class(no_report):
    truth = TRUTH.where((TRUTH != "ant") | (DATA["size"].values < 0), "queen")
    truth.iloc[:5] = "drop"
    answer(DATA[["id"]][:250].assign(drawn="random"), truth=truth)
    with pytest.warns(SurefootWarning, match="adds to the data's classes: 'queen'"):
        run = train(DATA, model="linear", checked="checks.csv")
    model, unseen = surefoot.load(run), DATA[250:]
    named = np.array(model.classes)[model.predict(unseen).argmax(axis=1)]
    assert (named == truth[unseen.id])[truth[unseen.id] == "queen"].mean() > 0.8
    assert set(pd.read_csv(run.out / "labels.csv").id) == set(DATA.id[5:])
    test = insects(300, 1)[0].assign(label="queen")
    planned = surefoot.plan(DATA, model="linear", checked="checks.csv", test=test)
    assert planned["data"]["classes"] == list(model.classes)


def test_score_finds_with_checks_what_it_cannot_see_without():
    wrong = (DATA.label != TRUTH.values).to_numpy()
    blind, taught = (
        surefoot.score(DATA, model="linear", progress=False, **given)
        for given in ({}, {"checked": check()})
    )
    assert blind.suspect[wrong].mean() < 0.2 < 0.9 < taught.suspect[wrong].mean()
    assert wrong[taught.suspect].mean() > 0.9
    np.testing.assert_allclose(blind.difficulty, taught.difficulty, atol=1e-6)


@pytest.mark.parametrize("apart", [False, True])
def test_unlabelled_rows_are_offered_for_checking_and_trained_on(apart, no_report):
    data, more = DATA.assign(label=DATA.label[:200]), {}
    if apart:
        data, more = DATA[:200], {"unlabelled": DATA[200:].drop(columns="label")}
    checks = pd.read_csv(noted(check, data, **more)[0])
    assert checks.given_label.isna().tolist() == checks.id.isin(DATA.id[200:]).tolist()
    assert checks.given_label.isna().mean() > 0.5
    run, _ = noted(train, data, checked="checks.csv", **more, **LINEAR)
    assert run.to_dict()["data"]["train"] == 900
    assert run.test.accuracy > 0.95
    _, notes = noted(train, data, "unused", **more, **LINEAR)
    assert "Nothing is learnt from the 700 unlabelled rows" in notes


@pytest.mark.parametrize("with_label", [0, 800])
def test_votes_replace_the_labels_and_the_report_lists_the_annotators(with_label, open_page):
    random, votes = np.random.default_rng(0), []
    for name, skill in {"<b>careful</b>": 0.9, "hasty": 0.3, "tired": 0.3}.items():
        labels = TRUTH.where(random.random(900) < skill, random.choice(NAMES, 900))
        votes.append(labels.rename("label").reset_index().assign(annotator=name))
    pd.concat(votes).to_csv("votes.csv", index=False)
    run, _ = noted(train, DATA.assign(label=DATA.label[:with_label]), votes="votes.csv", **LINEAR)
    labels = pd.read_csv(run.out / "labels.csv", index_col="id").label
    assert len(labels) == 900
    assert (labels == TRUTH[labels.index]).mean() > 0.97
    accuracies = [person["accuracy"] for person in run.noise["votes"]["annotators"]]
    assert accuracies == pytest.approx([0.93, 0.53, 0.53], abs=0.05)
    assert open_page(run.out / "report.html").get_by_role("row", name="<b>careful</b>").is_visible()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("id,label\nnobody,ant", "'nobody' is not that of a"),
        ("id,label\ns0-1,ant\ns0-2,bee\ns0-1,drop", "line 4.*two answers, 'drop' here and 'ant'"),
        ("id,label\ns0-1,cat\ns0-2,dog\ns0-3,ant", "from other data"),
        ("id,label\ns0-1,wasps\ns0-2,ant", "Did you mean 'wasp'"),
        ("id,label,drawn\ns0-1,ant,maybe", "is not 'random', 'chosen' or 'again'"),
        ("id,given_label\ns0-1,ant", "no column 'label'. Add it"),
        ("id,label,drawn\ns0-1,,random", "has no answers"),
    ],
)
def test_a_faulty_checks_file_is_refused_with_the_cause(lines, message):
    Path("checks.csv").write_text(lines + "\n")
    with pytest.raises(InputError, match=message):
        surefoot.plan(DATA, checked="checks.csv")


def test_checks_of_other_data_with_the_same_ids_and_classes_are_refused():
    checks = check(batches=[100])
    with pytest.raises(InputError, match="checks are of other data"):
        surefoot.plan(insects(900, 5)[0].assign(id=DATA.id), checked=checks)
    assert surefoot.plan(DATA.assign(label=TRUTH.values), checked=checks)["data"]["train"]


def test_review_overwrites_no_answer_and_repeats_no_waiting_row(cli):
    DATA.to_csv("data.csv", index=False)
    Path("checks.csv").write_text("id,label,drawn\n")
    assert cli("review", "data.csv", "--next", 30, "--out", "next.csv").status == 0
    rows = pd.read_csv("next.csv")
    rows.assign(label=TRUTH[rows.id[:10]].reset_index(drop=True)).to_csv("next.csv", index=False)
    work = Path("next.csv").read_bytes()
    for checked in ("next.csv", "checks.csv"):
        assert cli("review", "data.csv", "--checked", checked, "--next", 5).status == 2
    more = surefoot.review(
        "data.csv", checked="next.csv", next=1000, model="linear", progress=False
    )
    assert sorted([*rows.id, *more.id]) == sorted(DATA.id)
    assert Path("next.csv").read_bytes() == work


def test_the_next_rows_fit_below_the_checks_cell_for_cell(cli):
    DATA.assign(unsure="no").to_csv("data.csv", index=False)
    Path("checks.csv").write_text("ID,note,label,drawn,unsure\ns0-1,seen,ant,random,\n")
    ended = cli("review", "data.csv", "--next", 3)
    assert "add its rows, up to the column unsure, to the end of checks.csv" in ended.out
    rows = pd.read_csv("next.csv")
    assert list(rows)[:6] == ["id", "note", "label", "drawn", "unsure", "given_label"]
    assert rows.unsure.isna().all() and list(rows["unsure (data)"]) == ["no"] * 3

    Path("checks.csv").write_text(f"id,label,true_label\ns0-1,{DATA.label[1]},ant\n")
    with pytest.warns(SurefootWarning, match="no column 'drawn'.*with 'random' in every row"):
        rows = surefoot.review("data.csv", checked="checks.csv", next=3, progress=False)
    assert list(rows)[:4] == ["id", "label", "true_label", "drawn"]
    assert list(rows.label) == list(DATA.set_index("id").label[rows.id])
    assert list(rows.true_label) == [""] * 3


def test_images_without_files_are_written_beside_the_table():
    images, labels = pictures()
    rows = surefoot.review((images, labels), next=5, out="next.csv", progress=False)
    for row in rows.itertuples():
        np.testing.assert_array_equal(Image.open(row.image), images[int(row.id)])


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_two_uncertain_outcomes_are_never_sharpened(model, no_report):
    """Risks of 15% and 85% are the same as sure classes with 15% of their labels wrong."""
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    outcomes = (random.random(4000) < 0.15 + 0.7 / (1 + np.exp(-6 * x[:, 0]))).astype(int)
    splits = {"val": (x[:2000], outcomes[:2000]), **({"epochs": 3} if model == "mlp" else {})}
    run = train((x[2000:], outcomes[2000:]), model=model, **splits)
    assert run.noise["wrong"] > 0.05 and not run.noise["mistakes"]
    assert run.noise["probabilities"] == "given-label"
    assert surefoot.load(run).predict(x).max(axis=1).mean() < 0.85


def test_plain_mistakes_are_mended_without_checks(no_report):
    random = np.random.default_rng(0)
    true = random.integers(6, size=4000)
    x = random.normal(size=(4000, 60)) + 4.5 * np.eye(6, 60)[true]
    given = np.where(random.random(4000) < 0.5, random.integers(6, size=4000), true)
    shared = {"model": "linear", "test": (x[2000:], true[2000:]), "val_fraction": 0.3}
    mended, plain = (
        train((x[:2000], given[:2000]), str(relabel), relabel=relabel, **shared)
        for relabel in (True, False)
    )
    assert mended.noise["relabelled"] == pytest.approx(2000 * 0.5 * 5 / 6, rel=0.12)
    assert mended.test.accuracy > plain.test.accuracy + 0.005
    assert mended.test.recalibrated.ece < 0.05
