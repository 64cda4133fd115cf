"""The page of `predict --report` and `decide --report`."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from surefoot.decisions.costs import Curve
from surefoot.errors import shortened
from surefoot.reports.decision_report import Result, decision_report
from surefoot.reports.figures import BLUE, GREEN, GREY, ORANGE, new_figure, styled
from surefoot.reports.pages import write_page


def write_decision_page(path: Path, result: Result, curves: Sequence[Curve]) -> None:
    figures = {}
    for curve in curves:
        figures[f"Cost against the threshold. {_rule(curve)}"] = _cost(
            curve, result["costs"]["cost"]
        )
        figures[f"Precision and recall against the threshold. {_rule(curve)}"] = _rates(curve)
    write_page(path, decision_report(result, [*figures]), figures)


def _rule(curve: Curve) -> str:
    if curve.event is None:
        return "Ask a person below this confidence"
    return f"Decide {shortened(curve.event, 24)!r} from this probability"


@styled()
def _cost(curve: Curve, cheapest: float) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    axes.plot(curve.thresholds, curve.cost, color=BLUE, label="this threshold alone")
    axes.axhline(cheapest, color=GREY, linestyle=":", label="the decisions made")
    best = int(curve.cost.argmin())
    label = f"least on these rows: {curve.thresholds[best]:.3g}"
    axes.plot(curve.thresholds[best], curve.cost[best], "o", color=ORANGE, label=label)
    axes.set(title="Cost a row", xlabel=_rule(curve), xlim=(0, 1))
    # Deciding one class for every row can cost so much that it would flatten the rest.
    low = min(0, curve.cost.min(), cheapest)
    high = min(curve.cost.max(), low + 3 * (curve.cost[1:].max() - low))
    axes.set_ylim(low, low + 1.05 * (max(high, cheapest) - low) or 1)
    axes.legend()
    return figure


@styled()
def _rates(curve: Curve) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    glosses = ("", "") if curve.event else (": right, of the answered", ": answered and right")
    axes.plot(curve.thresholds, curve.precision, color=GREEN, label="precision" + glosses[0])
    axes.plot(curve.thresholds, curve.recall, "--", color=ORANGE, label="recall" + glosses[1])
    axes.set(title="Precision and recall", xlabel=_rule(curve), xlim=(0, 1), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
