"""What a run, or the review page, can say of the labels: the `noise` of a result."""

from collections import defaultdict
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np

from surefoot.arrays import Integers
from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.noise import NoiseAware
from surefoot.calibration.predictions import Predictions, pick
from surefoot.calibration.recalibrators import Recalibrator, recalibrated
from surefoot.data.rows import Rows
from surefoot.decisions.evidence import TRUE_CLASSES
from surefoot.labels.check_sample import CheckSample, Share, learning_curve, wrong_labels
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.noise import Noise
from surefoot.labels.population import mended_accuracy
from surefoot.labels.targets import NO_LABEL
from surefoot.labels.unchecked import are_mistakes
from surefoot.runs.calibrating import Calibration
from surefoot.runs.held_out import HeldOut


def describe_labels(
    rows: Rows,
    estimate: LabelEstimate | None,
    held: HeldOut,
    calibration: Calibration,
    test: Predictions | None,
) -> dict[str, Any]:
    is_true_class, is_plain = calibration.is_of_true_class, calibration.are_mistakes
    recalibrator = calibration.recalibrator.recalibrator
    about: dict[str, Any] = describe_hint(calibration.noise, is_plain) | {
        "relabelled": 0,
        "probabilities": "true-class" if is_true_class else "given-label",
        "votes": estimate and _describe_votes(rows, estimate),
        "test": test and describe_test_noise(test, recalibrator, is_true_class or not is_plain),
    }
    if estimate is None:
        return about
    has_label = (estimate.given != NO_LABEL) & rows.is_kept
    given, beliefs = estimate.given[has_label], estimate.beliefs[has_label]
    about["relabelled"] = int((beliefs.argmax(axis=1) != given).sum())
    if held.basis.about != TRUE_CLASSES:
        about["unlike"] = int((held.in_sample & ~held.is_judged).sum())
    if not estimate.checks:
        return about
    checked, wrong = describe_checks(rows, estimate.given, estimate)
    if held.basis.about == TRUE_CLASSES:
        checked["accuracy"] = asdict(held.true_accuracy(rows, estimate))
    if (sample := rows.check_sample().knowing(estimate)).checks.can_estimate:
        checked["mended"] = asdict(mended_accuracy(sample, estimate))
        about["votes"] = _describe_votes(rows, estimate, sample)
    if wrong:
        about |= {"basis": "checked", "wrong": wrong["value"], "interval": wrong["interval"]}
    elif not len(given):
        about |= {"basis": "none", "wrong": 0.0}
    else:
        about |= {"basis": "model", "wrong": float(1 - pick(beliefs, given).mean())}
    classes = len(rows.classes)
    return about | {
        "rate": min(1.0, about["wrong"] * classes / (classes - 1)),
        "matrix": wrong and wrong["matrix"],
        "p_value": None,
        "mistakes": bool(checked["changed"]),
        "checked": checked,
    }


def describe_repeats(rows: Rows, estimate: LabelEstimate) -> dict[str, Any] | None:
    """How often a further answer agreed with the first: in all, and for each pair of people."""
    lines, by_pair = rows.checked.lines, defaultdict[tuple[str, ...], list[bool]](list)
    for row, line in rows.checked.repeats:
        if min(line.answer, lines[row].answer) >= 0:
            pair = sorted((lines[row].checker, line.checker))
            by_pair[*pair].append(line.answer == lines[row].answer)
    pairs: list[dict[str, Any]] = [
        {"checkers": [*pair], "answers": len(own), "agreed": sum(own)}
        for pair, own in by_pair.items()
    ]
    totals = {key: sum(own[key] for own in pairs) for key in ("answers", "agreed")}
    slips = Share(estimate.slips.rate, [*estimate.slips.interval])
    return totals | {"slips": asdict(slips), "pairs": pairs} if pairs else None


def describe_hint(noise: Noise, is_plain: bool) -> dict[str, Any]:
    """What labels show that nobody has checked."""
    return {
        "basis": "model" if noise.found else "none",
        **{name: getattr(noise, name) for name in ("wrong", "rate", "matrix", "p_value")},
        "interval": None,
        "mistakes": is_plain,
        "checked": None,
    }


def describe_checks(
    rows: Rows, given: Integers, estimate: LabelEstimate | None
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The checks' counts and curve; and the wrong labels, if enough random checks show those."""
    checks, has_label = rows.sources.checks, given != NO_LABEL
    answered, whole = checks.answered, rows.check_sample()
    of_labels = rows.check_sample(has_label).knowing(estimate)
    wrong = wrong_labels(of_labels, given, rows.classes) if of_labels.checks.can_estimate else None
    labelled = answered.among(has_label)
    checked = {
        "rows": len(answered),
        "random": int(answered.random.sum()),
        "random_labelled": int(labelled.random.sum()),
        "changed": int((labelled.answers != given[labelled.rows]).sum()),
        "dropped": len(rows.checked.dropped),
        "unanswered": len(checks) - len(answered),
        "accepted": len(rows.sources.accepted),
        "unlabelled": int((rows.is_kept & ~has_label).sum()),
        "unreached": len(whole.unreached) if whole.checks.can_estimate else 0,
        "wrong": wrong and wrong["value"],
        "confusions": wrong and wrong["confusions"],
        "accuracy": None,
        "repeats": estimate and describe_repeats(rows, estimate),
        "curve": learning_curve(whole, estimate)
        if estimate and whole.checks.can_estimate
        else None,
    }
    return checked, wrong


def _describe_votes(
    rows: Rows, estimate: LabelEstimate, sample: CheckSample | None = None
) -> dict[str, Any] | None:
    """The sources are ranked by a `sample` of checks; without one, the busiest come first."""
    votes, agreed = estimate.sources.votes, estimate.consensus
    if not (rows.voted and votes and agreed):
        return None
    cast, is_voted = np.bincount(votes.annotators), agreed.labels != NO_LABEL
    sources: list[dict[str, Any]] = []
    for source in np.argsort(-cast, kind="stable")[: np.count_nonzero(cast)].tolist():
        accuracy, interval = float(agreed.accuracy[source]), None
        if sample:
            said = votes.of_source(source, len(rows))
            accuracy, interval = astuple(sample.share(said, said != NO_LABEL))
        about = {"annotator": rows.voted.annotators[source], "votes": int(cast[source])}
        sources.append(about | {"accuracy": accuracy, "interval": interval})
    if sample:  # by what is shown, so that luck on a few votes puts nobody on top
        sources.sort(key=lambda own: -own["interval"][0])
    return {
        "votes": len(votes),
        "samples": int(is_voted.sum()),
        "changed": int((agreed.labels != rows.labels)[is_voted & (rows.labels != NO_LABEL)].sum()),
        "annotators": sources,
    }


def describe_test_noise(
    test: Predictions, recalibrator: Recalibrator | None, of_true_class: bool
) -> dict[str, Any] | None:
    """This fit decides nothing but how the test figures are explained."""
    noise = NoiseAware.fit(test)
    if not are_mistakes(noise, test.logits(), test.labels):
        return None
    posterior = noise.posterior(test.logits() / noise.temperature, test.labels)
    with_noise = None
    if of_true_class:
        saved = recalibrated(test, recalibrator) if recalibrator else test
        with_noise = audit_predictions(
            recalibrated(saved, replace(noise, temperature=1.0, given_label=True))
        )
    return {
        "wrong": noise.wrong,
        "true_accuracy": float(pick(posterior, test.top().predicted).mean()),
        "given_label": with_noise and with_noise.to_dict(),
    }
