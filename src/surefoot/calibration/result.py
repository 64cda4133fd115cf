"""Everything that can be said of a set of predictions, in one object."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from surefoot.calibration.binary import Events, binary_view, reliability
from surefoot.calibration.bins import Curve
from surefoot.calibration.intervals import Interval, ece_interval, ks_interval, share_interval
from surefoot.calibration.metrics import Tally
from surefoot.calibration.verdict import against_tolerance, top_label_test


@dataclass(frozen=True)
class Audit:
    """docs/audit.md describes each field. One that the input cannot give is None."""

    n: int
    accuracy: float
    ece: float
    mce: float
    ks: float
    cece: float
    nll: float | None = None
    brier: float | None = None
    classwise_ece: float | None = None
    adaptive_ece: float | None = None
    smooth_ece: float | None = None
    balanced_accuracy: float | None = None
    confidence: float | None = None
    ece_floor: float | None = None
    verdict: str | None = None
    p_value: float | None = None
    tolerance: dict[str, Any] | None = None
    intervals: dict[str, Interval | None] = field(default_factory=dict)
    binary: dict[str, Any] | None = field(default=None, repr=False)
    reliability: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """Each occupied bin's `low`, `high`, `count`, `confidence`, `accuracy` and `band`."""
    per_class: list[dict[str, Any]] = field(default_factory=list, repr=False)
    risk_coverage: list[dict[str, Any]] = field(default_factory=list, repr=False)
    groups: "dict[str, Audit] | None" = field(default=None, repr=False)
    against: "Audit | None" = field(default=None, repr=False)
    differences: dict[str, dict[str, Any]] | None = field(default=None, repr=False)
    approximation: dict[str, float] | None = field(default=None, repr=False)
    recalibrated: "Audit | None" = field(default=None, repr=False)
    method: str | None = None
    temperature: float | None = None
    cross_fitted: bool = field(default=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Audit":
        """A key that another version wrote is skipped, and one that it did not is left empty."""
        values: dict[str, Any] = dict.fromkeys(("n", "accuracy", "ece", "mce", "ks", "cece"))
        values |= {f.name: stored[f.name] for f in fields(cls) if stored.get(f.name) is not None}
        for name in values.keys() & {"recalibrated", "against"}:
            values[name] = cls.from_dict(values[name])
        if "groups" in values:
            values["groups"] = {name: cls.from_dict(g) for name, g in values["groups"].items()}
        return cls(**values)


def assemble(
    tally: Tally,
    curve: Curve,
    events: Events | None,
    names: tuple[str, ...],
    *,
    complete: bool = True,
    tolerance: float | None = None,
) -> Audit:
    sums, bins = tally.binned, tally.bins
    test, ks, correct = top_label_test(sums), curve.ks(), float(sums.observed.sum())
    binary = binary_view(events, tally.mean("brier"), bins) if events else None
    intervals = {
        "accuracy": share_interval(correct, sums.n),
        "ece": ece_interval(sums),
        "ks": ks_interval(ks, sums),
        **{loss: tally.interval(loss) if complete else None for loss in ("nll", "brier")},
    }
    leading = binary or {"verdict": test.verdict, "p_value": test.p_value, "intervals": intervals}
    return Audit(
        n=sums.n,
        accuracy=correct / sums.n,
        ece=sums.error,
        mce=sums.largest_gap,
        ks=ks,
        cece=tally.cece(),
        nll=tally.mean("nll") if complete else None,
        brier=tally.mean("brier") if complete else None,
        classwise_ece=float(tally.classwise_errors().mean()) if complete else None,
        adaptive_ece=curve.equal_mass(bins).error,
        smooth_ece=curve.smooth_ece(),
        balanced_accuracy=tally.balanced_accuracy(),
        confidence=float(sums.predicted.sum() / sums.n),
        ece_floor=test.floor,
        verdict=leading["verdict"],
        p_value=leading["p_value"],
        tolerance=against_tolerance(leading["intervals"]["ece"], tolerance) if tolerance else None,
        intervals=intervals,
        binary=binary,
        reliability=reliability(sums, test, np.arange(bins + 1) / bins, ("confidence", "accuracy")),
        per_class=tally.per_class(names, complete),
        risk_coverage=tally.risk_coverage(),
    )
