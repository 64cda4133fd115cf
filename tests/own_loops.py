"""Loops as users write them, over samples that show their own index."""

import numpy as np
import torch
from helpers import blobs
from torch.utils.data import TensorDataset

import surefoot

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


# 30% of these labels are wrong, and the features tell the true class.
TRUE = np.arange(1200) % 3
WRONG = np.where(np.arange(1200) % 20 < 6, (TRUE + 1 + np.arange(1200) % 2) % 3, TRUE)
NOISY = TensorDataset(
    torch.tensor(
        blobs(1200)[0] + np.pad(3 * np.eye(3)[TRUE], ((0, 0), (1, 0))), dtype=torch.float32
    ),
    torch.tensor(WRONG),
)
AUTO_ON_NOISY = {"recipe": "auto", "epochs": 2, "keep": 0.5, "batch_size": 60}


class Everything(surefoot.Policy):
    """Reads every signal, keeps state, draws at random, sizes its pools, and sets all it may."""

    needs = ("scores", "history", "embeddings", "reference_loss")
    paced = False

    def __init__(self, share=0.5):
        self.share = share

    def choose(self, round, known):
        self.state["calls"] = self.state.get("calls", 0) + 1
        keys = np.nan_to_num(known.scores) + np.nansum(known.history.loss, axis=0)
        keys += known.history.correct.sum(axis=0) + known.embeddings[:, 1] - known.reference_loss
        size = int(self.share * len(keys)) - 7 * (self.state["calls"] % 3)
        return surefoot.Choice(
            np.argsort(keys + known.random.random(len(keys)))[:size],
            weights=0.5 + known.labels / 2,
            targets=0.7 * np.eye(known.classes)[known.labels] + 0.3 / known.classes,
        )


EVERYTHING = {"order": Everything, "epochs": 3, "warmup": 1, "batch_size": 10}
EVERYTHING |= {"embed": lambda rows: X[rows.numpy()], "reference_loss": np.cos(np.arange(100))}


def trained_by_hand(sampler, spy=None, data=DATA, after_round=lambda round: None):
    """Plain SGD on the sampler's weights, targets and noise, with none of Surefoot's losses."""
    spy = spy or Spy()
    for round in sampler.rounds():
        for batch in sampler:
            logits = spy(data[batch][0])
            sampler.observe(batch, logits)
            probs, noise = logits.softmax(dim=1), sampler.noise
            if noise is not None:
                probs = probs @ torch.tensor(noise.transitions(3), dtype=torch.float32)
            losses = torch.nn.functional.cross_entropy(
                probs.log(), sampler.targets(batch), reduction="none"
            )
            loss = (losses * sampler.weights(batch)).mean()
            spy.weight.data -= 0.1 * torch.autograd.grad(loss, spy.weight)[0]
        after_round(round)
    return spy
