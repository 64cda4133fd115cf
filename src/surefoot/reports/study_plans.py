"""What a study would train, and how far it has come."""

from surefoot.reports.document import Grid, Report, Section
from surefoot.reports.run_report import duration
from surefoot.reports.study_summary import Record, progress_words, state_of

_MOST_RUNS = 60
_PROTOCOL = {
    "model": "model",
    "lr": "rate",
    "batch_size": "batch",
    "budget": "budget",
    "scores": "scores",
}


def plan_report(plan: Record) -> Report:
    protocols = {
        title: ["–" if arm[key] is None else str(arm[key]) for arm in plan["arms"]]
        for key, title in _PROTOCOL.items()
    }
    varied = {title: cells for title, cells in protocols.items() if len({*cells} - {"–"}) > 1}
    shared = [
        f"{title}: {value}"
        for title, cells in protocols.items()
        for value in {*cells} - {"–"}
        if title not in varied
    ]
    rows = [
        [
            arm["name"],
            *(cells[row] for cells in varied.values()),
            *(f"{count:,}" for count in (len(arm["seeds"]), arm["to_train"])),
            "–" if arm["steps"] is None else f"{arm['steps']:,}",
            "–" if arm["steps"] is None else f"{arm['epoch_equivalents']:.1f}",
            f"{arm['upfront_epoch_equivalents']:.1f}",
        ]
        for row, arm in enumerate(plan["arms"])
    ]
    grid = Grid(["arm", *varied, "seeds", "to train", "steps a run", "cost", "beforehand"], rows)
    totals = [f"{plan['runs']:,} runs, {plan['to_train']:,} to train, in {plan['steps']:,} steps."]
    if departures := dict.fromkeys(d for arm in plan["arms"] for d in arm["departures"]):
        totals.insert(0, f"Arms with {', '.join(departures)} get no published figures.")
    if plan["to_train"]:
        totals.append(
            f"About {duration(plan['seconds'])} of training with --workers {plan['workers']}, "
            "and a few seconds a run for its report."
        )
    arms = Section(findings=["; ".join(shared)], grid=grid, in_terminal=True)
    return Report(plan["title"], None, [arms, Section(findings=totals, in_terminal=True)])


def status_report(status: Record) -> Report:
    notable = [run for run in status["runs"] if run["state"] not in ("done", "waiting")]
    lines = [*map(state_of, notable[:_MOST_RUNS]), f"Runs: {progress_words(status['counts'])}."]
    return Report(status["title"], None, [Section(findings=lines, in_terminal=True)])
