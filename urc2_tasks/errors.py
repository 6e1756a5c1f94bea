"""Failures that a user can act on. Each is shown as its message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

SHOWN = 10


class Urc2Error(Exception):
    exit_code = 1


class InputError(Urc2Error):
    """A file, a setting or an argument is wrong, so trying again unchanged cannot help."""

    exit_code = 2


class DatasetHeldError(InputError):
    """A run holds the lock that an undo or a change needs."""


class RunEndedError(Urc2Error):
    """A write was refused because its run no longer holds the dataset."""


class DamagedError(Urc2Error):
    """An artifact is missing or fails its checksum. A run makes it again."""

    job_code = 4
    """The exit code with which a job asks for that."""


def cause_of(error: BaseException) -> str:
    """For the record of a failure. One that we did not foresee is named by its type."""
    return str(error) if isinstance(error, Urc2Error) else f"{type(error).__name__}: {error}"


def some(items: Iterable[object], total: int, separator: str = ", ") -> str:
    """The first few of `total` items, and how many were left out."""
    shown = [str(item) for item in islice(items, SHOWN)]
    if total > len(shown):
        shown.append(f"and {total - len(shown):,} more")
    return separator.join(shown)


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A question that names the nearest of the known names, with a space before it. Empty if none is near."""
    names = {name.casefold(): name for name in known}
    near = get_close_matches(typed.casefold(), names, n=1, cutoff=0.7)
    return f" Did you mean {names[near[0]]!r}?" if near else ""
