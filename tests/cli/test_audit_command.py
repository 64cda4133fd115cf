import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import surefoot
from surefoot.files.table_writer import write_table
from surefoot.files.tables import read_table

NAMES = np.array(["<script>alert(1)</script>", "=1+1", "NA"])
RANDOM = np.random.default_rng(0)
LOGITS = 4 * RANDOM.normal(size=(300, 3))
LABELS = (LOGITS / 2 + RANDOM.gumbel(size=LOGITS.shape)).argmax(1)
PROBS = softmax(LOGITS, axis=1)
ECE = pytest.approx(surefoot.metrics.ece(LABELS, logits=LOGITS))
ODDS = LOGITS[:, 0]
EVENTS = (ODDS / 2 + RANDOM.logistic(size=300) > 0).astype(int)


def columns(pattern, values, names=NAMES):
    return {pattern.format(name): column for name, column in zip(names, values.T, strict=True)}


PREDICTED = {
    "id": np.arange(300),
    "prediction": NAMES[PROBS.argmax(1)],
    "confidence": PROBS.max(1),
    **columns("prob_{}", PROBS),
    "label": NAMES[LABELS],
    "abstain": PROBS.max(1) < 0.6,
}


def saved(name, table, rows=slice(None)):
    write_table(Path(name), [{column: values[rows] for column, values in table.items()}])
    return name


@pytest.fixture
def audit(cli):
    def run(*arguments):
        ended = cli("audit", *arguments, "--json")
        assert ended.status == 0, ended.err
        return json.loads(ended.out)

    return run


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
def test_what_predict_writes(audit, suffix):
    found = audit(saved(f"p.{suffix}", PREDICTED))
    assert (found["ece"], found["verdict"], found["assumptions"]) == (ECE, "overconfident", [])
    assert [c["class"] for c in found["per_class"]] == NAMES.tolist()
    assert found["recalibrated"]["ece"] < found["ece"] / 2


def test_what_a_run_keeps(audit):
    np.savez("test.npz", logits=LOGITS, labels=LABELS, ids=np.arange(300), classes=["2", "1", "0"])
    found = audit("test.npz")
    assert (found["ece"], found["per_class"][0]["class"]) == (ECE, "2")


@pytest.mark.parametrize(
    ("table", "flags", "assumed"),
    [
        ({"y_true": LABELS, **columns("logit{}", LOGITS, "012")}, [], "'y_true'"),
        ({"label": LABELS, **columns("P({})", PROBS[:, ::-1], "210")}, [], ""),
        ({"label": LABELS + 1, **columns("{}_prob", PROBS, "123")}, [], ""),
        ({"label": LABELS * 1.0, **columns("{}", PROBS, "012")}, [], "as probabilities"),
        ({"label": NAMES[LABELS], "age": LABELS, **columns("{}", LOGITS)}, [], "as logits"),
        ({"label": LABELS, **columns("prob_{}", PROBS)}, [], "count the classes"),
        (
            {"t": LABELS, **columns("v{}", LOGITS + 99, "012")},
            ["--label-column", "t", "--columns", "v*", "--logits"],
            "",
        ),
        (
            {"label": np.array([*"cab"])[LABELS], **columns("p{}", PROBS, "012")},
            ["--classes", "c,a,b"],
            "",
        ),
        ({"label": LABELS, "pred": PROBS.argmax(1), "confidence": PROBS.max(1)}, [], ""),
        (
            {"label": LABELS, "pred": PROBS.argmax(1), "probability": PROBS.max(1)},
            [],
            "confidence of",
        ),
    ],
)
def test_shapes_of_many_classes(audit, table, flags, assumed):
    found = audit(saved("p.csv", table), *flags, "--recalibrate", "none")
    assert found["ece"] == ECE
    assert assumed in " ".join(found["assumptions"])
    assert (found["nll"] is None) == ("pred" in table)


WORDS = np.array(["ok", "fraud"])


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ({"label": EVENTS, "p": expit(ODDS)}, []),
        ({"label": EVENTS == 1, "score": ODDS}, []),
        ({"label": EVENTS, "y_pred": expit(ODDS)}, ["--probs"]),
        ({"label": EVENTS, "pred": 1 * (ODDS > 0), "prob": expit(ODDS)}, []),
        ({"label": EVENTS, "pred": 1 * (ODDS > 0), "prob": expit(abs(ODDS))}, []),
        ({"label": EVENTS, "pred": ODDS > 0, "confidence": expit(abs(ODDS))}, []),
        ({"label": EVENTS, "p_ok": expit(-ODDS), "p_fraud": expit(ODDS)}, []),
        ({"label": np.array(["no", "yes"])[EVENTS], "logit": ODDS}, ["--classes", "yes,no"]),
        ({"label": WORDS[EVENTS], "prob_fraud": expit(ODDS)}, []),
        ({"label": WORDS[EVENTS], "logit": ODDS}, ["--positive", "fraud"]),
        (
            {"label": WORDS[EVENTS], "p_fraud": expit(ODDS), "p_ok": expit(-ODDS)},
            ["--positive", "fraud"],
        ),
    ],
)
def test_shapes_of_two_classes(audit, table, flags):
    found = audit(saved("p.csv", table), *flags)
    assert found["binary"]["predicted_events"] == pytest.approx(expit(ODDS).sum())
    assert found["binary"]["observed_events"] == EVENTS.sum()
    assert found["recalibrated"]["method"] == "platt"


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("label,score\n1,0.9\n0,0.2\n", [], "--logits or --probs"),
        ("label,0,1\n1,10,90\n0,80,20\n", [], "divide them by 100"),
        ("label,p\n1,90\n0,20\n", [], "divide them by 100"),
        ("label,p\n1,0.9\n2,0.2\n", [], "numbered otherwise, give --positive"),
        ("label,pred,conf\n1,1,0.9\n-100,0,0.8\n", [], "line 3: -100 marks a row to ignore"),
        ("label,pred,conf\n" + "A,a,0.9\nB,b,0.8\n" * 8, [], "none could be right"),
        ("label,pred,conf\n" + "1,1,0.9\n0,0,0.1\n" * 8, [], "--probs (in a file, with --columns)"),
        ("label,p\n1,0.9\n", ["--method", "platt"], "No such option"),
        ("label,p\n1,0.9\n\n0,\n", [], "line 4: column 'p' has no number"),
        ("label,p\n,0.9\n,0.2\n", [], "has no label in 'label'"),
        ("label,p\n1,0.9\n-100,0.2\n", [], "line 3: -100 is not a label"),
        ("label,p_a,p_b\na,0.5,0.5\nb,0.9,0.9\n", [], "line 3: the probabilities sum to 1.8"),
        ("label,p_a,p_b\na,0.5,0.5\nc,0.1,0.9\n", [], "line 3: the label 'c' has no column"),
        ("label,p\ncat,0.9\ndog,0.2\n", [], "--positive"),
        ("label,p\n1,0.9\n0,0.2\n", ["--positive", "2"], "no class"),
        ("a,p\n1,0.9\n", [], "--label-column"),
        ("label,x\n1,0.9\n", [], "--columns"),
        ("label,p\n1,0.9\n", ["--by", "site"], "no column 'site'"),
        ("label,p\n1,0.9\n", ["--bins", "0"], "--bins"),
        ("label,p\n1,0.9\n", ["--tolerance", "2"], "--tolerance"),
        ("label,p\n1,0.9\n", ["--recalibrate", "plat"], "Did you mean 'platt'"),
        ("label,pred,conf\n1,2,0.4\n", ["--recalibrate", "vector"], "platt or isotonic"),
    ],
)
def test_bad_input_gets_its_cause(cli, content, flags, message):
    Path("p.csv").write_text(content)
    ended = cli("audit", "p.csv", *flags)
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err


def test_a_rare_class_is_the_event_and_the_output_says_so(audit):
    table = {"label": WORDS[1 * (ODDS > 4)], "p_fraud": expit(ODDS), "p_ok": expit(-ODDS)}
    found = audit(saved("p.csv", table))
    assert (found["binary"]["positive"], found["verdict"]) == ("fraud", "too high")
    assert "The event is 'fraud'" in found["assumptions"][0]


@pytest.mark.parametrize("flags", [[], ["--classes", "fraud,ok"], ["--classes", "ok,fraud"]])
def test_a_lone_column_stays_the_positive_class_when_recalibrated(cli, flags):
    saved("val.csv", {"label": WORDS[EVENTS], "logit": ODDS})
    saved("new.csv", {"logit": np.array([-8.0, 8.0])})
    fit = ["--fit-on", "val.csv", "--positive", "fraud", "--save", "fit.json", *flags]
    for way in (fit, ["--using", "fit.json"]):
        assert cli("recalibrate", "new.csv", *way, "--out", "o.csv").status == 0
        assert read_table(Path("o.csv")).numbers("prob_fraud") == pytest.approx([0, 1], abs=0.05)


def test_against_pairs_rows_by_id_and_classes_by_name(audit, cli):
    softer = softmax(LOGITS / 2, axis=1)
    other = {
        "label": NAMES[LABELS],
        "id": np.arange(300),
        **columns("prob_{}", softer[:, ::-1], NAMES[::-1]),
    }
    found = audit(
        saved("a.csv", PREDICTED), "--against", saved("b.csv", other, slice(None, None, -1))
    )
    right = surefoot.audit(LABELS, probs=PROBS, against=softer).differences["nll"]
    assert found["differences"]["nll"]["interval"] == pytest.approx(right["interval"])
    assert found["differences"]["nll"]["better"] == "other"
    assert (
        "'0' is not in b.csv"
        in cli("audit", "a.csv", "--against", saved("b.csv", other, slice(1, None))).err
    )
    del other["id"]
    assert (
        "has the label"
        in cli("audit", "a.csv", "--against", saved("b.csv", other, slice(None, None, -1))).err
    )


@pytest.mark.parametrize("method", ["temperature", "vector", "platt", "isotonic"])
def test_a_saved_recalibrator_gives_what_the_audit_promised(audit, cli, method):
    saved("val.csv", dict(reversed(PREDICTED.items())), slice(150))
    saved("test.csv", PREDICTED, slice(150, None))
    saved("new.csv", {k: v for k, v in PREDICTED.items() if k != "label"}, slice(150, None))
    promised = audit("test.csv", "--calibrate-on", "val.csv", "--recalibrate", method)[
        "recalibrated"
    ]
    fit = ["--fit-on", "val.csv", "--method", method, "--save", "fit.json"]
    assert cli("recalibrate", "test.csv", *fit, "--out", "a.npz").status == 0
    assert cli("recalibrate", "new.csv", "--using", "fit.json", "--out", "b.csv").status == 0
    assert audit("a.npz", "--recalibrate", "none")["nll"] == pytest.approx(
        promised["nll"], rel=1e-4
    )
    table = read_table(Path("b.csv"))
    assert (table.text("id")[0], set(table.text("prediction"))) == ("150", set(NAMES))
    assert table.numbers("confidence").mean() == pytest.approx(promised["confidence"], rel=1e-4)
    assert not pd.read_csv("b.csv", keep_default_na=False).prediction.str.startswith("=").any()


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ({"label": WORDS[EVENTS], "p": expit(ODDS)}, ["--positive", "fraud"]),
        ({"label": LABELS, "pred": PROBS.argmax(1), "confidence": PROBS.max(1)}, []),
    ],
)
def test_one_column_is_recalibrated_too(audit, cli, table, flags):
    saved("val.csv", table, slice(150))
    promised = audit(
        saved("test.csv", table, slice(150, None)), "--calibrate-on", "val.csv", *flags
    )
    assert (
        cli("recalibrate", "test.csv", "--fit-on", "val.csv", "--out", "o.csv", *flags).status == 0
    )
    assert audit("o.csv", *flags)["ece"] == pytest.approx(promised["recalibrated"]["ece"])
    assert "overwrite" in cli("recalibrate", "o.csv", "--fit-on", "val.csv", "--out", "o.csv").err


def test_the_report_keeps_names_as_text(cli, open_page):
    ended = cli(
        "audit", saved("p.csv", PREDICTED), "--by", "label", "--out", "o", "--recalibrate", "none"
    )
    assert "=1+1" in ended.out
    page = open_page("o/report.html")
    assert all(name in page.inner_text("main") for name in NAMES)
    assert (page.locator("script").count(), page.locator("svg").count()) == (0, 4)
    assert Path("o/reliability.png").read_bytes().startswith(b"\x89PNG")
    Path("o/audit.json").unlink()
    assert "did not write" in cli("audit", "p.csv", "--out", "o").err


def test_an_empty_bin_has_no_bar():
    from surefoot.reports.reliability import reliability_diagram

    figure = reliability_diagram(surefoot.audit([1, 0, 1], probs=[0.55, 0.95, 0.96]), "")
    for axes in figure.axes:
        assert {round(bar.get_x() * 15) for bar in axes.patches} == {8, 14}


def test_an_audit_imports_nothing_slow(python):
    code = f"""
import sys
from surefoot.cli.app import main
try:
    main(["audit", "{saved("p.csv", PREDICTED)}"])
finally:
    slow = {{"torch", "pandas", "matplotlib", "scipy.special", "scipy.linalg", "sklearn"}}
    print(sorted(slow & set(sys.modules)))
"""
    assert python(code).endswith("[]\n")


def test_real_files(audit, real_data):
    folder = real_data / "predictions"
    found = audit(folder / "imagenet_resnext101.csv", "--bins", 20, "--recalibrate", "none")
    assert (found["ece"], found["mce"]) == pytest.approx((0.0807363, 0.1919471), abs=1e-6)
    assert audit(folder / "cifar10_densenet40.csv")["cece"] == pytest.approx(0.0776458, abs=1e-6)
    val, test = (folder / f"cifar10_resnet50_{split}.npz" for split in ("val", "test"))
    after = audit(test, "--calibrate-on", val)["recalibrated"]
    assert (after["temperature"], after["ece"]) == pytest.approx((1.062584, 0.0097208), abs=2e-6)
