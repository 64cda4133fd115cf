"""RHO-LOSS: Mindermann et al., "Prioritized Training on Points that are Learnable, Worth Learning,
and Not Yet Learnt", arXiv 2206.07137, as github.com/OATML/RHO-Loss defines it in
src/curricula/selection_methods.py.

A sample's reducible loss is its loss under the current model, less its loss under a model that did
not train on it. The data is dealt at random into one group of candidates for each step, and each
group gives its samples of the highest reducible loss.

The paper scores a group just before its step. Here all groups are scored before the round.
"""

import numpy as np

from surefoot.arrays import Integers
from surefoot.selection.policy import Known, Policy, Round
from surefoot.selection.sampling import Strata, quotas


class RhoLoss(Policy):
    needs = ("scores", "reference_loss")

    def choose(self, round: Round, known: Known) -> Integers:
        reducible = np.nan_to_num(known.scores - known.reference_loss, nan=np.inf)
        places = known.random.permutation(len(reducible))
        groups = Strata(places % round.steps)
        return groups.first(quotas(round.pool_size, groups.sizes), -reducible, places / len(places))
