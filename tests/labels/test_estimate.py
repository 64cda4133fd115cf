"""The label estimate, on clusters whose labels err in the same way on similar samples."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.gaussian_process.kernels import RBF, DotProduct
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from surefoot.labels.check_sample import CheckSample, learning_curve
from surefoot.labels.checks import Checks
from surefoot.labels.clues import Clues
from surefoot.labels.estimate import LabelEstimate, Sources
from surefoot.labels.label_model import LabelModel
from surefoot.labels.tempering import temperature_for

RANDOM = np.random.default_rng(0)
TRUE = RANDOM.integers(4, size=1500)
X = RANDOM.normal(size=(1500, 8)) + 3.5 * np.eye(4, 8)[TRUE]
GIVEN = np.where((TRUE < 2) & (X[:, 7] > -0.3), TRUE + 2, TRUE)


def clues_for(given):
    logits = cross_val_predict(LogisticRegression(), X, given, method="predict_log_proba")
    return Clues(np.eye(4)[given], logits, (X,))


CLUES = clues_for(GIVEN)


def answered(rows, random=True):
    return Checks(np.asarray(rows), TRUE[rows], np.full(len(rows), random))


def estimate(given, checks, clues, features=(X,)):
    sources = Sources(given, 4, None, checks, Checks.none())
    return LabelEstimate.of(sources, np.log(clues.probs), features)


@pytest.mark.parametrize("features", [(X,), (sparse.csr_array(X),), ()])
def test_a_hundred_checks_mend_a_mistake_that_the_model_believes(features):
    assert (CLUES.probs.argmax(axis=1) == TRUE).mean() < 0.75
    targets = estimate(GIVEN, answered(range(100)), CLUES, features).targets()
    assert (targets.labels == TRUE)[100:].mean() > (0.95 if features else 0.85)
    np.testing.assert_array_equal(targets.soft[:100], np.eye(4)[TRUE[:100]])
    assert targets.checked.tolist() == [True] * 100 + [False] * 1400


def test_the_feature_kernels_are_the_textbooks():
    rows, centred = np.arange(20), X - X.mean(axis=0)
    points = centred[rows] / np.sqrt(centred.var(axis=0).sum())
    *_, (_, aligned), (_, near), _ = CLUES.kernels(rows, rows)
    np.testing.assert_allclose(aligned, DotProduct(0)(points), atol=1e-5)
    np.testing.assert_allclose(near, RBF(0.5**0.5)(points), atol=1e-5)


def test_a_checked_row_is_predicted_as_if_it_were_not():
    model = LabelModel.fit(CLUES, answered(range(200)))
    for row in range(3):
        others = LabelModel.fit(CLUES, answered(np.delete(np.arange(200), row)), model.weights)
        own, unseen = (m.probabilities(np.array([row])) for m in (model, others))
        np.testing.assert_allclose(own, unseen, atol=0.02)
    answers = np.random.default_rng(1).integers(4, size=200)
    guessed = LabelModel.fit(CLUES, Checks(np.arange(200), answers, np.ones(200, bool)))
    assert (guessed.probabilities()[:200].argmax(axis=1) == answers).mean() < 0.35


@pytest.mark.parametrize("count", [1, 30, 600])
def test_checks_that_confirm_right_labels_leave_them(count):
    targets = estimate(TRUE, answered(range(count)), clues_for(TRUE)).targets()
    assert (targets.labels == TRUE).mean() > 0.985


def test_a_list_of_corrections_or_of_suspects_does_not_condemn_the_other_labels():
    given = np.where(np.arange(1500) < 60, (TRUE + 1) % 4, TRUE)
    clues = clues_for(given)
    corrected = estimate(given, answered(range(60), random=False), clues).targets()
    assert (corrected.labels == TRUE).mean() > 0.99
    suspects = answered(np.flatnonzero(clues.probs.argmax(axis=1) != given), random=False)
    assert (estimate(given, suspects, clues).targets().labels == TRUE).mean() > 0.99


def test_confirmations_beside_a_list_of_corrections_make_no_cliff():
    given = np.where(np.arange(1500) < 300, (TRUE + 1) % 4, TRUE)
    clues, right = clues_for(given), []
    for confirmed in (0, 5, 10, 15, 30, 60):
        checks = answered(np.r_[:100, 300 : 300 + confirmed], random=False)
        right.append((estimate(given, checks, clues).targets().labels == TRUE).mean())
    assert min(right) > (given == TRUE).mean() + 100 / 1500 - 0.01
    assert np.diff(right).min() > -0.02


def test_rows_without_a_label_get_a_target():
    given = np.where(np.arange(1500) % 2, GIVEN, -1)
    clues = Clues(np.eye(4)[GIVEN] * (given >= 0)[:, None], np.log(CLUES.probs), (X,))
    targets = estimate(given, answered(range(150)), clues).targets()
    assert (targets.labels == TRUE)[given < 0].mean() > 0.93


def test_the_curve_rises_from_the_given_labels_to_the_label_models_true_accuracy():
    corrections = estimate(GIVEN, answered(range(150)), CLUES)
    sample = CheckSample.of(corrections.checks, np.zeros(1500, int), np.ones(1500, bool))
    first, *_, last = learning_curve(sample, corrections)
    assert (first["checks"], last["checks"]) == (0, 150)
    assert first["value"] == pytest.approx((GIVEN == TRUE)[:150].mean())
    low, high = last["interval"]
    assert low < (corrections.targets().labels == TRUE).mean() < high


def test_checks_calibrate_logits_for_the_true_class():
    """The exact logits of these clusters are 3.5 times their first four features."""
    corrections, logits = estimate(GIVEN, answered(range(300)), CLUES), X[:, :4]
    assert temperature_for(logits, softmax(3.5 * logits, axis=1)) == pytest.approx(1 / 3.5, 1e-3)
    fitted = temperature_for(logits, corrections.true_classes(np.arange(1500), logits))
    assert 0.2 < fitted < 0.45 < 0.8 < temperature_for(logits, np.eye(4)[GIVEN])


def test_labels_claim_as_much_as_is_right_where_mistakes_fall_on_one_twin_class():
    gaps = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        given = random.integers(40, size=3000)
        true = np.where(random.random(3000) < 0.15, given ^ 1, given)
        logits = 6 * np.eye(40)[given] + 3 * np.eye(40)[given ^ 1]
        logits += 0.3 * random.normal(size=logits.shape)
        checks = Checks(np.arange(300), true[:300], np.ones(300, bool))
        found = LabelEstimate.of(Sources(given, 40, None, checks, Checks.none()), logits)
        assert (found.confidences[:300] == 1).all()
        gaps.append((found.confidences - (found.beliefs.argmax(axis=1) == true))[300:].mean())
    assert abs(np.mean(gaps)) < 0.02
