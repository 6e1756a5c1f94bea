"""The record of changes that no run made, and what they set aside."""

from collections.abc import Sequence
from math import inf
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, Connection, exists, func, literal, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import batches, insert_frame, read_first, read_frame
from urc2_tasks.ledger.db.texts import insert_texts
from urc2_tasks.ledger.examples import stands
from urc2_tasks.ledger.review import queue
from urc2_tasks.ledger.schedule import Mark


def record(connection: Connection, event_id: int, summary: str, note: str = "") -> None:
    connection.execute(t.changes.insert().values(event_id=event_id, summary=summary, note=note))


def latest(connection: Connection, dataset: Dataset, *kinds: str) -> Mark | None:
    """By default, of any kind after which the release is out of date."""
    kinds = kinds or ("replace", "withdraw", "classes", "verified", "erase")
    query = select(t.events).where(t.events.c.dataset_id == dataset.id, t.events.c.kind.in_(kinds))
    return read_first(connection, Mark, query.order_by(t.events.c.id.desc()))


def revise(connection: Connection, dataset: Dataset, event_id: int, rows: pd.DataFrame, **same: Any) -> None:
    """New revisions. `rows` have the columns of the table, with `label` as a position."""
    rows = rows.assign(class_id=dataset.to_class_ids(rows["label"]))
    insert_frame(connection, t.revisions, rows, event_id=event_id, **same)


def add_contents(connection: Connection, rows: pd.DataFrame) -> "pd.Series[int]":
    """The new content's id for each row."""
    before = connection.scalar(select(func.max(t.contents.c.id))) or 0
    insert_texts(connection, rows)
    added = read_frame(connection, select(*t.contents.c["example_id", "id"]).where(t.contents.c.id > before))
    return rows["example_id"].map(added.groupby("example_id")["id"].max())


def revoke_decisions(connection: Connection, event_id: int, example_ids: Sequence[int]) -> None:
    for some in batches(example_ids):
        found = select(literal(event_id), t.decisions.c.id).where(
            t.decisions.c.example_id.in_(some), stands(t.decisions.c.id)
        )
        connection.execute(t.revocations.insert().from_select(["event_id", "decision_id"], found))


def revoke_votes(
    connection: Connection, event_id: int, example_ids: Sequence[int], *, only_rulings: bool = False
) -> None:
    """They stay on record, stop counting, and their voters may vote again."""
    which = [t.votes.c.source == queue.RULING] * only_rulings
    for some in batches(example_ids):
        revoke(connection, event_id, t.votes.c.example_id.in_(some), *which)


def revoke(connection: Connection, event_id: int, *which: ColumnElement[bool]) -> None:
    found = select(literal(event_id), t.votes.c.id).where(*which, ~queue.IS_REVOKED)
    connection.execute(t.revocations.insert().from_select(["event_id", "vote_id"], found))


def revoke_votes_for(connection: Connection, event_id: int, class_ids: Sequence[int]) -> None:
    """With those that they corrected, which would otherwise count again."""
    later = t.votes.alias()
    same = later.c.example_id == t.votes.c.example_id, later.c.voter_id == t.votes.c.voter_id
    named = exists().where(*same, later.c.id >= t.votes.c.id, later.c.class_id.in_(class_ids))
    revoke(connection, event_id, named)


def with_new_text(connection: Connection, example_ids: Sequence[int]) -> set[int]:
    """Those whose text was replaced or erased."""
    replaced = select(t.revisions.c.example_id).filter_by(change="text")
    found = set(connection.scalars(select(t.erasures.c.example_id)))
    for some in batches(example_ids):
        found.update(connection.scalars(replaced.where(t.revisions.c.example_id.in_(some))))
    return found


def asked_again(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """By example, the last event that put it to people, and the first run to start after it, or infinity."""
    asked = select(t.requests.c.example_id, func.max(t.events.c.id).label("event_id")).join(t.events)
    last = asked.where(t.events.c.dataset_id == dataset.id).group_by(t.requests.c.example_id).subquery()
    later = select(func.min(t.runs.c.id)).join(t.run_starts).where(t.runs.c.dataset_id == dataset.id)
    later = later.where(t.run_starts.c.event_id >= last.c.event_id)
    found = read_frame(connection, select(last, later.scalar_subquery().label("next_run")))
    return found.set_index("example_id").astype(float).fillna(inf)


def open_verification(connection: Connection, dataset: Dataset) -> int | None:
    """The event that drew a sample which is neither finished nor undone."""
    if last := latest(connection, dataset, "verify", "verified"):
        standing = select(t.requests.c.event_id).filter_by(event_id=last.id).where(~queue.TAKEN_BACK)
        return last.id if connection.scalar(standing.limit(1)) else None
    return None


def requests_of(connection: Connection, dataset: Dataset, event_id: int) -> pd.DataFrame:
    queued = exists().where(
        t.queue.c.example_id == t.requests.c.example_id, t.queue.c.request_id == t.requests.c.id
    )
    query = select(*t.requests.c["example_id", "reason", "votes_wanted"], t.events.c.kind).join(t.events)
    query = query.add_columns(queue.TAKEN_BACK.label("taken_back"), queued.label("queued"))
    return read_frame(connection, query.where(t.events.c.id == event_id, t.events.c.dataset_id == dataset.id))


def that_asked_in(connection: Connection, run_id: int) -> int | None:
    """Up to schema 0007, a change's requests were stored under a run of their own."""
    found: int | None = connection.scalar(select(t.requests.c.event_id).filter_by(run_id=run_id).limit(1))
    return found


def unsearched_classes(connection: Connection, dataset: Dataset) -> dict[int, int]:
    """The added classes that no run has searched for: by slot, the event that added each."""
    first: dict[int, int] = {}
    later = [*(version.class_ids for version in dataset.class_versions[1:]), dataset.class_ids]
    for version, after in zip(dataset.class_versions, later, strict=False):
        first |= dict.fromkeys(set(after) - set(version.class_ids), version.event_id)
    done = select(t.analyses.c.x).join(t.runs).where(t.runs.c.dataset_id == dataset.id)
    searched = (
        set(connection.scalars(done.where(t.analyses.c.analysis == "class_search"))) if first else set()
    )
    return {n: first[one] for n, one in enumerate(dataset.class_ids) if one in first and one not in searched}


def last_vote_before(connection: Connection, event_id: int) -> int:
    moment = select(t.events.c.created_at).filter_by(id=event_id).scalar_subquery()
    return connection.scalar(select(func.max(t.votes.c.id)).where(t.votes.c.created_at <= moment)) or 0


def delivered_by(connection: Connection, dataset: Dataset, event_id: int) -> list[int]:
    """The examples whose labels all date from before the event."""
    query = select(t.revisions.c.example_id).select_from(t.revisions.join(t.deliveries).join(t.rounds))
    query = query.where(t.rounds.c.dataset_id == dataset.id).group_by(t.revisions.c.example_id)
    return list(connection.scalars(query.having(func.max(t.deliveries.c.event_id) < event_id)))
