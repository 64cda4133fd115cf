"""The reliability diagram."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from surefoot.calibration.audit import Audit
from surefoot.reports.figures import BLUE, GREY, VERMILION, new_figure, styled


@styled()
def reliability_diagram(audit: Audit, title: str) -> Figure:
    """Accuracy against confidence, over the number of predictions. An empty bin has no bar."""
    figure = new_figure(4.6, 4.6)
    main, counts = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    low, high, count, confidence, accuracy = (
        [bin_[key] for bin_ in audit.reliability]
        for key in ("low", "high", "count", "confidence", "accuracy")
    )
    width = high[0] - low[0]
    main.bar(low, accuracy, width, align="edge", color=BLUE, edgecolor="white", label="accuracy")
    main.vlines(confidence, accuracy, confidence, color=VERMILION, linewidth=2.5, label="gap")
    main.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="calibrated")
    main.set(xlim=(0, 1), ylim=(0, 1), ylabel="Accuracy", title=f"{title}: ECE {audit.ece:.3f}")
    main.yaxis.set_major_formatter(PercentFormatter(1))
    main.legend(loc="upper left")
    counts.bar(low, count, width, align="edge", color=GREY, edgecolor="white")
    counts.set(xlabel="Confidence", ylabel="Count")
    counts.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
