"""A study's report."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from surefoot.errors import counted, listing
from surefoot.reports import study_summary as words
from surefoot.reports.document import Grid, Report, Section
from surefoot.reports.study_exhibits import exhibits_of
from surefoot.reports.study_summary import Question, Record

MOST_DRAWN = 60
_FIRST_NOTES, _MOST_NOTES = 3, 20


def study_report(
    summary: Record, figures: Sequence[Mapping[str, list[str]]] = (), reported: Collection[str] = ()
) -> Report:
    """`figures` names each question's by their kind. The runs that are `reported` have pages."""
    questions, counts = words.questions(summary), summary["counts"]
    declared = exhibits_of(summary)
    exhibits = [exhibit for exhibit in declared if exhibit.has_results]
    cautions = []
    if counts["running"] or counts["waiting"]:
        cautions.append(f"This study is unfinished. Runs: {words.progress_words(counts)}.")
    if problems := summary["problems"]:
        cautions.append(f"{len(problems)} of its runs failed or diverged, and are in no mean.")
    sections = [Section(cautions=cautions)]
    for exhibit in exhibits:
        own = Section(exhibit.heading, findings=[f"In {exhibit.file}."], in_terminal=True)
        if exhibit.kind == "table":
            table = replace(exhibit.table, is_unbroken=True)
            sections.append(replace(own, findings=[*own.findings, *exhibit.notes], grid=table))
        else:
            sections.append(replace(own, figures=[exhibit.name], note=exhibit.departure))
    verdicts = [f"{own['name']} {own['verdict']}: {own['text']}" for own in summary["claims"]]
    sections.append(Section("Claims", findings=verdicts, in_terminal=True))
    sections += map(_claim, summary["claims"])
    for place, question in enumerate(questions):
        answer = words.answer(question) if len(questions) > 1 else []
        sections += _results(question, summary, answer, in_terminal=not exhibits)
        sections += _drawings(question, figures[place] if figures else {})
        sections.append(_runs(question, reported))
    notes = [f"{note['text']} ({counted(note['runs'], 'run')})" for note in summary["notes"]]
    ending = [f"Runs: {words.progress_words(counts)}."]
    if empty := [exhibit.name for exhibit in declared if not exhibit.has_results]:
        ending.append(f"Not written, for want of a finished run: {listing(empty)}.")
    sections += [
        Section("Runs without a result", [*map(words.state_of, problems)], in_terminal=True),
        Section("Cautions from the runs", notes[:_FIRST_NOTES], in_terminal=True),
        Section("More cautions", notes[_FIRST_NOTES:_MOST_NOTES], level="folded"),
        Section(findings=ending, in_terminal=True),
    ]
    opening = words.opening(questions[0]) if len(questions) == 1 else None
    return Report(summary["title"], opening, sections)


def _claim(claim: Record) -> Section:
    lacking = claim["checks_without_arms"]
    return Section(
        f"The checks of {claim['name']}",
        findings=[f"This study lacks the arms for {lacking} of the claim's checks."]
        * bool(lacking),
        grid=words.claim_table(claim),
        level="folded",
    )


def _results(
    question: Question, summary: Record, answer: list[str], *, in_terminal: bool
) -> Iterator[Section]:
    shared, has_controls = words.common_options(question), question.arms[-1]["is_control"]
    note = (
        f"{'Controls aside, all' if has_controls else 'All'} arms have {shared}. " * bool(shared)
        + f"On {question.split}: mean ± sd over seeds, of the model that each run kept. "
        + "Recalibration is fitted on validation. "
        + "Event ECE is the error in the positive class's probability. " * (question.ece != "ece")
        + "A cost is in epoch equivalents, and after a + comes the work done beforehand for "
        + f"c-scores or a teacher. ★ marks the winner on validation. {question.footnote}"
    )
    yield Section(
        question.name,
        findings=answer,
        grid=_numbered(question, question.shown),
        note=note,
        in_terminal=in_terminal,
    )
    yield Section("More metrics", grid=_numbered(question, question.further), level="folded")
    yield Section(
        "Beside the published figures", grid=words.published_table(question), level="minor"
    )
    metrics, rows = question.compared, []
    for arm, other, found in question.pairs:
        cells = (_difference(metric, found.get(metric)) for metric in metrics)
        rows.append([f"{arm['label']}\nagainst {words.rival(other)}", *cells])
    margins = (
        f"{words.number(m, summary['margins'][m])} of {words.metric_name(m)}" for m in metrics
    )
    yield Section(
        "Differences",
        grid=Grid(["arm", *map(words.metric_name, metrics)], rows),
        note="Brackets hold intervals that, within one question and metric, all hold at once with "
        f"{summary['level']:.0%} confidence. They cover the luck of the seeds, not that of the "
        f"test set. “Same” means that the interval lies within a margin: {', '.join(margins)}. "
        "“Unclear” comes with the seeds that it would take, if the difference and the noise are as "
        "they seem.",
        level="minor",
    )


def _numbered(question: Question, metrics: list[str]) -> Grid:
    """The figures name an arm by this number."""
    table, rows = words.results_table(question, metrics), []
    for number, (arm, row) in enumerate(zip(question.arms, table.rows, strict=True), 1):
        star = " ★" * (question.ranking[:1] == [arm["name"]])
        rows.append([f"{number}. {row[0]}{star}", *row[1:]])
    return Grid(table.header, rows)


def _difference(metric: str, figure: Record | None) -> str:
    return f"{words.verdict_words(figure)}\n{words.difference(metric, figure)}" if figure else "–"


def _drawings(question: Question, names: Mapping[str, list[str]]) -> Iterator[Section]:
    def section(heading: str, *kinds: str, note: str) -> Section:
        figures = [name for kind in kinds for name in names.get(kind, ())]
        return Section(heading, figures=figures, note=note, level="minor")

    some = f"The figures show the first {MOST_DRAWN} arms. " * (len(question.arms) > MOST_DRAWN)
    yield section("", "differences", note=some)
    hollow = "Controls are hollow. " * question.arms[-1]["is_control"]
    of_cost = f"{hollow}A cost includes the work done beforehand." * ("cost" in names)
    yield section("Calibration" + " and cost" * ("cost" in names), "bars", "cost", note=of_cost)
    yield section(
        "In the course of training",
        "rounds",
        note="Means over seeds, before recalibration. A run may keep a model from before its curve "
        "ends. By cost, a curve begins after the work done beforehand. The baseline, the study's "
        "first arms and the best on validation are named; any others are grey.",
    )
    note = "The baseline and the best arms, at one seed."
    yield section("Single runs", "reliability", "shares", note=note)


def _runs(question: Question, reported: Collection[str]) -> Section:
    return Section(
        "Each arm's options and runs",
        facts={
            arm["label"]: " ".join(f"{name}={value}" for name, value in arm["options"].items())
            for arm in question.arms
        },
        links={
            f"{arm['label']}, seed {run['seed']}": f"runs/{run['key']}/report.html"
            for arm in question.arms
            for run in arm["runs"]
            if run["state"] == "done" and run["key"] in reported
        },
        level="folded",
    )
