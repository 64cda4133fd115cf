import pytest

from surefoot.reports.labels import label_findings

MODEL = {"value": 0.70, "interval": [0.64, 0.76]}


def findings(right, reach, source=None):
    checked = {"rows": 200, "random": 100, "wrong": 1 - right, "accuracy": MODEL}
    noise = {
        "checked": checked,
        "interval": [1 - right - reach, 1 - right + reach],
        "relabelled": 0,
        "probabilities": "true-class",
        "votes": source and {"votes": 900, "samples": 700, "changed": 0, "annotators": [source]},
    }
    return " ".join(label_findings(noise))


@pytest.mark.parametrize(
    ("right", "is_mentioned", "is_advised"),
    # Reaches of 8 and 6 points allow a gap of 10.
    [(0.65, False, False), (0.72, True, False), (0.79, True, False), (0.81, True, True)],
)
def test_the_source_is_advised_only_when_the_checks_show_its_lead(right, is_mentioned, is_advised):
    said = findings(right, 0.08)
    assert ("more accurate than this model" in said) == is_mentioned
    assert ("keep using the source" in said) == is_advised


def test_a_source_that_was_lucky_on_few_votes_does_not_displace_the_consensus():
    lucky = {"annotator": "a", "votes": 40, "accuracy": 0.97, "interval": [0.6, 1.0]}
    assert "consensus is more accurate than this model: 85% against 70%" in findings(
        0.85, 0.05, lucky
    )
    proven = lucky | {"votes": 650, "interval": [0.9, 1.0]}
    assert "'a', on its 650 votes, is more accurate" in findings(0.85, 0.05, proven)
