"""One pass over a set of rows, which gives its `Audit`; and the same for each group of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.binary import event_curves
from surefoot.calibration.bins import Curve
from surefoot.calibration.design import Design
from surefoot.calibration.events import Events
from surefoot.calibration.groups import Grouping
from surefoot.calibration.metrics import Summed
from surefoot.calibration.predictions import Predictions, Rows
from surefoot.calibration.result import Audit, SampledRows, assemble
from surefoot.calibration.tally import Tally
from surefoot.calibration.tolerance import OUTSIDE, UNDECIDED, Tolerance, over_groups
from surefoot.calibration.verdict import LEVEL, NO_EVIDENCE
from surefoot.errors import listing, warn

MOST_CLASSES_IN_A_MATRIX = 200


@dataclass(frozen=True)
class Auditor:
    names: tuple[str, ...]
    positive: int | None
    bins: int
    tolerance: Tolerance | None
    thresholds: tuple[float, ...] = ()
    detailed: bool = False

    def of(
        self,
        audited: Predictions,
        parts: Callable[[Predictions], Iterable[Predictions]] = Predictions.parts,
    ) -> Audit:
        """One pass over `parts`, which may give the rows changed, and in any order."""
        n, classes, mean_weight = len(audited.labels), len(self.names), 1.0
        if audited.weights is not None:
            mean_weight = float(audited.weights.mean())
            audited = replace(audited, weights=audited.weights / mean_weight)
        is_sampled = audited.weights is not None or audited.clusters is not None
        positive = self.positive if audited.complete else None
        has_matrix = self.detailed and classes <= MOST_CLASSES_IN_A_MATRIX
        tally, matrix = Tally(classes, self.bins), np.zeros(classes**2 * has_matrix)
        kept: dict[str, Array] = {}
        start = 0
        for part in parts(audited):
            top = tally.add(part)
            columns: dict[str, Any] = {"confidence": top.confidence, "correct": top.correct}
            columns |= {"weights": part.weights, "clusters": part.clusters}
            if is_sampled and isinstance(top, Rows):
                columns |= {"nll": top.nll, "brier": top.brier}
            if positive is not None:
                columns["probs"], columns["odds"] = part.event(positive)
                columns["happened"] = part.labels == positive
            if not start:
                kept = {k: np.empty(n, v.dtype) for k, v in columns.items() if v is not None}
            for name, values in kept.items():
                values[start : start + len(part.labels)] = columns[name]
            start += len(part.labels)
            if has_matrix:
                cells = part.labels * classes + top.predicted
                np.add.at(matrix, cells, 1.0 if part.weights is None else part.weights)

        events, rows = None, None
        if is_sampled or positive is not None:
            design = Design.of(n, kept.get("weights"), kept.get("clusters"))
        if positive is not None:
            probs, odds, happened = (kept.pop(name) for name in ("probs", "odds", "happened"))
            events = Events.of_rows(
                self.names[positive], probs, odds, happened, design, mean_weight
            )
        if is_sampled and not design.is_plain:
            losses = {name: values for name, values in kept.items() if name in ("nll", "brier")}
            rows = SampledRows(design, kept["confidence"].copy(), kept["correct"], losses)
        curve = Curve.of_rows(kept["confidence"], kept["correct"], kept.get("weights"))
        found = assemble(
            Summed(tally, curve, events),
            self.names,
            complete=audited.complete,
            tolerance=self.tolerance,
            rows=rows,
        )
        if is_sampled:
            found = _with_sampling(found, audited, design, mean_weight)
        if has_matrix:
            counts: Array = (
                matrix.astype(np.int64) if audited.weights is None else matrix * mean_weight
            )
            found = replace(found, confusion_matrix=counts.reshape(classes, classes).tolist())
        if events and found.binary and self.detailed:
            found = replace(found, binary=found.binary | event_curves(events, self.thresholds))
        return found

    def of_groups(self, audited: Predictions, split: list[Grouping]) -> list[Audit]:
        return [self._of_group(audited.take(r)) for each in split for r in each.rows.values()]

    def _of_group(self, group: Predictions) -> Audit:
        if group.clusters is None or np.ptp(group.clusters):
            return self.of(group)
        # One cluster has its figures, but nothing to tell how sure they are.
        found = self.of(replace(group, clusters=None))
        untested: dict[str, Any] = {"verdict": None, "p_value": None}
        binary = found.binary and found.binary | untested
        if binary:
            binary["intervals"] = dict.fromkeys(binary["intervals"])
        undecided = {"answer": UNDECIDED, "ece": None, "relative": None}
        return replace(
            found,
            **untested,
            adjusted_p_value=None,
            intervals=dict.fromkeys(found.intervals),
            risk_coverage=[entry | {"interval": None} for entry in found.risk_coverage],
            binary=binary,
            tolerance=found.tolerance and found.tolerance | undecided,
        )


def with_groups(whole: Audit, split: list[Grouping], audits: list[Audit]) -> Audit:
    """With several columns, a group's key is `column=name`."""
    described: list[dict[str, Any]] = []
    for grouping in split:
        prefix = f"{grouping.column}=" if len(split) > 1 else ""
        keys = {name: prefix + name for name in grouping.rows}
        described.append({"column": grouping.column, "kind": grouping.kind, "groups": keys})
    every_key = (key for grouping in described for key in grouping["groups"].values())
    groups = _allowing_for_their_number(dict(zip(every_key, audits, strict=True)))
    for caution in group_cautions(groups):
        warn(caution)
    answers = {key: group.tolerance["answer"] for key, group in groups.items() if group.tolerance}
    tolerance = whole.tolerance and over_groups(whole.tolerance, answers)
    return replace(whole, groups=groups, groupings=described, tolerance=tolerance)


def _with_sampling(found: Audit, audited: Predictions, design: Design, mean_weight: float) -> Audit:
    is_weighted = audited.weights is not None
    sampling = {
        "clusters": None if audited.clusters is None else design.units,
        "total_weight": mean_weight * found.n if is_weighted else None,
    }
    rows = np.bincount(audited.labels, minlength=len(found.per_class)).tolist()
    per_class = [entry | {"count": n} for entry, n in zip(found.per_class, rows, strict=True)]
    return replace(found, sampling=sampling, per_class=per_class)


def _allowing_for_their_number(groups: dict[str, Audit]) -> dict[str, Audit]:
    """Holm's method: if all are calibrated, the chance that any is flagged is 5%.

    `within` needs no such care, because it is claimed only where it holds for every group.
    """
    tested = {k: g.adjusted_p_value for k, g in groups.items() if g.adjusted_p_value is not None}
    adjusted, p_value = dict(groups), 0.0
    for rank, key in enumerate(sorted(tested, key=tested.__getitem__)):
        p_value = max(p_value, min(1.0, (len(tested) - rank) * tested[key]))
        group = replace(groups[key], adjusted_p_value=p_value)
        if p_value > LEVEL:
            binary = group.binary and group.binary | {"verdict": NO_EVIDENCE}
            group = replace(group, verdict=NO_EVIDENCE, binary=binary)
            if group.tolerance and group.tolerance["answer"] == OUTSIDE:
                group = replace(group, tolerance=group.tolerance | {"answer": UNDECIDED})
        adjusted[key] = group
    return adjusted


def group_cautions(groups: dict[str, Audit]) -> list[str]:
    """Why some groups lack figures."""
    lacking = defaultdict(list)
    for name, group in groups.items():
        key = name or "(empty)"
        if group.verdict is None:
            lacking["a single cluster, so no interval or verdict"].append(key)
        elif group.binary and group.binary["auroc"] is None:
            cases = "only events" if group.binary["observed_events"] else "no events"
            lacking[f"{cases}, so no slope or AUROC"].append(key)
    return [
        f"{'The groups' if len(keys) > 1 else 'The group'} {listing(map(repr, keys))} "
        f"{'have' if len(keys) > 1 else 'has'} {what}. Merge small groups, or gather more rows."
        for what, keys in lacking.items()
    ]
