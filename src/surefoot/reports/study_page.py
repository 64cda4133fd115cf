"""A study's report.html, with its figures as PDF and its tables beside it."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from surefoot.files.atomic import write_bytes
from surefoot.reports import study_figures, study_summary
from surefoot.reports.document import Report
from surefoot.reports.figures import class_shares_by_round, figure_file
from surefoot.reports.pages import write_page
from surefoot.reports.reliability import reliability_diagram
from surefoot.reports.study_exhibit_figures import draw_exhibit
from surefoot.reports.study_exhibits import exhibits_of
from surefoot.reports.study_figures import Course, short
from surefoot.reports.study_files import write_study_files
from surefoot.reports.study_report import MOST_DRAWN, study_report
from surefoot.reports.study_summary import Question, Record

_MOST_NAMED = 12
_CLOSE_UPS = 2
_OURS = re.compile(r"q\d+-[a-z0-9-]+\.pdf")


def write_study_report(out: Path, summary: Record, course: Callable[[str], Course | None]) -> None:
    write_study_files(out, summary)
    (out / "figures").mkdir(exist_ok=True)
    report, figures, paths = study_page(out, summary, course)
    write_page(out / "report.html", report, figures)
    for name, figure in figures.items():
        write_bytes(paths[name], figure_file(figure, "pdf"))
    for path in {*(out / "figures").iterdir()} - {*paths.values()}:
        if _OURS.fullmatch(path.name):
            path.unlink()


def study_page(
    out: Path, summary: Record, course: Callable[[str], Course | None]
) -> tuple[Report, dict[str, Figure], dict[str, Path]]:
    """The report, its figures, and each figure's own file."""
    course = functools.cache(course)
    questions = study_summary.questions(summary)
    exhibits = [exhibit for exhibit in exhibits_of(summary) if exhibit.has_results]
    drawings = [exhibit for exhibit in exhibits if exhibit.kind != "table"]
    figures = {exhibit.name: draw_exhibit(exhibit, course) for exhibit in drawings}
    paths, names = {exhibit.name: out / exhibit.file for exhibit in drawings}, []
    for place, question in enumerate(questions, 1):
        names.append(by_kind := defaultdict[str, list[str]](list))
        for kind, file, figure in _figures(question, course, summary["featured"]):
            name = f"{file}: {question.name}"
            figures[name], paths[name] = figure, out / "figures" / f"q{place}-{file}.pdf"
            by_kind[kind].append(name)
    reported = {page.parent.name for page in out.glob("runs/*/report.html")}
    return study_report(summary, names, reported), figures, paths


def _figures(
    question: Question, course: Callable[[str], Course | None], featured: list[str]
) -> Iterator[tuple[str, str, Figure]]:
    """Each figure, after its section of the page and its file's name."""
    question = replace(question, arms=question.arms[:MOST_DRAWN])
    courses = {arm["name"]: found for arm in question.arms if (found := course(arm["name"]))}
    if not courses:
        return
    if question.pairs:
        yield "differences", "differences", study_figures.differences(question)
    yield "bars", "ece-bars", study_figures.ece_bars(question)
    total_costs = {arm["options"].get("total_cost") for arm in question.arms}
    if len(total_costs) > 1 or total_costs == {None}:
        for name, metric in (("accuracy", "accuracy"), ("ece", question.ece)):
            yield "cost", f"{name}-against-cost", study_figures.against_cost(question, metric)

    baselines = [arm["baseline"] for arm in question.arms if arm["baseline"]]
    by_interest = dict.fromkeys([*baselines[:1], *featured, *question.ranking, *courses])
    ranked = [name for name in by_interest if name in courses]
    ranked.sort(key=lambda name: question.arm(name)["is_control"])
    for name in dict.fromkeys(name for found in courses.values() for name in found.curves):
        figure = study_figures.curves(question, courses, ranked[:_MOST_NAMED], name)
        yield "rounds", f"{name.replace(' ', '-')}-by-round", figure

    numbers = {arm["name"]: place for place, arm in enumerate(question.arms, 1)}

    def title(name: str) -> str:
        return f"{short(question.arm(name)['label'], 34)}, seed {courses[name].seed}"

    for name in ranked[:_CLOSE_UPS]:
        run = courses[name].example
        figure = reliability_diagram(run.test or run.validation, "As trained")
        figure.suptitle(title(name), x=0.02, ha="left", size=10)
        yield "reliability", f"reliability-arm-{numbers[name]}", figure
    selecting = [n for n in ranked if question.arm(n)["options"].get("order", "none") != "none"]
    for name in selecting[: 2 * _CLOSE_UPS]:
        run = courses[name].example
        figure = class_shares_by_round(run.history, run.to_dict()["data"]["classes"])
        figure.axes[0].set_xlabel(f"Round of {title(name)}")
        yield "shares", f"class-shares-arm-{numbers[name]}", figure
