"""The one way in for rounds, votes, probabilities and texts to predict on."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from urc2_tasks.config import IntakeSettings
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import fold_name, tidy_label
from urc2_tasks.formats.io.files import check_size, checksum, open_bytes, suffix_of, too_large
from urc2_tasks.formats.io.nested import lift
from urc2_tasks.formats.io.table import MAX_BYTES, Table
from urc2_tasks.presets import PRESETS
from urc2_tasks.registry import discover

SHORTEST = 4
"""No whole file has fewer bytes."""


class ReadOptions(IntakeSettings):
    """What the user says about the input, by flags or in the settings."""

    split: str | None = None


NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Reader(ABC):
    """A subclass in `readers/` is found by itself. One of files sets `suffixes`; any other, `accepts`."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    row_marks: ClassVar[tuple[bytes, ...]] = ()
    """In a text format, what each row has one of. A file with too many rows is then refused unread."""

    source: Any
    options: ReadOptions
    names: Collection[str]
    """The folded names that the caller may look for, by which a header is told from a title."""
    optional: Collection[str]
    """A typed row may end before these columns."""

    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, Path) and suffix_of(source) in cls.suffixes

    @abstractmethod
    def read(self) -> Table:
        """With no `sha256` of its own, the table gets that of its file, or else that of its rows."""

    @staticmethod
    def ends_early(content: bytes) -> bool:
        """Whether a file stops as one that is still being copied does. The inbox then waits."""
        return False


def read_table(
    source: object, names: Iterable[str], options: ReadOptions = NO_OPTIONS, optional: Collection[str] = ()
) -> Table:
    """Of a table that is read already, or of whatever a reader accepts. See `Reader` for the arguments."""
    # A class may be named 0 or 1, but such a cell is no sign of a header.
    names = list(names)
    words = {fold_name(name) for name in names if name and not name.isdigit()}
    table = source if isinstance(source, Table) else _read(source, options, words, optional)
    if not table.columns:
        table.refuse([], "No row could be read. Check that the file's name matches its format.")
        raise table.error("the file is empty. Export it again.")
    if max(map(len, table.columns)) * len(table.rows) > MAX_BYTES:  # Each row is stored with the names.
        raise too_large(table.origin)
    table.sha256 = table.sha256 or hashlib.sha256(ascii(table.rows).encode()).hexdigest()
    table.markers = frozenset(fold_name(tidy_label(marker.strip())) for marker in options.missing)
    lift(table, names)
    for preset in PRESETS.values():
        for nest in preset.nests:
            _lift_texts(table, nest, preset.task.fields)
    return table


def _reader_of(source: object) -> type[Reader]:
    readers: list[type[Reader]] = discover("urc2_tasks.formats.readers", Reader)
    if reader := next((one for one in readers if one.accepts(source)), None):
        return reader
    known = ", ".join(sorted(suffix for one in readers for suffix in one.suffixes))
    advice = f"Save it as one of {known}, with or without .gz."
    with open_bytes(Path(str(source))):  # A wrong path is the likelier cause.
        raise InputError(f"{source}: the name does not end in a known format. {advice}")


def _read(source: object, options: ReadOptions, names: Collection[str], optional: Collection[str]) -> Table:
    reader = _reader_of(source)(source, options, names, optional)
    if not reader.suffixes:
        return reader.read()
    check_size(reader.source, reader.row_marks)
    table = reader.read()
    table.sha256, table.size = table.sha256 or checksum(reader.source), reader.source.stat().st_size
    return table


def is_truncated(path: Path) -> bool:
    """A file that is wrong in some other way is not, so that its fault is named at once."""
    if path.stat().st_size < SHORTEST:
        return True
    try:
        check_size(path, (reader := _reader_of(path)).row_marks)
    except InputError as error:
        return isinstance(error.__cause__, EOFError)
    with open_bytes(path) as stream:
        return reader.ends_early(stream.read())


def _lift_texts(table: Table, nest: str, fields: Sequence[str]) -> None:
    """ChaosNLI keeps its texts in an object. They become columns, and the object keeps the rest."""
    if nest not in table.columns or not set(fields).isdisjoint(table.columns):
        return
    for row in table.rows:
        if isinstance(inner := row.get(nest), dict) and inner.keys() >= set(fields):
            row[nest] = inner = dict(inner)  # A frame's cell is the caller's own.
            row |= {name: inner.pop(name) for name in fields}
    if any(fields[0] in row for row in table.rows):
        table.set_columns([*table.columns, *fields])
