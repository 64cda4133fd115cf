"""HTML pages: one file each, with no script and no request to the network."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from surefoot.files.atomic import write_text


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("surefoot.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(path: Path, template: str, **content: Any) -> None:
    write_text(path, _environment().get_template(template).render(content))
