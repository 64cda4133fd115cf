"""What can be done about wrong labels without checks, and when that is safe.

An uncertain outcome looks like a wrong label. A model that takes one for the other becomes sure
of what nobody can know, so everything here waits for `are_mistakes`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.noise import Noise, estimate_noise
from surefoot.labels.targets import NO_LABEL
from surefoot.seeds import Stream, generator

_LEVEL = 0.001
_LEAD_OVER_CHANCE = 0.5
_FLATNESS = 0.5
_NEIGHBOURS, _SAMPLES_A_NEIGHBOUR = 30, 5
_STRONG_AGREEMENT = 0.8
_LABELS_WORTH = 10
"""The neighbours' mean prediction counts as so many more labels of the sample."""
_PRIOR_ROWS = 5.0
_ROWS_A_BLOCK = 400
_MOST_REFERENCES = 10_000
"""Neighbours are sought among so many samples, so that time grows linearly."""


def are_mistakes(noise: Noise, logits: Floats, labels: Integers) -> bool:
    """Whether the `noise` fitted to these held-out logits is more than uncertain outcomes.

    Mistakes spoil samples whose class is plain, and land even on classes that are out of the
    question. So two things must hold. With the noise taken out, the model's confidence beats
    chance by a half, which with two classes it never can. And of all pairs of a sample and a
    class, the least likely quarter gets at least half as many labels as the next quarter.
    """
    if not noise.found or noise.p_value >= _LEVEL:
        return False
    probs = softmax(logits / noise.temperature, axis=1)
    shares = probs.mean(axis=0)
    if probs.max(axis=1).mean() - shares @ shares < _LEAD_OVER_CHANCE:
        return False
    log_probs = log_softmax(logits, axis=1)
    own = log_probs[np.arange(len(labels)), labels]
    least, lower_half = ((own <= end).sum() for end in np.quantile(log_probs, [0.25, 0.5]))
    return bool(least > 0 and least >= _FLATNESS * (lower_half - least))


def evident_noise(labels: Integers, logits: Floats) -> Noise | None:
    """The noise that held-out logits show, if it is more than uncertain outcomes."""
    noise = estimate_noise(logits, labels)
    return noise if are_mistakes(noise, logits, labels) else None


@dataclass(frozen=True, eq=False)
class Mended:
    probs: Floats
    """Each sample's distribution over true classes."""
    by_neighbours: bool


def mended_labels(labels: Integers, log_probs: Floats, embeddings: Array | None) -> Mended | None:
    """None without evidence of mistakes. `log_probs` are cross-predicted and calibrated."""
    rows, probs = np.flatnonzero(labels != NO_LABEL), softmax(log_probs, axis=1)
    labels, log_probs = labels[rows], log_probs[rows]
    if not len(rows) or (noise := evident_noise(labels, log_probs)) is None:
        return None
    verdict = None if embeddings is None else _by_neighbours(labels, probs[rows], embeddings[rows])
    probs[rows] = (
        noise.posterior(log_probs / noise.temperature, labels) if verdict is None else verdict
    )
    return Mended(probs, verdict is not None)


def _by_neighbours(labels: Integers, probs: Floats, features: Array) -> Floats | None:
    """True classes from the predictions for a sample's neighbours, and its own label.

    That also finds mistakes that favour look-alike classes. On weak features it would blur the
    classes' borders, so it is None unless neighbours mostly get the same prediction.
    """
    guesses, classes = probs.argmax(axis=1), probs.shape[1]
    neighbours = _neighbours(features, classes)
    if (guesses[neighbours] == guesses[:, None]).mean() < _STRONG_AGREEMENT:
        return None
    pooled = sum(probs[column] for column in neighbours.T) / neighbours.shape[1]
    each = np.eye(classes)
    habits = noise_between(each[np.argmax(pooled, axis=1)], labels).transitions(classes)
    logits = _LABELS_WORTH * pooled @ np.log(habits).T
    return noise_between(each[logits.argmax(axis=1)], labels).posterior(logits, labels)


def noise_between(true: Floats, labels: Integers) -> Noise:
    """How classes, given as a distribution a sample, become `labels`."""
    classes = true.shape[1]
    counts = np.zeros((classes, classes))
    np.add.at(counts.T, labels, true)
    wrong = float(1 - np.trace(counts) / len(labels))
    rate = float(np.clip(wrong * classes / (classes - 1), 1e-3, 0.98))
    counts += _PRIOR_ROWS * Noise(rate=rate).transitions(classes)
    matrix = counts / counts.sum(axis=1, keepdims=True)
    return Noise(rate=rate, matrix=matrix.tolist(), wrong=wrong, p_value=0.0)


def _neighbours(features: Array, classes: int) -> Integers:
    """Samples × neighbours, by cosine similarity, each sample itself left out."""
    points = (features - features.mean(axis=0)).astype(np.float32)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    references = generator(0, Stream.NOISE_SAMPLE).permutation(len(points))[:_MOST_REFERENCES]
    count = int(np.clip(len(references) // classes // _SAMPLES_A_NEIGHBOUR, 1, _NEIGHBOURS))
    theirs, found = points[references].T, []
    for rows in np.array_split(np.arange(len(points)), 1 + len(points) // _ROWS_A_BLOCK):
        distances = np.where(rows[:, None] == references, np.inf, -points[rows] @ theirs)
        found.append(references[np.argpartition(distances, count - 1, axis=1)[:, :count]])
    return np.concatenate(found)
