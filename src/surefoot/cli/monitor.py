from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.audit import GATE_NOT_PASSED
from surefoot.cli.console import complain, print_json
from surefoot.cli.decision_flags import with_decision_flags
from surefoot.cli.flags import Encoding, ImageRoot, Json, RunFolder, RunsModel
from surefoot.cli.predict import Device, Threads, loaded_run
from surefoot.cli.printing import print_report
from surefoot.decisions.settings import DecisionSettings
from surefoot.paths import user_path

_INPUT = "New samples, in any form that predict reads. A random part of them may have labels."
_OUT = "Write a page, JSON, and the rows most worth checking."
_DATES = "Follow the figures over time by this column. Default: the run's, or the first dates."
GROUPS_HELP = "Rows that share a value here are not independent. Default: the run's; or none."
_GATE = "Exit with status 3 on an alarm."


@with_decision_flags(without=("costs", "adapt"))
def monitor(
    run: RunFolder,
    input: Annotated[str, typer.Argument(metavar="INPUT", help=_INPUT)],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=_OUT)] = None,
    gate: Annotated[bool, typer.Option("--gate", help=_GATE)] = False,
    date_column: Annotated[
        str | None, typer.Option("--date-column", "--time-column", metavar="NAME", help=_DATES)
    ] = None,
    group_column: Annotated[str | None, typer.Option(metavar="NAME", help=GROUPS_HELP)] = None,
    encoding: Encoding = None,
    image_root: ImageRoot = None,
    model: RunsModel = None,
    device: Device = "auto",
    threads: Threads = None,
    json: Json = False,
    **decisions: Any,
) -> None:
    """Tell whether a run's model, and what was promised of it, still holds on a batch."""
    from surefoot.reports.monitor_report import monitor_report
    from surefoot.runs.layout import REPORT
    from surefoot.runs.monitoring import monitor_batch
    from surefoot.runs.predicting import reading

    settings, run, out = DecisionSettings(**decisions), user_path(run), out and user_path(out)
    with loaded_run(run, model, device, threads, "Monitoring") as classifier:
        classifier = reading(classifier, encoding, image_root)
        result = monitor_batch(run, classifier, input, settings, out, date_column, group_column)
    report = monitor_report(result)
    if json:
        print_json(result)
    else:
        print_report(report, out and out / REPORT)
    if gate and result["alarm"] and report.opening:
        complain("Gate not passed", report.opening.reasons[0])
        raise typer.Exit(GATE_NOT_PASSED)
