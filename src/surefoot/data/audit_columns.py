"""The columns beside a file's predictions that an audit uses: weights, clusters and groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.audit import sampled
from surefoot.calibration.classes import NO_NAME
from surefoot.calibration.groups import MOST_UNBANDED, PERIOD_NAMES, column_and_cut
from surefoot.calibration.inputs import RowError
from surefoot.calibration.predictions import Predictions
from surefoot.data.readers.groups import NONE, fewest_groups, individuals_among
from surefoot.errors import InputError
from surefoot.files.cells import MISSING
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.table import Table
from surefoot.shares import group_numbers


def with_sampling(
    rows: Predictions, file: PredictionFile, weights: str | None, clusters: str | None = None
) -> Predictions:
    """`rows` are those of `file`, in its order. A run's own file brings weights and clusters."""
    if not isinstance(file.source, Table):
        weights, clusters = (
            given or (name if name in file.source and "ids" in file.source else None)
            for given, name in ((weights, "weights"), (clusters, "clusters"))
        )
    names = None if clusters in (None, NONE) else file.column(clusters or "")
    try:
        return sampled(rows, file.numbers(weights) if weights else None, names)
    except RowError as error:
        raise InputError(f"{file.where(error.row)}: {error.cause}") from None


def group_columns(file: PredictionFile, by: Sequence[str]) -> dict[str, Array]:
    columns = {}
    headings = file.source.columns if isinstance(file.source, Table) else file.source
    for given in by:
        if ":" in given and given in headings:  # a column's whole name, such as ratio:2
            given += ":auto"
        if given in columns:
            raise InputError(f"`by` names {given!r} twice. Give each column once.")
        name, cut = column_and_cut(given)
        if name not in headings and (column := name.rpartition(":")[0]) in headings:
            raise InputError(
                f"`by={given}` does not say how to group {column!r}. After the colon, give cuts "
                f"such as 40,65, or one of: each, bands, {', '.join(PERIOD_NAMES)}."
            )
        cells = file.column(name)
        columns[given] = (
            cells if cut == "each" or cells.dtype != object else _typed(file, name, cut, cells)
        )
    return columns


def _typed(file: PredictionFile, name: str, cut: str, cells: Array) -> Array:
    """Fractions in a local form, which need the table to read them."""
    different = [cell for cell in dict.fromkeys(cells.tolist()) if cell.lower() not in MISSING]
    if any("," in cell or "." in cell or "%" in cell for cell in different[:1000]):
        numbers = file.numbers_or_none(name)
        if numbers is not None and (cut or len(different) > MOST_UNBANDED):
            return numbers
    return cells


def clustered(
    rows: Predictions,
    file: PredictionFile,
    weights: str | None,
    named: str | None,
    by: Sequence[str] = (),
) -> tuple[Predictions, str | None]:
    """`with_sampling`, and the column of clusters. By default that is one which names a repeated
    person, account or device, unless the audit is `by` it. There, a row without a name is alone.
    """
    rows = with_sampling(rows, file, weights, named)
    if named or rows.clusters is not None:
        return rows, None if named == NONE else named
    names = file.source.columns if isinstance(file.source, Table) else file.source
    taken = {*file.used, *(column_and_cut(name)[0] for name in by)}
    candidates = (n for n in names if fewest_groups(n) and n not in taken)
    candidates = (n for n in candidates if file.column(n).shape == rows.labels.shape)
    columns = individuals_among(candidates, file.column, labels=rows.labels)
    if (found := next(iter(columns), None)) is None:
        return rows, None
    cells = file.column(found).astype(str)
    clusters = np.unique(
        group_numbers(np.where(np.isin(cells, [*NO_NAME]), "", cells)), return_inverse=True
    )[1]
    file.assumptions.append(
        f"Rows are grouped by {found!r} ({clusters.max() + 1:,} groups); "
        "--group-column overrules that."
    )
    return replace(rows, clusters=clusters), found
