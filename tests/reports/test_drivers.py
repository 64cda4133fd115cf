"""What drives a model, against scikit-learn's answers and planted leaks."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train
from own_data import TOPICS, questions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.inspection import permutation_importance

import surefoot
from surefoot.decisions.costs import thresholds


def churn(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(count, 3)).round(3), columns=["calls", "age", "noise"])
    table["plan"] = random.choice(["basic", "pro", "free"], count)
    odds = 2 * table.calls - table.age + 1.5 * (table.plan == "free") - 2
    return table.assign(label=np.where(random.logistic(size=count) < odds, "yes", "no"))


class Loaded(ClassifierMixin, BaseEstimator):
    def fit(self, run):
        self.model_ = surefoot.load(run)
        self.classes_ = np.array(self.model_.classes)
        return self

    def predict_proba(self, frame):
        return self.model_.predict(frame)


@pytest.mark.parametrize("model", ["blend", "linear"])
def test_importances_and_curves_are_those_of_shuffling_and_setting_the_raw_columns(
    model, no_report
):
    test = churn(1000, 1)
    run = train(churn(390, 0), test=test, model=model)
    drivers, loaded, inputs = (
        run.to_dict()["drivers"],
        Loaded().fit(run),
        test.drop(columns="label"),
    )
    theirs = permutation_importance(
        loaded, inputs, test.label, scoring="neg_log_loss", random_state=0
    )
    ours = {own["column"]: own["value"] for own in drivers["columns"]}
    assert ours == pytest.approx(dict(zip(inputs, theirs.importances_mean, strict=True)), abs=0.03)
    assert [own["column"] for own in drivers["effects"]] == ["calls", "age", "plan"]
    for effect in drivers["effects"]:
        changed = (inputs.assign(**{effect["column"]: value}) for value in effect["values"])
        means = [loaded.predict_proba(own)[:, 1].mean() for own in changed]
        assert effect["probabilities"]["yes"] == pytest.approx(means, abs=0.06)


def test_a_column_that_the_model_only_learnt_by_heart_is_worth_nothing(no_report):
    columns = train(churn(600, 0), model="boosting").to_dict()["drivers"]["columns"]
    assert columns[-1]["column"] == "noise" and columns[-1]["interval"][0] <= 0


def test_a_leak_and_the_events_figures_are_plain_to_see(cli, open_page):
    table = churn(600, 0)
    table["refund"] = (table.label == "yes") + np.random.default_rng(0).normal(0, 0.25, 600)
    table.to_csv("churn.csv", index=False)
    out = cli("train", "churn.csv", "--model", "linear", "--out", "run").out
    assert "'refund'" in out.partition("Next:")[0] and "CECE" not in out
    page = open_page("run/report.html")
    assert page.locator(".key-figures span").all_inner_texts()[:2] == ["AUROC", "Lift, top tenth"]
    assert "CECE" in page.inner_text("main")
    assert page.get_by_label("The prediction by refund").is_visible()


@allowing("Recalibration on")
@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_telling_terms_are_the_topics_own_and_never_rare(model, no_report):
    rows = pd.DataFrame(questions(300))
    rows.loc[:8:3, "text"] += " zebulon"
    terms = train(rows, model=model, val_fraction=0.5).to_dict()["drivers"]["terms"]
    assert all(own[0]["term"] in TOPICS[name] for name, own in terms.items())
    assert "zebulon" not in json.dumps(terms)


def test_lift_is_the_top_tenths_rate_over_the_whole_rate_and_its_interval_holds():
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        risk = random.random(500) ** 3
        happened = random.random(500) < risk
        event = surefoot.audit(happened, probs=risk).binary
        assert event["lift"] == pytest.approx(
            happened[risk.argsort()[-50:]].mean() / happened.mean()
        )
        low, high = event["intervals"]["lift"]
        held.append(low <= 10 * (1 - 0.9**4) <= high)
    assert 0.92 < np.mean(held) < 0.995


def test_cost_thresholds_are_where_the_cheapest_decision_changes():
    found = thresholds(["no", "yes", "ask"], np.array([[0, 10, 1], [20, 0, 1.0]]))
    assert [own["decision"] for own in found] == ["no", "ask", "yes"]
    assert [own["from"] for own in found] == pytest.approx([0, 0.05, 0.9])
