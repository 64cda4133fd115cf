"""The factors of a blend's members, from their predictions on held-out samples."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats
from surefoot.data.splits import make_folds
from surefoot.labels.targets import Targets

_SMALLEST_GAIN = 0.002
"""A member stays if the held-out loss would be higher by this share without it."""
_PULL_TO_EQUAL = 4.0
"""The precision of a normal prior around equal weights, which matters on few samples."""
_FEWEST_TO_CROSS_FIT = 20


@dataclass(frozen=True)
class MemberWeights:
    log_probs: Floats
    """Members × samples × classes."""
    targets: Targets
    scales: Floats
    """The factor that suits each member alone."""
    losses: Floats
    """Each member's, alone and at that factor."""
    factors: Floats

    @classmethod
    def fit(cls, logits: list[Floats], targets: Targets) -> "MemberWeights":
        log_probs = log_softmax(np.stack(logits, dtype=np.float64), axis=2)
        alone = [_fit_factors(own[None], targets, np.ones(1)) for own in log_probs]
        scales, losses = np.array([(factors[0], loss) for factors, loss in alone]).T
        return cls(log_probs, targets, scales, losses, _useful_factors(log_probs, targets, scales))

    def describe(self, member: int) -> dict[str, float]:
        shares = self.factors / self.scales
        is_right = self.log_probs[member].argmax(axis=1) == self.targets.labels
        return {
            "weight": float(shares[member] / shares.sum()),
            "factor": float(self.factors[member]),
            "nll": float(self.losses[member]),
            "accuracy": float(is_right.mean()),
        }

    def needs_the_last(self) -> bool:
        """Whether the last member lowers the loss by half of what it takes to stay in the end."""
        with_it = _fit_factors(self.log_probs, self.targets, self.scales)[1]
        without = _fit_factors(self.log_probs[:-1], self.targets, self.scales[:-1])[1]
        return without > with_it * (1 + _SMALLEST_GAIN / 2)

    def cross_fitted(self, seed: int, groups: Array | None = None) -> Floats:
        """The blend's logits for each sample, from factors that were fitted without its group."""
        is_kept, targets = self.factors > 0, self.targets
        log_probs, scales = self.log_probs[is_kept], self.scales[is_kept]
        if len(log_probs) == 1 or len(targets) < _FEWEST_TO_CROSS_FIT:
            return np.tensordot(self.factors[is_kept], log_probs, 1)

        logits = np.empty(log_probs.shape[1:])
        for is_held in (
            fold.is_held for fold in make_folds(targets.labels, 5, seed, groups=groups)
        ):
            factors, _ = _fit_factors(log_probs[:, ~is_held], targets.take(~is_held), scales)
            logits[is_held] = np.tensordot(factors, log_probs[:, is_held], 1)
        return logits


def _useful_factors(logits: Floats, targets: Targets, scales: Floats) -> Floats:
    """With 0 for the members that add nothing, which are dropped one at a time."""

    def fitted(kept: list[int]) -> tuple[float, list[int], Floats]:
        factors, loss = _fit_factors(logits[kept], targets, scales[kept])
        return loss, kept, factors

    lowest, kept, factors = fitted(list(range(len(logits))))
    while len(kept) > 1:
        trials = (fitted([m for m in kept if m != dropped]) for dropped in kept)
        loss, fewer, theirs = min(trials, key=lambda trial: trial[0])
        if loss > lowest * (1 + _SMALLEST_GAIN):
            break
        lowest, kept, factors = min(loss, lowest), fewer, theirs
    found = np.zeros(len(logits))
    found[kept] = factors
    return found


def _fit_factors(logits: Floats, targets: Targets, scales: Floats) -> tuple[Floats, float]:
    """The positive factors of members × samples × classes with the least loss, and that loss.

    `scales` are the factors that suit each member alone.
    """
    weights = targets.loss_weights
    weighted = targets.distributions() * weights[:, None]
    count = max(float(weights.sum()), 1e-12)

    def loss(shares: Floats, pull: float = _PULL_TO_EQUAL) -> tuple[float, Floats]:
        log_probs = log_softmax(np.tensordot(shares * scales, logits, 1), axis=1)
        slopes = np.tensordot(logits, np.exp(log_probs) * weights[:, None] - weighted, 2) * scales
        uneven = shares - shares.mean()
        value = -(weighted * log_probs).sum() + pull / 2 * uneven @ uneven
        return float(value) / count, (slopes + pull * uneven) / count

    start, bounds = np.full(len(scales), 1 / len(scales)), [(1e-3, 30.0)] * len(scales)
    shares = minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
    # Where no held-out sample is missed, nothing bounds the confidence, so it is left as it is.
    if (np.tensordot(shares * scales, logits, 1).argmax(axis=1) == targets.labels).all():
        shares = start
    return shares * scales, loss(shares, pull=0)[0]
