"""Surefoot inside scikit-learn: estimators, and scorers of calibration.

Names are imported on first use, so that each pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot.sklearn.classifier import Classifier as Classifier
    from surefoot.sklearn.recalibration import Recalibrated as Recalibrated
    from surefoot.sklearn.recalibration import scorer as scorer

_HOMES = {
    "Classifier": "classifier",
    "Recalibrated": "recalibration",
    "scorer": "recalibration",
}
__all__: list[str] = []
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
