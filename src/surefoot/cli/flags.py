"""Flags that follow from the declared options."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from surefoot.cli.console import flag
from surefoot.recipe.options import Options
from surefoot.recipe.reference import describe

Command = TypeVar("Command", bound=Callable[..., None])
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The text's encoding, such as cp1251.")
]
ImageRoot = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of the images that a table names.")
]
Callback = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A function, as file.py:name, to call after each round."),
]
Tensorboard = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Log each round there, for TensorBoard.")
]
Mlflow = Annotated[
    str | None, typer.Option(metavar="URI", help="Log to MLflow, such as sqlite:///mlflow.db.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Compute folds and features on this Dask cluster."),
]
RunsModel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where the run's model is now: file.py:name or hf:FOLDER."),
]


def with_options(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command a flag for each option, in place of its `**options`.

    Values stay text here, so that the options' own checks report every mistake at once.
    """
    return with_parameters([_parameter(name) for name in names])


def with_parameters(
    added: list[inspect.Parameter], instead_of: str = ""
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.name != instead_of]
        own = [p for p in own if p.kind is not p.VAR_KEYWORD]
        command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def _parameter(name: str) -> inspect.Parameter:
    about, repeats = describe(name), Options.doc(name).is_repeatable
    option = typer.Option(
        f"{flag(name)}/{flag('no_' + name)}" if about.is_switch else flag(name),
        help=about.help,
        metavar=None if about.is_switch else about.placeholder,
        rich_help_panel=about.group,
        show_default=False,
    )
    value: Any = list[str] if repeats else str
    kind = (bool if about.is_switch else value) | None
    return keyword(name, Annotated[kind, option], None)


def keyword(name: str, kind: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
