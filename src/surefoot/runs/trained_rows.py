"""Which samples a run has learnt from, so that it is never judged on them.

A mark lets its holder test whether a sample was among them. So marks are private files of a run.
"""

from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.copies import is_no_chance
from surefoot.data.raw import mixed, text_hashes
from surefoot.data.rows import Rows
from surefoot.errors import InputError, shown, warn
from surefoot.files.npz import read_npz, write_npz
from surefoot.models.reference import Reference
from surefoot.runs import layout
from surefoot.runs.new_rows import NewRows

_BY_CHANCE = 0.01


def marks_of_rows(rows: Rows) -> dict[str, Integers]:
    """In a table of few values, new rows equal old ones by chance. There the id must match too."""
    part, used = rows.corpus.whole, np.flatnonzero(rows.in_use)
    hashes, ids = part.raw.hashes()[used], part.ids[used]
    for prefix in filter(None, rows.corpus.id_prefixes):
        ids = np.array([id_.removeprefix(prefix) for id_ in ids.tolist()])
    samples = np.where(is_no_chance(part, used), hashes, mixed(hashes, text_hashes(ids)))
    groups = np.zeros(0, str) if part.groups is None else part.groups[used]
    return {"samples": samples, "groups": text_hashes(groups[groups != ""])}


def write_trained_rows(out: Path, *marks: dict[str, Integers]) -> None:
    (out / layout.PRIVATE).mkdir(exist_ok=True)
    joined = {kind: np.unique(np.concatenate([own[kind] for own in marks])) for kind in marks[0]}
    write_npz(out / layout.TRAINED_ROWS, **joined)


def read_trained_rows(run: Path) -> dict[str, Integers] | None:
    path = run / layout.TRAINED_ROWS
    return read_npz(path, ["samples", "groups"]) if path.is_file() else None


def has_trained_on(run: Path, reference: Reference | None, new: NewRows) -> tuple[Array, Array]:
    """For each new row: whether the run learnt from it, and whether from another of its group."""
    hashes, groups = new.found["hash"], new.found["group"]
    if marks := read_trained_rows(run):
        with_id = mixed(hashes, text_hashes(new.found["id"]))
        is_same = np.isin(hashes, marks["samples"]) | np.isin(with_id, marks["samples"])
        return is_same, np.isin(text_hashes(groups), marks["groups"]) & ~is_same
    # Its unfamiliar flag knows a sample of them.
    is_same = np.isin(new.found.get("mark", hashes), reference.seen if reference else [])
    if not reference or reference.share_trained_on(new.found["mark"]) > _BY_CHANCE:
        raise InputError(
            f"The run in {shown(run)} has no {layout.TRAINED_ROWS}, and "
            + ("some of these rows trained it. " if reference else "no other record of its rows. ")
            + ("Give only rows that it has not seen, or train it" if reference else "Train it")
            + " again into a new folder."
        )
    if (groups != "").any():
        warn(f"The run in {shown(run)} does not say which groups it has seen. Give none of those.")
    return is_same, np.zeros(len(hashes), bool)
