"""Copies and near copies of a sample, found in time that grows linearly with the data.

A model is right on a copy of what it trained on, whatever the label, so copies must stay on one
side of every split. Candidates share a band of a locality-sensitive hash, and are then compared.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.parts import Part
from surefoot.files.array_cache import gather

Pairs = tuple[Integers, Integers]

_BANDS = 8
_TEXT_OVERLAP = 0.75
"""The share of their five-letter pieces that two texts must have in common."""
_SHORTEST_QUOTED = 50
"""A text of so many letters does not begin or end another by chance."""
_NEAR, _ALL_BUT_EQUAL = 0.12, 0.01
"""As shares of a typical sample's length, once standardized."""
_CLOSER, _USUAL_NEIGHBOUR, _REFERENCES = 0.15, 12, 2000
"""Near rows are copies if their distance is under this share of that to a usual neighbour."""
_SMALLEST_PHOTO = 48
"""In smaller images, two likenesses of one thing can be as close as a copy is."""
_FEWEST_MEASURES = 5
_CHANCE_TWINS = 0.05
"""Equal rows are copies only if so few would be expected from independent columns."""
_FEW_COPIES, _MANY_COPIES = 0.02, 0.25
_FEWEST_A_CLASS = 5
_MANY_VALUES = 30
_MOST_COLUMNS = 64
_NOT_LETTERS = re.compile(r"[\s.,;:!?'\"“”‘’()\-]+")


def tied_groups(part: Part) -> Array | None:
    """A name for each set of samples that copies or `group_column` tie; "" for one on its own."""
    count, sets = len(part.ids), copy_sets(part)
    distinct = len(np.unique(sets))
    # With a few inputs a class, nothing would be left to split.
    if distinct == count or distinct < _FEWEST_A_CLASS * len(np.unique(part.labels)):
        return part.groups
    named = [] if part.groups is None else [_equal(part.groups, part.groups != "")]
    sets = _joined(count, _equal(sets), *named)
    return np.where(np.bincount(sets)[sets] > 1, sets.astype(str), "")


def copy_sets(part: Part) -> Integers:
    """A number for each sample, which only its copies and near copies share."""
    count = len(part.ids)
    # What fills a tenth of the data is a common input, which validation should see too.
    most, exact = max(20, count // 10), _joined(count, _exact(part))
    sets = _joined(count, _equal(exact), *_near(part))
    for too_loose in (exact, np.arange(count)):
        sets = np.where(np.bincount(sets)[sets] > most, sets.max() + 1 + too_loose, sets)
    return sets


def _joined(count: int, *pairs: Pairs) -> Integers:
    from scipy.sparse import coo_array, csgraph

    ends = np.concatenate([np.zeros((2, 0), np.int64), *map(np.stack, pairs)], axis=1)
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _equal(keys: Array, counts: Array | None = None) -> Pairs:
    """Each sample that has the key of an earlier one, with the first of those."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    later = np.flatnonzero((firsts[inverse] != np.arange(len(keys))) & (counts is None or counts))
    return later, firsts[inverse][later]


def has_been_seen(test: Part, train: Part) -> Array:
    """For each test sample, whether training has a row of its group, or a copy of it.

    New samples may well repeat old ones, as often as old ones repeat each other. So a few copies
    at that rate do not count.
    """
    hashes = np.concatenate([train.sample_hashes, test.sample_hashes])
    ours, theirs = np.split(
        _joined(len(hashes), _equal(hashes), *_near(train, test)), [len(train.ids)]
    )
    keys, firsts, sizes = np.unique(ours, return_index=True, return_counts=True)
    is_seen, usual = np.isin(theirs, keys), sizes[sizes > 1].sum() / len(ours)
    is_seen[is_seen] = is_no_chance(train, firsts[np.searchsorted(keys, theirs[is_seen])])
    is_seen &= is_seen.mean() > min(2 * usual + _FEW_COPIES, _MANY_COPIES)
    if test.groups is None or train.groups is None:
        return is_seen
    known = {*train.groups.tolist()} - {""}
    is_seen |= [group in known for group in test.groups.tolist()]
    return is_seen


def _exact(part: Part) -> Pairs:
    later, first = _equal(part.sample_hashes)
    is_copy = is_no_chance(part, later)
    return later[is_copy], first[is_copy]


def is_no_chance(part: Part, rows: Integers) -> Array:
    """Whether a sample that equals each of these rows would be a copy of it."""
    if not len(rows) or _text_columns(part) or part.inputs.ndim == 4:
        return np.ones(len(rows), bool)
    if part.cells is not None:
        columns = [part.numbers.get(name, cells) for name, cells in part.cells.items()]
    else:
        columns = list(part.inputs.T)
    expected, own_values = np.full(len(rows), float(len(part.ids))), np.zeros(len(rows), int)
    _, sets, sizes = np.unique(part.sample_hashes, return_inverse=True, return_counts=True)
    for column in columns if len(columns) <= _MOST_COLUMNS else ():
        values = np.fromiter(map(hash, column), np.int64) if column.dtype == object else column
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        expected *= counts[inverse[rows]] / len(part.ids)
        own_values += (counts[inverse[rows]] == sizes[sets[rows]]) & (len(counts) > _MANY_VALUES)
    # Many copies make their own values look common. But chance does not pair two values that no
    # other row has.
    is_copy = (expected < _CHANCE_TWINS) | (own_values >= 2) | (len(columns) > _MOST_COLUMNS)
    return np.asarray(is_copy)


def _near(*parts: Part) -> Iterator[Pairs]:
    """Among the samples of these parts, one below the other."""
    if texts := _text_columns(parts[0]):
        every = (text for part in parts for text in part.raw.texts(texts))
        plain = [_NOT_LETTERS.sub(" ", text[:4000].casefold()).strip() for text in every]
        yield from _near_texts(_sketches(plain))
        yield from map(_continued, (plain, [text[::-1] for text in plain]))
    elif parts[0].original_side >= _SMALLEST_PHOTO:
        yield from _close(np.concatenate([_thumbnails(p.inputs) for p in parts]), _NEAR)
    elif (rows := _measures(parts)) is not None:
        yield from _near_rows(rows)
        yield from _sharing_values(rows)


def _near_texts(sketches: Array) -> Iterator[Pairs]:
    def is_near(one: Integers, other: Integers) -> Array:
        return np.asarray((sketches[one] == sketches[other]).mean(axis=1) >= _TEXT_OVERLAP)

    bands = sketches.reshape(len(sketches), _BANDS, -1).sum(axis=2).T
    return _neighbours(bands, sketches.sum(axis=1), is_near)


def _continued(texts: list[str]) -> Pairs:
    """Each text that begins with a whole other one, as a copy with a footer does."""
    long = (row for row, text in enumerate(texts) if len(text) >= _SHORTEST_QUOTED)
    first, pairs = -1, []
    for row in sorted(long, key=texts.__getitem__):
        if first >= 0 and texts[row].startswith(texts[first]):
            pairs.append((first, row))
        else:
            first = row
    one, other = np.array(pairs, np.int64).reshape(-1, 2).T
    return one, other


def _near_rows(rows: Floats) -> Iterator[Pairs]:
    """Where a table's rows crowd together, only those that stand out from the crowd count."""
    from scipy.spatial.distance import cdist

    references = rows[:: 1 + len(rows) // _REFERENCES]
    share = _CLOSER * (len(references) / len(rows)) ** (1 / 3)
    one, other = np.unique(np.hstack([*map(np.stack, _close(rows, _NEAR))]), axis=1)
    distances = np.linalg.norm(rows[one] - rows[other], axis=1)
    is_copy, usual = distances < _ALL_BUT_EQUAL, min(_USUAL_NEIGHBOUR, len(references) - 1)
    for some in np.array_split(np.flatnonzero(~is_copy), 1 + len(one) // _REFERENCES):
        crowd = np.partition(cdist(rows[one[some]], references), usual, axis=1)[:, usual]
        is_copy[some] = distances[some] < share * crowd
    yield one[is_copy], other[is_copy]


def _sharing_values(rows: Floats) -> Iterator[Pairs]:
    """Rows with a few cells emptied or edited. Empty cells and the usual value are 0 here."""

    def is_near(one: Integers, other: Integers) -> Array:
        shared = ((rows[one] == rows[other]) & (rows[one] != 0)).sum(axis=1)
        return np.asarray(shared >= max(_FEWEST_MEASURES, 2 * rows.shape[1] / 3))

    return _neighbours(rows.T[:_BANDS], rows[:, -1], is_near)


def _neighbours(
    bands: Array, within: Array, is_near: Callable[[Integers, Integers], Array]
) -> Iterator[Pairs]:
    """Each sample is compared with the next few of its bucket, so a full bucket stays cheap."""
    for keys in bands:
        order = np.lexsort((within, keys))
        for gap in (1, 2):
            shares = keys[order[:-gap]] == keys[order[gap:]]
            one, other = order[:-gap][shares], order[gap:][shares]
            near = is_near(one, other)
            yield one[near], other[near]


def _close(vectors: Floats, distance: float) -> Iterator[Pairs]:
    """For vectors of about unit length. A band is the side of each of 16 random planes."""
    directions = np.random.default_rng(0).normal(size=(_BANDS + 1, vectors.shape[1], 16))
    bands = [
        (vectors @ planes.astype(np.float32) > 0) @ (1 << np.arange(16))
        for planes in directions[1:]
    ]
    yield from _neighbours(
        np.array(bands),
        vectors @ directions[0, :, 0],
        lambda a, b: np.linalg.norm(vectors[a] - vectors[b], axis=1) < distance,
    )


def _text_columns(part: Part) -> tuple[str, ...]:
    """Not a column of a few short values, which is read as text only for want of other columns."""
    found = []
    for name in part.text_columns:
        cells = part.raw.cells[name]
        some = set(cells[:: 1 + len(cells) // 1000].tolist())
        is_long = np.mean([len(c) >= 25 or c.count(" ") >= 2 for c in some]) > 0.5
        if is_long or len(some) > _MANY_VALUES:
            found.append(name)
    return tuple(found)


def _sketches(texts: list[str], size: int = 4 * _BANDS) -> Array:
    """MinHash: two rows agree in about the share of five-byte pieces that their texts share."""
    factors = np.random.default_rng(0).integers(1 << 62, size=size, dtype=np.uint64) * 2 + 1
    sketches = np.empty((len(texts), size), np.uint64)
    for start in range(0, len(texts), 2048):
        encoded = [f" {text}    ".encode(errors="replace") for text in texts[start : start + 2048]]
        letters = np.frombuffer(b"".join(encoded), np.uint8).astype(np.uint64)
        ends = np.cumsum(list(map(len, encoded)))
        pieces = sum(np.roll(letters, -place) << np.uint64(8 * place) for place in range(5))
        pieces = np.delete(pieces, (ends[:, None] - np.arange(1, 5)).ravel()) * factors[0]
        pieces ^= pieces >> np.uint64(29)
        firsts = np.append(0, ends[:-1]) - 4 * np.arange(len(ends))
        for column, factor in enumerate(factors):
            sketches[start : start + len(ends), column] = np.minimum.reduceat(
                pieces * factor, firsts
            )
    return sketches


def _thumbnails(images: Array, side: int = 16) -> Floats:
    """Without their brightness and contrast. A flat picture is like no other."""
    rows, columns = (
        np.linspace(0, n, min(n, side), endpoint=False).astype(int) for n in images.shape[1:3]
    )
    found = []
    for block in np.array_split(np.arange(len(images)), 1 + len(images) // 256):
        grey = gather(images, block).mean(axis=3, dtype=np.float32)
        sums = np.add.reduceat(np.add.reduceat(grey, rows, axis=1), columns, axis=2)
        areas = np.outer(np.diff([*rows, grey.shape[1]]), np.diff([*columns, grey.shape[2]]))
        found.append((sums / areas).reshape(len(block), -1).astype(np.float32))
    vectors = np.concatenate(found)
    vectors -= vectors.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > side, lengths, np.nan))


def _measures(parts: tuple[Part, ...]) -> Floats | None:
    """The columns with many values, standardized; None if they are too few to tell rows apart."""
    first, count = parts[0], sum(len(part.ids) for part in parts)
    if first.cells is None and first.inputs.ndim != 2:
        return None
    columns = [
        part.inputs.T[:_MOST_COLUMNS]
        if part.cells is None
        else map(part.numbers.get, first.numbers)
        for part in parts
    ]
    step = 1 + len(first.ids) // 1000
    varied = [
        own
        for own in zip(*columns, strict=True)
        if len(np.unique(some := own[0][::step])) > max(20, len(some) // 10)
    ][:_MOST_COLUMNS]
    if len(varied) < _FEWEST_MEASURES:
        return None
    rows = np.empty((count, len(varied)), np.float32)
    for place, column in enumerate(varied):
        values = np.clip(np.concatenate(column, dtype=np.float64), -1e100, 1e100)
        low, middle, high = np.nanquantile(values[::step], [0.1, 0.5, 0.9])
        spread = ((high - low) / 2.5 or 1) * rows.shape[1] ** 0.5
        rows[:, place] = np.nan_to_num((values - middle) / spread).clip(-1e15, 1e15)
    return rows
