import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.console import complain, print_json, say
from surefoot.cli.flags import Callback, Json, Mlflow, Tensorboard, given, with_options
from surefoot.cli.printing import print_report
from surefoot.errors import InputError, shown
from surefoot.files.atomic import json_text
from surefoot.options.declaring import typed
from surefoot.recipe.options import Options

_SPEC = (
    "A TOML file; or quickstart, auto-benchmark, selection-methods, curriculum-small, "
    "prioritization-small, curriculum-paper or prioritization-paper."
)


@with_options(name for name in Options.model_fields if name != "seed")
def study(
    spec: Annotated[str, typer.Argument(metavar="FILE|PRESET", help=_SPEC)],
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help="In place of the study's own data.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The study folder. Default: runs/<its name>.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="How many seeds.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Make just this table or figure, as table-2. Repeatable."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="N", help="Stop training after so long, and report what is finished."),
    ] = None,
    records: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Skip the runs that are recorded here, and add new ones."),
    ] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Show the runs, their protocol and time. Train nothing.")
    ] = False,
    status: Annotated[
        bool, typer.Option("--status", help="Show what is done, running and failed.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Local processes; 0 for none. Default: one a core or GPU."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask cluster.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit to SLURM, and return.")] = False,
    callback: Callback = None,
    tensorboard: Tensorboard = None,
    mlflow: Mlflow = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Compare recipes over several seeds: which is better, by how much, and at what cost.

    The same command again trains only what is missing. An option that is on the grid narrows it,
    and any other overrides the study's own.
    """
    from surefoot.reports.study_plans import plan_report, status_report
    from surefoot.reports.study_report import study_report
    from surefoot.runs.tracking import Tracking
    from surefoot.studies import api

    options = given({**options, "seeds": seeds})
    tracking = given({"callback": callback, "tensorboard": tensorboard, "mlflow": mlflow})
    if plan and status:
        raise InputError("--plan and --status are two different questions. Give one of them.")
    if minutes is not None and (plan or status):
        raise InputError("--minutes has no effect where nothing is trained. Drop it.")
    if status and (only or records):
        raise InputError("--status shows the folder's latest plan. Drop --only and --records.")
    if status:
        from surefoot.studies.analysis import status as read_status

        folder = spec if out is None and Path(spec, "study.json").is_file() else out
        found = read_status(api.folder_of(Path(spec).stem, folder))
        print_json(found) if json else print_report(status_report(found))
    elif plan:
        from surefoot.studies.estimate import describe_plan

        if scheduler or slurm:
            raise InputError("--plan times this machine. Give the cluster's size as --workers.")
        Tracking.checked(callback, tensorboard, mlflow)
        with _naming_keys(options):
            planned, study_folder = api.prepare(spec, data, out, options, only or ())
        kept = api.records_of(records, planned, study_folder)
        described = describe_plan(planned, study_folder, kept, api.slots_for(planned, workers))
        print_json(described) if json else print_report(plan_report(described))
    else:
        how: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "slurm": slurm}
        how |= {"only": only or (), "minutes": minutes, "records": records}
        try:
            with _naming_keys(options), _interrupted_by_sigterm():
                result = api.study(spec, data=data, out=out, **how, **tracking, **options)
        except KeyboardInterrupt:
            complain("Stopped", "The same command resumes each run from its last checkpoint.")
            raise typer.Exit(1) from None
        summary, jobs = result.to_dict(), [job.job_id for job in result.jobs]
        if json:
            print_json(summary | ({"jobs": jobs} if slurm else {}))
        elif jobs:
            say(f"Submitted {', '.join(jobs)}. You may log out; --status shows how far they are.")
            say(f"They will write {shown(result.out / 'report.html')}", wrap=False)
        else:
            print_report(study_report(summary), result.out / "report.html")
        if summary["counts"]["failed"]:
            raise typer.Exit(1)


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _naming_keys(flags: Mapping[str, Any]) -> Iterator[None]:
    """An error names an option as the study file would, unless the user gave it as a flag."""

    def as_key(match: re.Match[str]) -> str:
        name, option, value = match.groups()
        if option in flags or option not in (*Options.model_fields, "recipe", "seeds"):
            return match[0]
        return f"{name} = {json_text(typed(value))}" if value else name

    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"`((\w+)[\w.]*)(?:=([^`]*))?`", as_key, str(error))) from error
