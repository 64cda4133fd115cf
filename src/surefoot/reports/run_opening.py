"""How the report of a run, or of a user's own loop, opens."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from surefoot.calibration.audit import Audit
from surefoot.calibration.verdict import NO_EVIDENCE
from surefoot.errors import counted, listing, shown
from surefoot.reports.document import KeyFigure, Opening, Step
from surefoot.reports.drivers import signs_of_a_leak
from surefoot.reports.findings import is_small, verdict_sentence
from surefoot.reports.key_figures import (
    error_figure,
    figure_text,
    interval_text,
    key_figure,
    verdict_tone,
)
from surefoot.reports.labels import has_random_checks, is_on_true_classes, is_still_gaining
from surefoot.reports.model_summary import on_strong_column
from surefoot.shares import share_interval

if TYPE_CHECKING:
    from surefoot.runs.run import Run

_FEWEST_TO_JUDGE = 10


def run_opening(
    run: "Run", saved: Audit, judging: Audit, split: str, *, with_noise: bool
) -> Opening:
    """`saved` is the audit of the model as saved, and `judging` the one that gives the verdict."""
    reasons, noise = [*_reasons(saved, judging)], run.noise
    result = run.to_dict()
    reasons += [*on_strong_column(result)] or signs_of_a_leak(result.get("drivers") or {})
    if unlike := noise.get("unlike"):
        reasons.append(
            f"{counted(unlike, 'row')} got no label or vote, and are unlike the others. Until some "
            "are checked, the agreement could be anywhere in its interval."
        )
    if with_noise:
        reasons.append("That allows for the labels that look wrong, and rests on their estimate.")
    is_true = is_on_true_classes(noise, split)
    is_on_checks = split == "validation" and has_random_checks(noise)
    if is_on_checks:
        reasons.append("There is no test data, so this rests on the random checks.")
    elif noise.get("fresh"):
        reasons.append("This rests on the fresh rows that the run was recalibrated on.")
    elif split == "validation":
        reasons.append("There is no test data, so this rests on the held-out rows.")
    steps = [*_next_steps(run, saved, judging, split)]
    figures = _key_figures(saved, judging, split)
    if is_on_checks and noise["checked"].get("unanswered"):  # recall is of the easier rows only
        figures = [figures[0], figures[-1]]
    verdict = verdict_sentence(judging)
    if not is_true:
        meaning = f"with the given labels {figures[0].meaning}"
        figures[0] = replace(figures[0], name="Agreement", meaning=meaning)
        verdict = f"Against the given labels: {verdict[0].lower()}{verdict[1:]}"
    checked = noise.get("checked") or {}
    if accuracy := checked.get("accuracy"):
        meaning = f"on true classes, by {counted(checked['random'], 'random check')}"
        figure = _share_figure("True accuracy", accuracy["value"], accuracy["interval"], meaning)
        figures = [figure, *figures[1:]] if is_on_checks else [figures[0], figure, *figures[1:]]
    if saved.binary and saved.binary.get("lift") is not None:
        figures = _with_the_event_first(figures, saved)
    if noise.get("interval"):
        meaning = "of the votes' consensus" if noise.get("votes") else "as given"
        figures.append(_share_figure("Wrong labels", noise["wrong"], noise["interval"], meaning))
    return Opening(figures, verdict, verdict_tone(judging), reasons, steps)


def _with_the_event_first(figures: list[KeyFigure], saved: Audit) -> list[KeyFigure]:
    """Each beside what giving every row the event's usual rate would reach."""
    assert saved.binary
    (accuracy, *others, error), rate = figures, saved.binary["event_rate"]
    leading = [key_figure(saved, "auroc", "AUROC", "the base rate alone gives 0.5", event=True)]
    meaning = f"times the base rate of {saved.binary['positive']!r}, {rate:.1%}"
    leading.append(key_figure(saved, "lift", "Lift, top tenth", meaning, event=True))
    constant = f"{accuracy.meaning}; always the commoner class: {max(rate, 1 - rate):.1%}"
    return [*leading, error, replace(accuracy, meaning=constant), *others]


def loop_opening(audit: Audit, split: str, after_round: int) -> Opening:
    reasons = [*_reasons(audit, audit), f"That is after round {after_round}, not recalibrated."]
    step = "Audit predictions that training did not see, with `surefoot.audit`."
    if _needs_recalibration(audit):
        step = "Fit a recalibrator on held-out predictions, with `surefoot.fit_recalibrator`."
    figures = _key_figures(audit, audit, split)
    return Opening(figures, verdict_sentence(audit), verdict_tone(audit), reasons, [Step(step)])


def judged_classes(audit: Audit) -> list[dict[str, Any]]:
    """Those with enough rows to say how well they are found."""
    return [entry for entry in audit.per_class if entry["count"] >= _FEWEST_TO_JUDGE]


def _share_figure(name: str, value: float, interval: list[float], meaning: str) -> KeyFigure:
    texts = figure_text("accuracy", value), interval_text("accuracy", interval)
    return KeyFigure(name, *texts, meaning)


def _key_figures(saved: Audit, judging: Audit, split: str) -> list[KeyFigure]:
    samples = f"of {counted(saved.n, f'{split} sample')}"
    figures = [key_figure(saved, "accuracy", "Accuracy", samples)]
    present, worth = judged_classes(saved), _worth_of_a_row(saved)
    if saved.binary and len(present) == 2:
        event = saved.binary["positive"]
        rarer = min(present, key=lambda entry: (entry["count"], entry["class"] != event))
        figures += _recall_and_precision(rarer, "Recall", worth)
    elif present and not saved.binary:
        weakest = min(present, key=lambda entry: (entry["accuracy"], -entry["count"]))
        lowest = _recall_and_precision(weakest, "Lowest recall", worth)[0]
        if thin := [repr(own["class"]) for own in saved.per_class if own not in present]:
            meaning = f"{lowest.meaning}; too few rows to judge {listing(thin, 2)}"
            lowest = replace(lowest, meaning=meaning)
        figures.append(lowest)
    return [*figures, error_figure(judging)]


def _worth_of_a_row(audit: Audit) -> float:
    """Below 1 as far as groups, periods or weights widen the accuracy's interval."""
    low, high = share_interval(audit.accuracy * audit.n, audit.n)
    lowest, highest = audit.intervals.get("accuracy") or (low, high)
    return min(1.0, ((high - low) / (highest - lowest)) ** 2)


def _recall_and_precision(entry: dict[str, Any], recall_name: str, worth: float) -> list[KeyFigure]:
    def share(name: str, count: float, meaning: str) -> KeyFigure:
        interval = interval_text("recall", share_interval(found * worth, count * worth))
        return KeyFigure(name, figure_text("recall", found / count), interval, meaning)

    found, name = round(entry["accuracy"] * entry["count"]), repr(entry["class"])
    figures = [share(recall_name, entry["count"], f"{found:,} of {entry['count']:,} {name}")]
    if entry["precision"] and found / entry["precision"] >= _FEWEST_TO_JUDGE:
        predicted = round(found / entry["precision"])
        figures.append(share("Precision", predicted, f"{found:,} of {predicted:,} called {name}"))
    return figures


def _never_found(audit: Audit) -> str:
    missed = [e["class"] for e in judged_classes(audit) if not e["accuracy"]]
    return listing(map(repr, missed), 4)


def _needs_recalibration(audit: Audit) -> bool:
    return audit.verdict not in (None, NO_EVIDENCE) and not is_small(audit)


def _reasons(saved: Audit, judging: Audit) -> Iterator[str]:
    if is_small(judging):
        yield "The error is small: it shows only because there are so many samples."
    if missed := _never_found(saved):
        yield f"Recall is 0 for {missed}."


def _next_steps(run: "Run", saved: Audit, judging: Audit, split: str) -> Iterator[Step]:
    noise, folder = run.noise, shlex.quote(shown(run.out))
    source = run.to_dict()["data"].get("source")
    review = f"surefoot review {folder}" if isinstance(source, str) else ""
    how = ":" if review else ", file by file." if source else ", with `surefoot.review`."
    if not noise.get("checked"):
        yield Step(f"If the labels may be wrong, check some{how}", review)
    elif not has_random_checks(noise):
        yield Step(f"Check more labels, since these are too few for an estimate{how}", review)
    elif is_still_gaining(noise["checked"].get("curve") or ()):
        yield Step(f"Check more labels, since the last ones still gained{how}", review)
    if missed := _never_found(saved):
        yield Step(
            f"Add samples of {missed}, or merge rare classes. A network may need more epochs."
        )
    if _needs_recalibration(judging):
        if saved.method is None:
            yield Step("Train again with `--recalibrate temperature`.")
        elif split == "test" and not _needs_recalibration(run.validation.recalibrated or saved):
            yield Step(
                "The model is calibrated on validation, so the test data differs from it. If the "
                "test labels are the better ones, check labels. If its rows are more like those to "
                "come, give some to `surefoot recalibrate`."
            )
        else:
            yield Step(
                "See if another recalibrator does better:",
                f"surefoot audit {folder}/validation.npz --recalibrate isotonic",
            )
    yield Step("To predict, give `surefoot predict` this run's folder and the new samples.")
