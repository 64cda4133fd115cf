"""What a run keeps of its training data, to tell whether new samples are like it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.data.corpus import Columns, Raw
from surefoot.data.dataset import Samples
from surefoot.decisions.drift import (
    Histogram,
    bin_edges,
    bin_names,
    binned,
    group_numbers,
    rows_a_draw,
)
from surefoot.decisions.unfamiliar import Detector, Space
from surefoot.features.encoding import Encoder, as_pretrained, encoder_of, in_view
from surefoot.features.table_columns import TableFeatures, level_positions
from surefoot.features.terms import Terms
from surefoot.features.views import TableViews, TextViews
from surefoot.files.array_cache import gather
from surefoot.files.tensor_files import read_tensors, write_tensors
from surefoot.learners.learner import evenly_sampled, mean_and_spread
from surefoot.seeds import Stream, generator

NO_REFERENCE = (
    "This run holds no sample of its training data, so it cannot tell unfamiliar rows. Runs of "
    "earlier versions and of studies hold none: train it again into a new folder."
)
_WIDTH, _MOST_ROWS = 256, 4096
"""So that one sample's search takes a fraction of a millisecond."""
_PRETRAINED_WIDTH, _MOST_PRETRAINED_ROWS = 768, 16_384
_MOST_COUNTED = 20_000
_VALUES_A_BLOCK = 1 << 22
_PIECE_WEIGHT = 0.5
"""A word has several pieces, which would otherwise drown it."""


@dataclass(frozen=True)
class Reference:
    detector: Detector
    trained_on: int
    histograms: tuple[Histogram, ...]
    rows_a_draw: float
    """How many of the histograms' rows are worth one independent row."""


def make_reference(
    train: Samples, held_out: Samples, logits: Floats, saved: Encoder | None, columns: Columns
) -> Reference:
    """`logits` are the held-out samples' before any stage, and `saved` is the model's encoder."""
    if isinstance(encoder_of(train), TextViews) and not isinstance(saved, TextViews):
        view = "terms" if isinstance(saved, Terms) else "features"
        seen, held_out = in_view(train, view), in_view(held_out, view)
    else:
        seen = train
    pretrained = as_pretrained(getattr(saved, "pretrained", saved))
    is_frozen, space = bool(pretrained and pretrained.frozen), _space(seen, columns)
    order = generator(0, Stream.REFERENCE).permutation(len(train))
    kept = seen.take(np.sort(order[: _MOST_PRETRAINED_ROWS if is_frozen else _MOST_ROWS]))
    points = np.concatenate([space.points(inputs) for _, inputs in _blocks(kept)])
    detector, (own, others) = Detector.around(points, space), _shared_groups(held_out, kept)
    distances = [detector.distances(x, (own[rows], others)) for rows, x in _blocks(held_out)]
    # Pixels and tokens tell far less of meaning than the model does.
    is_raw = not is_frozen and (pretrained or seen.part.inputs.ndim == 4)
    entropy_worth = 2.0 if is_raw else 0.5
    predictions = Predictions(held_out.labels, logits, True)
    detector = detector.fitted(np.concatenate(distances), predictions, entropy_worth)
    counted = train.take(order[:_MOST_COUNTED])
    histograms = _histograms(counted, columns, saved)
    has_groups = train.part.groups is not None
    draws = rows_a_draw(_shared_groups(counted, counted)[0] if has_groups else None)
    return Reference(detector, len(train), tuple(histograms), draws)


def _histograms(samples: Samples, columns: Columns, encoder: Any) -> Iterator[Histogram]:
    if samples.part.cells is None:
        return
    raw = samples.part.raw.take(samples.rows)
    for name in (name for name in columns.inputs if name not in columns.dates):
        edges = None if name in columns.categories else bin_edges(_numbers(raw, name))
        if edges is None:
            names = [*(level or "(empty)" for level in encoder.categories[name]), "(other)"]
        else:
            names = bin_names(edges)
        yield Histogram(name, edges, names, cell_counts(raw, name, edges, encoder).tolist())


def cell_counts(raw: Raw, column: str, edges: list[float] | None, encoder: Any) -> Integers:
    """As in a `Histogram`."""
    if edges is not None:
        return binned(_numbers(raw, column), edges)
    levels = encoder.categories[column]
    positions = level_positions(raw.cells[column], levels)
    return np.bincount(positions.astype(int) % (len(levels) + 1), minlength=len(levels) + 1)


def _numbers(raw: Raw, column: str) -> Floats:
    if column in raw.numbers:
        return raw.numbers[column]
    return np.array([len(text) for text in raw.cells[column]], float)


def _space(train: Samples, columns: Columns) -> Space:
    encoder, shape = encoder_of(train), train.part.inputs.shape[1:]
    pretrained = as_pretrained(getattr(encoder, "pretrained", encoder))
    if isinstance(encoder, Terms) or (pretrained and pretrained.columns and not pretrained.frozen):
        terms = evenly_sampled(train)
        # The last place stands for every later one.
        counts = np.append(np.bincount(terms[terms >= 0]), 0)
        scale = np.log((1 + len(terms)) / (1 + counts)) + 1
        if isinstance(encoder, Terms):
            is_piece = [term.startswith("\t") for term in encoder.vocabulary[: len(counts) - 1]]
            scale[np.flatnonzero(is_piece)] *= _PIECE_WEIGHT
        return Space(0, np.empty(0, np.float32), _signed(scale), _WIDTH, by_angle=True)
    view = "features" if isinstance(encoder, TextViews) else "smooth"
    start = encoder.views[view].start if isinstance(encoder, TextViews | TableViews) else 0
    shape = (*shape[:-1], shape[-1] - start)
    statistics = mean_and_spread(in_view(train, view))
    mean, spread = (np.broadcast_to(values, shape).ravel() for values in statistics)
    by_angle = bool(pretrained and pretrained.frozen)
    scale = np.full(len(mean), np.mean(spread**2) ** -0.5) if by_angle else 1 / spread
    if isinstance(encoder, TableFeatures) and columns.dates:
        scale[_of_dates(encoder, train, columns)[start:]] = 0
    width = min(len(mean), _PRETRAINED_WIDTH if by_angle else _WIDTH)
    return Space(start, mean.astype(np.float32), _signed(scale), width, by_angle)


def _of_dates(encoder: TableFeatures, train: Samples, columns: Columns) -> Array:
    """Which inputs come from a date. Every new row is later, and none the stranger for it."""
    twice = train.part.raw.take(train.rows[[0, 0]])
    ends = dict.fromkeys(columns.dates, np.array([-1e9, 1e9]))
    early, late = encoder.encode(replace(twice, numbers={**twice.numbers, **ends}))
    return np.asarray(early < late)


def _signed(scale: Floats) -> Floats:
    signs = generator(0, Stream.REFERENCE, 1).choice([-1, 1], len(scale))
    return np.asarray(np.minimum(scale, np.finfo(np.float32).max) * signs, np.float32)


def _blocks(samples: Samples) -> Iterator[tuple[slice, Array]]:
    size = 1 + _VALUES_A_BLOCK // int(np.prod(samples.part.inputs.shape[1:]))
    for rows in (slice(start, start + size) for start in range(0, len(samples), size)):
        yield rows, gather(samples.part.inputs, samples.rows[rows])


def _shared_groups(samples: Samples, others: Samples) -> tuple[Integers, Integers]:
    """Equal for one row, for copies and within a group. Two parts share none."""
    if samples.part.inputs_digest != others.part.inputs_digest:
        return np.full(len(samples), -1), others.rows
    if (groups := samples.part.tied_groups) is None:
        return samples.rows, others.rows
    numbers = group_numbers(groups)
    return numbers[samples.rows], numbers[others.rows]


def write_reference(path: Path, reference: Reference) -> None:
    detector = reference.detector
    parts = {
        f.name: getattr(own, f.name) for own in (detector, detector.space) for f in fields(own)
    }
    del parts["space"]
    arrays = {name: parts.pop(name) for name in ("rows", "held_out", "mean", "scale")}
    parts["histograms"] = [asdict(histogram) for histogram in reference.histograms]
    parts |= {"trained_on": reference.trained_on, "rows_a_draw": reference.rows_a_draw}
    write_tensors(path, arrays, parts)


def read_reference(path: Path) -> Reference | None:
    if not path.is_file():
        return None
    arrays, about = read_tensors(path, "Copy it again, or delete it to do without the flag.")
    parts: dict[str, Any] = arrays | about
    parts["histograms"] = tuple(Histogram(**stored) for stored in parts["histograms"])
    for name, kind in (("space", Space), ("detector", Detector), ("reference", Reference)):
        parts[name] = kind(**{own.name: parts[own.name] for own in fields(kind)})
    found: Reference = parts["reference"]
    return found
