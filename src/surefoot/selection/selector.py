"""The one selector, behind the built-in trainer and the drop-in sampler alike."""

from collections.abc import Iterator, Mapping

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.seeds import Stream, generator
from surefoot.selection.options import SelectionOptions
from surefoot.selection.ordering import Strata, first, quotas
from surefoot.selection.schedule import Round, Schedule
from surefoot.selection.scores import LabelNoise, ScoreTable, difficulties
from surefoot.selection.weighting import chances, drawn


class Selector:
    """Chooses each round's pool: a function of the seed, the round and the scores so far.

    Scores come from `table` where there is one (c-scores, a file, a teacher), and otherwise from
    the logits given to `observe`.
    """

    def __init__(
        self,
        labels: Integers,
        options: SelectionOptions,
        table: ScoreTable | None = None,
        held_out: int = 0,
    ) -> None:
        self.labels = labels
        self.options = options
        self.schedule = Schedule(len(labels), options, held_out)
        self.round: Round | None = self.schedule.round_at(0, 0)
        """The round to train next; None once the budget is spent."""
        self.noise: LabelNoise | None = None
        self._table = table
        self._strata = Strata(labels) if options.stratify else None
        self._observes = table is None and options.scores_with_model
        self._observed = np.full(len(labels) if self._observes else 0, np.nan)

    @property
    def wants_training_logits(self) -> bool:
        return self._observes and self.options.refresh == "stale"

    def wants_fresh_logits(self, round: Round) -> bool:
        """Whether every sample must be rescored before `round`. A full pool needs no ranking."""
        ranks = self.options.ranks_by_score and round.pool_size < len(self.labels)
        fresh = self._observes and self.options.refresh == "fresh"
        return fresh and (ranks or self.options.record_scores)

    def observe(self, indices: Integers, logits: Floats) -> None:
        self.remember(indices, difficulties(self.options, logits, self.labels[indices], self.noise))

    def expect(self, noise: LabelNoise | None) -> None:
        """Score and pace by this estimate from now on."""
        self.noise = noise
        self.schedule.wrong = noise.wrong if noise else 0.0

    def remember(self, indices: Integers, scores: Floats) -> None:
        """Take scores that were computed elsewhere, as on another rank."""
        self._observed[indices] = scores

    def scores(self, round: Round) -> Floats:
        """The difficulties that rank `round`; NaN for a sample never scored."""
        return self._table.at(round.progress) if self._table else self._observed

    def pool(self, round: Round) -> Integers:
        """The round's samples, shuffled."""
        members = np.sort(self._members(round))
        generator(self.options.seed, Stream.SHUFFLE, round.index).shuffle(members)
        return members

    def weights(self, round: Round) -> Floats | None:
        """A weight for each sample's loss, by which the pool's mean estimates that of all data."""
        if self.options.order != "weighted":
            return None
        weights = np.ones(len(self.labels))
        if round.pool_size < len(self.labels):
            for members, _, chance in self._draws(round):
                weights[members] = round.pool_size / len(self.labels) / chance
        return weights

    def advance(self) -> None:
        self.round = self.round and self.schedule.after(self.round)

    def state_dict(self) -> dict[str, Array]:
        position = [self.round.index, self.round.first_step] if self.round else []
        return {"position": np.array(position, np.int64), "scores": self._observed.copy()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        position = state["position"].tolist()
        self.round = self.schedule.round_at(*position) if position else None
        self._observed = np.array(state["scores"], np.float64)

    def _members(self, round: Round) -> Integers:
        samples, order = len(self.labels), self.options.order
        if round.pool_size == samples:
            return np.arange(samples)
        if order == "weighted":
            random = generator(self.options.seed, Stream.RANKING, round.index)
            return np.concatenate([m[drawn(n, p, random)] for m, n, p in self._draws(round)])
        # One draw for the whole run, so that ties do not churn a pool whose scores stand still.
        redraws = round.index if order == "resample" else 0
        draw = generator(self.options.seed, Stream.RANKING, redraws).random(samples)
        keys: Floats = draw
        if self.options.ranks_by_score:
            keys = self.scores(round) * (1.0 if order == "easy-first" else -1.0)
            keys[np.isnan(keys)] = -np.inf
        if self._strata:
            return self._strata.first(quotas(round.pool_size, self._strata.sizes), keys, draw)
        return first(round.pool_size, keys, draw)

    def _draws(self, round: Round) -> Iterator[tuple[Integers, int, Floats]]:
        """For each stratum: its members, how many are drawn, and each one's chance."""
        groups = self._strata.members if self._strata else [np.arange(len(self.labels))]
        counts = quotas(round.pool_size, np.array([len(members) for members in groups]))
        for members, count in zip(groups, counts.tolist(), strict=True):
            if count:
                yield members, count, chances(count, self.scores(round)[members])


def describe_pool(
    pool: Integers, previous: Integers | None, labels: Integers, classes: int
) -> dict[str, object]:
    """A pool's size, class shares, and the share of it that the last pool held too."""
    overlap = None if previous is None else float(np.isin(pool, previous, kind="table").mean())
    shares = np.bincount(labels[pool], minlength=classes) / len(pool)
    return {"size": len(pool), "class_shares": shares.round(6).tolist(), "overlap": overlap}
