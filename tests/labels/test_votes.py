"""Simulated crowds whose habits are known, and two real ones."""

import numpy as np
import pandas as pd
import pytest

import surefoot
from surefoot.labels.checks import Checks
from surefoot.labels.votes import Votes, consensus

TRUE = np.arange(900) % 3


def crowd(skills, seed=0):
    random = np.random.default_rng(seed)
    rows, annotators = np.divmod(np.arange(900 * len(skills)), len(skills))
    is_right = random.random(len(rows)) < np.array(skills)[annotators]
    mistaken = (TRUE[rows] + random.integers(1, 3, len(rows))) % 3
    return Votes(rows, annotators, np.where(is_right, TRUE[rows], mistaken))


def test_reliable_annotators_outweigh_a_careless_majority():
    skills = [0.95, 0.9, 0.35, 0.35, 0.35, 0.35]
    votes = crowd(skills)
    majority = np.eye(3)[votes.labels].reshape(900, 6, 3).sum(axis=1).argmax(axis=1)
    found = consensus(votes, 900, 3)
    assert (majority == TRUE).mean() < 0.82 < 0.9 < (found.labels == TRUE).mean()
    np.testing.assert_allclose(found.accuracy, skills, atol=0.07)


def test_predictions_from_the_features_settle_split_votes():
    votes = crowd([0.7, 0.7])
    logits = 1.5 * (1.5 * np.eye(3)[TRUE] + np.random.default_rng(1).normal(size=(900, 3)))
    alone, helped = (consensus(votes, 900, 3, prior).labels == TRUE for prior in (None, logits))
    assert helped.mean() > max(alone.mean(), (logits.argmax(axis=1) == TRUE).mean()) + 0.05


def test_checks_show_which_of_two_annotators_to_believe():
    checks = Checks(np.arange(150), TRUE[:150], np.ones(150, bool))
    found = consensus(crowd([0.95, 0.5]), 900, 3, checks=checks)
    assert (found.labels == TRUE)[150:].mean() > 0.9


def test_the_consensus_errs_as_often_on_checked_rows_as_on_others():
    """Of annotators with ten votes each, whom one answer says much about."""
    is_wrong = []
    for seed in range(10):
        votes = crowd([0.6] * 3, seed)
        people = np.random.default_rng(seed).integers(270, size=len(votes.rows))
        checks = Checks(np.arange(300), TRUE[:300], np.ones(300, bool))
        found = consensus(Votes(votes.rows, people, votes.labels), 900, 3, checks=checks)
        is_wrong.append(found.labels != TRUE)
    checked, others = (rows.mean() for rows in np.hsplit(np.array(is_wrong), [300]))
    assert checked == pytest.approx(others, abs=0.025)


def test_many_votes_a_row_are_not_taken_for_rows_that_moved(real_data):
    folder = real_data / "noisy" / "sentiment"
    planned = surefoot.plan(folder / "train.csv", votes=folder / "votes.csv", model="linear")
    assert planned["data"]["train"] == 4999


@pytest.mark.parametrize(
    ("name", "by_dawid_skene"),
    [("noisy/sentiment", 0.085), ("noisy/music", 0.227), ("machine/banking_llm", 0.214)],
)
def test_real_votes_are_read_about_as_well_as_by_dawid_skene(real_data, name, by_dawid_skene):
    cast, truth = (pd.read_csv(real_data / name / f"{f}.csv") for f in ("votes", "truth"))
    classes = pd.Index(pd.concat([truth.label, cast.label]).unique())
    rows, annotators = pd.Index(truth.id).get_indexer(cast.id), pd.factorize(cast.annotator)[0]
    votes = Votes(rows, annotators, classes.get_indexer(cast.label))
    found = consensus(votes, len(truth), len(classes))
    assert (found.labels != classes.get_indexer(truth.label)).mean() <= by_dawid_skene + 0.005


def test_weak_sources_that_copy_each_other_do_not_overrule_the_majority(tmp_path):
    random = np.random.default_rng(1)
    true = random.integers(2, size=1500)

    def source(skill):
        return np.where(random.random(1500) < skill, true, 1 - true)

    shared = source(0.65)
    cast = [np.where(random.random(1500) < 0.75, shared, source(0.65)) for _ in range(3)]
    cast = np.array([*cast, source(0.75), source(0.75), source(0.75)])
    sources, rows = np.divmod(np.arange(cast.size), 1500)
    votes = pd.DataFrame({"id": rows, "annotator": sources, "label": cast.ravel()})
    votes.to_csv(tmp_path / "votes.csv", index=False)
    data = pd.DataFrame(random.normal(size=(1500, 4)) + 0.6 * true[:, None]).assign(label=cast[0])
    found = surefoot.score(data, votes=tmp_path / "votes.csv", model="linear", progress=False)
    majority = (cast.mean(axis=0) + random.normal(0, 0.01, 1500) > 0.5) == true
    assert (found.suggested_labels.astype(int) == true).mean() >= majority.mean()
