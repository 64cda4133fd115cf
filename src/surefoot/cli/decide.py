from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefoot.cli import prediction_flags as flags
from surefoot.cli.console import complain, print_json, say
from surefoot.cli.decision_flags import Report, with_decision_flags
from surefoot.cli.flags import Json
from surefoot.cli.printing import print_report
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import InputError, counted, shown
from surefoot.paths import user_path

if TYPE_CHECKING:
    from surefoot.decisions.evidence import Evidence
    from surefoot.decisions.outcome import Outcome
    from surefoot.files.prediction_columns import Layout

_FIT_ON = "The same model's predictions for labelled rows that it did not train on."
_OUT = "A csv, tsv, xlsx, parquet or jsonl file."
_METHOD = f"none, {flags.METHODS_HELP}. Default: temperature; for two classes, platt."


@flags.with_layout_flags(without=("id_column",))
@with_decision_flags(without=("false_alarms",))
def decide(
    layout: "Layout",
    file: Annotated[Path, typer.Argument(metavar="FILE", help=flags.FILE_HELP)],
    fit_on: Annotated[Path, typer.Option(metavar="FILE", help=_FIT_ON)],
    out: Annotated[Path, typer.Option(metavar="FILE", help=_OUT)],
    method: Annotated[str | None, typer.Option("--method", metavar="METHOD", help=_METHOD)] = None,
    cluster_column: flags.GroupColumn = None,
    report: Report = None,
    json: Json = False,
    **decisions: Any,
) -> None:
    """Add guarantees, sets or the cheapest decisions to any model's predictions.

    FILE needs no labels.
    """
    settings = DecisionSettings(**decisions)
    file, fit_on, out = map(user_path, (file, fit_on, out))
    check_outputs(settings, out, report, file, fit_on)
    layout.check_encoding(file, fit_on)

    from surefoot.runs.deciding import decide_file

    found = decide_file(
        file, fit_on, out, settings, layout, method=method, cluster_column=cluster_column
    )
    for assumption in found.assumptions:
        complain("Assumed", assumption)
    print_outcome(
        found.outcome, json, report and write_report(report, found.outcome, found.evidence)
    )


def check_outputs(settings: DecisionSettings, out: Path, report: Path | None, *read: Path) -> None:
    from surefoot.files.table_writer import check_table_path

    check_table_path(out)
    if report and not settings.asks_anything:
        raise InputError(
            "`report` has no effect without `target_accuracy`, `coverage`, `costs` or `adapt`. "
            "Give one."
        )
    if report and (report.suffix.lower() != ".html" or user_path(report).is_dir()):
        raise InputError(f"`report`: {shown(report)} is no name for a page. End it in .html.")
    inputs = [*read, user_path(settings.costs)] if settings.costs else read
    if out.resolve() in (path.resolve() for path in inputs):
        raise InputError(f"{shown(out)} is an input, and would be lost. Give another `out`.")


def write_report(path: Path, outcome: "Outcome", evidence: "Evidence") -> Path:
    """`evidence` is that on which the outcome's stages were fitted."""
    from surefoot.decisions.class_mix import ClassMix
    from surefoot.decisions.costs import Costs, cost_curves
    from surefoot.files.own_outputs import keeping
    from surefoot.reports.decision_page import write_decision_page

    path, mix, costs = user_path(path), outcome.stage(ClassMix), outcome.stage(Costs)
    curves = cost_curves(costs, evidence.under(mix) if mix else evidence) if costs else []
    with keeping(path):
        write_decision_page(path, outcome.to_dict(), curves)
    return path


def print_outcome(outcome: "Outcome", json: bool, report: Path | None) -> None:
    from surefoot.decisions.shortfalls import limits_of
    from surefoot.reports.decision_report import decision_report, findings

    result: dict[str, Any] = outcome.to_dict() | {"report": report and str(report)}
    limits = [own for s in outcome.stages if json for own in limits_of(s)]
    for note in [*outcome.notes(), *limits]:
        complain("Note", note)
    if json:
        print_json(result)
        return
    if outcome.stages:
        print_report(decision_report(result | {"doubts": []}))
    for line in () if outcome.stages else findings(result):
        say(line)
    assert outcome.out
    say(f"Wrote {counted(result['n'], 'prediction')}: {shown(outcome.out)}", wrap=False)
    if report:
        say(f"Report: {shown(report)}", wrap=False)
    elif result["costs"]:
        say("--report costs.html draws cost against threshold.", "dim")
