"""The look of every figure. Nothing here touches pyplot or leaves a global setting changed."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup, escape
from matplotlib.figure import Figure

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


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this. It also serves as a decorator."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float = 4.6, height: float = 3.0) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


@styled()
def inline_svg(figure: Figure, description: str) -> Markup:
    """The figure as an element for a page; `description` is for screen readers."""
    stream = io.StringIO()
    unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=unstamped)
    svg = stream.getvalue()
    svg = re.sub(r"<g id=\"[^\"]*\"", "<g", svg[svg.index("<svg") + len("<svg") :])
    return Markup(f'<svg role="img" aria-label="{escape(description)}"{svg}')
