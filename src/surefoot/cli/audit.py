from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli import prediction_flags as flags
from surefoot.cli.console import complain, print_json, print_table, say
from surefoot.cli.flags import Json
from surefoot.errors import InputError, shown, warn

if TYPE_CHECKING:
    from surefoot.reports.audit_summary import AuditSummary

_RECALIBRATE = f"{flags.METHODS_HELP}, or none. Default: temperature; for two classes, platt."


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=flags.FILE_HELP)],
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another model's, for the same rows.")
    ] = None,
    calibrate_on: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Held-out predictions to fit on. Default: cross-fit."),
    ] = None,
    recalibrate: Annotated[str | None, typer.Option(metavar="METHOD", help=_RECALIBRATE)] = None,
    positive: flags.Positive = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Audit each group of rows as well.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="ECE", help="Is the error within this, such as 0.02?")
    ] = None,
    bins: Annotated[int, typer.Option(metavar="N", help="The number of bins.")] = 15,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report, figures and JSON here.")
    ] = None,
    json: Json = False,
    label_column: flags.LabelColumn = None,
    columns: flags.Columns = None,
    logits: flags.Logits = False,
    probs: flags.Probs = False,
    classes: flags.Classes = None,
    prediction_column: flags.PredictionColumn = None,
    confidence_column: flags.ConfidenceColumn = None,
    id_column: flags.IdColumn = None,
) -> None:
    """Tell whether any model's confidence can be trusted, and what recalibration would gain."""
    from surefoot.calibration.audit import FEWEST_TO_CROSS_FIT, audit_predictions, warn_if_swapped
    from surefoot.files.calibrator_files import Calibrator
    from surefoot.files.matching import paired, with_classes
    from surefoot.files.prediction_files import read_predictions
    from surefoot.reports import audit_folder
    from surefoot.reports.audit_summary import summarize

    if calibrate_on and recalibrate == "none":
        raise InputError("`calibrate_on` has no effect with `recalibrate=none`. Drop one of them.")
    if id_column and not against:
        raise InputError("`id_column` pairs rows for `against`, and has no effect alone. Drop it.")
    if out:
        audit_folder.check(out)
    layout = flags.layout_of(
        label_column=label_column,
        columns=columns,
        logits=logits,
        probs=probs,
        classes=classes,
        positive=positive,
        prediction_column=prediction_column,
        confidence_column=confidence_column,
        id_column=id_column,
    )
    read = read_predictions(file, layout)
    audited, other, calibrator, others = read.predictions, None, None, []
    if audited.complete and audited.classes == 2 and positive is None:
        positive = read.likely_event(in_given_order=bool(classes))
    method = recalibrate or (
        "auto" if calibrate_on or len(audited.labels) >= FEWEST_TO_CROSS_FIT else "none"
    )
    if calibrate_on:
        others.append(read_predictions(calibrate_on, replace(layout, id_column=None)))
        if calibrate_on.samefile(file):
            warn("The recalibrator is fitted on the audited rows, so it looks better than it is.")
        held_out = others[-1].predictions
        if held_out.complete != audited.complete:
            raise InputError(
                f"Only one of {file} and {calibrate_on} has every class's probability. Give both "
                "in the same form."
            )
        if held_out.complete:
            held_out = with_classes(held_out, audited.class_names, calibrate_on, file)
        calibrator = Calibrator.fit(method, held_out, calibrate_on)
    if against:
        others.append(read_predictions(against, layout))
        audited, other = paired(read, others[-1])
    result = audit_predictions(
        audited,
        calibrator.recalibrator if calibrator else None,
        bins=bins,
        positive=positive,
        tolerance=tolerance,
        by=read.column(by) if by else None,
        against=other,
        cross_fit=None if method == "none" else method,
    )
    warn_if_swapped(result)
    assumptions = read.assumptions + [
        f"{o.path.name}: {text}"
        for o in others
        for text in o.assumptions
        if text not in read.assumptions
    ]
    stored = {
        "format_version": audit_folder.FORMAT_VERSION,
        **result.to_dict(),
        "assumptions": assumptions,
    }
    summary = summarize(result, str(file), against=str(against), by=by, assumptions=assumptions)
    if out:
        if result.recalibrated and not calibrator:
            calibrator = Calibrator.fit(method, audited, file)
        audit_folder.write(out, result, summary, stored, calibrator)
    if json:
        for assumption in assumptions:
            complain("Assumed", assumption)
        print_json(stored)
        return
    _print(summary)
    if out:
        say(f"\nReport: {shown(out / audit_folder.REPORT)}", wrap=False)


def _print(summary: "AuditSummary") -> None:
    say(summary.title, "bold")
    say(" ".join(summary.findings))
    for section in summary.sections:
        if section.in_terminal:
            say()
            if section.findings:
                say(" ".join(section.findings))
            if section.rows:
                print_table(section.header, section.rows)
    if summary.assumptions:
        say("\nAssumed: " + " ".join(summary.assumptions))
