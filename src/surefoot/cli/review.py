import sys
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefoot.cli.console import flag, print_json, say
from surefoot.cli.flags import Json, given, with_options
from surefoot.errors import InputError, counted, shown, warn
from surefoot.extras import require_extra
from surefoot.paths import user_path
from surefoot.progress import ConsoleProgress
from surefoot.recipe.resolve import REVIEW_OPTIONS

if TYPE_CHECKING:
    from surefoot.reviewing.session import Session
    from surefoot.runs.aims import Aim
    from surefoot.runs.subject import Subject

_DATA = "A name, a file or a folder, as for train; or a run's folder."
_CHECKED = "The file of answers, which need not exist yet. Default: the run's, or checks.csv."
_PORT = "The page's port on 127.0.0.1. Default: the last one, or any that is free."
_BROWSER = "Open the page in the browser. Default: yes."
_NEXT = "In place of the page, write so many rows to a table."
_AIM = "model, for a better model; or estimate, for the narrowest intervals. Default: model."
_TARGET = "First improve the model, then draw the checks that carry a promise of this accuracy."
_CHECKER = "Who answers. It goes into the file."
_OUT = "That table. Default: next.csv."


@with_options(REVIEW_OPTIONS)
def review(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    checked: Annotated[Path | None, typer.Option(metavar="FILE", help=_CHECKED)] = None,
    port: Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help=_PORT)] = None,
    browser: Annotated[bool | None, typer.Option(help=_BROWSER, show_default=False)] = None,
    next: Annotated[int | None, typer.Option(metavar="N", help=_NEXT)] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT)] = None,
    aim: Annotated[str | None, typer.Option(metavar="NAME", help=_AIM)] = None,
    target_accuracy: Annotated[float | None, typer.Option(metavar="A", help=_TARGET)] = None,
    checker: Annotated[str | None, typer.Option(metavar="NAME", help=_CHECKER)] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Check labels on a page in your browser: random ones, the most useful, suspects and copies.

    Every answer is saved to the checks file at once. Then train with --checked.
    """
    from surefoot.runs.aims import Aim
    from surefoot.runs.subject import Subject

    if next is None and out is not None:
        raise InputError("`out` has no effect on the page, which saves to `checked`. Give `next`.")
    if next is not None and (port is not None or browser is not None):
        name = "--no-browser or --browser" if port is None else "`port`"
        raise InputError(f"{name} has no effect with `next`, which opens no page. Drop it.")
    options = given(options)
    subject, wanted = Subject.of(data, checked, options), Aim.of(aim, target_accuracy)
    if subject.checked and not subject.checks_file:
        raise InputError("The run has several files of checks. Give one to add to, as `checked`.")
    checked = subject.checks_file or Path("checks.csv")
    if next is None:
        session = _session(replace(subject, checked=checked), options, wanted, checker or "")
        _serve(session, port, browser is not False, json)
    else:
        asked = {"aim": aim, "target_accuracy": target_accuracy, "checker": checker}
        _write_next(data, checked, next, user_path(out or "next.csv"), options | asked, json)


def _session(subject: "Subject", options: dict[str, Any], aim: "Aim", checker: str) -> "Session":
    require_extra("review", "The page")
    from surefoot.reviewing.session import Session

    progress = ConsoleProgress()
    with progress.stage("Reading the data"):
        session = Session(subject, _as_flags(options), aim, checker)
    for line in session.job.description():
        progress.say(line)
    for note in session.job.notes:
        warn(note)
    return session


def _serve(session: "Session", port: int | None, browser: bool, json: bool) -> None:
    from surefoot.reviewing.server import Server

    server, file = Server(session, port), shown(session.file.path)
    if json:
        print_json({"url": server.address, "checked": file})
    else:
        say(f"Review at {server.address}", "bold", wrap=False)
        say(f"Every answer is saved to {file} at once. Press Ctrl+C to stop.", wrap=False)
    sys.stdout.flush()
    if browser:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    server.run()
    if not json and any(answer.label for answer in session.file.answers.values()):
        say("To train with the answers:")
        say(f"  {session.command()}", wrap=False)


def _as_flags(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            for each in value if isinstance(value, list) else [value]:
                words += [flag(name), each]
    return words


def _write_next(
    data: str, checked: Path, next: int, out: Path, options: dict[str, Any], json: bool
) -> None:
    import surefoot
    from surefoot.data.check_files import ANSWER, CHANCE, CHECKER, DRAWN, GIVEN
    from surefoot.reports.labels import outlook_sentence
    from surefoot.runs.reviewing import columns_of

    rows = surefoot.review(data, checked=checked, next=next, out=out, **options)
    kinds = rows[DRAWN].mask(rows[CHANCE].notna(), "random") if CHANCE in rows else rows[DRAWN]
    counts = {kind: int((kinds == kind).sum()) for kind in ("random", "chosen", "again")}
    if json:
        print_json({"out": str(out), "rows": len(rows), **counts, "outlook": rows.attrs["outlook"]})
        return
    say(
        f"{counted(len(rows), 'row')} to check: {counts['random']:,} drawn at random, "
        f"{counts['chosen']:,} chosen for their use, and {counts['again']:,} asked again."
    )
    if outlook := rows.attrs["outlook"]:
        say(outlook_sentence(outlook))
    answer, shows = (ANSWER, "label") if ANSWER in rows else ("label", GIVEN)
    say(
        f"From the top down, write each row's true class in the column {answer}, also where "
        f"{shows} is right. Write drop for a sample that should not be used."
    )
    keep = "save the table as"
    if above := columns_of(checked):
        needed = [list(rows).index(name) + 1 for name in (DRAWN, CHANCE, CHECKER) if name in rows]
        shared = max(len(above), *needed)
        some = f", up to the column {rows.columns[shared - 1]}," * (shared < len(rows.columns))
        keep = f"add its rows{some} to the end of"
    use = "estimate" if options["aim"] == "estimate" else "train"
    say(f"Then {keep} {shown(checked)}, and {use} with --checked {shown(checked)}.", wrap=False)
    say(f"Table: {shown(out)}", wrap=False)
