"""Copies and near copies never straddle a split or a fold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import options, train
from PIL import Image

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows

pytestmark = pytest.mark.usefixtures("no_report")
LABELS = np.random.default_rng(1).integers(2, size=200)


def sentences(count, random):
    return [
        " ".join("".join(random.choice(list("abcdefghij"), 5)) for _ in range(14))
        for _ in range(count)
    ]


def four_times(kind):
    random = np.random.default_rng(0)
    if kind == "text":
        texts = sentences(200, random)
        spellings = (str, str.upper, lambda text: f"{text}!!", lambda text: f"x{text[1:]}")
        return [spell(text) for spell in spellings for text in texts], np.tile(LABELS, 4)
    x = np.tile(random.normal(size=(200, 8)), (4, 1))
    x += (kind == "jittered") * random.normal(0, 1e-3, x.shape)
    return (pd.DataFrame(x).add_prefix("x") if kind == "table" else x), np.tile(LABELS, 4)


def groups_of(data, **given):
    return read_corpus(data, options(**given)).whole.tied_groups


@pytest.mark.parametrize("kind", ["features", "jittered", "table", "text"])
def test_copies_stay_on_one_side_of_the_split(kind):
    data = make_rows(read_corpus(four_times(kind), options()), options())
    assert set(data.train.rows % 200).isdisjoint(data.val.rows % 200)
    assert len(data.val) == 80
    assert len(set(groups_of(four_times(kind)))) == 200


@pytest.mark.filterwarnings("ignore:On validation the model does no better", "ignore:.*no signal")
@pytest.mark.parametrize("kind", ["table", "text"])
def test_random_labels_are_not_learnt_from_their_copies(kind):
    assert train(
        four_times(kind), model="boosting" if kind == "table" else "linear"
    ).validation.accuracy == pytest.approx(0.5, abs=0.09)


@pytest.mark.filterwarnings("ignore:The models do no better")
def test_a_copy_does_not_vouch_for_its_twin_in_score():
    scores = surefoot.score(four_times("text"), model="linear", progress=False)
    assert (scores.suggested_labels == scores.labels).mean() == pytest.approx(0.5, abs=0.09)


def test_rows_that_are_equal_by_chance_are_no_copies():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(["low", "mid", "high"], (2000, 5))).add_prefix("q")
    assert table.duplicated().sum() > 1500
    assert groups_of((table, np.arange(2000) % 2)) is None


def test_a_very_common_text_is_no_copy():
    texts = sentences(200, np.random.default_rng(0)) + ["thank you very much"] * 100
    assert groups_of((texts, np.arange(300) % 2)) is None


def test_a_few_copies_move_no_other_sample():
    x, y = np.random.default_rng(0).normal(size=(1000, 8)), np.arange(1000) % 2
    before = make_rows(read_corpus((x, y), options()), options()).val.rows
    x[970:] = x[:30]
    after = make_rows(read_corpus((x, y), options()), options()).val.rows
    assert after.tolist() == [*before[before < 970], *(before[before < 30] + 970)]


def test_copies_tie_the_groups_that_they_are_in():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6))).add_prefix("x")
    table.iloc[59] = table.iloc[0]
    table = table.assign(person=[f"p{row // 3}" for row in range(60)], label=np.arange(60) % 2)
    groups = groups_of(table, group_column="person")
    assert np.flatnonzero(groups == groups[0]).tolist() == [0, 1, 2, 57, 58, 59]
    assert len(set(groups)) == 19


def test_resized_and_recompressed_photos_are_copies(real_data):
    files = sorted((real_data / "flowers").glob("*/*.jpg"))[::8]
    for number, file in enumerate(files):
        (folder := Path("photos", file.parent.name)).mkdir(parents=True, exist_ok=True)
        picture = Image.open(file)
        picture.save(folder / f"{number}.png")
        if number % 5 == 0:
            smaller = picture.resize((picture.width * 2 // 3, picture.height * 2 // 3))
            smaller.save(folder / f"{number}.copy.jpg", quality=50)
    part = read_corpus("photos", options()).whole
    tied = pd.Series([Path(id_).name.split(".")[0] for id_ in part.ids]).groupby(part.tied_groups)
    found = [set(numbers) for name, numbers in tied if name]
    assert sorted(found, key=lambda s: int(min(s))) == [{str(n)} for n in range(0, len(files), 5)]


def test_data_that_is_nothing_but_copies_can_still_be_split():
    images, labels = np.repeat([[[0] * 8] * 8, [[255] * 8] * 8], 10, axis=0), np.arange(20) // 10
    assert surefoot.plan((images, labels))["data"]["validation"] == 2


@pytest.mark.parametrize("kind", ["Chinese", "two words", "few sentences", "two columns"])
def test_copies_are_found_in_short_texts_and_in_small_data(kind):
    random = np.random.default_rng(0)
    samples = {
        "Chinese": ["".join(map(chr, row)) for row in random.integers(0x4E00, 0x5200, (40, 10))],
        "two words": [text[:11] for text in sentences(40, random)],
        "few sentences": sentences(20, random),
        "two columns": random.normal(size=(40, 2)).tolist(),
    }[kind]
    table = pd.DataFrame(samples * 4).add_prefix("x")
    groups = groups_of((table, np.tile(LABELS[: len(samples)], 4))).reshape(4, -1)
    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == len(samples)


def test_rows_that_share_a_category_with_a_long_name_are_no_copies():
    random = np.random.default_rng(0)
    names = [text[:17] for text in sentences(40, random)]
    table = pd.DataFrame({"bank": random.choice(names, 400), "sum": random.normal(size=400)})
    assert groups_of((table, np.arange(400) % 2)) is None
    assert (
        groups_of((random.choice(list("abcdefghijklmno"), 400).tolist(), np.arange(400) % 2))
        is None
    )


def test_near_copies_of_training_rows_are_left_out_of_the_test_data():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(500, 8))).assign(label=np.arange(500) % 2)
    test = pd.concat([rows[400:], rows[:40].round(3)])
    assert surefoot.plan(rows[:400], test=test, model="linear")["data"]["test"] == 100
