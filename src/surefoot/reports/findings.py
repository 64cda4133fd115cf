"""What an audit found, in plain words, for any terminal or page."""

from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.errors import counted

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "ece": "ECE",
    "adaptive_ece": "adaptive ECE",
    "smooth_ece": "smooth ECE",
    "mce": "MCE",
    "ks": "KS",
    "classwise_ece": "class-wise ECE",
    "cece": "CECE",
    "nll": "NLL",
    "brier": "Brier",
}
_OPENINGS = {
    "overconfident": "Overconfident",
    "underconfident": "Underconfident",
    "miscalibrated": "Miscalibrated, in no one direction",
    "too high": "Its probabilities are too high",
    "too low": "Its probabilities are too low",
}
_METHODS = {
    "temperature": "temperature scaling",
    "vector": "vector scaling",
    "platt": "Platt scaling",
    "isotonic": "isotonic regression",
    "noise-aware": "noise-aware scaling",
}
_SMALL_ERROR = 0.01


def verdict_sentences(audit: Audit) -> list[str]:
    """The verdict, an example of it, and how large the error can be. Older runs have none."""
    if audit.verdict is None:
        return []
    view = leading_view(audit)
    low, high = view["intervals"]["ece"]
    sentences = []
    if audit.verdict == NO_EVIDENCE:
        sentences.append(
            f"No evidence of miscalibration. That is not proof of calibration: with "
            f"{counted(audit.n, 'row')}, the true error could be up to {points(high)} points."
        )
    else:
        sentences.append(f"{_OPENINGS[audit.verdict]}: {_example(audit)}.")
    if binary := audit.binary:
        expected = binary["predicted_events"]
        sentences.append(
            f"It expects {expected:,.{0 if expected >= 10 else 1}f} cases of "
            f"{binary['positive']!r}, and there are {binary['observed_events']:,}."
        )
    subject = "Its probabilities miss" if audit.binary else "Its confidence misses"
    sentences.append(
        f"{subject} by {points(view['ece'])} points on average (ECE; 95% interval {points(low)} to "
        f"{points(high)}), where chance alone would give {points(view['ece_floor'])}."
    )
    if audit.verdict != NO_EVIDENCE and high < _small_error(audit):
        sentences.append("That is small: it shows only because there are so many rows.")
    if audit.tolerance:
        sentences.append(_tolerance(audit.tolerance))
    return sentences


def leading_view(audit: Audit) -> dict[str, Any]:
    """The `ece`, `ece_floor` and `intervals` that the verdict is about."""
    return audit.binary or vars(audit)


def method_name(audit: Audit) -> str:
    """Of a recalibrated audit."""
    return recalibrator_name(audit.method, audit.temperature)


def recalibrator_name(method: str | None, temperature: float | None) -> str:
    name = _METHODS.get(method or "", "recalibration")
    return name if temperature is None else f"{name} (T = {temperature:.3g})"


def points(share: float) -> str:
    return f"{share * 100:.{2 if 0 < abs(share) < 0.00995 else 1}f}"


def _small_error(audit: Audit) -> float:
    """A point is no small error where the event itself has a chance of two."""
    if not audit.binary:
        return _SMALL_ERROR
    rate = audit.binary["observed_events"] / audit.n
    return min(_SMALL_ERROR, 0.1 * float(min(rate, 1 - rate)))


def _example(audit: Audit) -> str:
    """From the bin that adds most to the error, in the verdict's direction."""
    if binary := audit.binary:
        bins = [(b["count"], b["predicted"], b["observed"]) for b in binary["reliability"]]
        sign = {"too high": 1, "too low": -1}.get(audit.verdict or "")
    else:
        bins = [(b["count"], b["confidence"], b["accuracy"]) for b in audit.reliability]
        sign = {"overconfident": 1, "underconfident": -1}.get(audit.verdict or "")
    weights = [count * (sign * (p - o) if sign else abs(p - o)) for count, p, o in bins]
    _, said, came_true = bins[weights.index(max(weights))]
    digits = 0 if abs(said - came_true) >= 0.03 else 1 if abs(said - came_true) >= 0.003 else 2
    says, share = _percent(said, digits), _percent(came_true, digits)
    if binary:
        return f"when it gives {binary['positive']!r} {says}, that happens {share} of the time"
    return f"when it says {says} it is right {share} of the time"


def _percent(share: float, digits: int) -> str:
    """Rounded to 0% or 100% only where it is that, or all but."""
    while digits < 3 and 0 < min(share, 1 - share) < 10.0 ** (-2 - digits):
        digits += 1
    return f"{share:.{digits}%}"


def _tolerance(tolerance: dict[str, Any]) -> str:
    limit = f"the tolerance of {tolerance['limit'] * 100:g} points"
    if tolerance["answer"] == "too little data":
        return f"There is too little data to tell whether the error is within {limit}."
    return f"The error is {tolerance['answer']} {limit}."
