"""The option `max_rows`: a random sample of the rows, which then stands for all of them."""

from dataclasses import replace

import numpy as np

from surefoot.arrays import Array
from surefoot.data.parts import Part
from surefoot.data.rows import Rows
from surefoot.data.samples import Samples
from surefoot.data.splits import Fold, stratified_sample
from surefoot.seeds import Stream, generator

_FEWEST_TO_TEST = 200


def rows_to_test(count: int) -> int:
    return max(_FEWEST_TO_TEST, count // 5)


def sampled(rows: Rows, count: int, seed: int) -> Rows:
    """A larger sample holds nearly all of a smaller one, whose features are then in the cache."""
    used, random = np.flatnonzero(rows.in_use), generator(seed, Stream.SUBSET)
    if count >= len(used):
        return rows
    checks, numbers = rows.checked.checks, np.arange(len(rows))
    drawn = used[stratified_sample(rows.labels[used] + 1, count, random.random(len(used)))]
    is_by_chance = np.isin(numbers, [*drawn, *checks.rows[checks.random]])
    is_kept = is_by_chance | np.isin(numbers, [*rows.checked.lines])
    corpus, kept, place = rows.corpus, np.flatnonzero(is_kept), is_kept.cumsum() - 1
    parts, start = dict[str, Part | None](), 0
    for name in ("train", "val", "unlabelled"):
        if part := getattr(corpus, name):
            own = kept[(kept >= start) & (kept < start + len(part.ids))]
            ids, classes = corpus.ids[own].astype(str), corpus.classes
            taken = replace(part.take(own - start), ids=ids, declared_classes=classes)
            parts[name], start = (
                taken if len(own) or name == "train" else None,
                start + len(part.ids),
            )
    corpus, test = replace(corpus, **parts), rows.test  # type: ignore[arg-type]
    if test:
        test = test.take(np.sort(random.permutation(len(test))[: rows_to_test(count)]))
        test = Samples(test.part.take(test.rows), np.arange(len(test)), test.targets)
        corpus = replace(corpus, test=test.part)
    checked, voted = rows.checked, rows.voted
    if voted:
        votes = voted.votes.take(is_kept[voted.votes.rows])
        voted = replace(voted, votes=replace(votes, rows=place[votes.rows]))
    arrays: dict[str, Array] = {
        n: getattr(rows, n)[kept] for n in ("labels", "uncorrected", "in_use")
    }
    note = f"This run uses a random {len(drawn):,} of the {len(used):,} samples"
    note += ", and every checked one." if checked.lines else "."
    return replace(
        rows,
        **arrays,  # type: ignore[arg-type]
        corpus=corpus,
        part=corpus.whole,
        validation=Fold(rows.validation.is_held[kept], rows.validation.is_hidden[kept]),
        checked=replace(
            checked,
            lines={int(place[row]): line for row, line in checked.lines.items()},
            then_given={int(place[row]): own for row, own in checked.then_given.items()},
            repeats=tuple((int(place[row]), line) for row, line in checked.repeats),
        ),
        only_teaches=~is_by_chance[kept],
        voted=voted,
        test=test,
        notes=(*rows.notes, note),
    )
