"""What makes examples alike, so that one can teach about others: their texts, and the user's columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.core.user_columns import MOST_COLUMNS, names_sources
from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.methods.kernel_ridge import Features
from urc2_tasks.stages.columns import source_names
from urc2_tasks.stages.snapshot import with_texts
from urc2_tasks.teachers.spec import Ensemble

SPACE = "space"
"""Vectors give texts away, so an erasure removes the run's artifact of this name. So does publishing."""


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


def source_columns(run: Run, rows: pd.DataFrame) -> tuple[Ints, ...]:
    """The groups of the round and of each column that names sources."""
    columns = [rows["round"], *source_names(run, rows).values()]
    found = [
        pd.factorize(values)[0] for values in columns if names_sources(pd.Index(values.unique()), len(rows))
    ]
    return tuple(sorted((groups for groups in found if groups.any()), key=np.max)[:MOST_COLUMNS])
