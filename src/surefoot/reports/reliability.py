"""The diagrams of calibration, which the reports of audits, runs and studies share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from surefoot.calibration.audit import Audit
from surefoot.errors import counted
from surefoot.reports.figures import BLUE, GREY, ORANGE, SKY, VERMILION, new_figure, styled

_BAND = "95% band if calibrated"


@styled()
def reliability_diagram(audit: Audit, title: str) -> Figure:
    """Accuracy against confidence, over the number of predictions. An empty bin has no bar."""
    figure = new_figure(4.6, 4.6)
    main, counts = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    low, high, count, confidence, accuracy = columns(
        audit.reliability, "low", "high", "count", "confidence", "accuracy"
    )
    width = high[0] - low[0]
    main.bar(low, accuracy, width, align="edge", color=SKY, edgecolor="white", label="accuracy")
    if "band" in audit.reliability[0]:
        bottom, top = zip(*(bin_["band"] for bin_ in audit.reliability), strict=True)
        heights = [b - a for a, b in zip(bottom, top, strict=True)]
        main.bar(low, heights, width, bottom, align="edge", color=ORANGE, alpha=0.4, label=_BAND)
    main.vlines(confidence, accuracy, confidence, color=VERMILION, linewidth=2, label="gap")
    main.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    main.set(xlim=(0, 1), ylim=(0, 1), ylabel="Accuracy", title=f"{title}: ECE {audit.ece:.3f}")
    main.yaxis.set_major_formatter(percent())
    # Inside the axes it would cover the bars of an underconfident model.
    figure.legend(loc="outside lower center", ncols=3, fontsize=8.5)
    bars = counts.bar(low, count, width, align="edge", color=GREY, edgecolor="white")
    if width > 1 / 21:
        counts.bar_label(bars, [*map(_short, count)], fontsize=6.5)
    counts.set(xlabel="Confidence", ylabel="Rows", ylim=(0, 1.35 * max(count)))
    counts.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    counts.xaxis.set_major_formatter(percent())
    return figure


@styled()
def event_diagram(audit: Audit, title: str) -> Figure:
    """How often the positive class occurs, against its probability, in bins of equal mass.

    A detailed audit adds the smooth curve, and a histogram of the probabilities below.
    """
    binary = audit.binary or {}
    predicted, observed, bands = columns(binary["reliability"], "predicted", "observed", "band")
    curve, histogram = binary.get("smooth_curve"), binary.get("histogram")
    figure = new_figure(4.6, 4.6)
    if histogram:
        main, lowest = figure.subplots(2, sharex=True, height_ratios=(5, 1))
    else:
        main = lowest = figure.subplots()
    bottom, top = zip(*bands, strict=True)
    reached = (*curve["predicted"], *curve["observed"]) if curve else top
    end = min(1.0, 1.08 * max(*predicted, *observed, *reached, 1e-6))
    is_crowded = sum(predicted) / len(predicted) < end / 5  # as rare events are, near 0
    if is_crowded:
        for set_scale in (main.set_xscale, main.set_yscale):
            set_scale("function", functions=(lambda x: abs(x) ** 0.5, lambda x: x**2))
        ticks = [0.0]
        for tick in (float(f"{digit}e{power}") for power in range(-9, 1) for digit in (1, 2, 5)):
            if tick <= end and tick**0.5 - ticks[-1] ** 0.5 > 0.12 * end**0.5:
                ticks.append(tick)
        main.set(xticks=ticks, yticks=ticks)
    main.plot([0, end], [0, end], color=GREY, linestyle="--", linewidth=1, label="calibrated")
    if curve:
        band = curve["predicted"], curve["low"], curve["high"]
        main.plot(curve["predicted"], curve["observed"], color=BLUE, label="smooth curve")
        main.fill_between(*band, color=SKY, alpha=0.35, linewidth=0, label="95% band")
    else:
        main.vlines(predicted, bottom, top, color=ORANGE, alpha=0.5, linewidth=6, label=_BAND)
    label = counted(len(predicted), "bin") + " of equal size" * (len(predicted) > 1)
    style, colour = ("o", "#111827") if curve else ("o-", BLUE)
    main.plot(predicted, observed, style, color=colour, ms=3.5, clip_on=False, label=label)
    if histogram:
        _mirrored_histogram(lowest, histogram, by_root=is_crowded)
    main.set(xlim=(0, end), ylim=(0, end), title=f"{title}: event ECE {binary['ece']:.3f}")
    main.set(ylabel="How often it happens")
    scale = " (square-root scales)" * is_crowded
    lowest.set(xlabel=f"Probability of {binary['positive'][:30]!r}{scale}")
    for axis in (lowest.xaxis, main.yaxis):
        axis.set_major_formatter(percent())
    main.legend(loc="upper left" if sum(observed) < 1.5 * sum(predicted) else "lower right")
    return figure


def _mirrored_histogram(axes: Axes, bars: list[dict[str, float]], *, by_root: bool) -> None:
    """Events above the line and the other rows below it, each to its own scale."""
    edges = np.array([bars[0]["low"], *(bar["high"] for bar in bars)])
    widths = np.diff(np.sqrt(edges) if by_root else edges)
    for key, side, colour in (("events", 1, VERMILION), ("others", -1, GREY)):
        density = np.array([bar[key] for bar in bars]) / widths
        axes.stairs(side * density / (density.max() or 1), edges, fill=True, color=colour)
    axes.set(ylim=(-1.05, 1.05))
    axes.set_yticks([0.5, -0.5], ["events", "others"])
    axes.tick_params(axis="y", length=0)
    axes.grid(False)


@styled()
def risk_coverage(audit: Audit) -> Figure:
    """Accuracy against the share of rows answered, as the least confident are left out."""
    figure = new_figure(4.6, 4.6)
    main = figure.subplots()
    coverage, accuracy, intervals = columns(audit.risk_coverage, "coverage", "accuracy", "interval")
    low, high = zip(*intervals, strict=True)
    main.fill_between(coverage, low, high, color=SKY, alpha=0.3, linewidth=0, label="95% interval")
    main.plot(coverage, accuracy, "o-", color=BLUE, markersize=4, label="at each threshold")
    main.set(xlabel="Rows answered", ylabel="Accuracy", title="If it abstains when unsure")
    for axis in (main.xaxis, main.yaxis):
        axis.set_major_formatter(percent())
    main.legend(loc="lower left")
    return figure


def columns(rows: list[dict[str, Any]], *keys: str) -> list[list[Any]]:
    return [[row[key] for row in rows] for key in keys]


def percent() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{round(share * 100, 6):g}%")


def _short(count: int) -> str:
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.{int(count < 10 * size)}f}{unit}"
    return str(count)
