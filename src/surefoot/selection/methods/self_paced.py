"""Self-paced learning: Kumar et al., 2010, as Zhang et al. restate it in "Distributed Self-Paced
Learning in Alternating Direction Method of Multipliers", 2018.

The weights v in {0, 1} that minimize Σ v·loss − λ·Σ v choose the samples whose loss under the
current model is below the age λ, which grows. Here the first λ admits the share `first` of the
samples, and each round multiplies it by `growth`.
"""

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError
from surefoot.selection.policy import Known, Policy, Round


class SelfPaced(Policy):
    needs = ("scores",)
    paced = False

    def __init__(self, first: float = 0.5, growth: float = 1.3) -> None:
        if not (0 < first < 1 <= growth):
            raise InputError("Give `param.first` between 0 and 1, and `param.growth` from 1 up.")
        self.first, self.growth = first, growth

    def choose(self, round: Round, known: Known) -> Array:
        losses = known.scores
        if np.isnan(losses).all():
            return np.arange(len(losses))
        if np.nanmin(losses) < 0:
            raise InputError("`order=self-paced` needs a score from 0 up. Use `score=loss`.")
        if self.state:
            self.state["threshold"] = float(self.state["threshold"]) * self.growth
        else:
            self.state["threshold"] = np.nanquantile(losses, self.first)
        # The easiest sample always stays, and so does one without a score.
        return ~(losses > max(self.state["threshold"], np.nanmin(losses)))
