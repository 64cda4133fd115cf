"""What `surefoot audit --out` writes: a page, its figures as PNG, and the numbers as JSON."""

import io
from pathlib import Path
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.errors import InputError
from surefoot.files.atomic import write_bytes, write_json
from surefoot.files.calibrator_files import Calibrator
from surefoot.reports.audit_summary import AuditSummary

FORMAT_VERSION = 1
REPORT, RESULT, CALIBRATOR = "report.html", "audit.json", "recalibrator.json"

_STAGES = {"": "As given", "-recalibrated": "Recalibrated", "-other": "The other model"}
_FIGURES = [f"{kind}{stage}.png" for kind in ("events", "reliability") for stage in _STAGES]
_OURS = (REPORT, CALIBRATOR, "risk-coverage.png", *_FIGURES)


def check(folder: Path) -> None:
    """Only an earlier audit's files are replaced."""
    if any(place.is_file() for place in (folder, *folder.parents)):
        raise InputError(f"{folder} is a file, or lies in one. Give `out` a folder.")
    taken = [name for name in _OURS if (folder / name).exists()]
    if taken and not (folder / RESULT).exists():
        raise InputError(
            f"{folder} has a {taken[0]} that no audit wrote. Give `out` another folder."
        )


def write(
    folder: Path,
    audit: Audit,
    summary: AuditSummary,
    stored: dict[str, Any],
    calibrator: Calibrator | None,
) -> None:
    # Imported here, so that an audit with no report does not wait for matplotlib.
    from surefoot.reports.figures import inline_svg, styled
    from surefoot.reports.pages import write_page
    from surefoot.reports.reliability import event_diagram, reliability_diagram, risk_coverage

    stages = dict(zip(_STAGES, (audit, audit.recalibrated, audit.against), strict=True))
    figures = {}
    for kind, draw in (("events", event_diagram), ("reliability", reliability_diagram)):
        for suffix, stage in stages.items():
            if stage and (stage.binary or kind != "events"):
                figures[f"{kind}{suffix}.png"] = draw(stage, _STAGES[suffix])
    figures["risk-coverage.png"] = risk_coverage(audit)

    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / RESULT, stored)
    for name in {*_FIGURES} - {*figures}:
        (folder / name).unlink(missing_ok=True)
    if calibrator:
        calibrator.save(folder / CALIBRATOR)
    else:
        (folder / CALIBRATOR).unlink(missing_ok=True)
    for name, figure in figures.items():
        with styled():
            figure.savefig(png := io.BytesIO(), format="png", dpi=150)
        write_bytes(folder / name, png.getvalue())
    svgs = [
        inline_svg(figure, figure.get_axes()[0].get_title("left")) for figure in figures.values()
    ]
    write_page(
        folder / REPORT, "audit.html", summary=summary, figures=svgs, is_binary=bool(audit.binary)
    )
