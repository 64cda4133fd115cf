"""Policies choose each round's samples. `POLICIES` names them for the option `order`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError
from surefoot.labels.noise import Noise
from surefoot.labels.targets import Targets
from surefoot.seeds import Stream, generator
from surefoot.selection.pacing import pacing_for
from surefoot.selection.sampling import Strata, chances, drawn, first, quotas

if TYPE_CHECKING:
    from surefoot.selection.options import SelectionOptions
    from surefoot.selection.schedule import Round


@dataclass(frozen=True)
class Known:
    """What is known of the samples before a round."""

    targets: Targets
    scores: Floats
    """Each sample's difficulty, or NaN if it has none yet. Empty unless the policy reads scores."""
    noise: Noise


class Choice(NamedTuple):
    """A policy's answer for one round."""

    members: Integers
    """The positions of the pool's samples, in any order."""
    weights: Floats | None = None
    """A factor for the loss of each sample of the data, be it in the pool or not."""


class Policy:
    """A rule that chooses each round's pool. The built-in loop and the Sampler both run it.

    `size` and `choose` must have no side effects, because they are also called to plan ahead and
    to repeat a round on resuming. To remember something between rounds, put it in `state` from
    `update`; it is saved with the run.
    """

    reads_scores: ClassVar[bool] = False
    """Whether the selector must keep each sample's difficulty for it."""
    gives_weights: ClassVar[bool] = False
    selects: ClassVar[bool] = True

    def __init__(self, options: "SelectionOptions") -> None:
        self.options = options
        self.pacing = pacing_for(options)
        self.state: dict[str, Array] = {}

    def size(self, samples: int, index: int, progress: float, noise: Noise) -> int:
        """The size of the pool of round `index`, which begins at that share of the budget."""
        if not self.selects or index < self.options.warmup:
            return samples
        return self.pacing.size(samples, progress, noise)

    def choose(self, round: "Round", known: Known) -> Choice:
        """`round.pool_size` samples. This is not called for a round that takes them all."""
        raise NotImplementedError

    def update(self, round: "Round", pool: Integers, known: Known) -> None:
        """Called after each round, with the scores that it gave."""

    def _draw(self, known: Known, round_index: int = 0) -> Floats:
        random = generator(self.options.seed, Stream.RANKING, round_index)
        return random.random(len(known.targets))

    def _lowest(self, keys: Floats, draw: Floats, count: int, known: Known) -> Choice:
        if not self.options.stratify:
            return Choice(first(count, keys, draw))
        strata = Strata(known.targets.labels)
        return Choice(strata.first(quotas(count, strata.sizes), keys, draw))


class AllData(Policy):
    """Every sample in every round: standard training."""

    selects = False


class EasyFirst(Policy):
    """The samples with the lowest scores. Those that have no score yet come before all others."""

    reads_scores = True
    sign: ClassVar[float] = 1.0

    def choose(self, round: "Round", known: Known) -> Choice:
        keys = known.scores * self.sign
        keys[np.isnan(keys)] = -np.inf
        # One draw for the whole run, so that ties do not churn a pool whose scores stand still.
        return self._lowest(keys, self._draw(known), round.pool_size, known)


class HardFirst(EasyFirst):
    """The samples with the highest scores. Those that have no score yet come before all others."""

    sign = -1.0


class RandomOrder(Policy):
    """The first samples of one shuffle, which stays the same for the whole run."""

    def choose(self, round: "Round", known: Known) -> Choice:
        draw = self._draw(known)
        return self._lowest(draw, draw, round.pool_size, known)


class Resample(Policy):
    """A new random subset in each round."""

    def choose(self, round: "Round", known: Known) -> Choice:
        draw = self._draw(known, round.index)
        return self._lowest(draw, draw, round.pool_size, known)


class Weighted(Policy):
    """Hard samples are drawn more often and weigh less, so the pool's loss is unbiased."""

    reads_scores = gives_weights = True

    def __init__(self, options: "SelectionOptions") -> None:
        if options.score == "margin":
            raise InputError(
                "`order=weighted` draws in proportion to the score, and `score=margin` is "
                "negative. Use `score=error`, or `order=hard-first`."
            )
        super().__init__(options)

    def choose(self, round: "Round", known: Known) -> Choice:
        samples, stratify = len(known.targets), self.options.stratify
        strata = Strata(known.targets.labels).members if stratify else [np.arange(samples)]
        counts = quotas(round.pool_size, np.array([len(members) for members in strata]))
        random = generator(self.options.seed, Stream.RANKING, round.index)
        picks, weights = [], np.ones(samples)
        for members, count in zip(strata, counts.tolist(), strict=True):
            if count:
                chance = chances(count, known.scores[members])
                picks.append(members[drawn(count, chance, random)])
                weights[members] = round.pool_size / samples / chance
        return Choice(np.concatenate(picks), weights)


POLICIES: dict[str, type[Policy]] = {
    "none": AllData,
    "easy-first": EasyFirst,
    "hard-first": HardFirst,
    "random": RandomOrder,
    "resample": Resample,
    "weighted": Weighted,
}
