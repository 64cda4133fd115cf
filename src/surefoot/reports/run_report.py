"""The report.html of a run, and that of a user's own loop, which has only a history."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.calibration.audit import Audit
from surefoot.reports.figures import (
    History,
    class_shares_by_round,
    inline_svg,
    metric_by_round,
    pool_by_round,
)
from surefoot.reports.findings import METRIC_NAMES
from surefoot.reports.labels import labels_section
from surefoot.reports.model_summary import MEMBER_HEADER, member_rows
from surefoot.reports.pages import write_page
from surefoot.reports.reliability import event_diagram, reliability_diagram
from surefoot.reports.run_opening import loop_opening
from surefoot.reports.run_summary import (
    CLASS_HEADER,
    is_judged_with_noise,
    is_through_noise,
    judged,
    summarize,
)

if TYPE_CHECKING:
    from surefoot.runs.run import Run


_COLUMNS = ("ece", "ks", "nll")


def write_run_report(run: "Run", path: Path) -> None:
    result, history, judging = run.to_dict(), run.history, judged(run)
    split = "test" if run.test else "validation"
    audit = run.test or run.validation
    stages = {"As trained": audit, "Recalibrated": audit.recalibrated}
    if is_judged_with_noise(run):
        stages = {"As trained": audit, "With noise": judging}
    diagram = event_diagram if audit.binary else reliability_diagram
    diagrams = [
        inline_svg(diagram(stage, title), f"Reliability diagram: {title}")
        for title, stage in stages.items()
        if stage
    ]
    course = (
        {
            "Accuracy by round": metric_by_round(history, "accuracy", "Accuracy", run.best_round),
            "ECE by round": metric_by_round(history, "ece", "ECE, as trained", run.best_round),
            "Pool size by round": pool_by_round(history, result["data"]["train"]),
            "Class shares by round": class_shares_by_round(history, result["data"]["classes"]),
        }
        if "checkpoint" in result["options"]
        else {}
    )
    write_page(
        path,
        "run.html",
        summary=summarize(run),
        result=result,
        split=split,
        member_header=MEMBER_HEADER,
        member_rows=member_rows(result),
        with_noise=is_judged_with_noise(run) or is_through_noise(run),
        positive=repr(audit.binary["positive"]) if audit.binary else None,
        labels=labels_section(run.noise),
        class_header=CLASS_HEADER,
        diagrams=diagrams,
        course=[inline_svg(figure, description) for description, figure in course.items()],
    )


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
    opening, figures = None, {}
    if audits:
        split, audit = next(iter(audits.items()))
        opening = loop_opening(audit, split, latest[split]["round"] + 1)
        figures["Accuracy by round"] = metric_by_round(history, "accuracy", "Accuracy", None)
        figures["ECE by round"] = metric_by_round(history, "ece", "ECE", None)
    figures["Pool size by round"] = pool_by_round(history, setup["samples"])
    figures["Class shares by round"] = class_shares_by_round(history, classes)
    write_page(
        path,
        "loop.html",
        recipe=recipe,
        opening=opening,
        rounds=len(history),
        planned_rounds=planned_rounds,
        last=history[-1],
        setup={name: value for name, value in setup.items() if name != "labels"},
        diagrams=[_diagram(audit, split) for split, audit in audits.items()],
        header=["round", "steps", "pool", "accuracy", *(METRIC_NAMES[name] for name in _COLUMNS)],
        rows=[_row(entry) for entry in history if entry["validation"]],
        course=[inline_svg(figure, description) for description, figure in figures.items()],
    )


def _diagram(audit: Audit, split: str) -> str:
    """With two classes the verdict is about the positive one, so the diagram is too."""
    draw = event_diagram if audit.binary else reliability_diagram
    return inline_svg(draw(audit, split.title()), f"Reliability diagram: {split}")


def _row(entry: Mapping[str, Any]) -> list[str]:
    counts = (entry["round"] + 1, entry["steps"], entry["pool"]["size"])
    figures = entry["validation"]
    return [
        *(f"{count:,}" for count in counts),
        f"{figures['accuracy']:.1%}",
        *("–" if figures[name] is None else f"{figures[name]:.3f}" for name in _COLUMNS),
    ]
