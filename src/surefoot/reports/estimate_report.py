"""An estimate in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.errors import counted
from surefoot.reports.document import Grid, KeyFigure, Opening, Report, Section, Step
from surefoot.reports.labels import on_repeats, share_cell

Record = Mapping[str, Any]
SHARES, SOURCES = "The classes' true shares", "Each source's accuracy"
_MOST_CLASSES_ACROSS = 6
_THEN = "Add their id and label to the end of the checks, and estimate again."


def estimate_report(result: Record) -> Report:
    labelled = result["label_shares"]
    shares = [
        [name, _cell(share), f"{labelled[name]:.1%}" if result["label_accuracy"] else "–"]
        for name, share in result["class_shares"].items()
    ]
    sections = [
        Section(cautions=result["notes"]),
        Section(
            "Classes",
            figures=[SHARES],
            grid=Grid(("class", "true share", as_labelled(result)), shares),
            note="Each interval is a 95% one for these rows, and holds on its own.",
            in_terminal=True,
        ),
        *_of_groups(result),
        *_of_sources(result["sources"]),
    ]
    return Report(f"{result['name']}: {counted(result['rows'], 'row')}", _opening(result), sections)


def as_labelled(result: Record) -> str:
    return "by the consensus" if len(result["sources"]) > 1 else "as labelled"


def _opening(result: Record) -> Opening:
    checks, figures, steps = result["checks"], [], []
    given = "Consensus right" if len(result["sources"]) > 1 else "Labels right"
    for name, key in ((given, "label_accuracy"), ("Once mended", "mended_accuracy")):
        if share := result[key]:
            value, _, interval = _cell(share).partition("\n")
            figures.append(KeyFigure(name, value, interval))
    verdict = (
        f"For the classes' shares, the {counted(checks['rows'], 'check')} are worth about "
        f"{result['worth']:,} random ones."
    )
    reasons = [on_repeats(checks["repeats"])] if checks["repeats"] else []
    if guarantee := result["guarantee"]:
        goal = f"at least {100 * guarantee['target_accuracy']:g}% right, with 95% confidence"
        if count := len(guarantee["ids"]):
            reasons.append(f"Once {counted(count, 'more row')} are checked, the labels are {goal}.")
            steps.append(Step("Check the rows that labels.csv marks under to_check. " + _THEN))
        else:
            reasons.append(f"The mended labels are {goal}.")
    return Opening(figures, verdict, "unsure", reasons, steps)


def _of_groups(result: Record) -> Iterator[Section]:
    by_size = sorted(result["class_shares"], key=lambda n: -result["class_shares"][n]["value"])
    classes = by_size[:_MOST_CLASSES_ACROSS]
    more = " estimate.json has the rarer classes too." * (len(by_size) > len(classes))

    def cells(found: Record) -> list[str]:
        return [*(_cell(found["class_shares"][n]) for n in classes), _cell(found["label_accuracy"])]

    for column, groups in result["groups"].items():
        rows = [
            [name or "(empty)", f"{own['checks']:,}", *cells(own)] for name, own in groups.items()
        ]
        grid = Grid((column, "checks", *classes, "labels right"), rows, needs_intervals=True)
        yield Section(f"By {column}", grid=grid, note=f"True shares.{more}", in_terminal=True)
        rows = [
            [f"{d['group']} less {d['less']}", *cells(d)] for d in result["differences"][column]
        ]
        yield Section(
            f"Differences by {column}",
            grid=Grid((column, *classes, "labels right"), rows),
            note="In points. Where an interval leaves out 0, chance hardly explains it.",
            level="minor",
        )


def _of_sources(sources: list[Record]) -> Iterator[Section]:
    rows = [[own["source"], f"{own['labels']:,}", _cell(own["accuracy"])] for own in sources]
    if len(rows) > 1:
        yield Section(
            "Sources",
            figures=[SOURCES],
            grid=Grid(("source", "labels", "accuracy"), rows),
            note="By the lower end of the interval.",
            in_terminal=True,
        )
    for own in sources:
        rows = [[n, _cell(own["precision"].get(n)), _cell(r)] for n, r in own["recall"].items()]
        yield Section(
            f"Precision and recall of {own['source']}"
            if len(sources) > 1
            else "The labels by class",
            grid=Grid(("class", "precision", "recall"), rows),
            level="folded" if len(sources) > 1 else "main",
        )


def _cell(share: Record | None) -> str:
    return share_cell(**share, digits=1) if share else "–"
