"""Every option, declared once. Flags, help, recipe files and the reference follow from here.

A field's default is its *neutral* value: it is left out of a run's key, so it must never change.
What a run gets when the user says nothing is in `builtin.toml`, which may change.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from surefoot.errors import InputError, suggest
from surefoot.recipe.plugins import Plugin
from surefoot.recipe.values import PRETRAINED, Accepts


@dataclass(frozen=True)
class Doc:
    group: str
    text: str


DATA, MODEL, SELECTION = "Data", "Model and budget", "Selection"
CALIBRATION, MACHINE = "Calibration", "Machine"

CONVOLUTIONAL = ("small", "resnet18", "resnet34", "resnet50")
MODELS = (*CONVOLUTIONAL, "mlp", "bag")
MODEL_SCORES = ("entropy", "loss", "margin", "error")
PACINGS = ("linear", "quad", "root", "step", "exp", "log", "constant", "trusted")
ORDERS = ("none", "easy-first", "hard-first", "random", "resample", "weighted")

DataSource: TypeAlias = Path | tuple[Any, Any]


class Options(BaseModel):
    """Resolved options. Those that take effect are in `model_fields_set`; the rest are neutral."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    val: Annotated[
        DataSource | None,
        Accepts(path=True, arrays=True),
        Doc(DATA, "Validation data, in place of a share of the training data."),
    ] = None
    test: Annotated[
        DataSource | None,
        Accepts(path=True, arrays=True),
        Doc(DATA, "Test data. It is reported on and never influences a choice."),
    ] = None
    label_column: Annotated[str | None, Doc(DATA, "The column that holds the labels.")] = None
    group_column: Annotated[
        str | None, Doc(DATA, "Samples that share a value in this column stay in one split.")
    ] = None
    label_file: Annotated[
        Path | None,
        Accepts(path=True),
        Doc(DATA, "A table of id and label that replaces training and validation labels."),
    ] = None
    val_fraction: Annotated[
        float, Field(gt=0, lt=1), Doc(DATA, "The share of the training data kept for validation.")
    ] = 0.1
    train_size: Annotated[
        int | None, Field(ge=2), Doc(DATA, "Train on a stratified sample of this many.")
    ] = None
    image_size: Annotated[
        int | None,
        Field(ge=4, le=4096),
        Doc(DATA, "Resize images to squares of this side. Default: what suits data and model."),
    ] = None
    imbalance: Annotated[
        float,
        Field(ge=1),
        Doc(DATA, "Thin the classes to a long tail: the last keeps one sample in so many."),
    ] = 1.0
    label_noise: Annotated[
        float,
        Field(ge=0, le=1),
        Doc(DATA, "The share of training labels to redraw uniformly from all classes."),
    ] = 0.0
    noisy_validation: Annotated[
        bool, Doc(DATA, "Add the label noise to the validation labels too.")
    ] = False

    model: Annotated[
        str | Plugin,
        Accepts(MODELS, function=True, pretrained=True),
        Doc(MODEL, "The network. hf:NAME is a pretrained one, which photos get by default."),
    ] = "small"
    finetune: Annotated[
        bool, Doc(MODEL, "Train a pretrained model's own weights, not just a head on its features.")
    ] = False
    epochs: Annotated[
        float | None,
        Field(gt=0, le=1e6),
        Doc(MODEL, "The budget, as the steps of this many passes over all training data."),
    ] = None
    rounds: Annotated[
        int | None,
        Field(ge=1, le=1_000_000),
        Doc(MODEL, "The budget, as this many pools, whatever they cost."),
    ] = None
    batch_size: Annotated[int, Field(ge=1), Doc(MODEL, "Samples a step.")] = 128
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
        Doc(MODEL, "Random changes to images. Default: crop, and flip where a mirror is harmless."),
    ] = "none"
    shift: Annotated[
        float,
        Field(gt=0, le=0.5),
        Doc(MODEL, "How far a crop may move, as a share of the side; one pixel at least."),
    ] = 0.125
    seed: Annotated[
        int, Field(ge=0, lt=2**32), Doc(MODEL, "Decides split, noise, weights and batches.")
    ] = 0

    score: Annotated[
        str | Path | Plugin,
        Accepts(("cscore", *MODEL_SCORES), function=True, path=True),
        Doc(SELECTION, "How a sample's difficulty is measured, or a file of difficulties."),
    ] = "cscore"
    order: Annotated[
        str,
        Accepts(ORDERS),
        Doc(SELECTION, "Which samples go first. weighted draws by score, and reweights the loss."),
    ] = "none"
    pacing: Annotated[
        str | Plugin,
        Accepts(PACINGS, function=True),
        Doc(SELECTION, "How the pool's size follows the budget; with trusted, the label noise."),
    ] = "linear"
    reach: Annotated[
        float,
        Field(gt=0),
        Doc(SELECTION, "The share of the budget after which all data is used; above 1, never."),
    ] = 0.8
    start: Annotated[
        float, Field(ge=0, le=1), Doc(SELECTION, "The share of the data in the first pool.")
    ] = 0.2
    keep: Annotated[
        float,
        Field(gt=0, le=1),
        Doc(SELECTION, "A constant pool's share of the data; a trusted one's, of right labels."),
    ] = 0.3
    warmup: Annotated[int, Field(ge=0), Doc(SELECTION, "Rounds on all data, at the start.")] = 0
    stratify: Annotated[bool, Doc(SELECTION, "Keep the classes' shares in every pool.")] = False
    refresh: Annotated[
        str,
        Accepts(("stale", "fresh")),
        Doc(SELECTION, "Score from the training pass (free), or from a pass before each round."),
    ] = "stale"
    teacher: Annotated[
        Path | None, Accepts(path=True), Doc(SELECTION, "A finished run that supplies the scores.")
    ] = None
    teacher_scores: Annotated[
        str,
        Accepts(("final", "recorded")),
        Doc(SELECTION, "Scores from the finished teacher, or those that it held round by round."),
    ] = "final"
    record_scores: Annotated[
        bool, Doc(SELECTION, "Keep each round's scores, so that this run can be a teacher.")
    ] = False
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
        Accepts(MODELS, function=True),
        Doc(SELECTION, "Each fold's network. Default: the run's."),
    ] = None

    label_smoothing: Annotated[
        float,
        Field(ge=0, lt=1),
        Doc(CALIBRATION, "The share of each target that is spread over all classes."),
    ] = 0.0
    mixup: Annotated[
        float, Field(ge=0), Doc(CALIBRATION, "Mix pairs of samples by a weight from Beta(α, α).")
    ] = 0.0
    focal: Annotated[float, Field(ge=0), Doc(CALIBRATION, "The focal loss's exponent γ.")] = 0.0
    denoise: Annotated[
        bool, Doc(CALIBRATION, "Estimate the label noise on validation; correct the loss for it.")
    ] = False
    checkpoint: Annotated[
        str,
        Accepts(("best", "likeliest", "last")),
        Doc(CALIBRATION, "The round to keep, by validation accuracy, noise-aware NLL, or neither."),
    ] = "best"
    recalibrate: Annotated[
        str,
        Accepts(("temperature", "vector", "platt", "isotonic", "noise-aware", "none")),
        Doc(CALIBRATION, "The recalibrator that is fitted on validation."),
    ] = "temperature"
    probabilities: Annotated[
        str,
        Accepts(("true-class", "given-label")),
        Doc(CALIBRATION, "What noise-aware probabilities describe, where labels are noisy."),
    ] = "true-class"
    eval_every: Annotated[
        int, Field(ge=1), Doc(CALIBRATION, "Evaluate after every so many rounds, and the last.")
    ] = 1

    device: Annotated[
        str,
        Accepts(("auto", "cpu", "cuda"), pattern=r"cuda:\d+"),
        Doc(MACHINE, "Where to train; cuda:1 names a card."),
    ] = "auto"
    precision: Annotated[
        str,
        Accepts(("auto", "fp32", "bf16")),
        Doc(MACHINE, "auto takes bf16 where the hardware has it."),
    ] = "auto"
    compile: Annotated[bool, Doc(MACHINE, "Compile the network. Repays long runs only.")] = False
    threads: Annotated[
        int | None, Field(ge=1, le=1024), Doc(MACHINE, "CPU threads. Default: torch's choice.")
    ] = None

    @property
    def active(self) -> dict[str, Any]:
        """The options that take effect, in the order of their declaration."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def pretrained(self) -> str | None:
        """The pretrained model's name on the hub, or its folder."""
        is_pretrained = isinstance(self.model, str) and self.model.startswith(PRETRAINED)
        return str(self.model).removeprefix(PRETRAINED) if is_pretrained else None

    @property
    def ranks_by_score(self) -> bool:
        return self.order in ("easy-first", "hard-first", "weighted")

    @property
    def paces_by_noise(self) -> bool:
        """Whether the pools' sizes are open until training has estimated the label noise."""
        return self.pacing == "trusted"

    @property
    def fits_noise(self) -> bool:
        """Whether training itself needs an estimate of the label noise."""
        return self.denoise or self.paces_by_noise

    @property
    def scores_with_model(self) -> bool:
        """Whether the score is a function of logits, be they this run's or a teacher's."""
        return self.score in MODEL_SCORES or isinstance(self.score, Plugin)


def doc(name: str) -> Doc:
    return next(part for part in Options.model_fields[name].metadata if isinstance(part, Doc))


def accepts(name: str) -> Accepts | None:
    return next((p for p in Options.model_fields[name].metadata if isinstance(p, Accepts)), None)


def neutral(name: str) -> Any:
    return Options.model_fields[name].default


def in_group(*groups: str) -> list[str]:
    return [name for name in Options.model_fields if doc(name).group in groups]


def plain(value: Any) -> Any:
    """An option's value as TOML and JSON can hold it."""
    if isinstance(value, Path | Plugin):
        return str(value)
    return "arrays" if isinstance(value, tuple) else value


def checked(values: Mapping[str, Any], base: Path = Path(), where: str = "") -> dict[str, Any]:
    """`values` converted to their types, with paths taken from `base`; or every mistake at once."""
    known = Options.model_fields
    values = {
        name: value
        for name, value in values.items()
        if not (value is None and name in known and neutral(name) is None)
    }
    mistakes = [
        f"`{name}` takes a number, not {value}."
        for name, value in values.items()
        if isinstance(value, bool) and name in known and is_numeric(name)
    ]
    try:
        options = Options.model_validate(values, context={"base": base})
    except ValidationError as error:
        mistakes += [_explain(mistake) for mistake in error.errors()]
    if values.keys() >= {"epochs", "rounds"}:
        mistakes.append("`epochs` and `rounds` are two kinds of budget. Give one of them.")
    if mistakes:
        raise InputError(where + "\n".join(mistakes))
    return options.active


def is_numeric(name: str) -> bool:
    return Options.model_fields[name].annotation in (int, float, int | None, float | None)


def _explain(mistake: ErrorDetails) -> str:
    name = str(mistake["loc"][0])
    if mistake["type"] == "extra_forbidden":
        fix = suggest(name, Options.model_fields)
        if fix.startswith("Choose"):
            fix = "For a list of them, run surefoot train --help."
        return f"There is no option {name!r}. {fix}"
    if mistake["type"] == "value_error":
        return f"`{name}`: {mistake['ctx']['error']}"
    demand = mistake["msg"].removeprefix("Input should be ").partition(",")[0]
    return f"`{name}` must be {demand}, not {mistake['input']}."
