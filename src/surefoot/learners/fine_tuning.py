"""A blend's member that fine-tunes the text encoder, in the time that a CPU has.

It starts from a linear model on the frozen features. That model is also the second paper's teacher:
its entropy picks each round's pool.
"""

import math
import time
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, softmax

from surefoot.arrays import Floats, Integers
from surefoot.data.samples import Samples
from surefoot.features.terms import PADDING
from surefoot.files.array_cache import gather
from surefoot.learners.cross_prediction import tuned
from surefoot.learners.learner import Context, Fit, Learner, logits_of, one_round
from surefoot.learners.linear import Linear
from surefoot.learners.options import LearnerOptions
from surefoot.seeds import Stream, generator

_POOL, _BATCH, _BATCHES_SORTED = 0.25, 32, 16
_MOST_FOR_THE_HEAD = 10_000


class FineTuning(Learner):
    def __init__(self, options: LearnerOptions, frozen: Samples) -> None:
        """`frozen` has the training samples as the encoder's features."""
        super().__init__(options)
        self._frozen = frozen

    def fit(self, train: Samples, context: Context) -> Fit:
        from surefoot.learners.network.encoder_training import train_encoder

        began, frozen, epochs = time.perf_counter(), self._frozen, self.options.finetune_epochs or 0
        linear = Linear(LearnerOptions.model_construct(model="linear", seed=self.options.seed))
        own = context.for_step(context.title, tuned(linear, frozen, context))
        logits = logits_of(linear.fit(frozen, own).model, frozen)
        some = slice(None, None, 1 + len(train) // _MOST_FOR_THE_HEAD)
        start = gather(frozen.part.inputs, frozen.rows[some]), logits[some]
        lengths = (gather(train.part.inputs, train.rows) != PADDING).sum(axis=1)
        random = generator(self.options.seed, Stream.SHUFFLE)
        batches = [*_batches(pools(logits, epochs, random), lengths, random)]
        model = train_encoder(train, start, batches, self.options, context)
        return Fit(model, one_round(train, len(batches), epochs, began))


def pools(logits: Floats, epochs: float, random: np.random.Generator) -> Iterator[Integers]:
    """Each is drawn afresh, with chances that follow the teacher's entropy."""
    entropy = entr(softmax(logits.astype(np.float64), axis=1)).sum(axis=1)
    chances, rounds = entropy + 0.1 * entropy.mean() + 1e-9, math.ceil(epochs / _POOL)
    for _ in range(rounds):
        size = math.ceil(epochs * len(logits) / rounds)
        yield random.choice(len(logits), size, replace=False, p=chances / chances.sum())


def _batches(
    pools: Iterator[Integers], lengths: Integers, random: np.random.Generator
) -> Iterator[Integers]:
    """Of texts of like length, since padding costs as much as words do."""
    for pool in map(random.permutation, pools):
        for some in np.array_split(pool, math.ceil(len(pool) / _BATCH / _BATCHES_SORTED)):
            batches = np.array_split(some[lengths[some].argsort()], math.ceil(len(some) / _BATCH))
            yield from (batches[place] for place in random.permutation(len(batches)))
