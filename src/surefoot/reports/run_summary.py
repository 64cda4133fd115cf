"""A run in words and one table, for the terminal and the page alike."""

from dataclasses import dataclass

from surefoot.calibration.audit import Audit
from surefoot.runs.run import Run

_METRICS = {"ece": "ECE", "mce": "MCE", "ks": "KS", "cece": "CECE", "nll": "NLL", "brier": "Brier"}


@dataclass(frozen=True)
class RunSummary:
    title: str
    findings: list[str]
    header: list[str]
    rows: list[list[str]]
    facts: list[str]


def summarize(run: Run) -> RunSummary:
    result = run.to_dict()
    audits = {"validation": run.validation, **({"test": run.test} if run.test else {})}
    rows = []
    for split, audit in audits.items():
        rows.append(_row(split, audit))
        if audit.recalibrated:
            rows.append(_row("  recalibrated", audit.recalibrated))
    return RunSummary(
        title=f"{result['recipe']} on {result['data']['name']}",
        findings=_findings(*list(audits.items())[-1]),
        header=["", "accuracy", *_METRICS.values()],
        rows=rows,
        facts=_facts(run),
    )


def _row(name: str, audit: Audit) -> list[str]:
    values = (getattr(audit, metric) for metric in _METRICS)
    return [name, f"{audit.accuracy:.1%}", *("–" if v is None else f"{v:.3f}" for v in values)]


def _findings(split: str, audit: Audit) -> list[str]:
    findings = [
        f"The model is right on {audit.accuracy:.1%} of {audit.n:,} {split} samples. As trained, "
        f"its confidence averages {_mean_confidence(audit):.1%}, and misses its accuracy by "
        f"{audit.ece * 100:.1f} points on average (ECE)."
    ]
    if after := audit.recalibrated:
        method = f"{after.method} scaling"
        if after.temperature is not None:
            method += f" (T = {after.temperature:.3g})"
        findings.append(
            f"After {method}, fitted on validation, it misses by {after.ece * 100:.1f}. "
            "The saved model includes that."
        )
    if split == "validation":
        findings.append(
            "There is no test data, and validation guided the run, so these figures flatter it."
        )
    return findings


def _mean_confidence(audit: Audit) -> float:
    return sum(bin_["confidence"] * bin_["count"] for bin_ in audit.reliability) / audit.n


def _facts(run: Run) -> list[str]:
    result, cost = run.to_dict(), run.cost
    data, options = result["data"], result["options"]
    trained = f"Trained on {data['train']:,} samples of {len(data['classes']):,} classes"
    if options["label_noise"]:
        trained += f"; the noise changed {data['labels_changed']:.1%} of their labels"
    why = "the best on validation" if options["checkpoint"] == "best" else "the last"
    spent = f"Cost: {cost.steps:,} steps, {cost.epoch_equivalents:.1f} epoch equivalents"
    spent += f", {duration(cost.seconds)}"
    if cost.upfront_epoch_equivalents:
        source = "the teacher" if "teacher" in options else "c-scores"
        spent += f"; and {cost.upfront_epoch_equivalents:.1f} more beforehand, for {source}"
    kept = f"Kept the model after {run.best_round + 1} of {run.rounds} rounds, {why}"
    return [f"{fact}." for fact in (trained, kept, spent)]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
