import os
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefoot.cli.console import complain, print_json, say
from surefoot.cli.flags import Callback, Json, Mlflow, Scheduler, Tensorboard, given, with_options
from surefoot.cli.printing import print_report
from surefoot.errors import InputError, counted
from surefoot.recipe.options import ALL_OPTIONS
from surefoot.recipe.resolve import DEFAULT_RECIPE, builtin, request

if TYPE_CHECKING:
    from surefoot.runs.run import Run

_DATA = (
    "A folder of images with a folder a class; a table of numbers, categories, text or image "
    "paths; or digits, cifar10, cifar100, mnist or fashion-mnist. Several tables are joined."
)
_MINUTES = "Train the best model that so much time buys on this machine."
_RECIPE = f"{', '.join(builtin()['recipes'])}, or a TOML file. Default: {DEFAULT_RECIPE}."


@with_options(ALL_OPTIONS)
def train(
    files: Annotated[list[str], typer.Argument(metavar="DATA...", help=_DATA)],
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", help=_RECIPE)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: runs/<DATA>.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help=_MINUTES)] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Show the steps, pools and cost. Train nothing.")
    ] = False,
    callback: Callback = None,
    tensorboard: Tensorboard = None,
    mlflow: Mlflow = None,
    scheduler: Scheduler = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Train a classifier, and report whether its confidence can be trusted.

    The same command again resumes an unfinished run, or reports a finished one.
    """
    import surefoot

    data, options = files if files[1:] else files[0], given(options)
    asked = request(recipe, options)  # a mistake should not wait for torch to load
    if plan and minutes is not None:
        raise InputError(
            "`minutes` plans by timing real fits, and `plan` trains nothing. Drop one."
        )
    if plan:
        from surefoot.runs.tracking import Tracking

        Tracking.checked(callback, tensorboard, mlflow)
        planned = surefoot.plan(data, recipe=recipe, **options)
        for note in planned["notes"]:
            complain("Note", note)
        (print_json if json else _print_plan)(planned)
        return
    others: dict[str, Any] = {"callback": callback, "tensorboard": tensorboard, "mlflow": mlflow}
    others["minutes"] = minutes
    try:
        with _making_the_run(asked.stated.get("device", "auto")) as makes_it:
            if makes_it:
                run = surefoot.train(
                    data, recipe=recipe, out=out, scheduler=scheduler, **others, **options
                )
                print_run(run, json)
    except KeyboardInterrupt:
        complain("Stopped", "The same command resumes from the last checkpoint or fold.")
        raise typer.Exit(1) from None


def _making_the_run(device: str) -> AbstractContextManager[bool]:
    """Of the processes that torchrun starts, one makes the run, and the others help it."""
    if "LOCAL_RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return nullcontext(True)
    from surefoot.learners.network.parallel import as_one_of_several_ranks

    return as_one_of_several_ranks(device)


def _print_plan(plan: dict[str, Any]) -> None:
    from surefoot.reports.run_report import run_title

    data = plan["data"]
    say(run_title(plan), "bold")
    for line in plan["read"]:
        say(line)
    if plan["options"].get("folds"):
        say(
            f"The run has {data['train']:,} training and {data['test']:,} test samples. Of the "
            f"training samples, {data['validation']:,} also validate, by cross-fitting."
        )
    else:
        say(
            f"The run has {data['train']:,} training, {data['validation']:,} validation and "
            f"{data['test']:,} test samples."
        )
    if plan["steps"] is not None:
        _print_rounds(plan)
    say("Options: " + " ".join(f"{name}={value}" for name, value in plan["options"].items()))


def _print_rounds(plan: dict[str, Any]) -> None:
    cost = f"{plan['epoch_equivalents']:.1f} epoch equivalents"
    if upfront := plan["upfront_epoch_equivalents"]:
        cost += f", and {upfront:.1f} more beforehand"
    if plan["pools"] is None and plan["options"].get("pacing") != "trusted":
        say(f"If every pool held all data: {counted(plan['steps'], 'step')}, {cost}.")
        say("Pools: the policy sets their sizes during training.")
    elif plan["pools"] is None:
        say(f"If no noise is found: {counted(plan['steps'], 'step')}, {cost}.")
        say("Pools: they follow the label noise that training finds.")
    else:
        say(f"{counted(plan['rounds'], 'round')}, {counted(plan['steps'], 'step')}, {cost}.")
        repeats = ((size, len(list(same))) for size, same in groupby(plan["pools"]))
        say("Pools: " + ", ".join(f"{size}×{n}" if n > 1 else str(size) for size, n in repeats))


def print_run(run: "Run", as_json: bool) -> None:
    from surefoot.reports.run_report import run_report
    from surefoot.runs.layout import REPORT

    if as_json:
        print_json(run.to_dict())
        return
    print_report(run_report(run), run.out / REPORT)
