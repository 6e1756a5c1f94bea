"""CSV and TSV as people save them: any usual separator, titles, empty rows and stray spaces."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from urc2_tasks.formats.io.cells import unguard
from urc2_tasks.formats.io.files import read_lines, suffix_of
from urc2_tasks.formats.io.table import MAX_LINE, Table
from urc2_tasks.formats.read import Reader
from urc2_tasks.formats.readers.header import HEADER_WITHIN, Row, fill, header_rank
from urc2_tasks.formats.readers.lines import marked_form, read_marked

UNPAIRED = 'a quote is not closed, or text follows it; write a quote inside quotes as ""'

_INNER_CR = re.compile(r"\r(?!\r*(?:\n|\Z))")
_HIDDEN_CR = "\ud800"
"""Takes a carriage return past the csv module. No decoded text holds it."""
_ESCAPE = re.compile(r'\\[\\"]')

Lines = Callable[[], Iterator[str]]


class Record(NamedTuple):
    lines: list[str]
    cells: list[str] | None
    """None where the quotes do not pair up."""


class Header(NamedTuple):
    position: int
    separator: str
    width: int


class CsvReader(Reader):
    suffixes = (".csv", ".tsv", ".txt")
    row_marks = (b"\n", b"\r")

    def read(self) -> Table:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        table, lines = Table(str(self.source)), _lines_of(self.source, self.options.encoding)
        top = list(islice(lines(), HEADER_WITHIN))
        if suffix_of(self.source) == ".txt" and self.options.no_header is None and (form := marked_form(top)):
            return read_marked(table, (line.replace(_HIDDEN_CR, "\r") for line in lines()), form)
        separators = ",;\t|" if suffix_of(self.source) == ".csv" else "\t,;|"
        header = _find_shape(top) if self.options.no_header else _find_header(top, separators, self.names)
        if header is None:
            return table
        position, separator, width = header
        above = [Row(n, _split(text, separator), text) for n, text in enumerate(top[:position], 1)]
        records = _body(lambda: islice(lines(), position, None), separator)
        rows = _beside_fragments(_rows(records, position + 1), width)
        return fill(table, above, rows, width, self.options.no_header, self.optional)

    @staticmethod
    def ends_early(content: bytes) -> bool:
        """Many editors write no final line end. A last cell that other rows end with too is whole."""
        if content.rstrip(b"\0").endswith((b"\n", b"\r")):
            return False
        cell = content[max(map(content.rfind, (b",", b";", b"\t", b"|"))) :]
        return len(cell) < 2 or b"\n" in cell or not any(cell + end in content for end in (b"\n", b"\r"))


def _lines_of(path: Path, encoding: str) -> Lines:
    """Where the first line ends in a line feed, a lone carriage return is part of a text."""
    if not next(read_lines(path, encoding=encoding), "").endswith("\n"):
        return lambda: read_lines(path, encoding=encoding)
    return lambda: (
        _INNER_CR.sub(_HIDDEN_CR, line) if "\r" in line else line
        for line in read_lines(path, encoding=encoding, newline="\n")
    )


def _split(line: str, separator: str) -> list[str]:
    return _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _tidy(cells: list[str]) -> list[str]:
    stripped = (cell.replace(_HIDDEN_CR, "\r").strip() for cell in cells)
    return [unguard(cell) if cell[:1] == "'" else cell for cell in stripped]


def _find_header(top: list[str], separators: str, names: Collection[str]) -> Header | None:
    ranks = {}
    for position, line in enumerate(top):
        for separator in separators:
            if cells := [cell for cell in _split(line, separator) if cell]:
                ranks[Header(position, separator, len(cells))] = header_rank(cells, position, names)
    return max(ranks, key=ranks.__getitem__, default=None)


def _find_shape(top: list[str]) -> Header | None:
    """With no header, the separator that splits the most rows alike. In a tie, the rarest in texts."""
    shares: dict[Header, float] = {}
    for separator in "\t|;,":
        widths = Counter(
            len(cells) for _, cells in _body(lambda: iter(top), separator) if cells and any(_tidy(cells))
        )
        for width, rows in widths.most_common(1):
            shares[Header(0, separator, width)] = rows / widths.total() if width > 1 else 0.5
    return max(shares, key=shares.__getitem__, default=None)


def _body(lines: Lines, separator: str) -> Iterator[Record]:
    def with_doubled_quotes() -> Iterator[str]:
        return (_ESCAPE.sub(lambda found: '""' if found[0] == '\\"' else found[0], line) for line in lines())

    source, quoting = lines, None
    if any('\\"' in line for line in lines()):  # As R and some databases write a quote within quotes.
        quoting, escaped = _quoting(lines(), separator), _quoting(with_doubled_quotes(), separator)
        if escaped.faulty < quoting.faulty:
            source, quoting = with_doubled_quotes, escaped
    if separator == "\t" and not (quoting or _quoting(source(), separator)).is_in_use:
        yield from (Record([line], line.split("\t")) for line in lines())
        return
    for record in _parse(source(), separator):
        if record.cells is not None and not (separator == "\t" and _joins_whole_rows(record, separator)):
            yield record
        else:  # An unclosed quote must not take the rows after it along.
            for line in record.lines:
                yield next(_parse([line], separator))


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


class Quoting(NamedTuple):
    """Counts of rows."""

    rows: int
    quoted: int
    doubled: int
    """Those of the quoted that have a quote within quotes."""
    faulty: int

    @property
    def is_in_use(self) -> bool:
        """Whether a tab-separated file quotes its cells, a few faults aside, or has quotes as plain text."""
        return not self.faulty or self.doubled > self.faulty or 2 * self.quoted > self.rows


def _quoting(lines: Iterable[str], separator: str) -> Quoting:
    rows = quoted = doubled = faulty = 0
    for record in _parse(lines, separator):
        rows += 1
        if '"' not in (text := "".join(record.lines)):
            continue
        if (
            record.cells is None
            or _joins_whole_rows(record, separator)
            or not _well_quoted(separator).fullmatch(text)
        ):
            faulty += 1
        else:
            quoted += 1
            doubled += any('"' in cell for cell in record.cells)
    return Quoting(rows, quoted, doubled, faulty)


@cache
def _well_quoted(separator: str) -> re.Pattern[str]:
    cell = rf'(?: *+"(?:[^"]++|"")*+"|[^"{separator}]*+)'
    return re.compile(rf"{cell}(?:[{separator}]{cell})*+[\r\n]*")


def _joins_whole_rows(record: Record, separator: str) -> bool:
    lines, cells = record
    return (
        len(lines) > 1 and 0 < lines[0].count(separator) == lines[-1].count(separator) == len(cells or ()) - 1
    )


def _rows(records: Iterator[Record], line: int) -> Iterator[Row]:
    for lines, cells in records:
        typed = "".join(lines).replace(_HIDDEN_CR, "\r")
        yield Row(line, _tidy(cells or []), typed, UNPAIRED if cells is None else "")
        line += len(lines)


def _beside_fragments(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """A line break in an unquoted text leaves a line of one cell, and a cut row that looks whole."""
    cause = "its text may {} on line {}; put quotes around a text that holds a line break"
    filled = (row for row in rows if row.fault or any(row.cells))
    last = next(filled, None)
    if last is None:
        return
    for row in filled:
        if width > 1 and len(row.cells) == 1 and _is_open_text(last, -1):
            last = last._replace(fault=cause.format("go on", row.line))
        elif width > 1 and len(last.cells) == 1 and _is_open_text(row, 0):
            row = row._replace(fault=cause.format("begin", last.line))
        yield last
        last = row
    yield last


def _is_open_text(row: Row, end: int) -> bool:
    return len(row.cells) > 1 and " " in row.cells[end] and row.typed.strip()[end] != '"'
