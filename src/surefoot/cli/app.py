"""The `surefoot` command: its subcommands, and how it ends."""

import sys
import warnings
from typing import Annotated, Any

import typer

import surefoot
from surefoot.cli.audit import audit
from surefoot.cli.console import complain, say, tolerate_any_letter
from surefoot.cli.decide import decide
from surefoot.cli.export import export
from surefoot.cli.monitor import monitor
from surefoot.cli.predict import predict
from surefoot.cli.recalibrate import recalibrate
from surefoot.cli.report import report
from surefoot.cli.review import review
from surefoot.cli.score import score
from surefoot.cli.study import study
from surefoot.cli.train import train
from surefoot.errors import DivergedError, InputError, machine_trouble

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    train,
    review,
    predict,
    decide,
    monitor,
    audit,
    recalibrate,
    score,
    study,
    report,
    export,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"surefoot {surefoot.__version__}")
        raise typer.Exit


@app.callback()
def _main_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train on the right samples at the right time, and learn if confidence can be trusted."""


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 2 on bad input, 3 where a gate was not passed, and 1 otherwise."""
    tolerate_any_letter()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="surefoot")
        except InputError as error:
            _fail(2, str(error))
        except DivergedError as error:
            _fail(1, str(error))
        except (OSError, MemoryError, RuntimeError) as error:
            if (message := machine_trouble(error)) is None:
                raise
            _fail(1, message)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    complain("Note", str(message))


def _fail(status: int, message: str) -> None:
    complain("Error", message)
    sys.exit(status)
