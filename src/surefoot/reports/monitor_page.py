"""The plots of `surefoot monitor`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from surefoot.errors import shortened
from surefoot.reports.figures import BLUE, GREY, ORANGE, new_figure, styled
from surefoot.reports.monitor_report import (
    MOST_BARS,
    OVER_TIME,
    Result,
    class_changes,
)
from surefoot.shares import share_interval

_MOST_COLUMNS = 4


def monitor_figures(result: Result) -> dict[str, Figure]:
    drifted = [column for column in result["columns"] if column["drifted"]][:_MOST_COLUMNS]
    figures = {f"Column {column['column']}": _histogram(column) for column in drifted}
    figures["Class shares"] = _bars(class_changes(result)[:MOST_BARS], "Class shares", "held out")
    for key, title in OVER_TIME.items():
        if len(result["periods"]) > 1 and result["expected"][key] is not None:
            figures[title] = _by_period(result["periods"], key, title, result["expected"][key])
    return figures


def _histogram(column: Result) -> Figure:
    bars = [(cell["name"], cell["before"], cell["now"]) for cell in column["cells"]]
    bars = [bar for bar in bars if max(bar[1:]) > 0]
    largest = sorted(bars, key=lambda bar: -abs(bar[2] - bar[1]))[:MOST_BARS]
    return _bars([bar for bar in bars if bar in largest], shortened(column["column"], 30), "before")


@styled()
def _bars(shares: Sequence[tuple[str, float, float]], title: str, before: str) -> Figure:
    figure = new_figure(height=1.1 + 0.26 * len(shares))
    axes, places = figure.subplots(), np.arange(len(shares))
    names, then, now = zip(*shares, strict=True)
    axes.barh(places - 0.2, then, 0.4, color=GREY, alpha=0.5, label=before)
    axes.barh(places + 0.2, now, 0.4, color=BLUE, label="batch")
    axes.set_yticks(places, [shortened(name, 26) for name in names])
    axes.set(title=title, ylim=(len(shares) - 0.5, -0.5))
    axes.grid(visible=False, axis="y")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=5)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@styled()
def _by_period(periods: list[Result], key: str, title: str, expected: float) -> Figure:
    figure = new_figure()
    axes, starts = figure.subplots(), np.array([p["start"] for p in periods], "datetime64[D]")
    if key == "accuracy":
        estimates = [period["estimated_accuracy"] for period in periods]
        axes.plot(starts, estimates, color=ORANGE, marker="s", ms=3.5, label="estimated")
    counts = np.array([p["labelled" if key == "accuracy" else "rows"] for p in periods])
    if (is_measured := counts > 0).any():
        shares = np.array([period[key] for period in periods])[is_measured].astype(float)
        ends = [share_interval(s * n, n) for s, n in zip(shares, counts[is_measured], strict=True)]
        axes.vlines(starts[is_measured], *np.transpose(ends), color=BLUE, alpha=0.4)
        axes.plot(starts[is_measured], shares, color=BLUE, marker="o", ms=3.5, label="measured")
    axes.axhline(expected, color=GREY, linestyle=":", label="held out")
    axes.set(title=title)
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3)
    return figure
