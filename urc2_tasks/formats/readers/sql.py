"""The answer to a SQL query."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from decimal import Decimal

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table as limits
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import Reader

ORIGIN = "query"
"""It is stored and shown, so it says nothing of the database."""


@dataclass(frozen=True)
class SqlQuery:
    """`datasets.sql_sources` makes one. It runs each time that it is read."""

    ask: Callable[[], AbstractContextManager[tuple[Sequence[str], Iterable[Sequence[object]]]]] = field(
        repr=False
    )


class SqlReader(Reader):
    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, SqlQuery)

    def read(self) -> Table:
        with self.source.ask() as (header, rows):
            table, values, size = Table(ORIGIN, "row", list(header)), 0, 0
            if twice := [name for n, name in enumerate(header) if name in header[:n]]:
                raise table.error(f"two columns are named {twice[0]!r}. Rename one of them with AS.")
            for number, row in enumerate(rows, 1):
                cells = list(map(_plain, row))
                more_values, more_bytes = _size(cells)
                values, size = values + more_values - 1, size + more_bytes
                _check_limits(number, values, size)
                table.add(number, dict(zip(header, cells, strict=True)))
        return table


def _check_limits(rows: int, values: int, size: int) -> None:
    for found, most, what in [
        (rows, limits.MAX_ROWS, "rows"),
        (values, limits.MAX_VALUES, "values"),
        (size, limits.MAX_BYTES, "bytes"),
    ]:
        if found > most:
            raise InputError(f"The query gives more than {most:,} {what}. Narrow it with WHERE.")


def _plain(cell: object) -> object:
    match cell:
        case None | str() | int() | float() | dict():
            return cell
        case list() | tuple():
            return list(map(_plain, cell))
        case Decimal() if cell.is_finite() and cell == cell.to_integral_value():
            return int(cell)
        case Decimal() if not cell.is_finite() or Decimal(repr(float(cell))) == cell:
            return float(cell)
        case bytes() | memoryview():
            return bytes(cell)
    return str(cell)


def _size(cell: object, depth: int = 0) -> tuple[int, int]:
    """How many values it holds with itself, and about how many bytes."""
    if isinstance(cell, str | bytes):
        return 1, len(cell)
    if not isinstance(cell, list | dict):
        return 1, 1
    if depth > limits.MAX_NESTING:
        raise InputError(f"The query gives JSON nested more than {limits.MAX_NESTING} levels deep.")
    parts = [_size(one, depth + 1) for one in (cell.values() if isinstance(cell, dict) else cell)]
    return 1 + sum(values for values, _ in parts), sum(size for _, size in parts)
