"""An audit in words and tables, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.errors import counted
from surefoot.reports.findings import (
    METRIC_NAMES,
    leading_view,
    method_name,
    points,
    verdict_sentences,
)

_EVENT_NAMES = {
    "ece": "ECE",
    "predicted_events": "events expected",
    "observed_events": "events observed",
    "slope": "calibration slope",
    "intercept": "calibration intercept",
    "auroc": "AUROC",
    "brier_skill": "Brier skill",
}
_MOST_CLASSES = 200


@dataclass(frozen=True)
class Section:
    heading: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    note: str = ""
    in_terminal: bool = True


@dataclass(frozen=True)
class AuditSummary:
    title: str
    findings: list[str]
    sections: list[Section]
    assumptions: Sequence[str]


def summarize(
    audit: Audit,
    name: str,
    *,
    against: str = "",
    by: str | None = None,
    assumptions: Sequence[str] = (),
) -> AuditSummary:
    sections = [_events(audit), _metrics(audit), _recalibration(audit)]
    sections += [
        _comparison(audit, against),
        _groups(audit, by),
        _abstention(audit),
        _classes(audit),
    ]
    title = f"{name}: {counted(audit.n, 'row')}, {len(audit.per_class):,} classes"
    return AuditSummary(title, verdict_sentences(audit), [s for s in sections if s], assumptions)


def _figure(name: str, value: float | None, sign: str = "") -> str:
    if value is None or math.isinf(value):
        return "–" if value is None else "∞"
    if name.endswith("events"):
        return f"{value:,.0f}"
    return (
        f"{value:{sign}.2%}" if name.endswith(("accuracy", "precision")) else f"{value:{sign}.4f}"
    )


def _interval(name: str, interval: list[float] | None, sign: str = "") -> str:
    return " to ".join(_figure(name, end, sign) for end in interval or ())


def _table(
    names: dict[str, str], before: dict[str, Any], after: dict[str, Any] | None
) -> list[list[str]]:
    return [
        [label, _figure(name, before[name]), _interval(name, before["intervals"].get(name))]
        + ([_figure(name, after[name])] if after else [])
        for name, label in names.items()
        if before[name] is not None
    ]


def _header(audit: Audit, corner: str) -> list[str]:
    return [corner, "as given", "95% interval", *(["recalibrated"] if audit.recalibrated else [])]


def _events(audit: Audit) -> Section | None:
    if not (binary := audit.binary):
        return None
    findings = []
    if binary["auroc"] is not None and binary["auroc"] < 0.5:
        findings.append(
            "Events get lower probabilities than other rows (AUROC is under 0.5). Check that the "
            f"probabilities are those of {binary['positive']!r}."
        )
    return Section(
        f"The probability of {binary['positive']!r}",
        _header(audit, f"probability of {binary['positive']!r}"),
        _table(_EVENT_NAMES, binary, audit.recalibrated.binary if audit.recalibrated else None),
        findings,
        "A calibrated model has slope 1 and intercept 0. A slope under 1 means probabilities too "
        "extreme; an intercept under 0, too high. Always giving the base rate has Brier skill 0.",
    )


def _metrics(audit: Audit) -> Section:
    return Section(
        "The most probable class",
        _header(audit, "top class" if audit.binary else ""),
        _table(
            METRIC_NAMES | {"cece": "CECE (ideal is not 0)"},
            vars(audit),
            vars(audit.recalibrated) if audit.recalibrated else None,
        ),
        note="Lower is better, accuracy aside. Noise adds to ECE and KS, so their intervals reach "
        "farther down than up. CECE stays large for a calibrated model, and only compares models.",
    )


def _recalibration(audit: Audit) -> Section | None:
    if not (after := audit.recalibrated):
        return None
    name = method_name(after)
    how = "each row by a fit on other rows" if after.cross_fitted else "fitted on the held-out rows"
    before, now = leading_view(audit), leading_view(after)
    left = "No evidence of miscalibration remains"
    if after.verdict != "no evidence":
        left = f"The verdict is then '{after.verdict}'"
    findings = [
        f"With {name}, {how}, the error goes from {points(before['ece'])} to {points(now['ece'])} "
        f"points, where chance alone would give {points(now['ece_floor'])}. {left}."
    ]
    if after.nll is not None and audit.nll is not None and after.nll >= audit.nll:
        findings.append("NLL does not improve, so there is little to gain this way.")
    return Section("Recalibration", findings=findings)


def _comparison(audit: Audit, name: str) -> Section | None:
    if not (other := audit.against) or not audit.differences:
        return None

    def value(model: Audit, metric: str) -> Any:
        if model.binary and metric in ("binary_ece", "auroc"):
            return model.binary[metric.removeprefix("binary_")]
        return getattr(model, metric)

    names, rows = METRIC_NAMES | {"binary_ece": "event ECE", "auroc": "AUROC"}, []
    for metric, found in audit.differences.items():
        both = (_figure(metric, value(model, metric)) for model in (audit, other))
        gap = _figure(metric, found["difference"], "+"), _interval(metric, found["interval"], "+")
        rows.append([names[metric], *both, *gap, found["better"] or "unclear"])
    return Section(
        "Against the other model",
        ["", "this", "other", "difference", "95% interval", "better"],
        rows,
        [f"Against {name}, on the same rows:"],
        "'Unclear' means that the interval holds 0, not that the models are equal.",
    )


def _groups(audit: Audit, by: str | None) -> Section | None:
    if not audit.groups:
        return None
    rows = []
    for name, group in audit.groups.items():
        view = leading_view(group)
        rows.append(
            [name or "(empty)", f"{group.n:,}", f"{group.accuracy:.1%}", f"{view['ece']:.3f}"]
            + ["{:.3f} to {:.3f}".format(*view["intervals"]["ece"]), group.verdict or ""]
            + ([group.tolerance["answer"]] if group.tolerance else [])
        )
    error = "event ECE" if audit.binary else "ECE"
    return Section(
        f"By {by or 'group'}",
        [by or "group", "rows", "accuracy", error, "95% interval", "verdict"]
        + (["tolerance"] if audit.tolerance else []),
        rows,
        [f"Each of {len(rows):,} groups is tested alone, so 1 in 20 may be flagged by chance."],
    )


def _abstention(audit: Audit) -> Section:
    rows = {
        row["count"]: [
            f"{row['threshold'] * 100:g}%" if row["threshold"] else "never",
            f"{row['coverage']:.1%}",
            _figure("accuracy", row["accuracy"]),
            _interval("accuracy", row["interval"]),
        ]
        for row in reversed(audit.risk_coverage)
    }
    return Section(
        "If it abstains when unsure",
        ["abstain below", "answered", "accuracy", "95% interval"],
        list(reversed(rows.values())),
        note="The thresholds apply to the confidence as given.",
    )


def _classes(audit: Audit) -> Section:
    worst = sorted((c for c in audit.per_class if c["count"]), key=lambda c: -c["ece"])
    keys = ["accuracy", "precision", "ece"] + (
        ["classwise_ece"] if audit.classwise_ece is not None else []
    )
    note = (
        "Largest ECE first. It covers the rows that truly are of the class, so 0 is not its ideal."
    )
    if len(worst) > _MOST_CLASSES:
        note += f" These are {_MOST_CLASSES} of {len(worst):,}; audit.json has all."
    return Section(
        "By class",
        ["class", "rows", *(METRIC_NAMES.get(key, key) for key in keys)],
        [
            [c["class"], f"{c['count']:,}", *(_figure(k, c[k]) for k in keys)]
            for c in worst[:_MOST_CLASSES]
        ],
        note=note,
        in_terminal=False,
    )
