"""A run in words and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.errors import counted, listing
from surefoot.recipe.resolve import builtin, orders_of
from surefoot.reports.document import Grid, Report, Section
from surefoot.reports.drivers import driver_sections
from surefoot.reports.findings import (
    DETAILS,
    METRIC_NAMES,
    leading_view,
    method_name,
    points,
    verdict_sentences,
)
from surefoot.reports.key_figures import percent
from surefoot.reports.labels import is_on_true_classes, label_findings, label_sections
from surefoot.reports.model_summary import members_section, model_facts
from surefoot.reports.run_opening import judged_classes, run_opening

if TYPE_CHECKING:
    from surefoot.runs.run import Run


BY_ROUND = ("Accuracy by round", "ECE by round", "Pool size by round", "Class shares by round")
_METRICS = ("ece", "mce", "ks", "cece", "nll", "brier")


def run_report(run: "Run") -> Report:
    result, judging, is_noisy = run.to_dict(), judged(run), is_judged_with_noise(run)
    split, audit = ("test", run.test) if run.test else ("validation", run.validation)
    saved, of_labels = audit.recalibrated or audit, [*noise_findings(run)]
    by_class = [
        [entry["class"], f"{entry['count']:,}"]
        + [percent(entry[key]) for key in ("accuracy", "precision", "confidence")]
        for entry in _weakest_first(saved)
    ]
    sections = [
        Section(cautions=result["notes"]),
        *label_sections(run.noise, of_labels),
        Section(
            "Can its confidence be trusted?",
            findings=[*_calibration(judging, audit, is_noisy)],
            figures=[f"Reliability diagram: {title}" for title in diagrams_of(run)],
            note=f"On the {split} data. {_how_to_read(audit)}",
        ),
        Section(grid=_stages(run), note=_on_the_figures(run, audit), in_terminal=True),
        *driver_sections(result.get("drivers") or {}),
        Section(
            "Class by class",
            findings=[" ".join(_accuracy(split, saved, is_on_true_classes(run.noise, split)))],
            grid=Grid(("class", "samples", "recall", "precision", "mean confidence"), by_class),
            note=f"On the {split} data, the weakest class first. The mean of the recalls is the "
            "balanced accuracy.",
        ),
        Section("The model", findings=_facts(run), in_terminal=True),
        members_section(result),
        Section("Round by round", figures=BY_ROUND),
        Section("Options", facts=result["options"]),
        Section("Machine", facts=result["machine"]),
    ]
    opening = run_opening(run, saved, judging, split, with_noise=is_noisy)
    is_named = result["data"]["name"] not in ("table", "arrays")
    title = run_title(result) if is_named else f"{run.out.name}: {run_title(result)}"
    return Report(title, opening, sections)


def diagrams_of(run: "Run") -> dict[str, Audit]:
    audit = run.test or run.validation
    if is_judged_with_noise(run):
        return {"As trained": audit, "With noise": judged(run)}
    return {"As trained": audit} | ({"Recalibrated": own} if (own := audit.recalibrated) else {})


def _stages(run: "Run") -> Grid:
    stages = []
    for split, audit in (("validation", run.validation), ("test", run.test)):
        stages += [(split, audit)] if audit else []
        if audit and audit.recalibrated:
            as_given = split == "validation" and is_through_noise(run)
            stages.append(("  with noise" if as_given else "  recalibrated", audit.recalibrated))
    if noisy := with_test_noise(run):
        stages.append(("  with noise", noisy))
    rows = [[name, *_figures(audit).values()] for name, audit in stages]
    details = [METRIC_NAMES[metric] for metric in DETAILS]
    return Grid(["", *_figures(run.validation)], rows, details=details)


def _how_to_read(audit: Audit) -> str:
    if not audit.binary:
        return (
            "A bar below the diagonal is overconfidence, one above it underconfidence. A bin with "
            "few predictions says little."
        )
    return (
        f"The probability of {audit.binary['positive']!r}, against how often that is the label. "
        "Below the diagonal the probabilities are too high, above it too low. The verdict rests on "
        "this view, whose error is the event ECE. The other columns judge the predicted class's "
        "confidence, which can look good while a rare event's probability is far off."
    )


def _on_the_figures(run: "Run", audit: Audit) -> str:
    sentences = [
        "Lower is better, the two accuracies aside. Even a perfectly calibrated model has a "
        "positive ECE on a finite sample. CECE stays large for such a model at any size, and "
        "serves only to compare models."
    ]
    if audit.binary:
        sentences.append("Brier sums over both classes, so it is twice scikit-learn's.")
    if (own := run.validation.recalibrated) and own.cross_fitted:
        sentences.append("Each validation row was recalibrated by a fit that did not see it.")
    if is_judged_with_noise(run) or is_through_noise(run):
        sentences.append(
            "A row with noise passes the saved probabilities through the estimated noise, so that "
            "noisy labels can judge them."
        )
    return " ".join(sentences)


def run_title(described: dict[str, Any]) -> str:
    """Of a result or a plan. Another order is another method, whatever the recipe's name."""
    recipe, order = described["recipe"], described["options"].get("order")
    if order is None:
        recipe = described["options"]["model"]
    elif recipe in builtin()["recipes"] and order not in orders_of(recipe):
        recipe += f" with order {order.rpartition(':')[2]}"
    return f"{recipe} on {described['data']['name']}"


def _figures(audit: Audit) -> dict[str, str]:
    values = {METRIC_NAMES[metric]: getattr(audit, metric) for metric in _METRICS}
    if audit.binary:
        values = {"event ECE": audit.binary["ece"], **values}
    return {
        "accuracy": percent(audit.accuracy),
        "balanced": percent(audit.balanced_accuracy),
        **{title: "–" if value is None else f"{value:.3f}" for title, value in values.items()},
    }


def _accuracy(split: str, audit: Audit, is_true: bool) -> Iterator[str]:
    verb = "is right" if is_true else "agrees with the given label"
    right = f"The model {verb} on {audit.accuracy:.1%} of {audit.n:,} {split} samples"
    if not audit.per_class:
        yield f"{right}."
        return
    yield f"{right}, and on {percent(audit.balanced_accuracy)} of the average class (balanced)."
    present = [entry for entry in _weakest_first(audit) if entry in judged_classes(audit)]
    event = next((e for e in present if e["class"] == (audit.binary or {}).get("positive")), None)
    if missed := [repr(entry["class"]) for entry in present if not entry["accuracy"]]:
        yield f"It finds no sample of {listing(missed, 4)}."
    elif event:
        yield (
            f"Recall is {event['accuracy']:.1%} of the {event['count']:,} cases of "
            f"{event['class']!r}, and precision {event['precision']:.1%}."
        )
    elif present and (weakest := present[0])["accuracy"] < 1:
        yield (
            f"Its weakest class is {weakest['class']!r}, with a recall of "
            f"{weakest['accuracy']:.1%} on {weakest['count']:,}."
        )
    if absent := [repr(entry["class"]) for entry in audit.per_class if not entry["count"]]:
        yield f"There is no {split} sample of {listing(absent, 4)} to judge it by."


def _calibration(saved: Audit, audit: Audit, is_noisy: bool) -> Iterator[str]:
    """In full for the model as saved; in brief for what recalibration started from."""
    yield " ".join(verdict_sentences(saved)) or f"Its ECE is {points(saved.ece)} points."
    if not audit.recalibrated:
        return
    words = f"That is with {method_name(audit.recalibrated)}, which the saved model includes."
    if not is_noisy:  # or the figure as trained, which has no noise put back, is not comparable
        found = "" if audit.verdict in (None, NO_EVIDENCE) else f" ({audit.verdict})"
        words += f" As trained, the ECE was {points(leading_view(audit)['ece'])} points{found}."
    yield words


def _weakest_first(audit: Audit) -> list[dict[str, Any]]:
    return sorted(audit.per_class, key=lambda entry: (entry["accuracy"] or 0, -entry["count"]))


def _facts(run: "Run") -> list[str]:
    result, cost = run.to_dict(), run.cost
    data, options = result["data"], result["options"]
    trained = f"Trained on {data['train']:,} samples of {len(data['classes']):,} classes"
    if options["label_noise"]:
        trained += f"; the noise changed {data['labels_changed']:.1%} of their labels"
    if "checkpoint" not in options:
        return [f"{trained}, in {duration(cost.seconds)}.", *model_facts(result)]
    why = "the last" if options["checkpoint"] == "last" else "the best on validation"
    spent = f"Cost: {counted(cost.steps, 'step')}, {cost.epoch_equivalents:.1f} epoch equivalents"
    spent += f", {duration(cost.seconds)}"
    if cost.upfront_epoch_equivalents:
        source = "the teacher" if "teacher" in options else "c-scores"
        spent += f"; and {cost.upfront_epoch_equivalents:.1f} more beforehand, for {source}"
    kept = f"Kept the model after {run.best_round + 1} of {counted(run.rounds, 'round')}, {why}"
    return [f"{fact}." for fact in (trained, kept, spent)] + [*model_facts(result)]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def judged(run: "Run") -> Audit:
    """The audit from which the verdict on the saved model is taken."""
    audit = run.test or run.validation
    return with_test_noise(run) or audit.recalibrated or audit


def with_test_noise(run: "Run") -> Audit | None:
    """Where the test labels look noisy, the saved model's audit with that noise put back."""
    stored = (run.noise.get("test") or {}).get("given_label")
    return Audit.from_dict(stored) if stored else None


def is_through_noise(run: "Run") -> bool:
    """Whether validation's recalibrated figures are not those of the saved probabilities."""
    noise, audit = run.noise, run.validation.recalibrated
    is_aware = audit is not None and audit.method == "noise-aware" and not noise["checked"]
    return is_aware and noise["wrong"] > 0 and noise["probabilities"] == "true-class"


def is_judged_with_noise(run: "Run") -> bool:
    """Whether `judged` has the estimated noise put back."""
    return with_test_noise(run) is not None or (run.test is None and is_through_noise(run))


def noise_findings(run: "Run") -> Iterator[str]:
    if not run.noise:
        return
    yield from label_findings(run.noise)
    if test := run.noise["test"]:
        yield " ".join(_noisy_test(test))
    elif run.test is None and is_through_noise(run):
        yield (
            "Wrong labels lower the accuracy above. They can judge the probabilities only with the "
            "noise put back, as the verdict does."
        )


def _noisy_test(test: Mapping[str, Any]) -> Iterator[str]:
    yield (f"About {test['wrong']:.0%} of the test labels look wrong, and count against the model.")
    if test["given_label"]:
        yield (
            "They also make right probabilities look overconfident in the table, so the verdict "
            "is with their noise put back, and only as good as that estimate."
        )
