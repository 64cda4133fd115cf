"""The folder of `audit`, `monitor`, `compare` or `estimate`: a JSON file, a page, and tables."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, shown
from surefoot.files.atomic import write_json
from surefoot.files.own_outputs import keeping, remove_own
from surefoot.files.table_writer import write_table
from surefoot.paths import user_path
from surefoot.reports.document import Report
from surefoot.runs import layout
from surefoot.runs.layout import holds_training

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def result_file(out: str | Path | None, command: str, samples: Any) -> Path | None:
    """Where the command's JSON will go, unless writing that folder would lose something."""
    if out is None:
        return None
    folder = user_path(out)
    result = folder / f"{command}.json"
    if any(place.is_file() for place in (folder, *folder.parents)):
        raise InputError(f"{shown(folder)} is a file, or lies in one. Give `out` a folder.")
    if holds_training(folder):
        raise InputError(f"{shown(folder)} holds a run. Give `out` another folder.")
    if (folder / layout.REPORT).exists() and not result.exists():
        raise InputError(
            f"{shown(folder)} has a {layout.REPORT} that `surefoot {command}` did not write. Give "
            "`out` another folder."
        )
    for name in (layout.CHECK, layout.CHANGED, layout.LABELS):
        with suppress(OSError, TypeError):  # either may not exist, and the samples may be no path
            if (folder / name).samefile(user_path(samples)):
                raise InputError(
                    f"The input is in {shown(folder)}, and would be lost. Give another `out`."
                )
    return result


def write_results(
    file: Path,
    result: Mapping[str, Any],
    report: Report,
    figures: "Mapping[str, Figure]",
    tables: Mapping[str, Mapping[str, Any]],
) -> None:
    """Each table has its cells by column. One without rows replaces an older one by nothing."""
    from surefoot.reports.pages import write_page  # it imports matplotlib

    file.parent.mkdir(parents=True, exist_ok=True)
    with keeping(file):
        write_json(file, result)
    with keeping(page := file.with_name(layout.REPORT)):
        write_page(page, report, figures)
    for name, columns in tables.items():
        if not any(map(len, columns.values())):
            remove_own(file.parent / name)
            continue
        with keeping(file.parent / name):
            write_table(file.parent / name, [columns])


def by_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, "") for row in rows], object) for name in names}
