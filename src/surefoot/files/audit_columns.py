"""The columns beside a file's predictions that an audit uses: weights, clusters and groups."""

import re
from collections.abc import Sequence

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.audit import sampled
from surefoot.calibration.groups import MOST_UNBANDED, column_and_cut
from surefoot.calibration.inputs import RowError
from surefoot.calibration.predictions import Predictions
from surefoot.errors import InputError, warn
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.tables import Table

_PEOPLE = (
    "patient|subject|participant|person|customer|client|borrower|account|member|user|household"
)
_NAMES_AN_INDIVIDUAL = re.compile(
    rf"({_PEOPLE})[\W_]?(id|no|nr|number)?|ids?|mrn|pid", re.IGNORECASE
)
_NAMES_SOMETHING = re.compile(r".+[\W_]id", re.IGNORECASE)


def with_sampling(
    rows: Predictions, file: PredictionFile, weights: str | None, clusters: str | None = None
) -> Predictions:
    """`rows` are those of `file`, in its order."""
    numbers = file.source.numbers if isinstance(file.source, Table) else file.column
    try:
        return sampled(
            rows, numbers(weights) if weights else None, file.column(clusters) if clusters else None
        )
    except RowError as error:
        raise InputError(f"{file.where(error.row)}: {error.cause}") from None


def group_columns(file: PredictionFile, by: Sequence[str]) -> dict[str, Array]:
    columns = {}
    for given in by:
        if given in columns:
            raise InputError(f"`by` names {given!r} twice. Give each column once.")
        name, cut = column_and_cut(given)
        # The table knows its decimal mark, but only the text tells the code 007 from the number 7.
        numbers = file.source.numbers_or_none(name) if isinstance(file.source, Table) else None
        is_measured = (
            numbers is not None
            and cut != "each"
            and (numbers[np.isfinite(numbers)] % 1).any()
            and (cut or len(np.unique(numbers)) > MOST_UNBANDED)
        )
        columns[given] = numbers if numbers is not None and is_measured else file.column(name)
    return columns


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
