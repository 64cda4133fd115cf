"""A report as an HTML page: one file, with no script and no request to the network."""

import functools
from collections.abc import Mapping
from pathlib import Path

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from surefoot.files.atomic import write_text
from surefoot.reports.document import Report
from surefoot.reports.figures import inline_svg

_WIDEST_BESIDE_ANOTHER = 6
"""In inches."""


def write_page(path: Path, report: Report, figures: Mapping[str, Figure] | None = None) -> None:
    write_text(path, as_html(report, figures))


def as_html(
    report: Report, figures: Mapping[str, Figure] | None, *, in_notebook: bool = False
) -> str:
    """The figures' names are their descriptions for screen readers."""
    figures, drawn = figures or {}, dict[str, Markup]()
    for name, figure in figures.items():
        drawn[name] = inline_svg(figure, name.replace("-", " "))
        figure.set_layout_engine(None)  # it is laid out now, which is most of saving it again
    wide = {name for name, own in figures.items() if own.get_figwidth() > _WIDEST_BESIDE_ANOTHER}
    return _template().render(report=report, drawn=drawn, wide=wide, in_notebook=in_notebook)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("surefoot.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
