"""What an audit found, in plain words, for any terminal or page."""

from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.tolerance import UNDECIDED
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.errors import counted

DETAILS = ("mce", "ks", "cece")
"""The metrics that only researchers ask for."""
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
    sentences = [verdict_sentence(audit)]
    if binary := audit.binary:
        expected = binary["predicted_events"]
        sentences.append(
            f"It expects {expected:,.{0 if expected >= 10 else 1}f} cases of "
            f"{binary['positive']!r}, and there are {binary['observed_events']:,.0f}."
        )
    subject = "Its probabilities miss" if audit.binary else "Its confidence misses"
    sentences.append(
        f"{subject} by {points(view['ece'])} points on average (ECE; 95% interval {points(low)} to "
        f"{points(high)}), where chance alone would give {points(view['ece_floor'])}."
    )
    if is_small(audit):
        sentences.append("That is small: it shows only because there are so many rows.")
    return sentences + tolerance_sentences(audit)


def verdict_sentence(audit: Audit) -> str:
    if audit.verdict is None:
        return f"Its ECE is {points(audit.ece)} points."
    if audit.verdict != NO_EVIDENCE:
        return f"{_OPENINGS[audit.verdict]}: {_example(audit)}."
    clusters = (audit.sampling or {}).get("clusters")
    size = (
        f"{counted(clusters, 'independent cluster')} of rows"
        if clusters
        else counted(audit.n, "row")
    )
    return (
        f"No evidence of miscalibration. That is not proof of calibration: with {size}, the true "
        f"error could be up to {points(leading_view(audit)['intervals']['ece'][1])} points."
    )


def is_small(audit: Audit) -> bool:
    """Whether there is an error, but a slight one. For a rare event a point is not slight."""
    if audit.verdict in (None, NO_EVIDENCE):
        return False
    limit = _SMALL_ERROR
    if binary := audit.binary:
        rate = binary.get("event_rate", binary["observed_events"] / audit.n)
        limit = min(limit, 0.1 * min(rate, 1 - rate))
    return bool(leading_view(audit)["intervals"]["ece"][1] < limit)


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


def tolerance_sentences(audit: Audit) -> list[str]:
    """One for each criterion, about the rows as a whole."""
    if not (tolerance := audit.tolerance):
        return []
    sentences = []
    if tolerance["limit"]:
        limit = f"the tolerance of {tolerance['limit'] * 100:g} points"
        sentences.append(_against("ECE", tolerance.get("ece", tolerance["answer"]), limit))
    if (relative := tolerance.get("relative")) and relative["errors_cancel"]:
        rate = "event rate" if relative["of_event"] else "rate of non-events"
        sentences.append(f"ECE is over {relative['limit']:.0%} of the {rate}, which is too much.")
    elif relative:
        most = 1 + relative["limit"]
        subject = "O/E" if relative["of_event"] else "O/E of the non-events"
        if relative["observed_expected"] is not None:
            subject += f" ({relative['observed_expected']:.2f})"
        limit = f"the relative tolerance of {1 / most:.3g} to {most:.3g}"
        sentences.append(_against(subject, relative["answer"], limit))
    return sentences


def _against(subject: str, answer: str, limit: str) -> str:
    if answer == UNDECIDED:
        return f"There is too little data to tell whether {subject} is within {limit}."
    return f"{subject} is {answer} {limit}."
