"""An audit's one verdict, over the whole, its groups and the tolerance; and what to do next."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.tolerance import OUTSIDE, UNDECIDED, WITHIN
from surefoot.calibration.verdict import LEVEL, NO_EVIDENCE
from surefoot.errors import listing
from surefoot.reports.document import Opening, Step, Tone
from surefoot.reports.findings import (
    is_small,
    leading_view,
    method_name,
    points,
    tolerance_sentences,
    verdict_sentence,
)
from surefoot.reports.key_figures import calibration_figures, verdict_tone
from surefoot.shares import Z

_TONES: dict[str, Tone] = {WITHIN: "good", UNDECIDED: "unsure", OUTSIDE: "bad"}


def audit_opening(audit: Audit, recalibrate_command: str | None) -> Opening:
    names = _group_names(audit)
    groups = {names[key]: group for key, group in (audit.groups or {}).items()}
    flagged = [
        f"{name} ({group.verdict})"
        for name, group in groups.items()
        if group.verdict not in (None, NO_EVIDENCE)
    ]
    verdict, tone, reasons = verdict_sentence(audit), verdict_tone(audit), []
    if audit.tolerance:
        reasons = tolerance_sentences(audit) + [verdict] * (audit.verdict != NO_EVIDENCE)
        if groups:
            reasons[0] = f"As a whole: {reasons[0]}"
        verdict = _tolerance_verdict(audit.tolerance, names)
        tone = _TONES[audit.tolerance["answer"]]
    elif flagged and audit.verdict == NO_EVIDENCE:
        reasons = ["As a whole there is no evidence of miscalibration."]
        verdict, tone, flagged = f"Miscalibrated for {listing(flagged, 3)}.", "bad", []
    elif is_small(audit):
        reasons = ["The error is small: it shows only because there are so many rows."]
    if flagged:
        reasons.append(f"Miscalibrated groups: {listing(flagged, 4)}.")
    steps = [*_next_steps(audit, groups, recalibrate_command)]
    return Opening(calibration_figures(audit), verdict, tone, reasons, steps)


def _group_names(audit: Audit) -> dict[str, str]:
    return {
        key: f"{grouping['column'] or 'group'} {name or '(empty)'}"
        for grouping in audit.groupings or ()
        for name, key in grouping["groups"].items()
    }


def _tolerance_verdict(tolerance: dict[str, Any], names: dict[str, str]) -> str:
    whole, groups = tolerance.get("whole", tolerance["answer"]), tolerance.get("groups", {})
    outside, undecided = (
        listing((names[key] for key in groups if groups[key] == answer), 3)
        for answer in (OUTSIDE, UNDECIDED)
    )
    if whole == OUTSIDE:
        return f"Outside the tolerance{f', as a whole and for {outside}' if outside else ''}."
    if outside:
        rest = "is within it" if whole == WITHIN else "is not shown to be within it"
        return f"Outside the tolerance for {outside}. The whole {rest}."
    if whole == UNDECIDED:
        return "Not shown to be within the tolerance: there is too little data."
    if undecided:
        return f"Not shown to be within the tolerance for {undecided}. The whole is within it."
    return f"Within the tolerance{', as a whole and in every group' * bool(groups)}."


def _next_steps(audit: Audit, groups: dict[str, Audit], command: str | None) -> Iterator[Step]:
    tolerance, binary = audit.tolerance or {}, audit.binary
    whole = tolerance.get("whole", tolerance.get("answer"))
    if binary and binary["auroc"] is None:
        yield Step(
            f"Check the labels: {'every' if binary['observed_events'] else 'no'} row is "
            f"{binary['positive']!r}. A slope, AUROC and recalibration need both outcomes."
        )
    elif binary and binary["intervals"]["auroc"][1] < 0.5:
        yield Step(
            f"Check that the probabilities are those of {binary['positive']!r}: events get lower "
            "ones than other rows."
        )
    elif audit.verdict != NO_EVIDENCE and whole != WITHIN and (whole or not is_small(audit)):
        yield _recalibration_step(audit, command)
    faulty = {
        name: group
        for name, group in groups.items()
        if group.verdict not in (None, NO_EVIDENCE)
        and (group.tolerance or {}).get("answer") != WITHIN
    }
    if apart := [name for name, g in faulty.items() if whole == WITHIN or _differs(g, audit)]:
        yield Step(
            f"Find out what differs for {listing(apart, 3)}. One recalibrator for all rows may "
            "not mend that."
        )
    if not tolerance:
        yield Step("To learn if the error is small enough, give a limit: `tolerance=0.02`.")
    elif tolerance["answer"] == UNDECIDED:
        where = " in those groups, or merge them" if whole == WITHIN else ""
        yield Step(f"Gather more {'events' if binary else 'rows'}{where}, and audit again.")
    elif tolerance["answer"] == WITHIN:
        yield Step("Use the probabilities as they are, and audit again when the data changes.")
    elif audit.verdict == NO_EVIDENCE and not faulty:
        yield Step("Gather more rows, to see where the error lies.")


def _differs(group: Audit, whole: Audit) -> bool:
    """Whether a group errs in another way than the whole, or by clearly more.

    An event's error may be both too high and too extreme, so there the verdicts' names do not tell.
    """
    lowest = leading_view(group)["intervals"]["ece"][0]
    if whole.verdict == NO_EVIDENCE or lowest > leading_view(whole)["ece"]:
        return True
    if not (group.binary and whole.binary):
        return group.verdict != whole.verdict
    # Bonferroni's allowance, for two figures in each group.
    widening = NormalDist().inv_cdf(1 - LEVEL / (4 * len(whole.groups or {}))) / Z
    for figure in ("observed_expected", "slope"):
        value, overall = group.binary[figure], whole.binary[figure]
        if value is not None and overall is not None:
            low, high = (value + widening * (e - value) for e in group.binary["intervals"][figure])
            if not low <= overall <= high:
                return True
    return False


def _recalibration_step(audit: Audit, command: str | None) -> Step:
    if not (after := audit.recalibrated):
        return Step("To see what recalibration would gain, add `recalibrate=auto`.")
    before, now = leading_view(audit)["ece"], leading_view(after)["ece"]
    if now < before and (audit.nll is None or after.nll is None or after.nll < audit.nll):
        gain = (
            f"Recalibrate: {method_name(after)} takes the error from {points(before)} to "
            f"{points(now)} points."
        )
        if command:
            return Step(f"{gain} New predictions can take this file's place in:", command)
        ways = "add `--out audit/` to the command, or call `surefoot.fit_recalibrator`"
        return Step(f"{gain} To save the recalibrator, {ways}.")
    other = "try `recalibrate=isotonic`, or " * (after.method != "isotonic")
    return Step(f"Recalibration by {method_name(after)} does not mend this: {other}train again.")
