"""What `surefoot audit --out` writes: a page, its figures and tables, and the numbers as JSON."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.errors import InputError, suggest
from surefoot.files.atomic import write_bytes
from surefoot.files.calibrator_files import Calibrator
from surefoot.files.own_outputs import keeping, remove_own
from surefoot.reports.audit_tables import TABLES, all_tables
from surefoot.reports.document import Report, Section
from surefoot.runs.result_folder import by_column, result_file, write_results

FORMAT_VERSION = 1
RESULT, CALIBRATOR, TABLE_FOLDER = "audit.json", "recalibrator.json", "tables"
FIGURE_FORMATS = ("png", "svg", "pdf")

_FIGURE_FILE = re.compile(
    r"((events|reliability)(-recalibrated|-other)?|risk-coverage|roc|precision-recall"
    r"|decision-curve|confusion-matrix|groups-\d+)\.(png|svg|pdf)"
)


def check(folder: Path, formats: Sequence[str]) -> None:
    result_file(folder, "audit", None)
    if (folder / TABLE_FOLDER).is_file():
        raise InputError(f"{folder / TABLE_FOLDER} is a file. Move it, or give another `out`.")
    for name in formats:
        if name not in FIGURE_FORMATS:
            raise InputError(f"`figure_format` is {name!r}. {suggest(name, FIGURE_FORMATS)}")


def write(
    folder: Path,
    audit: Audit,
    report: Report,
    stored: dict[str, Any],
    calibrator: Calibrator | None,
    formats: Sequence[str],
) -> None:
    """An earlier audit's files go, but no file that a person wrote or changed is lost."""
    # Imported here, so that an audit with no report does not wait for matplotlib.
    from surefoot.reports.audit_figures import all_figures
    from surefoot.reports.figures import figure_file

    (folder / TABLE_FOLDER).mkdir(parents=True, exist_ok=True)
    if calibrator:
        with keeping(folder / CALIBRATOR, always=not _is_the_last_audits(folder)):
            calibrator.save(folder / CALIBRATOR)
    found, figures = all_tables(audit), all_figures(audit)
    tables = {f"{TABLE_FOLDER}/{name}.csv": found.get(name, []) for name in TABLES}
    columns = {name: by_column(records) for name, records in tables.items()}
    write_results(folder / RESULT, stored, report, figures, columns)
    files = {f"{name}.{suffix}" for name in figures for suffix in formats}
    for path in folder.iterdir():
        if _FIGURE_FILE.fullmatch(path.name) and path.name not in files:
            remove_own(path)
    for name, figure in figures.items():
        for suffix in formats:
            with keeping(path := folder / f"{name}.{suffix}"):
                write_bytes(path, figure_file(figure, suffix))


def _is_the_last_audits(folder: Path) -> bool:
    """Whether the recalibrator there is one that an audit wrote, not one that a user saved."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        ours, there = (json.loads((folder / name).read_bytes()) for name in (RESULT, CALIBRATOR))
        return bool(ours["recalibrator"] == there)
    return False


def record(
    audit: Audit,
    sources: Mapping[str, Path | None],
    cluster_column: str | None,
    weight_column: str | None,
) -> Section:
    """What a reader needs to repeat the audit, and to know that it is of these files."""
    from importlib.metadata import version

    facts = {"Made": f"{date.today()}, by Surefoot {version('surefoot')}"}
    for role, path in ((role, path) for role, path in sources.items() if path):
        with path.open("rb") as stream:
            facts[role] = f"{path} (SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()})"
    sampling = audit.sampling or {}
    facts["Intervals"] = "95%, for independent rows"
    if clusters := sampling.get("clusters"):
        facts["Intervals"] = f"95%, for {clusters:,} independent clusters, by {cluster_column!r}"
    if total := sampling.get("total_weight"):
        facts["Weights"] = (
            f"Column {weight_column!r}, which sums to {round(total, 3):,.15g}. All figures but "
            "counts of rows are weighted."
        )
    return Section("How this was made", facts=facts)
