"""What a run keeps to tell whether new samples are like its training rows. It holds no such row."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.data.corpus import Columns
from surefoot.data.encoder import Encoder
from surefoot.data.parts import Part
from surefoot.data.raw import Raw
from surefoot.data.samples import Samples, Split
from surefoot.decisions.drift import Histogram, bin_edges, bin_names, binned
from surefoot.decisions.unfamiliar import Detector, Space, cells_of
from surefoot.features.encoding import in_view
from surefoot.features.table_columns import level_positions
from surefoot.files.array_cache import gather
from surefoot.files.tensor_files import write_tensors
from surefoot.learners.learner import evenly_sampled, mean_and_spread
from surefoot.privacy import is_masked
from surefoot.seeds import Stream, generator
from surefoot.shares import group_numbers, rows_a_draw

NO_REFERENCE = (
    "This run has no reference.safetensors, so it cannot tell unfamiliar rows. Runs of studies "
    "have none: train it again into a new folder."
)
_WIDTH, _MOST_ROWS = 256, 8192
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
    evidence_scores: Floats
    """The detector's, for the rows that promises rest on."""
    seen: Integers
    """The detector's marks of those of `sampled` training rows that are like no other."""
    sampled: int

    def share_trained_on(self, marks: Integers) -> float:
        """An estimate, for samples with these marks."""
        return min(1.0, float(np.isin(marks, self.seen).mean()) * self.trained_on / self.sampled)

    @classmethod
    def from_stored(cls, parts: dict[str, Any]) -> "Reference":
        parts = parts | {"histograms": tuple(Histogram(**own) for own in parts["histograms"])}
        for name, kind in (("space", Space), ("detector", Detector), ("reference", Reference)):
            parts[name] = kind(**{own.name: parts[own.name] for own in fields(kind)})
        found: Reference = parts["reference"]
        return found


def make_reference(
    train: Samples,
    splits: list[Split],
    held_out: tuple[Integers, Predictions, Array],
    saved: Encoder,
    columns: Columns,
    skipped: Integers,
) -> Reference:
    """`held_out` has rows that the splits hold, their logits, and which of them carry promises.

    Each is compared with its own split's training rows. `saved` is the model's encoder.
    The rows that a cascade `skipped` are at no distance, as they will be in use.
    """
    seen, (held, predictions, is_evidence) = train, held_out
    if not saved.views:  # a blend of text may have kept one member, and so one view
        seen = in_view(train, "features" if saved.are_pieces is None else "terms")
    pretrained = saved.pretrained_part
    is_frozen, space = bool(pretrained and pretrained.frozen), _space(seen, columns)
    order = generator(0, Stream.REFERENCE).permutation(len(train))
    sampled = seen.rows[np.sort(order[: _MOST_PRETRAINED_ROWS if is_frozen else _MOST_ROWS])]
    points = np.concatenate([*map(space.points, _blocks(seen.part, sampled))])
    # Copies count once, or their mean would be the sample itself.
    blend = generator(0, Stream.REFERENCE, 2).normal(size=space.width)
    _, first, counts = np.unique(points @ blend, return_index=True, return_counts=True)
    rows, points = sampled[first], points[first]
    cells, distances = cells_of(points), np.empty(len(held))
    for split in splits:
        is_known, is_held = np.isin(rows, split.train.rows), np.isin(held, split.held.rows)
        is_known |= not is_known.any()
        own = Detector.around(points[is_known], cells[is_known], space)
        distances[is_held] = np.concatenate(
            [[], *map(own.distances, _blocks(seen.part, held[is_held]))]
        )
    # Pixels and tokens tell far less of meaning than the model does.
    is_raw = not is_frozen and (pretrained or seen.part.inputs.ndim == 4)
    detector = Detector.around(points, cells, space).fitted(
        distances, predictions, 2.0 if is_raw else 0.5, np.isin(held, skipped)
    )
    counted, groups = train.take(order[:_MOST_COUNTED]), train.part.groups
    marks = [*map(detector.marks, _blocks(seen.part, rows[counts == 1]))]
    return Reference(
        detector,
        len(train),
        tuple(_histograms(counted, columns, saved)),
        rows_a_draw(None if groups is None else group_numbers(groups[counted.rows])),
        detector.held_out[is_evidence],
        np.unique(np.concatenate([np.zeros(0, np.int64), *marks])),
        len(sampled),
    )


def _histograms(samples: Samples, columns: Columns, encoder: Any) -> Iterator[Histogram]:
    if samples.part.cells is None:
        return
    raw = samples.part.raw.take(samples.rows)
    for name in (name for name in columns.inputs if name not in columns.dates):
        edges = None if name in columns.categories else bin_edges(_numbers(raw, name))
        if edges is None:
            levels = encoder.categories[name]
            names = [*("(rare)" if is_masked(v) else v or "(empty)" for v in levels), "(other)"]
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
    encoder, shape = train.part.encoder, train.part.inputs.shape[1:]
    pretrained = encoder.pretrained_part
    pieces = encoder.are_pieces
    if pieces is not None or (pretrained and pretrained.columns and not pretrained.frozen):
        terms = evenly_sampled(train)
        # The last place stands for every later one.
        counts = np.append(np.bincount(terms[terms >= 0]), 0)
        scale = np.log((1 + len(terms)) / (1 + counts)) + 1
        if pieces is not None:
            scale[np.flatnonzero(pieces[: len(counts) - 1])] *= _PIECE_WEIGHT
        common = None if pieces is None else encoder.spelled_out
        return Space(0, np.empty(0, np.float32), _signed(scale), _WIDTH, True, common)
    view = "features" if "features" in encoder.views else "smooth"
    start = encoder.views.get(view, slice(0, None)).start
    shape = (*shape[:-1], shape[-1] - start)
    statistics = mean_and_spread(in_view(train, view))
    mean, spread = (np.broadcast_to(values, shape).ravel() for values in statistics)
    by_angle = bool(pretrained and pretrained.frozen)
    scale = 1 / spread
    if by_angle:
        # Not centred: the mean is the data's topic, and a row that lacks it is off that topic.
        mean, scale = 0 * mean, np.full(len(mean), np.mean(mean**2 + spread**2) ** -0.5)
    scale[len(scale) - len(encoder.trailing_codes) :] = 0  # codes have no order
    if columns.dates:
        scale[_of_dates(encoder, train, columns)[start:]] = 0
    width = min(len(mean), _PRETRAINED_WIDTH if by_angle else _WIDTH)
    return Space(start, mean.astype(np.float32), _signed(scale), width, by_angle)


def _of_dates(encoder: Encoder, train: Samples, columns: Columns) -> Array:
    """Which inputs come from a date. Every new row is later, and none the stranger for it."""
    twice = train.part.raw.take(train.rows[[0, 0]])
    ends = dict.fromkeys(columns.dates, np.array([-1e9, 1e9]))
    early, late = encoder.encode(replace(twice, numbers={**twice.numbers, **ends}))
    return np.asarray(early < late)


def _signed(scale: Floats) -> Floats:
    signs = generator(0, Stream.REFERENCE, 1).choice([-1, 1], len(scale))
    return np.asarray(np.minimum(scale, np.finfo(np.float32).max) * signs, np.float32)


def _blocks(part: Part, rows: Integers) -> Iterator[Array]:
    size = 1 + _VALUES_A_BLOCK // int(np.prod(part.inputs.shape[1:]))
    return (gather(part.inputs, rows[start : start + size]) for start in range(0, len(rows), size))


def write_reference(path: Path, reference: Reference) -> None:
    owners = reference, reference.detector, reference.detector.space
    parts = {f.name: getattr(own, f.name) for own in owners for f in fields(own)}
    del parts["detector"], parts["space"]
    parts["histograms"] = [asdict(histogram) for histogram in reference.histograms]
    arrays = {n: parts.pop(n) for n, value in [*parts.items()] if isinstance(value, np.ndarray)}
    write_tensors(path, arrays, parts)
