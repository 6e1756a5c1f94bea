"""CSV and TSV as people save them: any usual separator, titles, empty rows and stray spaces."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from urc2_tasks.formats.cells import unguard
from urc2_tasks.formats.grid import HEADER_WITHIN, Row, check_titles, fill, header_rank
from urc2_tasks.formats.limits import MAX_LINE
from urc2_tasks.formats.source import UTF8, read_lines, suffix_of
from urc2_tasks.formats.table import Table

UNPAIRED = 'a quote is not closed, or text follows it; write a quote inside quotes as ""'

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


def read_delimited(
    path: Path, names: Collection[str], optional: Collection[str], encoding: str = UTF8
) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    table = Table(path)
    top = list(islice(read_lines(path, encoding=encoding), HEADER_WITHIN))
    header = _find_header(top, ",;\t|" if suffix_of(path) == ".csv" else "\t,;|", names)
    if header is None:
        return table
    above = [Row(n, _split(text, header.separator), text) for n, text in enumerate(top[: header.position], 1)]
    check_titles(table, above, header.width)
    rows = _rows(_body(path, header, encoding), header.position + 1)
    fill(table, rows, optional, "put quotes around a text that holds the separator")
    return table


def _split(line: str, separator: str) -> list[str]:
    return _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _tidy(cells: list[str]) -> list[str]:
    return [unguard(cell) if cell[:1] == "'" else cell for cell in map(str.strip, cells)]


def _find_header(top: list[str], separators: str, names: Collection[str]) -> Header | None:
    ranks = {}
    for position, line in enumerate(top):
        for separator in separators:
            if cells := [cell for cell in _split(line, separator) if cell]:
                ranks[Header(position, separator, len(cells))] = header_rank(cells, position, names)
    return max(ranks, key=ranks.__getitem__, default=None)


def _body(path: Path, header: Header, encoding: str) -> Iterator[Record]:
    def lines() -> Iterator[str]:
        return islice(read_lines(path, encoding=encoding), header.position, None)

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


def _rows(records: Iterator[Record], line: int) -> Iterator[Row]:
    for lines, cells in records:
        yield Row(line, _tidy(cells or []), "".join(lines), UNPAIRED if cells is None else "")
        line += len(lines)
