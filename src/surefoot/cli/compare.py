from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.audit import GATE_NOT_PASSED
from surefoot.cli.console import complain, print_json
from surefoot.cli.flags import Encoding, ImageRoot, Json
from surefoot.cli.monitor import GROUPS_HELP
from surefoot.cli.printing import print_report

_DATA = "Samples in any form that predict reads. Rows that trained either run are left out."
_CHECKED = "The check.csv of an earlier comparison, with label filled in from the top down."
_OUT = "The folder for the page, the JSON, the changed rows, and those worth checking."
_GATE = "Exit with status 3 unless the new run is shown to be no worse."
_MARGIN = "A loss of accuracy up to this counts as no worse."
_TARGET = "Count the rows answered under this promise. Default: 0.95, 0.9 or 0.8, as both allow."


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The folder of the run in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="That of the run to replace it.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    checked: Annotated[Path | None, typer.Option(metavar="FILE", help=_CHECKED)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help=_OUT)] = Path("compare"),
    gate: Annotated[bool, typer.Option("--gate", help=_GATE)] = False,
    margin: Annotated[float, typer.Option(metavar="SHARE", help=_MARGIN)] = 0.01,
    target_accuracy: Annotated[float | None, typer.Option(metavar="A", help=_TARGET)] = None,
    group_column: Annotated[str | None, typer.Option(metavar="NAME", help=GROUPS_HELP)] = None,
    encoding: Encoding = None,
    image_root: ImageRoot = None,
    json: Json = False,
) -> None:
    """Tell whether a new run is better than an old one, and list the answers that changed."""
    import surefoot
    from surefoot.reports.comparison_report import comparison_report
    from surefoot.runs.layout import REPORT

    found = surefoot.compare(
        old,
        new,
        data,
        checked=checked,
        out=out,
        margin=margin,
        target_accuracy=target_accuracy,
        group_column=group_column,
        encoding=encoding,
        image_root=image_root,
    )
    report = comparison_report(found.to_dict())
    print_json(found.to_dict()) if json else print_report(report, out / REPORT)
    if gate and not found.is_no_worse and report.opening:
        complain("Gate not passed", report.opening.verdict)
        raise typer.Exit(GATE_NOT_PASSED)
