"""The protocols of a learner, and of the model that it gives."""

import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Corpus
from surefoot.data.encoder import Encoder
from surefoot.data.samples import Samples, Split
from surefoot.features.encoding import Wanted
from surefoot.files.array_cache import gather
from surefoot.learners.options import LEARNERS, LearnerOptions
from surefoot.options.plugins import Estimator
from surefoot.progress import Progress
from surefoot.selection.policy import Round
from surefoot.selection.scores import ScoreTable
from surefoot.selection.selector import describe_pool, history_entry
from surefoot.workers import Workers

_VALUES_FOR_STATISTICS = 1 << 22


class Model(Protocol):
    """Maps encoded samples to logits."""

    @property
    def sample_shape(self) -> tuple[int, ...]: ...

    @property
    def block(self) -> int:
        """How many samples `logits` likes to get at once."""

    def logits(self, inputs: Array) -> Floats: ...

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Arrays and plain JSON, from which its learner's `load` makes it again."""

    def statistics(self) -> tuple[Floats, Floats]:
        """The training inputs' mean and spread, along their last axis."""

    def in_torch(self) -> Callable[[Any], Any]:
        """`logits` as torch operations, which are traced for the export to ONNX."""


@dataclass(frozen=True)
class Context:
    """What a learner may use beside its training samples. A fold has only the progress bar."""

    progress: Progress = field(default_factory=Progress)
    title: str = "Training"
    validation: Samples | None = None
    test: Samples | None = None
    """For the history alone."""
    scores: ScoreTable | None = None
    """Difficulties that were known beforehand."""
    checkpoint: Path | None = None
    """A file in which to keep unfinished work, and from which to resume it."""
    after_round: Callable[[list[dict[str, Any]], Floats], None] | None = None
    """Takes the history so far, and the scores that chose the round's pool."""
    chosen: Mapping[str, Any] = field(default_factory=dict)
    """An earlier fit's `chosen`, to be taken as it is."""
    splits: list[Split] = field(default_factory=list)
    """Those that validate a cross-fitted run."""
    workers: Workers | None = None
    """Where to train folds."""

    def for_step(self, title: str, chosen: Mapping[str, Any] | None = None) -> "Context":
        """For other fits than the one that this describes."""
        return Context(self.progress, title, chosen=chosen or {}, workers=self.workers)


@dataclass(frozen=True)
class Fit:
    model: Model
    history: list[dict[str, Any]]
    kept_round: int = 0
    chosen: dict[str, Any] = field(default_factory=dict)
    """What the learner chose by itself, such as a penalty."""
    held_out: list[Floats] | None = None
    """Logits for the held samples of the context's splits, if the fit made them anyway."""
    skipped: list[Array] | None = None
    """Beside those: which of the samples the model `skips`."""


@dataclass(frozen=True)
class Forecast:
    """What a fit will take. None is not known beforehand."""

    rounds: int = 1
    steps: int | None = None
    pools: list[int] | None = None
    epoch_equivalents: float | None = None
    is_open: bool = False
    """Whether the rounds and pools will change if training finds label noise."""


@dataclass(frozen=True)
class Stored:
    """A model as its file holds it, with what the user who loads it has said."""

    path: Path
    arrays: Mapping[str, Array]
    about: Mapping[str, Any]
    encoder: Encoder
    given: Any = None
    """The user's own model function."""
    device: str = "cpu"


class Learner:
    """Fits samples to their targets. A subclass needs `fit`, `load`, and a line in `LEARNERS`."""

    trains_in_rounds = False
    is_thread_safe = False
    how_to_improve = "Try another `model`."

    def __init__(self, options: LearnerOptions) -> None:
        self.options = options

    def fit(self, train: Samples, context: Context) -> Fit:
        raise NotImplementedError

    @classmethod
    def load(cls, stored: Stored) -> Model:
        raise NotImplementedError

    def tune(self, train: Samples, context: Context) -> dict[str, Any]:
        """The settings that `fit` would choose, so that folds need not choose them again."""
        return {}

    def is_quick(self, corpus: Corpus) -> bool:
        """Whether it reads inputs on which a linear model can judge the labels."""
        return True

    def can_be_cross_fitted(self, corpus: Corpus) -> bool:
        """Whether it can be fitted again for each fold of the checks."""
        return self.is_quick(corpus)

    def judge(self, corpus: Corpus) -> "Learner":
        """The learner whose cross-predictions the label estimate starts from."""
        return type(self)(self.options.model_copy(update={"label_smoothing": 0.0}))

    def for_saving(self, encoder: Encoder, model: Model) -> tuple[Encoder, Model]:
        return encoder, model

    def wanted(self, kind: str) -> Wanted:
        """The inputs that it takes, for this kind of data."""
        return Wanted(self.options.pretrained, terms=kind == "text")

    def forecast(
        self, train: Samples, validation: Samples, scores: ScoreTable | None = None
    ) -> Forecast:
        """Also refuses options that cannot work on these samples."""
        return Forecast()

    def seconds_a_sample(self, train: Samples) -> float:
        """From a short timing: for each forecast epoch equivalent, or else for the whole fit."""
        some = train.take(np.arange(0, len(train), 1 + len(train) // 1000))
        history = self.fit(some, Context()).history
        return float(sum(entry["seconds"] for entry in history)) / len(some)

    @contextmanager
    def machine(self) -> Iterator[dict[str, Any]]:
        """Set up the threads and the device, and describe them."""
        from threadpoolctl import threadpool_info, threadpool_limits

        threads = self.options.threads
        about = {"device": "cpu", "hardware": platform.machine(), "precision": "fp32"}
        with ExitStack() as stack:
            in_use = threads or max((pool["num_threads"] for pool in threadpool_info()), default=1)
            found = about | {"threads": in_use, "compile": False, "torch": None}
            if self.options.pretrained:
                from surefoot.learners.network.machine import using_machine

                in_fp32 = self.options.model_copy(update={"precision": "fp32"})
                found = stack.enter_context(using_machine(in_fp32)).to_dict()
            stack.enter_context(threadpool_limits(threads))
            yield found


def learner_class(model: object) -> type[Learner]:
    """Any model that `LEARNERS` does not name is a network."""
    home = LEARNERS.get(str(model), "network.learner.NetworkLearner")
    if isinstance(model, Estimator):
        home = "estimator.EstimatorLearner"
    module, _, name = home.rpartition(".")
    found: type[Learner] = getattr(import_module(f"surefoot.learners.{module}"), name)
    return found


def learner_for(options: LearnerOptions) -> Learner:
    return learner_class(options.model)(options)


def skips(model: Model, inputs: Array) -> Array:
    """The samples whose pretrained features the model never reads, as in a cascade."""
    own = getattr(model, "skips", None)
    return np.asarray(own(inputs)) if own else np.zeros(len(inputs), bool)


def logits_of(model: Model, samples: Samples, *, mirrored: bool = False) -> Floats:
    starts = range(0, len(samples), model.block)
    blocks = (gather(samples.part.inputs, samples.rows[s : s + model.block]) for s in starts)
    return np.concatenate([model.logits(x[:, :, ::-1] if mirrored else x) for x in blocks])


def evenly_sampled(samples: Samples) -> Array:
    """The inputs of enough samples to give their statistics."""
    values = len(samples) * int(np.prod(samples.part.inputs.shape[1:]))
    return gather(samples.part.inputs, samples.rows[:: max(1, values // _VALUES_FOR_STATISTICS)])


def mean_and_spread(samples: Samples) -> tuple[Floats, Floats]:
    """Of each channel or feature, for standardizing it."""
    values = evenly_sampled(samples)
    values = values.reshape(-1, values.shape[-1])
    spread = samples.part.encoder.spread(values)
    return values.mean(axis=0, dtype=np.float64), np.where(spread > 0, spread, 1)


def one_round(train: Samples, steps: int, cost: float, began: float) -> list[dict[str, Any]]:
    """The history of a learner that has no rounds. `cost` counts its passes over the samples."""
    pool = describe_pool(np.arange(len(train)), None, train.labels, train.targets.classes)
    entry = history_entry([], Round(0, 0, 0.0, len(train), steps), steps, cost, pool=pool)
    return [entry | {"seconds": time.perf_counter() - began}]
