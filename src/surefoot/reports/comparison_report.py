"""A new run against an old one, in words, tables and a figure."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from surefoot.decisions.rivalry import BETTER, UNCLEAR, WORSE
from surefoot.errors import counted, listing
from surefoot.reports.audit_report import COMPARED
from surefoot.reports.document import Grid, KeyFigure, Opening, Report, Section, Step, Tone
from surefoot.reports.key_figures import figure_text, interval_text, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = Mapping[str, Any]
_RECALLS, _MOST_DRAWN = "Change in recall", 20
_HEADER = ("old", "new", "difference", "95% interval", "the new run is")


def comparison_report(result: Record) -> Report:
    metrics, promise = result["metrics"], result["promise"]
    accuracies = [percent(promise["accuracy"][side]) for side in ("old", "new")]
    sections = [
        Section(cautions=result["notes"]),
        Section(
            "Overall",
            grid=Grid(
                ("", *_HEADER), [[COMPARED[n], *_cells(n, own)] for n, own in metrics.items()]
            ),
            note="The intervals are paired, so they leave out the noise that both runs share. "
            "'Unclear' means that an interval holds 0, not that the runs are equal. A run that "
            "lacks a row's class has no NLL.",
            in_terminal=True,
        ),
        Section(
            f"Under a promise of {100 * promise['target_accuracy']:g}% accuracy",
            grid=Grid(
                ("", *_HEADER),
                [["answered", *_cells("accuracy", promise["answered"])]]
                + [["right, of those", *accuracies, "", "", ""]] * bool(result["labelled"]),
            ),
            note="A run that cannot show that accuracy answers no row.",
            in_terminal=True,
        ),
        Section(
            "By class",
            figures=[_RECALLS],
            grid=Grid(
                ("class", "rows", *_HEADER),
                [
                    [c["class"], f"{c['rows']:,}", *_cells("recall", c)]
                    for c in _worst_first(result)
                ],
            ),
            note="The recall of each class with ten labelled rows or more. The intervals allow "
            "for the number of classes (Bonferroni).",
        ),
        Section(
            "The commonest changes",
            grid=Grid(
                ("old answer", "new answer", "rows"),
                [[own["old"], own["new"], f"{own['count']:,}"] for own in result["changes"]],
                is_prose=True,
            ),
            note="changed.csv lists every row whose answer changed.",
        ),
    ]
    return Report(f"{result['new']} against {result['old']}", _opening(result), sections)


def comparison_figures(result: Record) -> "dict[str, Figure]":
    from surefoot.reports.figures import GREY, interval_plot

    largest = sorted(result["by_class"], key=lambda own: -abs(own["difference"] or 0))[:_MOST_DRAWN]
    drawn = (own for own in _worst_first(result) if own in largest and own["interval"])
    if not (changes := {own["class"]: own | {"value": own["difference"]} for own in drawn}):
        return {}
    figure = interval_plot(_RECALLS, changes)
    figure.axes[0].axvline(0, color=GREY, linewidth=1)
    return {_RECALLS: figure}


def _worst_first(result: Record) -> list[dict[str, Any]]:
    return sorted(result["by_class"], key=lambda own: own["difference"] or 0)


def _cells(name: str, found: Record) -> list[str]:
    return [
        *(figure_text(name, found[side]) for side in ("old", "new")),
        figure_text(name, found["difference"], "+"),
        interval_text(name, found["interval"], "+"),
        found["verdict"] if found["interval"] else "",
    ]


def _opening(result: Record) -> Opening:
    outcomes = ", ".join(f"{count:,} {kind}" for kind, count in result["outcomes"].items())
    meaning = f"of {counted(result['rows'], 'row')}" + f"; {outcomes}" * bool(outcomes)
    figures = [KeyFigure("Answers changed", f"{result['changed']:,}", meaning=meaning)]
    if accuracy := result["metrics"].get("accuracy"):
        old, new, difference, interval, _ = _cells("accuracy", accuracy)
        meaning = f"from {old} to {new}" if accuracy["old"] is not None else ""
        figures.insert(0, KeyFigure("Change in accuracy", difference, interval, meaning))
    tone: Tone = (
        "bad" if result["verdict"] == WORSE else "good" if result["is_no_worse"] else "unsure"
    )
    steps = []
    if result["to_check"] and result["verdict"] in (None, UNCLEAR):
        rows = f"{result['out']}/check.csv" if result["out"] else "`to_check`"
        steps.append(
            Step(
                f"Fill in `label` in {rows} from the top down, and compare again with that as "
                "`--checked`. Only rows whose answer changed can tell the runs apart."
            )
        )
    elif result["verdict"] == UNCLEAR and not result["is_no_worse"]:
        steps.append(Step("Compare on more rows, or allow a larger `--margin`."))
    return Opening(figures, _verdict(result), tone, [*_reasons(result)], steps)


def _verdict(result: Record) -> str:
    margin, accuracy = f"{100 * result['margin']:g}%", result["metrics"].get("accuracy")
    if result["verdict"] is None:
        return "Without enough labels, nothing shows which run is better."
    if result["verdict"] == BETTER:
        return "The new run is better."
    if result["verdict"] == WORSE:
        fault = "less accurate" if accuracy["verdict"] == WORSE else "worse calibrated"
        return f"The new run is {fault}."
    if result["is_no_worse"]:
        return f"The new run is no worse: any loss of accuracy is under {margin} of the rows."
    return (
        f"It is unclear which run is better. The new one may be wrong on over {margin} more rows."
    )


def _reasons(result: Record) -> Iterator[str]:
    for verdict in (WORSE, BETTER):
        if names := [repr(own["class"]) for own in result["by_class"] if own["verdict"] == verdict]:
            yield f"Its recall is {verdict} for {listing(names, 4)}."
    for kind, whose in (("added", "new"), ("removed", "old")):
        if names := result["classes"][kind]:
            yield f"Only the {whose} run knows {listing(map(repr, names), 4)}."
