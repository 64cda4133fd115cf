"""From a study's arms to its runs: who is compared with whom, and what must be trained."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from surefoot.errors import InputError, listing, warn
from surefoot.learners.learner import learner_for
from surefoot.options.declaring import BUDGETS, DATA, MACHINE, MODEL, SELECTION
from surefoot.recipe.options import under
from surefoot.recipe.resolve import defaults_for
from surefoot.runs.identity import at_seed, identity, run_key
from surefoot.runs.job import Job
from surefoot.runs.score_sources import planned_scores, upfront_cost
from surefoot.selection.schedule import epoch_equivalents
from surefoot.studies.arms import Arm, Variants, expand, paper_cscores, refuse_idle, setting
from surefoot.studies.sources import Sources, hashable
from surefoot.studies.spec import Spec, TeacherArm

_SELECTING = frozenset(under(SELECTION))
_MACHINE = under(MACHINE)
DECIDING_CSCORES = [
    *(name for name in under(DATA, MODEL) if name not in BUDGETS),
    *("cscore_folds", "cscore_repeats", "cscore_model"),
]


@dataclass(frozen=True)
class Work:
    """What one run of an arm takes. Costs are in epoch equivalents; None is not known yet."""

    example: Job
    steps: int | None
    evaluations: int
    cost: float | None
    upfront: float
    cscores: Hashable | None
    """Equal for arms that share their c-scores at each seed."""

    @property
    def samples(self) -> int:
        """To train and to validate on, which is the same at every seed."""
        return len(self.example.rows.train) + len(self.example.rows.val)


@dataclass(frozen=True)
class PlannedRun:
    key: str
    arm: Arm
    seed: int
    teacher_key: str | None


class Plan:
    def __init__(self, spec: Spec, data: Any = None) -> None:
        self.spec = spec
        self._sources = Sources()
        self._work: dict[Arm, Work] = {}
        self._identities: dict[Arm, dict[str, Any]] = {}
        self.all_arms = expand(spec, data, self._sources)
        """Before the caller narrows them. A claim is about these."""
        families = defaultdict(list)
        for arm in self.all_arms:
            families[arm.question, arm.family].append(arm)
        self._families = {key: Variants(arms) for key, arms in families.items()}
        self._link()
        self.arms = self._narrowed()
        refuse_idle(spec.overridden, self.arms)
        for name in {paper_cscores(spec, arm) for arm in self.arms} - {None}:
            warn(
                f"There is no {name} here or beside the data, so these runs compute their own "
                "c-scores. They differ from the paper's, and from any records made with that file. "
                "docs/guides/reproduce-the-papers.md says where to get it."
            )
        for arm in self.arms:
            self.work(arm)
        self._refuse_machine_comparisons()
        if spec.controls:
            self._add_controls()
        self.runs = self._ordered_runs()

    def variants(self, question: str, family: str) -> Variants:
        return self._families.get((question, family)) or Variants([])

    def key(self, arm: Arm, seed: int) -> str:
        if arm not in self._identities:
            untrained = "?" if arm.teacher else None
            self._identities[arm] = identity(arm.options, arm.corpus.fingerprint, untrained)
        teacher_key = self.key(arm.teacher, seed) if arm.teacher else None
        return run_key(at_seed(self._identities[arm], seed, teacher_key))

    def work(self, arm: Arm) -> Work:
        if arm not in self._work:
            try:
                self._work[arm] = self._measure(arm)
            except InputError as error:
                raise InputError(f"In the arm {arm.name}: {error}") from None
        return self._work[arm]

    def _link(self) -> None:
        baselines = {arm.name: arm.baseline for arm in self.spec.arms}
        for arm in self.all_arms:
            variants = self.variants(arm.question, baselines[arm.family])
            if baselines[arm.family] != arm.family:
                arm.baseline = variants.nearest(arm)
            elif arm is not variants.arms[0]:
                arm.baseline = variants.arms[0]
            if isinstance(arm.options.teacher, TeacherArm):
                arm.teacher = self._teacher(arm, arm.options.teacher.name)
        for arm in self.all_arms:
            line = [arm]
            while teacher := line[-1].teacher:
                if teacher in line:
                    raise InputError(
                        f"The arm {teacher.name} would have to teach itself. Give `teacher` in "
                        "the students' arms only."
                    )
                line.append(teacher)

    def _narrowed(self) -> list[Arm]:
        """The arms that the caller asked for, and their teachers."""
        spec = self.spec
        wanted = [
            arm
            for arm in self.all_arms
            if arm.matches(spec.narrowing)
            and (not spec.only or any(arm.is_in(spec.exhibits[name]) for name in spec.only))
        ]
        empty = [n for n in spec.only if not any(arm.is_in(spec.exhibits[n]) for arm in wanted)]
        if empty or not wanted:
            asked = " and ".join(setting(*item) for item in spec.narrowing.items())
            raise InputError(
                f"No arm of {listing(empty) or 'the study'} has {asked or 'this data'}. Without "
                f"{'that' if asked else '--data'}, --plan lists the arms."
            )
        for name in spec.narrowing:
            if not any(arm.uses(name) for arm in wanted):
                raise InputError(f"`{name}` has no effect on the arms that are left. Drop it.")
        kept = {teacher for arm in wanted for teacher in _with_teachers(arm)}
        return [arm for arm in self.all_arms if arm in kept]

    def stage(self, arm: Arm) -> int:
        """The place in `first` of the first exhibit that shows the arm; or the end."""
        first = [self.spec.exhibits[name] for name in self.spec.first]
        return next((place for place, shown in enumerate(first) if arm.is_in(shown)), len(first))

    def _refuse_machine_comparisons(self) -> None:
        """Machine options are no part of a run's name, so such arms would be the same runs."""
        first: dict[str, Arm] = {}
        for arm in self.arms:
            twin = first.setdefault(self.key(arm, 0), arm)
            for name in _MACHINE:
                if arm.value(name) != twin.value(name):
                    raise InputError(
                        f"{twin.name} and {arm.name} differ only in `{name}`, which does not make "
                        "a different run. Run the study once for each value, each with its own "
                        "`out`."
                    )

    def _teacher(self, student: Arm, family: str) -> Arm:
        teacher = self.variants(student.question, family).nearest(student)
        if teacher is None:  # one with a budget of its own is in another question
            data = hashable(student.data)
            others = [a for a in self.all_arms if a.family == family and hashable(a.data) == data]
            teacher = Variants(others).nearest(student)
        if teacher is None:
            raise InputError(f"{student.name} has no teacher: {family} does not run on its data.")
        if student.options.teacher_scores == "recorded":
            if not teacher.options.record_scores:
                raise InputError(
                    f"{student.name} reads the scores that {family} recorded. Add "
                    f"record_scores = true to [arms.{family}]."
                )
            for name in ("score", "val_fraction", "train_size"):
                if student.value(name) != teacher.value(name):
                    raise InputError(
                        f"{student.name} reads the scores that {family} recorded, so the two need "
                        f"the same `{name}`."
                    )
        return teacher

    def _measure(self, arm: Arm) -> Work:
        options = arm.options
        example = self._sources.example(arm.corpus, arm.asked, options)
        labels, classes = example.rows.train.labels, len(example.rows.classes)
        if self.spec.metric.endswith("binary_ece") and classes != 2:
            raise InputError(
                f"the metric {self.spec.metric} needs two classes, and its data has {classes}. "
                "Choose another."
            )
        if arm.teacher:
            teachers = self.work(arm.teacher)
            trained = ((teachers.cost or 0) + teachers.upfront) * len(teachers.example.rows.train)
            scored = len(labels) if options.teacher_scores == "final" else 0
            upfront = epoch_equivalents(trained, scored, len(labels))
        else:
            upfront = upfront_cost(options, len(labels))
        train, val = example.rows.train, example.rows.val
        forecast = learner_for(options).forecast(train, val, planned_scores(upfront))
        deciding = [arm.data, options.fold_epochs, *map(arm.value, DECIDING_CSCORES)]
        return Work(
            example=example,
            steps=forecast.steps,
            evaluations=-(-forecast.rounds // options.eval_every),
            cost=forecast.epoch_equivalents,
            upfront=upfront,
            cscores=hashable(deciding) if options.needs_cscores else None,
        )

    def _add_controls(self) -> None:
        """An arm that is already the control of another is not added again."""
        known = {(arm.question, self.key(arm, 0), arm.seeds): arm for arm in self.arms}
        for arm in [
            arm for arm in self.arms if arm.options.policy.needs or arm.options.has_own_policy
        ]:
            for control in self._controls(arm):
                same = known.setdefault((arm.question, self.key(control, 0), arm.seeds), control)
                if same is control:
                    self.arms.append(control)
                if same not in (arm, arm.baseline):
                    arm.controls.append(same)

    def _controls(self, arm: Arm) -> list[Arm]:
        options = arm.options
        dropped = ("teacher", "record_scores", *options.parameters)
        unscored = {n: v for n, v in options.active.items() if n not in dropped}
        has_fixed_scores = not options.scores_with_model or (
            options.teacher is not None and options.teacher_scores == "final"
        )
        ranks_alone = options.policy.needs == ("scores",) and not options.has_own_policy
        is_fixed = options.order == "forgetting" or (ranks_alone and has_fixed_scores)
        plain = {n: v for n, v in unscored.items() if n not in _SELECTING and n != "rounds"}
        plain["order"] = "none"
        kinds = {}
        if options.policy.paced:
            kinds["random pool"] = unscored | {"order": "random" if is_fixed else "resample"}
        if options.total_cost:
            kinds["equal cost"] = plain
        elif options.policy.paced:
            kinds["equal cost"] = self._at_equal_cost(arm, plain)
        else:
            warn(
                f"{arm.name} sizes its own pools, so its cost is not known beforehand and it gets "
                "no control. Give the study total_cost as its budget."
            )
        return [_control(arm, kind, values) for kind, values in kinds.items()]

    def _at_equal_cost(self, arm: Arm, plain: dict[str, Any]) -> dict[str, Any]:
        """`plain` with a budget that costs what the arm does."""
        work = self.work(arm)
        cost = (work.cost or 0) + work.upfront

        def for_epochs(epochs: float) -> dict[str, Any]:
            return plain | {"epochs": max(0.01, round(epochs, 2))}

        def shortfall(values: dict[str, Any]) -> float:
            return cost - (self.work(_control(arm, "equal cost", values)).cost or 0)

        # Where the arm's own budget will do, the control is often the baseline, and is not trained.
        own_budget = plain | {n: arm.value(n) for n in BUDGETS if arm.value(n)}
        if abs(shortfall(own_budget)) < arm.options.batch_size / len(work.example.rows.train) / 2:
            return own_budget
        if not arm.options.denoise:
            return for_epochs(cost)
        # Denoising sets more of the budget aside for its estimates than they may take.
        return for_epochs(cost + shortfall(for_epochs(cost)))

    def _ordered_runs(self) -> list[PlannedRun]:
        """Stage by stage: first what others await, and then seed by seed, so that a study in
        progress can be read."""
        runs: dict[str, PlannedRun] = {}
        stages: dict[str, int] = {}
        awaited: dict[Hashable, str] = {}

        def add(arm: Arm, seed: int, stage: int) -> str:
            teacher_key = add(arm.teacher, seed, stage) if arm.teacher else None
            key = self.key(arm, seed)
            stages.setdefault(key, stage)
            runs.setdefault(key, PlannedRun(key, arm, seed, teacher_key))
            if teacher_key:
                awaited[teacher_key] = teacher_key
            if cscores := self.work(arm).cscores:
                awaited.setdefault((cscores, seed), key)
            return key

        for arm in sorted(self.arms, key=self.stage):
            for seed in arm.seeds:
                add(arm, seed, self.stage(arm))
        first = set(awaited.values())
        return sorted(runs.values(), key=lambda r: (stages[r.key], r.key not in first, r.seed))


def _with_teachers(arm: Arm) -> list[Arm]:
    return [arm, *(_with_teachers(arm.teacher) if arm.teacher else ())]


def _control(arm: Arm, kind: str, values: dict[str, Any]) -> Arm:
    asked = replace(arm.asked, recipe=kind, inherited=values, from_file={}, given={})
    label = f"{arm.label}: {kind}"
    return replace(
        arm,
        asked=asked,
        options=asked.resolve(defaults_for(arm.corpus)),
        label=label,
        name=label + arm.name.removeprefix(arm.label),
        baseline=None,
        teacher=None,
        controls=[],
        is_control=True,
    )
