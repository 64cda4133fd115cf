"""The current round, pool and step count of a Sampler in someone else's loop."""

import time
from collections.abc import Mapping
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
import torch

from surefoot.arrays import Floats, Integers, as_array
from surefoot.calibration.noise import NoiseAware
from surefoot.errors import InputError, warn
from surefoot.integrations.observations import Observations
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import Predict, Settings
from surefoot.labels.noise import Noise
from surefoot.labels.targets import Targets
from surefoot.selection.schedule import Round, epoch_equivalents
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import Pool, Selector, history_entry

_POLICY = "policy/"


class RoundTracker:
    """Splits each pool into batches for this rank, and counts how many the loop has trained on."""

    def __init__(self, labels: Integers, settings: Settings, layout: Layout) -> None:
        self.labels = labels
        self.layout = layout
        self.options = settings.options.model_copy(update={"batch_size": layout.step_size})
        self.selector = Selector(Targets(labels, int(labels.max()) + 1), self.options)
        self.selector.schedule.check_selects()
        self.use_scores(settings.fixed_scores)
        self.was_estimated = self.was_weighed = self.was_denoised = False
        self.has_run_out = False
        """Whether a loop here has used the rounds up. Resuming a finished run is no mistake."""
        self.closed: list[dict[str, Any]] = []
        """The history of the rounds before this one."""
        self.latest: dict[str, dict[str, Any]] = {}
        """By split, all figures of its last evaluation."""
        self._reset_round(self.selector.noise)

    def _reset_round(self, noise: Noise) -> None:
        self.noise = noise
        """The estimate that this round goes by. The selector may hold a newer one."""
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
        self.selector.table = None if fixed is None else ScoreTable.fixed(fixed)

    @property
    def index(self) -> int:
        return self.selector.index

    @property
    def round(self) -> Round:
        return self.selector.round

    @property
    def rounds(self) -> list[Round]:
        return self.selector.rounds

    @property
    def is_open(self) -> bool:
        return self.share is not None

    def batches(self, round: Round) -> int:
        return self.layout.batches(self.selector.schedule.trained(round))

    def steps(self, round: Round) -> int:
        return self.layout.steps(self.selector.schedule.trained(round))

    @property
    def position(self) -> int:
        """How many of this round's batches are known to be trained on.

        A DataLoader fetches ahead of the loop, so fetched batches count only once all are fetched.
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
            indices, scores = self._score_everyone(predict)
            self.selector.observed[indices] = scores
            scored = len(self.labels)
        self.facts |= {"scored": scored, "pool": self._deal().description}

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
        """End this round if it began, and make another the next to open."""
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
        self.selector.move_to(index, trained=bool(self.drawn))
        self._reset_round(self.selector.noise)

    def history(self) -> list[dict[str, Any]]:
        """An entry for each round, as in history.jsonl. The current round's may be incomplete."""
        batches = self.drawn if self.trained is None else self.trained
        if not batches:
            return list(self.closed)
        layout, facts = self.layout, self.facts
        whole = layout.used(self.selector.schedule.trained(self.round))
        trained = min(whole, batches * layout.batch_size * layout.ranks)
        cost = epoch_equivalents(trained, facts["scored"], len(self.labels))
        entry = history_entry(self.closed, self.round, layout.steps(trained), cost, **facts)
        return [*self.closed, entry | {"seconds": self._seconds()}]

    def state_dict(self) -> dict[str, Any]:
        selector, (indices, scores) = self.selector, self.observations.arrays()
        state = {
            "round": self.index,
            "batches": self.position,
            "history": self.closed,
            "latest": self.latest,
            "facts": {**self.facts, "seconds": self._seconds()} if self.is_open else None,
            "scores": torch.tensor(selector.known.scores),
            "scores_are_fixed": self.fixed_scores is not None,
            "observed_indices": torch.from_numpy(indices),
            "observed_scores": torch.from_numpy(scores),
            **{
                _POLICY + name: torch.tensor(array) for name, array in selector.policy.state.items()
            },
        }
        if self.was_estimated:
            rounds = [list(astuple(round)) for round in self.rounds]
            state["noise"] = {
                "current": asdict(self.noise),
                "next": asdict(selector.noise),
                "rounds": rounds,
            }
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        selector, stored = self.selector, state.get("noise", {})
        arrays = {
            name: as_array(v, name) for name, v in state.items() if isinstance(v, torch.Tensor)
        }
        current = NoiseAware(**stored.get("current", {}))
        selector.resume(
            [Round(*round) for round in stored["rounds"]] if stored else self.rounds,
            state["round"],
            NoiseAware(**stored["next"]) if stored.get("next") else current,
            {n.removeprefix(_POLICY): a.copy() for n, a in arrays.items() if n.startswith(_POLICY)},
        )
        self.closed, self.latest = list(state["history"]), dict(state["latest"])
        self.was_estimated, self.was_weighed, self.was_denoised = bool(stored), True, True
        self._reset_round(current)
        if state["facts"] is None:
            return
        if state["scores_are_fixed"]:
            self.use_scores(arrays["scores"])
        else:
            selector.observed = arrays["scores"].astype(np.float64)
        self._deal()
        self.facts = dict(state["facts"])
        self.observations.restore(arrays["observed_indices"], arrays["observed_scores"])
        self.drawn = state["batches"]
        self.first_batch = self.drawn % self.batches(self.round)
        self.observed = self.first_batch * self.layout.batch_size

    def _check_loop(self) -> None:
        """Refuse a loop that ignores the weights or the noise: it would silently train wrongly."""
        if self.selector.policy.gives_weights and not self.was_weighed:
            raise InputError(
                f"`order={self.options.order}` draws hard samples more often, and the loss must "
                "undo that. Multiply each sample's loss by `sampler.weights(indices)`."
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

    def _deal(self) -> Pool:
        pool = self.selector.deal()
        self.weights, self.share = pool.targets.weights, self.layout.share(pool.order)
        return pool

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
        self.selector.observed[indices] = scores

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
