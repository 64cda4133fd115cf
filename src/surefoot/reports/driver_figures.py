"""The figures of what drives a run's model."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from surefoot.errors import shortened
from surefoot.reports.drivers import IMPORTANCE, MOST_COLUMNS, effect_name
from surefoot.reports.figures import PALETTE, interval_plot, new_figure, styled


@styled()
def driver_figures(drivers: Mapping[str, Any]) -> dict[str, Figure]:
    if not drivers.get("columns"):
        return {}
    figure = interval_plot(IMPORTANCE, {c["column"]: c for c in drivers["columns"][:MOST_COLUMNS]})
    figure.set_figwidth(4.6)
    figure.axes[0].xaxis.set_major_formatter(ScalarFormatter())
    figure.axes[0].set_xlabel("Rise in NLL when it is shuffled")
    return {IMPORTANCE: figure} | {effect_name(own): _effect(own) for own in drivers["effects"]}


def _effect(effect: Mapping[str, Any]) -> Figure:
    figure, values = new_figure(), effect["values"]
    axes, are_levels, lines = figure.subplots(), isinstance(values[0], str), []
    for means, colour in zip(effect["probabilities"].values(), PALETTE, strict=False):
        points = (means, range(len(values)), "o") if are_levels else (values, means, "o-")
        lines += axes.plot(*points, color=colour, ms=4)
    if are_levels:
        axes.set_yticks(range(len(values)), [shortened(own, 22) or "(empty)" for own in values])
        axes.invert_yaxis()
    of_probabilities = axes.xaxis if are_levels else axes.yaxis
    of_probabilities.set_major_formatter(PercentFormatter(1))
    of_probabilities.set_label_text("Mean probability")
    axes.set_title(shortened(effect["column"], 36))
    names = [shortened(name, 20) for name in effect["probabilities"]]
    figure.legend(lines, names, loc="outside lower center", ncols=2)
    return figure
