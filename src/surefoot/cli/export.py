from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.console import print_json, say
from surefoot.cli.flags import Json, RunFolder, RunsModel
from surefoot.errors import InputError, shown
from surefoot.extras import require_extra
from surefoot.paths import user_path


def export(
    run: RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write, as model.onnx.")],
    model: RunsModel = None,
    json: Json = False,
) -> None:
    """Write a finished run's model as ONNX, with its calibration inside."""
    from surefoot.runs.run import read_run

    run, out = user_path(run), user_path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"`out`: {shown(out)} is no name for an ONNX file. End it in .onnx.")
    read_run(run)  # a mistake should not wait for torch to load
    require_extra("onnx", "Export")

    from surefoot.models.export import export_onnx
    from surefoot.progress import ConsoleProgress
    from surefoot.runs.predicting import load_classifier

    with ConsoleProgress().stage("Exporting"):
        result = export_onnx(load_classifier(run, model), out)
    if json:
        print_json(result)
        return
    for takes in result["inputs"]:
        shape = " × ".join("any" if size is None else str(size) for size in takes["shape"])
        say(f"Input: {takes['name']}, {takes['dtype']}, {shape}.")
    say("Outputs: probabilities and logits.")
    say("The metadata holds the classes and the preprocessing.")
    say(f"On random inputs, onnxruntime agrees to within {result['largest_difference']:.1g}.")
    say(f"Wrote {shown(out)}", wrap=False)
