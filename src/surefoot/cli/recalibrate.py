from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli import prediction_flags as flags
from surefoot.cli.console import complain, print_json, say
from surefoot.cli.flags import ImageRoot, Json, RunsModel
from surefoot.cli.train import print_run
from surefoot.errors import InputError, shown

_FILE = f"{flags.FILE_HELP} Or a run's folder."
_FIT_ON = "Held-out predictions, with labels. For a run: fresh labelled rows, or its check.csv."
_OUT = "A table, or npz, by its suffix. For a run, a new folder."
_METHOD = f"{flags.METHODS_HELP}. Default: temperature; for two classes, platt."


def recalibrate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=_FILE)],
    out: Annotated[Path, typer.Option(metavar="FILE", help=_OUT)],
    fit_on: Annotated[Path | None, typer.Option(metavar="FILE", help=_FIT_ON)] = None,
    using: Annotated[
        Path | None, typer.Option(metavar="CALIBRATOR", help="A saved recalibrator.")
    ] = None,
    method: Annotated[str | None, typer.Option("--method", metavar="METHOD", help=_METHOD)] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="CALIBRATOR", help="Save the fit as JSON, for --using.")
    ] = None,
    positive: flags.Positive = None,
    json: Json = False,
    label_column: flags.LabelColumn = None,
    columns: flags.Columns = None,
    logits: flags.Logits = False,
    probs: flags.Probs = False,
    classes: flags.Classes = None,
    prediction_column: flags.PredictionColumn = None,
    confidence_column: flags.ConfidenceColumn = None,
    encoding: flags.Encoding = None,
    image_root: ImageRoot = None,
    model: RunsModel = None,
) -> None:
    """Write FILE's predictions again, recalibrated. FILE needs no labels.

    Given a run and labelled rows, write a recalibrated copy of the run, without training.
    """
    layout_flags: dict[str, Any] = {
        "label_column": label_column,
        "columns": columns,
        "logits": logits,
        "probs": probs,
        "classes": classes,
        "positive": positive,
        "prediction_column": prediction_column,
        "confidence_column": confidence_column,
    }
    of_run = {"encoding": encoding, "image_root": image_root, "model": model}
    if file.is_dir():
        idle = [name for name, own in {"using": using, "save": save, **layout_flags}.items() if own]
        _recalibrate_run(file, fit_on, out, json, idle, method=method or "auto", **of_run)
        return
    if image_root or model:
        raise InputError("`image_root` and `model` are for a run's folder. Drop them.")

    from surefoot.data.check_files import refuse_to_replace_checks
    from surefoot.files.calibrator_files import Calibrator, rewrite_predictions
    from surefoot.files.own_outputs import keeping
    from surefoot.files.prediction_files import read_predictions
    from surefoot.files.table_writer import check_table_path
    from surefoot.reports.findings import recalibrator_name

    if using and (method or save):
        raise InputError("`method` and `save` go with `fit_on`, not with `using`. Drop them.")
    if out.suffix.lower() != ".npz":
        check_table_path(out)
    given = [path.resolve() for path in (file, fit_on, using) if path]
    if out.resolve() in given or (save and save.resolve() in (*given, out.resolve())):
        raise InputError(
            "That would overwrite a file of this command. Give `out` and `save` new names."
        )
    refuse_to_replace_checks(out)
    flags.check_encoding(encoding, file, fit_on)
    layout = flags.layout_of(**layout_flags, encoding=encoding)
    assumptions = []
    if fit_on and not using:
        held_out = read_predictions(fit_on, layout)
        calibrator = Calibrator.fit(method or "auto", held_out.predictions, fit_on)
        assumptions = held_out.assumptions
    elif using and not fit_on:
        calibrator = Calibrator.read(using)
    else:
        raise InputError("Give either `fit_on`, with held-out predictions, or `using`.")
    read = read_predictions(file, layout, labelled=False, usual_classes=calibrator.classes)
    mended = calibrator.apply_to_file(read)
    with keeping(out):
        rewrite_predictions(out, read, mended)
    if save:
        with keeping(save):
            calibrator.save(save)
    for assumption in dict.fromkeys(assumptions + read.assumptions):
        complain("Assumed", assumption)
    fit, n = calibrator.to_dict(), len(mended.labels)
    if json:
        print_json({"out": str(out), "n": n, "recalibrator": fit})
        return
    name = recalibrator_name(fit["method"], fit.get("temperature"))
    say(f"Wrote {n:,} rows after {name} to {shown(out)}", wrap=False)
    if save:
        say(f"Saved the recalibrator to {shown(save)}", wrap=False)


def _recalibrate_run(
    run: Path, checked: Path | None, out: Path, json: bool, idle: list[str], **settings: Any
) -> None:
    import surefoot

    if idle:
        raise InputError(f"`{idle[0]}` has no effect on a run's folder. Drop it.")
    if checked is None:
        raise InputError(
            "A run is recalibrated on labelled rows. Give fresh ones as `fit_on`, or the check.csv "
            "that training wrote, filled in."
        )
    print_run(surefoot.recalibrate(run, checked, out=out, **settings), json)
