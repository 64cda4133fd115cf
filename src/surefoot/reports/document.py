"""What every report is: an opening and sections, which the terminal and the page each draw.

In any sentence, code and options are in backticks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Tone: TypeAlias = Literal["good", "unsure", "bad"]


@dataclass(frozen=True)
class KeyFigure:
    name: str
    value: str
    interval: str = ""
    """95%, as "0.71 to 0.78"."""
    meaning: str = ""


@dataclass(frozen=True)
class Step:
    words: str
    command: str = ""
    """Complete, so that it can be pasted."""


@dataclass(frozen=True)
class Opening:
    """The few figures that matter, one verdict, and what to do next."""

    figures: Sequence[KeyFigure]
    verdict: str
    tone: Tone
    reasons: Sequence[str]
    next_steps: Sequence[Step] = ()


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A cell's second line is its interval."""
    is_prose: bool = False
    """Whether the cells are words that may wrap, and not figures."""
    is_unbroken: bool = False
    """Whether the terminal shows every line whole, however wide."""
    needs_intervals: bool = False
    """Whether its figures would mislead without them, so that even a wide table keeps them."""
    details: Collection[str] = ()
    """The rows and columns, by name, that the terminal leaves out."""


@dataclass(frozen=True)
class Section:
    """Its parts are drawn in this order. One with only a heading and a note is left out."""

    heading: str = ""
    cautions: Sequence[str] = ()
    findings: Sequence[str] = ()
    figures: Sequence[str] = ()
    """Names among the page's figures. One that is not there is skipped."""
    pictures: Sequence[tuple[str, str]] = ()
    """Each one's address and caption."""
    grid: Grid | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    note: str = ""
    level: Literal["main", "minor", "folded"] = "main"
    in_terminal: bool = False
    """The terminal shows only its words and its grid."""


@dataclass(frozen=True)
class Report:
    title: str
    opening: Opening | None
    sections: Sequence[Section]
