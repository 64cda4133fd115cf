"""A report's tables as DataFrames."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from surefoot.files.cells import number
from surefoot.reports.document import Grid, Report


def as_frames(report: Report) -> dict[str, pd.DataFrame]:
    frames = {}
    if report.opening and report.opening.figures:
        rows = [[own.name, f"{own.value}\n{own.interval}"] for own in report.opening.figures]
        frames["Key figures"] = _as_frame(Grid(["figure", "value"], rows))
    title = report.title
    for section in report.sections:
        title = section.heading or title
        if section.grid and section.grid.rows:
            frames[title + " (more)" * (title in frames)] = _as_frame(section.grid)
    return frames


def _as_frame(grid: Grid) -> pd.DataFrame:
    """The first column is the index. An interval becomes the columns `low` and `high`."""
    names, *others = zip(*grid.rows, strict=True)
    columns = dict[str, Any]()
    for name, cells in zip(grid.header[1:], others, strict=True):
        columns.update({name: cells} if grid.is_prose else _columns(name, cells))
    return pd.DataFrame(columns, pd.Index([own.strip() for own in names], name=grid.header[0]))


def _columns(name: str, cells: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for line in zip(*(cell.partition("\n")[::2] for cell in cells), strict=True):
        lows, highs = zip(*(cell.partition(" to ")[::2] for cell in line), strict=True)
        if any(highs) and _numbers(lows) and _numbers(highs):
            yield from ((f"{name} low", _numbers(lows)), (f"{name} high", _numbers(highs)))
        elif any(line):
            yield name, _numbers(line) or line
            name += " note"


def _numbers(cells: Sequence[str]) -> list[float | None] | None:
    """None unless all are numbers, or missing."""
    values = [math.inf if cell == "∞" else number(cell, ".") for cell in cells]
    return None if None in values else values
