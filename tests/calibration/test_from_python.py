"""Recalibrators in Python, and inside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import surefoot
from surefoot import InputError
from surefoot.calibration.recalibrators import METHODS
from surefoot.sklearn import Recalibrated, scorer


def data(classes=2, n=2000):
    return make_classification(
        n, 30, n_informative=4, n_redundant=20, n_classes=classes, random_state=0
    )


@pytest.mark.parametrize("method", METHODS)
def test_fit_apply_save_and_load_agree_with_the_command(model, cli, method):
    labels, logits = model(600, 3, 2.5)
    names = np.array(["dog", "cat", "eel"])
    fitted = surefoot.fit_recalibrator(names[labels], logits=logits, classes=names, method=method)
    mended = fitted.apply(logits=logits)
    assert log_loss(labels, mended) < log_loss(labels, softmax(logits, axis=1)) - 0.1
    fitted.save("fit.json")
    loaded = surefoot.load_recalibrator("fit.json")
    assert loaded.apply(probs=softmax(logits, axis=1)) == pytest.approx(mended, abs=1e-6)
    frame = pd.DataFrame(logits, columns=[f"logit_{name}" for name in names]).iloc[:, [1, 2, 0]]
    assert loaded.apply(logits=frame) == pytest.approx(mended[:, [1, 2, 0]])
    frame.to_csv("new.csv", index=False)
    assert cli("recalibrate", "new.csv", "--using", "fit.json", "--out", "o.csv").status == 0
    assert pd.read_csv("o.csv").prob_cat.to_numpy() == pytest.approx(mended[:, 1])
    with pytest.raises(InputError, match="is for 3 classes"):
        loaded.apply(logits=logits[:, :2])


@pytest.mark.parametrize("classes", [None, ["fraud", "ok"], ["ok", "fraud"]])
def test_a_flat_column_stays_that_of_the_event(rare_events, classes):
    labels, odds = rare_events()
    words, probs = np.array(["ok", "fraud"])[labels], expit(odds + 2)
    fitted = surefoot.fit_recalibrator(words, probs=probs, positive="fraud", classes=classes)
    assert fitted.classes == ("ok", "fraud")
    assert np.abs(fitted.apply(probs=probs) - expit(odds)).mean() < 0.003


def test_recalibrated_is_scikit_learns_sigmoid_calibration():
    x, y = data()
    ours = Recalibrated(LinearSVC()).fit(x, y)
    theirs = CalibratedClassifierCV(LinearSVC(), ensemble=False).fit(x, y)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(x), abs=1e-5)


@pytest.mark.parametrize(("classes", "metric"), [(2, "event_ece"), (3, "ece")])
def test_the_scorers_see_what_recalibration_gains(classes, metric):
    x, y = data(classes, 4000)
    words = np.array(["no", "yes", "maybe"])[y]
    before, after = (
        cross_val_score(estimator, x, words, scoring=scorer(metric), cv=2).mean()
        for estimator in (GaussianNB(), Recalibrated(GaussianNB()))
    )
    assert before < 1.5 * after < 0


@pytest.mark.parametrize(
    ("ours", "theirs"), [("nll", "neg_log_loss"), ("event_brier", "neg_brier_score")]
)
def test_scorers_agree_with_scikit_learns(ours, theirs):
    one, other = (
        cross_val_score(LogisticRegression(), *data(), scoring=s) for s in (scorer(ours), theirs)
    )
    assert one == pytest.approx(other)


def test_a_scorer_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="Did you mean 'ece'"):
        scorer("eec")
    with pytest.raises(InputError, match="no effect"):
        scorer("nll", bins=5)


def test_groups_keep_copies_out_of_each_others_folds():
    random, person = np.random.default_rng(0), np.repeat(np.arange(150), 4)
    order = random.permutation(600)
    x, y = random.normal(size=(150, 5))[person][order], random.integers(2, size=150)[person][order]
    leaky, honest = (
        Recalibrated(KNeighborsClassifier(1)).fit(x, y, groups=g).predict_proba(x + 1).max()
        for g in (None, person[order])
    )
    assert honest < 0.65 < 0.95 < leaky


def test_a_frozen_estimator_is_not_trained_again():
    x, y = data()
    trained = GaussianNB().fit(x[:1000], y[:1000])
    wrapped = Recalibrated(FrozenEstimator(trained), method="isotonic").fit(x[1000:], y[1000:])
    alone = surefoot.fit_recalibrator(
        y[1000:], probs=trained.predict_proba(x[1000:]), method="isotonic"
    )
    assert wrapped.predict_proba(x) == pytest.approx(alone.apply(probs=trained.predict_proba(x)))


def test_weights_that_the_estimator_cannot_take_are_pointed_out():
    x, y = np.arange(40.0)[:, None], np.arange(40) % 2
    with pytest.warns(surefoot.SurefootWarning, match="only the recalibrator"):
        Recalibrated(make_pipeline(GaussianNB()), cv=2).fit(x, y, sample_weight=1 + y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    why = "Weights are relative here, and the folds of repeated rows differ."
    unlike = {
        f"check_sample_weight_equivalence_on_{kind}_data": why for kind in ("dense", "sparse")
    }
    check_estimator(Recalibrated(GaussianNB(), cv=2), expected_failed_checks=unlike)
