"""Expands a study file's arms and grid into the arms to run, and groups them by question."""

import functools
import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surefoot.data.corpus import Corpus
from surefoot.errors import InputError, listing, suggest
from surefoot.options.declaring import BUDGETS, DATA, PARAM
from surefoot.recipe.options import Options, declared_default, plain, under
from surefoot.recipe.resolve import Request, defaults_for, layered, recipe_for, request
from surefoot.studies.preset_files import supplied
from surefoot.studies.sources import Sources, data_name, hashable
from surefoot.studies.spec import MOST_RUNS, ArmSpec, Axis, Exhibit, Settings, Spec

DEFAULT_SEEDS = (0, 1, 2)
# An axis over one of these changes the problem, not the method, so it opens a question a value.
_CONDITIONS = (*BUDGETS, *under(DATA))
_NOT_OPTIONS = ("data", "seeds", "recipe")


@dataclass(eq=False)
class Arm:
    """One combination of data and options, which is trained once for each seed."""

    family: str
    """The arm of the study file that this one is a variant of."""
    point: Settings
    """Its place on the axes that affect it."""
    data: Any
    corpus: Corpus
    asked: Request
    options: Options
    seeds: tuple[int, ...]
    effective: set[str]
    """The study's shared settings that affect it."""
    question: str = ""
    label: str = ""
    """Its name within the question."""
    name: str = ""
    baseline: "Arm | None" = None
    teacher: "Arm | None" = None
    controls: list["Arm"] = field(default_factory=list)
    is_control: bool = False

    def value(self, name: str) -> Any:
        if name == "recipe":
            return self.asked.recipe
        return data_name(self.data) if name == "data" else getattr(self.options, name, None)

    def uses(self, name: str) -> bool:
        if name.startswith(PARAM):
            return name in self.options.parameters
        return name not in self.options.idle

    def matches(self, where: Mapping[str, Any]) -> bool:
        """An option that the arm does not use, such as standard training's `reach`, agrees."""
        return all(
            not self.uses(name) or _allows(name, allowed, self.value(name))
            for name, allowed in where.items()
        )

    def is_in(self, exhibit: Exhibit) -> bool:
        is_named = self.family in exhibit.families and not self.is_control
        return is_named and any(map(self.matches, exhibit.where))


def _allows(name: str, allowed: Any, value: Any) -> bool:
    values = allowed if isinstance(allowed, list) else [allowed]
    return value in values or (name == "data" and value in map(data_name, values))


class Variants:
    """The arms that the grid made from one arm of the study file."""

    def __init__(self, arms: list[Arm]) -> None:
        self.arms = arms
        self._axes = list(dict.fromkeys(name for arm in arms for name in arm.point))
        self._by_place: dict[tuple[Hashable, ...], Arm] = {}
        for arm in arms:
            self._by_place.setdefault(self._place(arm), arm)

    def nearest(self, arm: Arm) -> Arm | None:
        """The first that agrees best with `arm` on the axes, where earlier axes count more."""
        place = self._place(arm)
        if place not in self._by_place and self.arms:
            place = max(self._by_place, key=lambda other: list(map(operator.eq, other, place)))
        return self._by_place.get(place)

    def _place(self, arm: Arm) -> tuple[Hashable, ...]:
        return tuple(hashable(arm.value(name)) for name in self._axes)


def expand(spec: Spec, data: Any, sources: Sources) -> list[Arm]:
    """`data`, if given, replaces the study's data; or picks one of several by its name."""
    _refuse_too_many(spec)
    _refuse_off_the_grid(spec)
    variants = [(arm, *layers) for arm in spec.arms for layers in _variants(arm, spec)]
    chosen = _choose_data([(shared | own).get("data") for _, shared, own, _ in variants], data)
    arms: dict[Hashable, Arm] = {}
    recipes = functools.cache(lambda recipe: request(recipe, {}))
    for (family, shared, own, varied), source in zip(variants, chosen, strict=True):
        if source is None or not _is_asked_for(spec, source):
            continue
        try:
            stated = shared | own
            asked = recipes(stated.get("recipe") or recipe_for(stated.get("order"), "standard"))
            arm = _arm(family.name, asked, shared, own, varied, source, sources)
            if (name := paper_cscores(spec, arm)) and (path := supplied(name, source, spec.base)):
                arm = _arm(
                    family.name, asked, shared, own | {"score": path}, varied, source, sources
                )
        except InputError as error:
            raise InputError(f"In the arm {family.name}: {error}") from None
        kept = arms.setdefault(hashable([family.name, source, *arm.point.items()]), arm)
        kept.effective |= arm.effective
    if not spec.only and all(source is not None for source in chosen):
        refuse_idle([*spec.shared, *_names(spec.grid.values())], list(arms.values()))
    _name(list(arms.values()), spec)
    return list(arms.values())


def _is_asked_for(spec: Spec, data: Any) -> bool:
    """As far as can be told without reading the data, which may be a download."""
    wheres = [where for name in spec.only for where in spec.exhibits[name].where]
    name = data_name(data)
    return not wheres or any(_allows("data", where.get("data", name), name) for where in wheres)


def paper_cscores(spec: Spec, arm: Arm) -> str | None:
    """The file of published c-scores that should replace the arm's own. They know clean labels."""
    options = arm.options
    computes = options.ranks_by_score and options.score == "cscore"
    if not computes or "score" in arm.asked.given or options.label_noise or options.label_file:
        return None
    return spec.paper.cscores.get(arm.value("data"))


def _refuse_too_many(spec: Spec) -> None:
    runs = 0
    for arm in spec.arms:
        axes = [*arm.grid.values(), *(_open_values(a, arm.settings) for a in spec.grid.values())]
        tables = [spec.shared, arm.settings, *itertools.chain(*axes)]
        seeds = max(len(table.get("seeds", ())) for table in tables) or len(DEFAULT_SEEDS)
        runs += math.prod(map(len, axes)) * seeds * (3 if spec.controls else 1)
    if runs > MOST_RUNS:
        raise InputError(
            f"The arms, axes and seeds multiply to as many as {runs:,} runs, and the limit is "
            f"{MOST_RUNS:,}. Shorten an axis, or split the study."
        )


def _variants(arm: ArmSpec, spec: Spec) -> Iterator[tuple[Settings, Settings, list[str]]]:
    """For each variant of an arm: the study's settings, the arm's own, and the varied names."""
    varied = _names([*spec.grid.values(), *arm.grid.values()])
    for own_values in itertools.product(*arm.grid.values()):
        own = functools.reduce(layered, own_values, arm.settings)
        for values in itertools.product(*(_open_values(a, own) for a in spec.grid.values())):
            yield functools.reduce(layered, values, spec.shared), own, varied


def _open_values(axis: Axis, own: Settings) -> Axis:
    """An arm that sets an axis's option stays at that value of the axis."""
    pinned = [name for name in _names([axis]) if name in own]
    agreeing = [v for v in axis if all(hashable(v.get(n)) == hashable(own[n]) for n in pinned)]
    return agreeing or axis


def _names(axes: Iterable[Axis]) -> list[str]:
    return list(dict.fromkeys(name for axis in axes for value in axis for name in value))


def _choose_data(stated: list[Any], given: Any) -> list[Any]:
    """Each variant's data, or None for one that `given` leaves out."""
    if given is None:
        if any(source is None for source in stated):
            raise InputError('The study names no data. Add data = "digits", or give --data.')
        return stated
    if len({hashable(source) for source in stated}) == 1:
        return [given] * len(stated)
    names = [data_name(source) for source in stated]
    if data_name(given) not in names:
        raise InputError(
            f"The study covers {listing(dict.fromkeys(names))}, and --data picks one of them. "
            f"Give one of those names, or a file or folder that is called so."
        )
    return [given if name == data_name(given) else None for name in names]


def _arm(
    family: str,
    asked: Request,
    shared: Settings,
    own: Settings,
    varied: list[str],
    data: Any,
    sources: Sources,
) -> Arm:
    """An idle setting of the arm's own is refused."""
    stated = layered(shared, own)
    given = {name: value for name, value in own.items() if name not in _NOT_OPTIONS}
    offered = {n: v for n, v in stated.items() if n not in own and n not in _NOT_OPTIONS}

    def leniently(values: Settings) -> Request:
        inherited = functools.reduce(layered, (asked.from_file, values), dict(asked.inherited))
        return replace(asked, inherited=inherited, from_file={}, given=given)

    lenient = leniently(offered)
    corpus = sources.corpus(data, lenient)
    options = lenient.resolve(defaults_for(corpus))

    in_effect = options.active

    def takes_effect(name: str) -> bool:
        if name in in_effect:
            return True
        # Such as keep=1, which ends the selection and so leaves itself nothing to act on.
        without = leniently({n: v for n, v in offered.items() if n != name})
        return dict(without.resolve(defaults_for(corpus))) != dict(options)

    used = {name: value for name, value in offered.items() if takes_effect(name)}
    effective = {*used, *(name for name in _NOT_OPTIONS if name not in own)}
    point = {
        name: hashable(stated[name])
        for name in varied
        if name in stated and name not in ("data", "seeds") and (name in own or name in effective)
    }
    # What has a value goes in as given, where the checks that need the data look for it.
    active = {name: value for name, value in used.items() if name in in_effect}
    final = replace(leniently(used), given=active | given)
    seeds = stated.get("seeds", DEFAULT_SEEDS)
    return Arm(family, point, data, corpus, final, options, seeds, effective)


def _refuse_off_the_grid(spec: Spec) -> None:
    for axis, name in itertools.product(spec.grid.values(), spec.shared):
        if all(name in value for value in axis):
            if name in spec.overridden:
                values = listing(spelled(value[name]) for value in axis)
                raise InputError(f"The grid has no such `{name}`. Pick one of {values}.")
            raise InputError(f"`{name}` is both set and on the grid. Drop one of them.")


def refuse_idle(names: list[str], arms: list[Arm]) -> None:
    for name in names:
        if name != "data" and not any(name in arm.effective for arm in arms):
            fix = "Drop it, or add an arm that does."
            known = dict.fromkeys(own for arm in arms for own in arm.options.parameters)
            if name.startswith(PARAM) and known and name not in known:
                fix = suggest(name, known)
            raise InputError(
                f"`{name}` has no effect in this study: every arm either sets its own or does not "
                f"use it. {fix}"
            )


def _name(arms: list[Arm], spec: Spec) -> None:
    axes = [*spec.grid.values(), *(axis for arm in spec.arms for axis in arm.grid.values())]
    conditions = [name for name in _names(axes) if name in _CONDITIONS]
    if {*conditions} & {*BUDGETS}:  # an arm may have the other kind of budget
        conditions += [name for name in BUDGETS if name not in conditions]
    several_sources = len({hashable(arm.data) for arm in arms}) > 1
    titles: dict[Hashable, str] = {}
    families = defaultdict(list)
    for arm in arms:
        values = {name: arm.value(name) for name in conditions}
        key = hashable([arm.data, *values.values()])
        if key not in titles:
            words = [
                setting(name, value)
                for name, value in values.items()
                if value is not None and (name in arm.point or value != declared_default(name))
            ]
            if several_sources or not words:
                words.insert(0, arm.data.name if isinstance(arm.data, Path) else arm.value("data"))
            title = " ".join(words)
            titles[key] = f"{title} #{len(titles) + 1}" if title in titles.values() else title
        arm.question = titles[key]
        families[arm.question, arm.family].append(arm)
    for variants in families.values():
        names = dict.fromkeys(name for arm in variants for name in arm.point)
        differing = [n for n in names if len({arm.point.get(n) for arm in variants}) > 1]
        seen: Counter[str] = Counter()
        for arm in variants:
            settings = [setting(name, arm.point[name]) for name in differing if name in arm.point]
            label = " ".join([arm.family, *settings])
            seen[label] += 1
            arm.label = label if seen[label] == 1 else f"{label} #{seen[label]}"
            arm.name = f"{arm.label} ({arm.question})" if len(titles) > 1 else arm.label


def setting(name: str, value: Any) -> str:
    return f"{name.removeprefix(PARAM)}={spelled(value)}"


def spelled(value: Any) -> str:
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return str(getattr(value, "name", None) or plain(value))
