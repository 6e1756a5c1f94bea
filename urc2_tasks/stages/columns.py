"""The user's own columns, for the rows of a run."""

import pandas as pd

from urc2_tasks.core.user_columns import Cells, cells_of, naming_sources
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import examples


def user_cells(run: Run, rows: pd.DataFrame) -> Cells:
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    return cells_of(extras.get(revision, "{}") for revision in rows["revision_id"].tolist())


def source_names(run: Run, rows: pd.DataFrame) -> dict[str, "pd.Series[str]"]:
    return naming_sources(user_cells(run, rows), rows.index)
