"""An estimate's page, with its plots."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from surefoot.errors import shortened
from surefoot.reports.estimate_report import SHARES, SOURCES, Record, as_labelled, estimate_report
from surefoot.reports.figures import BLUE, ORANGE, new_figure, styled
from surefoot.reports.pages import write_page

_MOST_DRAWN = 30


@styled()
def write_estimate_page(path: Path, result: Record) -> None:
    by_size = sorted(result["class_shares"].items(), key=lambda own: -own[1]["value"])
    figures = {
        SHARES: _intervals(
            SHARES, dict(by_size[:_MOST_DRAWN]), result["label_shares"], as_labelled(result)
        )
    }
    if len(result["sources"]) > 1:
        figures[SOURCES] = _intervals(
            SOURCES, {s["source"]: s["accuracy"] for s in result["sources"]}
        )
    write_page(path, estimate_report(result), figures)


def _intervals(
    title: str,
    shares: Mapping[str, Record],
    labelled: Mapping[str, float] | None = None,
    how: str = "",
) -> Figure:
    figure, places = new_figure(6, 1.3 + 0.26 * len(shares)), range(len(shares))
    axes = figure.subplots()
    low, high = zip(*(share["interval"] for share in shares.values()), strict=True)
    axes.hlines(places, low, high, color=BLUE)
    axes.plot([s["value"] for s in shares.values()], places, "o", color=BLUE, label="estimated")
    if labelled and any(labelled.values()):
        axes.plot([labelled[name] for name in shares], places, "x", color=ORANGE, label=how)
        figure.legend(loc="outside lower center", ncols=2)
    axes.set_yticks(places, [shortened(name, 30) for name in shares])
    axes.set(title=title, ylim=(len(shares) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
