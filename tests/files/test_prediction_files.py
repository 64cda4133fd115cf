"""Prediction files as other tools write them."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def audit(cli):
    def run(header, rows, *flags, status=0):
        lines = [header, *(row for row, times in rows for _ in range(times))]
        Path("p.csv").write_text("\n".join(lines), "utf-8")
        ended = cli("audit", "p.csv", "--json", "--recalibrate", "none", *flags)
        assert ended.status == status, ended.err
        return (json.loads(ended.out) if status == 0 else {}) | {"err": ended.err}

    return run


def figures(found):
    return pytest.approx((found["n"], found["accuracy"], found["ece"]), abs=1e-9)


pytestmark = pytest.mark.filterwarnings("always::surefoot.errors.SurefootWarning")


@pytest.mark.parametrize("word", ["NA", "", "NaN", "null", "?", "n/a"])
def test_rows_without_a_label_are_left_out(audit, word):
    rows = [("a,a,.9", 18), ("b,b,.9", 18), ("c,c,.9", 18), ("a,b,.9", 6), (f"{word},a,.9", 10)]
    found = audit("label,prediction,confidence", rows)
    assert figures(found) == (60, 0.9, 0)
    assert "left out: 10 of 70" in found["err"]


def test_a_class_that_the_model_predicts_may_be_called_na(audit):
    rows = [("NA,NA,.9", 9), ("born,NA,.9", 2), ("wed,wed,.9", 9)]
    assert figures(audit("label,prediction,confidence", rows)) == (20, 0.9, 0)


def test_one_class_in_two_spellings(audit):
    rows = [("very  good,very good,.9", 9), ("['bad'],bad,.9", 9), ("so so,bad,.9", 2)]
    assert figures(audit("label,prediction,confidence", rows)) == (20, 0.9, 0)


PYCARET = [("1,1,.25,.75", 3), ("0,1,.25,.75", 1), ("0,0,.75,.25", 3), ("1,0,.75,.25", 1)]


@pytest.mark.parametrize("names", ["target,Label", "y_true,class", "label,class"])
def test_a_column_that_follows_the_scores_is_not_the_truth(audit, names):
    assert figures(audit(f"{names},Score_0,Score_1", PYCARET)) == (8, 0.75, 0)


def test_where_the_truth_is_in_doubt_it_is_asked_for(audit):
    confident = [("1,1,.75", 3), ("0,1,.75", 1), ("0,0,.75", 3), ("1,0,.75", 1)]
    for header, rows in ("survived,Label,p_0,p_1", PYCARET), ("target,Label,Score", confident):
        truth = header.split(",")[0]
        assert f"any of Label, {truth}" in audit(header, rows, status=2)["err"]
        assert figures(audit(header, rows, "--label-column", truth)) == (8, 0.75, 0)


@pytest.mark.parametrize(
    "names", ["prediction_label,prediction_score", "my_pred,probability", "predicted,prediction"]
)
def test_a_score_that_never_falls_below_a_half_is_the_predicted_class_s(audit, names):
    rows = [("1,1,.9", 9), ("0,1,.9", 1), ("0,0,.8", 8), ("1,0,.8", 2)]
    assert figures(audit(f"target,{names}", rows)) == (20, 0.85, 0)


def test_such_a_score_without_a_predicted_class_draws_a_note(audit):
    assert "never falls below" in audit("label,prob", [("1,.9", 20), ("0,.8", 20)])["err"]


@pytest.mark.parametrize("flags", [(), ("--columns", "*_Yes,*_No")])
def test_tidymodels_columns(audit, flags):
    rows = [("Yes,Yes,.25,.75", 3), ("No,Yes,.25,.75", 1), ("No,No,.75,.25", 3)]
    found = audit("truth,.pred_class,.pred_No,.pred_Yes", [*rows, ("Yes,No,.75,.25", 1)], *flags)
    assert figures(found) == (8, 0.75, 0)


@pytest.mark.parametrize("names", [".pred_1,.pred_0", "X1,X0", "rf 1 vote,rf 0 vote"])
@pytest.mark.parametrize("are_named", [False, True])
def test_each_column_goes_by_the_class_in_its_name(audit, names, are_named):
    rows = [("1,.75,.25", 3), ("0,.75,.25", 1), ("0,.25,.75", 3), ("1,.25,.75", 1)]
    found = audit(f"truth,{names}", rows, *["--columns", names] * are_named)
    assert figures(found) == (8, 0.75, 0)


@pytest.mark.parametrize(("right", "wrong"), [("1", "0"), ("TRUE", "FALSE")])
def test_correctness_and_confidence(audit, right, wrong):
    rows = [(f"{right},.9", 9), (f"{wrong},.9", 1), (f"{right},.3", 3), (f"{wrong},.3", 7)]
    assert figures(audit("correct,confidence", rows)) == (20, 0.6, 0)


@pytest.mark.parametrize(("name", "sign"), [("Risk (%)", ""), ("risk_pct", ""), ("Risk %", "%")])
def test_percentages(audit, name, sign):
    rows = [(f"1,80{sign}", 8), (f"0,80{sign}", 2), (f"1,10{sign}", 1), (f"0,10{sign}", 9)]
    assert figures(audit(f"outcome,{name}", rows)) == (20, 0.85, 0)


def test_a_label_that_the_model_lacks_counts_as_wrong_and_is_named(audit):
    rows = [("a,.8,.8,.2,a", 8), ("b,.8,.2,.8,new", 2)]
    found = audit("prediction,confidence,prob_a,prob_b,label", rows)
    assert figures(found) == (10, 0.8, 0)
    assert "no class new" in found["err"] and "lines 10, 11" in found["err"]


@pytest.mark.parametrize(
    "header",
    [
        "label,Probability:Class=1,Probability:Class=0",
        "class,P (class=1),P (class=0)",
        "y,P_y1,P_y0",
        "label,prob_yes,prob_no",
        "obs,prob_positive,prob_negative",
    ],
)
def test_the_events_column_may_come_first(audit, header):
    rows = [("1,.75,.25", 3), ("0,.75,.25", 1), ("0,.25,.75", 3), ("1,.25,.75", 1)]
    assert figures(audit(header, rows)) == (8, 0.75, 0)


@pytest.mark.parametrize("cell", ['"[{}, {}]"', '"[{},{}]"', "[{} {} ]"])
def test_a_list_of_probabilities_in_one_cell(audit, cell):
    high, low = cell.format(0.25, 0.75), cell.format(0.75, 0.25)
    rows = [(f"1,{high}", 3), (f"0,{high}", 1), (f"0,{low}", 3), (f"1,{low}", 1)]
    assert figures(audit("label,probability", rows)) == (8, 0.75, 0)


def calibrated(percents, row):
    """100 rows at each probability of the class 1, which is right that often."""
    return [(row(y, p / 100), p if y else 100 - p) for p in percents for y in (0, 1)]


def test_scores_above_a_half_that_a_threshold_divides_are_the_events(audit):
    rows = calibrated(range(54, 94, 4), lambda y, p: f"{y},{int(p > 0.72)},{p}")
    assert figures(audit("label,prediction,prob", rows)) == (1000, 0.72, 0)


def test_a_lone_score_is_for_the_class_that_is_predicted_where_it_is_high(audit):
    rows = calibrated(range(5, 100, 10), lambda y, p: f"{y},{int(p > 0.5)},{1 - p:.2f}")
    assert figures(audit("label,prediction,prob", rows)) == (1000, 0.75, 0)


def test_a_score_that_does_not_decide_the_prediction_is_doubted(audit):
    def row(y, p):
        return f"{y},{int(p > 0.3)},{p if p > 0.3 else 1 - p}"

    found = audit("label,prediction,prob", calibrated(range(5, 100, 10), row))
    assert "'prob' does not decide 'prediction'" in found["err"]


def test_a_prediction_called_label_may_have_a_threshold_of_its_own(audit):
    rows = calibrated(range(2, 100, 4), lambda y, p: f"{y},{int(p > 0.3)},{1 - p:.2f},{p}")
    found = audit("target,Label,Score_0,Score_1", rows)
    assert (found["n"], found["ece"]) == (2500, pytest.approx(0, abs=1e-9))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_infinite_value_in_another_column_is_passed_over(audit):
    rows = [("1,.75,inf", 3), ("0,.75,1", 1), ("0,.25,2", 3), ("1,.25,1", 1)]
    assert figures(audit("label,prob,other", rows)) == (8, 0.75, 0)


def test_a_label_in_another_letter_case_is_its_columns_class(audit):
    rows = [("sick,.75,.25", 2), ("SICK,.75,.25", 1), ("Well,.75,.25", 1), ("well,0,1", 4)]
    assert figures(audit("label,p_sick,p_well", rows)) == (8, 0.875, 0)


@pytest.mark.parametrize(
    ("column", "event", "other"), [("p", "yes", "no"), ("p_sick", "sick", "well")]
)
def test_a_lone_columns_two_classes_may_come_in_any_letter_case(audit, column, event, other):
    rows = [(f"{event},.75", 1), (f"{event.upper()},.75", 2), (f"{other.title()},.75", 1)]
    assert figures(audit(f"label,{column}", [*rows, (f"{other},0", 4)])) == (8, 0.875, 0)


def test_classes_that_differ_in_case_alone_stay_apart(audit):
    rows = [("us,.75,.25", 3), ("US,.75,.25", 1), ("US,0,1", 4)]
    flags = ("--columns", "p1,p2", "--classes", "us,US")
    assert figures(audit("label,p1,p2", rows, *flags)) == (8, 0.875, 0)
    refused = audit("label,p1,p2", [*rows, ("Us,0,1", 1)], *flags, status=2)
    assert "the label 'Us' has no column" in refused["err"]
