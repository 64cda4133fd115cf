"""An audit in words and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.calibration.audit import Audit
from surefoot.calibration.auditor import group_cautions
from surefoot.calibration.result import figure_of
from surefoot.errors import counted
from surefoot.reports.audit_opening import audit_opening
from surefoot.reports.document import Grid, Report, Section
from surefoot.reports.findings import DETAILS, METRIC_NAMES, leading_view, method_name, points
from surefoot.reports.key_figures import count_text, figure_text, interval_text

EVENT_NAMES = {
    "observed_events": "events observed",
    "predicted_events": "events expected",
    "observed_expected": "O/E",
    "intercept": "calibration in the large",
    "slope": "calibration slope",
    "ece": "ECE",
    "auroc": "AUROC",
    "average_precision": "average precision",
    "lift": "lift in the top tenth",
    "brier": "Brier",
    "brier_skill": "Brier skill",
}
THRESHOLD_NAMES = {
    "flagged": "rows flagged",
    "sensitivity": "sensitivity (recall)",
    "specificity": "specificity",
    "ppv": "PPV (precision)",
    "npv": "NPV",
    "net_benefit": "net benefit",
}
COMPARED = METRIC_NAMES | {"binary_ece": "event ECE", "auroc": "AUROC"}
_MOST_CLASSES = 200
_MOST_CONFUSIONS = 10


def audit_report(
    audit: Audit,
    file: Path | str = "Predictions",
    recalibrate_command: str | None = None,
    against: Path | None = None,
    assumptions: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> Report:
    of_groups = group_cautions(audit.groups or {})  # they stand beside the groups
    sections = [Section(cautions=[own for own in cautions if own not in of_groups])]
    sections += [_events(audit) or _top_class(audit), *_groups(audit), *_decisions(audit)]
    sections += _comparison(audit, str(against or "the other model"))
    if audit.binary:
        sections.append(_top_class(audit))
    sections += [abstention_section(audit), _classes(audit), *_confusions(audit)]
    if assumptions:
        sections.append(Section(findings=[f"Assumed: {' '.join(assumptions)}"], in_terminal=True))
    size, sampling = counted(audit.n, "row"), audit.sampling or {}
    if sampling.get("total_weight"):
        size = counted(audit.n, "weighted row")
    if sampling.get("clusters"):
        size += f" in {counted(sampling['clusters'], 'cluster')}"
    title = f"{file}: {size}, {len(audit.per_class):,} classes"
    return Report(title, audit_opening(audit, recalibrate_command), sections)


def event_rows(audit: Audit) -> int:
    """How many rows have the event, whatever they weigh."""
    positive = (audit.binary or {})["positive"]
    return int(next(entry["count"] for entry in audit.per_class if entry["class"] == positive))


def _cell(name: str, view: dict[str, Any]) -> str:
    interval = interval_text(name, view["intervals"].get(name))
    return figure_text(name, view[name]) + (f"\n{interval}" if interval else "")


def _table(
    names: dict[str, str], before: dict[str, Any], after: dict[str, Any] | None
) -> list[list[str]]:
    return [
        [label, figure_text(name, before[name]), interval_text(name, before["intervals"].get(name))]
        + ([figure_text(name, after[name])] if after else [])
        for name, label in names.items()
        if before.get(name) is not None
    ]


def _header(audit: Audit, corner: str) -> list[str]:
    return [corner, "as given", "95% interval", *(["recalibrated"] if audit.recalibrated else [])]


def _events(audit: Audit) -> Section | None:
    if not (binary := audit.binary):
        return None
    note = (
        "A calibrated model has O/E 1, calibration in the large 0 and slope 1. O/E under 1 means "
        "probabilities too high; a slope under 1, too extreme. This Brier score is the event's, "
        "as scikit-learn's is; always giving the base rate has Brier skill 0."
    )
    if curve := binary.get("smooth_curve"):
        mean, most, largest = (points(curve[k]) for k in ("mean_error", "error_90", "max_error"))
        note += (
            f" The smooth curve is off the diagonal by {mean} points on average (ICI), by up to "
            f"{most} for nine rows in ten (E90), and by {largest} at most (Emax)."
        )
    after, names, rows = audit.recalibrated.binary if audit.recalibrated else None, EVENT_NAMES, []
    if (audit.sampling or {}).get("total_weight"):
        names = {k: f"{v}, weighted" if k.endswith("events") else v for k, v in names.items()}
        count = f"{event_rows(audit):,}"
        rows = [["rows with the event", count, "", *[count] * bool(after)]]
    return Section(
        f"The probability of {binary['positive']!r}",
        findings=_recalibration(audit),
        figures=["events", "events-recalibrated"],
        grid=Grid(
            _header(audit, f"probability of {binary['positive']!r}"),
            rows + _table(names, binary, after),
        ),
        note=note,
        in_terminal=True,
    )


def _decisions(audit: Audit) -> Iterator[Section]:
    if not (binary := audit.binary) or "thresholds" not in binary:
        return
    yield Section(
        "Discrimination",
        figures=["roc", "precision-recall"],
        note="How well the probabilities rank events above other rows, whether or not they are "
        "calibrated.",
    )
    chosen = binary["thresholds"]
    note = (
        "A row is flagged if its probability, as given, is at the threshold or above. Net benefit "
        "is true positives a row, less false ones weighted by the threshold's odds. The model is "
        "worth acting on where its curve lies above both others."
    )
    if not chosen:
        note += " For sensitivity, specificity, PPV and NPV, give --threshold."
    yield Section(
        "Acting on it",
        figures=["decision-curve"],
        grid=Grid(
            ["threshold", *(f"{entry['threshold'] * 100:g}%" for entry in chosen)],
            [
                [label, *(_cell(name, entry) for entry in chosen)]
                for name, label in THRESHOLD_NAMES.items()
                if chosen
            ],
        ),
        note=note,
        in_terminal=True,
    )


def _top_class(audit: Audit) -> Section:
    note = (
        "Lower is better, accuracy aside. Noise adds to ECE and KS, so their intervals reach "
        "farther down than up. CECE stays large for a calibrated model, and only compares models."
    )
    if audit.binary:
        note = (
            "These judge the confidence in the likelier class, which can look good while a rare "
            "event's probability is far off. This Brier score sums over both classes, so it is "
            f"twice scikit-learn's. {note}"
        )
    names = METRIC_NAMES | {"cece": "CECE (ideal is not 0)"}
    return Section(
        "The most probable class",
        findings=[] if audit.binary else _recalibration(audit),
        figures=["reliability", "reliability-recalibrated"],
        grid=Grid(
            _header(audit, ""),
            _table(
                names,
                vars(audit),
                vars(audit.recalibrated) if audit.recalibrated else None,
            ),
            details=[names[metric] for metric in DETAILS],
        ),
        note=f"A calibrated model's bars end in the band 19 times in 20. {note}",
        in_terminal=not audit.binary,
    )


def _recalibration(audit: Audit) -> list[str]:
    if not (after := audit.recalibrated):
        return []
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
    return findings


def _comparison(audit: Audit, name: str) -> Iterator[Section]:
    if not (other := audit.against) or not audit.differences:
        return

    names, rows = COMPARED, []
    for metric, found in audit.differences.items():
        both = (figure_text(metric, figure_of(model, metric)) for model in (audit, other))
        gap = (
            figure_text(metric, found["difference"], "+"),
            interval_text(metric, found["interval"], "+"),
        )
        rows.append([names[metric], *both, *gap, found["better"] or "unclear"])
    yield Section(
        "Against the other model",
        findings=[f"Against {name}, on the same rows:"],
        figures=["events-other" if audit.binary else "reliability-other"],
        grid=Grid(
            ["", "this", "other", "difference", "95% interval", "better"],
            rows,
            details=[names[metric] for metric in DETAILS],
        ),
        note="'Unclear' means that the interval holds 0, not that the models are equal.",
        in_terminal=True,
    )


def _groups(audit: Audit) -> Iterator[Section]:
    if not audit.groups:
        return
    counts, names = ["rows"], {"accuracy": "accuracy", "ece": "ECE"}
    if audit.binary:
        counts.append("events")
        names = {"observed_expected": "O/E", "slope": "slope", "auroc": "AUROC", "ece": "ECE"}
    weighted = ""
    if (audit.sampling or {}).get("total_weight"):
        weighted = f" The figures are weighted, but not the counts of {' and '.join(counts)}."
    for index, grouping in enumerate(audit.groupings or (), 1):
        column = grouping["column"] or "group"
        groups = {name or "(empty)": audit.groups[key] for name, key in grouping["groups"].items()}
        note = (
            f"The verdicts allow for testing {counted(len(audit.groups), 'group')} (Holm), so a "
            f"calibrated model has any flagged 1 time in 20. Each interval stands alone.{weighted}"
        )
        yield Section(
            f"By {column}",
            figures=[f"groups-{index}"],
            grid=Grid(
                [
                    column,
                    *counts,
                    *names.values(),
                    "verdict",
                    *["tolerance"] * bool(audit.tolerance),
                ],
                [
                    [
                        name,
                        f"{group.n:,}",
                        *([f"{event_rows(group):,}"] if group.binary else []),
                        *(_cell(key, leading_view(group)) for key in names),
                        group.verdict or "–",
                        *([group.tolerance["answer"]] if group.tolerance else []),
                    ]
                    for name, group in groups.items()
                ],
            ),
            note=" ".join([*group_cautions(groups), note]),
            in_terminal=True,
        )


def abstention_section(audit: Audit) -> Section:
    rows = {
        row["count"]: [
            f"{row['threshold'] * 100:g}%" if row["threshold"] else "never",
            f"{row['coverage']:.1%}",
            figure_text("accuracy", row["accuracy"]),
            interval_text("accuracy", row["interval"]),
        ]
        for row in reversed(audit.risk_coverage)
    }
    return Section(
        "If it abstains when unsure",
        figures=["risk-coverage"],
        grid=Grid(
            ["abstain below", "answered", "accuracy", "95% interval"], list(reversed(rows.values()))
        ),
        note="The thresholds apply to the confidence as given.",
        in_terminal=not audit.binary,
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
        grid=Grid(
            ["class", "rows", "recall", *(METRIC_NAMES.get(key, key) for key in keys[1:])],
            [
                [c["class"], f"{c['count']:,}", *(figure_text(k, c[k]) for k in keys)]
                for c in worst[:_MOST_CLASSES]
            ],
        ),
        note=note,
    )


def _confusions(audit: Audit) -> Iterator[Section]:
    if audit.binary or not audit.confusion_matrix:
        return
    matrix, names = np.array(audit.confusion_matrix), [entry["class"] for entry in audit.per_class]
    wrong = matrix * (1 - np.eye(len(matrix)))
    commonest = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSIONS]
    yield Section(
        "Confusions",
        figures=["confusion-matrix"],
        grid=Grid(
            ["true class", "taken for", "cases", "share of the class"],
            [
                [names[true], names[said], count_text(count), f"{count / matrix[true].sum():.1%}"]
                for true, said in zip(*np.unravel_index(commonest, matrix.shape), strict=True)
                if (count := wrong[true, said])
            ],
        ),
        note="The commonest mistakes. The whole matrix is in tables/confusion-matrix.csv.",
    )
