"""From a recipe and given options to the options that take effect."""

import functools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.errors import InputError, suggest
from surefoot.extras import has_extra
from surefoot.learners.options import CONVOLUTIONAL, LearnerOptions, ModelOptions, is_network
from surefoot.options.declaring import BUDGETS, DATA, MACHINE, MODEL, PARAM, is_plain_value
from surefoot.options.plugins import Plugin, is_reference, parameters
from surefoot.paths import user_path
from surefoot.recipe.options import Options, declared_default, under
from surefoot.selection.asking import parameters_of
from surefoot.selection.options import TeacherOptions
from surefoot.selection.pacing import pacing_settings
from surefoot.selection.policies import POLICIES

if TYPE_CHECKING:
    from surefoot.data.corpus import Corpus

DEFAULT_RECIPE, NO_ENCODER = "auto", "none"
# A run's recipe.toml is a recipe file with these tables added.
RECORD_TABLES = ("run", "machine")
OF_BLEND, _NO_NETWORK = "with a blend", "without a network"
"""Tables among the data's defaults that apply only to those models."""
_OF_NETWORKS = {*LearnerOptions.model_fields, *TeacherOptions.model_fields} - {
    *ModelOptions.model_fields,
    "seed",
} | {"finetune"}
_MOST_CLASSES_OF_A_TEXT_BLEND = 500
"""Its linear fit on terms takes over 2 MB a class, while `bag` has a low rank."""
_OF_FOLDS = ("cscore_folds", "cscore_repeats")
_INSTEAD = {"cscore_model": "model"} | dict.fromkeys(
    ("rounds", "total_cost", "cscore_epochs"), "epochs"
)
_NOT_FOR_SCORES = ("test", "folds", "max_rows", "finetune_epochs", "mirror_average", *_INSTEAD)
_OF_RANKING = ("score", "order", "teacher", "record_scores")
_OF_OWN_POLICY = {"score": "loss", "pacing": "constant"}

SCORE_OPTIONS = [
    *(name for name in under(DATA, MODEL) if name not in _NOT_FOR_SCORES),
    *_OF_FOLDS,
    *under(MACHINE),
]
REVIEW_OPTIONS = [
    *(name for name in under(DATA) if name not in ("test", "checked", "folds", "max_rows")),
    *("model", "encoder", "seed"),
    *under(MACHINE),
]


@functools.cache
def builtin() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(resources.files(__package__).joinpath("builtin.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Request:
    """What the user asked for. The rest depends on the kind of data, and `resolve` fills it in."""

    recipe: str
    inherited: Mapping[str, Any]
    from_file: Mapping[str, Any]
    given: Mapping[str, Any]
    by_network: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the built-in recipe adds to the data's defaults, by the kind of network."""
    prefers_blend: bool = False
    """Whether the data's blend is the model, unless an option asks for a network."""
    default_encoder: str | None = None
    """The one that was found best for this data, or NO_ENCODER if none could be fetched."""

    @property
    def stated(self) -> dict[str, Any]:
        """What the user wrote, in a recipe file or directly."""
        return layered(self.from_file, self.given)

    def resolve(self, defaults: Mapping[str, Any] | None = None) -> Options:
        """Drop inherited options that are idle; refuse given ones."""
        own = _pacings_defaults(self.stated.get("pacing"))
        base = layered(self._fitting(defaults or {}), self.inherited, own, self.from_file)
        if isinstance(layered(base, self.given).get("order"), Plugin):
            base = _OF_OWN_POLICY | base
        options, idle = _settle(layered(base, self.given))
        # A file's option counts as inherited only if it is a given option that makes it idle.
        idle_in_file = _settle(base)[1]
        demanded = {n: v for n, v in self.from_file.items() if n in idle_in_file} | {**self.given}
        refused = [
            f"`{name}` has no effect {idle[name]}"
            for name, value in demanded.items()
            if name in idle
            and not (Options.doc(name).is_switch and value == declared_default(name))
        ]
        whole = _pool_is_everything(Options.model_construct(**layered(base, self.given)))
        if defaults and whole and "pacing" in self.stated and whole not in self.stated:
            refused.append(f"`pacing` has no effect with the recipe's `{whole}=1`. Lower that too.")
        selects = self.inherited.get("order", "none") != "none" and not self.by_network
        if selects and not options.is_network:
            refused.append(
                f"The recipe {self.recipe} chooses each round's samples, and "
                f"`model={options.model}` is not trained in rounds. Drop `recipe`, or choose a "
                "network as `model`."
            )
        if refused:
            raise InputError("\n".join(refused))
        _check_warmup(options)
        _check_scores(options)
        return options

    def is_blend_without(self, names: Sequence[str], defaults: Mapping[str, Any]) -> bool:
        """Whether the data's default blend would be the model, were these options not given."""
        others = {name: value for name, value in self.given.items() if name not in names}
        return replace(self, given=others)._with_learner(defaults).get("model") == "blend"

    def _with_learner(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The data's defaults with the blend's, where that is the model, and with cross-fitting."""
        defaults, asked = dict(defaults), layered(self.inherited, self.stated)
        of_blend, without_network = defaults.pop(OF_BLEND, {}), defaults.pop(_NO_NETWORK, {})
        own = builtin()["recipes"][DEFAULT_RECIPE]
        named = {*self.stated} | {n for n in asked if self.by_network and asked[n] != own.get(n)}
        # A card is for a network, unless there is an encoder to put on it.
        wants_card = "cuda" in asked.get("device", "") and "encoder" not in named
        wants_network = named & _OF_NETWORKS or wants_card
        is_default = self.prefers_blend and not wants_network
        if asked.get("model", is_default and of_blend.get("model")) == "blend":
            defaults |= of_blend
        if self.default_encoder == NO_ENCODER:
            defaults.pop("encoder", None)
        elif self.default_encoder in builtin()["rivals"].get(defaults.get("encoder", ""), ()):
            defaults["encoder"] = self.default_encoder
        keeps_apart = named & {"val", "val_fraction", "train_size", "finetune_epochs"} or (
            asked.get("label_noise") and not asked.get("noisy_validation")
        )
        if not (is_network((defaults | asked).get("model")) or keeps_apart):
            defaults |= without_network
        return defaults

    def _fitting(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The data's defaults, made to suit the model and the optimizer that were chosen."""
        defaults = self._with_learner(defaults)
        if "model" in defaults:
            defaults = {"augment": "none", **defaults}
        chosen = layered(defaults, self.inherited, self.stated)
        rates = builtin()["optimizers"]
        if defaults and Options.model_construct(**chosen).pretrained:
            use = "finetuned" if chosen.get("finetune") else "frozen"
            defaults = {**defaults, **builtin()["circumstances"][use]}
            rates = builtin()["finetuning-optimizers"] if use == "finetuned" else rates
        is_convolutional = defaults and chosen.get("model") in CONVOLUTIONAL
        added = self.by_network.get("convolutional" if is_convolutional else "other", {})
        if is_convolutional and not any(map(chosen.get, _OF_RANKING)):
            added = {**added, **self.by_network.get("convolutional-pair", {})}
        optimizer = layered(defaults, added, self.inherited, self.stated).get("optimizer")
        if optimizer is None or optimizer == defaults.get("optimizer"):
            return {**defaults, **added}
        return {**defaults, **added, **rates[optimizer]}


def request(recipe: str | Path | None, given: Mapping[str, Any]) -> Request:
    """Check all that can be checked without the data."""
    recipe = recipe_for(given.get("order"), DEFAULT_RECIPE) if recipe is None else recipe
    if not isinstance(recipe, str | Path):
        raise InputError(
            f"`recipe` takes a name or a TOML file, not a {type(recipe).__name__}. Give options "
            "as keywords, or a run's recipe.toml."
        )
    if isinstance(recipe, str) and recipe in builtin()["recipes"]:
        name, parent, from_file = recipe, recipe, dict[str, Any]()
    else:
        path = user_path(recipe)
        parent, from_file = _read_recipe_file(path)
        name = path.resolve().parent.name if path.stem == "recipe" else path.stem
    added = builtin()["by-network"].get(parent, {})
    asked = Request(
        name,
        _builtin_recipe(parent),
        from_file,
        Options.parse(given),
        added,
        parent == DEFAULT_RECIPE,
    )
    asked.resolve()
    return asked


def recipe_for(order: Any, otherwise: str) -> str:
    """Where none is named. A published method is its own recipe; a user's is not mixed in."""
    if isinstance(order, str) and order in POLICIES:
        return order if order in builtin()["recipes"] else otherwise
    return otherwise if order is None else "standard"


def orders_of(recipe: str) -> set[str]:
    """Those that a built-in recipe names itself, for one network or another."""
    tables = [builtin()["recipes"][recipe], *builtin()["by-network"].get(recipe, {}).values()]
    return {table["order"] for table in tables if "order" in table}


def defaults_for(corpus: "Corpus") -> dict[str, Any]:
    """The options that suit this data."""
    defaults = dict(builtin()["kinds"][corpus.kind])
    if corpus.kind == "images":
        # Grey images are often writing or scans, whose mirror image is something else.
        in_colour = corpus.train.inputs.shape[-1] == 3
        flips = in_colour if corpus.mirrors is None else corpus.mirrors
        defaults["augment"] = "crop-flip" if flips else "crop"
    if corpus.are_photos and has_extra("transformers"):
        defaults |= builtin()["circumstances"]["photos"]
    is_own = corpus.train.cells is not None or corpus.train.files is not None
    if is_own and len(corpus.train.labels) < 2000:
        defaults |= builtin()["circumstances"]["few-samples"]
    of_blend = defaults[OF_BLEND] = dict[str, Any]()
    is_too_wide = corpus.kind == "text" and len(corpus.classes) > _MOST_CLASSES_OF_A_TEXT_BLEND
    if (corpus.kind != "images" or "encoder" in defaults) and not is_too_wide:
        of_blend |= builtin()["circumstances"]["blend"]
    if corpus.kind == "text" and has_extra("transformers"):
        from surefoot.features.terms import is_english

        rows = np.arange(0, len(corpus.train.ids), 1 + len(corpus.train.ids) // 300)
        texts = corpus.train.raw.take(rows).texts(corpus.columns.texts)
        of_blend |= builtin()["circumstances"][
            "english" if is_english(texts) else "other-languages"
        ]
    defaults[_NO_NETWORK] = {} if corpus.val else builtin()["circumstances"]["no-network"]
    return defaults


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Mend it there.") from error


def _builtin_recipe(name: str) -> dict[str, Any]:
    values = dict(builtin()["recipes"][name])
    parent = values.pop("recipe", None)
    return layered(_builtin_recipe(parent) if parent else {}, Options.parse(values))


def _read_recipe_file(path: Path) -> tuple[str, dict[str, Any]]:
    names = builtin()["recipes"]
    if not path.is_file():
        fix = "Correct the path." if path.suffix else suggest(path, names)
        if (inside := path / "recipe.toml").is_file():
            fix = f"Give {inside}."
        elif is_reference(str(path)):
            fix = "A policy goes in as `order`."
        raise InputError(f"`recipe`: {str(path)!r} is neither a built-in recipe nor a file. {fix}")
    values = {k: v for k, v in read_toml(path).items() if k not in RECORD_TABLES}
    parent = values.pop("recipe", "standard")
    if not isinstance(parent, str) or parent not in names:
        raise InputError(f"In {path}: {parent!r} is no built-in recipe. {suggest(parent, names)}")
    return parent, Options.parse(values, base=path.parent, where=f"In {path}: ")


def _pacings_defaults(pacing: str | Plugin | None) -> dict[str, Any]:
    """The settings for which a user's function has values of its own, as a partial does."""
    if not isinstance(pacing, Plugin):
        return {}
    settings = [parameters(pacing.function)[name] for name in pacing_settings(pacing)]
    values = {s.name: s.default for s in settings if isinstance(s.default, Real)}
    return Options.parse(values, where=f"In the defaults of the pacing {pacing.name}: ")


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and one kind of budget displaces the other."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() & BUDGETS:
            merged = {n: v for n, v in merged.items() if n not in BUDGETS}
        merged.update(layer)
    return merged


def settled(values: Mapping[str, Any]) -> Options:
    """The options that take effect, of values that were resolved before."""
    return _settle(dict(values))[0]


def _settle(values: dict[str, Any]) -> tuple[Options, dict[str, str]]:
    """The options that take effect, and why each of the others does not."""
    if values.get("record_scores") or values.get("teacher"):
        values = {"score": "entropy", **values}
    declared = parameters_of(Options.model_construct(**values).policy)
    values = {PARAM + name: v for name, v in declared.items() if is_plain_value(v)} | values
    options = Options.model_construct(**values)
    whole = _pool_is_everything(options)
    if whole:
        options = options.model_copy(update={"order": "none"})
    if not options.is_network:  # so that the options which only serve selection are idle too
        options = options.model_copy(update={"order": "none"})
    idle = options.idle
    active = {name: value for name, value in options if name not in idle and value is not None}
    if whole:
        reason = f"with `{whole}=1`, which trains on all data. Drop it, or lower `{whole}`."
        selective = Options.model_construct(**values).idle
        idle = {n: selective.get(n, reason) for n in idle if n not in (whole, "pacing")}
        idle["order"] = reason
        active = settled(active).active
    return Options.model_construct(**active), idle


def _pool_is_everything(options: Options) -> str | None:
    """The option, if any, whose value of 1 turns the selection into standard training."""
    is_own = options.has_own_policy or isinstance(options.pacing, Plugin)
    if options.order == "none" or options.sizes_are_open or is_own:
        return None
    name = pacing_settings(options.pacing)[-1]
    return name if getattr(options, name) == 1 else None


def _check_warmup(options: Options) -> None:
    if options.warmup < (least := options.policy.least_warmup):
        name = options.policy.__name__
        raise InputError(f"{name} must first see {least} rounds. Give `warmup={least}` or more.")
    kind = next((name for name in BUDGETS if getattr(options, name)), "epochs")
    budget = getattr(options, kind)
    if budget is not None and options.warmup >= budget:
        raise InputError(
            f"`warmup={options.warmup}` fills the whole run of `{kind}={budget:g}`, so no samples "
            f"would ever be selected. Lower `warmup`, or raise `{kind}`."
        )


def _check_scores(options: Options) -> None:
    """Refuse scores that the policy cannot work with."""
    is_a_loss = options.score == "loss" or isinstance(options.score, Plugin)
    if options.chooses_by_step and not is_a_loss:
        raise InputError(
            f"`order={options.order}` subtracts a loss from the score, and "
            f"`score={options.score}` is none. Use `score=loss`."
        )
    if options.needs_reference and options.ranks_by_score and not options.scores_with_model:
        raise InputError(
            "A policy with a reference loss takes its scores from the model in training. Use "
            "`score=loss`."
        )
    if options.chooses_by_step and options.refresh != "fresh":
        raise InputError(
            f"`order={options.order}` scores its candidates just before each step. Use "
            "`refresh=fresh`."
        )


def score_request(options: Mapping[str, Any]) -> Request:
    """Standard training of the default model. Check all that can be checked without the data."""
    if "recipe" in options:
        raise InputError("`recipe` has no effect on scoring, which trains on all data. Drop it.")
    given = Options.parse(options)
    refused = [
        f"`{name}` has no effect on scoring. "
        + (f"Use `{_INSTEAD[name]}`." if name in _INSTEAD else "Drop it.")
        for name in given
        if name not in SCORE_OPTIONS
    ]
    if "val_fraction" in given and not (given.get("label_noise") or given.get("train_size")):
        refused.append(
            "`val_fraction` has no effect on scoring, which treats training and validation "
            "samples alike. Drop it."
        )
    if refused:
        raise InputError("\n".join(refused))
    return judging_request({n: value for n, value in options.items() if n not in _OF_FOLDS})


def judging_request(options: Mapping[str, Any]) -> Request:
    """The model that `train` takes by default, trained on all samples alike."""
    return replace(request("standard", options), prefers_blend=True)


def fold_options(resolved: Options, options: Mapping[str, Any]) -> Options:
    """The resolved options, with the budget of each fold."""
    epochs = resolved.epochs
    if epochs and options.get("epochs") is None and resolved.augment == "none":
        # Without augmentation, the second half of a run goes into learning wrong labels by heart.
        epochs /= 2
    of_folds = Options.parse({name: options[name] for name in _OF_FOLDS if name in options})
    return resolved.model_copy(update={**of_folds, "cscore_epochs": epochs})
