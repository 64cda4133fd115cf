"""The file of the option `classes`."""

from collections import Counter
from pathlib import Path

from surefoot.errors import InputError, listing, shown
from surefoot.files.delimited import text_lines
from surefoot.files.formats import check_format
from surefoot.files.table import Table
from surefoot.files.tables import is_table, read_table

_NAMES = ("name", "class", "label", "category", "class_name", "classes")


def read_classes(source: Path | Table, encoding: str | None) -> dict[str, str]:
    """Each class's description, or "", in the file's order."""
    path = source.path if isinstance(source, Table) else source
    names = _listed(source, encoding) if isinstance(source, Path) else None
    descriptions = [""] * len(names or ())
    if names is None:
        table = read_table(source, encoding)
        if len(table) == 1 and path.suffix.lower() == ".json":  # each name with its description
            return {name: str(table.text(name)[0]) for name in table.columns}
        if column := table.find(*_NAMES):
            names = table.text(column).tolist()
        elif len(table.columns) == 1:  # a file of one column has no header
            names = [*table.columns * isinstance(source, Path), *table.text(table.columns[0])]
        else:
            raise InputError(
                f"`classes`: {table.name} has no column 'name', only {listing(table.columns)}. "
                "Give a name a line, or a table of name and description."
            )
        described = table.find("description", "definition")
        descriptions = table.text(described).tolist() if described else [""] * len(names)
    twice = [name for name, count in Counter(names).items() if count > 1]
    if twice or "" in names or len(names) < 2:
        cause = "an empty name" if "" in names else f"{twice[0]!r} twice" if twice else "too few"
        raise InputError(f"`classes`: {shown(path)} has {cause}. Name two or more, each once.")
    return dict(zip(names, descriptions, strict=True))


def _listed(path: Path, encoding: str | None) -> list[str] | None:
    """The names in a file that has one a line. None for a table."""
    if not path.is_file():
        raise InputError(f"`classes`: {shown(path)} is not a file. Give one with a name a line.")
    check_format(path)
    if path.suffix.lower() != ".txt" and is_table(path):
        return None
    names = [*filter(None, map(str.strip, text_lines(path, encoding)))]
    return None if names and "description" in names[0].lower()[4:] else names
