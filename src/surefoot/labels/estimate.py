"""The label estimate: each row's probable true class, from its label, votes, checks and features.

Training, `score`, `review` and the page all ask it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.checks import FEWEST_RANDOM, Checks
from surefoot.labels.clues import Clues
from surefoot.labels.label_model import LabelModel
from surefoot.labels.noise import Noise
from surefoot.labels.slips import USUAL_VAGUE_ODDS, Slips, answer_counts, hedged
from surefoot.labels.suspects import Suspects, doubt, doubt_needed
from surefoot.labels.targets import NO_LABEL, Targets, one_hot, or_else
from surefoot.labels.tempering import borne_out, scaled_to
from surefoot.labels.unchecked import Mended, mended_labels
from surefoot.labels.votes import Consensus, Votes, consensus
from surefoot.seeds import Stream, generator

_CHECKED_WEIGHT = 3.0
_TARGET_POWER = 2
"""Sharper targets teach the classes' borders better. Calibration undoes the sharpness."""
_BLEND, _BLEND_SD = np.array([0.3, 0.7, USUAL_VAGUE_ODDS]), np.array([0.5, 0.5, 1])
"""Before the checks speak: the weights of a learner's and the label model's log-probabilities, and
how far their sum is hedged.
"""
_CHOSEN_ODDS = 3.0
"""By this factor, choosing doubtful rows may raise the odds that a check changes a label."""
_UNSEEN_CLASS = -20.0
"""The log-probability of a class that only the checks name."""
_MOST_ANCHORS = 500
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class Sources:
    """All that anyone has said of the rows' classes."""

    labels: Integers
    classes: int
    votes: Votes | None
    checks: Checks
    accepted: Checks
    """The model's suggestions that a person took over without looking. They teach nothing."""
    again: Checks = field(default_factory=Checks.none)
    """Further answers for rows that were checked."""
    confidence: Floats | None = None
    """Each label's, as its source stated it; or NaN."""

    def without(self, hidden: Array) -> "Sources":
        return Sources(
            np.where(hidden, NO_LABEL, self.labels),
            self.classes,
            self.votes and self.votes.take(~hidden[self.votes.rows]),
            self.checks.among(~hidden),
            self.accepted.among(~hidden),
            self.again.among(~hidden),
            self.confidence,
        )

    @cached_property
    def as_given(self) -> Floats:
        """Each row's label or the consensus of its votes, untouched by any model or check."""
        agreed = consensus(self.votes, len(self.labels), self.classes) if self.votes else None
        return self.with_votes(agreed)

    @property
    def said(self) -> Votes:
        """The votes, or else the labels as those of one source."""
        rows = np.flatnonzero(self.labels != NO_LABEL)
        stated = None if self.confidence is None else self.confidence[rows]
        return self.votes or Votes(rows, np.zeros(len(rows), np.int64), self.labels[rows], stated)

    def with_votes(self, agreed: Consensus | None) -> Floats:
        """Rows × classes, with zeros for a row that has neither a label nor a vote."""
        own = one_hot(self.labels, self.classes)
        return np.where(agreed.labels[:, None] == NO_LABEL, own, agreed.probs) if agreed else own


@dataclass(frozen=True, eq=False)
class LabelEstimate:
    sources: Sources
    given: Integers
    """As given, or by the votes' consensus."""
    clues: Clues
    consensus: Consensus | None
    mended: Mended | None
    """Where the labels alone show plain mistakes."""

    @classmethod
    def of(
        cls,
        sources: Sources,
        log_probs: Floats,
        features: Sequence[Any] = (),
        embeddings: Array | None = None,
        guess: Floats | None = None,
    ) -> "LabelEstimate":
        """`log_probs` are from models that did not train on the row. In `embeddings`, near rows
        may be trusted to share a class. The `guess` stands in for labels that are missing.
        """

        def completed(given: Floats) -> Floats:
            return given if guess is None else or_else(given, guess)

        added = (0, 0), (0, sources.classes - log_probs.shape[1])
        log_probs = np.pad(log_softmax(log_probs, axis=1), added, constant_values=_UNSEEN_CLASS)
        log_probs, agreed, mended = scaled_to(log_probs, completed(sources.as_given)), None, None
        checks = sources.checks.answered
        if sources.votes:
            agreed = consensus(sources.votes, len(log_probs), sources.classes, log_probs, checks)
        elif len(checks) < FEWEST_RANDOM:
            mended = mended_labels(sources.labels, log_probs, embeddings)
        given = sources.with_votes(agreed)
        clues = Clues(completed(given), log_probs, features, sources.said)
        return cls(sources, labels_of(given), clues, agreed, mended)

    @cached_property
    def checks(self) -> Checks:
        return self.sources.checks.answered

    @property
    def trust(self) -> float:
        """The label model's part in every answer. It grows with the first checks, with no leap."""
        return min(1.0, len(self.checks) / FEWEST_RANDOM) ** 2

    @cached_property
    def probabilities(self) -> Floats:
        """Of each class being the true one. No row uses its own answer."""
        return self._over(self._without_checks)

    @property
    def beliefs(self) -> Floats:
        """The same, with the answers."""
        return self._with_answers(self.probabilities, self.sources.accepted)

    @property
    def confidences(self) -> Floats:
        """That each row's likeliest class is the true one. Probabilities that fit all classes at
        once can still claim too much for the first, and the checks show by how much.
        """
        beliefs, probs = self.beliefs, self.probabilities
        if not len(self.checks):
            return np.asarray(beliefs.max(axis=1))
        rows = self._model.checks.rows
        is_right = beliefs[rows].argmax(axis=1) == probs[rows].argmax(axis=1)
        found = borne_out(probs.max(axis=1), rows, is_right).clip(1 / self.clues.classes)
        answered = np.append(self.sources.accepted.rows, self.checks.rows)
        found[answered] = beliefs[answered].max(axis=1)
        return found

    @property
    def doubts(self) -> Floats:
        """The probabilities by which the next checks are chosen."""
        return self._over((self.clues.probs + self.clues.given) / 2)

    @property
    def slips(self) -> Slips:
        return self._model.reading.slips if self.sources.again else Slips()

    @cached_property
    def said(self) -> Floats:
        """Checks × classes: how many of a row's answers name the class."""
        return answer_counts(self.checks, self.sources.again, self.clues.classes)

    def covariance(self, rows: Integers) -> tuple[Floats, float]:
        """Of what is unknown about these rows, and the variance of an answer about that."""
        if len(self.checks):
            return self._model.covariance(rows), float(self._model.weights[-1])
        weights = self.clues.usual_weights
        return self.clues.kernel(weights, rows, rows), float(weights[-1])

    def targets(self) -> Targets:
        soft = self.probabilities ** (1 if self.mended else _TARGET_POWER)
        soft /= soft.sum(axis=1, keepdims=True)
        soft = self._with_answers(soft, self.sources.accepted)
        weights = np.where(self.given == NO_LABEL, self.trust, 1.0)
        weights[self.sources.accepted.rows], weights[self.checks.rows] = 1, _CHECKED_WEIGHT
        return Targets(self.given, self.clues.classes, soft, weights, self._is_checked)

    def given_with_noise(self, among: Array) -> Targets | None:
        """The labels as given, with the confusions that a network's loss is to allow for.

        None where that cannot carry what is known of the rows `among`: a row without a label, or a
        new class.
        """
        classes, labels = self.clues.classes, self.given.copy()
        if not (len(self.checks) and np.array_equal(np.unique(labels[among]), np.arange(classes))):
            return None
        counts = self.probabilities[among].T @ self.clues.given[among] + 1 / classes
        wrong = float(1 - counts.trace() / counts.sum())
        matrix = counts / counts.sum(axis=1, keepdims=True)
        noise = Noise(rate=wrong, matrix=matrix.tolist(), wrong=wrong)
        answered = np.append(self.sources.accepted.rows, self.checks.rows)
        labels[answered] = self.beliefs[answered].argmax(axis=1)
        return Targets(labels.clip(0), classes, None, among * 1.0, self._is_checked, noise)

    @cached_property
    def opinion(self) -> Floats:
        """The probabilities behind a suggestion. Where nothing but the label speaks for the label,
        they are the predictions alone.
        """
        return self._over(
            np.where(self._is_weighed[:, None], self._without_checks, self.clues.probs)
        )

    def suspects(self) -> Suspects:
        """Predictions alone must outweigh the odds that a label is right. Checks, votes and
        neighbours have weighed the label already, so for them a likelier class is enough.
        """
        labels = np.where(self.sources.labels == NO_LABEL, self.given, self.sources.labels)
        has_label, probs = labels != NO_LABEL, self.clues.probs
        is_weighed = self._is_weighed | self._is_checked
        log_probs = _log(self._with_answers(self.opinion, Checks.none()))
        needed = np.zeros(len(labels))
        needed[has_label] = doubt_needed(labels[has_label], _log(probs[has_label])) * (
            1 - self.trust
        )
        is_suspect = has_label & (doubt(labels, log_probs) > np.where(is_weighed, 0, needed))
        return Suspects(labels, log_probs, is_suspect)

    def true_classes(self, rows: Integers, logits: Floats) -> Floats:
        """The best guess for `rows`, given a learner's held-out `logits` for them too.

        A learner pools many targets, so it knows things that the label model does not. The checks
        among the rows weigh the two. Chosen checks may take part, because what they were chosen by
        is among the inputs.
        """
        if not len(self.checks):
            return np.asarray(self.probabilities[rows])
        both = np.stack([log_softmax(logits, axis=1), np.log(self._learnt[rows] + 1e-9)], axis=2)
        _, places, of_checks = np.intersect1d(rows, self.checks.rows, return_indices=True)
        seen, said = both[places], self.said[of_checks]

        def loss(blend: Floats) -> float:
            drift = (blend - _BLEND) / _BLEND_SD
            surprise = self.slips.surprise(hedged(seen @ blend[:2], blend[2]), said)
            return float(drift @ drift / 2) + surprise

        blend = minimize(loss, _BLEND, bounds=[(0, None), (0, None), (None, None)]).x
        blended = hedged(both @ blend[:2], blend[2])
        return np.asarray(self.trust * blended + (1 - self.trust) * self._without_checks[rows])

    def labels_after(self, count: int, rows: Integers) -> Integers:
        """What the first so many checks would have made of these rows, without their own."""
        if not count:
            return np.asarray(self.clues.given[rows].argmax(axis=1))
        taught = self._with_anchors(self.checks.take(slice(count)))
        model = LabelModel.fit(self.clues, taught, self._model.weights)
        return np.asarray(model.probabilities(rows).argmax(axis=1))

    @property
    def _without_checks(self) -> Floats:
        return self.mended.probs if self.mended else self.clues.given

    @property
    def _is_weighed(self) -> Array:
        if self.consensus:
            return np.asarray(self.consensus.labels != NO_LABEL)
        return np.full(len(self.given), bool(self.mended and self.mended.by_neighbours))

    @property
    def _is_checked(self) -> Array:
        return np.isin(np.arange(len(self.given)), self.checks.rows)

    @cached_property
    def _model(self) -> LabelModel:
        return LabelModel.fit(self.clues, self._with_anchors(self.checks), again=self.sources.again)

    @cached_property
    def _learnt(self) -> Floats:
        return self._model.probabilities()

    def _over(self, before: Floats) -> Floats:
        """The label model's probabilities, as far as it is trusted, and else those `before`."""
        return self.trust * self._learnt + (1 - self.trust) * before if self.trust else before

    def _with_answers(self, probs: Floats, accepted: Checks) -> Floats:
        probs, rows = probs.copy(), self.checks.rows
        probs[accepted.rows] = one_hot(accepted.answers, self.clues.classes)
        if len(rows):
            probs[rows] = self.slips.settled(self.probabilities[rows], self.said)
        return probs

    def _with_anchors(self, checks: Checks) -> Checks:
        """Rows that were listed for being wrong would teach that every label is.

        So unchecked labels are taken to be right, until the checks change labels no more often than
        choosing doubtful rows explains. The random checks show how often that is.
        """
        labelled = checks.among(self.given != NO_LABEL)
        is_changed, is_random = labelled.answers != self.given[labelled.rows], labelled.random
        usual_odds = ((is_changed & is_random).sum() + 1) / ((~is_changed & is_random).sum() + 6)
        missing = is_changed.sum() / (_CHOSEN_ODDS * usual_odds) - (~is_changed).sum()
        others = np.flatnonzero((self.given != NO_LABEL) & ~self._is_checked)
        rows = generator(0, Stream.CHECK).permutation(others)
        rows = rows[: int(np.clip(missing, 0, _MOST_ANCHORS))]
        return Checks(
            np.append(checks.rows, rows),
            np.append(checks.answers, self.given[rows]),
            np.append(checks.random, np.zeros(len(rows), bool)),
        )


def labels_of(distributions: Floats) -> Integers:
    """The likeliest class, or NO_LABEL for a row of zeros."""
    return np.asarray(np.pad(distributions, ((0, 0), (1, 0))).argmax(axis=1) + NO_LABEL)


def _log(probs: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(probs, _LEAST_PROBABILITY)))
