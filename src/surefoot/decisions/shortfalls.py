"""What to tell a user whose held-out rows are too few for a promise, or show its limits."""

import math
from typing import Any

from scipy.special import bdtrc

from surefoot.calibration.stage import Stage
from surefoot.decisions.evidence import RISK, TRUE_CLASSES
from surefoot.errors import listing

_NOTABLE = 2
"""A class is named if its error is this many times the promised one."""


def rounded_up(rows: float) -> int:
    """To two digits, because it is an estimate."""
    step: int = 10 ** max(0, len(str(math.ceil(rows))) - 2)
    return math.ceil(rows / step) * step


def more_rows(count: int, basis: dict[str, Any]) -> str:
    kind = "random checks" if basis["about"] == TRUE_CLASSES else "randomly drawn labelled rows"
    return f"About {count:,} more {kind} would do."


def thin_classes(
    classes: list[dict[str, Any]], fewest: int, aim: str, result: str, basis: dict[str, Any]
) -> str | None:
    """`classes` have a `class` and its `rows`, and `aim` takes the `fewest` of each."""
    thin = sorted((c for c in classes if c["rows"] < fewest), key=lambda c: c["rows"])
    if not thin:
        return None
    have = listing((f"{c['class']!r} has {c['rows'] or 'none'}" for c in thin), 4)
    # With two standard deviations to spare, because a random draw may bring fewer of the class.
    missing = fewest - thin[0]["rows"]
    draws = (missing + 2 * math.sqrt(missing)) * basis["rows"] / max(thin[0]["rows"], 1)
    fix = (
        more_rows(rounded_up(draws), basis)
        if thin[0]["rows"]
        else "Add labelled rows of it, or drop `per_class`."
    )
    return f"{aim} takes {fewest:,} of its rows, and {have}. {result}{fix}"


def neglected_class(promise: dict[str, Any]) -> str | None:
    """Names the class that fares worst, if its error is far above what is promised overall, and
    chance does not explain that. `promise` has a stage's fields.
    """
    known = [c for c in promise.get("classes", ()) if c["rows"]]
    if not known:
        return None
    if is_set := "coverage" in promise:
        allowed, errors = 1 - promise["coverage"], [1 - c["covered"] for c in known]
    else:
        allowed, errors = 1 - promise["target_accuracy"], [c["wrong"] for c in known]
    notable = [
        (error, c["class"])
        for error, c in zip(errors, known, strict=True)
        if error > _NOTABLE * allowed
        and bdtrc(round(error * c["rows"]) - 1, c["rows"], allowed) < RISK / len(known)
    ]
    if not notable:
        return None
    error, name = max(notable)
    fate = (
        f"{name!r} is missing from {error:.0%} of its rows' sets"
        if is_set
        else f"{error:.0%} of the rows of {name!r} are answered wrongly"
    )
    return f"The promise does not hold for every class: {fate}. `per_class` bounds that."


def limits_of(stage: Stage) -> list[str]:
    """What a user must be told even where the promise itself is not printed."""
    return [note for note in (neglected_class(vars(stage)), stage.shortfall()) if note]
