"""The user's own columns, and which of them name sources such as vendors."""

import json
from functools import cache

import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.ledger import examples

MOST_VALUES, LONGEST, FEWEST_EACH = 2000, 100, 3
"""A column with more values, longer ones, or fewer examples for each on average, names no source."""
MOST_COLUMNS = 8


def user_cells(run: Run, rows: pd.DataFrame) -> list[dict[str, object]]:
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    parse = cache(json.loads)
    return [parse(extras.get(revision, "{}")) for revision in rows["revision_id"].tolist()]


def names_sources(values: pd.Index, size: int) -> bool:
    """Whether a column of this many cells, with these distinct values, can name vendors or the like."""
    return len(values) <= min(MOST_VALUES, size / FEWEST_EACH) and values.str.len().max() <= LONGEST


def source_names(run: Run, rows: pd.DataFrame) -> dict[str, "pd.Series[str]"]:
    """The cells of the columns that name several sources, those with the fewest first."""
    cells, found = user_cells(run, rows), []
    for name in dict.fromkeys(name for row in cells for name in row):
        values = pd.Series([as_text(row.get(name)) or "" for row in cells], rows.index, object)
        if len(sources := pd.Index(values.unique())) > 1 and names_sources(sources, len(rows)):
            found.append((len(sources), name, values))
    return {name: values for _, name, values in sorted(found, key=lambda one: one[0])[:MOST_COLUMNS]}
