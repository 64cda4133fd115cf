"""Train a classifier on the right samples at the right time; learn if its confidence holds.

Names are imported on first use, so that work on predictions never pays for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot import metrics as metrics
    from surefoot.calibration.accumulator import Accumulator as Accumulator
    from surefoot.calibration.audit import audit as audit
    from surefoot.calibration.noise import fit_noise as fit_noise
    from surefoot.calibration.scaling import fit_temperature as fit_temperature
    from surefoot.errors import DivergedError as DivergedError
    from surefoot.errors import InputError as InputError
    from surefoot.errors import SurefootWarning as SurefootWarning
    from surefoot.files.calibrator_files import fit_recalibrator as fit_recalibrator
    from surefoot.files.calibrator_files import load_recalibrator as load_recalibrator
    from surefoot.integrations.sampler import Sampler as Sampler
    from surefoot.models.exported import load_onnx as load_onnx
    from surefoot.runs.comparing import compare as compare
    from surefoot.runs.deciding import decide as decide
    from surefoot.runs.estimating import estimate as estimate
    from surefoot.runs.exporting import export as export
    from surefoot.runs.job import plan as plan
    from surefoot.runs.monitoring import monitor as monitor
    from surefoot.runs.predicting import load as load
    from surefoot.runs.recalibrating import recalibrate as recalibrate
    from surefoot.runs.reviewing import review as review
    from surefoot.runs.scoring import score as score
    from surefoot.runs.training import train as train
    from surefoot.selection.policy import Choice as Choice
    from surefoot.selection.policy import Policy as Policy
    from surefoot.studies.api import study as study
    from surefoot.studies.reporting import report as report

_HOMES = {
    "Accumulator": "calibration.accumulator",
    "Choice": "selection.policy",
    "Policy": "selection.policy",
    "Sampler": "integrations.sampler",
    "study": "studies.api",
    "export": "runs.exporting",
    "decide": "runs.deciding",
    "compare": "runs.comparing",
    "report": "studies.reporting",
    "estimate": "runs.estimating",
    "review": "runs.reviewing",
    "score": "runs.scoring",
    "DivergedError": "errors",
    "InputError": "errors",
    "SurefootWarning": "errors",
    "audit": "calibration.audit",
    "fit_noise": "calibration.noise",
    "fit_recalibrator": "files.calibrator_files",
    "load_recalibrator": "files.calibrator_files",
    "fit_temperature": "calibration.scaling",
    "recalibrate": "runs.recalibrating",
    "load": "runs.predicting",
    "load_onnx": "models.exported",
    "monitor": "runs.monitoring",
    "plan": "runs.job",
    "train": "runs.training",
}
__all__ = ["metrics"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("metrics", "sklearn"):
        return import_module(f"surefoot.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("surefoot")
    if name in _HOMES:
        return getattr(import_module(f"surefoot.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'surefoot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
