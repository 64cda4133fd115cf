"""The training loop. Every recipe is this loop with another selector and objective."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.calibration.noise import quietly_fitted
from surefoot.calibration.predictions import Predictions
from surefoot.data.dataset import Samples
from surefoot.learners.network.optimizers import learning_rate
from surefoot.selection.schedule import Round
from surefoot.selection.selector import Selector
from surefoot.training.trainer import Trainer


@dataclass(frozen=True)
class Outcome:
    round: Round
    pool: Integers
    scores: Floats
    """The difficulties that the selector held when it chose the pool."""
    trained: int
    scored: int
    loss: float
    lr: float


def train_rounds(
    trainer: Trainer,
    selector: Selector,
    on_step: Callable[[], None],
    held_out: Samples | None = None,
) -> Iterator[Outcome]:
    """Train until the budget is spent. At each yield, both hold a state that can be resumed.

    The label noise is estimated on `held_out`, for the options that need it.
    """
    schedule, everyone = selector.schedule, np.arange(len(trainer.samples))
    while round := selector.round:
        scored = 0
        if selector.wants_fresh_logits(round):
            selector.observe(everyone, trainer.logits(trainer.samples))
            scored = len(everyone)
        scores = selector.scores(round).copy()

        pool, weights = selector.pool(round), selector.weights(round)
        order = pool[: schedule.trained(round)]
        steps = range(round.first_step, round.first_step + round.steps)
        rates = [learning_rate(trainer._options, schedule.progress(round.index, t)) for t in steps]
        keeps_logits = selector.wants_training_logits
        loss, logits = trainer.train(order, round, rates, keeps_logits, on_step, weights)

        if held_out and schedule.fits_noise_after(round):
            predicted = Predictions(held_out.labels, trainer.logits(held_out), are_logits=True)
            trainer.noise = quietly_fitted(predicted, uniform=True)
            selector.expect(trainer.noise)
            scored += len(held_out)
        if logits is not None:
            selector.observe(order, logits)
        selector.advance()
        yield Outcome(round, pool, scores, len(order), scored, loss, rates[0])
