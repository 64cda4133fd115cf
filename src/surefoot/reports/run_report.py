"""A run's report.html."""

from surefoot.reports.figures import inline_svg
from surefoot.reports.history import class_shares_by_round, metric_by_round, pool_by_round
from surefoot.reports.noise_summary import is_judged_with_noise, is_through_noise, judged
from surefoot.reports.pages import write_page
from surefoot.reports.reliability import event_diagram, reliability_diagram
from surefoot.reports.run_summary import CLASS_HEADER, summarize
from surefoot.runs import layout
from surefoot.runs.run import Run


def write_run_report(run: Run) -> None:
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
    course = {
        "Accuracy by round": metric_by_round(history, "accuracy", "Accuracy", run.best_round),
        "ECE by round": metric_by_round(history, "ece", "ECE, as trained", run.best_round),
        "Pool size by round": pool_by_round(history, result["data"]["train"]),
        "Class shares by round": class_shares_by_round(history, result["data"]["classes"]),
    }
    write_page(
        run.out / layout.REPORT,
        "run.html",
        summary=summarize(run),
        result=result,
        split=split,
        with_noise=is_judged_with_noise(run) or is_through_noise(run),
        positive=repr(audit.binary["positive"]) if audit.binary else None,
        class_header=CLASS_HEADER,
        diagrams=diagrams,
        course=[inline_svg(figure, description) for description, figure in course.items()],
    )
