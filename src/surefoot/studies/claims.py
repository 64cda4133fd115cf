"""Judging a study's claims from its runs."""

from collections.abc import Callable, Mapping
from typing import Any

from surefoot.studies.inference import Estimate

Difference = Callable[[str, str, str], Estimate | None]
"""Of an arm from another, in a metric."""


def judge(
    claim: Mapping[str, Any], difference: Difference, margins: Mapping[str, float]
) -> dict[str, Any]:
    """It fails if any comparison does, and holds if every check was made and all of them hold."""
    comparisons = sum(len(check["pairs"]) for check in claim["checks"])
    figures = []
    for check in claim["checks"]:
        metric, expect = check["metric"], check["expect"]
        for pair in check["pairs"]:
            estimate = difference(pair["arm"], pair["against"], metric)
            if estimate and pair["beyond"]:
                elsewhere = difference(pair["beyond"][0], pair["beyond"][1], metric)
                estimate = elsewhere and estimate.minus(elsewhere)
            interval = estimate.interval(comparisons) if estimate else None
            outcome = _outcome(expect, interval, margins[metric]) if estimate else "not tested"
            figures.append(
                {
                    **pair,
                    "metric": metric,
                    "expect": expect,
                    "margin": margins[metric],
                    "difference": estimate and estimate.value,
                    "interval": interval and list(interval),
                    "outcome": outcome,
                }
            )
    outcomes = {figure["outcome"] for figure in figures}
    unmade = sum(not check["pairs"] for check in claim["checks"])
    if "fails" in outcomes:
        verdict = "fails"
    elif outcomes <= {"not tested"}:
        verdict = "not tested"
    else:
        verdict = "holds" if outcomes == {"holds"} and not unmade else "unclear"
    return {
        "name": claim["name"],
        "text": claim["text"],
        "verdict": verdict,
        "checks_without_arms": unmade,
        "figures": figures,
    }


def _outcome(expect: str, interval: tuple[float, float] | None, margin: float) -> str:
    """A difference must exclude zero; the lack of one must exclude all beyond the margin."""
    if interval is None:
        return "unclear"
    low, high = interval
    if expect.endswith("lower"):
        low, high = -high, -low
    is_same = -margin <= low and high <= margin
    if expect == "same":
        holds, fails = is_same, low > margin or high < -margin
    elif expect.startswith("not"):
        holds, fails = high <= margin, low > margin
    else:
        holds, fails = low > 0 and not is_same, high <= margin
    return "holds" if holds else "fails" if fails else "unclear"
