"""`surefoot.report`: the report of a run or of a study, written again."""

from pathlib import Path

from surefoot.errors import InputError, shown
from surefoot.files.own_outputs import keeping
from surefoot.paths import user_path
from surefoot.reports.run_pages import write_run_report
from surefoot.runs import layout
from surefoot.runs.run import Run, read_run
from surefoot.studies import api
from surefoot.studies.folder import StudyFolder


def report(folder: str | Path | Run | api.Study) -> Run | api.Study:
    """Read a run or a study from its folder, and write its report.html again.

    Parameters
    ----------
    folder : str, Path, Run or Study
        A study may be in progress.

    Returns
    -------
    Run or Study

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", out="runs/first", progress=False)
    >>> surefoot.report("runs/first").tables()["Class by class"].shape
    (10, 4)
    """
    folder = user_path(folder.out if isinstance(folder, Run | api.Study) else folder).absolute()
    if StudyFolder(folder).holds_study:
        return api.report(StudyFolder(folder))
    if not any((folder / name).is_file() for name in (layout.RECIPE, layout.RESULT)):
        raise InputError(
            f"{shown(folder)} holds neither a study nor a run. Give a folder that surefoot study "
            "or surefoot train wrote."
        )
    run = read_run(folder)
    with keeping(folder / layout.REPORT):
        write_run_report(run, folder / layout.REPORT)
    return run
