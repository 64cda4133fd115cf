"""A run's course, round by round. The axis counts rounds done, so it starts at 1."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from surefoot.reports.figures import BLUE, GREEN, GREY, ORANGE, PALETTE, new_figure, styled

History = list[dict[str, Any]]
_MOST_MARKERS = 40
_LINE_STYLES = ("-", "--", ":")


@styled()
def metric_by_round(history: History, metric: str, title: str, kept_round: int | None) -> Figure:
    figure, axes = _by_round(history, title)
    for split, colour, marker in (("validation", BLUE, "o"), ("test", ORANGE, "s")):
        points = [(e["round"] + 1, e[split][metric]) for e in history if e[split]]
        if points:
            shape = marker if len(points) <= _MOST_MARKERS else ""
            axes.plot(*zip(*points, strict=True), color=colour, marker=shape, ms=3.5, label=split)
    if kept_round is not None:
        axes.axvline(kept_round + 1, color=GREY, linestyle=":", label="model kept")
    if metric == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.legend()
    return figure


@styled()
def pool_by_round(history: History, samples: int) -> Figure:
    figure, axes = _by_round(history, "Pool")
    rounds = np.arange(len(history)) + 1
    sizes = np.array([entry["pool"]["size"] for entry in history])
    carried = sizes * [entry["pool"]["overlap"] or 0 for entry in history]
    edges = np.append(rounds - 0.5, rounds[-1] + 0.5)
    axes.stairs(sizes, edges, fill=True, color=GREEN, alpha=0.35, label="new to the pool")
    axes.stairs(carried, edges, fill=True, color=GREEN, label="in the last pool too")
    axes.set(ylim=(0, samples * 1.2), ylabel="Samples")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(loc="upper left", ncols=2)
    return figure


@styled()
def class_shares_by_round(history: History, classes: list[str]) -> Figure:
    figure, axes = _by_round(history, "Class shares of the pool")
    rounds = np.arange(len(history)) + 1
    shares = np.array([entry["pool"]["class_shares"] for entry in history])
    if len(classes) <= 2 * len(PALETTE):
        lines = [
            axes.plot(
                rounds,
                column,
                color=PALETTE[index % len(PALETTE)],
                linestyle=_LINE_STYLES[index // len(PALETTE)],
                marker="." if len(history) == 1 else "",
            )[0]
            for index, column in enumerate(shares.T)
        ]
        names = [name if len(name) <= 16 else name[:15] + "…" for name in classes]
        figure.legend(lines, names, loc="outside right upper", fontsize=8)
    else:
        low, high = shares.min(axis=1), shares.max(axis=1)
        axes.fill_between(rounds, low, high, color=BLUE, alpha=0.3, label="rarest to commonest")
        axes.legend()
    axes.set_ylim(0, shares.max() * 1.15)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _by_round(history: History, title: str) -> tuple[Figure, Axes]:
    figure = new_figure()
    axes = figure.subplots()
    axes.set(title=title, xlabel="Round", xlim=(0.5, len(history) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure, axes
