"""Rows of cells as people lay them out: a title above the header, empty rows and repeated headers."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import fold_name, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.presets import KNOWN

HEADER_WITHIN = 30
"""How many lines at the top may hold the header."""

NO_HEADER = "pass --no-header, and name the columns by position from 1, as in --column label=1"

_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?")
_SAMPLE, _SENTENCE = 1000, 3


class Row(NamedTuple):
    line: int
    cells: list[str]
    typed: str
    """What is set aside if the row is bad."""
    fault: str = ""


def header_rank(cells: Sequence[str], position: int, names: Collection[str]) -> tuple[int, bool, int, int]:
    """The row with the most known names is the header; failing that, the first with several cells."""
    filled = [cell for cell in cells if cell]
    return (
        len({name for name in map(fold_name, filled) if name in names}),
        len(filled) > 1,
        -position,
        len(filled),
    )


def _check_header(table: Table, no_header: bool | None) -> None:
    """Refuse a row that passes for the header, and the reverse. None means that the user has not said."""
    if no_header and table.rows:
        if sum(fold_name(str(cell)) in KNOWN for cell in table.rows[0].values()) > 1:
            raise table.error(f"{table.unit} {table.lines[0]} is a header. Leave out --no-header.")
    elif no_header is None and len(table.rows) > 1:
        signs = {_is_like_its_values(table, column) for column in table.columns[:_SAMPLE]}
        if True in signs and False not in signs:
            raise table.error(
                f"seems to have no header, as its first {table.unit} is like the others. "
                f"If it has none, {NO_HEADER}. If it has one, pass --header."
            )


def _is_like_its_values(table: Table, heading: str) -> bool | None:
    """None where the column tells nothing, as with texts and ids."""
    values = [fold_name(str(cell)) for row in table.rows[:_SAMPLE] if (cell := row.get(heading))]
    name = fold_name(heading)
    if name in values:
        return True
    if name in KNOWN:
        return False
    if not values or re.fullmatch(r"column_[0-9]+", name):
        return None
    if all(map(_NUMBER.fullmatch, values)) or _NUMBER.fullmatch(name):
        return all(map(_NUMBER.fullmatch, [name, *values]))
    if 2 * sum(len(value.split()) >= _SENTENCE for value in values) > len(values):
        return None if len(name.split()) >= _SENTENCE else False
    has_digits = [any(map(str.isdigit, value)) for value in (name, *values)]
    return False if all(has_digits[1:]) and not has_digits[0] else None


def fill(
    table: Table,
    above: Sequence[Row],
    rows: Iterator[Row],
    width: int,
    no_header: bool | None,
    optional: Collection[str] | None,
) -> Table:
    """`rows` begin at any header. One may end before the `optional` columns or, with None, anywhere."""
    for row in above:
        if sum(map(bool, row.cells)) >= width:
            cause = f"looks like a row, but the header is on {table.unit} {len(above) + 1}"
            table.add_broken(row.line, cause, row.typed)
    first = Row(0, [str(n) for n in range(1, width + 1)], "") if no_header else next(rows)
    advice = (
        "give each column a name" if optional is None else "put quotes around a text that holds the separator"
    )
    table.columns = columns = _name_columns(first.cells, f"{table.origin}, {table.unit} {first.line}")
    required = (
        n for n, name in enumerate(columns, 1) if optional is not None and fold_name(name) not in optional
    )
    needed = max(required, default=0)
    for line, cells, typed, fault in rows:
        if fault:
            table.add_broken(line, fault, typed)
        elif not any(cells) or (cells == first.cells and first.line):
            pass
        elif any(cells[len(columns) :]) and len(cells) <= len(first.cells):
            table.add_broken(line, f"has values under columns that have no name; {advice}", typed)
        elif len(cells) < needed or any(cells[len(columns) :]):
            cause = f"has {len(cells)} cells where the header has {len(columns)}"
            table.add_broken(line, cause + f"; {advice}" * (len(cells) > len(columns)), typed)
        else:
            table.add(line, dict(zip(columns, cells, strict=False)))
    _drop_margins(table, [name for name, typed in zip(columns, first.cells, strict=False) if not typed])
    _check_header(table, no_header)
    table.has_header_row = True
    return table


def _drop_margins(table: Table, nameless: Sequence[str]) -> None:
    """An empty column with no heading is only a gap beside or within the table."""
    for name in nameless:
        if not any(row.get(name) for row in table.rows):
            table.columns.remove(name)
            for row in table.rows:
                row.pop(name, None)


def _name_columns(header: list[str], where: str) -> list[str]:
    width = max((n for n, name in enumerate(header, 1) if name), default=0)
    if not width:
        raise InputError(f"{where}: a quote in the header is not closed. Close or remove it.")
    columns = [name or f"column_{n}" for n, name in enumerate(header[:width], 1)]
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: the header has {count} columns named {quoted(name)}. Rename all but one.")
    return columns
