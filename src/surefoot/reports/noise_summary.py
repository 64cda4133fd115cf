"""What a run found of wrong labels, and what that does to its figures, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.intervals import share_interval
from surefoot.runs import layout
from surefoot.runs.run import Run

_ENOUGH_TO_SEE_NOISE = 300
_SURE_WAY = f"To be sure, fill in the run's {layout.CHECK} and recalibrate on it."


def judged(run: Run) -> Audit:
    """The audit from which the verdict on the saved model is taken."""
    audit = run.test or run.validation
    return with_test_noise(run) or audit.recalibrated or audit


def with_test_noise(run: Run) -> Audit | None:
    """Where the test labels look noisy, the saved model's audit with that noise put back."""
    stored = (run.noise.get("test") or {}).get("given_label")
    return Audit.from_dict(stored) if stored else None


def is_through_noise(run: Run) -> bool:
    """Whether validation's recalibrated figures are not those of the saved probabilities."""
    noise, audit = run.noise, run.validation.recalibrated
    is_aware = audit is not None and audit.method == "noise-aware"
    return is_aware and noise["wrong"] > 0 and noise["probabilities"] == "true-class"


def is_judged_with_noise(run: Run) -> bool:
    """Whether `judged` has the estimated noise put back."""
    return with_test_noise(run) is not None or (run.test is None and is_through_noise(run))


def noise_findings(run: Run) -> Iterator[str]:
    if not run.noise:
        return
    yield " ".join(_estimate(run.noise, run.validation.n))
    if test := run.noise["test"]:
        yield " ".join(_noisy_test(test))
    elif run.test is None and is_through_noise(run):
        yield (
            "Wrong labels lower the accuracy above. They can judge the probabilities only with the "
            "noise put back, as is done below."
        )


def _estimate(noise: Mapping[str, Any], labels: int) -> Iterator[str]:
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
            f"The {labels:,} validation labels show no evidence of noise, so the probabilities "
            "take the given label for the true class."
        )
        if labels < _ENOUGH_TO_SEE_NOISE:
            yield f"So few can hide much of it. {_SURE_WAY}"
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
    yield _SURE_WAY


def _noisy_test(test: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"About {test['wrong']:.0%} of the test labels look wrong, and count against the "
        f"model: on true classes its accuracy would be about {test['true_accuracy']:.0%}."
    )
    if test["given_label"]:
        yield (
            "They also make right probabilities look overconfident in the table, so the verdict "
            "below is with their noise put back, and only as good as that estimate."
        )
