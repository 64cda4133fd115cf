"""The learner of every network. Planning a run with it does not import torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

from surefoot.data.corpus import Corpus
from surefoot.data.samples import Samples
from surefoot.data.splits import stratified_sample
from surefoot.features.encoding import Wanted
from surefoot.learners.learner import Context, Fit, Forecast, Learner, Model, Stored, learner_class
from surefoot.seeds import Stream, generator
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Selector

_MOST_PIXELS_TO_REFIT = 1 << 21


class NetworkLearner(Learner):
    trains_in_rounds = True
    how_to_improve = "Try more `epochs`, another `lr` or another `model`."

    def fit(self, train: Samples, context: Context) -> Fit:
        from surefoot.learners.network.loop import train_network
        from surefoot.learners.network.machine import using_machine

        held_out = context.validation and self._noise_sample(train, context.validation)
        selector = Selector(train.targets, self.options, context.scores, len(held_out or ()))
        with using_machine(self.options) as machine:
            return train_network(train, selector, held_out, self.options, machine, context)

    @classmethod
    def load(cls, stored: Stored) -> Model:
        from surefoot.learners.network.network import load_network

        return load_network(stored)

    def is_quick(self, corpus: Corpus) -> bool:
        options, (count, *shape) = self.options, corpus.train.inputs.shape
        if options.finetune or getattr(options, "teacher", None):
            return False
        if corpus.kind != "images" or options.pretrained:
            return True
        side = getattr(options, "image_size", None)
        pixels = side**2 * shape[2] if side else prod(shape)
        return bool(count * pixels <= _MOST_PIXELS_TO_REFIT)

    def judge(self, corpus: Corpus) -> Learner:
        if self.is_quick(corpus):
            return learner_class("blend")(self.options).judge(corpus)
        return type(self)(self.options.of_folds())

    def wanted(self, kind: str) -> Wanted:
        options = self.options
        return Wanted(options.pretrained, not options.finetune, terms=options.model == "bag")

    def forecast(
        self, train: Samples, validation: Samples, scores: ScoreTable | None = None
    ) -> Forecast:
        options, held_out = self.options, self._noise_sample(train, validation)
        selector = Selector(train.targets, options, scores, len(held_out))
        selector.schedule.check_selects()
        pools, steps = [r.pool_size for r in selector.rounds], sum(r.steps for r in selector.rounds)
        return Forecast(len(pools), steps, pools, selector.planned_cost, options.sizes_are_open)

    def seconds_a_sample(self, train: Samples) -> float:
        from surefoot.learners.network.machine import using_machine
        from surefoot.learners.network.trainer import Trainer

        with using_machine(self.options) as machine:
            return Trainer(train, self.options, machine).seconds_a_sample()

    @contextmanager
    def machine(self) -> Iterator[dict[str, Any]]:
        from surefoot.learners.network.machine import using_machine

        with using_machine(self.options) as machine:
            yield machine.to_dict()

    def _noise_sample(self, train: Samples, validation: Samples) -> Samples:
        """The validation samples on which training estimates the noise, few enough to be cheap."""
        most = max(1, len(train) // 4)
        if len(validation) <= most or not self.options.fits_noise:
            return validation
        draw = generator(self.options.seed, Stream.NOISE_SAMPLE).random(len(validation))
        return validation.take(stratified_sample(validation.labels, most, draw))
