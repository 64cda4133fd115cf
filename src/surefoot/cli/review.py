from pathlib import Path
from typing import Annotated, Any

import typer

from surefoot.cli.console import print_json, say
from surefoot.cli.flags import Json, given, with_options
from surefoot.errors import InputError, counted, shown
from surefoot.paths import user_path
from surefoot.recipe.resolve import REVIEW_OPTIONS

_DATA = "A name, a file or a folder, as for train."
_CHECKED = "The checks so far: id, label and drawn. A file that does not exist yet holds none."
_NEXT = "How many rows to choose."
_OUT = "The table to write them to."


@with_options(REVIEW_OPTIONS)
def review(
    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)],
    checked: Annotated[Path, typer.Option(metavar="FILE", help=_CHECKED)] = Path("checks.csv"),
    next: Annotated[int | None, typer.Option(metavar="N", help=_NEXT)] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help=_OUT)] = Path("next.csv"),
    json: Json = False,
    **options: Any,
) -> None:
    """Choose the labels that a person should check next: random ones, and the most useful.

    Fill in the table's column label, add its rows to the checks file, and train with --checked.
    """
    import surefoot

    if next is None:
        raise InputError(
            "There is no page for reviewing, only a table to fill in. Give `next=100` to write the "
            "next 100 rows to `out`."
        )
    checked, out = user_path(checked), user_path(out)
    is_first = not checked.exists()
    rows = surefoot.review(data, checked=checked, next=next, out=out, **given(options))
    at_random = int((rows["drawn"] == "random").sum())
    if json:
        counts = {"rows": len(rows), "random": at_random, "chosen": len(rows) - at_random}
        print_json({"out": str(out), **counts})
        return
    say(
        f"{counted(len(rows), 'row')} to check: {at_random:,} drawn at random, and "
        f"{len(rows) - at_random:,} chosen for what they would teach."
    )
    say(
        "From the top down, write each row's true class in the column label, also where "
        "given_label is right. Write drop for a sample that should not be used."
    )
    keep = "save the table as" if is_first else "add its rows to the end of"
    say(f"Then {keep} {shown(checked)}, and train with --checked {shown(checked)}.", wrap=False)
    say(f"Table: {shown(out)}", wrap=False)
