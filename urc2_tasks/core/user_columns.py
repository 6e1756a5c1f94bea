"""The user's own columns, and which of them name sources such as vendors."""

import json
from collections.abc import Iterable
from functools import cache

import pandas as pd

from urc2_tasks.formats.io.cells import as_text

MOST_VALUES, LONGEST, FEWEST_EACH = 2000, 100, 3
"""A column with more values, longer ones, or fewer examples for each on average, names no source."""
MOST_COLUMNS = 8

Cells = list[dict[str, object]]


def cells_of(extras: Iterable[str]) -> Cells:
    return list(map(cache(json.loads), extras))


def names_sources(values: pd.Index, size: int) -> bool:
    """Whether a column of this many cells, with these distinct values, can name vendors or the like."""
    return len(values) <= min(MOST_VALUES, size / FEWEST_EACH) and values.str.len().max() <= LONGEST


def naming_sources(cells: Cells, index: pd.Index) -> dict[str, "pd.Series[str]"]:
    """The columns that name several sources, those with the fewest first."""
    found = []
    for name in dict.fromkeys(name for row in cells for name in row):
        values = pd.Series([as_text(row.get(name)) or "" for row in cells], index, object)
        if len(sources := pd.Index(values.unique())) > 1 and names_sources(sources, len(index)):
            found.append((len(sources), name, values))
    return {name: values for _, name, values in sorted(found, key=lambda one: one[0])[:MOST_COLUMNS]}
