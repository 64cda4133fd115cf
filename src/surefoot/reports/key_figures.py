"""Figures as a report writes them."""

import math

from surefoot.calibration.audit import Audit
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.reports.document import KeyFigure, Tone
from surefoot.reports.findings import is_small
from surefoot.shares import Interval

_SHARES = ("accuracy", "precision", "recall", "sensitivity", "specificity", "ppv", "npv", "flagged")
_DECIMALS = {"observed_expected": 2, "slope": 2, "intercept": 2, "auroc": 3, "average_precision": 3}
_DECIMALS["lift"] = 2


def figure_text(name: str, value: float | None, sign: str = "") -> str:
    """A figure in the form that is usual for its kind, which its key `name` tells."""
    if value is None or math.isinf(value):
        return "–" if value is None else "∞"
    if name.endswith("events"):
        return count_text(value)
    if name.endswith(_SHARES) and name not in _DECIMALS:
        return f"{value:{sign}.{2 if 0 < min(abs(value), abs(1 - value)) < 0.01 else 1}%}"
    form = ".2e" if abs(value) >= 1e6 else f".{_DECIMALS.get(name, 4)}f"
    return f"{value:{sign}z{form}}".replace("-", "−")


def count_text(count: float) -> str:
    """An expected or a weighted count may be a small fraction."""
    return f"{count:.2g}" if count < 10 else f"{count:,.0f}"


def interval_text(name: str, interval: Interval | None, sign: str = "") -> str:
    return " to ".join(figure_text(name, end, sign) for end in interval or ())


def key_figure(
    audit: Audit, key: str, name: str, meaning: str = "", *, event: bool = False
) -> KeyFigure:
    view = (audit.binary or {}) if event else vars(audit)
    interval = interval_text(key, view["intervals"].get(key))
    return KeyFigure(name, figure_text(key, view.get(key)), interval, meaning)


def error_figure(audit: Audit) -> KeyFigure:
    """The ECE that the verdict is about."""
    floor = (audit.binary or vars(audit))["ece_floor"]
    meaning = "" if floor is None else f"chance alone gives {figure_text('ece', floor)}"
    name = "Event ECE" if audit.binary else "ECE"
    return key_figure(audit, "ece", name, meaning, event=bool(audit.binary))


def calibration_figures(audit: Audit) -> list[KeyFigure]:
    if not audit.binary:
        return [
            key_figure(audit, "accuracy", "Accuracy", f"mean confidence {audit.confidence:.1%}"),
            error_figure(audit),
            *([key_figure(audit, "nll", "NLL", "lower is better")] * (audit.nll is not None)),
        ]
    observed, expected = (
        figure_text(key, audit.binary[key]) for key in ("observed_events", "predicted_events")
    )
    if total := (audit.sampling or {}).get("total_weight"):
        shares = (audit.binary[key] / total for key in ("observed_events", "predicted_events"))
        observed, expected = (f"{100 * share:.3g}%" for share in shares)
    counts = f"{observed} observed, {expected} expected"
    return [
        key_figure(audit, "observed_expected", "O/E", counts, event=True),
        key_figure(audit, "slope", "Calibration slope", "1 is ideal", event=True),
        error_figure(audit),
        key_figure(audit, "auroc", "AUROC", "0.5 is chance", event=True),
    ]


def verdict_tone(audit: Audit) -> Tone:
    """No evidence against a model is not evidence for it."""
    return "unsure" if audit.verdict in (None, NO_EVIDENCE) or is_small(audit) else "bad"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
