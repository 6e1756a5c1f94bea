"""What stands behind a run's decisions: audits, the gate's evidence, held edits and estimates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, Connection, Table, column, select, table

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, read_frame
from urc2_tasks.ledger.examples import round_ids

TABLES = ("gate_trials", "held_edits", "estimates", "reliabilities", "analyses", "source_estimates")


def add_audited(connection: Connection, dataset: Dataset, run_id: int, rows: pd.DataFrame) -> None:
    """Edits in the random order in which they were drawn, with the sampled ones first."""
    rows = rows.assign(class_id=dataset.to_class_ids(rows["label"]), position=rows.groupby("kind").cumcount())
    insert_frame(connection, t.audited, rows, run_id=run_id)


def audited(connection: Connection, run_id: int) -> pd.DataFrame:
    query = select(*t.audited.c["kind", "example_id", "sampled"], t.classes.c.slot.label("label"))
    query = query.join(t.classes).where(t.audited.c.run_id == run_id)
    return read_frame(connection, query.order_by(t.audited.c.position))


def earlier_samples(connection: Connection, dataset: Dataset, run_id: int) -> pd.DataFrame:
    """The edits that the dataset's earlier runs sampled for an audit, however those runs ended."""
    query = select(t.audited, t.classes.c.slot.label("label")).join(t.classes)
    ours = t.classes.c.dataset_id == dataset.id, t.audited.c.run_id < run_id, t.audited.c.sampled
    query = query.where(t.classes.c.shown == t.classes.c.name)
    return read_frame(connection, query.where(*ours).order_by(t.audited.c.run_id, t.audited.c.position))


def add(connection: Connection, dataset: Dataset, run_id: int, found: Mapping[str, pd.DataFrame]) -> None:
    """`found` has rows for some of `TABLES`, with names and positions in place of ids."""
    voters = connection.execute(select(t.voters).filter_by(dataset_id=dataset.id))
    ids: dict[tuple[str, str], dict[Any, int]] = {
        ("label", "class_id"): dict(enumerate(dataset.label_ids)),
        ("round", "round_id"): round_ids(connection, dataset),
        ("voter", "voter_id"): {voter.name: voter.id for voter in voters},
    }
    for name, rows in found.items():
        rows = rows.assign(
            **{key: rows[by].map(known).astype("Int64") for (by, key), known in ids.items() if by in rows}
        )
        if "soft_label" in rows:
            rows["soft_label"] = [shares.tolist() for shares in rows["soft_label"]]
        insert_frame(connection, t.metadata.tables[name], rows, run_id=run_id)


def open_proposals(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """With what it takes to make a decision of each, the surest first."""
    names = ["dataset", "state", "run_id", "example_id", "id", "reason", "held_for"]
    view = table("proposals", *map(column, [*names, "original_label", "proposed_label"]))

    def same(other: Table) -> ColumnElement[bool]:
        return (other.c.run_id == view.c.run_id) & (other.c.example_id == view.c.example_id)

    query = (
        select(view, *t.held_edits.c["probability", "soft_label"], *t.routings.c["revision_id", "lane"])
        .select_from(view.join(t.held_edits, same(t.held_edits)).join(t.routings, same(t.routings)))
        .where(view.c.dataset == dataset.name, view.c.state == "open")
    )
    return read_frame(connection, query.order_by(t.held_edits.c.probability.desc(), view.c.example_id))
