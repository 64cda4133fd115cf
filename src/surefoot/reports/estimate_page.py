"""An estimate's plots."""

from matplotlib.figure import Figure

from surefoot.reports.estimate_report import SHARES, SOURCES, Record, as_labelled
from surefoot.reports.figures import ORANGE, interval_plot, styled

_MOST_DRAWN = 30


@styled()
def estimate_figures(result: Record) -> dict[str, Figure]:
    by_size = sorted(result["class_shares"].items(), key=lambda own: -own[1]["value"])[:_MOST_DRAWN]
    figures = {SHARES: interval_plot(SHARES, dict(by_size), "estimated")}
    if any(labelled := [result["label_shares"][name] for name, _ in by_size]):
        axes = figures[SHARES].axes[0]
        axes.plot(labelled, range(len(by_size)), "x", color=ORANGE, label=as_labelled(result))
        figures[SHARES].legend(loc="outside lower center", ncols=2)
    if len(result["sources"]) > 1:
        sources = {own["source"]: own["accuracy"] for own in result["sources"]}
        figures[SOURCES] = interval_plot(SOURCES, sources)
    return figures
