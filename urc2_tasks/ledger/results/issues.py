"""What audits have found, and each example's nearest neighbours."""

import pandas as pd
from sqlalchemy import Connection, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, read_among, read_frame
from urc2_tasks.task import PEOPLE

SETTLED = (*PEOPLE, "operator")
"""The values of `decided_by` after which a label is not in doubt."""


def add(
    connection: Connection, dataset: Dataset, event_id: int, found: pd.DataFrame, nearest: pd.DataFrame | None
) -> None:
    """They take the place of all earlier findings. So do the neighbours, if there are any."""
    connection.execute(t.audits.insert().values(event_id=event_id))
    query = select(t.revisions.c.id.label("revision_id"), t.revisions.c.content_id)
    contents = read_among(connection, query, t.revisions.c.id, found["revision_id"].unique().tolist())
    found = found.merge(contents.astype(int)).assign(
        class_id=lambda rows: dataset.to_class_ids(rows["label"]),
        suggested_class_id=lambda rows: dataset.to_class_ids(rows["suggested"]),
    )
    insert_frame(connection, t.issues, found, event_id=event_id)
    if nearest is not None:
        connection.execute(t.neighbours.delete().filter_by(dataset_id=dataset.id))
        lists = nearest["nearest"].map(lambda ids: [int(one) for one in ids if one])
        insert_frame(connection, t.neighbours, nearest.assign(nearest=lists), dataset_id=dataset.id)


def last_audit(connection: Connection, dataset: Dataset, event_id: int | None = None) -> int | None:
    """Its event: up to this one, or else now."""
    query = select(func.max(t.audits.c.event_id)).join(t.events).where(t.events.c.dataset_id == dataset.id)
    found: int | None = connection.scalar(
        query if event_id is None else query.where(t.events.c.id <= event_id)
    )
    return found


def of_audit(connection: Connection, dataset: Dataset, audit_id: int) -> pd.DataFrame:
    """With `label` and `suggested` as positions among the dataset's classes, or -1."""
    found = read_frame(connection, select(t.issues).filter_by(event_id=audit_id).order_by(t.issues.c.issue))
    label, suggested = (
        found.pop(name).map(dataset.slots).astype(float).fillna(-1).astype(int)
        for name in ("class_id", "suggested_class_id")
    )
    kinds = {"example_id": "int64", "content_id": "int64", "score": "float64", "related_id": "Int64"}
    return found.astype(kinds).assign(label=label, suggested=suggested)


def counts(connection: Connection, dataset: Dataset, audit_id: int) -> pd.DataFrame:
    """As they were found, by issue and by the names of the label and the suggestion. The commonest first."""
    keys = t.issues.c["issue", "class_id", "suggested_class_id"]
    query = select(*keys, func.count().label("examples")).filter_by(event_id=audit_id).group_by(*keys)
    found = read_frame(connection, query.order_by(func.count().desc(), *keys))
    label, suggested = (found.pop(key.name).map(dataset.names) for key in list(keys)[1:])
    return found.assign(label=label, suggestion=suggested)


def has_same_examples(connection: Connection, dataset: Dataset, audit_id: int) -> bool:
    """Whether none has come, gone, moved or come back into use since."""
    since = select(t.events.c.id).filter_by(dataset_id=dataset.id).where(t.events.c.id > audit_id)
    return not connection.scalar(since.where(t.events.c.kind.not_in(["certify", "reopen"])).limit(1))
