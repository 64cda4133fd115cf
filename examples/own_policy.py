"""Your own selection method, with no fork:

surefoot train digits --order examples/own_policy.py:Atypical --param memory=0.8 --keep 0.4
"""

import numpy as np

import surefoot


class Atypical(surefoot.Policy):
    """Draws a sample more often the farther it lies from the middle of its class."""

    needs = ("embeddings",)

    def __init__(self, memory=0.5):
        self.memory = memory

    def choose(self, round, known):
        distance = np.zeros(len(known.labels))
        for label in np.unique(known.labels):
            own = known.embeddings[known.labels == label]
            distance[known.labels == label] = np.linalg.norm(own - own.mean(axis=0), axis=1)
        before = self.state.get("distance", distance)
        self.state["distance"] = self.memory * before + (1 - self.memory) * distance
        odds = self.state["distance"] + 1e-9
        return known.random.choice(len(odds), round.pool_size, replace=False, p=odds / odds.sum())
