from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.console import print_json, say
from surefoot.cli.flags import Json
from surefoot.cli.printing import print_report
from surefoot.errors import shown


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study folder or a run folder.")],
    json: Json = False,
) -> None:
    """Write the report of a study or a run again. A study may be in progress."""
    import surefoot
    from surefoot.reports.study_report import study_report
    from surefoot.runs.layout import REPORT

    found = surefoot.report(folder)
    if json:
        print_json(found.to_dict())
    elif "arms" in (result := found.to_dict()):
        print_report(study_report(result), found.out / REPORT)
    else:
        say(f"Report: {shown(found.out / REPORT)}", wrap=False)
