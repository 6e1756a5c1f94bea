"""Every example of a dataset with its label, as a file."""

from pathlib import Path

import pandas as pd

from urc2_tasks.formats.exports import with_user_columns, write_table
from urc2_tasks.ledger import examples, results
from urc2_tasks.stages.workspace import Workspace

LABEL_COLUMNS = ["original_label", "label", "weight", "lane", "reason", "decided_by", "decider", "outcome"]


def labels(workspace: Workspace, name: str, as_of: int | None = None) -> pd.DataFrame:
    """The current labels, or those that were current when the run `as_of` published."""
    dataset = workspace.dataset(name)
    columns = ["id", "round", "split", *dataset.task.text_columns, *LABEL_COLUMNS, "held_out", "extra"]
    with workspace.ledger.read() as connection:
        event_id = None if as_of is None else results.release_of(connection, dataset, as_of).event_id
        rows = examples.states(connection, dataset, columns, event_id)
    rows = rows.astype(dict.fromkeys(["original_label", "label", "decider", "outcome"], "string"))
    return with_user_columns(rows.rename(columns=dataset.task.field_names))


def export(workspace: Workspace, name: str, path: Path, as_of: int | None = None) -> int:
    rows = labels(workspace, name, as_of)
    write_table(path, rows)
    return len(rows)
