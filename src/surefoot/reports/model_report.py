"""A loaded model, as a notebook shows it."""

from surefoot.calibration.audit import Audit
from surefoot.data.readers.new_samples import Reader
from surefoot.errors import listing
from surefoot.reports.audit_report import abstention_section
from surefoot.reports.document import Grid, Report, Section


def model_report(reader: Reader, held_out: Audit | None = None) -> Report:
    columns = reader.columns
    roles = {"number": columns.numbers, "date": columns.dates, "category": columns.categories}
    roles["text"] = columns.texts
    inputs = {name: role for role, names in roles.items() for name in names}
    sections = [
        Section(findings=[f"Classes: {listing(reader.classes, 30)}."]),
        Section("Inputs", grid=Grid(("column", "read as"), [*inputs.items()], is_prose=True)),
        *([abstention_section(held_out)] if held_out else []),
    ]
    return Report(f"A model of {len(reader.classes):,} classes", None, sections)
