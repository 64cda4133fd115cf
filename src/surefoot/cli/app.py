"""The `surefoot` command: its subcommands, and how it ends."""

import sys
import warnings
from collections import Counter
from typing import Annotated, Any

import typer

import surefoot
from surefoot.cli.audit import audit
from surefoot.cli.compare import compare
from surefoot.cli.console import complain, say, tolerate_any_letter
from surefoot.cli.decide import decide
from surefoot.cli.estimate import estimate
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


class _Command(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a flag that takes one value and comes twice, only the last would take effect."""
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for flag in (own for own, count in given.items() if count > 1 and not own.multiple):
            if not getattr(flag, "is_flag", True):
                raise InputError(
                    f"{flag.opts[0]} is given twice, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    train,
    review,
    estimate,
    predict,
    decide,
    monitor,
    compare,
    audit,
    recalibrate,
    score,
    study,
    report,
    export,
):
    app.command(cls=_Command)(_command)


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
