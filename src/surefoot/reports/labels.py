"""What a run knows of its labels, in words and tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from surefoot.errors import counted
from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.reports.document import Grid, Section
from surefoot.shares import share_interval

CURVE = "Accuracy by the number of checks"
_MOST_ANNOTATORS = 30
_SMALLEST_GAIN = 0.01


def is_still_gaining(curve: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the second half of the checks raised the share of right labels by a point.

    >>> [is_still_gaining([{"value": v} for v in (0.6, 0.8, last)]) for last in (0.805, 0.82)]
    [False, True]
    """
    return bool(curve and curve[-1]["value"] - curve[len(curve) // 2]["value"] >= _SMALLEST_GAIN)


def has_random_checks(noise: Mapping[str, Any]) -> bool:
    """Whether the run's validation figures are against true classes."""
    checked = noise.get("checked") or {}
    return bool(checked) and checked.get("accuracy", True) is not None


def is_on_true_classes(noise: Mapping[str, Any], split: str) -> bool:
    """Test labels are as they were given, but in a run with checks they are taken for true ones."""
    return has_random_checks(noise) if split == "validation" else bool(noise.get("checked"))


def label_findings(noise: Mapping[str, Any]) -> Iterator[str]:
    """A paragraph for each source of knowledge. Older runs lack the newer keys."""
    if votes := noise.get("votes"):
        people = counted(len(votes["annotators"]), "annotator")
        yield (
            f"{counted(votes['votes'], 'vote')} of {people} "
            f"gave a consensus for {counted(votes['samples'], 'sample')}, which changed "
            f"{counted(votes['changed'], 'label')}."
        )
    yield " ".join(_with_checks(noise) if noise["checked"] else _without_checks(noise))


def _without_checks(noise: Mapping[str, Any]) -> Iterator[str]:
    if noise.get("fresh"):
        yield "The figures are agreement with the fresh rows' labels."
    else:
        yield "No label was checked, so the figures are agreement with the given labels."
    if not noise["wrong"]:
        yield (
            "The labels alone give no hint of wrong ones. That says little: a model learns the "
            "mistakes that people and rules repeat, and then agrees with them."
        )
    elif noise.get("mistakes", True):
        yield f"About {noise['wrong']:.0%} of the labels look wrong."
        yield "That is a hint, and can be far too low."
    else:
        yield (
            f"About {noise['wrong']:.0%} of the labels look wrong, but uncertain outcomes look the "
            "same. This hint can be far too high, or far too low."
        )
    if noise.get("relabelled"):
        yield f"Cross-predictions changed {counted(noise['relabelled'], 'training label')}."
    if noise["wrong"] and noise["probabilities"] == "true-class":
        yield "The probabilities describe the true class, not the given label."
    elif noise["wrong"]:
        yield "The probabilities describe the given label."
    yield "A hundred checks give an answer: surefoot review chooses them, and --checked uses them."


def _with_checks(noise: Mapping[str, Any]) -> Iterator[str]:
    checked = noise["checked"]
    rows, wrong = checked["rows"], checked["wrong"]
    if "random" not in checked:
        yield (
            f"Of {rows:,} checked labels, {wrong:.0%} were wrong "
            f"({_interval(share_interval(wrong * rows, rows))}). The probabilities were fitted on "
            "those rows, and describe the true class."
        )
        return
    if wrong is not None:
        whose = "consensus" if noise.get("votes") else "given"
        yield f"About {wrong:.0%} of the {whose} labels are wrong ({_interval(noise['interval'])})."
    if accuracy := checked["accuracy"]:
        yield (
            f"On true classes the model is right on about {accuracy['value']:.0%} "
            f"({_interval(accuracy['interval'])}). That rests on the {checked['random']:,} random "
            f"ones of {counted(rows, 'check')}."
        )
    elif checked["random"] >= FEWEST_RANDOM:
        yield (
            f"Fewer than {FEWEST_RANDOM} random checks are of the later rows that validate, so the "
            "validation figures are agreement with labels that are mostly unchecked."
        )
    else:
        yield (
            f"Of {counted(rows, 'check')}, {checked['random']:,} are marked as drawn at random, "
            f"and an estimate needs {FEWEST_RANDOM}. So the share of wrong labels is not known, "
            "and the validation figures are agreement with labels that are mostly unchecked."
        )
    yield from _what_was_gained(noise)
    if repeats := checked.get("repeats"):
        yield on_repeats(repeats)
    if unanswered := checked.get("unanswered"):
        yield (
            f"The intervals allow for {counted(unanswered, 'random row')} without an answer: "
            "dropped, skipped or left unsure."
        )
    if unreached := checked.get("unreached"):
        yield (
            f"The random checks were not drawn from {counted(unreached, 'row')}, perhaps added "
            "since. The estimates are of the other rows, and the share of wrong labels has an "
            "interval that allows for anything in these."
        )
    yield (
        f"Training took {counted(noise['relabelled'], 'label')} for wrong, and the probabilities "
        f"describe the {noise['probabilities'].replace('-', ' ')}."
    )


def _what_was_gained(noise: Mapping[str, Any]) -> Iterator[str]:
    checked = noise["checked"]
    if mended := checked.get("mended"):
        before = "" if checked["wrong"] is None else f", against {1 - checked['wrong']:.0%} before"
        yield (
            f"Of the mended labels in labels.csv, about {mended['value']:.0%} are right "
            f"({_interval(mended['interval'])}){before}."
        )
    if model := checked["accuracy"]:
        yield from _source_against_model(noise, model["value"], model["interval"][1])


def _source_against_model(noise: Mapping[str, Any], model: float, highest: float) -> Iterator[str]:
    """A gap is shown when it exceeds both intervals' reach, added in squares."""
    votes, wrong = noise.get("votes") or {}, noise["checked"]["wrong"]
    rivals = []
    if wrong is not None:
        name = "The sources' consensus" if votes else "The labels' source"
        rivals.append((1 - noise["interval"][1], 1 - wrong, name))
    if votes and (top := votes["annotators"][0]).get("interval"):
        name = f"The source {top['annotator']!r}, on its {counted(top['votes'], 'vote')},"
        rivals.append((top["interval"][0], top["accuracy"], name))
    lowest, source, name = max(rivals, default=(0, 0, ""))
    figures = f"{source:.0%} against {model:.0%}"
    if source - model > math.hypot(source - lowest, highest - model):
        yield (
            f"{name} is more accurate than this model: {figures}. The model adds speed and "
            "calibrated probabilities. Where only accuracy counts, keep using the source."
        )
    elif source - model >= _SMALLEST_GAIN:
        yield (
            f"{name} may be more accurate than this model: {figures}. The checks are too few to "
            "tell that gap from chance."
        )


def on_repeats(repeats: Mapping[str, Any]) -> str:
    slips = repeats["slips"]
    said = f"Of {counted(repeats['answers'], 'further answer')}, {repeats['agreed']:,} agreed."
    if not slips["value"]:
        return f"{said} So the checks are taken to be right."
    return (
        f"{said} About {slips['value']:.0%} of all answers are slips "
        f"({_interval(slips['interval'])}). Training, calibration and the estimates allow for "
        "them; a promise counts them as the model's mistakes."
    )


def share_cell(value: float, interval: Sequence[float] | None, digits: int = 0) -> str:
    ends = f"\n{interval[0]:.{digits}%} to {interval[1]:.{digits}%}" if interval else ""
    return f"{value:.{digits}%}{ends}"


def outlook_sentence(outlook: Sequence[Mapping[str, Any]]) -> str:
    counts = ", ".join(f"{own['more']:,}" for own in outlook[:-1]) + f" or {outlook[-1]['more']:,}"
    if "reach" in outlook[0]:
        gives = ", ".join(f"±{100 * own['reach']:.1f}" for own in outlook)
        return f"With {counts} more checks, the classes' shares would be known to {gives} points."
    if outlook[-1]["answered"] < 0.1 and not outlook[-1]["is_early"]:
        return f"Even {outlook[-1]['more']:,} more checks will hardly show that. Aim lower."
    gives = ", ".join(f"{own['answered']:.0%}" for own in outlook)
    early = " That takes the labels to be right, until checks can tell." * outlook[0]["is_early"]
    return (
        f"With {counts} more checks, the promise could answer roughly {gives} of the rows.{early}"
    )


def _interval(ends: Sequence[float]) -> str:
    return f"95% interval {ends[0]:.0%} to {ends[1]:.0%}"


def label_sections(noise: Mapping[str, Any], findings: Sequence[str]) -> list[Section]:
    checked, people = noise.get("checked") or {}, (noise.get("votes") or {}).get("annotators", [])
    confusions = [
        [
            *(c["true"], c["given"], f"{c['count']:,} of {c['of']:,}"),
            share_cell(**c.get("share") or {"value": c["count"] / c["of"], "interval": None}),
        ]
        for c in checked.get("confusions") or []
    ]
    annotators = [
        [own["annotator"], f"{own['votes']:,}", share_cell(own["accuracy"], own.get("interval"))]
        for own in people[:_MOST_ANNOTATORS]
    ]
    pairs = [
        [
            " and ".join(name or "(no name)" for name in pair["checkers"]),
            f"{pair['agreed']:,} of {pair['answers']:,}",
        ]
        for pair in (checked.get("repeats") or {}).get("pairs", [])
        if any(pair["checkers"])
    ]
    more = f"; result.json lists {len(people) - len(annotators):,} more"
    more *= len(people) > len(annotators)
    return [
        Section("Are the labels right?", findings=findings, in_terminal=True),
        Section(
            figures=[CURVE],
            note="The line is the share of unchecked labels that are right, once the first so many "
            "checks have taught the label model. It starts at the labels as given. While it still "
            "climbs, more checks will help. The band and the bar are 95% intervals. No random "
            "check is predicted from its own answer.",
        ),
        Section(
            grid=Grid(("true class", "labelled as", "checks", "share of the class"), confusions),
            note="The commonest mistakes, with the checks that showed them.",
        ),
        Section(
            "Sources",
            grid=Grid(("source", "votes", "accuracy"), annotators),
            note=f"By the lower end of the 95% interval that the checks give{more}."
            if people and people[0].get("interval")
            else f"The busiest first{more}. Accuracy is estimated from the consensus, so a mistake "
            "that most share counts as right.",
        ),
        Section(
            "Checkers",
            grid=Grid(("checked by", "agreed"), pairs),
            note="Surprising answers are asked for again more often, so these shares are low.",
        ),
    ]
