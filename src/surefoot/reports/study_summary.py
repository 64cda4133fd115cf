"""A study in words and tables, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from surefoot.errors import listing
from surefoot.reports.document import Grid, KeyFigure, Opening, Step
from surefoot.reports.findings import METRIC_NAMES

Record = Mapping[str, Any]
_JUDGING = ("val", "test", "val_fraction", "group_column", "label_file", "noisy_validation")
_TELLING_ACCURACY_GAP = 0.1
WARMUP = "† At one seed or more, the model that was kept is from the warm-up."


@dataclass(frozen=True)
class Question:
    """One question's arms, in the order of its tables and figures."""

    name: str
    split: str
    metric: str
    arms: list[Record]
    ranking: list[str]

    @cached_property
    def ece(self) -> str:
        """With two classes the positive one's, since top-label ECE flatters a rare event."""
        is_binary = any("binary_ece" in arm[self.split] for arm in self.arms)
        return "binary_ece" if is_binary else "ece"

    @property
    def shown(self) -> list[str]:
        return ["accuracy", self.ece, f"recalibrated_{self.ece}", "recalibrated_nll"]

    @property
    def further(self) -> list[str]:
        return [name for name in ("ece", "nll", "brier", "ks", "cece", "mce") if name != self.ece]

    @property
    def compared(self) -> list[str]:
        return list(dict.fromkeys((*self.shown, self.metric)))

    @property
    def leading(self) -> list[str]:
        return list(dict.fromkeys((self.metric, "accuracy", self.ece)))

    @cached_property
    def pairs(self) -> list[tuple[Record, Record, Record]]:
        """Each arm, what it is compared with, and the comparison by metric."""
        named = {arm["name"]: arm for arm in self.arms}
        return [
            (arm, named[other], comparison)
            for arm in self.arms
            for other, comparison in arm["comparisons"].items()
            if comparison and other in named
        ]

    @property
    def footnote(self) -> str:
        return WARMUP if any(map(kept_in_warmup, self.arms)) else ""

    def arm(self, name: str) -> Record:
        return next(arm for arm in self.arms if arm["name"] == name)


def questions(summary: Record) -> list[Question]:
    arms = defaultdict(list)
    for arm in summary["arms"]:
        arms[arm["question"]].append(arm)
    return [
        Question(q["name"], q["split"], summary["metric"], arms[q["name"]], q["ranking"])
        for q in summary["questions"]
    ]


def rival(arm: Record) -> str:
    """What an arm is compared with. A control is named after the first arm that needed it."""
    return f"its {arm['label'].rpartition(': ')[2]}" if arm["is_control"] else str(arm["label"])


def metric_name(metric: str) -> str:
    words = metric.replace("binary", "event").split("_")
    return " ".join(METRIC_NAMES.get(word, word) for word in words)


def _digits(metric: str) -> str:
    return ".1%" if metric.endswith("accuracy") else ".3f"


def number(metric: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:{sign}z{_digits(metric)}}"


def mean_and_sd(metric: str, figure: Record | None) -> str:
    if not figure:
        return "–"
    sd = "" if figure["sd"] is None else f" ± {number(metric, figure['sd'])}"
    return number(metric, figure["mean"]) + sd


def interval(metric: str, figure: Record) -> str:
    """An end that rounds to zero keeps its sign, since the verdict hangs on it."""
    ends, digits = figure["interval"], _digits(metric)
    return f"[{ends[0]:+{digits}}, {ends[1]:+{digits}}]" if ends else ""


def difference(metric: str, figure: Record) -> str:
    return f"{number(metric, figure['difference'], '+')} {interval(metric, figure)}".strip()


def verdict_words(figure: Record) -> str:
    if figure["verdict"] != "unclear":
        return str(figure["verdict"] or "no verdict")
    return f"unclear ({figure['seeds_needed'] or '>1,000'} seeds)"


def cost(arm: Record) -> float | None:
    return arm["cost"]["total_epoch_equivalents"]["mean"] if arm["cost"] else None


def progress_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def state_of(run: Record) -> str:
    return f"{run['arm']}, seed {run['seed']}: {run['state']}. {run['message'] or ''}".strip()


def answer(question: Question) -> list[str]:
    if not question.ranking:
        has_failed = any(
            arm["counts"]["failed"] + arm["counts"]["diverged"] for arm in question.arms
        )
        return [f"No arm has finished{' without a failure' * has_failed} yet."]
    winner, metric = question.arm(question.ranking[0]), question.metric
    is_open = any(arm["counts"]["running"] + arm["counts"]["waiting"] for arm in question.arms)
    lead = f"has the best {metric_name(metric)} on validation"
    if len(question.ranking) == 1:
        lead = "is the only arm with a result"
    lines = [
        f"{winner['label']} {lead}{' so far' if is_open else ''}, at a cost of "
        f"{cost(winner):.1f} epoch equivalents."
    ]
    # Where a control wins, its own arm shows by how much; where the baseline does, the runner-up.
    pairs = question.pairs
    controlled = [arm["name"] for arm, other, _ in pairs if other is winner and other["is_control"]]
    challengers = {arm["name"] for arm, _, _ in pairs}
    leader = next((name for name in (*controlled, *question.ranking) if name in challengers), None)
    lines += [_against(*pair, question) for pair in pairs if pair[0]["name"] == leader]
    compared = [(a, a["comparisons"][a["baseline"]]) for a in question.arms if a["baseline"]]
    if len(compared) > 1:
        lines += [_verdicts(compared, name) for name in question.leading]
    if not all(found.get(metric, {}).get("verdict") for _, found in compared):
        lines.append("A verdict needs two seeds that both arms finished, and no diverged run.")
    return lines + list(_cautions(question))


def opening(question: Question) -> Opening:
    """The winner's figures, the answer, and what would settle it or put it to use."""
    verdict, *reasons = answer(question)
    if not question.ranking:
        return Opening([], verdict, "unsure", reasons, [])
    winner = question.arm(question.ranking[0])
    where = f"{'the winner' if question.ranking[1:] else winner['label']}, on {question.split}"
    figures = []
    for metric in dict.fromkeys(("accuracy", f"recalibrated_{question.ece}", question.metric)):
        if found := winner[question.split].get(metric):
            name = metric_name(metric)
            spread = "" if found["sd"] is None else f"; sd {number(metric, found['sd'])}"
            value = number(metric, found["mean"])
            figures.append(KeyFigure(name[0].upper() + name[1:], value, meaning=where + spread))
    figures.append(KeyFigure("Cost", f"{cost(winner):.1f}", meaning="epoch equivalents"))
    # Each of the winner's comparisons, with the verdict that would confirm its lead.
    contests = [
        (comparison.get(question.metric, {}), "better" if arm is winner else "worse")
        for arm, other, comparison in question.pairs
        if arm is winner or other is winner
    ]
    steps = list[str]()
    if needed := [c["seeds_needed"] for c, _ in contests if c.get("seeds_needed")]:
        steps.append(
            f"Repeat the command with `--seeds {min(needed)}`, which should settle at least one of "
            "the winner's unclear comparisons. Finished runs are kept."
        )
    elif len(winner["seeds"]) < 2:
        steps.append("Repeat the command with `--seeds 3` to get verdicts. Finished runs are kept.")
    if keys := [r["key"] for r in winner["runs"] if r["state"] == "done" and not r["is_record"]]:
        steps.append(f"To use the winner, give `surefoot predict` this study's `runs/{keys[0]}`.")
    is_confirmed = contests and all(found.get("verdict") == lead for found, lead in contests)
    return Opening(
        figures, verdict, "good" if is_confirmed else "unsure", reasons, [*map(Step, steps)]
    )


def _cautions(question: Question) -> Iterator[str]:
    def values(option: str) -> set[Any]:
        return {arm["options"].get(option) or None for arm in question.arms}

    if not any(arm["baseline"] for arm in question.arms):
        yield "Nothing is compared with a baseline: that takes it and another arm in one question."
    if differing := [option for option in _JUDGING if len(values(option)) > 1]:
        yield f"The arms differ in {listing(differing)}, so they are not judged on the same data."
    if question.split == "validation":
        yield "There is no test data, and validation guided the runs, so it flatters them."
    elif {*values("label_file"), *values("noisy_validation")} != {None}:
        yield from _wrong_validation_labels(question.arm(question.ranking[0]))
    if early := [f"{arm['label']} ({n})" for arm in question.arms if (n := kept_in_warmup(arm))]:
        yield (
            f"Some runs kept a model from the warm-up, before any selection: {listing(early, 4)}. "
            'To judge what the selection did, set checkpoint = "last".'
        )


def _wrong_validation_labels(winner: Record) -> Iterator[str]:
    validation, test = (winner[split]["accuracy"]["mean"] for split in ("validation", "test"))
    if test - validation > _TELLING_ACCURACY_GAP:
        yield (
            f"The winner is right on {validation:.0%} of validation and {test:.0%} of test, so "
            "many validation labels seem wrong. Unless an arm allows for that, as auto does, it is "
            "underconfident on test even after recalibration, and can have a lower ECE just "
            "because it is right less often."
        )


def kept_in_warmup(arm: Record) -> str:
    kept = [run["cost"]["best_round"] for run in arm["runs"] if run["cost"]]
    early = sum(round < arm["options"].get("warmup", 0) for round in kept)
    return f"{early} of {len(kept)}" if early else ""


def _verdicts(compared: list[tuple[Record, Record]], metric: str) -> str:
    arms: dict[str | None, list[str]] = {
        w: [] for w in ("better", "worse", "same", "unclear", None)
    }
    for arm, comparison in compared:
        arms[comparison.get(metric, {}).get("verdict")].append(arm["label"])
    groups = (
        f"{listing(names, 4)} ({word or 'no verdict'})" for word, names in arms.items() if names
    )
    return f"Against the baseline in {metric_name(metric)}: {'; '.join(groups)}."


def _against(arm: Record, other: Record, comparison: Record, question: Question) -> str:
    parts = "; ".join(
        f"{metric_name(metric)} {difference(metric, figure)}, {figure['verdict'] or 'no verdict'}"
        for metric in question.leading
        if (figure := comparison.get(metric))
    )
    return (
        f"{arm['label']} (cost {cost(arm):.1f}) against {other['label']} (cost {cost(other):.1f}), "
        f"on {question.split}: {parts}."
    )


def common_options(question: Question) -> str:
    """What its arms share, controls aside, of the options that say most."""
    first, *others = (arm["options"] for arm in question.arms if not arm["is_control"])
    telling = ("model", "epochs", "rounds", "total_cost", "train_size", "label_noise", "label_file")
    shared = [n for n in telling if first.get(n) and all(o.get(n) == first[n] for o in others)]
    return ", ".join(f"{name}={str(first[name]).removesuffix('.0')}" for name in shared)


def results_table(question: Question, metrics: list[str]) -> Grid:
    rows: list[list[str]] = []
    for arm in question.arms:
        counts, spent = arm["counts"], arm["cost"]
        seeds = str(counts["done"])
        if counts["done"] < len(arm["seeds"]):
            seeds = progress_words(counts)
        total = f"{cost(arm):.1f}" if spent else "–"
        if spent and (upfront := spent["upfront_epoch_equivalents"]["mean"]):
            total = f"{spent['epoch_equivalents']['mean']:.1f} + {upfront:.1f}"
        figures = [mean_and_sd(name, arm[question.split].get(name)) for name in metrics]
        rows.append([arm["label"] + " †" * bool(kept_in_warmup(arm)), seeds, *figures, total])
    return Grid(["arm", "seeds", *map(metric_name, metrics), "cost"], rows)


def published_table(question: Question) -> Grid | None:
    """A row for each different set of figures that a paper gives for an arm."""
    entries = [(arm, entry) for arm in question.arms for entry in arm["published"]]
    metrics = [m for m in ("ece", "cece", "ks", "accuracy") if any(m in e for _, e in entries)]
    sources = defaultdict(list)
    for arm, entry in entries:
        cells = [arm["label"]]
        for metric in metrics:
            theirs = {"mean": entry.get(metric), "sd": entry.get(f"{metric}_sd")}
            cells += [mean_and_sd(metric, figure) for figure in (arm["test"].get(metric), theirs)]
        sources[(*cells, entry.get("doubt", ""))].append(entry.get("source", ""))
    header = [word for metric in metrics for word in (metric_name(metric), "published")]
    rows = [[*cells[:-1], ", ".join(names), cells[-1]] for cells, names in sources.items()]
    return Grid(["arm", *header, "source", "doubt"], rows) if rows else None


def claim_table(claim: Record) -> Grid:
    rows = [
        [
            figure["arm"] + (f", less {figure['beyond'][0]}" if figure["beyond"] else ""),
            figure["against"],
            f"{metric_name(figure['metric'])} {figure['expect']}",
            difference(figure["metric"], figure),
            figure["outcome"],
        ]
        for figure in claim["figures"]
    ]
    return Grid(["arm", "against", "claimed", "difference", "outcome"], rows, is_prose=True)
