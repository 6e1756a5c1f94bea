"""Files of class probabilities by example id, which stand in for a teacher."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from urc2_tasks.errors import some
from urc2_tasks.formats.cells import as_text, quoted
from urc2_tasks.formats.columns import IDS
from urc2_tasks.formats.reader import read_table
from urc2_tasks.formats.table import Table
from urc2_tasks.task import Task

Probabilities = NDArray[np.float64]

SAME = 1e-6
"""Two rows for one id agree if no probability differs by more."""


def read_posteriors(paths: Sequence[Path], task: Task) -> tuple[list[str], Probabilities]:
    """Ids in file order, each once, and their probabilities in the order of the task's classes."""
    headings = _headings(task)
    found: dict[str, tuple[list[float], Path, str, int]] = {}
    for path in paths:
        table = read_table(path, chain(IDS, *headings.values()))
        key_column, columns = _find_columns(table, headings)
        problems = []
        for line, key, row in zip(table.lines, table.texts(key_column), table.rows, strict=True):
            values = [_number(row.get(column)) for column in columns]
            if not key or "\0" in key:
                problems.append((line, "the id is empty or not text"))
            elif fault := _fault(values, columns, row):
                problems.append((line, fault))
            elif key not in found:
                found[key] = values, path, table.unit, line
            elif any(abs(a - b) > SAME for a, b in zip(values, found[key][0], strict=True)):
                _, file, unit, first = found[key]
                problems.append((line, f"the id {quoted(key)} has other values in {file}, {unit} {first}"))
        table.refuse(problems, "Each id needs one row of probabilities, from 0 to 1, that sum to 1.")
    matrix = np.array([entry[0] for entry in found.values()], dtype=np.float64).reshape(-1, len(headings))
    return list(found), matrix / matrix.sum(axis=1, keepdims=True)


def _headings(task: Task) -> dict[str, list[str]]:
    """For each class, the names that its column may have, the least ambiguous first."""
    aliases = defaultdict(list)
    for alias, name in task.aliases.items():
        aliases[name].append(alias)
    return {
        name: [prefix + spelling for spelling in (name, *aliases[name]) for prefix in ("p_", "")]
        for name in task.classes
    }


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
    try:
        return cell if isinstance(cell, float) else float((as_text(cell) or "").replace(",", "."))
    except ValueError:
        return math.nan


def _fault(values: list[float], columns: list[str], row: dict[str, object]) -> str | None:
    # Rounding to two decimals moves each value by up to 0.005.
    rounding = min(max(0.005 * len(values), 0.02), 0.1)
    for column, value in zip(columns, values, strict=True):
        if math.isnan(value):
            return f"{column} is {quoted(as_text(row.get(column)) or '')}, not a number"
        if not 0 <= value <= 1 + rounding:
            return (
                f"{column} is {value:g}, not a probability; apply a softmax to logits, and divide percentages"
            )
    if abs(sum(values) - 1) > rounding:
        return f"the probabilities sum to {sum(values):.4g}, not 1"
    return None
