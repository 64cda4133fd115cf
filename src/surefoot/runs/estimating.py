"""`surefoot.estimate`: the true classes' shares and the labels' accuracy, with no final model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.groups import Grouping
from surefoot.data.rows import Rows
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import InputError, counted, warn
from surefoot.labels import population
from surefoot.labels.check_sample import CheckSample
from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.targets import NO_LABEL
from surefoot.progress import reporter_for
from surefoot.recipe.keywords import ReviewOptions
from surefoot.reports.document import Report
from surefoot.reports.estimate_report import estimate_report
from surefoot.runs import layout
from surefoot.runs.label_files import mended_labels
from surefoot.runs.label_findings import describe_repeats
from surefoot.runs.labelling import Labeller, StatedLabeller
from surefoot.runs.result_folder import result_file, write_results
from surefoot.runs.subject import Subject, opened
from surefoot.showing import Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_MOST_SOURCES = 30


@dataclass(frozen=True, repr=False)
class Estimate(Shown):
    """What `surefoot.estimate` found. Each share is a dict of its `value` and its 95% `interval`.

    Attributes
    ----------
    class_shares : dict
        The true share of each class.
    label_accuracy : dict
        The share of the labels, or of the votes' consensus, that are right.
    worth : int
        How many random checks alone would tell the classes' shares as well.
    sources : list of dict
        Each source's `accuracy`, and its `precision` and `recall` by class. The best come first.
    groups, differences : dict
        For each column of `by`: the shares in each group, and those of one group less another's.
    guarantee : dict
        With `target_accuracy`: the `ids` that a person must still check.

    Examples
    --------
    >>> surefoot.estimate("answers.csv", checked="checks.csv").class_shares  # doctest: +SKIP
    """

    name: str
    rows: int
    checks: dict[str, Any]
    worth: int
    class_shares: dict[str, dict[str, Any]]
    label_accuracy: dict[str, Any] | None
    label_shares: dict[str, float]
    mended_accuracy: dict[str, Any]
    sources: list[dict[str, Any]]
    groups: dict[str, dict[str, Any]]
    differences: dict[str, list[dict[str, Any]]]
    guarantee: dict[str, Any] | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and dicts, as `surefoot estimate --json` prints them."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def __repr__(self) -> str:
        right = self.label_accuracy and f", {self.label_accuracy['value']:.1%} of labels right"
        return f"<Estimate of {self.name}: {counted(self.checks['rows'], 'check')}{right or ''}>"

    def figures(self) -> "dict[str, Figure]":
        from surefoot.reports.estimate_page import estimate_figures

        return estimate_figures(self.to_dict())

    def _report(self) -> Report:
        return estimate_report(self.to_dict())


def estimate(
    data: Any,
    *,
    checked: Any,
    by: str | Sequence[str] = (),
    target_accuracy: float | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Unpack[ReviewOptions],
) -> Estimate:
    """Estimate the true classes' shares and each source's accuracy, from a few checks.

    Parameters
    ----------
    data
        As for `review`; or a table of labels, votes or probabilities without the samples.
    checked : str, Path or DataFrame
        The checks. Those that `review` draws with `aim="estimate"` give the narrowest intervals.
    by : str or list of str, optional
        Columns of the table. Each one's groups get estimates, and so do their differences.
    target_accuracy : float, optional
        Mark the rows that a person must still check, for the finished labels to be so right.
    out : str or Path, optional
        A folder for a page, the figures as JSON, and the mended labels.
    progress : bool
        As for `train`.
    **options
        As for `review`.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> rows = surefoot.review("digits", aim="estimate", model="linear", progress=False)
    >>> checks = rows.assign(label=rows.given_label)
    >>> found = surefoot.estimate("digits", checked=checks, model="linear", progress=False)
    >>> round(found.class_shares["3"]["value"], 2)
    0.1
    """
    by, file = [by] if isinstance(by, str) else [*by], result_file(out, "estimate", data)
    target = DecisionSettings(target_accuracy).target_accuracy
    subject = Subject.of(data, checked, options)
    reporter = reporter_for(progress)
    if not subject.has_checks:
        raise InputError(
            f"{subject.checks_file or '`checked`'} holds no checks. Make some with surefoot "
            "review `aim=estimate`."
        )
    with opened(subject, options, reporter, by) as (rows, labeller, split):
        _refuse_too_few(rows)
        found = labeller.estimate(rows)
        to_check = None if target is None else _still_to_check(rows, labeller, found, target)
    sample = rows.check_sample().knowing(found)
    groups = {own.column or "": _of_groups(sample, rows, found, own) for own in split}
    counts = np.bincount(found.given[rows.is_kept] + 1, minlength=len(rows.classes) + 1)[1:]
    result = Estimate(
        name=rows.corpus.name,
        rows=int(rows.is_drawable.sum()),
        checks={
            "rows": len(found.checks),
            "drawn": int(sample.checks.random.sum()),
            "repeats": describe_repeats(rows, found),
        },
        worth=round(sample.worth(len(rows.classes))),
        **population.of_rows(sample, found.given, rows.classes),
        label_shares=dict(zip(rows.classes, (counts / max(1, counts.sum())).tolist(), strict=True)),
        mended_accuracy=asdict(population.mended_accuracy(sample, found)),
        sources=_sources(sample, rows),
        groups=groups,
        differences={column: population.differences(own) for column, own in groups.items()},
        guarantee=None
        if to_check is None
        else {"target_accuracy": target, "ids": rows.ids[to_check].tolist()},
        notes=[*rows.notes, *_notes(sample)],
    )
    if file:
        marks = {} if to_check is None else {"to_check": np.where(to_check, "yes", "")}
        tables = {layout.LABELS: mended_labels(rows, found, **marks)}
        write_results(file, result.to_dict(), result._report(), result.figures(), tables)
    for note in result.notes:
        warn(note)
    return result


def _still_to_check(
    rows: Rows, labeller: Labeller | StatedLabeller, found: LabelEstimate, target: float
) -> Array:
    """As the last draw left it. So answering the marked rows finishes them, and marks no others."""
    lines, then = [*rows.checked.lines.values()], rows
    until = 1 + max(place for place, line in enumerate(lines) if line.is_by_chance)
    if until < len(lines):
        then = replace(rows, checked=rows.checked.first(until))
    estimate = found if then is rows else labeller.estimate(then)
    marked = population.still_to_check(then.check_sample().knowing(estimate), estimate, target)
    marked[found.checks.rows] = False
    return np.asarray(marked & rows.is_kept)


def _refuse_too_few(rows: Rows) -> None:
    checks = rows.check_sample().checks
    if not checks.can_estimate:
        answered = rows.sources.checks.answered
        raise InputError(
            f"Of {counted(len(answered), 'check')}, {answered.random.sum():,} were drawn with a "
            f"known chance, and an estimate needs {FEWEST_RANDOM}. The others can mend labels, in "
            "surefoot train, but say nothing of the rows that were not checked. If nothing but "
            "chance picked them, write random in a column 'drawn'. If their column 'chance' was "
            "removed, put it back. Else draw more, with surefoot review `aim=estimate`."
        )


def _of_groups(
    sample: CheckSample, rows: Rows, found: LabelEstimate, grouping: Grouping
) -> dict[str, Any]:
    numbers, groups = grouping.numbers(len(rows)), {}
    for number, name in enumerate(grouping.rows):
        if (among := (numbers == number) & rows.is_drawable).any():
            sizes = {"rows": int(among.sum()), "checks": len(sample.checks.among(among))}
            groups[name] = sizes | population.of_rows(sample, found.given, rows.classes, among)
    return groups


def _sources(sample: CheckSample, rows: Rows) -> list[dict[str, Any]]:
    said = {"labels": rows.labels} if (rows.labels != NO_LABEL).any() else {}
    if rows.voted and (votes := rows.sources.votes):
        cast = np.bincount(votes.annotators)
        busiest = np.argsort(-cast, kind="stable")[: min(_MOST_SOURCES, np.count_nonzero(cast))]
        said = {rows.voted.annotators[s]: votes.of_source(s, len(rows)) for s in busiest}
    found = [
        {"source": n} | population.of_source(sample, own, rows.classes) for n, own in said.items()
    ]
    return sorted(found, key=lambda own: -own["accuracy"]["interval"][0])


def _notes(sample: CheckSample) -> list[str]:
    counts = {
        "{} drawn and left without an answer": len(sample.checks) - len(sample.checks.answered),
        "{} that no check was drawn from, perhaps added since": len(sample.unreached),
    }
    return [
        f"The intervals allow for anything in {what.format(counted(count, 'row'))}."
        for what, count in counts.items()
        if count
    ]
