import json
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, findings, train
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score

from surefoot.reports.run_report import run_report
from surefoot.runs.run import read_run

pytestmark = pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning")


def labelled(names, seed=0):
    x, y = blobs(300, seed=seed)
    return x[:, 1:], np.array(names)[y]


def class_rows(run):
    return next(s.grid.rows for s in run_report(run).sections if s.heading == "Class by class")


def test_a_rare_class_that_is_never_found_is_named(no_report):
    (x, y), (test_x, test_y) = labelled(["a", "b", "c"]), labelled(["a", "b", "c"], seed=1)
    y[:2], y[2:4], test_y[:12] = "r", "s", "r"
    run = train((x, y), test=(test_x, test_y), epochs=5, batch_size=20)
    classes = np.array(run.to_dict()["data"]["classes"])
    guesses = classes[np.load("run/test.npz")["logits"].argmax(axis=1)]
    rows = class_rows(run)
    assert f"{balanced_accuracy_score(test_y, guesses):.1%} of the average" in findings(run)
    assert "finds no sample of 'r'. There is no test sample of 's'" in findings(run)
    assert [row[:3] for row in rows[:2]] == [["r", "12", "0.0%"], ["s", "0", "–"]]
    for name, _, found, right, _ in rows[2:]:
        assert found == f"{recall_score(test_y == name, guesses == name):.1%}"
        assert right == f"{precision_score(test_y == name, guesses == name):.1%}"


def test_two_classes_lead_with_the_event_and_notes_show_options_as_code(open_page):
    names = ["ham", "ham", "spam"]
    Path("labels.csv").write_text("id,label\n0,drop\n")
    run = train(labelled(names), test=labelled(names, seed=1), epochs=5, label_file="labels.csv")
    event = run.test.recalibrated.binary
    low, high = event["intervals"]["ece"]
    page = open_page(run.out / "report.html")
    lead = " ".join(page.locator(".finding").all_inner_texts())
    names, values = (page.locator(f".key-figures {tag}").all_inner_texts() for tag in ("span", "b"))
    spam = run.test.recalibrated.per_class[1]
    assert names == ["AUROC", "Lift, top tenth", "Event ECE", "Agreement", "Recall", "Precision"]
    assert [float(value.strip("%")) for value in values[4:]] == pytest.approx(
        [100 * spam["accuracy"], 100 * spam["precision"]], abs=0.05
    )
    assert "surefoot predict" in page.inner_text("ul.next")
    assert "of the 100 cases of 'spam'" in lead
    assert f"expects {event['predicted_events']:.0f} cases of 'spam', and there are 100" in lead
    assert f"to {high * 100:.1f}), where chance alone would give" in lead and low < high
    assert f"ECE {event['ece']:.3f}" in page.locator("svg").nth(1).text_content()
    assert page.locator(".note code").all_inner_texts() == ["label_file"]
    assert "`" not in page.locator("main").inner_text()


def test_a_run_stored_without_verdicts_or_classes_is_still_summarized(no_report):
    result = train(labelled(["a", "b", "c"]), epochs=1, recalibrate="none").to_dict()
    kept = ("n", "accuracy", "ece", "mce", "ks", "cece", "nll", "brier", "reliability")
    result["validation"] = {key: result["validation"][key] for key in kept}
    Path("run/result.json").write_text(json.dumps(result))
    run = read_run(Path("run"))
    assert f"Its ECE is {result['validation']['ece'] * 100:.1f} points." in findings(run)
    assert not class_rows(run)
