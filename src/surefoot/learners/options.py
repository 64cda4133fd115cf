"""The options that choose a learner, and those of the network and of cross-prediction."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from surefoot.options.declaring import (
    CALIBRATION,
    MACHINE,
    MODEL,
    PRETRAINED,
    SELECTION,
    Accepts,
    Doc,
    IdleRule,
    OptionGroup,
    Seeded,
)
from surefoot.options.plugins import Estimator, Plugin
from surefoot.selection.options import SelectionOptions
from surefoot.selection.scores import HELD_OUT

CONVOLUTIONAL = ("small", "resnet18", "resnet34", "resnet50")
NETWORKS = (*CONVOLUTIONAL, "mlp", "bag")
LEARNERS = {"linear": "linear.Linear", "boosting": "boosting.Boosting", "blend": "blend.Blend"}
"""The learners that are no network, each with its class in this package. It is imported on use."""
MODELS = (*NETWORKS, *LEARNERS)
_OF_FLIPS = ("alternate_flips", "mirror_average")


def is_network(model: object) -> bool:
    return model not in LEARNERS and not isinstance(model, Estimator)


class ModelOptions(OptionGroup):
    model: Annotated[
        str | Plugin,
        Accepts(MODELS, function=True, pretrained=True, estimator=True),
        Doc(
            MODEL,
            "What to train. Default: blend, or a network for small images, recipes and epochs.",
        ),
    ] = "small"
    encoder: Annotated[
        str | None,
        Accepts(("none",), pretrained=True),
        Doc(
            MODEL, "Pretrained features for a model that is no network. Default: by data and model."
        ),
    ] = None
    finetune: Annotated[
        bool,
        Doc(
            MODEL,
            "Train a pretrained model's own weights, not just a head on its features.",
            is_switch=True,
        ),
    ] = False
    finetune_epochs: Annotated[
        float | None,
        Field(gt=0, le=100),
        Doc(MODEL, "For a blend on text: also fine-tune the encoder so long, as a further member."),
    ] = None
    int8: Annotated[
        bool,
        Doc(
            MODEL,
            "Compute a frozen pretrained model's features in 8 bits: faster on an x86 CPU.",
            is_switch=True,
        ),
    ] = False
    label_smoothing: Annotated[
        float,
        Field(ge=0, lt=1),
        Doc(CALIBRATION, "The share of each target that is spread over all classes."),
    ] = 0.0
    device: Annotated[
        str,
        Accepts(("auto", "cpu", "cuda"), pattern=r"cuda:\d+"),
        Doc(MACHINE, "Where to train; cuda:1 names a card.", in_key=False),
    ] = "auto"
    threads: Annotated[
        int | None,
        Field(ge=1, le=1024),
        Doc(MACHINE, "CPU threads. Default: torch's choice.", in_key=False),
    ] = None

    @property
    def is_network(self) -> bool:
        return is_network(self.model)

    @property
    def names_pretrained(self) -> str:
        """The option that would name a pretrained model."""
        return "model" if self.is_network else "encoder"

    @property
    def pretrained(self) -> str | None:
        """The pretrained model's name on the hub, or its folder."""
        name = str(getattr(self, self.names_pretrained))
        return name.removeprefix(PRETRAINED) if name.startswith(PRETRAINED) else None

    def idle_rules(self) -> Iterator[IdleRule]:
        if "model" not in self.model_fields_set:  # the data has yet to choose it
            return
        if self.model != "blend":
            yield ("finetune_epochs",), "on a model that is no blend. Drop it."
        elif self.finetune_epochs:
            yield ("folds", "int8"), "with `finetune_epochs`, which trains once in floats. Drop it."
        if not self.is_network:
            others = ModelOptions.model_fields.keys() | Seeded.model_fields.keys()
            yield (
                ("finetune", *(NetworkOptions.model_fields.keys() - others)),
                f"with `model={self.model}`, which is no network and is not trained in rounds. "
                "Drop it, or choose a network as `model`.",
            )
            return
        yield ("relabel",), "on a network. Drop it, or use `denoise`."
        yield ("folds",), "on a network, which needs validation to pick its round. Drop it."
        yield ("encoder",), "on a network. Use `model=linear`, or give it as `model=hf:NAME`."
        if self.pretrained is None:
            yield (
                ("finetune",),
                "on a model that is not pretrained. Drop it, or use `model=hf:NAME`.",
            )


class NetworkOptions(SelectionOptions, ModelOptions):
    optimizer: Annotated[
        str,
        Accepts(("sgd", "adamw", "muon")),
        Doc(MODEL, "The optimizer. muon trains the hidden layers, and leaves the rest to Adam."),
    ] = "sgd"
    lr: Annotated[float, Field(gt=0), Doc(MODEL, "The first learning rate.")] = 0.1
    lr_decay: Annotated[
        str, Accepts(("cosine", "linear")), Doc(MODEL, "How the learning rate falls to 0.")
    ] = "cosine"
    momentum: Annotated[float, Field(ge=0, lt=1), Doc(MODEL, "SGD's or Muon's momentum.")] = 0.9
    weight_decay: Annotated[float, Field(ge=0), Doc(MODEL, "Weight decay.")] = 5e-4
    augment: Annotated[
        str,
        Accepts(("none", "crop", "flip", "crop-flip")),
        Doc(
            MODEL,
            "Random changes to images. Default: crop, and flip where a mirror is harmless.",
            is_switch=True,
        ),
    ] = "none"
    shift: Annotated[
        float,
        Field(gt=0, le=0.5),
        Doc(MODEL, "How far a crop may move, as a share of the side; one pixel at least."),
    ] = 0.125
    alternate_flips: Annotated[
        bool,
        Doc(MODEL, "Mirror an image at every other sight of it, not at random.", is_switch=True),
    ] = False
    mirror_average: Annotated[
        bool,
        Doc(MODEL, "Predict the mean logits of an image and its mirror image.", is_switch=True),
    ] = False
    weight_average: Annotated[
        float,
        Field(ge=0, lt=1),
        Doc(MODEL, "Keep a moving average of the weights, with this decay a step, such as 0.99."),
    ] = 0.0
    mixup: Annotated[
        float,
        Field(ge=0),
        Doc(CALIBRATION, "Mix pairs of samples by a weight from Beta(α, α).", is_switch=True),
    ] = 0.0
    focal: Annotated[float, Field(ge=0), Doc(CALIBRATION, "The focal loss's exponent γ.")] = 0.0
    checkpoint: Annotated[
        str,
        Accepts(("best", "likeliest", "last")),
        Doc(CALIBRATION, "The round to keep, by validation accuracy, noise-aware NLL, or neither."),
    ] = "best"
    eval_every: Annotated[
        int, Field(ge=1), Doc(CALIBRATION, "Evaluate after every so many rounds, and the last.")
    ] = 1
    precision: Annotated[
        str,
        Accepts(("auto", "fp32", "bf16")),
        Doc(
            MACHINE,
            "auto takes bf16 on a GPU that has it, with AMX and on Zen 4 and 5.",
            in_key=False,
        ),
    ] = "auto"
    compile: Annotated[
        bool, Doc(MACHINE, "Compile the network. Repays long runs only.", in_key=False)
    ] = False

    def idle_rules(self) -> Iterator[IdleRule]:
        if self.optimizer == "adamw":
            yield ("momentum",), "with `optimizer=adamw`. Drop it, or use `optimizer=sgd`."
        if self.pretrained is not None and not self.finetune:
            yield (
                ("augment", "shift", *_OF_FLIPS),
                "on a frozen pretrained model, whose features are cached. Drop it, or use "
                "`finetune`.",
            )
        if "augment" in self.model_fields_set and "crop" not in self.augment:
            yield ("shift",), "without random crops. Drop it, or use `augment=crop` on images."
        if "augment" in self.model_fields_set and "flip" not in self.augment:
            yield _OF_FLIPS, "without flips. Drop it, or use `augment=crop-flip` on images."
        if self.batch_size == 1:
            yield ("mixup",), "with `batch_size=1`, which leaves no pair to mix. Drop one of them."


class LearnerOptions(NetworkOptions):
    """Those of every learner, and of the folds that give c-scores."""

    cscore_folds: Annotated[int, Field(ge=2), Doc(SELECTION, "Folds for the c-scores.")] = 4
    cscore_repeats: Annotated[
        int, Field(ge=1), Doc(SELECTION, "How often the folds are redrawn.")
    ] = 1
    cscore_epochs: Annotated[
        float | None,
        Field(gt=0, le=1e6),
        Doc(SELECTION, "Each fold's budget. Default: a quarter of the run's, 2 at least."),
    ] = None
    cscore_model: Annotated[
        str | Plugin | None,
        Accepts(MODELS, function=True, estimator=True),
        Doc(SELECTION, "Each fold's model. Default: the run's."),
    ] = None

    def idle_rules(self) -> Iterator[IdleRule]:
        own = ("cscore_folds", "cscore_repeats", "cscore_epochs", "cscore_model")
        if not (self.ranks_by_score or self.needs_reference):
            yield own, self._reads_no_score
        if not self.needs_cscores:
            yield own, "unless c-scores are computed. Drop it, or use `score=cscore`."
        if not is_network(self.cscore_model):
            yield ("cscore_epochs",), f"with `cscore_model={self.cscore_model}`. Drop it."

    @property
    def needs_cscores(self) -> bool:
        """They are also the reference loss, unless a teacher gives that."""
        if self.needs_reference:
            return getattr(self, "teacher", None) is None
        return self.ranks_by_score and self.score in HELD_OUT

    @property
    def fold_epochs(self) -> float:
        if self.total_cost and not self.cscore_epochs:  # all folds together get a quarter of it
            return self.total_cost / 4 / (self.cscore_folds - 1) / self.cscore_repeats
        return self.cscore_epochs or max(2, (self.epochs or self.rounds or 0) / 4)

    def of_folds(self) -> "LearnerOptions":
        """The run's model and optimizer, with no selection and plain cross-entropy."""
        values: dict[str, Any] = {
            name: value
            for name, value in self.active.items()
            if name in LearnerOptions.model_fields and self.doc(name).heading in (MODEL, MACHINE)
        }
        values |= {
            "model": self.cscore_model or self.model,
            "epochs": self.fold_epochs,
            "rounds": None,
        }
        for name in ("total_cost", "mirror_average"):
            values.pop(name, None)
        return LearnerOptions.model_construct(**values)
