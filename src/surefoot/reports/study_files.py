"""A study's tables for other programs: runs.csv, summary.csv and summary.tex."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.files.atomic import write_text
from surefoot.files.table_writer import write_table
from surefoot.reports.study_summary import Record, questions, results_table

_GROUPS = {"test": "test_", "validation": "validation_", "cost": ""}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
    | {"[": "{[}", "*": "{*}", "±": r"$\pm$", "–": "--"}
)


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
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}. Mean and sd over seeds; cost in epoch equivalents."]
    for question in questions(summary):
        table = results_table(question, question.shown)
        title = f"{question.name}, on {question.split}".translate(_LATEX)
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            rf"\multicolumn{{{len(table.header)}}}{{l}}{{{title}}} \\",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    return "\n".join(lines)
