"""Several answers a sample. Every layout of them becomes a list of `Answer`."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, warn
from surefoot.files.cells import MISSING, number
from surefoot.files.label_cells import abstentions, answer_proper, literal
from surefoot.files.table import Table, cell_text
from surefoot.names import Names, folded, label_key

IDS = (
    *("custom_id", "id", "task_id", "task", "item_id", "item", "sample_id", "example_id"),
    *("record_id", "recordid", "question_id", "hitid", "assignment:task_id", "_input_hash"),
)
ANNOTATORS = (
    *("annotator", "annotator_id", "_annotator_id", "worker", "worker_id", "workerid", "rater"),
    *("rater_id", "coder", "labeler", "labeller", "performer", "assignment:worker_id"),
)
OTHER_SOURCES = ("completed_by", "user_id", "user", "source", "model", "judge", "rule", "lf")
"""These name an annotator only where nothing but votes is expected."""
ANSWER_KEYS = (
    *("label", "labels", "class", "category", "choices", "candidates", "output", "result", "value"),
    *("answer", "vote", "response", "body", "message", "content", "parts", "tool_calls"),
    *("function", "arguments", "input", "completion", "text"),
)
"""Under which an object holds an answer, or the next object on the way to it."""
REMARK = re.compile(
    r"(.*[_.])?(reason(ing)?|explanation|rationale|justification|comments?|notes?|feedback)"
)
CONFIDENCE = re.compile(r"(?:(.+)[_.])?conf(?:idence)?(?:_score)?|conf(?:idence)?[_.](.+)")
_WITHDRAWN = ("rejected", "discarded", "draft", "thinking", "reasoning")
_PACKED = '[{"annotator"'


class Answer(NamedTuple):
    row: int
    annotator: str = ""
    label: str = ""
    confidence: str = ""
    question: str = ""
    """Where a cell answers several."""


def answers_in(
    table: Table, columns: Sequence[str], annotator: str | None, classes: Collection[str] = ()
) -> list[Answer]:
    """Those in the cells of `columns`. A cell may hold one, or a list or an object of several."""
    found = list[Answer]()
    people = table.text(annotator) if annotator else np.full(len(table), "", object)
    statuses = _beside(table, "assignmentstatus", "assignment:status")
    for column in columns:
        cells, stated = table.text(column), _confidence_beside(table, column)
        users, states = (_beside(table, f"{column}.{name}") for name in ("users", "status"))
        parsed = by_cell({*cells}, classes)
        source = column if len(columns) > 1 else ""
        for row, cell in enumerate(cells):
            listed = literal(users[row]) or (), literal(states[row]) or ()
            for turn, own in enumerate(parsed[cell] * (statuses[row].lower() not in _WITHDRAWN), 1):
                user, state = (str(v[own.row]) if own.row < len(v) else "" for v in listed)
                name = people[row] or own.annotator or user or source
                if people[row] and turn > 1 and not (own.question or own.annotator):
                    name += f", answer {turn}"  # a language model that was sampled several times
                if state not in _WITHDRAWN:
                    sure = own.confidence or stated[row]
                    found.append(Answer(row, name, own.label, sure, own.question))
    return found


def _beside(table: Table, *names: str) -> Array:
    return table.text(found) if (found := table.find(*names)) else np.full(len(table), "", object)


def _confidence_beside(table: Table, column: str) -> Array:
    """From `gpt_confidence` for `gpt` or `gpt_label`, or else from `confidence`."""
    found = (match for name in table.columns if (match := CONFIDENCE.fullmatch(folded(name))))
    owners = {match[1] or match[2] or "": match[0] for match in found}
    own = folded(column)
    names = own, own.removesuffix("_label").removeprefix("label_"), ""
    return _beside(table, *(owners[name] for name in names if name in owners))


def by_cell(cells: set[str], classes: Collection[str] = ()) -> dict[str, list[Answer]]:
    """Each cell's answers, with their place in the cell as their `row`."""
    # A name that comes twice in one cell shows that a sign parts votes.
    splits = ((sign, cell.split(sign)) for sign in "|;," for cell in cells if literal(cell) is None)
    sign = next((s for s, parts in splits if len({*map(str.strip, parts)}) < len(parts) < 99), None)
    parsed, known = {}, Names(list(classes))
    for cell in cells:
        if known.find(cell) is not None:
            parsed[cell] = [Answer(0, label=cell)]
            continue
        value = literal(cell) or (cell.split(sign) if sign else cell)
        items = _without_preamble(value) if isinstance(value, list) else [value]
        parsed[cell] = [own for at, item in enumerate(items) for own in _walk(item, Answer(at))]
    return parsed


def _walk(value: Any, said: Answer) -> Iterator[Answer]:
    if isinstance(value, str) and (nested := literal(value.strip())) is not None:
        value = nested
    if isinstance(value, dict):
        yield from _walk_object({folded(str(key)): own for key, own in value.items()}, said)
    elif not isinstance(value, list):
        if label := answer_proper(cell_text(value)):
            yield said._replace(label=label)
    elif len(value) > 1 and all(isinstance(item, str) for item in value):
        yield said._replace(label=repr(value))  # one answer of several labels
    else:
        yield from (own for item in _without_preamble(value) for own in _walk(item, said))


def _without_preamble(items: list[Any]) -> list[Any]:
    """A language model may say a few words before it calls the tool that takes its answer."""
    return [i for i in items if isinstance(i, dict) and i.get("type") == "tool_use"] or items


def _walk_object(value: dict[str, Any], said: Answer) -> Iterator[Answer]:
    def first(*keys: str) -> Any:
        return next((value[key] for key in keys if value.get(key) not in (None, "", [])), None)

    if first("was_cancelled", "thought", "refusal") or first("status", "type") in _WITHDRAWN:
        return
    who = first(*ANNOTATORS, *OTHER_SOURCES)
    who = who.get("email", who.get("id")) if isinstance(who, dict) else who
    said = said._replace(
        annotator=cell_text(who) or said.annotator,
        confidence=cell_text(first("confidence")) or said.confidence,
    )
    if "from_name" in value:  # Label Studio's, of which only choices are classes
        own = value.get("value") or {}
        chosen = own.get("choices") or [*map("/".join, own.get("taxonomy", ()))]
        yield from _walk(chosen, said._replace(question=value["from_name"]))
    elif value.keys() & {*ANSWER_KEYS}:
        yield from _walk(first(*ANSWER_KEYS), said)
    else:  # an answer for each annotator, or a single one under a name of the user's
        keys = [key for key in value if not (REMARK.fullmatch(key) or CONFIDENCE.fullmatch(key))]
        for key in keys if who is None else ():
            yield from _walk(value[key], said._replace(annotator=key) if keys[1:] else said)


def packed(answers: list[Answer], rows: int) -> Array:
    """A cell a row, which `answers_in` reads back. So a table keeps one row a sample."""
    cells: list[list[dict[str, str]]] = [[] for _ in range(rows)]
    for row, annotator, label, confidence, _ in answers:
        cells[row].append({"annotator": annotator, "label": label, "confidence": confidence})
    return np.array([json.dumps(cell) if cell else "" for cell in cells], object)


def is_packed(table: Table, column: str) -> bool:
    return str(next(filter(None, table.by_name[column]), "")).startswith(_PACKED)


def majority(
    answers: list[Answer], rows: int, classes: Collection[str] = (), *, breaks_ties: bool = False
) -> Array:
    """Each row's commonest label, or "" for none."""
    counts = Counter(answer.label for answer in answers)
    are_votes = len({answer.row for answer in answers}) < len(answers)
    silent = abstentions(counts, classes) if are_votes else set()
    spellings: dict[str, str] = {}
    names = {name: spellings.setdefault(label_key(name), name) for name, _ in counts.most_common()}
    cast = defaultdict[int, Counter[str]](Counter)
    for answer in answers:
        if answer.label not in silent:
            cast[answer.row][names[answer.label]] += 1
    labels = np.full(rows, "", object)
    for row, own in cast.items():
        (label, most), *rest = own.most_common(2)
        labels[row] = label if breaks_ties or not rest or rest[0][1] < most else ""
    return labels


def as_votes(table: Table, answers: list[Answer], ids: Array) -> Table:
    """A row an answer, under the `ids` of the table's rows. Unnamed annotators are counted."""
    rows, turns = np.array([answer.row for answer in answers], int), Counter[str]()

    def annotator(answer: Answer) -> str:
        turns[ids[answer.row]] += not answer.annotator
        return answer.annotator or f"answer {turns[ids[answer.row]]}"

    columns = {
        "id": np.asarray(ids, object)[rows],
        "annotator": np.array([*map(annotator, answers)], object),
        "label": np.array([answer.label for answer in answers], object),
        "confidence": np.array([answer.confidence for answer in answers], object),
    }
    return replace(replace(table, by_name={}).take(rows), by_name=columns)


def confidences(table: Table, column: str, *, is_stated: bool = False) -> Floats | None:
    """From 0 to 1, and NaN for a cell that is no such number. Percentages need no sign."""
    cells = table.text(column)
    read = {cell: number(cell.replace(",", "."), ".") for cell in set(cells)}
    values = np.array([read[cell] for cell in cells], float)
    if (values > 10).sum() > np.isfinite(values).sum() / 2:
        values = np.where(["%" in cell for cell in cells], values, values / 100)
    is_usable = (values >= 0) & (values <= 1)
    is_odd = ~is_usable & np.array([cell.lower() not in MISSING for cell in cells], bool)
    if is_odd.sum() > is_usable.sum() / 4:
        doubt = (
            f"{table.where(int(is_odd.argmax()))}: {cells[is_odd.argmax()]!r} in column {column!r} "
            "is no confidence"
        )
        fix = "Write numbers from 0 to 1, or percentages."
        if is_stated:
            raise InputError(f"{doubt}. {fix}")
        warn(f"{doubt}, so that column is not used. {fix}")
        return None
    return np.where(is_usable, values, np.nan) if is_usable.any() else None
