from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.console import complain, print_json, say
from surefoot.cli.flags import Encoding, ImageRoot, Json, RunFolder, RunsModel
from surefoot.errors import InputError, counted, shown
from surefoot.paths import user_path
from surefoot.recipe.options import Options

_INPUT = "A table, a folder of images, one image or an npz file, like the data trained on."
_DEFAULT_OUT = Path("predictions.csv")
_OUT = f"A csv, tsv, xlsx, parquet or jsonl file. Default: {_DEFAULT_OUT}."
_TARGET = "Add the column abstain, so that the other rows are at least this accurate, as 0.98."


def predict(
    run: RunFolder,
    input: Annotated[str, typer.Argument(metavar="INPUT", help=_INPUT)],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT)] = None,
    target_accuracy: Annotated[float | None, typer.Option(metavar="A", help=_TARGET)] = None,
    id_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="A table's column to write as id.")
    ] = None,
    encoding: Encoding = None,
    image_root: ImageRoot = None,
    model: RunsModel = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:1.")
    ] = "auto",
    json: Json = False,
) -> None:
    """Write a finished run's calibrated probabilities for new samples."""
    from surefoot.decisions.abstention import check_target
    from surefoot.files.own_outputs import check_replaceable
    from surefoot.files.table_writer import check_table_path
    from surefoot.runs.layout import CHECK
    from surefoot.runs.run import read_run

    if target_accuracy is not None:
        check_target(target_accuracy)
    options = Options(**Options.parse({"device": device}))
    if out is None:
        check_replaceable(_DEFAULT_OUT, "predict")
    run, out = user_path(run), user_path(out or _DEFAULT_OUT)
    if out.resolve() == (run / CHECK).resolve():
        raise InputError(f"{shown(out)} is the run's sample to check. Give another `out`.")
    check_table_path(out)
    finished = read_run(run).to_dict()  # a mistake should not wait for torch to load

    from surefoot.learners.learner import learner_for
    from surefoot.models.classifier import with_decisions
    from surefoot.progress import ConsoleProgress
    from surefoot.runs.predicting import load_classifier, reading, write_predictions

    options = options.model_copy(
        update={n: finished["options"].get(n) for n in ("model", "encoder")}
    )
    with learner_for(options).machine() as machine, ConsoleProgress().stage("Predicting"):
        if "cuda" in device and machine["device"] == "cpu":
            raise InputError(f"A run of {options.model} predicts on the CPU. Drop `device`.")
        classifier = with_decisions(load_classifier(run, model, machine["device"]), target_accuracy)
        classifier = reading(classifier, encoding, image_root)
        result = write_predictions(classifier, input, out, id_column)
    noise = finished.get("noise", {})
    if target_accuracy and noise.get("wrong") and not noise["checked"]:
        complain(
            "Note",
            f"About {noise['wrong']:.0%} of the validation labels look wrong, and count as misses "
            "against `target_accuracy`. Recalibrate the run on its check.csv, and use that copy.",
        )
    (print_json if json else _print_summary)(result)


def _out_of_reach(abstention: dict[str, Any]) -> str:
    target, highest = abstention["target_accuracy"], abstention["highest_target"]
    return (
        f"An accuracy of {100 * target:g}% is out of reach: the run's {abstention['validation']:,} "
        "validation samples show it at no threshold, so every row is marked abstain. "
        + (f"They do show {highest:.0%}. " if highest and highest < target else "")
        + "Lower the target, or train with more validation data or a better model."
    )


def _print_summary(result: dict[str, Any]) -> None:
    rows, abstention = result["n"], result["abstention"]
    if abstention:
        if threshold := abstention["threshold"]:
            say(
                f"From a confidence of {threshold['confidence']:.4g}, the model answers "
                f"{threshold['coverage']:.1%} of the validation samples and is right on "
                f"{threshold['accuracy']:.1%} of those (at least {threshold['lower_bound']:.1%})."
            )
        else:
            say(_out_of_reach(abstention))
        left = abstention["abstained"]
        say(f"Left to a person: {left:,} of {rows:,} rows ({left / rows:.1%}).")
    if result["accuracy"] is not None:
        which = "the answered rows'" if abstention else "the input's"
        say(f"Accuracy against {which} labels: {result['accuracy']:.1%}.")
    say(f"Wrote {counted(rows, 'prediction')}: {shown(Path(result['out']))}", wrap=False)
