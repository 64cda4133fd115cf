"""Which rows `review` asks for, and what the answers then give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, findings, pictures, train
from insects import DATA, LINEAR, NAMES, TEST, TRUTH, answer, check, insects
from PIL import Image

import surefoot
from surefoot import InputError

pytestmark = [allowing(*TINY_RUN), pytest.mark.usefixtures("no_report")]


def review(data=DATA, **given):
    return surefoot.review(data, checked="checks.csv", model="linear", progress=False, **given)


def test_after_the_first_rows_the_chosen_ones_are_mostly_the_doubtful():
    checks = pd.read_csv(check(batches=(25, 25, 25)))
    assert (checks.drawn[:25] == "random").all()
    true = TRUTH[checks.id[checks.drawn == "chosen"]]
    assert len(true) > 28 and (true == "ant").mean() < 0.2 < (TRUTH == "ant").mean()


def test_the_aim_of_an_estimate_narrows_the_wrong_share():
    widths = {}
    for aim in ("model", "estimate"):
        checks = check(batches=(50, 50, 50), aim=aim).rename(f"{aim}.csv")
        low, high = train(DATA, aim, checked=checks, model="linear").noise["interval"]
        assert low < (DATA.label != TRUTH.values).mean() < high
        widths[aim] = high - low
    assert widths["estimate"] < 0.75 * widths["model"]


def test_the_aim_of_a_promise_answers_about_the_share_that_it_forecast():
    data, truth = insects(4000, 3)
    first = review(data, target_accuracy=0.95).attrs["outlook"]
    assert [own["more"] for own in first] == [50, 100, 300, 1000]
    check(data, (25, 25, 50), truth, target_accuracy=0.95)
    forecast = review(data, target_accuracy=0.95).attrs["outlook"][2]
    checks = check(data, (100, 200), truth, target_accuracy=0.95)
    run = train(data, checked=checks, model="linear")
    decided = surefoot.load(run.out).decide(TEST, target_accuracy=0.95)
    assert (decided.prediction == TEST.label)[~decided.abstain].mean() >= 0.95
    assert 1 - decided.abstain.mean() == pytest.approx(forecast["answered"], abs=0.25)
    assert decided.abstain.mean() < 0.3


def test_the_command_says_what_more_checks_would_give(cli):
    DATA.to_csv("data.csv", index=False)
    printed = cli("review", "data.csv", "--aim", "estimate", "--next", 50, "--model", "linear").out
    assert "50 drawn at random" in printed and "With 50, 100, 300 or 1,000 more checks" in " ".join(
        printed.split()
    )
    assert pd.read_csv("next.csv").chance.between(0, 0.1, "neither").all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"aim": "speed"}, "model or estimate"),
        ({"aim": "estimate", "target_accuracy": 0.9}, "an aim of its own"),
        ({"target_accuracy": 1.0}, "between 0 and 1"),
    ],
)
def test_an_unclear_aim_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        review(**given)


def test_a_checker_who_slips_does_not_make_clean_labels_look_wrong():
    clean, random = DATA.assign(label=TRUTH.values), np.random.default_rng(0)
    for _ in range(6):
        rows = review(clean, next=50)
        codes = np.searchsorted(NAMES, TRUTH[rows.id])
        codes += (random.random(50) < 0.1) * random.integers(1, 3, 50)
        answer(rows, truth=pd.Series(NAMES[codes % 3], rows.id))
    run = train(clean, checked="checks.csv", **LINEAR)
    assert run.noise["interval"][0] == 0 and run.noise["wrong"] < 0.07
    assert run.test.recalibrated.ece < 0.04
    low, high = run.noise["checked"]["repeats"]["slips"]["interval"]
    assert low < 0.1 < high


def test_two_people_may_answer_one_row_and_the_report_says_how_often_they_agree():
    first = pd.read_csv(check(batches=[80])).assign(checker="first")
    second = first[:20].assign(checker="second")
    second.loc[:1, "label"] = NAMES[(np.searchsorted(NAMES, second.label[:2]) + 1) % 3]
    pd.concat([first, second]).to_csv("both.csv", index=False)
    run = train(DATA, checked="both.csv", **LINEAR)
    pair = {"checkers": ["first", "second"], "answers": 20, "agreed": 18}
    assert run.noise["checked"]["repeats"]["pairs"] == [pair]
    assert "Of 20 further answers, 18 agreed" in findings(run)


def test_a_stated_confidence_tells_which_labels_to_believe():
    random, right = np.random.default_rng(0), {}
    is_guess = random.random(len(DATA)) < 0.5
    said = np.where(is_guess & (TRUTH.values != "ant"), "ant", TRUTH.values)
    sure = np.where(said == TRUTH.values, 0.9, 0.7) + random.normal(0, 0.03, len(DATA))
    data = DATA[["id", "size"]].assign(label=said)
    answer(data[["id"]][:150].assign(drawn="random"))
    for name, given in (("plain", {}), ("stated", {"confidence_column": "sure"})):
        own = data.assign(sure=sure.clip(0, 1)) if given else data
        found = surefoot.estimate(own, checked="checks.csv", out=name, progress=False, **given)
        labels = pd.read_csv(f"{name}/labels.csv").label
        right[name] = (labels == TRUTH.values).mean()
        low, high = found.mended_accuracy["interval"]
        assert low < right[name] < high
    assert right["stated"] > right["plain"] + 0.05


def test_checks_find_the_one_good_source_among_many_that_share_a_mistake():
    random = np.random.default_rng(0)
    shared = np.where(random.random(len(DATA)) < 0.5, random.choice(NAMES, len(DATA)), TRUTH)
    said = {f"echo {n}": shared for n in range(6)} | {"good": TRUTH.values}
    votes = pd.DataFrame(said, DATA.id).melt(None, None, "annotator", "label", ignore_index=False)
    votes.to_csv("votes.csv")
    data = DATA[["id", "size"]].assign(label=shared)
    checks = check(data, (50, 100), votes="votes.csv")
    run = train(data, checked=checks, votes="votes.csv", model="linear")
    assert (pd.read_csv("run/labels.csv").label == TRUTH.values).mean() > 0.95
    assert json.dumps(run.noise["votes"]).index("good") < json.dumps(run.noise["votes"]).index(
        "echo"
    )


def test_a_table_without_labels_is_covered_and_its_rare_class_is_found():
    data, truth = insects(4000, 4)
    data = data[(truth.values != "wasp") | (np.arange(4000) % 25 == 0)].drop(columns="label")
    assert (truth[data.id] == "wasp").mean() < 0.025
    pd.Series(NAMES).to_csv("classes.txt", index=False, header=False)
    with pytest.raises(InputError, match="Answer some rows"):
        train(data, classes="classes.txt", model="linear")
    checks = check(data, [25] * 4, truth, classes="classes.txt")
    assert (pd.read_csv(checks).label == "wasp").sum() >= 6
    run = train(data, checked=checks, classes="classes.txt", model="linear")
    predicted = surefoot.load(run.out).decide(TEST).prediction
    assert (predicted == TEST.label).groupby(TEST.label).mean().min() > 0.7


@pytest.mark.parametrize("given", [{"label_column": "none"}, {"classes": "classes.txt"}])
def test_a_folder_of_images_needs_no_labels(given):
    images, true = pictures(120)
    Path("loose").mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(f"loose/{number}.png")
    Path("classes.txt").write_text("\n".join(NAMES))
    with pytest.raises(InputError, match="To start without labels"):
        review("loose")
    truth = pd.Series(NAMES[true], [f"{number}.png" for number in range(120)])
    train("loose", checked=check("loose", (20, 40), truth, **given), model="linear", **given)
    labels = pd.read_csv("run/labels.csv", index_col="id").label
    assert len(labels) == 120 and (labels == truth[labels.index]).mean() > 0.95


def test_checks_of_right_labels_leave_an_unsure_model_calibrated():
    def blurred(count, seed):
        data, truth = insects(count, seed)
        noise = np.random.default_rng(seed).normal(0, 2.2, (count, 3))
        return data.assign(label=truth.values, **(data[[*"abc"]] + noise)), truth

    (data, truth), (test, _) = blurred(2000, 5), blurred(5000, 6)
    run = train(data, checked=check(data, [50] * 4, truth), model="linear", test=test)
    assert run.test.accuracy < 0.8 and run.test.recalibrated.ece < 0.035


def test_rows_in_time_get_enough_random_checks_to_validate_on_the_later_ones():
    random = np.random.default_rng(0)
    true = random.integers(2, size=1000)
    table = pd.DataFrame({"x": random.normal(true), "label": true})
    dated = table.assign(date=pd.date_range("2024-01-01", periods=1000))
    asked = (surefoot.review(own, next=225, progress=False) for own in (table, dated))
    assert [(own.drawn == "random").sum() for own in asked] == [25 + 50, 25 + 100]
