"""What a person needs to judge samples: their content, their copies, and how unusual they are."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.copies import copy_sets
from surefoot.data.corpus import Corpus
from surefoot.data.parts import Part
from surefoot.data.readers.pictures import read_picture
from surefoot.data.samples import Samples
from surefoot.decisions.unfamiliar import unlikeness
from surefoot.files.array_cache import gather
from surefoot.files.table import cell_text
from surefoot.labels.targets import Targets
from surefoot.learners.linear import matrices
from surefoot.reports.suspects import THUMBNAIL, Shown
from surefoot.runs.job import Job

_MOST_COLUMNS, _MOST_CHARACTERS = 20, 1000
_COARSE_SIDE = 8
_UNPRINTABLE = re.compile(r"[\x00-\x1f]+")


def shown_sample(corpus: Corpus, row: int, side: int = THUMBNAIL) -> Shown:
    """A photo is decoded to at least that `side`, if it has so many pixels."""
    part = corpus.whole
    if part.cells is not None:
        return {name: cell_text(column[row]) for name, column in part.as_read.cells.items()}
    if part.files is not None:
        return np.atleast_3d(np.asarray(read_picture(part.files[row], side, part.value_range)))
    return np.asarray(part.inputs[row])


def sample_lines(corpus: Corpus, rows: Integers) -> Array:
    """For one cell of a spreadsheet: the start of a text or of a table's row, or a file's path."""

    def lines(part: Part) -> Iterator[str]:
        if corpus.kind == "text":
            return iter(part.raw.texts(corpus.columns.texts))
        if part.cells is not None:
            named = islice(part.cells.items(), _MOST_COLUMNS)
            columns = [
                [f"{name}: {cell_text(cell)}" for cell in cells.tolist()] for name, cells in named
            ]
            return map("; ".join, zip(*columns, strict=True))
        files = [None] * len(part.ids) if part.files is None else part.files
        return (file if isinstance(file, str) else "" for file in files)

    every = [line[:_MOST_CHARACTERS] for line in lines(corpus.whole)]
    return np.array([_UNPRINTABLE.sub(" ", every[row]) for row in rows.tolist()], object)


def copy_groups(corpus: Corpus) -> Integers:
    """For each row the number of its group of copies, from 1; or 0 if it has none."""
    sets = copy_sets(corpus.whole)
    is_group = np.bincount(sets) > 1
    return np.asarray((np.cumsum(is_group) * is_group)[sets])


def unfamiliarity(job: Job) -> Floats:
    """How unlike the others each sample is; 1 is usual. NaN for a model that is fine-tuned."""
    options, kind, count = job.options, job.rows.corpus.kind, len(job.rows)
    samples = Samples(job.rows.part, np.arange(count), Targets(np.zeros(count, np.int64), 1))
    if options.finetune:  # its inputs are no features
        return np.full(len(samples), np.nan)
    if kind == "images" and not options.pretrained:
        return unlikeness(_coarse(samples), by_angle=False)
    return unlikeness(matrices(samples)[-1], by_angle=kind in ("images", "text"))


def _coarse(samples: Samples) -> Floats:
    """A row an image: the sums of its pixels over a coarse grid."""
    images, found = samples.part.inputs, []
    for rows in np.array_split(samples.rows, 1 + len(samples) // 256):
        block = gather(images, rows).astype(np.float32)
        for axis in (1, 2):
            starts = np.linspace(0, block.shape[axis], _COARSE_SIDE, endpoint=False).astype(int)
            block = np.add.reduceat(block, np.unique(starts), axis=axis)
        found.append(block.reshape(len(rows), -1))
    return np.concatenate(found)
