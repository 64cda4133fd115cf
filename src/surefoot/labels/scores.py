"""What `surefoot.score` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.suspects import doubt
from surefoot.showing import Shown

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from surefoot.reports.document import Report


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Shown):
    """What `surefoot.score` found. Each array has the training samples in order, then validation's.

    Attributes
    ----------
    ids, labels : ndarray
        Each sample's id, and its given label.
    difficulty : ndarray
        The c-score: the label's mean loss under models that did not train on the sample.
    suspect : ndarray of bool
        Whether the label is probably wrong.
    suggested_labels : ndarray
        The likeliest class.
    log_probs : ndarray
        Samples × `classes`: those models' mean, or what checks, votes or neighbours make of it.
    checks : int
        How many checks the suggestions and flags rest on.
    name, classes, notes
        The data's name, its classes, and cautions about the result.

    Examples
    --------
    >>> scores = surefoot.score("digits", model="linear", label_noise=0.1, progress=False)
    >>> bool(scores.suspect[scores.worst_first()[:20]].all())
    True
    """

    name: str
    classes: tuple[str, ...]
    ids: Array
    labels: Array
    difficulty: Floats
    suggested_labels: Array
    suspect: Array
    log_probs: Floats
    notes: tuple[str, ...] = ()
    checks: int = 0
    index: Any = None
    """The data's own for these samples, if it is a pandas frame."""

    def __repr__(self) -> str:
        return f"<Scores of {self.name}: {self.suspect.sum():,} of {len(self.ids):,} suspect>"

    def to_frame(self) -> "pandas.DataFrame":
        """A row a sample, with the data's index."""
        from surefoot.reports.suspects import scores_frame

        return scores_frame(self)

    def figures(self) -> "dict[str, Figure]":
        from surefoot.reports.suspects import scores_figures

        return scores_figures(self)

    def _report(self) -> "Report":
        from surefoot.reports.suspects import suspects_report

        return suspects_report(self)

    def worst_first(self) -> Integers:
        """The samples' positions, from the most doubtful label to the least."""
        return np.argsort(-doubt(self._codes(self.labels), self.log_probs), kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """A summary: how many samples are suspect, in all and by class."""
        labels, suggested = self._codes(self.labels), self._codes(self.suggested_labels)
        sizes, flagged = np.bincount(labels), labels[self.suspect]
        by_class = []
        for code in np.flatnonzero(sizes):
            taken_for = suggested[self.suspect][flagged == code]
            commonest = self.classes[np.bincount(taken_for).argmax()] if len(taken_for) else None
            by_class.append(
                {
                    "class": self.classes[code],
                    "n": int(sizes[code]),
                    "suspects": len(taken_for),
                    "suspect_rate": len(taken_for) / int(sizes[code]),
                    "mostly_suggested": commonest,
                }
            )
        return {
            "n": len(labels),
            "suspects": len(flagged),
            "suspect_rate": len(flagged) / len(labels),
            "agreement": float((labels == suggested).mean()),
            "checks": self.checks,
            "classes": by_class,
            "notes": list(self.notes),
        }

    def _codes(self, names: Array) -> Integers:
        position = {name: code for code, name in enumerate(self.classes)}
        return np.array([position[name] for name in names.tolist()], np.int64)
