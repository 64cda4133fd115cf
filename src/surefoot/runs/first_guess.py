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
_SHARPNESS, _MOVES, _NAME_WEIGHT = 2.5, 3, 0.7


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
    named = encoder.encode_all(raw, "", Effort(job.options.device))
    guess = _nearest_classes(np.asarray(in_view(everyone, "features").part.inputs), named)
    return np.pad(guess, ((0, 0), (0, everyone.targets.classes - len(words))))


def _nearest_classes(texts: Floats, names: Floats) -> Floats:
    """A name is written unlike a text, so each class moves towards the texts that it draws."""
    names = _directions(names, names)
    closeness = _directions(texts, texts) @ names.T
    for _ in range(_MOVES):
        shares = _shares(closeness, 2 * _SHARPNESS)
        centres = shares.T @ texts / (shares.sum(axis=0)[:, None] + 1e-9)
        classes = _NAME_WEIGHT * names + _directions(centres, centres)
        closeness = _directions(texts, centres) @ (classes / _lengths(classes)).T
    return _shares(closeness, _SHARPNESS).astype(np.float64)


def _shares(closeness: Floats, sharpness: float) -> Floats:
    return np.asarray(softmax(sharpness * closeness / max(float(closeness.std()), 1e-9), axis=1))


def _directions(features: Floats, others: Floats) -> Floats:
    """Without what the `others` have in common, which is most of some encoders' features."""
    centred = features - others.mean(axis=0)
    return np.asarray(centred / _lengths(centred))


def _lengths(features: Floats) -> Floats:
    return np.asarray(np.linalg.norm(features, axis=1, keepdims=True) + 1e-9)
