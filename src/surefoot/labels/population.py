"""What a sample of checks shows of all rows: the classes' shares, and how good each source is."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from surefoot.arrays import Array, Integers
from surefoot.errors import InputError
from surefoot.labels.check_sample import CheckSample, Share
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.targets import NO_LABEL
from surefoot.seeds import Stream, generator

_MOST_COMPARED = 12
_THRESHOLDS, _BLUR = 200, 0.4


def of_rows(
    sample: CheckSample, given: Integers, classes: Sequence[str], among: Any = True
) -> dict[str, Any]:
    """The true `class_shares` of the rows `among`, and the `label_accuracy` of their labels."""
    labelled = among & (given != NO_LABEL)
    return {
        "class_shares": {name: asdict(sample.share(c, among)) for c, name in enumerate(classes)},
        "label_accuracy": asdict(sample.share(given, labelled)) if labelled.any() else None,
    }


def of_source(sample: CheckSample, said: Integers, classes: Sequence[str]) -> dict[str, Any]:
    """An abstention is no mistake for accuracy and precision, and a miss for recall."""
    named = {name: said == code for code, name in enumerate(classes)}
    return {
        "labels": int((said != NO_LABEL).sum()),
        "accuracy": asdict(sample.share(said, said != NO_LABEL)),
        "precision": {n: asdict(sample.share(said, own)) for n, own in named.items() if own.any()},
        "recall": {
            name: asdict(sample.share_of_class(code, named[name]))
            for code, name in enumerate(classes)
        },
    }


def differences(groups: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each `group` less each earlier one; of many groups, less the one just before it."""

    def less(one: Any, other: Any) -> dict[str, Any] | None:
        return one and other and asdict(Share(**one).minus(Share(**other)))

    names = [*groups]
    pairs = combinations(names, 2) if len(names) <= _MOST_COMPARED else pairwise(names)
    return [
        {
            "group": later,
            "less": earlier,
            "class_shares": {
                name: less(share, groups[earlier]["class_shares"][name])
                for name, share in groups[later]["class_shares"].items()
            },
            "label_accuracy": less(*(groups[own]["label_accuracy"] for own in (later, earlier))),
        }
        for earlier, later in pairs
    ]


def mended_accuracy(sample: CheckSample, estimate: LabelEstimate) -> Share:
    """The share of the mended labels that are right."""
    found = sample.share(estimate.probabilities.argmax(axis=1))
    gain = float(_mended_by_checks(estimate).sum()) / max(1, sample.is_reached.sum())
    value, low, high = np.clip(np.add([found.value, *found.interval], gain), 0, 1).tolist()
    return Share(value, [low, high])


def still_to_check(sample: CheckSample, estimate: LabelEstimate, target: float) -> Array:
    """The least sure rows. Once those are checked too, the labels are right at the target's rate.

    Mistakes only grow in number as more labels are kept, so going on until the bound first fails
    needs no allowance for the many tries.
    """
    labels, checked = estimate.probabilities.argmax(axis=1), estimate.checks.rows
    is_row = sample.is_reached.copy()
    is_row[sample.unreached] = True
    # Leaving out a checked row's answer moves its probability a little. Among rows that are alike,
    # that alone would set the order, so chance moves every row by more.
    sureness = logit(estimate.probabilities.max(axis=1).clip(max=1 - 1e-9))
    order = np.argsort(-sureness + generator(0, Stream.CHECK).normal(0, _BLUR, len(labels)))
    order, mended = order[sample.is_reached[order]], _mended_by_checks(estimate)
    allowed, is_kept = (1 - target) * is_row.sum(), np.zeros(len(labels), bool)
    tried = is_kept.copy()
    for more in np.array_split(order, min(_THRESHOLDS, len(order))):
        tried[more] = True
        wrong = (1 - sample.share(labels, tried).interval[0]) * tried.sum()
        slipped = estimate.slips.rate * (is_row & ~tried).sum()
        if wrong - mended[tried[checked]].sum() + slipped <= allowed:
            is_kept = tried.copy()
        elif slipped <= allowed or is_kept.any():
            break
    if not is_kept.any() and estimate.slips.rate > 1 - target:
        raise InputError(
            f"About {estimate.slips.rate:.0%} of the checks' own answers are wrong, so they cannot "
            f"make the labels {100 * target:g}% right. Check with more care, or lower "
            "`target_accuracy`."
        )
    is_kept[checked] = True
    return np.asarray(is_row & ~is_kept)


def _mended_by_checks(estimate: LabelEstimate) -> Array:
    """For each check, whether its answer replaced a wrong label of the label model's."""
    beliefs = estimate.beliefs[rows := estimate.checks.rows]
    own = beliefs[np.arange(len(rows)), estimate.probabilities[rows].argmax(axis=1)]
    return np.asarray(beliefs.max(axis=1) - own)
