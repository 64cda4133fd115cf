"""The columns beside a file's predictions that an audit uses: weights, clusters and groups."""

import re
from collections.abc import Sequence

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.audit import sampled
from surefoot.calibration.groups import MOST_UNBANDED, PERIOD_NAMES, column_and_cut
from surefoot.calibration.inputs import RowError
from surefoot.calibration.predictions import Predictions
from surefoot.data.readers import dates
from surefoot.errors import InputError, warn
from surefoot.files.cells import MISSING
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.tables import Table

_PEOPLE = (
    "patient|subject|participant|person|customer|client|borrower|account|member|user|household"
)
_NAMES_AN_INDIVIDUAL = re.compile(
    rf"({_PEOPLE})[\W_]?(id|no|nr|number)?|ids?|mrn|pid", re.IGNORECASE
)
_YEAR_FIRST = re.compile(r"\d{4}-\d\d($|-\d\d)")
_NAMES_SOMETHING = re.compile(r".+[\W_]id", re.IGNORECASE)


def with_sampling(
    rows: Predictions, file: PredictionFile, weights: str | None, clusters: str | None = None
) -> Predictions:
    """`rows` are those of `file`, in its order."""
    try:
        return sampled(
            rows,
            file.numbers(weights) if weights else None,
            file.column(clusters) if clusters else None,
        )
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
    """Fractions and dates in a local form, which need the table to read them."""
    different = [cell for cell in dict.fromkeys(cells.tolist()) if cell.lower() not in MISSING]
    if different and all(map(dates.looks_like_date, different)):
        if all(_YEAR_FIRST.match(cell) for cell in different):
            return cells
        day_first = dates.proven_day_first(different)
        if day_first is None and any(map(dates.needs_an_order, different)):
            raise InputError(
                f"{file.path}: in column {name!r}, {different[0]!r} could have the day or the "
                f"month first. Write the dates as 2024-03-31, or give `by={name}:each`."
            )
        return np.floor(dates.days(cells, bool(day_first))).astype("M8[D]")
    if any("," in cell or "." in cell or "%" in cell for cell in different[:1000]):
        numbers = file.numbers_or_none(name)
        if numbers is not None and (cut or len(different) > MOST_UNBANDED):
            return numbers
    return cells


def warn_of_repeated_ids(file: PredictionFile, by: Sequence[str]) -> None:
    """A column such as site_id is passed over if it has few values, or is audited by."""
    rows, grouped = len(file.predictions.labels), {column_and_cut(name)[0] for name in by}
    for name in file.source.columns if isinstance(file.source, Table) else file.source:
        is_individual = _NAMES_AN_INDIVIDUAL.fullmatch(name)
        if not is_individual and (name in grouped or not _NAMES_SOMETHING.fullmatch(name)):
            continue
        if (column := file.column(name)).shape != (rows,):
            continue
        ids = [id_ for id_ in column.tolist() if id_ != ""]
        different = len(set(ids))
        if different < len(ids) and (is_individual or different > MOST_UNBANDED):
            warn(
                f"Column {name!r} repeats: {rows:,} rows have {different:,} different ids. Rows "
                "that share one are taken as independent, so the intervals may be too narrow and "
                f"the verdict a false alarm. Give `cluster_column={name}`."
            )
            return
