"""The figures of the page's Progress, which are those that `train --checked` reports."""

from dataclasses import asdict
from typing import Any

import numpy as np

from surefoot.arrays import Integers
from surefoot.labels.checks import FEWEST_RANDOM, confusions, estimate_share
from surefoot.labels.targets import NO_LABEL
from surefoot.reports.labels import is_still_gaining
from surefoot.reviewing.findings import Known
from surefoot.runs.calibrating import commonest_confusions

_FEWEST_TO_JUDGE = 200
"""The first 100 checks are random, so the chosen ones show their worth only after those."""
_FEW_WRONG = 0.05


def wrong_labels(known: Known, given: Integers) -> dict[str, Any]:
    """`wrong` is None without enough random checks."""
    has_label = given != NO_LABEL
    checks = known.checks.take(has_label[known.checks.rows])
    is_wrong = checks.answers != given[checks.rows]
    counted = {"changed": int(is_wrong.sum()), "random_labelled": int(checks.random.sum())}
    about: dict[str, Any] = {**counted, "wrong": None, "confusions": []}
    if not checks.can_estimate:
        return about
    population = int(has_label.sum() - has_label[known.dropped].sum())
    counts = confusions(checks, given, len(known.classes))
    return about | {
        "wrong": asdict(estimate_share(checks, is_wrong, population)),
        "confusions": commonest_confusions(counts, known.classes),
    }


def advice(
    wrong: dict[str, Any] | None,
    curve: list[dict[str, Any]] | None,
    left: int,
    unlabelled: float = 0,
) -> dict[str, str]:
    """Whether more checks still pay: the `verdict` in a word, its `title` and its `reason`.

    `unlabelled` is the share of the samples that have no label, for which only checks can speak.
    """
    if not left:
        said = "stop", "Every sample is checked", "What remains is to train with the answers."
    elif wrong is None and not curve:
        said = "early", "Too early to say", f"An estimate needs {FEWEST_RANDOM} random checks."
    elif wrong and wrong["interval"][1] + unlabelled < _FEW_WRONG:
        reason = f"Fewer than {_FEW_WRONG:.0%} are wrong. Browse the suspects for the last few."
        said = "stop", "The labels are mostly right", reason
    elif not curve or curve[-1]["checks"] < _FEWEST_TO_JUDGE:
        reason = (
            "The first checks are random, for a fair estimate. The chosen ones that follow teach "
            f"more, and by {_FEWEST_TO_JUDGE} checks the curve shows how much."
        )
        said = "go", "Keep going", reason
    else:
        half, last = curve[len(curve) // 2], curve[-1]
        reason = (
            f"Over the last {last['checks'] - half['checks']:,} checks, the share of right labels "
            f"went from {half['value']:.0%} to {last['value']:.0%}."
        )
        if is_still_gaining(curve):
            said = "go", "More checks still pay", reason
        else:
            reason += " A small gain could hide in that. More checks still narrow the intervals."
            said = "stop", "The gain has levelled off", reason
    return dict(zip(("verdict", "title", "reason"), said, strict=True))


def with_unsure(known: Known, given: Integers, unsure: int) -> list[float] | None:
    """The share of wrong labels among the random rows, with the unsure all right or all wrong."""
    checks = known.checks.take(known.checks.random & (given[known.checks.rows] != NO_LABEL))
    if not (unsure and checks.can_estimate):
        return None
    wrong = int(np.count_nonzero(checks.answers != given[checks.rows]))
    return [wrong / (len(checks) + unsure), (wrong + unsure) / (len(checks) + unsure)]
