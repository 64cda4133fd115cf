"""The lists of Browse and History, and the examples of a class."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.check_files import ACCEPTED
from surefoot.labels.estimate import labels_of
from surefoot.reviewing.answers import ChecksFile
from surefoot.reviewing.findings import Findings, Opinion

_MOST_UNUSUAL, _MOST_PAIRS, _EXAMPLES = 1000, 200, 4


@dataclass(frozen=True)
class Query:
    view: Literal["suspects", "copies", "unusual", "disputed", "all", "history"]
    search: str = ""
    label: str | None = None
    """As given, and empty for none; in the history, also as answered."""
    suggested: str | None = None
    unanswered: bool = False


class Browser:
    def __init__(self, file: ChecksFile, findings: Findings) -> None:
        self._file, self._findings = file, findings
        self._names = np.array([*file.rows.classes_before_checks, ""], object)
        self._at_first = labels_of(file.rows.sources.as_given)

    @property
    def given(self) -> Integers:
        """With votes their consensus, which the features join once the model is ready."""
        opinion = self._findings.opinion
        return opinion.given if opinion else self._at_first

    def listing(self, query: Query) -> dict[str, Any] | None:
        """All `rows` at once, so that pages do not shift as the model learns. None is "not yet"."""
        opinion = self._findings.opinion
        if query.view == "disputed":
            fits = self._fitting(replace(query, unanswered=False))
            return {
                "rows": [n for row, n in self._file.disputed().items() if fits[row]],
                "is_ranked": True,
            }
        if (order := self._order(query.view, opinion)) is None:
            return None
        # A random row that waits must not be picked by hand.
        waiting = [r for r, a in self._file.answers.items() if a.is_blind and a.kind == "none"]
        order, fits = order[~np.isin(order, waiting)], self._fitting(query)
        is_ranked = bool(opinion) or query.view != "all"
        about: dict[str, Any] = {"waiting": len(waiting), "is_ranked": is_ranked}
        if query.view == "copies":
            return about | self._groups(order, fits)
        if query.view == "suspects" and opinion:
            found, given = opinion.suspects, self._given_names()
            order = order[(found.suggested != found.labels)[order] & (given[order] != "")]
            order = order[np.argsort(~found.is_suspect[order], kind="stable")]
            about["less_sure"] = int((~found.is_suspect & fits)[order].sum())
            pairs = Counter(zip(given[order], opinion.suggested[order], strict=True))
            about["pairs"] = pairs.most_common(_MOST_PAIRS)
        order = order[fits[order]]
        is_named = self._file.rows.ids[order].astype(str) == query.search.strip()
        rows = *order[is_named].tolist(), *order[~is_named].tolist()
        return about | {"rows": [*map(self._file.own_number, rows)]}

    def examples(self, name: str, hidden: list[int]) -> list[int]:
        """Rows that a person put in the class, then those whose label the model is surest of."""
        answers, opinion = self._file.answers, self._findings.opinion
        checked = [row for row, a in answers.items() if a.label == name and a.drawn != ACCEPTED]
        others = np.flatnonzero(self._given_names() == name)
        if opinion:
            others = others[np.argsort(-opinion.probs[others, self.given[others]], kind="stable")]
        rows = np.append(np.array(checked, int), others[~np.isin(others, [*answers])])
        return list(rows[~np.isin(rows, hidden)][:_EXAMPLES].tolist())

    def in_conflict(self) -> set[int]:
        """The copies whose group still has several labels."""
        if (copies := self._findings.copies) is None:
            return set()
        labels, rows = self._given_names(), np.flatnonzero(copies)
        for row, answer in self._file.answers.items():
            if answer.kind in ("class", "drop"):
                labels[row] = answer.label
        kinds = {(copies[row], labels[row]) for row in rows if labels[row]}
        counts = Counter(group for group, _ in kinds)
        return {row for row in rows.tolist() if counts[copies[row]] > 1}

    def _given_names(self) -> Array:
        """Without those of blind rows, which a filter would give away."""
        names = self._names[self.given]
        names[[row for row, answer in self._file.answers.items() if answer.is_blind]] = ""
        return names

    def _order(self, view: str, opinion: Opinion | None) -> Integers | None:
        copies = self._findings.copies
        if view == "history":
            return np.array([r for r, a in self._file.edited.items() if a.kind != "none"], int)[
                ::-1
            ]
        if view == "copies":
            return None if copies is None else np.flatnonzero(copies)
        if view == "unusual":
            if (unlike := self._findings.unfamiliarity) is None:
                return None
            order = np.argsort(-unlike, kind="stable")[: min(_MOST_UNUSUAL, 1 + len(unlike) // 10)]
            return np.asarray(order[unlike[order] > 1])
        if opinion is None:
            return np.arange(len(self.given)) if view == "all" else None
        is_judged, ranked = self._given_names() != "", opinion.suspects.worst_first
        return np.append(ranked[is_judged[ranked]], np.flatnonzero(~is_judged))

    def _fitting(self, query: Query) -> Array:
        rows, answers, opinion = self._file.rows, self._file.answers, self._findings.opinion
        fits = rows.in_use & ~rows.is_dropped_by_file
        if query.label is not None:
            has_label = self._given_names() == query.label
            if query.label and query.view == "history":
                has_label[[row for row, a in answers.items() if a.label == query.label]] = True
            fits &= has_label
        if query.suggested is not None and opinion:
            fits &= opinion.suggested == query.suggested
        if query.unanswered:
            fits[[row for row, a in answers.items() if a.kind in ("class", "drop")]] = False
        for word in query.search.casefold().split():
            fits &= np.array([word in text for text in self._texts])
        return fits

    def _groups(self, members: Integers, fits: Array) -> dict[str, Any]:
        """Whole groups, of which a member fits. Those whose labels still conflict come first."""
        copies, in_conflict = self._findings.copies, self.in_conflict()
        assert copies is not None
        by_number: dict[int, list[int]] = {}
        for row in members[np.isin(copies[members], copies[fits])].tolist():
            by_number.setdefault(int(copies[row]), []).append(row)
        groups = [own for own in by_number.values() if len(own) > 1]
        groups.sort(key=lambda own: (own[0] not in in_conflict, -len(own)))
        return {"rows": [row for own in groups for row in own], "groups": [*map(len, groups)]}

    @cached_property
    def _texts(self) -> list[str]:
        """What a search looks through: each sample's id and cells."""
        columns = (self._file.rows.ids, *self._file.rows.part.as_read.cells.values())
        return ["\n".join(map(str, row)).casefold() for row in zip(*columns, strict=True)]
