"""`surefoot audit` on files of any model's predictions."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surefoot.calibration.audit import (
    FEWEST_TO_CROSS_FIT,
    Audit,
    audit_predictions,
    warn_if_swapped,
)
from surefoot.calibration.classes import conventional_event
from surefoot.calibration.predictions import Predictions
from surefoot.data import audit_columns
from surefoot.errors import InputError, warn, warnings_as_notes
from surefoot.files.calibrator_files import Calibrator
from surefoot.files.matching import paired, with_classes
from surefoot.files.prediction_columns import Layout
from surefoot.files.prediction_files import PredictionFile, read_predictions
from surefoot.reports.audit_report import audit_report
from surefoot.reports.document import Report
from surefoot.runs import audit_folder


@dataclass(frozen=True)
class FileAudit:
    """What `surefoot audit` was asked."""

    file: Path
    layout: Layout
    against: Path | None
    calibrate_on: Path | None
    method: str | None
    cluster_column: str | None
    weight_column: str | None
    by: Sequence[str]
    out: Path | None
    figure_formats: Sequence[str]

    def run(self, **settings: Any) -> tuple[Audit, dict[str, Any], Report]:
        """The audit with the `settings` of `audit_predictions`, its JSON, and its report."""
        self._check()
        with warnings_as_notes(cautions := list[str]()):
            read = read_predictions(self.file, self.layout)
            audited, other, calibrator, others = read.predictions, None, None, []
            positive = self.layout.positive
            if audited.complete and audited.classes == 2 and positive is None:
                positive = read.likely_event(in_given_order=bool(self.layout.classes))
            is_enough = self.calibrate_on or len(audited.labels) >= FEWEST_TO_CROSS_FIT
            method = self.method or ("auto" if is_enough else "none")
            if self.calibrate_on:
                unpaired = replace(self.layout, id_column=None)
                others.append(read_predictions(self.calibrate_on, unpaired))
                calibrator = self._fitted_on(others[-1], audited, method)
            if self.against:
                others.append(read_predictions(self.against, self.layout))
                audited, other = paired(read, others[-1])
            audited, cluster_column = audit_columns.clustered(
                audited, read, self.weight_column, self.cluster_column, self.by
            )
            audit = audit_predictions(
                audited,
                calibrator.recalibrator if calibrator else None,
                positive=positive,
                by=audit_columns.group_columns(read, self.by) if self.by else None,
                against=other,
                cross_fit=None if method == "none" else method,
                detailed=True,
                **settings,
            )
            warn_if_swapped(audit)
        for caution in cautions:
            warn(caution)
        assumptions = read.assumptions + [
            f"{own.path.name}: {text}"
            for own in others
            for text in own.assumptions
            if text not in read.assumptions
        ]
        if self.out and audit.recalibrated and not calibrator:
            calibrator = Calibrator.fit(method, audited, self.file)
        stored = {
            "format_version": audit_folder.FORMAT_VERSION,
            **audit.to_dict(),
            "assumptions": assumptions,
            "recalibrator": calibrator.to_dict() if calibrator else None,
        }
        command = self._recalibrating(method, audited, positive)
        report = audit_report(audit, self.file, command, self.against, assumptions, cautions)
        if self.out:
            files = {"Predictions": self.file, "Other model": self.against}
            files["Fitted on"] = self.calibrate_on
            record = audit_folder.record(audit, files, cluster_column, self.weight_column)
            report = replace(report, sections=[*report.sections, record])
            audit_folder.write(self.out, audit, report, stored, calibrator, self._formats)
        return audit, stored, report

    @property
    def _formats(self) -> list[str]:
        return [name.lower() for name in self.figure_formats or ["png"]]

    def _check(self) -> None:
        if self.calibrate_on and self.method == "none":
            raise InputError("`calibrate_on` has no effect with `recalibrate=none`. Drop one.")
        if self.layout.id_column and not self.against:
            raise InputError("`id_column` only pairs rows for `against`. Drop it.")
        self.layout.check_encoding(self.file, self.against, self.calibrate_on)
        if self.figure_formats and not self.out:
            raise InputError("`figure_format` has no effect without `out`. Give that a folder.")
        if self.out:
            audit_folder.check(self.out, self._formats)

    def _fitted_on(self, other: PredictionFile, audited: Predictions, method: str) -> Calibrator:
        held_out = other.predictions
        if other.path.samefile(self.file):
            raise InputError(
                "`calibrate_on` is the audited file, on which a fit would look better than it is. "
                "Drop it, and each row is judged by a fit to the others."
            )
        if held_out.complete != audited.complete:
            raise InputError(
                f"Only one of {self.file} and {other.path} has every class's probability. Give "
                "both in the same form."
            )
        if held_out.complete:
            held_out = with_classes(held_out, audited.class_names, other.path, self.file)
        held_out = audit_columns.with_sampling(held_out, other, self.weight_column)
        return Calibrator.fit(method, held_out, other.path)

    def _recalibrating(self, method: str, audited: Predictions, positive: str | None) -> str | None:
        """The command that recalibrates the file. Only the audit's own fit has the weights."""
        if self.out:
            fit = ["--using", str(self.out / audit_folder.CALIBRATOR)]
        elif self.weight_column:
            return None
        else:
            fit = ["--fit-on", str(self.calibrate_on or self.file)]
            fit += ["--method", method] * (method != "auto")
        is_unclear = audited.values.ndim == 1 and not conventional_event(audited.class_names)
        layout = replace(self.layout, positive=positive) if is_unclear else self.layout
        out = self.file.with_stem(f"{self.file.stem}-recalibrated")
        words = ["recalibrate", str(self.file), *fit, *layout.flags, "--out", str(out)]
        return shlex.join(["surefoot", *words])
