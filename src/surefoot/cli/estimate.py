from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.console import print_json, say
from surefoot.cli.flags import Json, given, with_options
from surefoot.cli.printing import print_report
from surefoot.errors import shown
from surefoot.paths import user_path
from surefoot.recipe.resolve import REVIEW_OPTIONS

_DATA = "As for review; or a table of labels, votes or probabilities without the samples."
_BY = "Also estimate for each group of this column, and their differences. Repeatable."
_TARGET = "Mark the rows to check, so that the finished labels are right at this rate."
_OUT = "The folder for the page, the JSON and the mended labels."


@with_options(REVIEW_OPTIONS)
def estimate(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    checked: Annotated[Path, typer.Option(metavar="FILE", help="The checks.")],
    by: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help=_BY)] = None,
    target_accuracy: Annotated[float | None, typer.Option(metavar="A", help=_TARGET)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help=_OUT)] = Path("estimate"),
    json: Json = False,
    **options: Any,
) -> None:
    """Estimate the true classes' shares and each source's accuracy, from a few checks.

    It trains no final model. surefoot review --aim estimate draws the checks.
    """
    import surefoot
    from surefoot.reports.estimate_report import estimate_report
    from surefoot.runs import layout

    out = user_path(out)
    asked: dict[str, Any] = {"by": by or (), "target_accuracy": target_accuracy, "out": out}
    result = surefoot.estimate(data, checked=checked, **asked | given(options)).to_dict()
    if json:
        print_json({"out": str(out), **result})
    else:
        print_report(estimate_report(result), out / layout.REPORT)
        say(f"Labels: {shown(out / layout.LABELS)}", wrap=False)
