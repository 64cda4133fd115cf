from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli import prediction_flags as flags
from surefoot.cli.console import complain, print_json
from surefoot.cli.flags import Json
from surefoot.cli.printing import print_report
from surefoot.errors import InputError

if TYPE_CHECKING:
    from surefoot.files.prediction_columns import Layout

GATE_NOT_PASSED = 3

_RECALIBRATE = f"{flags.METHODS_HELP}, or none. Default: temperature; for two classes, platt."
_BY = (
    "Audit each group of rows as well; may be repeated. Numbers are banded and dates become "
    "periods, or say how: age:40,65, seen:month, site:each."
)
_RELATIVE = "Two classes: may O/E be this far from 1? With --tolerance: 0.25, or inf for no limit."
_THRESHOLD = "Two classes: give sensitivity, specificity, PPV and NPV here; may be repeated."
_GATE = "Exit with status 3 unless the tolerance is shown to hold, also in each group."
_WEIGHT = "How many cases each row stands for: survey weights, or 10 for 1 in 10 kept."
_FORMAT = "png (the default), svg or pdf, for the figures in --out; may be repeated."


@flags.with_layout_flags()
def audit(
    layout: "Layout",
    file: Annotated[Path, typer.Argument(metavar="FILE", help=flags.FILE_HELP)],
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another model's, for the same rows.")
    ] = None,
    calibrate_on: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Held-out predictions to fit on. Default: cross-fit."),
    ] = None,
    recalibrate: Annotated[str | None, typer.Option(metavar="METHOD", help=_RECALIBRATE)] = None,
    cluster_column: flags.GroupColumn = None,
    weight_column: Annotated[str | None, typer.Option(metavar="NAME", help=_WEIGHT)] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help=_BY)] = None,
    threshold: Annotated[list[float] | None, typer.Option(metavar="P", help=_THRESHOLD)] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="ECE", help="Is the error within this, such as 0.02?")
    ] = None,
    relative_tolerance: Annotated[
        float | None, typer.Option(metavar="SHARE", help=_RELATIVE)
    ] = None,
    gate: Annotated[bool, typer.Option("--gate", help=_GATE)] = False,
    bins: Annotated[int, typer.Option(metavar="N", help="The number of bins.")] = 15,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report, figures, tables and JSON.")
    ] = None,
    figure_format: Annotated[list[str] | None, typer.Option(metavar="FORMAT", help=_FORMAT)] = None,
    json: Json = False,
) -> None:
    """Tell whether any model's confidence can be trusted, and what recalibration would gain."""
    from surefoot.calibration.tolerance import WITHIN
    from surefoot.runs.auditing import FileAudit
    from surefoot.runs.layout import REPORT

    if gate and tolerance is None and relative_tolerance is None:
        raise InputError("`gate` needs a limit to hold the model to. Give `tolerance=0.02`, say.")
    asked = FileAudit(
        file=file,
        layout=layout,
        against=against,
        calibrate_on=calibrate_on,
        method=recalibrate,
        cluster_column=cluster_column,
        weight_column=weight_column,
        by=by or (),
        out=out,
        figure_formats=figure_format or (),
    )
    result, stored, report = asked.run(
        bins=bins, tolerance=tolerance, relative_tolerance=relative_tolerance, threshold=threshold
    )
    if json:
        for assumption in stored["assumptions"]:
            complain("Assumed", assumption)
        print_json(stored)
    else:
        print_report(report, out and out / REPORT)
    if gate and report.opening and result.tolerance and result.tolerance["answer"] != WITHIN:
        complain("Gate not passed", report.opening.verdict)
        raise typer.Exit(GATE_NOT_PASSED)
