"""The report.html of a run, and that of a user's own loop, which has only a history."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from surefoot.calibration.audit import Audit
from surefoot.reports.document import Grid, Report, Section
from surefoot.reports.driver_figures import driver_figures
from surefoot.reports.figures import (
    BLUE,
    ORANGE,
    History,
    class_shares_by_round,
    metric_by_round,
    new_figure,
    pool_by_round,
    styled,
)
from surefoot.reports.findings import METRIC_NAMES
from surefoot.reports.labels import CURVE
from surefoot.reports.pages import write_page
from surefoot.reports.reliability import event_diagram, reliability_diagram
from surefoot.reports.run_opening import loop_opening
from surefoot.reports.run_report import BY_ROUND, diagrams_of, run_report

if TYPE_CHECKING:
    from surefoot.runs.run import Run

_COLUMNS = ("ece", "ks", "nll")
_NO_PREDICTIONS = (
    "No predictions were recorded, so nothing is known of calibration. Call "
    "`sampler.record(validation=accumulator)` after each round; under Lightning, let "
    "`validation_step` return its logits and labels; under Transformers, set `eval_strategy`."
)


def write_run_report(run: "Run", path: Path) -> None:
    write_page(path, run_report(run), run_figures(run))


def run_figures(run: "Run") -> dict[str, Figure]:
    result, figures = run.to_dict(), _diagrams(diagrams_of(run))
    if "checkpoint" in result["options"]:
        data = result["data"]
        figures |= _by_round(run.history, data["train"], data["classes"], run.best_round)
    if (checked := run.noise.get("checked") or {}).get("curve"):
        figures[CURVE] = _curve(checked["curve"], checked["accuracy"])
    return figures | driver_figures(result.get("drivers") or {})


def write_loop_report(
    path: Path,
    recipe: str,
    history: History,
    planned_rounds: int,
    latest: Mapping[str, Mapping[str, Any]],
    setup: Mapping[str, Any],
    classes: list[str],
) -> None:
    """`latest` holds each split's last audit, with the `round` of it."""
    audits = {split: Audit.from_dict(stored) for split, stored in sorted(latest.items())}
    diagrams = _diagrams({split.title(): audit for split, audit in audits.items()})
    course, opening, last = _by_round(history, setup["samples"], classes, None), None, history[-1]
    if split := next(iter(audits), None):
        opening = loop_opening(audits[split], split, latest[split]["round"] + 1)
    cost = (
        f"Trained {len(history)} of {planned_rounds} rounds. Cost: {last['steps']:,} steps, "
        f"{last['epoch_equivalents']:.1f} epoch equivalents."
    )
    if setup.get("teacher") or setup.get("score") == "given":
        cost += " The work behind the scores comes on top of that."
    header = ["round", "steps", "pool", "accuracy", *(METRIC_NAMES[name] for name in _COLUMNS)]
    sections = [
        Section(cautions=[] if audits else [_NO_PREDICTIONS], findings=[cost]),
        Section(
            "Can its confidence be trusted?",
            figures=[*diagrams],
            note="At the last evaluation, not recalibrated. A bin with few rows says little.",
        ),
        Section("Round by round", figures=BY_ROUND if audits else BY_ROUND[2:]),
        Section(
            grid=Grid(header, [_row(entry) for entry in history if entry["validation"]]),
            note="On the validation data.",
        ),
        Section("Options", facts={name: own for name, own in setup.items() if name != "labels"}),
    ]
    write_page(path, Report(f"{recipe} in your own loop", opening, sections), diagrams | course)


def _diagrams(audits: Mapping[str, Audit]) -> dict[str, Figure]:
    """With two classes the verdict is about the positive one, so the diagram is too."""
    return {
        f"Reliability diagram: {title}": (event_diagram if own.binary else reliability_diagram)(
            own, title
        )
        for title, own in audits.items()
    }


def _by_round(
    history: History, samples: int, classes: list[str], kept: int | None
) -> dict[str, Figure]:
    figures = (
        metric_by_round(history, "accuracy", "Accuracy", kept),
        metric_by_round(history, "ece", "ECE, as trained", kept),
        pool_by_round(history, samples),
        class_shares_by_round(history, classes),
    )
    return dict(zip(BY_ROUND, figures, strict=True))


def _row(entry: Mapping[str, Any]) -> list[str]:
    counts = (entry["round"] + 1, entry["steps"], entry["pool"]["size"])
    figures = entry["validation"]
    return [
        *(f"{count:,}" for count in counts),
        f"{figures['accuracy']:.1%}",
        *("–" if figures[name] is None else f"{figures[name]:.3f}" for name in _COLUMNS),
    ]


@styled()
def _curve(points: list[dict[str, Any]], accuracy: Mapping[str, Any] | None) -> Figure:
    counts, figure = [point["checks"] for point in points], new_figure()
    low, high = zip(*(point["interval"] for point in points), strict=True)
    axes = figure.subplots()
    axes.fill_between(counts, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(counts, [p["value"] for p in points], "o-", color=BLUE, ms=4, label="the labels")
    if accuracy:
        value, ends = accuracy["value"], accuracy["interval"]
        reach = [[value - ends[0]], [ends[1] - value]]
        axes.errorbar(counts[-1], value, reach, fmt="s", color=ORANGE, label="the model")
    axes.set(title="Accuracy on true classes", xlabel="Checks")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="lower right")
    return figure
