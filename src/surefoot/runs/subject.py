"""What is reviewed or estimated: data with or without its samples, or a run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surefoot.arrays import Integers
from surefoot.calibration.groups import Grouping, column_and_cut, groupings
from surefoot.data.labels_alone import labels_alone
from surefoot.data.readers.published import NAMES
from surefoot.data.readers.several import are_several_tables, pooled
from surefoot.data.readers.tabular import open_table, sample_ids
from surefoot.data.rows import Rows, make_rows
from surefoot.errors import InputError, quietly, shown
from surefoot.files.frames import are_records, as_table, is_frame
from surefoot.files.table import Table
from surefoot.files.tables import is_table
from surefoot.labels.targets import one_hot
from surefoot.names import Names
from surefoot.paths import user_path
from surefoot.progress import Progress
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import REVIEW_OPTIONS, Request, judging_request, request
from surefoot.runs import layout
from surefoot.runs.encoder_choice import with_best_encoder
from surefoot.runs.job import Job, prepare
from surefoot.runs.labelling import Labeller, StatedLabeller
from surefoot.runs.layout import holds_training
from surefoot.runs.run import Run, read_run

_MOST_GROUPS_AS_CLUES = 50


@dataclass(frozen=True)
class Subject:
    """What is to be reviewed."""

    data: Any
    asked: Request
    """Without the checks."""
    checked: Any
    """As that option; but a single path need not exist yet."""
    recipe: Path | None
    """That of the run which was given in place of data."""

    @classmethod
    def of(cls, data: Any, checked: Any, options: Mapping[str, Any]) -> "Subject":
        if idle := [name for name in Options.parse(options) if name not in REVIEW_OPTIONS]:
            raise InputError(f"`{idle[0]}` has no effect on which rows are chosen. Drop it.")
        data = data.out if isinstance(data, Run) else data
        recipe, is_path = None, isinstance(data, str | Path) and data not in NAMES
        if is_path and holds_training(user_path(data)):
            recipe, data = user_path(data) / layout.RECIPE, _data_of_run(user_path(data))
        asked = request(recipe, options) if recipe else judging_request(options)
        from_file = dict(asked.from_file)
        of_run = from_file.pop("checked", None)
        if isinstance(checked, str | Path):
            checked = user_path(checked)
        elif checked is None:
            checked = of_run
        else:  # in a loop, the first checks are an empty frame
            checked = Options.parse({"checked": checked})["checked"] if len(checked) else None
        return cls(data, replace(asked, from_file=from_file), checked, recipe)

    @property
    def checks_file(self) -> Path | None:
        return self.checked if isinstance(self.checked, Path) else None

    @property
    def has_checks(self) -> bool:
        return has_rows(self.checks_file) if self.checks_file else self.checked is not None

    @property
    def with_checks(self) -> Request:
        if not self.has_checks:
            return self.asked
        return replace(self.asked, given={**self.asked.given, "checked": self.checked})

    def prepared(self) -> Job:
        asked = self.with_checks
        return with_best_encoder(prepare(self.data, asked, for_review=True), asked, Progress())


def _data_of_run(run: Path) -> str:
    source: str | list[str] | None = read_run(run).to_dict()["data"].get("source")
    if isinstance(source, list):
        raise InputError(
            f"The run in {shown(run)} was trained on several files, and each has its own checks. "
            f"Give one of them in the run's place, such as {shown(Path(source[-1]))}."
        )
    if source is None:
        raise InputError(
            f"The run in {shown(run)} does not say where its data is. Give the data in its place."
        )
    if source not in NAMES and not Path(source).exists():
        raise InputError(
            f"The run in {shown(run)} was trained on {source}, which is no longer there. Give the "
            "data in the run's place."
        )
    return source


def has_rows(checks: Path) -> bool:
    if checks.is_file() and checks.suffix.lower() in (".csv", ".tsv"):
        return len(checks.read_bytes().strip().splitlines()) > 1
    return checks.exists()


class Opened(NamedTuple):
    rows: Rows
    labeller: Labeller | StatedLabeller
    groupings: list[Grouping]


@contextmanager
def opened(
    subject: Subject, stated: Mapping[str, Any], progress: Progress, by: Sequence[str] = ()
) -> Iterator[Opened]:
    """Without samples, the groups `by` are all that is known of a row beside its label."""
    with progress.stage("Reading the data"):
        table, reading = _table_of(subject), subject.with_checks.resolve()
        if by and not table:
            raise InputError(
                "`by` names columns, and this data is no single table. Give one, or drop it."
            )
        alone = table and labels_alone(table, reading, [column_and_cut(name)[0] for name in by])
    if not (table and alone):
        job = subject.prepared()
        split = _groupings(table, job.rows, by) if table else []
        with job.learner.machine():
            yield Opened(job.rows, Labeller.for_review(job, progress, stated), split)
        return
    if idle := {"model", "encoder"} & {*stated}:
        raise InputError(f"`{min(idle)}` has no effect on a table without samples. Drop it.")
    rows = make_rows(alone.corpus, reading.model_copy(update={"folds": 2}), for_review=True)
    split = _groupings(table, rows, by)
    few = (own for own in split if len(own.rows) <= _MOST_GROUPS_AS_CLUES)
    flags = [one_hot(own.numbers(len(rows)), len(own.rows)) for own in few]
    yield Opened(rows, StatedLabeller(alone.log_probs[_places(table, rows)], flags), split)


def _table_of(subject: Subject) -> Table | None:
    data = subject.data
    if is_frame(data) or are_records(data):
        return as_table(data)
    if are_several_tables(data):
        with quietly():  # reading the samples says it all
            return pooled(data, subject.asked.resolve())
    if isinstance(data, str | Path) and is_table(path := user_path(data)) and path.is_file():
        return open_table([path], subject.asked.resolve())
    return None


def _places(table: Table, rows: Rows) -> Integers:
    """Where each row is in the table, or -1 for one of other data."""
    return Names(sample_ids(table, rows.corpus.columns.group, []).tolist()).codes(rows.ids)


def _groupings(table: Table, rows: Rows, by: Sequence[str]) -> list[Grouping]:
    if not by:
        return []
    places = _places(table, rows)
    columns = {name: np.append(table.text(column_and_cut(name)[0]), "")[places] for name in by}
    return groupings(columns, len(rows))
