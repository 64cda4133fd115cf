from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.console import print_json, say
from surefoot.cli.flags import Json
from surefoot.cli.printing import print_report
from surefoot.errors import InputError, shown
from surefoot.paths import user_path


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study folder or a run folder.")],
    json: Json = False,
) -> None:
    """Write the report of a study or a run again. A study may be in progress."""
    from surefoot.files.own_outputs import keeping
    from surefoot.reports.run_pages import write_run_report
    from surefoot.reports.study_report import study_report
    from surefoot.runs import layout
    from surefoot.runs.run import read_run
    from surefoot.studies import api
    from surefoot.studies.folder import StudyFolder

    folder = user_path(folder).absolute()
    if StudyFolder(folder).holds_study:
        summary, page = api.report(StudyFolder(folder)).to_dict(), folder / layout.REPORT
        print_json(summary) if json else print_report(study_report(summary), page)
        return
    if not any((folder / name).is_file() for name in (layout.RECIPE, layout.RESULT)):
        raise InputError(
            f"{shown(folder)} holds neither a study nor a run. Give a folder that surefoot study "
            "or surefoot train wrote."
        )
    run = read_run(folder)
    with keeping(folder / layout.REPORT):
        write_run_report(run, folder / layout.REPORT)
    if json:
        print_json(run.to_dict())
    else:
        say(f"Report: {shown(folder / layout.REPORT)}", wrap=False)
