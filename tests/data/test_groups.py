from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs, options

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows
from surefoot.data.splits import Groups


def grouped(labels, groups):
    corpus = read_corpus((blobs(len(labels))[0], labels), options())
    return replace(corpus, train=replace(corpus.train, groups=np.asarray(groups).astype(str)))


@pytest.mark.parametrize("seed", range(30))
def test_any_groups_stay_whole_and_every_class_stays_in_training(seed):
    random = np.random.default_rng(seed)
    groups = np.r_[np.arange(8), random.zipf(1.3, 200) % random.integers(8, 90)]
    labels = np.minimum(random.geometric(0.5, len(groups)), 6)
    data = make_rows(grouped(labels, groups), options(seed=seed))
    assert len(data.val) and len(data.val) + len(data.train) == len(groups)
    assert not set(groups[data.val.rows]) & set(groups[data.train.rows])
    assert set(labels[data.train.rows]) == set(labels)

    folds = Groups(groups.astype(str), labels).fold_numbers(4, random.random(len(groups)))
    assert set(folds) == {0, 1, 2, 3}
    assert all(len(set(folds[groups == group])) == 1 for group in set(groups))


def test_groups_of_one_class_are_stratified_exactly():
    groups = np.arange(1000) // 5
    labels = np.repeat([0, 1, 2], [800, 100, 100])
    splits = [make_rows(grouped(labels, groups), options(seed=seed)).val for seed in (0, 0, 1)]
    assert np.bincount(splits[0].labels).tolist() == [80, 10, 10]
    assert splits[0].rows.tolist() == splits[1].rows.tolist() != splits[2].rows.tolist()
    folds = Groups(groups.astype(str), labels).fold_numbers(4, np.linspace(0, 1, 1000))
    assert all(np.bincount(labels[folds == f]).tolist() == [200, 25, 25] for f in range(4))


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_in_mixed_groups_gets_its_share(seed):
    random = np.random.default_rng(seed)
    labels, groups = (random.random(3000) < 0.02).astype(int), random.integers(400, size=3000)
    val = make_rows(grouped(labels, groups), options(seed=seed)).val
    assert len(val) == pytest.approx(300, abs=15)
    assert val.labels.sum() == pytest.approx(labels.sum() / 10, abs=1)


def test_validation_is_filled_where_no_class_is_owed_a_whole_group():
    groups = np.arange(300) // 10
    assert len(make_rows(grouped(groups // 3, groups), options()).val) == 30


def test_samples_without_a_group_are_free():
    assert len(make_rows(grouped(np.arange(100) % 2, [""] * 100), options()).val) == 10


def test_groups_that_are_the_classes_are_refused():
    labels = np.arange(60) % 3
    with pytest.raises(surefoot.InputError, match="holds all of a class"):
        make_rows(grouped(labels, labels), options())


def test_test_rows_of_a_training_group_are_left_out():
    corpus = grouped(np.arange(60) % 3, np.arange(60) // 2)
    test = grouped([0, 1, 2], [7, 70, 700]).train
    corpus = replace(corpus, test=replace(test, inputs=test.inputs + 0.5))
    assert make_rows(corpus, options()).test.ids.tolist() == ["1", "2"]


def test_near_copies_are_left_out_of_test_texts():
    words = np.random.default_rng(0).choice([f"w{n}" for n in range(5000)], (400, 12))
    texts, labels = [" ".join(row) for row in words], np.arange(400) % 2
    test = [f"RE: {text.upper()}." for text in texts[250:300]] + texts[300:]
    planned = surefoot.plan((texts[:300], labels[:300]), test=(test, labels[250:]), model="linear")
    assert planned["data"]["test"] == pytest.approx(100, abs=2)


def test_test_rows_that_equal_training_rows_by_chance_stay():
    random = np.random.default_rng(0)
    x, y = random.integers(3, size=(600, 2)), random.integers(2, size=600)
    assert surefoot.plan((x[:400], y[:400]), test=(x[400:], y[400:]))["data"]["test"] == 200


def test_moving_a_file_to_another_class_leaves_the_split_of_the_others():
    def validation(ids):
        ids = np.sort(ids)
        corpus = read_corpus((blobs(400)[0], [id_[:3] for id_ in ids]), options())
        corpus = replace(corpus, train=replace(corpus.train, ids=ids))
        return set(make_rows(corpus, options()).val.ids)

    ids = [f"{name}/{number:03}.jpg" for name in ("cat", "dog") for number in range(200)]
    assert len(validation(ids) ^ validation([*ids[1:], "dog/moved.jpg"])) <= 4
