"""The history of a user's own loop: figures that it records, and the report written from them."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from surefoot.calibration.accumulator import Accumulator
from surefoot.calibration.audit import Audit
from surefoot.calibration.metrics import EACH_ROUND
from surefoot.errors import InputError, shown
from surefoot.files.atomic import json_text, write_json_lines
from surefoot.integrations.ranks import Layout
from surefoot.integrations.tracker import RoundTracker
from surefoot.runs import layout as files


def merged(name: str, own: Any, layout: Layout) -> Accumulator:
    if not isinstance(own, Accumulator):
        raise InputError(
            f"`{name}` takes a surefoot.Accumulator, not a {type(own).__name__}. Make one, and "
            "call its `update(labels, logits=logits)` for each batch."
        )
    total, *others = (copy.deepcopy(part) for part in layout.gather(own))
    for other in others:
        total.merge(other)
    return total


def note_audit(tracker: RoundTracker, split: str, audit: Audit) -> None:
    # Through JSON, so that a checkpoint holds plain values only.
    plain = json.loads(json_text(replace(audit, per_class=[], risk_coverage=[]).to_dict()))
    tracker.facts[split] = {name: plain[name] for name in EACH_ROUND}
    tracker.latest[split] = {"round": tracker.index, **plain}


def pool_figures(tracker: RoundTracker) -> dict[str, float]:
    pool = tracker.facts["pool"]
    return {"pool_size": float(pool["size"]), "pool_overlap": pool["overlap"] or 0.0}


class MeanLoss:
    """A round's mean loss, summed on the device."""

    def __init__(self) -> None:
        self._total: Tensor | float = 0.0
        self._batches = 0

    def add(self, loss: Tensor) -> None:
        self._total = self._total + loss.detach().float().mean()
        self._batches += 1

    def note(self, tracker: RoundTracker) -> None:
        """Add these batches to the round's mean, which checkpoints hold. All ranks must call it."""
        if self._batches:
            totals, facts = tracker.layout.gather(float(self._total)), tracker.facts
            before = facts.get("loss_batches", 0)
            total = before * facts.get("loss", 0.0) + sum(totals) / len(totals)
            facts["loss_batches"] = before + self._batches
            facts["loss"] = total / facts["loss_batches"]
        self._total, self._batches = 0.0, 0


def write(
    out: Path,
    tracker: RoundTracker,
    recipe: str,
    setup: Mapping[str, Any],
    classes: Sequence[str] | None,
) -> None:
    from surefoot.reports.run_pages import write_loop_report  # matplotlib is slow to import

    rounds, count = tracker.history(), int(tracker.labels.max()) + 1
    if not rounds:
        raise InputError(
            "No round has begun, so there is nothing to report. Train first. Where training "
            "spawns processes, as `ddp_spawn` does, write the report from within them."
        )
    names = [str(name) for name in (range(count) if classes is None else classes)]
    if len(names) < count:
        raise InputError(
            f"`classes` has {len(names)} names, and the labels go up to {count - 1}. Name them all."
        )
    if (out / files.RECIPE).exists() or out.is_file():
        raise InputError(f"{shown(out)} is a file, or holds a run. Give another folder.")
    out.mkdir(parents=True, exist_ok=True)
    write_json_lines(out / files.HISTORY, rounds)
    write_loop_report(
        out / files.REPORT,
        recipe,
        rounds,
        len(tracker.rounds),
        tracker.latest,
        setup,
        names[:count],
    )
