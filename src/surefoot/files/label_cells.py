"""What a label's cell means: which class, however it is spelled, or none."""

import ast
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from surefoot.files.cells import MISSING, NO_VALUE, number
from surefoot.names import Names, label_key, spelling_key

_WORDS = {"Na", "Nan", "Nat", "null"}
"""Spelled like a missing cell, but also an element, two names and a hypothesis."""
WITHHELD = "-1"
_REFUSAL = re.compile(
    r"(i am |i'm )?(sorry|unable|not sure)\b.* .*|as an ai\b.*"
    r"|(i )?(do ?n[o']?t|can ?n?[o']?t) (know|tell|say|decide|determine|classify|answer|help)\b.*"
)
_NO_ANSWER = re.compile(
    r"abst(ain(s|ed)?|ention)|skip(ped)?|unsure|not sure|unclear|uncertain|unknown|undecided|idk"
    r"|error|failed|timeout|refus(ed|al)|invalid|no (answer|vote|label|response)|\?+|"
    + _REFUSAL.pattern
)
_WORDS_OF_A_SENTENCE = 6


def answer_proper(cell: str) -> str:
    """Without a language model's thoughts before it, and its explanation in a later paragraph."""
    return re.split(r"\n\s*\n", cell.rpartition("</think>")[2].strip())[0].strip()


def literal(cell: str) -> Any:
    """The list or object that a cell spells out, as JSON, Python or NumPy do; else None."""
    cell = re.sub(r"^```(json)?\s*|\s*```$", "", cell) if cell[:3] == "```" else cell
    if cell[:1] not in ("[", "{") or len(cell) >= 1 << 20:
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        cell = re.sub(r"(?<=[\[ ])nan(?=[,\] ])", "None", cell)
        if "," not in cell:  # NumPy prints none
            cell = re.sub(r"(?<=[\d.'])\s+(?=[-\d])(?=[-\d.\s]+\]$)|(?<=')\s+(?=')", ",", cell)
        return ast.literal_eval(cell)
    return None


def listed_labels(cell: str) -> list[str]:
    """The labels in a cell, which labelling tools write as a list even where there is one.

    >>> listed_labels("['bug']"), listed_labels('{"choices": ["a", "b"]}'), listed_labels("[0, 5)")
    (['bug'], ['a', 'b'], ['[0, 5)'])
    """
    found = literal(cell)
    if isinstance(found, dict):
        found = [found["label"]] if "label" in found else found.get("choices")
    if isinstance(found, list) and (len(found) < 2 or all(isinstance(n, str) for n in found)):
        return [str(name).strip() for name in found]
    return answer_proper(cell).split(" __label__")


def missing_labels(names: Mapping[str, int]) -> set[str]:
    """Of these names with their counts, those that say "no label" and are no class.

    >>> [missing_labels(dict.fromkeys(n, 9)) for n in (["yes", "no", "NA"], ["EU", "AS", "NA"])]
    [{'NA'}, set()]
    """
    doubtful = {name for name in names if name.lower() in MISSING - NO_VALUE or name in _WORDS}
    others = [name for name in names if name.lower() not in MISSING]
    are_answers = all(name.lower() in ("yes", "no", "y", "n", "true", "false") for name in others)
    are_numbers = all(number(name, ".") is not None for name in others)

    def is_class(name: str) -> bool:
        if len(others) < 2:
            return name == max(sorted(doubtful), key=names.__getitem__)
        if are_answers or are_numbers:
            return False
        if name == "NA":
            return all(re.fullmatch("[A-Z]{2,5}", other) for other in others)
        if not name[0].isalpha():
            return any(re.fullmatch(r"\W+", other) for other in others)
        return name.lower() == "none" or name in _WORDS - {"null"}

    missing = set(names) - set(others) - {name for name in doubtful if is_class(name)}
    sentences = (name for name in others if len(name.split()) >= _WORDS_OF_A_SENTENCE)
    return missing | _withheld(others) | {n for n in sentences if _REFUSAL.fullmatch(label_key(n))}


def abstentions(names: Mapping[str, int], classes: Collection[str] = ()) -> set[str]:
    """Of these answers with their counts, those that are no vote. A known class is always one.

    >>> sorted(abstentions(dict.fromkeys(["0", "1", "-1", "ABSTAIN", "I can't tell."], 9)))
    ['-1', 'ABSTAIN', "I can't tell."]
    """
    known = Names(list(classes))
    keys = {name: label_key(name) for name in names if known.find(name) is None}
    found = {name for name, key in keys.items() if _NO_ANSWER.fullmatch(key)}
    marks = {name for name, key in keys.items() if key.lower() in MISSING or key == WITHHELD}
    if classes:  # rules that vote -1 or 1 write 0 for silence
        is_signed = {*map(label_key, classes)} == {"-1", "1"}
        return found | marks | {name for name, key in keys.items() if is_signed and key == "0"}
    rest = {name: count for name, count in names.items() if name not in found}
    others = {keys[name] for name in rest.keys() - marks}
    # Rules write -1 for silence also beside 0 and 1, and Python writes None.
    is_scale = len(others) < 2 or any(key.startswith("-") for key in others)
    silent = {name for name in marks if not is_scale and (name == "None" or keys[name] == WITHHELD)}
    return found | silent | missing_labels(rest)


def _withheld(names: list[str]) -> set[str]:
    """-1 marks a row without a label, unless it is one end of a scale.

    >>> [_withheld(n.split()) for n in ("-1 0 1 2", "-1 cat dog", "-1 1", "-1 0 1", "-2 -1 1 2")]
    [{'-1'}, {'-1'}, set(), set(), set()]
    """
    marks = {name for name in names if spelling_key(name) == WITHHELD}
    others = {spelling_key(name) for name in names} - {WITHHELD}
    is_scale = others <= {"0", "1"} or any(name.startswith("-") for name in others)
    return set() if is_scale or len(others) < 2 else marks
