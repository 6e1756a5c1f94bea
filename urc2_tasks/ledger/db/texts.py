"""An example's texts as columns. The table `contents` keeps those after the second in one list."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, Connection, column, func

from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame
from urc2_tasks.task import text_columns_among


def selected(names: Sequence[str], *, of_view: bool = False) -> list[ColumnElement[Any]]:
    """These columns of `contents`, or of a view that has its texts. Any other name stays as it is."""

    def one(name: str) -> ColumnElement[Any]:
        if (number := name.removeprefix("text_")).isdigit():
            return func.coalesce(one("further_texts")[int(number) - 3].as_string(), "").label(name)
        if of_view:
            return column(name, t.Json if name in ("further_texts", "soft_label") else None)
        return t.contents.c[name]

    return list(map(one, names))


def insert_texts(connection: Connection, rows: pd.DataFrame) -> None:
    if further := text_columns_among(rows.columns)[2:]:
        rows = rows.assign(further_texts=pd.Series(rows[further].to_numpy().tolist(), rows.index))
    insert_frame(connection, t.contents, rows)
