"""The figures of an audit."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from surefoot.calibration.audit import Audit
from surefoot.reports.figures import BLUE, GREY, ORANGE, SKY, VERMILION, new_figure, styled

_BAND = "95% band if calibrated"


@styled()
def reliability_diagram(audit: Audit, title: str) -> Figure:
    """Accuracy against confidence, over the number of predictions. An empty bin has no bar."""
    figure = new_figure(4.6, 4.6)
    main, counts = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    low, high, count, confidence, accuracy = _columns(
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
    main.yaxis.set_major_formatter(_percent())
    main.legend(loc="upper left", frameon=True, framealpha=0.9, edgecolor="none")
    bars = counts.bar(low, count, width, align="edge", color=GREY, edgecolor="white")
    if width > 1 / 21:
        counts.bar_label(bars, [*map(_short, count)], fontsize=6.5)
    counts.set(xlabel="Confidence", ylabel="Rows", ylim=(0, 1.35 * max(count)))
    counts.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    counts.xaxis.set_major_formatter(_percent())
    return figure


@styled()
def event_diagram(audit: Audit, title: str) -> Figure:
    """How often the positive class occurs, against its probability, in bins of equal mass."""
    binary = audit.binary or {}
    count, predicted, observed, bands = _columns(
        binary["reliability"], "count", "predicted", "observed", "band"
    )
    figure = new_figure(4.6, 4.6)
    main = figure.subplots()
    bottom, top = zip(*bands, strict=True)
    end = min(1.0, 1.08 * max(*predicted, *observed, *top, 1e-6))
    if end < 0.5:  # rare events crowd near 0
        for set_scale in (main.set_xscale, main.set_yscale):
            set_scale("function", functions=(lambda x: abs(x) ** 0.5, lambda x: x**2))
        ticks = [float(f"{end * share:.1g}") for share in (0, 0.03, 0.12, 0.3, 0.62)]
        main.set(xticks=ticks, yticks=ticks)
    main.vlines(predicted, bottom, top, color=ORANGE, alpha=0.5, linewidth=6, label=_BAND)
    main.plot([0, end], [0, end], color=GREY, linestyle="--", linewidth=1)
    sizes = " to ".join(f"{size:,}" for size in sorted({min(count), max(count)}))
    main.plot(
        predicted,
        observed,
        "o-",
        color=BLUE,
        markersize=4,
        clip_on=False,
        label=f"bins of {sizes} rows",
    )
    main.set(xlim=(0, end), ylim=(0, end), title=f"{title}: event ECE {binary['ece']:.3f}")
    main.set(xlabel=f"Probability of {binary['positive'][:30]!r}", ylabel="How often it happens")
    for axis in (main.xaxis, main.yaxis):
        axis.set_major_formatter(_percent())
    main.legend(loc="upper left")
    return figure


@styled()
def risk_coverage(audit: Audit) -> Figure:
    """Accuracy against the share of rows answered, as the least confident are left out."""
    figure = new_figure(4.6, 4.6)
    main = figure.subplots()
    coverage, accuracy, intervals = _columns(
        audit.risk_coverage, "coverage", "accuracy", "interval"
    )
    low, high = zip(*intervals, strict=True)
    main.fill_between(coverage, low, high, color=SKY, alpha=0.3, linewidth=0, label="95% interval")
    main.plot(coverage, accuracy, "o-", color=BLUE, markersize=4, label="at each threshold")
    main.set(xlabel="Rows answered", ylabel="Accuracy", title="If it abstains when unsure")
    for axis in (main.xaxis, main.yaxis):
        axis.set_major_formatter(_percent())
    main.legend(loc="lower left")
    return figure


def _columns(rows: list[dict[str, Any]], *keys: str) -> list[list[Any]]:
    return [[row[key] for row in rows] for key in keys]


def _percent() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{round(share * 100, 6):g}%")


def _short(count: int) -> str:
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.{int(count < 10 * size)}f}{unit}"
    return str(count)
