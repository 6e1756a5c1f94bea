"""Files of class probabilities by example id, which stand in for a teacher."""

import logging
import math
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.classes import list_classes
from urc2_tasks.formats.io.cells import as_text, quoted, text_fault
from urc2_tasks.formats.io.files import UTF8, check_size
from urc2_tasks.formats.io.table import Problem, Table
from urc2_tasks.formats.read import ReadOptions, read_table
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.presets import IDS
from urc2_tasks.task import Task

log = logging.getLogger(__name__)

SAME = 1e-6
"""Two rows for one id agree if no probability differs by more."""
ADVICE = "Each id needs one row of probabilities, from 0 to 1, that sum to 1."
SET_ADVICE = "Each id needs one row, with each class's own probability from 0 to 1."
_CLASH = "{1} {2}: the id {0!r:.82} has other values in {4} {5}"
_NO_PROBABILITY = "{:g}, not a probability; apply a softmax to logits, and divide percentages"
LARGE = 2**20
"""Bytes."""
_PLAIN = (string.ascii_letters + string.digits + "_-+.:/#@,\n").encode()

_Part = tuple[Table, pd.DataFrame, Floats]
"""One file: its notes, each row's id and line, and its values."""


def read_posteriors(paths: Sequence[Path], task: Task, encoding: str = UTF8) -> tuple[list[str], Floats]:
    """Ids in file order, each once, and their probabilities in the order of the task's classes."""
    headings, places, parts = _headings(task), [], []
    advice = SET_ADVICE if task.is_multi_label else ADVICE
    for path in paths:
        found = _read_plain(path, task, headings, encoding) or _read(path, task, headings, encoding, advice)
        table, ids, values = found
        log.info("%s", " ".join(table.notes))
        parts.append(values)
        places.append(ids.assign(at=f"{table.origin}, {table.unit}")[["id", "at", "line"]])
    rows, values = pd.concat(places, ignore_index=True), np.vstack(parts)
    numbers = pd.factorize(rows["id"])[0]
    firsts = np.unique(numbers, return_index=True)[1]
    if len(others := np.flatnonzero((np.abs(values - values[firsts[numbers]]) > SAME).any(axis=1))):
        clashes = (_CLASH.format(*rows.iloc[n], *rows.iloc[firsts[numbers[n]]]) for n in others)
        raise InputError(f"{some(clashes, len(others), chr(10))}\n{advice}")
    sums = 1 if task.is_multi_label else values[firsts].sum(axis=1, keepdims=True)
    return rows["id"][firsts].tolist(), np.minimum(values[firsts] / sums, 1)


def _read(path: Path, task: Task, headings: dict[str, list[str]], encoding: str, advice: str) -> _Part:
    table = read_table(path, chain(IDS, *headings.values()), ReadOptions(encoding=encoding))
    key, columns = _find_columns(table, headings)
    _note_columns(table, task, key, columns)
    values = np.array([[_number(row.get(one)) for row in table.rows] for one in columns], float).T
    table.refuse(_faults(table, key, values, columns, are_shares=not task.is_multi_label), advice)
    return table.reshaped([]), pd.DataFrame({"id": table.texts(key), "line": table.lines}), values


def _read_plain(path: Path, task: Task, headings: dict[str, list[str]], encoding: str) -> _Part | None:
    """A large CSV file as a program writes it, with no object for each cell. None leaves it to `_read`."""
    if path.suffix != ".csv" or encoding != UTF8 or not path.is_file() or path.stat().st_size < LARGE:
        return None
    check_size(path, [b"\n"])
    content = path.read_bytes()
    if content.translate(None, _PLAIN):
        return None
    names = content[: content.find(b"\n")].decode().split(",")
    try:
        key, columns = _find_columns(table := Table(str(path), columns=names, rows=[{}]), headings)
        kinds = {key: pa.large_string()} | dict.fromkeys(columns, pa.float64())
        cells = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False),
            csv.ParseOptions(ignore_empty_lines=False),
            csv.ConvertOptions(column_types=kinds, null_values=[]),
        )
    except (InputError, pa.ArrowException):
        return None
    if sorted(names) != sorted(kinds):
        return None
    ids, values = cells[key].to_pandas(), np.array([cells[one].to_numpy() for one in columns]).T
    if ids.empty or (ids == "").any() or _unsound(values, are_shares=not task.is_multi_label)[0].any():
        return None
    _note_columns(table, task, key, columns)
    return table, pd.DataFrame({"id": ids, "line": np.arange(len(ids)) + 2}), values


def _note_columns(table: Table, task: Task, key: str, columns: list[str]) -> None:
    table.note_columns({"id": [key], f"the probabilities of {list_classes(task)}": columns})


def _unsound(values: Floats, *, are_shares: bool) -> tuple[Mask, Mask, Floats]:
    """Those rows, the values that are no probability, and each row's sum."""
    # Rounding to two decimals moves each value by up to 0.005.
    rounding = min(max(0.005 * values.shape[1], 0.02), 0.1) if are_shares else SAME
    with np.errstate(invalid="ignore"):
        wrong, sums = ~((values >= 0) & (values <= 1 + rounding)), values.sum(axis=1)
    return wrong.any(axis=1) | ((np.abs(sums - 1) > rounding) & are_shares), wrong, sums


def _faults(
    table: Table, key: str, values: Floats, columns: list[str], *, are_shares: bool
) -> Iterator[Problem]:
    unsound, wrong, sums = _unsound(values, are_shares=are_shares)
    for n, (line, name) in enumerate(zip(table.lines, table.texts(key), strict=True)):
        if fault := text_fault(name, "id"):
            yield line, fault
        elif unsound[n] and not wrong[n].any():
            yield line, f"the probabilities sum to {sums[n]:.4g}, not 1"
        elif unsound[n]:
            column, value = columns[wrong[n].argmax()], values[n, wrong[n].argmax()]
            typed = f"{quoted(as_text(table.rows[n].get(column)) or '')}, not a number"
            yield line, f"{column} is {typed if math.isnan(value) else _NO_PROBABILITY.format(value)}"


def _headings(task: Task) -> dict[str, list[str]]:
    """For each class, the names that its column may have, the least ambiguous first."""
    spellings = [*zip(task.classes, task.classes, strict=True), *task.aliases.items()]
    headings: dict[str, list[str]] = defaultdict(list)
    for spelling, name in spellings:
        headings[name] += [f"p_{spelling}", spelling]
    return headings


def _find_columns(table: Table, headings: dict[str, list[str]]) -> tuple[str, list[str]]:
    advice = "A probability file has an id column, and a column named after each class."
    key = table.find(*IDS)
    if key is None:
        raise table.missing("id column", advice)
    columns = {name: table.find(*names) for name, names in headings.items()}
    if missing := [name for name, column in columns.items() if column in (None, key)]:
        raise table.missing(f"column for {some(missing, len(missing))}", advice)
    if not table.rows and not table.broken:
        raise table.missing("rows", "Export it again.")
    return key, [column for column in columns.values() if column]


def _number(cell: object) -> float:
    """No probability has thousands, so a comma can only be a decimal one."""
    if isinstance(cell, float):
        return cell
    try:
        text = cell if isinstance(cell, str) else as_text(cell) or ""
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
