"""The page's advice on whether more checks still pay."""

from collections.abc import Mapping, Sequence
from typing import Any

from surefoot.labels.checks import FEWEST_RANDOM
from surefoot.reports.labels import is_still_gaining, outlook_sentence
from surefoot.runs.aims import Aim

_FEWEST_TO_JUDGE = 200
"""With fewer, too few checks are random to show a gain."""
_FEW_WRONG = 0.05


def towards(aim: Aim, outlook: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The advice where the aim is an estimate or a promise."""
    goal = f"a promise of {100 * aim.target_accuracy:g}%" if aim.target_accuracy else "an estimate"
    return {"verdict": "go", "title": f"Towards {goal}", "reason": outlook_sentence(outlook)}


def advice(
    wrong: dict[str, Any] | None,
    curve: list[dict[str, Any]] | None,
    left: int,
    unlabelled: float = 0,
) -> dict[str, str]:
    """Whether more checks still pay: the `verdict` in a word, its `title` and its `reason`.

    `unlabelled` is the share of the samples that have no label, for which only checks can speak.
    """
    if not left:
        said = "stop", "Every sample is checked", "What remains is to train with the answers."
    elif wrong is None and not curve:
        said = "early", "Too early to say", f"An estimate needs {FEWEST_RANDOM} random checks."
    elif wrong and wrong["interval"][1] + unlabelled < _FEW_WRONG:
        reason = f"Fewer than {_FEW_WRONG:.0%} are wrong. Browse the suspects for the last few."
        said = "stop", "The labels are mostly right", reason
    elif not curve or curve[-1]["checks"] < _FEWEST_TO_JUDGE:
        reason = (
            "The first checks are random, for a fair estimate. The chosen ones that follow teach "
            f"more, and by {_FEWEST_TO_JUDGE} checks the curve shows how much."
        )
        said = "go", "Keep going", reason
    else:
        half, last = curve[len(curve) // 2], curve[-1]
        reason = (
            f"Over the last {last['checks'] - half['checks']:,} checks, the share of right labels "
            f"went from {half['value']:.0%} to {last['value']:.0%}."
        )
        if is_still_gaining(curve):
            said = "go", "More checks still pay", reason
        else:
            reason += " A small gain could hide in that. More checks still narrow the intervals."
            said = "stop", "The gain has levelled off", reason
    return dict(zip(("verdict", "title", "reason"), said, strict=True))
