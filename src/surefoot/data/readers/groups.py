"""Which column names who or what a row is about: a person, an account or a device."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.files.cells import MISSING
from surefoot.shares import group_numbers

NONE = "none"
"""As a column's name in an option, it switches the search for that column off."""

_INDIVIDUALS = (
    "patient|subject|participant|respondent|person|individual|customer|client|borrower|applicant|"
    "member|user|household|family|student|pupil|employee|author|speaker|driver|player|donor|guest|"
    "visitor|buyer|seller|subscriber|passenger|policyholder|reviewer|writer|sender|caller|owner|"
    "company|merchant|account|card|device|host|machine|sensor|engine|meter|vehicle|animal|session"
)
_SHORTENED = "pat|pt|u?subj|cust|acct"
_NUMBERED = "id|no|nr|nbr|num|number|key|code|ref|serial|uuid|guid|hash|identifier"
_AN_INDIVIDUAL = re.compile(
    rf"(?:\w+ )*(?:{_INDIVIDUALS}|{_SHORTENED}) ?(?:{_NUMBERED}|name)|(?:id|no) (?:{_INDIVIDUALS})"
    rf"|ids?|mrn|pid|uid|ssn|imei|iban|vin|serial(?: (?:{_NUMBERED}))?"
    r"|(?:\w+ )*(?:e ?mail(?: address)?|(?:ip|mac) addr(?:ess)?|phone number)"
)
_PERHAPS_AN_INDIVIDUAL = re.compile(
    rf"{_INDIVIDUALS}|login|handle|phone|ip|(?:screen |full |nick ?)?name|(?:posted|written) by"
)
_SOMETHING = re.compile(r".+ (?:id|uuid|guid)|id .+")
_A_NUMBER = re.compile(r".+ (?:no|nr|nbr|num|number)|.*(?:nummer|numero)|[^aeiou]{2,}id")
_A_SERIAL = re.compile(r"(?=(?:\D*\d){4})[\w /-]+")
_A_CODE = re.compile(r"code|\b(?:plz|sku|icd|naics|fips|version|year|postal)")
_A_KIND = re.compile(
    r"\b(?:category|type|class|status|label|region|country|state|city|zip|brand|model|plan|level)\b"
)
_NO_NAME = re.compile(r"-?\d+[.,]\d*[1-9]\d*|(\S+ ){3}.*")
"""A subject may be a sentence, and an account a sum of money."""
_FEWEST, _FEWEST_IF_PERHAPS, _FEWEST_IF_ALIKE, _FEWEST_IF_VAGUE = 3, 10, 20, 50
_ALIKE = 0.3
"""The share of the measures' variance that must lie between groups for them to be individuals."""
MOST_ROWS, MOST_MEASURES = 20_000, 30


def words_of(name: str) -> str:
    """
    >>> words_of("PatientID"), words_of("user_id")
    ('patient id', 'user id')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def fewest_groups(name: str) -> int | None:
    """How many different values show that a column of this name is of groups, and not of kinds.

    >>> [fewest_groups(name) for name in ("patient_id", "device", "order_id", "region_id", "age")]
    [3, 10, 50, None, None]
    """
    if _AN_INDIVIDUAL.fullmatch(words := words_of(name)):
        return _FEWEST
    if _PERHAPS_AN_INDIVIDUAL.fullmatch(words):
        return _FEWEST_IF_PERHAPS
    return _FEWEST_IF_VAGUE if _SOMETHING.fullmatch(words) and not _A_KIND.search(words) else None


@dataclass(frozen=True)
class _Candidate:
    name: str
    groups: Integers
    count: int
    likeness: float
    """Of a group's rows, in their measures or their labels."""

    def holds_whole(self, other: "_Candidate") -> bool:
        return len(np.unique(np.c_[other.groups, self.groups], axis=0)) == other.count


def individuals_among(
    names: Iterable[str],
    cells_of: Callable[[str], Array],
    measures: Mapping[str, Floats] | None = None,
    labels: Array | None = None,
) -> list[str]:
    """The columns that name individuals, by their names or by how alike their rows are.

    The first is the one to group by: that whose rows are most alike, or one that holds its groups
    whole, as households do persons.
    """
    measures = {n: own[:MOST_ROWS] for n, own in [*(measures or {}).items()][:MOST_MEASURES]}
    ranks = {name: ranks_of(own) for name, own in measures.items()}
    found = [c for n in names if (c := _candidate(n, cells_of, measures.get(n), ranks, labels))]
    if not found:
        return []
    best = max(found, key=lambda own: own.likeness)
    wider = (own for own in found if own.count >= _FEWEST_IF_PERHAPS and own.holds_whole(best))
    best = min(wider, key=lambda own: own.count, default=best)
    return [best.name, *(own.name for own in found if own is not best)]


def _candidate(
    name: str,
    cells_of: Callable[[str], Array],
    own: Floats | None,
    ranks: dict[str, Floats],
    labels: Array | None,
) -> _Candidate | None:
    """`own` has the column's numbers, if it is one of the measures."""
    others = [values for other, values in ranks.items() if other != name]
    if own is not None and (own != np.round(own))[np.isfinite(own)].any():
        return None
    cells = [*map(str, cells_of(name).tolist())]
    different = {cell for cell in set(cells) if cell.lower() not in MISSING}
    fewest = fewest_groups(name) or _FEWEST_IF_VAGUE * _are_serial_numbers(name, different)
    cells = [cell if cell in different else "" for cell in cells]
    count, rows = len(different), len(cells) - cells.count("")
    odd = sum(bool(_NO_NAME.fullmatch(cell)) for cell in different)
    if not min(fewest or _FEWEST_IF_ALIKE, _FEWEST_IF_ALIKE) <= count < rows or odd >= count / 2:
        return None
    groups = group_numbers(np.array(cells[:MOST_ROWS], object))
    likeness = float(np.median([explained_by(groups, v) for v in others])) if others else 0.0
    if own is not None and not fewest and likeness > _ALIKE:
        # Neighbouring values of a real measure are alike too, and those of an id are not.
        pooled = np.unique(own, return_inverse=True)[1] // 4
        likeness -= 1.5 * float(np.median([explained_by(pooled, values) for values in others]))
    by_likeness = likeness > _ALIKE and (fewest or count <= rows / 1.5)
    is_sure = fewest == _FEWEST or (fewest and count >= (_FEWEST_IF_VAGUE if others else fewest))
    if not (by_likeness or is_sure):
        return None
    if labels is not None:
        codes = np.unique(labels[:MOST_ROWS], return_inverse=True)[1]
        likeness = max(likeness, explained_by(groups, (codes == np.bincount(codes).argmax()) * 1.0))
    return _Candidate(name, groups, len(np.unique(groups)), likeness)


def _are_serial_numbers(name: str, cells: set[str]) -> bool:
    """
    >>> cases = ("card", "LC4821"), ("policy_no", "48213"), ("salary", "48213"), ("zip", "A1B 234")
    >>> [_are_serial_numbers(name, {cell}) for name, cell in cases]
    [True, True, False, False]
    """
    words = words_of(name)
    if _A_KIND.search(words) or _A_CODE.search(words):
        return False
    is_named = _A_NUMBER.fullmatch(words)
    serials = [cell for cell in cells if _A_SERIAL.fullmatch(cell)]
    return sum(bool(is_named or re.search("[A-Za-z]", c)) for c in serials) > 0.9 * len(cells)


def explained_by(groups: Array, values: Floats) -> float:
    """The share of the values' variance that lies between the groups."""
    groups, values = groups[np.isfinite(values)], values[np.isfinite(values)]
    sizes = np.bincount(groups)
    if (freedom := len(values) - np.count_nonzero(sizes)) < 1 or not values.var():
        return 0.0
    within = values - (np.bincount(groups, values) / np.maximum(sizes, 1))[groups]
    return float(1 - within @ within / freedom / values.var())


def ranks_of(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(values), values))
