"""A scikit-learn classifier inside Surefoot, and Surefoot inside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, train
from own_data import customers, questions
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import surefoot
from surefoot import InputError
from surefoot.sklearn import Classifier

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=5), customers),
        (make_pipeline(StandardScaler(), DecisionTreeClassifier(min_samples_leaf=9)), customers),
        (MultinomialNB(), questions),
        (LinearSVC(), questions),
        (KNeighborsClassifier(), questions),
    ],
)
def test_any_classifier_finds_planted_mistakes(estimator, rows):
    table = pd.DataFrame(rows(400))
    classes = sorted(set(table["label"]))
    table.loc[:19, "label"] = [classes[classes.index(c) - 1] for c in table["label"][:20]]
    scores = surefoot.score(table, model=estimator, progress=False)
    assert np.isin(scores.worst_first()[:30], range(20)).sum() >= 15
    assert not hasattr(estimator, "classes_")


def test_its_settings_are_part_of_a_runs_key_and_of_the_cached_folds():
    given = {"recipe": "curriculum", "epochs": 2, "batch_size": 20}
    keys = [
        train(blobs(), f"run-{place}", cscore_model=LogisticRegression(C=c), **given).key
        for place, c in enumerate((1, 1, 1e-4))
    ]
    assert keys[0] == keys[1] != keys[2]
    strong, weak = (
        surefoot.score(blobs(), model=LogisticRegression(C=c), progress=False) for c in (1, 1e-4)
    )
    assert strong.difficulty.mean() < 0.5 < 1 < weak.difficulty.mean()


def test_it_learns_from_checks():
    x, true = blobs(600)
    given = np.where((true == 0) & (x[:, 1] > 2), 1, true)
    checks = pd.DataFrame({"id": range(100), "label": true[:100], "drawn": "random"})
    checks.to_csv("checks.csv", index=False)
    alone, taught = (
        surefoot.score((x, given), model=LogisticRegression(), checked=file, progress=False)
        for file in (None, "checks.csv")
    )
    unseen = (given != true) & (np.arange(600) >= 100)
    assert alone.suspect[unseen].mean() < 0.3 < 0.5 < taught.suspect[unseen].mean()


def test_what_would_need_a_pickle_or_is_no_classifier_is_refused():
    for call in (train, surefoot.plan):
        with pytest.raises(InputError, match="only be saved as a pickle"):
            call(blobs(), model=LogisticRegression())
    for wrong in (LinearRegression(), LogisticRegression):
        with pytest.raises(InputError, match="is no classifier"):
            surefoot.score(blobs(), model=wrong)


# The checks' data is tiny and often random, which earns cautions.
@pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning")
@parametrize_with_checks([Classifier("linear")])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_frame_picks_the_model_that_can_learn_it():
    table = pd.DataFrame(customers(240))
    x, y = table.drop(columns="label"), table["label"]
    search = GridSearchCV(Classifier(recalibrate="none"), {"model": ["linear", "boosting"]}, cv=2)
    with pytest.warns(surefoot.SurefootWarning, match="no better than always naming"):
        search.fit(x, y)
    assert search.best_params_ == {"model": "boosting"}
    assert (search.predict(x) == y).mean() > 0.95


def test_texts_and_class_shares_go_by_the_users_labels():
    table = pd.DataFrame(questions())
    rare = table["label"][0]
    shares = dict.fromkeys(table["label"], 1.0) | {rare: 0.01}
    plain, stated = (
        Classifier("linear", class_shares=given, recalibrate="none").fit(
            table["text"], table["label"]
        )
        for given in (None, shares)
    )
    assert plain.score(table["text"], table["label"]) > 0.95
    column = list(plain.classes_).index(rare)
    assert stated.predict_proba(["the"])[0, column] < plain.predict_proba(["the"])[0, column] / 20


def test_an_estimator_that_cannot_predict_is_refused_with_its_own_words():
    with pytest.raises(InputError, match=r"KNeighborsClassifier fails.*n_neighbors = 500"):
        surefoot.score(blobs(), model=KNeighborsClassifier(500), progress=False)


@pytest.mark.filterwarnings("ignore:The models do no better", "ignore:There are too few samples")
def test_a_fold_that_leaves_one_class_to_learn_from_is_no_error():
    data = blobs(60)[0], np.arange(60) == 7
    assert surefoot.score(data, model=LogisticRegression(), progress=False).worst_first()[0] == 7


@pytest.mark.parametrize("options", [{"val": blobs()}, {"record_scores": True, "epochs": 1}])
def test_options_that_need_a_run_or_bring_labels_are_refused(options):
    with pytest.raises(InputError, match="has no effect in Classifier"):
        Classifier(options=options).fit(*blobs())


def test_a_missing_text_is_an_empty_one():
    table = pd.DataFrame(questions())
    texts = table["text"].where(table.index > 0)
    fitted = Classifier("linear", recalibrate="none").fit(texts, table["label"])
    np.testing.assert_array_equal(*fitted.predict_proba([None, ""]))


def test_a_frame_of_numbers_acts_as_its_array_and_may_later_lack_some():
    x, y = blobs()
    frame = pd.DataFrame(x).add_prefix("x")
    of_array, of_frame = (Classifier("linear").fit(given, y) for given in (x, frame))
    frame.loc[0, "x1"], x = np.nan, x.copy()
    x[0, 1] = np.median(blobs()[0][:, 1])
    np.testing.assert_allclose(of_frame.predict_proba(frame), of_array.predict_proba(x), atol=1e-6)


def test_random_state_may_be_a_generator():
    x, y = blobs()
    one, other = (Classifier("linear", random_state=np.random.RandomState(3)) for _ in range(2))
    np.testing.assert_array_equal(one.fit(x, y).predict_proba(x), other.fit(x, y).predict_proba(x))


@pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")
def test_a_frame_of_whole_numbers_keeps_its_categories():
    codes = np.arange(600) % 30
    frame = pd.DataFrame({"kind": pd.Categorical(codes), "x": np.arange(600) / 7})
    fitted = Classifier("linear").fit(frame, codes % 2)
    assert fitted.score(frame, codes % 2) == 1
