"""CSV and TSV as people save them: any usual separator, titles, empty rows and stray spaces."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from urc2_tasks.errors import InputError
from urc2_tasks.formats.cells import fold_name, quoted, unguard
from urc2_tasks.formats.limits import MAX_LINE
from urc2_tasks.formats.source import read_lines, suffix_of
from urc2_tasks.formats.table import Table

HEADER_WITHIN = 30
"""How many lines at the top may hold the header."""

_TAB_CELL = r'(?: *+"(?:[^"]++|"")*+"|[^"\t]*+)'
_WELL_QUOTED = re.compile(rf"{_TAB_CELL}(?:\t{_TAB_CELL})*+[\r\n]*")


class Record(NamedTuple):
    lines: list[str]
    cells: list[str] | None
    """None where the quotes do not pair up."""


class Header(NamedTuple):
    position: int
    separator: str
    width: int


def read_delimited(path: Path, names: Collection[str], optional: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    table = Table(path)
    top = list(islice(read_lines(path), HEADER_WITHIN))
    header = _find_header(top, ",;\t|" if suffix_of(path) == ".csv" else "\t,;|", names)
    if header is None:
        return table
    for line, text in enumerate(top[: header.position], 1):
        if sum(map(bool, _split(text, header.separator))) >= header.width:
            table.add_broken(line, f"looks like a row, but the header is on line {header.position + 1}", text)
    _fill(table, _body(path, header), header.position + 1, optional)
    return table


def _split(line: str, separator: str) -> list[str]:
    return _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _tidy(cells: list[str]) -> list[str]:
    return [unguard(cell) if cell[:1] == "'" else cell for cell in map(str.strip, cells)]


def _find_header(top: list[str], separators: str, names: Collection[str]) -> Header | None:
    """The line and separator that give the most known names; failing that, the first with several cells."""
    ranks = {}
    for position, line in enumerate(top):
        for separator in separators:
            if cells := [cell for cell in _split(line, separator) if cell]:
                known = len({name for name in map(fold_name, cells) if name in names})
                ranks[Header(position, separator, len(cells))] = known, len(cells) > 1, -position, len(cells)
    return max(ranks, key=ranks.__getitem__, default=None)


def _body(path: Path, header: Header) -> Iterator[Record]:
    def lines() -> Iterator[str]:
        return islice(read_lines(path), header.position, None)

    if header.separator == "\t" and not _uses_quotes(_parse(lines(), "\t")):
        yield from (Record([line], line.split("\t")) for line in lines())
        return
    for record in _parse(lines(), header.separator):
        if record.cells is not None:
            yield record
        else:  # An unclosed quote must not take the rows after it along.
            for line in record.lines:
                yield next(_parse([line], header.separator))


def _parse(lines: Iterable[str], separator: str) -> Iterator[Record]:
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(take(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        yield Record(taken.copy(), cells)
        taken.clear()


def _uses_quotes(records: Iterator[Record]) -> bool:
    """Whether a tab-separated file quotes its cells, as spreadsheets do, or has quotes as plain text."""
    tabs = None
    for lines, cells in records:
        text = "".join(lines)
        tabs = text.count("\t") if tabs is None else tabs
        joins_whole_rows = len(lines) > 1 and lines[0].count("\t") == lines[-1].count("\t") == tabs
        if cells is None or joins_whole_rows or ('"' in text and not _WELL_QUOTED.fullmatch(text)):
            return False
    return True


def _fill(table: Table, records: Iterator[Record], line: int, optional: Collection[str]) -> None:
    first = next(records)
    header = _tidy(first.cells or [])
    table.columns = columns = _name_columns(header, f"{table.path}, line {line}")
    needed = max((n for n, name in enumerate(columns, 1) if fold_name(name) not in optional), default=0)
    line += len(first.lines)
    for lines, raw in records:
        cells = _tidy(raw or [])
        if raw is None:
            cause = 'a quote is not closed, or text follows it; write a quote inside quotes as ""'
            table.add_broken(line, cause, "".join(lines))
        elif not any(cells) or cells == header:
            pass
        elif len(cells) < needed or any(cells[len(columns) :]):
            cause = f"has {len(cells)} cells where the header has {len(columns)}"
            advice = "; put quotes around a text that holds the separator" * (len(cells) > len(columns))
            table.add_broken(line, cause + advice, "".join(lines))
        else:
            table.add(line, dict(zip(columns, cells, strict=False)))
        line += len(lines)


def _name_columns(header: list[str], where: str) -> list[str]:
    width = max((n for n, name in enumerate(header, 1) if name), default=0)
    if not width:
        raise InputError(f"{where}: a quote in the header is not closed. Close or remove it.")
    columns = [name or f"column_{n}" for n, name in enumerate(header[:width], 1)]
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: the header has {count} columns named {quoted(name)}. Rename all but one.")
    return columns
