"""The look of every figure, and the figures of a run's history.

Nothing here touches pyplot or leaves a global setting changed.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from surefoot.errors import shortened

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, GREY = "#56B4E9", "#CC79A7", "#6B7280"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, "#000000")

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#E5E7EB",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "surefoot",
    # A class called $x$ is text, not a formula.
    "text.parse_math": False,
    "text.usetex": False,
}
History = list[dict[str, Any]]
_MOST_MARKERS = 40
_LINE_STYLES = ("-", "--", ":")


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this. It also serves as a decorator."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class _ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain figure only once pyplot has been used."""
        return figure_file(self, "png", dpi=100)


def new_figure(width: float = 4.6, height: float = 3.0) -> Figure:
    return _ShownFigure(figsize=(width, height), layout="constrained")


@styled()
def inline_svg(figure: Figure, description: str) -> Markup:
    """The figure as an element for a page; `description` is for screen readers."""
    stream = io.StringIO()
    unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=unstamped)
    svg = stream.getvalue()
    svg = re.sub(r"<g id=\"[^\"]*\"", "<g", svg[svg.index("<svg") + len("<svg") :])
    return Markup(f'<svg role="img" aria-label="{escape(description)}"{svg}')


@styled()
def figure_file(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals ask for TrueType fonts
        figure.savefig(stream := io.BytesIO(), format=suffix, dpi=dpi, metadata=undated)
    return stream.getvalue()


@styled()
def interval_plot(title: str, found: Mapping[str, Mapping[str, Any]], label: str = "") -> Figure:
    """A line for each name, with its `value` and its `interval`."""
    figure, places = new_figure(6, 1.3 + 0.26 * len(found)), range(len(found))
    axes = figure.subplots()
    axes.hlines(places, *zip(*(own["interval"] for own in found.values()), strict=True), color=BLUE)
    axes.plot([own["value"] for own in found.values()], places, "o", color=BLUE, label=label)
    axes.set_yticks(places, [shortened(name, 30) for name in found])
    axes.set(title=title, ylim=(len(found) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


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
    if axes.lines:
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
