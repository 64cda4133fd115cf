from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.console import complain, print_json, say, with_flags
from surefoot.cli.decision_flags import with_decision_flags
from surefoot.cli.flags import Json, RunFolder, RunsModel
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import shown
from surefoot.paths import user_path


@with_decision_flags(without=("adapt",))
def export(
    run: RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write, as model.onnx.")],
    model: RunsModel = None,
    json: Json = False,
    **decisions: Any,
) -> None:
    """Write a finished run's model as ONNX, with its calibration and decisions inside."""
    from surefoot.progress import ConsoleProgress
    from surefoot.runs.exporting import export_run

    settings, out = DecisionSettings(**decisions), user_path(out)
    with ConsoleProgress().stage("Exporting"):
        result, limits = export_run(user_path(run), out, settings, model)
    for note in limits if json else ():
        complain("Note", note)
    if json:
        print_json(result)
        return
    for takes in result["inputs"]:
        shape = " × ".join("any" if size is None else str(size) for size in takes["shape"])
        say(f"Input: {takes['name']}, {takes['dtype']}, {shape}.")
    say(f"Outputs: {', '.join(result['outputs'])}.")
    say("The metadata holds the classes and the preprocessing, which surefoot.load_onnx applies.")
    for line in result["promise"]["words"] if result["promise"] else ():
        say(with_flags(line))
    say(f"On random inputs, onnxruntime agrees to within {result['largest_difference']:.1g}.")
    say(f"Wrote {shown(out)}", wrap=False)
