"""What to tell a user whose held-out rows are too few for a promise."""

import math
from typing import Any

from surefoot.decisions.evidence import TRUE_CLASSES
from surefoot.errors import listing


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
