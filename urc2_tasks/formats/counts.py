"""A file with one row of votes per example, read without a dataset. It needs no texts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd

from urc2_tasks.formats.cells import quoted
from urc2_tasks.formats.classes import declared_task, inferred_task
from urc2_tasks.formats.columns import (
    IDS,
    LABELS,
    TEXT_ROLES,
    find_role,
    find_vote_columns,
    known_names,
    parse_roles,
)
from urc2_tasks.formats.reader import read_table
from urc2_tasks.formats.tallies import count_votes, labels_in_votes


def read_counts(
    path: Path, labels: Sequence[str] = (), columns: Mapping[str, str] = MappingProxyType({})
) -> pd.DataFrame | None:
    """Votes by id, or else by line, with a column for each class. None if no column holds a row's votes."""
    roles = parse_roles(columns, None)
    table = read_table(path, known_names(roles))
    found = find_vote_columns(table, roles)
    if not found.names:
        return None
    if labels:
        task = declared_task(TEXT_ROLES, labels)
    else:
        given = table.texts(find_role(table, roles, "label", LABELS))
        seen = labels_in_votes(table, found) or Counter(filter(None, given))
        task = inferred_task(TEXT_ROLES, seen, (), str(path))
    tallies, problems = count_votes(table, found, task, labels)
    keys = table.texts(find_role(table, roles, "id", IDS))
    firsts: dict[str, tuple[int, dict[int, int]]] = {}
    for line, key, tally in zip(table.lines, keys, tallies, strict=True):
        first, its = firsts.setdefault(key or f"{table.unit} {line}", (line, tally))
        if its != tally:
            problems.append((line, f"the id {quoted(key)} is also on {table.unit} {first}, with other votes"))
    table.refuse(problems, "No vote was taken. Correct the rows and try again.")
    counts = np.zeros((len(firsts), len(task.classes)), np.int64)
    for row, (_, tally) in zip(counts, firsts.values(), strict=True):
        row[list(tally)] = list(tally.values())
    return pd.DataFrame(counts, pd.Index(list(firsts), name="id"), list(task.classes))
