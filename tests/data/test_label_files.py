from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, options, spy_on

import surefoot
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows

NAMES = np.array(["cat", "dog", "fox"])


def pets(n=60, names=NAMES):
    x, y = blobs(n)
    return x, np.array(names)[y]


def corrected(text, corpus=None, **given):
    Path("labels.csv").write_text(text)
    corpus = corpus or read_corpus(pets(), options())
    return make_rows(corpus, options(label_file="labels.csv", **given))


def labels_by_id(data):
    return {
        id_: data.classes[label]
        for samples in (data.train, data.val)
        for id_, label in zip(samples.ids.tolist(), samples.labels, strict=True)
    }


def test_named_rows_change_or_go_and_the_rest_stay():
    data = corrected("label,id,comment\nfox,0,sure\ndog,1,\nDrop,2,blurred\n")
    expected = {str(row): name for row, name in enumerate(pets()[1])} | {"0": "fox"}
    del expected["2"]
    assert labels_by_id(data) == expected
    assert data.ids[data.is_dropped].tolist() == ["2"]
    assert "changed the label of 1 and dropped 1" in data.notes[0]


@pytest.mark.parametrize("given", [{}, {"train_size": 30}])
def test_no_correction_moves_a_sample_between_splits(given):
    before = make_rows(read_corpus(pets(), options()), options(**given))
    redrawn = np.random.default_rng(0).choice(NAMES, 60, p=[0.7, 0.2, 0.1])
    rows = "".join(f"{row},{name}\n" for row, name in enumerate(redrawn))
    after = corrected("id,label\n" + rows, **given)
    for split in ("train", "val"):
        old, new = getattr(before, split), getattr(after, split)
        assert new.rows.tolist() == old.rows.tolist()
        assert NAMES[new.labels].tolist() == redrawn[new.rows].tolist()


def test_train_size_counts_the_samples_that_are_kept():
    data = corrected("id,label\n" + "".join(f"{row},drop\n" for row in range(20)), train_size=30)
    assert len(data.train) == 30 and data.train.rows.min() >= 20


def test_validation_of_its_own_is_told_apart_and_test_is_untouched():
    x, names = pets(9)
    corpus = read_corpus(pets(), options(val=(x + 0.5, names), test=(x - 0.5, names)))
    data = corrected("id,label\nval/0,fox\nval/1,drop\n3,dog\n", corpus)
    assert data.val.labels.tolist() == [2, 2, 0, 1, 2, 0, 1, 2]
    assert data.train.labels[:4].tolist() == [0, 1, 2, 1]
    assert data.test.labels.tolist() == [0, 1, 2] * 3


@pytest.mark.parametrize(
    ("names", "typed", "meant"),
    [
        (["01", "02", "03"], "2", "02"),
        (["1", "2", "3"], "2.0", "2"),
        (["False", "True", "Unknown"], "TRUE", "True"),
        (["=a", "=b", "=c"], "'=b", "=b"),
        (["keep", "drop", "hold"], "drop", "drop"),
        (["a", "e\u0301", "f"], "\u00e9", "e\u0301"),
        (["a", "A", "b"], "A", "A"),
    ],
)
def test_what_a_spreadsheet_rewrites_is_recognized(names, typed, meant):
    corpus = read_corpus(pets(names=names), options())
    ids = np.array([f"{row:03}" for row in range(60)])
    corpus = replace(corpus, train=replace(corpus.train, ids=ids))
    assert labels_by_id(corrected(f"id,label\n6,{typed}\n", corpus))["006"] == meant


def test_a_column_can_mark_the_drops():
    data = corrected("id,label,Drop\n0,cat,x\n1,dog,\n2,,TRUE\n3,cat,0\n")
    assert data.ids[data.is_dropped].tolist() == ["0", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n0,cat\n60,cat\n61,cat\n", "line 3: the id '60' is not.* 1 more.*like 0, 1, 2"),
        ("id,label\n0,dgo\n", "line 2: 'dgo' is not a class.*'dog'"),
        ("id,label\n0,\n", "line 2: the label is empty"),
        ("id,label\n0,cat\n0,dog\n", "line 3: the id '0' comes twice"),
        ("id,lable\n0,cat\n", "no column 'label'"),
        ("id,label,drop\n0,cat,maybe\n", "neither yes nor no"),
        ("id,label,suspect\n0,cat,drop\n", "Write it in the column 'label'"),
        ("id,label\n" + "".join(f"{row},drop\n" for row in range(60)), "drops every training"),
    ],
    ids=range(8),
)
def test_mistakes_are_named(text, message):
    with pytest.raises(surefoot.InputError, match=message):
        corrected(text)


def test_a_file_that_changes_nothing_or_empties_a_class_draws_a_note():
    assert "changes no label" in corrected("id,label,suggested_label\n0,cat,dog\n").notes[0]
    no_foxes = "id,label\n" + "".join(f"{row},dog\n" for row in range(2, 60, 3))
    assert "No training sample is left of fox" in corrected(no_foxes).notes[1]


def test_published_scores_are_checked_against_the_original_labels():
    Path("labels.csv").write_text("id,label\n0,fox\n1,drop\n")
    given = {"recipe": "curriculum", "score": "scores.npz", "label_file": "labels.csv"}
    given["batch_size"] = 10
    original = blobs(60)[1]
    np.savez("scores.npz", scores=np.linspace(0, 1, 60), labels=original)
    assert any("original labels" in note for note in surefoot.plan(pets(), **given)["notes"])
    np.savez("scores.npz", scores=np.linspace(0, 1, 60), labels=np.r_[2, original[1:]])
    with pytest.raises(surefoot.InputError, match="first in row 0"):
        surefoot.plan(pets(), **given)


def test_dropped_rows_never_reach_the_model_and_the_run_says_so(no_report):
    Path("labels.csv").write_text("id,label\n" + "".join(f"{row},drop\n" for row in range(20)))
    with pytest.warns(surefoot.SurefootWarning):
        spied = spy_on(pets(), label_file="labels.csv", epochs=1)
    assert spied.pools[0].min() >= 20
    assert "dropped 20" in spied.run.to_dict()["notes"][0]


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_corrections_are_no_sign_of_moved_rows_in_data_that_is_ordered_by_true_class(order):
    random, true = np.random.default_rng(0), order(np.arange(900) % 3)
    given = np.where(random.random(900) < 0.15, (true + 1) % 3, true)
    frame = pd.DataFrame({"x": random.normal(true), "z": random.normal(size=900), "label": given})
    wrong = np.flatnonzero(given != true)
    planned = surefoot.plan(frame, label_file=pd.DataFrame({"id": wrong, "label": true[wrong]}))
    assert any(f"changed the label of {len(wrong)} " in note for note in planned["notes"])
