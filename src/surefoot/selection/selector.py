"""Runs a policy round by round. The built-in loop and the Sampler both use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.noise import Noise
from surefoot.labels.targets import Targets
from surefoot.seeds import Stream, generator
from surefoot.selection.options import SelectionOptions
from surefoot.selection.policies import Choice, Known
from surefoot.selection.schedule import Round, Schedule, epoch_equivalents
from surefoot.selection.scores import ScoreTable, difficulties


@dataclass(frozen=True)
class Pool:
    """The samples that one round trains on, and their targets."""

    round: Round
    order: Integers
    """The samples to train on, shuffled: the whole pool, unless the budget ends first."""
    targets: Targets
    """Those of all samples, with the policy's weights and any correction for noise."""
    scores: Floats
    """The difficulties by which it was chosen."""
    description: dict[str, Any]


class Selector:
    """Keeps the round, the scores and the noise estimate, and asks the policy for each pool.

    A loop calls `deal`, trains, passes on the logits that the selector `wants`, and calls
    `move_to` the next round. Scores come from `table` where there is one: c-scores, a file or a
    teacher. A pool is a function of the seed, the round and the state, so a resumed run repeats it.
    """

    def __init__(
        self,
        targets: Targets,
        options: SelectionOptions,
        table: ScoreTable | None = None,
        held_out: int = 0,
    ) -> None:
        self.targets, self.labels = targets, targets.labels
        self.options = options
        self.table = table
        self.schedule = Schedule(len(targets), options, held_out)
        self.policy = self.schedule.policy
        self.rounds = list(self.schedule)
        """Those after the current one are a forecast where the pacing follows the noise."""
        self.index = 0
        self.noise = Noise()
        self.last_pool: Integers | None = None
        self.observed = np.full(len(targets) if self._observes else 0, np.nan)

    @property
    def round(self) -> Round:
        return self.rounds[self.index]

    @property
    def is_done(self) -> bool:
        return self.index >= len(self.rounds)

    @property
    def wants_training_logits(self) -> bool:
        return self._observes and self.options.refresh == "stale"

    def wants_fresh_logits(self, round: Round) -> bool:
        """Whether every sample must be rescored before `round`. A full pool needs no ranking."""
        ranks = self.policy.reads_scores and round.pool_size < len(self.targets)
        fresh = self._observes and self.options.refresh == "fresh"
        return fresh and (ranks or self.options.record_scores)

    @property
    def wants_noise(self) -> bool:
        """Whether `expect` is due after this round, with an estimate from held-out logits."""
        return self.schedule.fits_noise_after(self.round)

    @property
    def planned_cost(self) -> float:
        schedule, samples = self.schedule, len(self.targets)
        passes = sum(map(self.wants_fresh_logits, self.rounds))
        fits = sum(map(schedule.fits_noise_after, self.rounds))
        trained = sum(map(schedule.trained, self.rounds))
        return epoch_equivalents(trained, passes * samples + fits * schedule.held_out, samples)

    @property
    def known(self) -> Known:
        scores = self.table.at(self.round.progress) if self.table else self.observed
        return Known(self.targets, scores, self.noise)

    def observe(self, indices: Integers, logits: Floats) -> None:
        labels = self.labels[indices]
        self.observed[indices] = difficulties(self.options, logits, labels, self.noise)

    def expect(self, noise: Noise) -> None:
        """Take a new estimate of the label noise, for later scores and later rounds' sizes."""
        self.noise, round = noise, self.round
        following = self.schedule.rounds_from(
            round.index + 1, round.first_step + round.steps, noise
        )
        self.rounds[self.index + 1 :] = following

    def deal(self) -> Pool:
        round, known, targets = self.round, self.known, self.targets
        if round.pool_size < len(targets):
            choice = self.policy.choose(round, known)
        else:
            weights = np.ones(len(targets)) if self.policy.gives_weights else None
            choice = Choice(np.arange(len(targets)), weights)
        members = np.sort(choice.members)
        generator(self.options.seed, Stream.SHUFFLE, round.index).shuffle(members)
        description = describe_pool(members, self.last_pool, self.labels, targets.classes)
        self.last_pool, targets = members, targets.weighted(choice.weights)
        if self.options.denoise:
            targets = replace(targets, noise=self.noise)
        order = members[: self.schedule.trained(round)]
        return Pool(round, order, targets, known.scores.copy(), description)

    def move_to(self, index: int, *, trained: bool = True) -> None:
        """End this round. A Sampler may skip rounds, and leave one that it never `trained`."""
        if trained and self.last_pool is not None:
            self.policy.update(self.round, self.last_pool, self.known)
        self.index = index

    def resume(
        self, rounds: Sequence[Round], index: int, noise: Noise, policy: Mapping[str, Array]
    ) -> None:
        """Resume just before round `index`. `rounds` holds at least those that had begun."""
        self.rounds[:], self.index = rounds, len(rounds) - 1
        self.expect(noise)
        self.index, self.policy.state = index, dict(policy)

    @property
    def _observes(self) -> bool:
        return self.table is None and self.options.scores_with_model


def describe_pool(
    pool: Integers, previous: Integers | None, labels: Integers, classes: int
) -> dict[str, Any]:
    """A pool's size, class shares, and the share of it that the last pool held too."""
    overlap = None if previous is None else float(np.isin(pool, previous, kind="table").mean())
    shares = np.bincount(labels[pool], minlength=classes) / len(pool)
    return {"size": len(pool), "class_shares": shares.round(6).tolist(), "overlap": overlap}


def history_entry(
    history: Sequence[Mapping[str, Any]], round: Round, steps: int, cost: float, **facts: Any
) -> dict[str, Any]:
    """The line of history.jsonl that follows `history`, for a round that took `steps`."""
    before = history[-1] if history else {"steps": 0, "epoch_equivalents": 0.0}
    return {
        "round": round.index,
        "progress": round.progress,
        "steps": before["steps"] + steps,
        "epoch_equivalents": before["epoch_equivalents"] + cost,
        **{key: facts.get(key) for key in ("lr", "loss", "pool", "validation", "test")},
    }
