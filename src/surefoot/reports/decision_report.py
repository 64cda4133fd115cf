"""The decisions on a batch in words and tables, from what `predict --json` prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from surefoot.calibration.stage import Stage
from surefoot.decisions.evidence import RISK, TRUE_CLASSES
from surefoot.decisions.shortfalls import neglected_class
from surefoot.errors import listing
from surefoot.reports.document import Grid, KeyFigure, Opening, Report, Section, Tone
from surefoot.reports.key_figures import percent

Result = dict[str, Any]
_FEWEST_TO_MEASURE = 30


def decision_report(result: Result, figures: Sequence[str] = ()) -> Report:
    verdict, *reasons = [*result["doubts"], *findings(result)] or ["Every row has a prediction."]
    opening = Opening([*_key_figures(result)], verdict, _tone(result), reasons)
    stage, costs = result["abstention"] or result["sets"] or result["costs"], result["costs"]
    sections = [
        Section(findings=[" ".join(grounds_of(stage["basis"]))] if stage else (), in_terminal=True),
        Section(
            "Cost against threshold",
            figures=figures,
            grid=costs and decision_table(costs),
            note="On the held-out rows. The decisions made follow from the costs alone. A "
            "threshold that is clearly cheaper here means that the probabilities are not "
            "calibrated.",
            in_terminal=True,
        ),
        Section(
            "By class",
            grid=class_table(result),
            note="Shares of each class's held-out rows, the worst class first.",
            in_terminal=True,
        ),
    ]
    return Report(f"Decisions in {Path(result['out']).name}", opening, sections)


def _tone(result: Result) -> Tone:
    promises = [stage for stage in (result["abstention"], result["sets"]) if stage]
    if result["doubts"] or any(promise["shortfall"] for promise in promises):
        return "bad"
    if result["costs"] and not beats_constant(result["costs"]):
        return "bad"
    return "unsure" if any(map(neglected_class, promises)) else "good"


def _key_figures(result: Result) -> Iterator[KeyFigure]:
    rows = result["n"]
    yield KeyFigure("Rows", f"{rows:,}")
    if abstention := result["abstention"]:
        promise = f"for an accuracy of {100 * abstention['target_accuracy']:g}%"
        yield KeyFigure("Answered", f"{1 - abstention['abstained'] / rows:.1%}", meaning=promise)
    if sets := result["sets"]:
        promise = f"for a coverage of {100 * sets['coverage']:g}%"
        yield KeyFigure("Classes a set", f"{sets['input']['size']:.2f}", meaning=promise)
    if costs := result["costs"]:
        measured = measured_costs(costs)
        interval = " to ".join(map(amount, measured.get("interval", ())))
        constant, where = measured["best_constant"], "held out" if interval else "on this input"
        rival = f"{where}; always {constant['decision']!r}: {amount(constant['cost'])}"
        yield KeyFigure("Cost a row", amount(measured["cost"]), interval, rival)
        for cut in (costs["thresholds"] or [])[1:]:
            meaning = (
                f"decide {cut['decision']!r} from this probability of {costs['decisions'][1]!r}"
            )
            yield KeyFigure("Threshold", f"{cut['from']:.3g}", meaning=meaning)


def findings(result: Result) -> Iterator[str]:
    """Options are in backticks."""
    if abstention := result["abstention"]:
        yield from promised(abstention)
        left, rows = abstention["abstained"], result["n"]
        yield f"Left to a person: {left:,} of {rows:,} rows ({left / rows:.1%})."
    if sets := result["sets"]:
        yield from promised(sets)
        yield _of_sets(sets["input"])
    if costs := result["costs"]:
        yield from _of_costs(costs)
        if cuts := (costs["thresholds"] or [])[1:]:
            steps = ", and ".join(f"{own['decision']!r} from {own['from']:.3g}" for own in cuts)
            yield (
                f"By the probability of {costs['decisions'][1]!r}, the cheapest decision is "
                f"{costs['thresholds'][0]['decision']!r} below {cuts[0]['from']:.3g}, {steps}."
            )
    if adapt := result["adapt"]:
        yield _of_shares(adapt)
    if (flagged := result["unfamiliar"]) and (rows := flagged["rows"]):
        fate = " They abstain." if result["abstention"] else ""
        yield (
            f"Unfamiliar: {rows:,} of {result['n']:,} rows ({rows / result['n']:.1%}), where "
            f"{100 * flagged['false_alarms']:g}% is usual.{fate}"
        )
    if result["accuracy"] is not None:
        which = "the answered rows'" if abstention else "the input's"
        yield f"Accuracy against {which} labels: {result['accuracy']:.1%}."


def promise_of(stages: Sequence[Stage]) -> Result | None:
    """The promise in `words`, and each stage's figures under its name."""
    if not (stages := [stage for stage in stages if "basis" in vars(stage)]):
        return None
    described = {own.method: vars(own) | {"shortfall": own.shortfall()} for own in stages}
    words = [line for stage in described.values() for line in promised(stage)]
    return {"words": [*words, " ".join(grounds_of(vars(stages[0])["basis"]))], **described}


def promised(stage: Result) -> Iterator[str]:
    """What a stage, with its `shortfall`, promises on any input, and what it does not."""
    if "target_accuracy" in stage:
        yield from _promised_accuracy(stage)
    elif "coverage" in stage:
        yield from _promised_coverage(stage)
    yield from filter(None, (neglected_class(stage), stage["shortfall"]))


def grounds_of(basis: Result) -> list[str]:
    rows, worth = basis["rows"], basis["effective_rows"]
    worth_text = f", worth about {worth:,} independent rows" * (worth < 0.9 * rows)
    about = (
        "is about the true classes."
        if basis["about"] == TRUE_CLASSES
        else "is about agreement with their labels as given, which may be wrong."
    )
    return [f"This rests on {rows:,} {basis['source']}{worth_text}, and {about}", *basis["assumes"]]


def class_table(result: Result) -> Grid:
    """On the held-out rows, the class that fares worst first."""
    abstention, sets = result["abstention"], result["sets"]
    abstention = abstention if abstention and abstention["threshold"] else None
    columns = {"answered": "answered", "wrong": "answered wrongly"} if abstention else {}
    columns |= {"covered": "in its set"} if sets else {}
    lists = [stage["classes"] for stage in (abstention, sets) if stage]
    classes = [own[0] | own[-1] for own in zip(*lists, strict=True)]
    classes.sort(key=lambda c: (-(c.get("wrong") or 0), c.get("covered") or 0))
    rows = [[c["class"], f"{c['rows']:,}", *(percent(c[key]) for key in columns)] for c in classes]
    return Grid(["true class", "held-out rows", *columns.values()], rows)


def decision_table(costs: Result) -> Grid:
    """The commonest decision on the input first."""
    made = costs["input"]["decisions"]
    rows = [
        [entry["decision"], f"{made.get(entry['decision'], 0):,}"]
        + [percent(entry[key]) for key in ("share", "precision", "recall")]
        for entry in sorted(costs["by_decision"], key=lambda e: -made.get(e["decision"], 0))
    ]
    return Grid(["decision", "rows of the input", "held-out share", "precision", "recall"], rows)


def amount(cost: float) -> str:
    """Money has no exponent."""
    return f"{cost:,.0f}" if abs(cost) >= 1000 else f"{cost:.4g}"


def _of_shares(adapt: Result) -> str:
    if not adapt["changed"]:
        return "The input's class shares are as before, up to chance, so nothing was corrected."
    now, before = adapt["class_shares"], adapt["shares_before"]
    moved = sorted(now, key=lambda name: -abs(now[name] - before[name]))
    shares = listing((f"{name!r} {now[name]:.1%} (was {before[name]:.1%})" for name in moved), 4)
    return f"The probabilities are corrected for the input's class shares: {shares}."


def _promised_accuracy(abstention: Result) -> Iterator[str]:
    target, per_class = abstention["target_accuracy"], abstention["ruled_out_below"] is not None
    if threshold := abstention["threshold"]:
        error = f"{100 * (1 - target):.4g}%"
        yield (
            f"With {1 - RISK:.0%} confidence, at least {100 * target:g}% of the answered rows are "
            f"right{f', and at most {error} of any class get a wrong answer' * per_class}. "
            f"From a confidence of {threshold['confidence']:.4g}"
            f"{', once every other class is ruled out' * per_class}, the model answers "
            f"{threshold['coverage']:.1%} of the held-out rows and is right on "
            f"{threshold['accuracy']:.1%} of those."
        )


def _promised_coverage(sets: Result) -> Iterator[str]:
    scope = "the rows of each class" if sets["per_class"] else "the rows"
    if sets["per_class"] or not sets["shortfall"]:
        bound = sets["lower_bound"]
        yield (
            f"The set holds the row's class for at least {100 * sets['coverage']:g}% of {scope}, "
            "on average over draws of the held-out rows"
            + ("." if bound is None else f"; with {1 - RISK:.0%} confidence, for {bound:.1%}.")
        )


def _of_sets(of_input: Result) -> str:
    covered = of_input["covered"]
    return (
        f"The input's sets have {of_input['size']:.2f} classes on average"
        + f", and {of_input['empty']:,} are empty" * bool(of_input["empty"])
        + ("." if covered is None else f". {covered:.1%} hold their row's label.")
    )


def measured_costs(costs: Result) -> Result:
    """The input's, if enough of its rows have labels; else the held-out rows'."""
    return dict(
        costs["input"] if costs["input"].get("labelled", 0) >= _FEWEST_TO_MEASURE else costs
    )


def beats_constant(costs: Result) -> bool:
    measured = measured_costs(costs)
    return bool(measured["cost"] < measured["best_constant"]["cost"])


def _of_costs(costs: Result) -> Iterator[str]:
    def against_constant(own: Result) -> str:
        constant = own["best_constant"]
        return f"Deciding {constant['decision']!r} for every row costs {amount(constant['cost'])}."

    low, high = map(amount, costs["interval"])
    held_out = (
        f"The cheapest decisions cost {amount(costs['cost'])} a held-out row (95%: {low} to "
        f"{high}). {against_constant(costs)} Always taking the likeliest class costs "
        f"{amount(costs['cost_of_likeliest'])}."
    )
    if (of_input := costs["input"])["cost"] is None:
        yield held_out
        return
    on_input = (
        f"Against the input's labels the decisions cost {amount(of_input['cost'])} a row. "
        + against_constant(of_input)
    )
    yield from (on_input, held_out) if "labelled" in measured_costs(costs) else (held_out, on_input)
