"""A selector's way through its rounds in someone else's loop: the state behind a Sampler."""

import time
from collections.abc import Mapping
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
import torch

from surefoot.arrays import Floats, Integers, as_array
from surefoot.calibration.noise import NoiseAware as Noise
from surefoot.errors import InputError, warn
from surefoot.integrations.observations import Observations
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import Predict, Settings
from surefoot.selection.schedule import Round
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Selector, describe_pool
from surefoot.training.cost import epoch_equivalents


class Course:
    def __init__(self, labels: Integers, settings: Settings, layout: Layout) -> None:
        self.labels = labels
        self.layout = layout
        self.options = settings.options.model_copy(update={"batch_size": layout.step_size})
        self.noise = Noise()
        """The estimate that this round goes by."""
        self.next_noise: Noise | None = None
        self.was_estimated = self.was_weighed = self.was_denoised = False
        self.use_scores(settings.fixed_scores)
        self.selector.schedule.check_selects()
        self.rounds = list(self.selector.schedule)
        self.index = 0
        self.has_run_out = False
        """Whether a loop here has used the rounds up. Resuming a finished run is no mistake."""
        self.closed: list[dict[str, Any]] = []
        """The history of the rounds before this one."""
        self.latest: dict[str, dict[str, Any]] = {}
        """By split, all figures of its last evaluation."""
        self._pool: Integers | None = None
        self._reset_round()

    def _reset_round(self) -> None:
        self.share: Integers | None = None
        """This rank's samples, in order; None until the pool is chosen."""
        self.weights: Floats | None = None
        self.observations = Observations(self.labels, self.options, self.noise)
        self.facts: dict[str, Any] = {}
        """What is known of this round, for its line of the history."""
        self.first_batch = 0
        """Where a resumed round goes on."""
        self.drawn = 0
        """The batches handed to the loader."""
        self.observed = 0
        """The samples whose logits came back."""
        self.trained: int | None = None
        """The batches trained on, where the loop tells."""
        self._began = time.time()

    def use_scores(self, fixed: Floats | None) -> None:
        self.fixed_scores = fixed
        table = None if fixed is None else ScoreTable.fixed(fixed)
        self.selector = Selector(self.labels, self.options, table)
        self.selector.expect(self.noise)

    def expect(self, noise: Noise) -> None:
        """Go by this estimate from the next round on, and plan the rounds to come by it."""
        self.next_noise, self.was_estimated = noise, True
        self.selector.expect(noise)
        del self.rounds[self.index + 1 :]
        while following := self.selector.schedule.after(self.rounds[-1]):
            self.rounds.append(following)

    @property
    def round(self) -> Round:
        return self.rounds[self.index]

    @property
    def is_open(self) -> bool:
        return self.share is not None

    def batches(self, round: Round) -> int:
        return self.layout.batches(self.selector.schedule.trained(round))

    def steps(self, round: Round) -> int:
        return self.layout.steps(self.selector.schedule.trained(round))

    @property
    def position(self) -> int:
        """The batches of this round that are known to be trained on.

        A loader draws ahead of the loop, so what was drawn counts only once it is everything.
        """
        if self.trained is not None:
            return self.trained
        return self.drawn if self.drawn == self.batches(self.round) else self.first_batch

    @property
    def next_index(self) -> int:
        """The first round that has batches left."""
        return self.index + (self.position == self.batches(self.round))

    def open(self, predict: Predict | None, teacher: Predict | None) -> None:
        """Choose the round's pool."""
        scored = 0
        if teacher and self.fixed_scores is None:
            indices, scores = self._score_everyone(teacher)
            self.use_scores(scores[np.unique(indices, return_index=True)[1]])
        elif predict and self.selector.wants_fresh_logits(self.round):
            self.selector.remember(*self._score_everyone(predict))
            scored = len(self.labels)
        previous, pool = self._pool, self._deal()
        described = describe_pool(pool, previous, self.labels, int(self.labels.max()) + 1)
        self.facts |= {"scored": scored, "pool": described}

    def observe(self, indices: Any, logits: Any) -> None:
        if self.selector.wants_training_logits:
            self.observations.add(indices, logits)
        # A round's first batch only: reading the indices makes a step wait for its device.
        if self.observed == self.first_batch * self.layout.batch_size:
            given, drawn = as_array(indices, "indices"), self.drawn * self.layout.batch_size
            if self.share is None or not np.isin(given, self.share[:drawn]).all():
                raise InputError(
                    "These are not the indices of a batch that the Sampler gave. Make the loader "
                    "with `DataLoader(sampler.indexed(dataset), batch_sampler=sampler)`, whose "
                    "batches are `indices, batch`, and observe those alone."
                )
        self.observed += len(indices)

    def move_to(self, index: int) -> None:
        """Close this round, if it began, and stand before another."""
        observes = self.selector.wants_training_logits
        if observes and index < self.index:
            raise InputError(
                f"The Sampler is at round {self.index}, and cannot go back to round {index}, whose "
                "scores are gone. Make a new Sampler, or load an earlier `state_dict`."
            )
        if observes:
            self._take_scores(skips=index > self.index + bool(self.drawn))
        if self.drawn:
            self._check_loop()
        self.closed = [entry for entry in self.history() if entry["round"] < index]
        self.index = index
        self.noise, self.next_noise = self.next_noise or self.noise, None
        self._reset_round()

    def history(self) -> list[dict[str, Any]]:
        """A line a round, in the run folder's format; this one as far as it has come."""
        batches = self.drawn if self.trained is None else self.trained
        if not batches:
            return list(self.closed)
        layout, facts = self.layout, self.facts
        before = self.closed[-1] if self.closed else {"steps": 0, "epoch_equivalents": 0.0}
        whole = layout.used(self.selector.schedule.trained(self.round))
        trained = min(whole, batches * layout.batch_size * layout.ranks)
        cost = epoch_equivalents(trained, facts["scored"], len(self.labels))
        entry = {
            "round": self.index,
            "progress": self.round.progress,
            "steps": before["steps"] + layout.steps(trained),
            "epoch_equivalents": before["epoch_equivalents"] + cost,
            **{key: facts.get(key) for key in ("lr", "loss", "pool", "validation", "test")},
            "seconds": self._seconds(),
        }
        return [*self.closed, entry]

    def state_dict(self) -> dict[str, Any]:
        indices, scores = self.observations.arrays()
        return {
            "round": self.index,
            "batches": self.position,
            "history": self.closed,
            "latest": self.latest,
            **self._noise_state(),
            "facts": {**self.facts, "seconds": self._seconds()} if self.is_open else None,
            "scores": torch.tensor(self.selector.scores(self.round)),
            "scores_are_fixed": self.fixed_scores is not None,
            "observed_indices": torch.from_numpy(indices),
            "observed_scores": torch.from_numpy(scores),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.index, self.closed = state["round"], list(state["history"])
        self.latest = dict(state["latest"])
        self.was_weighed = self.was_denoised = True
        if noise := state.get("noise"):
            self.noise = Noise(**noise["current"])
            self.next_noise = noise["next"] and Noise(**noise["next"])
            self.rounds = [Round(*round) for round in noise["rounds"]]
            self.was_estimated = True
        self._reset_round()
        if state["facts"] is None:
            return
        scores = state["scores"].cpu().numpy()
        if state["scores_are_fixed"]:
            self.use_scores(scores)
        else:
            self.selector.remember(np.arange(len(scores)), scores)
        self._deal()
        self.facts = dict(state["facts"])
        self.observations.restore(
            state["observed_indices"].cpu().numpy(), state["observed_scores"].cpu().numpy()
        )
        self.drawn = state["batches"]
        self.first_batch = self.drawn % self.batches(self.round)
        self.observed = self.first_batch * self.layout.batch_size

    def _noise_state(self) -> dict[str, Any]:
        if not self.was_estimated:
            return {}
        following = self.next_noise and asdict(self.next_noise)
        rounds = [list(astuple(round)) for round in self.rounds]
        return {"noise": {"current": asdict(self.noise), "next": following, "rounds": rounds}}

    def _check_loop(self) -> None:
        """A loop that leaves out its part of these options would train on, wrongly."""
        if self.options.order == "weighted" and not self.was_weighed:
            raise InputError(
                "`order=weighted` draws hard samples more often, and the loss must undo that. "
                "Multiply each sample's loss by `sampler.weights(indices)`."
            )
        if self.options.denoise and not self.was_denoised:
            raise InputError(
                "`denoise` needs the noise in the loss. Give surefoot.integrations.Loss "
                "`noise=sampler.noise`, or the Sampler `denoise=False`."
            )
        if self.options.fits_noise and not self.was_estimated and self.round.progress >= 0.25:
            warn(
                "`denoise` and `pacing=trusted` have no estimate of the label noise yet. Call "
                "`sampler.estimate_noise(labels, logits)` on validation data after a round."
            )

    def _seconds(self) -> float:
        return float(self.facts.get("seconds", 0) + time.time() - self._began)

    def _deal(self) -> Integers:
        self._pool = self.selector.pool(self.round)
        self.weights = self.selector.weights(self.round)
        self.share = self.layout.share(self._pool[: self.selector.schedule.trained(self.round)])
        return self._pool

    def _take_scores(self, skips: bool) -> None:
        if self.drawn or process_group():
            self.observations.merge(self.layout)
        indices, scores = self.observations.arrays()
        if self.drawn and not len(indices):
            raise InputError(
                f"Round {self.index} reported no scores, so the next pool could not follow "
                f"`score={self.options.score}`. Call `sampler.observe(indices, logits)` for every "
                "training batch."
            )
        _warn_if_void(scores, f"of round {self.index}")
        if skips and not len(indices):
            warn(
                "Rounds were skipped, so the Sampler lacks their scores. To resume a run, call "
                "`sampler.load_state_dict` first."
            )
        self.selector.remember(indices, scores)

    def _score_everyone(self, predict: Predict) -> tuple[Integers, Floats]:
        """Ranks share the work evenly, since a wrapped model may expect them all to call it."""
        layout = self.layout
        whole = Layout(layout.batch_size, 1, False, layout.rank, layout.ranks)
        own = torch.from_numpy(whole.share(np.arange(len(self.labels))).copy())
        seen = Observations(self.labels, self.options, self.noise)
        with torch.no_grad():
            for indices in own.split(layout.batch_size):
                seen.add(indices, predict(indices))
        seen.merge(layout)
        everyone, scores = seen.arrays()
        _warn_if_void(scores, "from `predict` or `teacher`")
        return everyone, scores


def _warn_if_void(scores: Floats, source: str) -> None:
    if len(scores) and np.isnan(scores).all():
        warn(
            f"No logits {source} were finite, so they cannot rank the samples. The model has "
            "probably diverged; lower its learning rate."
        )
