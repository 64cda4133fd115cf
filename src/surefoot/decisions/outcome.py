"""What became of a batch of rows, counted as its table is written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy.special import bdtrc

from surefoot.arrays import Array, Floats
from surefoot.calibration.stage import Stage
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.class_mix import ClassMix, estimate_shares
from surefoot.decisions.costs import Costs, best_constant, thresholds
from surefoot.decisions.drift import same_shares_p_value
from surefoot.decisions.evidence import Evidence
from surefoot.decisions.sets import Sets
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import listing

Kind = TypeVar("Kind", bound=Stage)
_CHANCE = 0.001
_FAR_OFF = 1.5
"""Times the promised error, beyond which other class shares are worth a note."""


@dataclass
class Outcome:
    out: Path | None
    classes: Sequence[str]
    settings: DecisionSettings
    stages: Sequence[Stage]
    """Those that the settings added."""
    evidence: Evidence | None
    """That on which they were fitted, if it has every class's probability."""
    counts: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    decisions: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    constant_costs: Any = 0.0
    """Of each decision, had it been made for every labelled row."""
    unknown_labels: set[str] = field(default_factory=set)

    def stage(self, kind: type[Kind]) -> Kind | None:
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    def count(self, chunk: dict[str, Array]) -> dict[str, Array]:
        """`chunk` has the columns of the table of predictions, and is returned as it came."""
        rows = len(chunk["prediction"])
        labels, answered = chunk.get("label", np.full(rows, "")), np.ones(rows, bool)
        answered &= ~chunk.get("abstain", ~answered)
        code_of = {name: code for code, name in enumerate(self.classes)}
        codes = np.fromiter(map(code_of.get, labels.tolist(), repeat(-1)), int, rows)
        is_labelled, is_known = labels != "", codes >= 0
        self.unknown_labels.update(labels[is_labelled & ~is_known].tolist())
        self.predictions.update(chunk["prediction"].tolist())
        marks = {
            "abstained": ~answered,
            "labelled": is_labelled,
            "known": is_known,
            "judged": is_labelled & answered,
            "right": (labels == chunk["prediction"]) & answered,
        }
        if "unfamiliar" in chunk:
            marks["unfamiliar"] = chunk["unfamiliar"]
        if sets := self.stage(Sets):
            inside = np.stack([chunk[f"prob_{name}"] for name in self.classes], 1) >= sets.least
            marks |= {"members": inside, "empty": ~inside.any(axis=1)}
            marks["covered"] = inside[is_known, codes[is_known]]
        if costs := self.stage(Costs):
            self.decisions.update(chunk["decision"].tolist())
            column_of = {name: column for column, name in enumerate(costs.decisions)}
            columns = [column_of[name] for name in chunk["decision"][is_known].tolist()]
            matrix = np.array(costs.matrix)
            self.cost += float(matrix[codes[is_known], columns].sum())
            self.constant_costs += np.bincount(codes[is_known], minlength=len(matrix)) @ matrix
        self.counts.update({name: int(mark.sum()) for name, mark in marks.items()}, rows=rows)
        return chunk

    def notes(self) -> list[str]:
        unknown = listing(map(repr, sorted(self.unknown_labels)))
        note = f"The model knows no class {unknown}, so those rows count as wrong."
        return [*([note] if unknown else []), *self.doubts()]

    def doubts(self) -> Iterator[str]:
        """Plain signs that the input is not what the promises assume."""
        counts, settings = self.counts, self.settings
        sets, usual = self.stage(Sets), settings.false_alarm_rate
        if settings.promises and _is_above(counts["unfamiliar"], counts["rows"], 2 * usual):
            yield (
                "Far more rows are unfamiliar than usual. Others like them will have gone "
                "unflagged, so the promise may not hold for this input. surefoot monitor shows "
                "what has changed."
            )
        if settings.promises and not settings.adapt and self.evidence:
            yield from self._of_class_shares(self.evidence)
        wrong, missed = counts["judged"] - counts["right"], counts["labelled"] - counts["covered"]
        target, coverage = settings.target_accuracy, sets.lower_bound if sets else None
        if (target and _is_above(wrong, counts["judged"], 1 - target)) or (
            coverage and _is_above(missed, counts["labelled"], 1 - coverage)
        ):
            yield (
                "The input's labels miss the promise by more than chance. Either these rows are "
                "unlike the held-out ones, or their labels are of another quality."
            )

    def _of_class_shares(self, evidence: Evidence) -> Iterator[str]:
        """If they have plainly changed, and each class's held-out error would miss the promise."""
        predicted = np.array([self.predictions[name] for name in self.classes], float)
        if same_shares_p_value(evidence.predicted_counts(), predicted) >= _CHANCE:
            return
        before, now = _shares_behind(predicted, evidence)

        def mean(stage: Abstention | Sets, key: str) -> float:
            known = [(s, c[key]) for s, c in zip(now, stage.classes, strict=True) if c["rows"]]
            return float(sum(s * rate for s, rate in known) / sum(s for s, _ in known))

        errors = []
        if (abstention := self.stage(Abstention)) and (answered := mean(abstention, "answered")):
            wrong = mean(abstention, "wrong") / answered
            errors.append(("an accuracy", wrong, abstention.target_accuracy))
        if sets := self.stage(Sets):
            errors.append(("a coverage", 1 - mean(sets, "covered"), sets.coverage))
        missed = [f"{n} of about {1 - e:.0%}" for n, e, aim in errors if e > _FAR_OFF * (1 - aim)]
        if missed:
            grown = int((now - before).argmax())
            yield (
                f"The class shares have changed: {self.classes[grown]!r} is about "
                f"{now[grown]:.0%} of the input, and was {before[grown]:.0%}. So expect "
                f"{' and '.join(missed)}, short of the promise. `adapt` allows for that."
            )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. A stage's own figures are of the held-out rows."""
        counts, mix = self.counts, self.stage(ClassMix)

        def ratio(amount: float, of: str) -> float | None:
            return amount / counts[of] if counts[of] else None

        def described(kind: type[Stage], **of_input: Any) -> dict[str, Any] | None:
            if (stage := self.stage(kind)) is None:
                return None
            return {**vars(stage), **of_input, "shortfall": stage.shortfall()}

        def named(shares: list[float]) -> dict[str, float]:
            return dict(zip(self.classes, shares, strict=True))

        adapted = {
            "changed": mix is not None,
            "class_shares": mix and named(mix.shares),
            "shares_before": mix and named(mix.shares_before),
        }
        of_sets = {
            "size": ratio(counts["members"], "rows"),
            "empty": counts["empty"],
            "covered": ratio(counts["covered"], "labelled"),
        }
        of_costs: dict[str, Any] = {
            "decisions": dict(self.decisions),
            "cost": ratio(self.cost, "known"),
        }
        if (costs := self.stage(Costs)) and counts["known"]:
            of_costs["labelled"] = counts["known"]
            of_costs["best_constant"] = best_constant(
                costs.decisions, self.constant_costs / counts["known"]
            )
        of_two = len(self.classes) == 2
        cuts = thresholds(costs.decisions, np.array(costs.matrix)) if costs and of_two else None
        flagged = {"rows": counts["unfamiliar"], "false_alarms": self.settings.false_alarm_rate}
        return {
            "out": str(self.out),
            "n": counts["rows"],
            "accuracy": ratio(counts["right"], "judged"),
            "unfamiliar": flagged if "unfamiliar" in counts else None,
            "abstention": described(Abstention, abstained=counts["abstained"]),
            "sets": described(Sets, input=of_sets),
            "costs": described(Costs, input=of_costs, thresholds=cuts),
            "adapt": adapted if self.settings.adapt else None,
            "doubts": list(self.doubts()),
        }


def _shares_behind(predicted: Floats, evidence: Evidence) -> tuple[Floats, Floats]:
    """The held-out class shares, and those that best explain how often each class was predicted.

    Counts are all that a streamed input leaves.
    """
    confusion = np.full((len(predicted),) * 2, 1e-9)
    np.add.at(confusion, (evidence.probs.argmax(axis=1), evidence.labels), evidence.weights)
    before = confusion.sum(axis=0) / confusion.sum()
    return before, estimate_shares(confusion / confusion.sum(1, keepdims=True), before, predicted)


def _is_above(count: int, rows: int, share: float) -> bool:
    return count > 0 and bool(bdtrc(count - 1, rows, share) < _CHANCE)
