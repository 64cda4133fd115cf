"""Everything that can be said of a set of predictions, in one object."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.binary import binary_view, reliability
from surefoot.calibration.bins import bin_index
from surefoot.calibration.design import Design
from surefoot.calibration.intervals import ece_interval, ks_interval
from surefoot.calibration.metrics import METRICS, OF_ALL_CLASSES, Summed
from surefoot.calibration.tolerance import Tolerance
from surefoot.calibration.verdict import top_label_test
from surefoot.shares import Interval
from surefoot.showing import Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from surefoot.reports.document import Report


@dataclass(frozen=True, repr=False)
class Audit(Shown):
    """What `surefoot.audit` found. A figure that the input cannot give is None.

    docs/audit.md describes the main fields.

    Attributes
    ----------
    verdict : str
        "overconfident", "underconfident", "too high", "too low", "miscalibrated" or "no evidence".
    accuracy, ece, nll, brier : float
        Of the most probable class, and of all the classes' probabilities.
    intervals : dict
        A 95% interval for each of the main figures.
    binary : dict
        Of two classes, the event's own figures: O/E, slope, AUROC, ECE and more.
    tolerance : dict
        Its `answer` is "within", "outside" or "too little data".
    groups : dict
        An audit for each group.
    recalibrated, against : Audit
        After recalibration; and of the other model.

    Examples
    --------
    >>> import surefoot
    >>> surefoot.audit([0, 0, 1, 1], probs=[0.1, 0.4, 0.35, 0.8]).binary["auroc"]
    0.75
    """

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
    binary: dict[str, Any] | None = None
    reliability: list[dict[str, Any]] = field(default_factory=list)
    """Each occupied bin's `low`, `high`, `count`, `confidence`, `accuracy` and `band`."""
    per_class: list[dict[str, Any]] = field(default_factory=list)
    risk_coverage: list[dict[str, Any]] = field(default_factory=list)
    groups: "dict[str, Audit] | None" = None
    against: "Audit | None" = None
    differences: dict[str, dict[str, Any]] | None = None
    approximation: dict[str, float] | None = None
    recalibrated: "Audit | None" = None
    method: str | None = None
    temperature: float | None = None
    cross_fitted: bool = False
    sampling: dict[str, Any] | None = None
    confusion_matrix: list[list[float]] | None = None
    groupings: list[dict[str, Any]] | None = None
    adjusted_p_value: float | None = None
    """For the number of groups tested, which outside `groups` is one."""

    def __repr__(self) -> str:
        auroc = (self.binary or {}).get("auroc")
        figures = f"accuracy {self.accuracy:.4f}, " + (f"AUROC {auroc:.4f}, " if auroc else "")
        error = f"event ECE {self.binary['ece']:.4f}" if self.binary else f"ECE {self.ece:.4f}"
        return f"<Audit of {self.n:,} rows: {figures}{error}, verdict {self.verdict!r}>"

    def figures(self) -> "dict[str, Figure]":
        from surefoot.reports.audit_figures import all_figures

        return all_figures(self)

    def _report(self) -> "Report":
        from surefoot.reports.audit_report import audit_report

        return audit_report(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and dicts, as `surefoot audit --json` prints them."""
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Audit":
        """Make an audit again from its plain form.

        Parameters
        ----------
        stored : dict
            From `to_dict`, of any version. An unknown key is skipped, and a missing one left empty.

        Returns
        -------
        Audit
        """
        values: dict[str, Any] = dict.fromkeys(("n", "accuracy", "ece", "mce", "ks", "cece"))
        values |= {f.name: stored[f.name] for f in fields(cls) if stored.get(f.name) is not None}
        for name in values.keys() & {"recalibrated", "against"}:
            values[name] = cls.from_dict(values[name])
        if "groups" in values:
            values["groups"] = {name: cls.from_dict(g) for name, g in values["groups"].items()}
        return cls(**values)


@dataclass(frozen=True)
class SampledRows:
    """What intervals need where rows have weights or clusters, so that sums are not enough."""

    design: Design
    confidence: Floats
    correct: Array
    losses: dict[str, Floats]


def assemble(
    summed: Summed,
    names: tuple[str, ...],
    *,
    complete: bool = True,
    tolerance: Tolerance | None = None,
    rows: SampledRows | None = None,
) -> Audit:
    tally, events = summed.tally, summed.events
    wanted = {own.name for own in fields(Audit)} - {*(() if complete else OF_ALL_CLASSES)}
    figures: dict[str, Any] = {n: metric(summed) for n, metric in METRICS.items() if n in wanted}
    sums, bins, risk_coverage = tally.binned, tally.bins, tally.risk_coverage()
    losses = {loss: tally.interval(loss) if complete else None for loss in ("nll", "brier")}
    if rows:
        design, index = rows.design, bin_index(rows.confidence, bins)
        sums = replace(sums, noise=design.gap_noise(sums, index, rows.confidence, rows.correct))
        for loss, values in rows.losses.items():
            losses[loss] = design.mean_interval(values, 0, 2 if loss == "brier" else np.inf)
        by_count: dict[int, Interval] = {}
        for entry in risk_coverage:
            answered = rows.confidence >= entry["threshold"]
            if (count := int(np.count_nonzero(answered))) not in by_count:
                by_count[count] = design.share_interval(rows.correct, answered)
            entry |= {"count": count, "interval": by_count[count]}
    test = top_label_test(sums)
    intervals: dict[str, Any] = {
        "accuracy": list(risk_coverage[0]["interval"]),
        "ece": ece_interval(sums),
        "ks": ks_interval(figures["ks"], sums),
        **losses,
    }
    binary, leading = None, test
    if events:
        binary, leading = binary_view(events, bins, tally.mean("brier"), losses["brier"])
    error = (binary["intervals"] if binary else intervals)["ece"]
    return Audit(
        n=sums.n,
        **figures,
        balanced_accuracy=tally.balanced_accuracy(),
        confidence=float(sums.predicted.sum() / sums.n),
        ece_floor=test.floor,
        verdict=leading.verdict,
        p_value=leading.p_value,
        adjusted_p_value=leading.far_p_value,
        tolerance=tolerance.judge(error, events) if tolerance else None,
        intervals=intervals,
        binary=binary,
        reliability=reliability(sums, test, np.arange(bins + 1) / bins, ("confidence", "accuracy")),
        per_class=tally.per_class(names, complete),
        risk_coverage=risk_coverage,
    )


def figure_of(audit: Audit, name: str) -> Any:
    """By its name among the `differences`."""
    if audit.binary and name in ("binary_ece", "auroc"):
        return audit.binary[name.removeprefix("binary_")]
    return getattr(audit, name)
