"""The decision that is cheapest in expectation, and what other thresholds would cost."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.stage import Stage
from surefoot.decisions.evidence import Evidence
from surefoot.shares import Z

ASK = "ask"
"""The decision to leave a row to a person."""


@dataclass(frozen=True)
class Costs(Stage):
    method: ClassVar[str] = "costs"
    decisions: list[str]
    """The classes in their order, and then perhaps asking a person."""
    matrix: list[list[float]]
    """True class × decision."""
    cost: float
    """The mean on the held-out rows."""
    interval: list[float]
    cost_of_likeliest: float
    """Of always deciding for the likeliest class."""
    best_constant: dict[str, Any]
    """The one `decision` that is cheapest for all rows alike, and its `cost`."""
    by_decision: list[dict[str, Any]]
    """Each `decision`, its `share` of the held-out rows, and its `precision` and `recall`."""
    basis: dict[str, Any]

    @classmethod
    def shown_by(cls, evidence: Evidence, decisions: list[str], matrix: Floats) -> "Costs":
        labels, weights = evidence.labels, evidence.weights / evidence.weights.sum()
        chosen = (evidence.probs @ matrix).argmin(axis=1)
        costs = matrix[labels, chosen]
        mean = float(costs @ weights)
        reach = Z * math.sqrt(evidence.design_effect * (((costs - mean) * weights) ** 2).sum())
        made, right, there = (
            np.bincount(codes, shares, len(decisions)).tolist()
            for codes, shares in (
                (chosen, weights),
                (chosen, weights * (chosen == labels)),
                (labels, weights),
            )
        )
        by_decision = [
            {
                "decision": name,
                "share": made[code],
                "precision": right[code] / made[code]
                if made[code] and code < len(matrix)
                else None,
                "recall": right[code] / there[code] if there[code] else None,
            }
            for code, name in enumerate(decisions)
        ]
        return cls(
            decisions,
            matrix.tolist(),
            mean,
            [max(mean - reach, float(matrix.min())), mean + reach],
            float(matrix[labels, evidence.probs.argmax(axis=1)] @ weights),
            best_constant(decisions, weights @ matrix[labels]),
            by_decision,
            evidence.record(),
        )

    def decide(self, probs: Floats) -> dict[str, Array]:
        return {"decision": np.array(self.decisions)[(probs @ self.matrix).argmin(axis=1)]}

    def decide_in_torch(self, probs: Any) -> dict[str, Any]:
        return {"decision": (probs @ probs.new_tensor(self.matrix)).argmin(dim=1)}


def thresholds(decisions: list[str], matrix: Floats) -> list[dict[str, Any]]:
    """Of two classes: each `decision`, and the second's probability `from` which it is cheapest."""
    at_zero, slopes = matrix[0], matrix[1] - matrix[0]
    own = int(np.lexsort((slopes, at_zero))[0])
    found: list[dict[str, Any]] = [{"decision": decisions[own], "from": 0.0}]
    while len(rivals := np.flatnonzero(slopes < slopes[own])):
        crossings = (at_zero[rivals] - at_zero[own]) / (slopes[own] - slopes[rivals])
        if crossings.min() >= 1:
            break
        own = int(rivals[np.lexsort((slopes[rivals], crossings))[0]])
        found.append({"decision": decisions[own], "from": float(crossings.min())})
    return found


def best_constant(decisions: list[str], costs: Floats) -> dict[str, Any]:
    return {"decision": decisions[int(costs.argmin())], "cost": float(costs.min())}


@dataclass(frozen=True)
class Curve:
    """On the held-out rows, for each threshold."""

    event: str | None
    """The class that is decided from the threshold up. None: a person is asked below it."""
    thresholds: Floats
    cost: Floats
    precision: Floats
    recall: Floats


def cost_curves(costs: Costs, evidence: Evidence) -> list[Curve]:
    """For the class that is dearest to miss; and for asking, where the table has that."""
    matrix, probs, labels = np.array(costs.matrix), evidence.probs, evidence.labels
    classes, weights = len(matrix), evidence.weights / evidence.weights.sum()

    def curve(event: str | None, score: Floats, above: Integers, below: Integers) -> Curve:
        thresholds, order = np.linspace(0, 1, 201), np.argsort(-score)
        reached = np.searchsorted(-score[order], -thresholds, side="right")
        change = matrix[labels, above] - matrix[labels, below]
        made, right, added = (
            np.r_[0, np.cumsum((term * weights)[order])][reached]
            for term in (1, above == labels, change)
        )
        there = weights @ (above == labels) if event else 1
        with np.errstate(invalid="ignore"):
            precision, recall = right / made, right / there
        return Curve(event, thresholds, matrix[labels, below] @ weights + added, precision, recall)

    expected = probs @ matrix[:, :classes]
    dearest = int((matrix[:, :classes].mean(axis=1) - matrix.diagonal()).argmax())
    others = np.where(np.arange(classes) == dearest, np.inf, expected).argmin(axis=1)
    always = np.full(len(labels), dearest)
    curves = [curve(costs.decisions[dearest], probs[:, dearest], always, others)]
    if len(costs.decisions) > classes:
        ask = np.full(len(labels), classes)
        curves.append(curve(None, probs.max(axis=1), probs.argmax(axis=1), ask))
    return curves
