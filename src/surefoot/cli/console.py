"""What every command prints with. Users' text is never read as markup."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from surefoot.files.atomic import json_text
from surefoot.recipe.options import Options

_COMMAND_OPTIONS = (
    *("port", "only", "minutes", "records", "aim", "checker"),
    *("callback", "tensorboard", "mlflow", "scheduler"),
    *("recipe", "out", "next", "against", "bins", "by", "calibrate_on", "classes", "columns"),
    *("confidence_column", "fit_on", "id_column", "logits", "method", "positive"),
    *("prediction_column", "probs", "save", "target_accuracy", "tolerance", "using"),
    *("adapt", "costs", "coverage", "per_class", "report", "false_alarms", "date_column"),
    *(
        "cluster_column",
        "figure_format",
        "gate",
        "relative_tolerance",
        "threshold",
        "weight_column",
    ),
)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", style: str = "", *, wrap: bool = True) -> None:
    """Pass `wrap=False` for a line that holds a path or a command, to be copied whole."""
    Console().print(_text(text, style), soft_wrap=not wrap)


def complain(kind: str, message: str) -> None:
    colour = "bold red" if kind == "Error" else "bold yellow"
    line = Text.assemble((f"{kind}: ", colour), _text(with_flags(message)))
    Console(stderr=True).print(line, soft_wrap=True)


def print_json(value: Any) -> None:
    sys.stdout.write(json_text(value, indent=2) + "\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    rows = [*rows]
    for index, name in enumerate(header):
        # In a wide table, phrases wrap before a word or a number is split.
        whole = all(re.fullmatch(r"\S{0,16}", row[index]) for row in (header, *rows))
        side: Any = "right" if index else "left"
        table.add_column(_text(name), justify=side, overflow="fold", no_wrap=whole)
    for row in rows:
        table.add_row(*map(_text, row))
    Console().print(table)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_flags(message: str) -> str:
    """A message's `label_noise=0.4` as --label-noise 0.4."""

    def rewrite(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in Options.model_fields and name not in _COMMAND_OPTIONS:
            return match[0]
        return flag(name) + (f" {value}" if value else "")

    message = re.sub(r"`param\.([^`]+)`", r"--param \1", message)
    return re.sub(r"`(\w+)(?:=([^`]*))?`", rewrite, message)


def tolerate_any_letter() -> None:
    """Where the console lacks a letter, as cp1252 lacks α, print its escape and go on."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTERS.sub("�", text), style)
