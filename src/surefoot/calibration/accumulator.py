"""An audit of a stream, in memory that does not grow with it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, as_array
from surefoot.calibration.bins import (
    DEFAULT_BINS,
    GRID_CELLS,
    Bins,
    Curve,
    bin_sums,
    check_bins,
    grid_cell,
    grid_odds,
)
from surefoot.calibration.classes import check_class_count, class_names, positive_index
from surefoot.calibration.events import Events
from surefoot.calibration.metrics import Summed
from surefoot.calibration.odds import logit
from surefoot.calibration.predictions import predictions
from surefoot.calibration.result import Audit, assemble
from surefoot.calibration.tally import Tally
from surefoot.calibration.tolerance import Tolerance
from surefoot.errors import InputError

_WIDEST_CELL = 4 / GRID_CELLS


class Accumulator:
    """Add batches with `update`, then take the `result`.

    The equal-width metrics and the proper scores are exact. Those that need the rows in order
    come from a fine grid, and the result's `approximation` bounds how far off each is.

    Parameters
    ----------
    classes : int or list, optional
        Their number or their names. Without it the first batch sets the number, so give it where
        labels are text, or where a rank may see no batch.
    bins : int
        The number of bins.
    positive : optional
        Of two classes, the event, which a flat column is for. By default the one called 1, true or
        yes, else the second.

    Examples
    --------
    >>> accumulator = Accumulator()
    >>> accumulator.update([1], probs=[0.96])
    >>> accumulator.update([0], probs=[1.0])
    >>> round(accumulator.result().ece, 6)
    0.48
    """

    def __init__(self, classes: Any = None, *, bins: int = DEFAULT_BINS, positive: Any = None):
        check_bins(bins)
        self._bins, self._positive_given, self._positive = bins, positive, 1
        self._names: tuple[str, ...] | None = None
        self._tally: Tally | None = None
        if isinstance(classes, int | np.integer):
            self._sized(int(classes))
        elif classes is not None:
            self._names = class_names(classes)
            self._sized(len(self._names))

    def update(self, labels: Any, *, probs: Any = None, logits: Any = None) -> None:
        """Add a batch. One that is refused adds nothing.

        Parameters
        ----------
        labels : array-like
            Each row's true class.
        probs, logits : array-like
            Give one: samples × classes, or flat for the positive one of two.
        """
        labels = as_array(labels, "labels")
        given = [values for values in (probs, logits) if values is not None]
        if labels.size == 0 and len(given) == 1 and len(given[0]) == 0:
            return
        if labels.dtype.kind not in "biuf" and self._names is None:
            raise InputError("The labels are text. Give their names: Accumulator(classes=[...]).")
        if self._names is None:
            # A data frame's headings could order the classes differently from batch to batch.
            probs, logits = (v if v is None else as_array(v, "values") for v in (probs, logits))
        positive = self._positive_given
        classes = self._names or (None if positive is None else ("0", "1"))
        batch = predictions(labels, probs=probs, logits=logits, classes=classes, positive=positive)
        tally = self._sized(batch.classes)
        for part in batch.parts():
            top = tally.add(part)
            _add(tally.sums["confidence_grid"], top.confidence, logit(top.confidence), top.correct)
            if part.classes == 2:
                happened = part.labels == self._positive
                _add(tally.sums["event_grid"], *part.event(self._positive), happened)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add all the rows that another accumulator has seen.

        Parameters
        ----------
        other : Accumulator
            With the same classes and bins.

        Returns
        -------
        Accumulator
            This one.
        """
        if not isinstance(other, Accumulator):
            raise InputError(f"merge() takes one Accumulator, not a {type(other).__name__}.")
        if other._tally is not None:
            if self._bins != other._bins or self._names != other._names:
                raise InputError("These accumulators differ in bins or classes. Make them alike.")
            sums = self._sized(len(other._class_names())).sums
            if self._positive != other._positive:
                raise InputError("These accumulators differ in `positive`. Make them alike.")
            for name, values in other._tally.sums.items():
                sums[name] += values
        return self

    def reset(self) -> None:
        """Forget every row."""
        for values in self._tally.sums.values() if self._tally else ():
            values.fill(0)

    def result(self, *, tolerance: float | None = None) -> Audit:
        """The audit of all rows so far.

        Parameters
        ----------
        tolerance : float, optional
            The largest ECE that is acceptable, as in `surefoot.audit`.

        Returns
        -------
        Audit
        """
        limits = Tolerance.of(tolerance)
        summed = self._summed()
        sums, events = summed.tally.sums, summed.events
        audit = assemble(summed, self._class_names(), tolerance=limits)
        grid = sums["confidence_grid"]

        over, under = _opposed_residuals(grid)
        shift = float((over + under).sum()) * _WIDEST_CELL * math.sqrt(2 / math.pi)
        bounds = {
            "ks": float(np.minimum(over, under).max()),
            "adaptive_ece": _equal_mass_bound(grid, self._bins),
            "smooth_ece": shift / max(audit.smooth_ece or 0, math.sqrt(shift), 1e-300),
        }
        if events:
            bounds["binary_ece"] = _equal_mass_bound(sums["event_grid"], self._bins)
            count, _, hits = sums["event_grid"][:3]
            pairs = hits.sum() * (count - hits).sum()
            bounds["auroc"] = float(hits @ (count - hits) / max(2 * pairs, 1))
        return replace(audit, approximation=bounds)

    def state_dict(self) -> dict[str, Array]:
        """Float64 sums, whose shapes only `classes` and `bins` decide. Those of ranks add up."""
        return {name: s.copy() for name, s in self._tally.sums.items()} if self._tally else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace its sums with stored ones.

        Parameters
        ----------
        state : dict
            From `state_dict`.
        """
        if not state:
            self.reset()
            return
        arrays = {name: as_array(values, "sums") for name, values in state.items()}
        sums = self._sized(len(arrays["class_gaps"])).sums if "class_gaps" in arrays else {}
        if {k: v.shape for k, v in arrays.items()} != {k: v.shape for k, v in sums.items()}:
            raise InputError("This state is of another accumulator. Use the same classes and bins.")
        for name, values in arrays.items():
            sums[name][...] = values

    def _summed(self) -> Summed:
        if self._tally is None or not self._tally.binned.n:
            raise InputError("There are no rows yet. Call update() before result().")
        sums, events = self._tally.sums, None
        if len(names := self._class_names()) == 2:
            odds = grid_odds(sums["event_grid"][5], sums["event_grid"][0])
            events = Events.of_cells(names[self._positive], _curve(sums["event_grid"]), odds)
        return Summed(self._tally, _curve(sums["confidence_grid"]), events)

    def _class_names(self) -> tuple[str, ...]:
        count = len(self._tally.sums["class_gaps"]) if self._tally else 0
        return self._names or tuple(map(str, range(count)))

    def _sized(self, classes: int) -> Tally:
        if self._tally is None:
            check_class_count(classes)
            if classes < 2:
                raise InputError(f"`classes` is {classes}. There must be two or more.")
            if classes == 2 or self._positive_given is not None:
                names = self._names or tuple(map(str, range(classes)))
                self._positive = positive_index(names, self._positive_given)
            self._tally = Tally(classes, self._bins)
            for name in ("confidence_grid", "event_grid")[: 1 + (classes == 2)]:
                self._tally.sums[name] = np.zeros((6, GRID_CELLS))
        if classes != (expected := len(self._tally.sums["class_gaps"])):
            raise InputError(
                f"These predictions have {classes:,} classes, and the accumulator {expected:,}. "
                "Give a column for every class."
            )
        return self._tally


def _add(grid: Floats, probs: Floats, odds: Floats, hits: Array) -> None:
    """A grid's rows are the fields of `Bins`, then the sum of the finite log-odds."""
    cells, index = np.unique(grid_cell(odds), return_inverse=True)
    grid[:5, cells] += bin_sums(index, probs, hits, len(cells))
    grid[5, cells] += np.bincount(index, np.where(np.isfinite(odds), odds, 0))


def _curve(grid: Floats) -> Curve:
    count, predicted, hits = grid[:3, grid[0] > 0]
    return Curve(np.maximum.accumulate(np.minimum(predicted / count, 1)), hits, count)


def _opposed_residuals(grid: Floats) -> tuple[Floats, Floats]:
    """Each occupied cell's share of the error in either direction, which the grid lets cancel."""
    cells = Bins(*grid[:5, grid[0] > 0])
    return (cells.predicted - cells.products) / cells.n, (cells.observed - cells.products) / cells.n


def _equal_mass_bound(grid: Floats, bins: int) -> float:
    """Only rows of a cell that holds a bin's edge can be in the wrong bin."""
    over, under = _opposed_residuals(grid)
    return float(2 * (over + under)[_curve(grid).equal_mass_ends(bins) - 1].sum())
