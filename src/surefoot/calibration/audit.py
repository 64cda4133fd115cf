"""Everything that can be said of a set of predictions, in one object."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from surefoot.calibration.metrics import DEFAULT_BINS, binned, point_metrics
from surefoot.calibration.predictions import Predictions, predictions
from surefoot.calibration.recalibrators import Recalibrator


@dataclass(frozen=True)
class Audit:
    n: int
    accuracy: float
    ece: float
    mce: float
    ks: float
    cece: float
    nll: float
    brier: float
    reliability: list[dict[str, float]]
    """Each occupied bin's `low`, `high`, `count`, `confidence` and `accuracy`."""
    recalibrated: "Audit | None" = None
    method: str | None = None
    temperature: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Audit":
        recalibrated = stored["recalibrated"] and cls.from_dict(stored["recalibrated"])
        return cls(**{**stored, "recalibrated": recalibrated})


def audit(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = DEFAULT_BINS) -> Audit:
    """Measure how well predictions are calibrated."""
    return audit_predictions(predictions(labels, probs=probs, logits=logits), bins=bins)


def audit_predictions(
    audited: Predictions, recalibrator: Recalibrator | None = None, *, bins: int = DEFAULT_BINS
) -> Audit:
    recalibrated = None
    if recalibrator:
        mended = Predictions(audited.labels, recalibrator.apply(audited.logits()), are_logits=True)
        fit = recalibrator.to_dict()
        recalibrated = replace(
            audit_predictions(mended, bins=bins),
            method=fit["method"],
            temperature=fit.get("temperature"),
        )
    sums = binned(audited, bins)
    reliability = [
        {
            "low": index / bins,
            "high": (index + 1) / bins,
            "count": count,
            "confidence": float(sums.confidence[index] / count),
            "accuracy": float(sums.correct[index] / count),
        }
        for index, count in enumerate(sums.count.tolist())
        if count
    ]
    figures: dict[str, Any] = point_metrics(audited, bins)
    return Audit(len(audited.labels), **figures, reliability=reliability, recalibrated=recalibrated)
