"""A study's report.html, with its figures as PDF and its tables beside it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from surefoot.files.atomic import replacing, write_text
from surefoot.files.table_writer import write_table
from surefoot.reports import study_figures, study_summary
from surefoot.reports.figures import class_shares_by_round, inline_svg, styled
from surefoot.reports.pages import write_page
from surefoot.reports.reliability import reliability_diagram
from surefoot.reports.study_figures import Course, short
from surefoot.reports.study_summary import Question, Record, number, questions, results_table

_MOST_DRAWN = 60
_MOST_NAMED = 12
_CLOSE_UPS = 2
_OURS = re.compile(r"q\d+-[a-z0-9-]+\.pdf")
_GROUPS = {"test": "test_", "validation": "validation_", "cost": ""}
_MARKS = {"better": "+", "worse": "-", "same": "=", "unclear": "?"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"[": "{[}", "*": "{*}", "±": r"$\pm$", "–": "--"}
)


def write_study_report(out: Path, summary: Record, course: Callable[[str], Course | None]) -> None:
    write_study_files(out, summary)
    questions = study_summary.questions(summary)
    (out / "figures").mkdir(exist_ok=True)
    written, figures = set(), []
    for place, question in enumerate(questions, 1):
        sections: dict[str, list[Markup]] = {}
        for section, name, figure in _figures(question, course):
            path = out / "figures" / f"q{place}-{name}.pdf"
            written.add(path)
            description = f"{name.replace('-', ' ')}: {question.name}"
            sections.setdefault(section, []).append(_both_forms(figure, description, path))
        figures.append(sections)
    for path in set((out / "figures").iterdir()) - written:
        if _OURS.fullmatch(path.name):
            path.unlink()
    write_page(
        out / "report.html",
        "study.html",
        summary=summary,
        questions=list(zip(questions, figures, strict=True)),
        words=study_summary,
        most_drawn=_MOST_DRAWN,
    )


@styled()
def _both_forms(figure: Figure, description: str, path: Path) -> Markup:
    svg = inline_svg(figure, description)
    figure.set_layout_engine(None)  # it is laid out already, which is half the work
    with replacing(path) as stream, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(stream, format="pdf", metadata={"CreationDate": None})
    return svg


def _figures(
    question: Question, course: Callable[[str], Course | None]
) -> Iterator[tuple[str, str, Figure]]:
    """Each figure, after its section of the page and its file's name."""
    question = replace(question, arms=question.arms[:_MOST_DRAWN])
    courses = {arm["name"]: found for arm in question.arms if (found := course(arm["name"]))}
    if not courses:
        return
    if question.pairs:
        yield "differences", "differences", study_figures.differences(question)
    yield "bars", "ece-bars", study_figures.ece_bars(question)
    for name, metric in (("accuracy", "accuracy"), ("ece", question.ece)):
        yield "cost", f"{name}-against-cost", study_figures.against_cost(question, metric)

    baselines = [arm["baseline"] for arm in question.arms if arm["baseline"]]
    by_interest = dict.fromkeys([*baselines[:1], *question.ranking, *courses])
    ranked = [name for name in by_interest if name in courses]
    ranked.sort(key=lambda name: question.arm(name)["is_control"])
    for group, metric in Course.FIGURES:
        if any(f"{group} {metric}" in found.curves for found in courses.values()):
            figure = study_figures.curves(question, courses, ranked[:_MOST_NAMED], group, metric)
            yield "rounds", f"{group}-{metric}-by-round", figure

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


def write_study_files(out: Path, summary: Record) -> None:
    _write_rows(out / "runs.csv", list(_run_rows(summary)))
    _write_rows(out / "summary.csv", [_arm_row(arm) for arm in summary["arms"]])
    write_text(out / "summary.tex", _latex(summary))


def _run_rows(summary: Record) -> Iterator[dict[str, Any]]:
    for arm in summary["arms"]:
        for run in arm["runs"]:
            row = {"arm": arm["name"], "question": arm["question"]}
            row |= {key: run[key] for key in ("seed", "state", "message", "key")}
            for group, prefix in _GROUPS.items():
                row |= {prefix + name: value for name, value in run[group].items()}
            yield row | _options(arm)


def _arm_row(arm: Record) -> dict[str, Any]:
    row = {"arm": arm["name"], "question": arm["question"], "baseline": arm["baseline"]}
    row |= {"seeds": len(arm["seeds"]), **arm["counts"]}
    for group, prefix in _GROUPS.items():
        for name, figure in arm[group].items():
            row |= {f"{prefix}{name}_{key}": figure[key] for key in ("mean", "sd")}
    for name, figure in arm["comparisons"].get(arm["baseline"], {}).items():
        low, high = figure["interval"] or (None, None)
        row |= {f"{name}_difference": figure["difference"], f"{name}_low": low}
        row |= {f"{name}_high": high, f"{name}_verdict": figure["verdict"]}
        row[f"{name}_seeds_needed"] = figure["seeds_needed"]
    for entry in arm["published"][:1]:
        row |= {f"published_{name}": value for name, value in entry.items()}
    return row | _options(arm)


def _options(arm: Record) -> dict[str, Any]:
    """Prefixed, since `rounds` is both an option and a result."""
    return {"data": arm["data"]} | {f"option_{n}": value for n, value in arm["options"].items()}


def _write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    ordered = sorted(names, key=lambda name: name.startswith("option_"))
    write_table(path, [{n: np.array([row.get(n) for row in rows], object) for n in ordered}])


def _latex(summary: Record) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}. Mean and sd over seeds; cost in epoch equivalents."]
    for question in questions(summary):
        table = results_table(question, question.shown)
        title = f"{question.name}, on {question.split}".translate(_LATEX)
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            rf"\multicolumn{{{len(table.header)}}}{{l}}{{{title}}} \\",
            line([cell.translate(_LATEX) for cell in table.header]),
            r"\midrule",
            *map(line, _marked(question, table.rows)),
            r"\bottomrule",
            rf"\multicolumn{{{len(table.header)}}}{{l}}{{\footnotesize {_key(question)}}} \\",
            r"\end{tabular}",
            "",
        ]
    return "\n".join(lines)


def _marked(question: Question, rows: list[list[str]]) -> list[list[str]]:
    """A results table's rows in LaTeX, with each column's best and each verdict."""
    cells = [[cell.translate(_LATEX) for cell in row] for row in rows]
    for column, metric in enumerate(question.shown, 2):
        means = {
            arm["name"]: arm[question.split][metric]["mean"]
            for arm in question.arms
            if arm["name"] in question.ranking and metric in arm[question.split]
        }
        best = (max if metric.endswith("accuracy") else min)(means.values(), default=None)
        for arm, row in zip(question.arms, cells, strict=True):
            if arm["name"] in means and number(metric, means[arm["name"]]) == number(metric, best):
                row[column] = rf"\textbf{{{row[column]}}}"
            if word := arm["comparisons"].get(arm["baseline"], {}).get(metric, {}).get("verdict"):
                row[column] += rf"\rlap{{$^{{{_MARKS[word]}}}$}}"
    return cells


def _key(question: Question) -> str:
    baselines = {arm["baseline"] for arm in question.arms if arm["baseline"]}
    labels = [arm["label"] for arm in question.arms if arm["name"] in baselines]
    against = labels[0].translate(_LATEX) if len(labels) == 1 else "the arm's baseline"
    marks = ", ".join(f"$^{{{mark}}}$~{word}" for word, mark in _MARKS.items())
    return "Bold: the best mean." + f" Against {against}: {marks}." * bool(labels)
