"""InfoBatch: Qin et al., "InfoBatch: Lossless Training Speed Up by Unbiased Dynamic Data Pruning",
ICLR 2024, as github.com/NUS-HPC-AI-Lab/InfoBatch defines it in infobatch/infobatch.py.

Each round leaves out a random share `prune` of the samples whose last loss is below the mean. The
others of those count 1 / (1 − prune) times, so that the summed gradient is unbiased. Once the share
`delta` of the budget is spent, every round trains on all data.
"""

import numpy as np

from surefoot.errors import InputError
from surefoot.selection.policy import Choice, Known, Policy, Round


class InfoBatch(Policy):
    needs = ("scores",)
    paced = False

    def __init__(self, prune: float = 0.5, delta: float = 0.875) -> None:
        if not (0 < prune < 1 and 0 < delta <= 1):
            raise InputError(
                "`param.prune` and `param.delta` are shares. Give them between 0 and 1."
            )
        self.prune, self.delta = prune, delta

    def choose(self, round: Round, known: Known) -> Choice:
        scores = known.scores
        in_pool, weights = np.ones(len(scores), bool), np.ones(len(scores))
        if round.progress < self.delta and not np.isnan(scores).all():
            learnt = known.random.permutation(np.flatnonzero(scores < np.nanmean(scores)))
            kept = int((1 - self.prune) * len(learnt) + 1e-9)
            weights[learnt[:kept]] = 1 / (1 - self.prune)
            in_pool[learnt[kept:]] = False
        return Choice(in_pool, weights)
