"""What makes examples alike, so that one can teach about others: their texts, and the user's columns."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.ledger import examples
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.methods.kernel_ridge import Features
from urc2_tasks.stages.snapshot import with_texts
from urc2_tasks.teachers.spec import Ensemble

SPACE = "space"
"""Vectors give texts away, so an erasure removes the run's artifact of this name. So does publishing."""
MOST_VALUES, LONGEST, FEWEST_EACH = 2000, 100, 3
"""A column with more values, longer ones, or fewer examples for each on average, names no source."""
MOST_COLUMNS = 8


def text_features(run: Run, rows: pd.DataFrame) -> Features | None:
    """Of these rows of the snapshot, which are the same for the whole run. None if no teacher has vectors."""
    teachers = [one for one in run.frozen("teachers-before", Ensemble).teachers.values() if one.has_vectors]
    if not teachers:
        return None

    def make() -> Features:
        read = with_texts(run, rows[["example_id"]])
        texts = [read[name].tolist() for name in run.dataset.task.text_columns]
        views = (view for teacher in teachers for view in teacher.vectors(run.store, texts))
        return Features.of(views, len(teachers) * len(texts))

    def save(folder: Path) -> None:
        made = make()
        np.savez(folder / "features.npz", values=made.values, widths=made.widths)

    if not run.record.is_active:
        return make()
    run.store.make(run.key(SPACE), save)
    with run.store.folder(run.key(SPACE)) as folder, np.load(folder / "features.npz") as saved:
        return Features(saved["values"], tuple(saved["widths"].tolist()))


def user_cells(run: Run, rows: pd.DataFrame) -> list[dict[str, object]]:
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    parse = cache(json.loads)
    return [parse(extras.get(revision, "{}")) for revision in rows["revision_id"].tolist()]


def names_sources(values: pd.Index, size: int) -> bool:
    """Whether a column of this many cells, with these distinct values, can name vendors or the like."""
    return len(values) <= min(MOST_VALUES, size / FEWEST_EACH) and values.str.len().max() <= LONGEST


def source_columns(run: Run, rows: pd.DataFrame) -> tuple[Ints, ...]:
    """The groups of the round and of each such column, those with the fewest groups first."""
    cells = user_cells(run, rows)
    names = dict.fromkeys(name for row in cells for name in row)
    columns = ([as_text(row.get(name)) or "" for row in cells] for name in names)
    found = (pd.factorize(pd.Series(values, dtype=object)) for values in [rows["round"], *columns])
    kept = [groups for groups, values in found if len(values) > 1 and names_sources(values, len(rows))]
    return tuple(sorted(kept, key=np.max)[:MOST_COLUMNS])
