"""Several tables, such as one a month, as one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.data.corpus import counts_rows
from surefoot.data.options import ReadingOptions
from surefoot.data.readers import exports
from surefoot.data.readers.annotations import by_sample
from surefoot.data.readers.image_paths import ImageFinder, path_column
from surefoot.data.readers.tabular import open_table, sample_ids
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.frames import as_table, is_frame
from surefoot.files.table import FILE, ID, IN_MEMORY, PREFIX, Table
from surefoot.files.tables import is_table, joined
from surefoot.options.declaring import are_several
from surefoot.paths import user_path


def are_several_tables(data: Any) -> bool:
    """Not a pair (x, y) of frames. A later month of one column shares it with the first."""
    if not are_several(data):
        return False
    may_be_pair = len(data) == 2 and all(map(is_frame, data)) and len(data[1].columns) == 1
    return not may_be_pair or (isinstance(data, list) and data[1].columns[0] in data[0].columns)


def pooled(sources: Sequence[Any], options: ReadingOptions) -> Table:
    """With the columns that all have. If ids repeat, each takes its file's name: `march/17`."""
    tables = [_opened(source, options) for source in sources]
    names = _names(sources)
    own_ids = [sample_ids(table, None, []).tolist() for table in tables]
    do_repeat = len({*[id_ for own in own_ids for id_ in own]}) < sum(map(len, own_ids))
    label = next(filter(None, (exports.find_label(t, options.label_column) for t in tables)), None)
    shared = [name for name in tables[0].columns if all(table.find(name) for table in tables)]
    # Ids that only count rows tie nothing. Other ones that repeat name the same customer.
    if do_repeat and all(counts_rows(own) or counts_rows(own, 1) for own in own_ids):
        shared = [name for name in shared if name != tables[0].find("id")]
    parts, left_out = [], dict[str, None]()
    for table, name, ids in zip(tables, names, own_ids, strict=True):
        columns = {column: table.find(column) for column in shared}
        if label and (own := table.find(label) or exports.find_label(table, options.label_column)):
            columns[label] = own
        left_out |= dict.fromkeys(n for n in table.columns if n not in columns.values())
        left_out.pop(table.find("id") or "", None)
        prefix = f"{name}/" * do_repeat
        file = f"DataFrame {name}" if table.path == IN_MEMORY else table.name
        about = {FILE: np.full(len(table), file, object), PREFIX: np.full(len(ids), prefix, object)}
        about[ID] = about[PREFIX] + np.array(ids, object)
        about |= table.about
        cells = {column: _cells(table, own or "", tables) for column, own in columns.items()}
        parts.append(replace(table, by_name=cells, about=about))
    if left_out:
        warn(f"Not every file has the columns {listing(map(repr, left_out))}. They are left out.")
    return replace(joined(parts), path=tables[-1].path)


def _opened(source: Any, options: ReadingOptions) -> Table:
    if is_frame(source):
        return by_sample(as_table(source), options.label_column)
    if not is_table(path := user_path(source)):
        raise InputError(
            f"{shown(path)} is no table, and only tables can be joined. Give files such as CSV; "
            "for images, tables of paths and labels."
        )
    table = open_table([path.absolute()], options)
    if paths := path_column(table, table.columns, urls=False):  # which start at its own folder
        return table.with_column(paths, ImageFinder(options.image_root).files(table, paths))
    return table


def _names(sources: Sequence[Any]) -> list[str]:
    """Each file's own name, or else its folder's; or its place, from 1."""
    paths = [user_path(own).resolve() for own in sources if isinstance(own, str | Path)]
    for twice in (path for path in paths if paths.count(path) > 1):
        raise InputError(f"{shown(twice)} is given twice. Give each file once.")
    for names in ([path.stem for path in paths], [path.parent.name for path in paths]):
        if len({*names}) == len(sources):
            return names
    return [str(place + 1) for place in range(len(sources))]


def _cells(table: Table, column: str, tables: list[Table]) -> Any:
    """Files may differ in their decimal marks, which the joined table could not tell apart."""
    do_differ = len({own.mark_in(column) for own in tables if own.find(column)}) > 1
    numbers = table.numbers_or_none(column) if do_differ else None
    return table.cells(column) if numbers is None else numbers
