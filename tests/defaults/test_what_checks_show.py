"""Checks and votes, as people really make them, give figures that hold the truth."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import train

import surefoot
from surefoot import InputError

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning"),
]


def world(count, seed, wrong=0.25, classes=4, gap=2.0, width=6):
    """A table with its given labels, and each row's true class."""
    random, names = np.random.default_rng(seed), np.array([f"c{n}" for n in range(classes)])
    centres = np.linalg.qr(np.random.default_rng(0).normal(size=(classes + width,) * 2))[0]
    centres = centres[:classes, :width] / np.linalg.norm(centres[:classes, :width], axis=1)[:, None]
    true = random.integers(classes, size=count)
    x = gap * centres[true] + random.normal(size=(count, width))
    given = (true + (random.random(count) < wrong) * random.integers(1, classes, count)) % classes
    table = pd.DataFrame(x.round(3)).add_prefix("x").assign(label=names[given])
    return table, names[true]


def drawn(count, among, seed=0):
    return np.random.default_rng(seed).permutation(among)[:count]


def write_checks(rows, answers, **more):
    table = {"id": rows, "label": answers, "drawn": "random"} | more
    pd.DataFrame(table).to_csv("checks.csv", index=False)


def checked_run(data, out="run", **given):
    return train(data, out, model="linear", checked="checks.csv", **given)


def on_new_rows(run, **settings):
    new, true = world(5000, 99, **settings)
    model = surefoot.load(run)
    return surefoot.audit(true, probs=model.predict(new), classes=list(model.classes))


def holds(share, value):
    return share["interval"][0] <= value <= share["interval"][1]


def test_checks_that_are_the_only_labels_do_not_test_themselves():
    many = {"classes": 40, "gap": 5.0, "width": 60}
    data, true = world(1500, 0, **many)
    rows = drawn(200, 1500)
    write_checks(rows, true[rows])
    run = checked_run(data.assign(label=np.where(np.isin(np.arange(1500), rows), true, "")))
    assert holds(run.noise["checked"]["accuracy"], on_new_rows(run, **many).accuracy)


def test_answers_pasted_into_the_data_are_told_from_the_given_labels():
    data, true = world(1500, 0, wrong=0.35)
    rows = drawn(150, 1500)
    write_checks(rows, true[rows], given_label=data.label[rows].to_numpy())
    data.loc[rows, "label"] = true[rows]
    assert holds(checked_run(data).noise, 0.35)
    write_checks(rows, true[rows])
    with pytest.raises(InputError, match="written into the data"):
        checked_run(data, "without")


def test_answers_of_which_most_were_pasted_are_refused_too():
    data, true = world(1500, 0, wrong=0.35)
    write_checks(rows := drawn(300, 1500), true[rows])
    data.loc[rows[:200], "label"] = true[rows[:200]]
    with pytest.raises(InputError, match="written into the data"):
        checked_run(data)


def test_checks_that_confirm_right_labels_are_not_taken_for_pasted_ones():
    data, true = world(1500, 0, wrong=0)
    write_checks(rows := drawn(150, 1500), true[rows])
    assert checked_run(data).noise["wrong"] == 0


@pytest.mark.parametrize("seed", range(6))
def test_neighbours_that_share_a_class_are_not_taken_for_rows_that_moved(seed):
    random = np.random.default_rng(seed)
    true = np.repeat(random.choice(["a", "b"], 100), 8)
    given = np.where(random.random(800) < 0.5, random.choice(["a", "b"], 800), true)
    write_checks(rows := drawn(200, 800, seed), true[rows])
    data = pd.DataFrame({"x": random.normal(size=800), "label": given})
    assert surefoot.plan(data, checked="checks.csv")["data"]["train"] == 800


@pytest.mark.parametrize("move", ["sorted", "a row on top"])
def test_typed_checks_are_refused_once_the_rows_have_moved(move):
    data, true = world(800, 0, wrong=0.1, gap=3)
    rows = drawn(100, 800)
    write_checks(rows, true[rows])
    moved = data.sort_values("x0") if move == "sorted" else pd.concat([data[-1:], data])
    with pytest.raises(InputError, match="Restore the data's order"):
        checked_run(moved.reset_index(drop=True))


def test_checks_that_review_drew_follow_their_samples():
    data, true = world(800, 0)
    rows = surefoot.review(data, next=100, model="linear", progress=False)
    rows.assign(label=true[rows.id.astype(int)]).to_csv("checks.csv", index=False)
    before, after = checked_run(data), checked_run(data.sort_values("x0"), "sorted")
    assert after.noise["wrong"] == pytest.approx(before.noise["wrong"], abs=0.01)
    assert after.noise["checked"]["changed"] == before.noise["checked"]["changed"]


def test_wrong_labels_that_are_dropped_still_count():
    data, true = world(2000, 0)
    rows = drawn(400, 2000)
    write_checks(rows, np.where(data.label[rows] == true[rows], true[rows], "drop"))
    assert holds(checked_run(data).noise, 0.25)


@pytest.mark.parametrize("how", ["drop", "unsure", "skipped", "?", "Not sure"])
def test_the_hardest_checks_cannot_be_left_out(how):
    data, true = world(2000, 0, gap=1.5)
    rows, plain = drawn(400, 2000), train(data, "plain", model="linear")
    confidence = surefoot.load(plain).predict(data).max(axis=1)[rows]
    is_hard = confidence < np.quantile(confidence, 0.2)
    unsure = np.where(is_hard & (how == "unsure"), "yes", "")
    write_checks(
        rows, np.where(is_hard, how * (how not in ("unsure", "skipped")), true[rows]), unsure=unsure
    )
    run = checked_run(data)
    assert holds(run.noise["checked"]["accuracy"], on_new_rows(run, gap=1.5).accuracy)
    assert np.ptp(run.validation.intervals["accuracy"]) > 0.2
    assert run.validation.accuracy == pytest.approx(
        run.noise["checked"]["accuracy"]["value"], abs=0.02
    )


def test_checks_do_not_speak_for_rows_that_were_appended():
    (old, true), (new, new_true) = world(1500, 0, wrong=0.1), world(1500, 1, wrong=0.6)
    rows = drawn(200, 1500)
    write_checks(rows, true[rows])
    data = pd.concat([old, new], ignore_index=True)
    run = checked_run(data)
    assert holds(run.noise, (data.label != np.r_[true, new_true]).mean())
    assert run.noise["checked"]["unreached"] == pytest.approx(1500, abs=50)
    assert on_new_rows(run).ece < 0.05


def test_two_checks_leave_a_calibrated_model_calibrated():
    many = {"classes": 60, "gap": 5.0, "width": 40}
    data, true = world(2400, 0, wrong=0, **many)
    write_checks([3, 8], [true[3], "unheard of"])
    new, true = world(3000, 1, **many)
    plain, checked = (
        surefoot.load(run).decide(new)
        for run in (train(data, "a", model="linear"), checked_run(data))
    )
    assert checked.confidence.mean() == pytest.approx(plain.confidence.mean(), abs=0.02)
    assert checked.confidence.mean() == pytest.approx((checked.prediction == true).mean(), abs=0.03)


def test_suggestions_accepted_unseen_are_no_checks():
    data, true = world(2000, 0, gap=1.5)
    rows, scores = drawn(150, 2000), surefoot.score(data, model="linear", progress=False)
    write_checks(rows, true[rows])
    before = checked_run(data, "before")
    taken = [row for row in scores.worst_first() if row not in rows][:256]
    accepted = {"id": taken, "label": scores.suggested_labels[taken], "drawn": "accepted"}
    pd.DataFrame(accepted).to_csv("checks.csv", mode="a", header=False, index=False)
    after = checked_run(data)
    assert after.noise["checked"]["rows"] == 150
    assert after.noise["interval"] == pytest.approx(before.noise["interval"])
    assert on_new_rows(after, gap=1.5).ece < on_new_rows(before, gap=1.5).ece + 0.015


def write_votes(votes):
    """`votes` has a column a source, with "" where it abstains."""
    long = votes.rename_axis("id").melt(
        var_name="annotator", value_name="label", ignore_index=False
    )
    long[long.label != ""].to_csv("votes.csv")


def test_rules_that_each_name_one_class_are_as_good_as_their_majority():
    data, true = world(400, 0, classes=3)
    random, rules = np.random.default_rng(1), {}
    for number, name in enumerate(["c0", "c1", "c2"] * 2):
        fires = random.random(400) < np.where(true == name, 0.7, 0.04)
        rules[f"rule {number}"] = np.where(fires, name, "")
    votes = pd.DataFrame(rules)
    write_votes(votes)
    run = train(data.assign(label=""), model="linear", votes="votes.csv")
    majority = votes.replace("", None).mode(axis=1)[0]
    labels = pd.read_csv(run.out / "labels.csv", index_col="id").label[majority.dropna().index]
    assert (labels == true[labels.index]).mean() >= (majority == true)[labels.index].mean()
    assert run.validation.accuracy < 0.9


def test_many_rules_for_one_class_do_not_discredit_a_good_source():
    data, true = world(800, 0, wrong=0.05, classes=2)
    random = np.random.default_rng(1)
    fires = random.random((4, 800)) < np.where(true == "c0", 0.7, 0.25)
    votes = pd.DataFrame(np.where(fires, "c0", "").T).assign(person=data.label)
    write_votes(votes)
    train(data.assign(label=""), model="linear", votes="votes.csv")
    lead = (votes == "c0").sum(axis=1) - (votes == "c1").sum(axis=1)
    by_majority = np.where(lead == 0, 0.5, (lead > 0) == (true == "c0")).mean()
    labels = pd.read_csv("run/labels.csv", index_col="id").sort_index().label
    assert (labels == true).mean() >= by_majority


def test_a_consensus_is_no_surer_than_the_evidence():
    data, true = world(1500, 0, classes=3, gap=1.0)
    sources = {
        str(share): world(1500, 0, 1 - share, 3, 1.0)[0].label for share in (0.62, 0.46, 0.75)
    }
    write_votes(pd.DataFrame(sources))
    run = train(data.assign(label=""), model="linear", votes="votes.csv")
    labels = pd.read_csv(run.out / "labels.csv", index_col="id").sort_index()
    right = (labels.label == true).mean()
    assert right > (pd.DataFrame(sources).mode(axis=1)[0] == true).mean() - 0.01
    assert labels.probability.mean() < right + 0.25


def test_a_second_checks_file_is_refused_and_not_dropped(cli):
    ended = cli("train", "digits", "--checked", "a.csv", "--checked", "b.csv")
    assert ended.status == 2 and "--checked" in ended.err


def test_the_folds_of_a_run_with_checks_go_to_the_executor(empty_cache):
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    data, true = world(500, 0)
    rows = drawn(60, 500)
    write_checks(rows, true[rows])
    with Counting(2) as executor:
        there = checked_run(data, "there", executor=executor)
    assert executor.tasks >= 10
    assert there.validation.accuracy == checked_run(data).validation.accuracy


def test_without_checks_the_headline_speaks_of_agreement(cli):
    world(500, 0)[0].to_csv("data.csv", index=False)
    ended = cli("train", "data.csv", "--model", "linear", "--out", "run")
    assert "agreement with the given labels" in " ".join(ended.out.lower().split())
    assert json.loads(cli("report", "run", "--json").out)["noise"]["interval"] is None


def test_checks_that_answer_only_the_wrong_labels_are_refused():
    random = np.random.default_rng(0)
    true = random.integers(2, size=600)
    given = np.where(random.random(600) < 0.2, 1 - true, true)
    table = pd.DataFrame({"x": random.normal(true), "label": given})
    answers = np.where(given == true, "", true.astype(str))[:100]
    checks = pd.DataFrame({"id": range(100), "label": answers, "drawn": "random"})
    with pytest.raises(InputError, match="also where the given label is right"):
        surefoot.plan(table, checked=checks)
