"""Loops as users write them, over samples that show their own index."""

import numpy as np
import torch
from helpers import blobs
from torch.utils.data import TensorDataset

X, LABELS = blobs(100)
DATA = TensorDataset(torch.from_numpy(X), torch.from_numpy(LABELS))
SHRINKING = {"recipe": "max-entropy", "rounds": 4, "warmup": 1, "batch_size": 10}
"""Pools of 100, 30, 30 and 30."""
GROWING = {**SHRINKING, "rounds": 3, "warmup": 0, "pacing": "linear", "reach": 2 / 3}
"""Pools of 20, 60 and 100."""


def logits_of(indices, round=0):
    table = np.random.default_rng(round).normal(size=(300, 3)).astype(np.float32)
    return torch.from_numpy(table[np.asarray(indices)])


def samples_of(batches):
    return {index for batch in batches for index in batch}


def plain_rounds(sampler, data=range(100), stop=None, **settings):
    """Each round's batches, as the data set gave them; `stop` ends the loop after so many."""
    loader, rounds = sampler.loader(data, **settings), []
    for round in sampler.rounds():
        rounds.append([])
        length = len(loader)
        for indices, batch in loader:
            rounds[-1].append(batch.tolist())
            sampler.observe(indices, logits_of(indices, round))
            if sum(map(len, rounds)) == stop:
                return rounds
        assert length == len(rounds[-1])
    return rounds


class Spy(torch.nn.Module):
    """A linear classifier of `X` that notes which samples it trains on, and what it says."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(logits_of([0, 1, 2]))
        self.batches, self.logits = [], []

    def forward(self, x):
        logits = x[:, 1:] @ self.weight
        if self.training:
            self.batches.append(x[:, 0].long().tolist())
            self.logits.append(logits.detach().clone())
        return logits

    def replayed(self, sampler):
        """The batches that `sampler` gives a plain loop, which reports what this model said."""
        said, batches = iter(self.logits), []
        for _ in sampler.rounds():
            for batch in sampler:
                batches.append(batch)
                sampler.observe(batch, next(said))
        return batches
