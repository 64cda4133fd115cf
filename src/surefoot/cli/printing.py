"""A report in the terminal."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from surefoot.cli.console import print_table, say, with_flags
from surefoot.errors import shown
from surefoot.reports.document import Grid, Opening, Report

_STYLES = {"good": "bold green", "unsure": "bold", "bad": "bold red"}
_MOST_ROWS = 40


def print_report(report: Report, page: Path | None = None) -> None:
    """`page` is where the whole report was written."""
    say(report.title, "bold")
    if report.opening:
        _print_opening(report.opening)
    for section in (section for section in report.sections if section.in_terminal):
        has_rows = bool(section.grid and section.grid.rows)
        if section.cautions or section.findings or has_rows:
            say()
            if section.heading:
                say(section.heading, "bold")
        for caution in section.cautions:
            say(f"Caution: {with_flags(caution)}")
        for finding in section.findings:
            say(with_flags(finding))
        if section.grid and has_rows:
            _print_grid(section.grid)
    if page:
        say(f"\nReport: {shown(page)}", wrap=False)


def _print_grid(grid: Grid) -> None:
    is_kept = [name not in grid.details for name in grid.header]
    lines = [grid.header, *(row for row in grid.rows if row[0] not in grid.details)]
    header, *body = ([*compress(line, is_kept)] for line in lines)
    grid = replace(grid, header=header, rows=body)
    if grid.is_unbroken:
        widths = [max(map(len, column)) for column in zip(grid.header, *grid.rows, strict=True)]
        for row in (grid.header, *grid.rows):
            say("  ".join(map(str.rjust, row, widths)), "bold" * (row is grid.header), wrap=False)
        return
    rows = grid.rows[:_MOST_ROWS]
    print_table(grid.header, rows if grid.needs_intervals else map(_on_one_line, rows))
    if len(grid.rows) > _MOST_ROWS:
        say(f"… and {len(grid.rows) - _MOST_ROWS:,} more rows, which --json lists.")


def _print_opening(opening: Opening) -> None:
    name_width = max((len(figure.name) for figure in opening.figures), default=0)
    value_width = max((len(figure.value) for figure in opening.figures), default=0)
    for figure in opening.figures:
        parts = figure.interval and f"95%: {figure.interval}", figure.meaning
        about = "; ".join(filter(None, parts))
        say(f"  {figure.name:{name_width}}  {figure.value:>{value_width}}  {about}".rstrip())
    say()
    say(with_flags(opening.verdict), _STYLES[opening.tone])
    for reason in opening.reasons:
        say(with_flags(reason))
    for step in opening.next_steps:
        say(f"Next: {with_flags(step.words).replace('`', '')}")
        if step.command:
            say(f"  {step.command}", wrap=False)


def _on_one_line(row: Sequence[str]) -> list[str]:
    """A wide table has no room for its intervals."""
    cells = [cell.partition("\n") for cell in row[1:]]
    return [row[0], *(f"{a} ({b})" if b and len(row) <= 3 else a for a, _, b in cells)]
