"""What drives a run's model, in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.errors import listing
from surefoot.reports.document import Grid, Section
from surefoot.reports.key_figures import figure_text, interval_text, percent

IMPORTANCE, MOST_COLUMNS = "What each column is worth", 15
_HEADING = "What drives the model"
_NEARLY_ALL, _NEARLY_NONE, _MUCH_NLL = 0.9, 0.02, 0.3
_LEAK = "If new rows will come without it, that is a leak, and the figures are too high."


def effect_name(effect: Mapping[str, Any]) -> str:
    return f"The prediction by {effect['column']}"


def driver_sections(drivers: Mapping[str, Any]) -> Iterator[Section]:
    if columns := drivers.get("columns"):
        rows = [
            [
                own["column"],
                f"{figure_text('nll', own['value'])}\n{interval_text('nll', own['interval'])}",
                figure_text("accuracy", own["accuracy"]),
            ]
            for own in columns
        ]
        yield Section(findings=[*_on_columns(columns)], in_terminal=True, heading=_HEADING)
        yield Section(
            figures=[IMPORTANCE, *map(effect_name, drivers["effects"])],
            note=f"On {drivers['rows']:,} held-out rows. A column is worth what the model loses "
            "when it is shuffled, so two columns that say the same both look small. A curve is "
            "the mean probability if every row had that value. It shows the model, and no cause.",
        )
        grid = Grid(("column", "rise in NLL", "loss of accuracy"), rows)
        yield Section("Every column", grid=grid, level="folded")
    if terms := {name: own for name, own in drivers.get("terms", {}).items() if own}:
        rows = [
            [name, ", ".join(t["term"] for t in own), *map(percent, _shares(own[0]))]
            for name, own in terms.items()
        ]
        yield Section(
            _HEADING,
            grid=Grid(
                ("class", "telling terms", "first term: in the class", "in others"),
                rows,
                is_prose=True,
            ),
            note="The words that most set apart the held-out texts that the model gives a class. "
            "The shares are of the texts that hold the first of them.",
        )


def _shares(term: Mapping[str, Any]) -> tuple[float, float]:
    return term["share"], term["elsewhere"]


def _on_columns(columns: list[dict[str, Any]]) -> Iterator[str]:
    if not (telling := [own for own in columns if own["interval"][0] > 0]):
        yield "No single column is shown to matter."
        return
    yield f"The columns that matter most: {listing(repr(own['column']) for own in telling[:5])}."


def signs_of_a_leak(drivers: Mapping[str, Any]) -> Iterator[str]:
    columns = drivers.get("columns", ())
    telling = [own for own in columns if own["interval"][0] > 0]
    total = sum(own["value"] for own in telling)
    if len(columns) > 2 and telling and telling[0]["value"] > max(_NEARLY_ALL * total, _MUCH_NLL):
        yield f"The model rests on {telling[0]['column']!r} almost alone. {_LEAK}"
    yield from _on_giveaways({name: own for name, own in drivers.get("terms", {}).items() if own})


def _on_giveaways(terms: Mapping[str, list[dict[str, Any]]]) -> Iterator[str]:
    found = [
        f"{own[0]['term']!r} for {name!r}"
        for name, own in terms.items()
        if own[0]["share"] > _NEARLY_ALL and own[0]["elsewhere"] < _NEARLY_NONE
    ]
    if found and len(found) >= len(terms) / 2:
        yield f"One term all but names the class: {listing(found, 3)}. {_LEAK}"
