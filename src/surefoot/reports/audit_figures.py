"""The figures of an audit's report: discrimination, net benefit, groups and confusions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from surefoot.calibration.audit import Audit
from surefoot.calibration.groups import PERIODS
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.reports.figures import BLUE, GREEN, GREY, ORANGE, VERMILION, new_figure, styled
from surefoot.reports.findings import leading_view
from surefoot.reports.key_figures import count_text
from surefoot.reports.reliability import (
    columns,
    event_diagram,
    percent,
    reliability_diagram,
    risk_coverage,
)

STAGES = {"": "As given", "-recalibrated": "Recalibrated", "-other": "The other model"}

_EVENT_PANELS = {"observed_expected": "O/E", "slope": "Calibration slope", "auroc": "AUROC"}
_TOP_CLASS_PANELS = {"accuracy": "Accuracy", "ece": "ECE"}
_IDEAL = {"observed_expected": 1.0, "slope": 1.0, "ece": 0.0}
_MOST_IN_A_FOREST = 40
_MOST_NAMED_CLASSES, _MOST_NUMBERED_CLASSES = 40, 20


def all_figures(audit: Audit) -> dict[str, Figure]:
    """By the names of their files."""
    figures = {}
    for (suffix, title), stage in zip(
        STAGES.items(), (audit, audit.recalibrated, audit.against), strict=True
    ):
        if stage:
            figures[f"reliability{suffix}"] = reliability_diagram(stage, title)
        if stage and stage.binary:
            figures[f"events{suffix}"] = event_diagram(stage, title)
    figures["risk-coverage"] = risk_coverage(audit)
    if audit.binary and "decision_curve" in audit.binary:
        figures["decision-curve"] = decision_curve(audit)
        if audit.binary["roc_curve"]:
            figures |= {"roc": roc(audit), "precision-recall": precision_recall(audit)}
    elif audit.confusion_matrix:
        figures["confusion-matrix"] = confusion_matrix(audit)
    for index, grouping in enumerate(audit.groupings or (), 1):
        draw = trend if grouping["kind"] == PERIODS else forest
        figures[f"groups-{index}"] = draw(audit, grouping)
    return figures


@styled()
def roc(audit: Audit) -> Figure:
    figure, axes = _square()
    for label, colour, binary in _models(audit):
        sensitivity, specificity = columns(binary["roc_curve"], "sensitivity", "specificity")
        axes.plot([0, *(1 - np.array(specificity))], [0, *sensitivity], color=colour, label=label)
    binary = audit.binary or {}
    for entry in binary["thresholds"]:
        _mark(axes, entry["threshold"], 1 - entry["specificity"], entry["sensitivity"])
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="chance")
    axes.set(
        title=f"ROC: AUROC {binary['auroc']:.3f}", xlabel="1 − specificity", ylabel="Sensitivity"
    )
    axes.legend(loc="lower right")
    return figure


@styled()
def precision_recall(audit: Audit) -> Figure:
    figure, axes = _square()
    for label, colour, binary in _models(audit):
        recall, precision = columns(binary["roc_curve"], "sensitivity", "precision")
        axes.step([0, *recall], [precision[0], *precision], color=colour, label=label)
    binary = audit.binary or {}
    for entry in binary["thresholds"]:
        if entry["ppv"] is not None:
            _mark(axes, entry["threshold"], entry["sensitivity"], entry["ppv"])
    axes.axhline(binary["event_rate"], color=GREY, linestyle="--", linewidth=1, label="chance")
    title = f"Precision and recall: AP {binary['average_precision']:.3f}"
    axes.set(title=title, xlabel="Recall", ylabel="Precision")
    axes.legend(loc="upper right" if binary["average_precision"] < 0.6 else "center left")
    return figure


@styled()
def decision_curve(audit: Audit) -> Figure:
    """Up to the threshold beyond which acting gains next to nothing."""
    figure, binary = new_figure(4.6, 4.0), audit.binary or {}
    axes, rate = figure.subplots(), max(binary["event_rate"], 1e-6)
    models = _models(audit)
    if audit.recalibrated and audit.recalibrated.binary:
        models.append(("recalibrated", GREEN, audit.recalibrated.binary))
    useful = [2 * rate, *(entry["threshold"] for entry in binary["thresholds"])]
    for rank, (label, colour, view) in enumerate(models):
        thresholds, benefit = columns(view["decision_curve"], "threshold", "net_benefit")
        axes.plot(thresholds, benefit, color=colour, label=label, zorder=9 - rank)
        useful += [t for t, b in zip(thresholds, benefit, strict=True) if b > 0.03 * rate]
    everyone = columns(binary["decision_curve"], "threshold", "treat_all")
    axes.plot(*everyone, color=GREY, linestyle="--", linewidth=1, label="act on all")
    axes.axhline(0, color="#111827", linewidth=1, label="act on none")
    for entry in binary["thresholds"]:
        _mark(axes, entry["threshold"], entry["threshold"], entry["net_benefit"])
    axes.set(xlim=(0, min(1, 1.15 * max(useful))), ylim=(-0.2 * rate, 1.05 * rate))
    axes.set(title="Decision curve", xlabel="Threshold", ylabel="Net benefit")
    axes.xaxis.set_major_formatter(percent())
    axes.legend(loc="upper right")
    return figure


@styled()
def forest(audit: Audit, grouping: dict[str, Any]) -> Figure:
    """Each group's figures with their intervals, under the whole's. Of many, the most suspect."""
    groups, title = _groups(audit, grouping), f"By {grouping['column'] or 'group'}"
    if len(groups) > _MOST_IN_A_FOREST:
        title += f": the {_MOST_IN_A_FOREST} most suspect of {len(groups):,}"
        groups = sorted(groups, key=lambda pair: pair[1].p_value or 1)[:_MOST_IN_A_FOREST]
    rows, panels = [("all rows", audit), *groups], _panels(audit)
    figure = new_figure(9.4, 1.1 + 0.24 * len(rows))
    for axes, key in zip(figure.subplots(1, len(panels), sharey=True), panels, strict=True):
        at, values, low, high, colours = _estimates([group for _, group in rows], key)
        axes.hlines(at, low, high, colors=colours)
        axes.scatter(values, at, 22, colours, zorder=3)
        if key in _IDEAL:
            axes.axvline(_IDEAL[key], color=GREY, linestyle="--", linewidth=1)
        axes.set(title=panels[key], xlim=_limits(key, values, low, high))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.grid(False, axis="y")
    figure.axes[0].set_yticks(range(len(rows)), [_short(name) for name, _ in rows])
    figure.axes[0].set(ylim=(len(rows) - 0.4, -0.6))
    return _captioned(figure, title, rows)


@styled()
def trend(audit: Audit, grouping: dict[str, Any]) -> Figure:
    groups, panels = _groups(audit, grouping), _panels(audit)
    figure, named = new_figure(9.4, 3.0), range(0, len(groups), 1 + (len(groups) - 1) // 8)
    for axes, key in zip(figure.subplots(1, len(panels)), panels, strict=True):
        at, values, low, high, colours = _estimates([group for _, group in groups], key)
        axes.plot(at, values, color=BLUE, linewidth=1)
        axes.vlines(at, low, high, colors=colours)
        axes.scatter(at, values, 18, colours, zorder=3)
        if key in _IDEAL:
            axes.axhline(_IDEAL[key], color=GREY, linestyle="--", linewidth=1)
        axes.set(title=panels[key], ylim=_limits(key, values, low, high))
        axes.set_xticks(named, [groups[i][0] for i in named], rotation=40, ha="right")
    return _captioned(figure, f"By {grouping['column'] or 'date'}", groups)


@styled()
def confusion_matrix(audit: Audit) -> Figure:
    """Shaded by the share of each true class, on a root scale so that rare mistakes show."""
    matrix, names = np.array(audit.confusion_matrix), [_short(c["class"]) for c in audit.per_class]
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    figure = new_figure(9.4, min(8.5, 2.2 + 0.32 * len(names)))
    axes = figure.subplots()
    aspect = 0.55 if len(names) <= _MOST_NUMBERED_CLASSES else 1.0
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect=aspect)
    if len(names) <= _MOST_NAMED_CLASSES:
        slanted: dict[str, Any] = (
            {"rotation": 40, "ha": "right"} if max(map(len, names)) > 3 else {}
        )
        axes.set_xticks(range(len(names)), names, **slanted)
        axes.set_yticks(range(len(names)), names)
    else:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda place, _: f"{place + 1:g}"))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda place, _: f"{place + 1:g}"))
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for true, said in zip(*np.nonzero(matrix), strict=True):
            colour = "white" if shares[true, said] > 0.4 else "#111827"
            count = count_text(matrix[true, said])
            axes.text(said, true, count, color=colour, ha="center", va="center", fontsize=8)
    axes.set(title="Confusion matrix", xlabel="Predicted class", ylabel="True class")
    axes.grid(False)
    return figure


def _square() -> tuple[Figure, Axes]:
    figure = new_figure(4.6, 4.0)
    axes = figure.subplots()
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(percent())
    return figure, axes


def _models(audit: Audit) -> list[tuple[str, str, dict[str, Any]]]:
    stages = (("as given", BLUE, audit), ("the other model", ORANGE, audit.against))
    return [(name, colour, s.binary) for name, colour, s in stages if s and s.binary]


def _mark(axes: Axes, threshold: float, x: float, y: float) -> None:
    axes.plot(x, y, "o", color="#111827", markersize=4, zorder=10)
    axes.annotate(f"{threshold * 100:g}%", (x, y), (5, 3), textcoords="offset points", fontsize=8)


def _groups(audit: Audit, grouping: dict[str, Any]) -> list[tuple[str, Audit]]:
    groups = audit.groups or {}
    return [(name or "(empty)", groups[key]) for name, key in grouping["groups"].items()]


def _panels(audit: Audit) -> dict[str, str]:
    return _EVENT_PANELS if audit.binary else _TOP_CLASS_PANELS


def _estimates(audits: list[Audit], key: str) -> list[list[Any]]:
    """The positions, values, lower ends, upper ends and colours of those that have this figure."""
    found: list[list[Any]] = [[], [], [], [], []]
    for position, audit in enumerate(audits):
        view = leading_view(audit)
        if (value := view[key]) is not None:
            ends = view["intervals"][key] or (value, value)
            colour = BLUE if audit.verdict in (None, NO_EVIDENCE) else VERMILION
            for column, item in zip(found, (position, value, *ends, colour), strict=True):
                column.append(item)
    return found


def _limits(
    key: str, values: list[float], low: list[float], high: list[float]
) -> tuple[float, float]:
    """A very small group may run off the axis, so that the others can still be read."""
    if not values:
        return 0.0, 1.0
    widths = np.subtract(high, low)
    shown = np.array([values, low, high])[:, widths <= 3 * np.median(widths)]
    marks = np.append(shown, _IDEAL.get(key, []))
    start, stop = float(marks.min()), float(marks.max())
    margin = 0.05 * (stop - start) or 0.05
    return start - margin, stop + margin


def _captioned(figure: Figure, title: str, groups: list[tuple[str, Audit]]) -> Figure:
    is_flagged = any(group.verdict not in (None, NO_EVIDENCE) for _, group in groups)
    caption = f"{title}, with 95% intervals" + ". Orange: miscalibrated" * is_flagged
    figure.supxlabel(caption, fontsize=9, color="#4B5563")
    return figure


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"
