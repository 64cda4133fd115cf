"""What Surefoot raises and warns with.

A message gives the cause, then the fix. It writes an option in backticks, as `reach` or
`order=none`, which the command line shows as --reach or --order none.
"""

import difflib
import errno
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


class InputError(ValueError):
    """Data or an option cannot be used. The message gives the cause, then the fix.

    It is a ValueError. The command line exits with status 2.

    Examples
    --------
    >>> try:
    ...     surefoot.plan("digits", recipe="curiculum")
    ... except surefoot.InputError as error:
    ...     print("Did you mean 'curriculum'?" in str(error))
    True
    """


class DivergedError(RuntimeError):
    """Training produced numbers that are not finite, so there is no result.

    It is a RuntimeError. The command line exits with status 1.

    Examples
    --------
    >>> try:
    ...     surefoot.train("digits", recipe="standard", model="mlp", lr=1e30, progress=False)
    ... except surefoot.DivergedError:
    ...     print("Try a lower lr.")
    Try a lower lr.
    """


class SurefootWarning(UserWarning):
    """The work went on, but its result needs care. It is a UserWarning.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=surefoot.SurefootWarning):
    ...     fitted = surefoot.fit_temperature([0, 1], probs=[0.1, 0.9])  # no row is wrong
    >>> fitted.temperature
    1.0
    """


def warn(message: str) -> None:
    warnings.warn(message, SurefootWarning, stacklevel=3)


Caution = Callable[[str], None]
"""Where a fit says what needs care: `warn`, a run's notes, or `unsaid`."""


def unsaid(message: str) -> None:
    """For a fit that is not the last word, whose cautions would only confuse."""


def quietly() -> AbstractContextManager[None]:
    """For reading a file again, when the first reading has said it all."""
    return warnings.catch_warnings(action="ignore", category=SurefootWarning)


@contextmanager
def warnings_as_notes(notes: list[str]) -> Iterator[None]:
    """What the readers say of a file also belongs on the page about that file."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SurefootWarning)
        yield
    notes += [str(w.message) for w in caught if w.category is SurefootWarning]


def is_of_machine(error: BaseException) -> bool:
    """Whether a disk or a permission is at fault, and not what a file holds."""
    causes = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO
    return isinstance(error, OSError) and error.errno in causes


def machine_trouble(error: BaseException) -> str | None:
    """The message for a disk or a memory that gave out; None for any other error."""
    if isinstance(error, OSError):
        place = f"{shown(Path(str(error.filename)))}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Mend that, and repeat the command."
    # torch has a class for this on a GPU, and only these words on a CPU.
    says_so = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and says_so):
        return (
            "Out of memory. Free some and repeat the command, which keeps what was finished; or "
            "lower `batch_size` or `image_size`, or choose a smaller `model`."
        )
    return None


def suggest(word: object, choices: Iterable[str]) -> str:
    """The fix for a word that is not among `choices`: its near miss, or else the whole list."""
    choices = list(choices)
    near = difflib.get_close_matches(str(word).lower(), [c.lower() for c in choices], n=1)
    if near:
        return f"Did you mean {next(c for c in choices if c.lower() == near[0])!r}?"
    return f"Choose from {listing(choices, limit=20)}."


def listing(items: Iterable[object], limit: int = 8) -> str:
    words = [str(item) for item in items]
    if len(words) <= limit + 1:  # "and 1 more" would be no shorter
        return ", ".join(words)
    return f"{', '.join(words[:limit])} and {len(words) - limit:,} more"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def check_format_version(version: object, newest: int, source: str) -> None:
    if not isinstance(version, int):
        raise InputError(f"{source} has no format_version. Give one that Surefoot wrote.")
    if version > newest:
        raise InputError(
            f"{source} has format version {version}, and this Surefoot reads up to {newest}. "
            "Upgrade Surefoot."
        )


def shown(path: Path) -> str:
    """A path as the user would type it: relative, where it lies below the working directory."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
