"""Correcting and reading a lasting dataset's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from urc2_tasks.api.frames import with_lists
from urc2_tasks.changes.base import perform, preview
from urc2_tasks.changes.relabel import Relabel
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets import export as exports
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.formats.io.overwrite import Outputs
from urc2_tasks.formats.io.write import check_destination
from urc2_tasks.formats.readers.frame import frame_table
from urc2_tasks.ledger.views import shipped, user_query
from urc2_tasks.report.card import card_path
from urc2_tasks.runner import run_lock
from urc2_tasks.task import JOINER, Task

AsOf = int | str | date | None
"""A run, "event:N", or a time, in UTC unless it says otherwise. None is now."""


@dataclass(frozen=True)
class Relabelled:
    event_id: int | None
    """What `urc2 undo --event` takes back. None for a dry run, or if there was nothing to correct."""
    changes: pd.DataFrame = field(repr=False)
    """id, previous_label and label."""


def relabel(
    dataset: str,
    labels: "Mapping[Any, object] | pd.Series[Any] | pd.DataFrame",
    *,
    note: str = "",
    dry_run: bool = False,
) -> Relabelled:
    """Correct labels in your name: all of them, or none. That counts at once, and no run overturns it.

    Args:
        labels: By id, a class, a list of classes, "keep-hard" or "drop". Or a frame with `id`, `label` and
            perhaps `comment`.
    """
    workspace = Workspace.open()
    change = Relabel(_answers(labels, workspace.dataset(dataset).task, note.replace("\0", "")))
    if dry_run:
        plan = preview(workspace, dataset, change)
    else:
        run_lock.sweep(workspace, dataset)
        plan = perform(workspace, dataset, change, note=note)
    changes = plan.rows.reindex(columns=["id", "previous_label", "label"])
    return Relabelled(plan.event_id, with_lists(changes, workspace.dataset(dataset).task))


def _answers(
    labels: "Mapping[Any, object] | pd.Series[Any] | pd.DataFrame", task: Task, note: str
) -> pd.DataFrame:
    if not isinstance(labels, pd.DataFrame):
        labels = pd.DataFrame(list(labels.items()), columns=["id", "label"])
    table = frame_table(
        labels.reset_index() if labels.index.name == "id" and "id" not in labels else labels, "labels"
    )
    if not (key := table.find("id")) or not (label := table.find("label")):
        raise InputError("The frame of corrections needs the columns id and label.")

    def typed(cell: Any) -> str:
        if not isinstance(cell, list | set | frozenset):
            return as_text(cell) or ""
        return JOINER.join(as_text(one) or "" for one in cell) or task.no_labels * task.is_multi_label

    answers = pd.DataFrame(
        {
            "id": [one or "" for one in table.texts(key)],
            "answer": [typed(row[label]) for row in table.rows],
            "comment": [(one or note).replace("\0", "") for one in table.texts(table.find("comment"))],
        },
        dtype="str",
    )
    if len(empty := answers.loc[answers["answer"] == "", "id"]):
        raise InputError(f"Nothing was changed. These ids have no label: {some(empty, len(empty))}.")
    return answers


def labels(dataset: str, *, as_of: AsOf = None) -> pd.DataFrame:
    """Every example with its label, weight, lane and reason, as `export` writes them."""
    workspace = Workspace.open()
    return with_lists(exports.labels(workspace, dataset, _typed(as_of)), workspace.dataset(dataset).task)


def export(dataset: str, file: str | Path, *, as_of: AsOf = None, overwrite: bool = False) -> int:
    """Write a .parquet, .jsonl, .csv, .tsv or .xlsx file and its data card. Returns the number of examples.

    Args:
        overwrite: Replace a file that no export wrote, or that has changed since.
    """
    check_destination(path := Path(file))
    with Outputs("`urc2 export`", overwrite).writing(path, card_path(path)):
        return exports.export(Workspace.open(), dataset, path, _typed(as_of))


def _typed(as_of: AsOf) -> exports.AsOf:
    return as_of.isoformat() if isinstance(as_of, date) else as_of


def query(sql: str, /, **values: str | int | float) -> pd.DataFrame:
    """One SELECT on the ledger, read-only, or a ready-made query by its name. `values` fill each `:name`."""
    typed = {name: str(value) for name, value in values.items()}
    if named := shipped().get(sql.strip().removesuffix(".sql")):
        named.require(typed)
    with user_query(Workspace.open().ledger, named.sql if named else sql, typed) as (header, rows):
        return pd.DataFrame.from_records([*map(tuple, rows)], columns=list(header), coerce_float=True)
