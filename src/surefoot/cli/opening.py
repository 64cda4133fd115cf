"""A report's opening, in the terminal."""

from typing import TYPE_CHECKING

from surefoot.cli.console import say

if TYPE_CHECKING:
    from surefoot.reports.opening import Opening

_STYLES = {"good": "bold green", "unsure": "bold", "bad": "bold red"}


def print_opening(opening: "Opening") -> None:
    name_width = max(len(figure.name) for figure in opening.figures)
    value_width = max(len(figure.value) for figure in opening.figures)
    for figure in opening.figures:
        about = "; ".join(
            filter(None, (figure.interval and f"95%: {figure.interval}", figure.meaning))
        )
        say(f"  {figure.name:{name_width}}  {figure.value:>{value_width}}  {about}".rstrip())
    say()
    say(opening.verdict, _STYLES[opening.tone])
    if opening.reasons:
        say(" ".join(opening.reasons))
    for step in opening.next_steps:
        words, _, command = step.partition(" `surefoot ")
        say(f"Next: {words.replace('`', '')}")
        if command:
            say(f"  surefoot {command.removesuffix('`')}", wrap=False)
