"""What a run found of wrong labels, and what that does to its figures, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.intervals import share_interval
from surefoot.runs import layout
from surefoot.runs.run import Run


def judged(run: Run) -> tuple[str, Audit]:
    """The labels that can judge the saved model's confidence, and its audit on them."""
    noise = run.noise
    if run.test is None:
        return "validation", run.validation.recalibrated or run.validation
    if of_given_label := (noise.get("test") or {}).get("given_label"):
        return "test", Audit.from_dict(of_given_label)
    if noise.get("test") and noise["checked"]:
        return "validation", run.validation.recalibrated or run.validation
    return "test", run.test.recalibrated or run.test


def is_through_noise(run: Run) -> bool:
    """Whether validation's recalibrated figures are not those of the saved probabilities."""
    noise, audit = run.noise, run.validation.recalibrated
    is_aware = audit is not None and audit.method == "noise-aware"
    return is_aware and noise["wrong"] > 0 and noise["probabilities"] == "true-class"


def noise_findings(run: Run) -> Iterator[str]:
    if not run.noise:
        return
    yield " ".join(_estimate(run.noise))
    if test := run.noise["test"]:
        yield " ".join(_noisy_test(test, run.noise))
    elif run.test is None and is_through_noise(run):
        yield (
            "Wrong labels lower the accuracy above. They can judge the probabilities only with the "
            "noise put back, as is done below."
        )


def _estimate(noise: Mapping[str, Any]) -> Iterator[str]:
    if checked := noise["checked"]:
        rows, wrong = checked["rows"], checked["wrong"]
        low, high = share_interval(wrong * rows, rows)
        yield (
            f"Of {rows:,} checked labels, {wrong:.0%} were wrong (95% interval {low:.0%} to "
            f"{high:.0%}). The probabilities were fitted on those rows, and describe the true "
            "class."
        )
        return
    if not noise["wrong"]:
        yield (
            "Validation shows no evidence of wrong labels, so the probabilities take the given "
            "label for the true class."
        )
        return
    yield f"About {noise['wrong']:.0%} of the labels look wrong, judging by validation."
    if noise["matrix"]:
        yield "The mistakes favour some classes, and such noise tends to be underestimated."
    if noise["probabilities"] == "true-class":
        yield "The probabilities describe the true class, not the given label."
    else:
        yield (
            "The probabilities describe the given label, so they understate how often the model "
            "names the true class."
        )
    yield f"To be sure, fill in the run's {layout.CHECK} and recalibrate on it."


def _noisy_test(test: Mapping[str, Any], noise: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"About {test['wrong']:.0%} of the test labels look wrong too, and count against the "
        f"model: on true classes its accuracy would be about {test['true_accuracy']:.0%}."
    )
    if test["given_label"] or noise["checked"]:
        basis = "on the checked rows" if noise["checked"] else "with the noise put back"
        yield (
            "They also make right probabilities look overconfident in the table, so the verdict "
            f"below is {basis}."
        )
