"""A first guess at texts that have no label, from the classes' names and descriptions."""

import re

import numpy as np
from scipy.special import softmax

from surefoot.arrays import Floats
from surefoot.data.encoder import Effort
from surefoot.data.raw import Raw
from surefoot.data.samples import Samples
from surefoot.features.encoding import in_view
from surefoot.labels.targets import NO_LABEL
from surefoot.runs.job import Job

_NAMES_ARE_WORTH = 10
"""Labels a class. With more, the labels alone say more than the names do."""
_SHARPNESS = 2.5


def first_guess(job: Job, everyone: Samples) -> Floats | None:
    """Rows × classes, by how close each text is to each class's words. None if those add nothing.

    It does not take the classes for equally common: a class whose words are near few texts gets
    few of them.
    """
    corpus, encoder = job.rows.corpus, job.rows.part.encoder.pretrained_part
    is_labelled = everyone.targets.given != NO_LABEL
    is_needed = not is_labelled.all() and is_labelled.sum() < _NAMES_ARE_WORTH * len(corpus.classes)
    is_needed &= len(corpus.classes) > 1
    if not (is_needed and corpus.descriptions and encoder and encoder.frozen and encoder.columns):
        return None
    names = (re.sub(r"[_\-/]+|(?<=[a-z])(?=[A-Z])", " ", name) for name in corpus.classes)
    words = [": ".join(filter(None, own)) for own in zip(names, corpus.descriptions, strict=True)]
    cells = dict.fromkeys(encoder.columns, np.full(len(words), "", object))
    raw = Raw(cells=cells | {encoder.columns[0]: np.array(words, object)})
    classes = _directions(encoder.encode_all(raw, "", Effort(job.options.device)))
    closeness = _directions(in_view(everyone, "features").part.inputs) @ classes.T
    guess = softmax(_SHARPNESS * closeness / max(float(closeness.std()), 1e-9), axis=1)
    return np.pad(guess, ((0, 0), (0, everyone.targets.classes - len(words))))


def _directions(features: Floats) -> Floats:
    """Without what all have in common, which is most of some encoders' features."""
    centred = features - features.mean(axis=0)
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9), np.float64)
