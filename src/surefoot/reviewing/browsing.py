"""The lists of Browse and History, and the examples of a class. Samples go by position."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.labels.targets import NO_LABEL
from surefoot.labels.votes import consensus
from surefoot.reviewing.findings import Findings, Known
from surefoot.runs.inspecting import parts_of
from surefoot.runs.job import Job

_MOST_UNUSUAL, _MOST_PAIRS, _EXAMPLES = 1000, 200, 4


@dataclass(frozen=True)
class Query:
    view: Literal["suspects", "copies", "unusual", "all", "history"]
    search: str = ""
    label: int | None = None
    """A class or NO_LABEL, as given; in the history, also as answered."""
    suggested: int | None = None
    unanswered: bool = False


class Browser:
    def __init__(self, job: Job, findings: Findings) -> None:
        assert job.annotations
        self._corpus, self._about, self._findings = job.data.corpus, job.annotations, findings
        self._at_first = labels = self._about.labels
        if self._about.votes:
            voted = consensus(self._about.votes, len(labels), len(job.data.classes)).labels
            self._at_first = np.where(voted == NO_LABEL, labels, voted)

    @property
    def given(self) -> Integers:
        """With votes their consensus, which the features join once the model is ready."""
        opinion = self._findings.opinion
        return opinion.given if opinion else self._at_first

    def listing(self, query: Query, known: Known) -> dict[str, Any] | None:
        """All `rows` at once, so that pages do not shift as the model learns. None is "not yet"."""
        if (order := self._order(query.view, known)) is None:
            return None
        fits, rows = self._fitting(query, known), self._about.rows
        if query.view == "copies":
            return self._groups(order, fits, known)
        listed = {"rows": rows[order[fits[order]]].tolist()}
        if query.view != "suspects" or not (opinion := self._findings.opinion):
            return listed
        pairs = zip(opinion.given[order].tolist(), opinion.suggested[order].tolist(), strict=True)
        counts = Counter(pairs).most_common(_MOST_PAIRS)
        return listed | {"pairs": [[*pair, count] for pair, count in counts]}

    def examples(self, code: int, known: Known, hidden: Array) -> list[int]:
        """Rows that a person put in the class, then those whose label the model is surest of."""
        checks, opinion = known.checks, self._findings.opinion
        others = np.flatnonzero(self.given == code)
        if opinion and len(others):
            others = others[np.argsort(-opinion.probs[others, code], kind="stable")]
        found = np.append(
            checks.rows[checks.answers == code], others[~np.isin(others, known.listed)]
        )
        rows = self._about.rows[found]
        return list(rows[~np.isin(rows, hidden)][:_EXAMPLES].tolist())

    def _order(self, view: str, known: Known) -> Integers | None:
        opinion, copies = self._findings.opinion, self._findings.copies
        if view == "history":
            return known.listed[::-1]
        if view == "all":
            if opinion is None:
                return np.arange(len(self.given))
            return np.append(opinion.worst_first, np.flatnonzero(opinion.given == NO_LABEL))
        if view == "copies":
            return None if copies is None else np.flatnonzero(copies)
        if view == "suspects":
            return opinion.worst_first[opinion.is_suspect[opinion.worst_first]] if opinion else None
        if (unlike := self._findings.unfamiliarity) is None:
            return None
        order = np.argsort(-unlike, kind="stable")[: min(_MOST_UNUSUAL, 1 + len(unlike) // 10)]
        return np.asarray(order[unlike[order] > 1])

    def _fitting(self, query: Query, known: Known) -> Array:
        fits, opinion = np.ones(len(self.given), bool), self._findings.opinion
        if query.label is not None:
            fits = self.given == query.label
            if query.view == "history":
                fits[known.checks.rows[known.checks.answers == query.label]] = True
        if query.suggested is not None and opinion:
            fits &= opinion.suggested == query.suggested
        if query.unanswered:
            fits[known.checks.rows] = fits[known.dropped] = False
        for word in query.search.casefold().split():
            fits &= np.array([word in text for text in self._texts])
        return fits

    def _groups(self, members: Integers, fits: Array, known: Known) -> dict[str, Any]:
        """Whole groups, of which a member fits. Those whose labels still conflict come first."""
        copies, labels = self._findings.copies, self.given.copy()
        assert copies is not None
        labels[known.checks.rows], labels[known.dropped] = known.checks.answers, -1
        by_number: dict[int, list[int]] = {}
        for position in members[np.isin(copies[members], copies[fits])].tolist():
            by_number.setdefault(int(copies[position]), []).append(position)
        codes, rows = labels.tolist(), self._about.rows.tolist()
        groups = [(len({codes[p] for p in own} - {-1}) > 1, own) for own in by_number.values()]
        groups.sort(key=lambda group: (not group[0], -len(group[1])))
        return {
            "rows": [rows[position] for _, own in groups for position in own],
            "groups": [{"size": len(own), "conflict": conflict} for conflict, own in groups],
        }

    @cached_property
    def _texts(self) -> list[str]:
        """What a search looks through: each sample's id and cells."""
        parts = parts_of(self._corpus)
        columns = [
            np.concatenate([(part.cells or {})[name] for part in parts])[self._about.rows].tolist()
            for name in parts[0].cells or ()
        ]
        cells = zip(self._about.ids.tolist(), *columns, strict=True)
        return ["\n".join(map(str, row)).casefold() for row in cells]
