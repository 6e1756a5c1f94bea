"""A lead's rulings, each with the decision that puts it in force at once."""

from collections.abc import Sequence

import pandas as pd
from sqlalchemy import Connection, func, select, union

from urc2_tasks.ledger import changes, undos
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, read_among, read_frame
from urc2_tasks.ledger.results import curations
from urc2_tasks.ledger.review import queue, votes

KIND = "relabel"


def current(connection: Connection, example_ids: Sequence[int]) -> pd.DataFrame:
    """Their rows of the current labels, and the last ruling on each, whether or not it stands."""
    last = select(func.max(t.votes.c.id)).where(t.votes.c.example_id == t.labels.c.example_id)
    last_ruling = last.where(t.votes.c.source == queue.RULING).scalar_subquery().label("last_ruling")
    query = select(
        *t.labels.c["example_id", "original_label", "label", "weight", "reason", "decider"], last_ruling
    )
    found = read_among(connection, query, t.labels.c.example_id, example_ids)
    return found.astype({"example_id": int, "weight": float, "last_ruling": "Int64"})


def comments_on(connection: Connection, vote_ids: Sequence[int]) -> "pd.Series[str]":
    found = read_among(connection, select(t.vote_comments), t.vote_comments.c.vote_id, vote_ids)
    return found.set_index("vote_id")["comment"]


def add(connection: Connection, dataset: Dataset, event_id: int, actor: str, rows: pd.DataFrame) -> None:
    """`rows` are decisions, each with its ruling's `answer`, `comment` and `last_ruling`."""
    cast = rows[["example_id", "revision_id", "answer"]].assign(
        class_id=dataset.to_class_ids(rows["label"].where(rows["answer"] == "class", -1)),
        supersedes_id=rows["last_ruling"],
    )
    voter_id = votes.voter_id(connection, dataset, actor)
    insert_frame(connection, t.votes, cast, voter_id=voter_id, event_id=event_id, source=queue.RULING)
    made = select(t.votes.c.id.label("vote_id"), t.votes.c.example_id).filter_by(event_id=event_id)
    insert_frame(connection, t.vote_comments, read_frame(connection, made).merge(rows[rows["comment"] != ""]))
    curations.add_decisions(connection, dataset, None, event_id, rows)
    queue.refresh(connection, dataset, rows["example_id"].tolist())


def is_one(connection: Connection, dataset: Dataset, event_id: int) -> bool:
    return bool(
        connection.scalar(select(t.events.c.id).filter_by(id=event_id, dataset_id=dataset.id, kind=KIND))
    )


def take_back(connection: Connection, dataset: Dataset, event_id: int, made_at: int) -> None:
    decisions = undos.made_at(connection, made_at)
    insert_frame(connection, t.revocations, decisions, event_id=event_id)
    changes.revoke(connection, event_id, t.votes.c.event_id == made_at)
    queue.refresh(connection, dataset, decisions["example_id"].tolist())


def since(connection: Connection, dataset: Dataset, event_id: int) -> list[int]:
    """The examples that were corrected after the event, or whose correction was taken back after it."""
    later = select(t.events.c.id).filter_by(dataset_id=dataset.id).where(t.events.c.id > event_id)
    ruled = select(t.votes.c.example_id).where(t.votes.c.event_id.is_not(None))
    lost = ruled.join(t.revocations, t.revocations.c.vote_id == t.votes.c.id)
    both = union(ruled.where(t.votes.c.event_id.in_(later)), lost.where(t.revocations.c.event_id.in_(later)))
    return list(connection.scalars(both))
