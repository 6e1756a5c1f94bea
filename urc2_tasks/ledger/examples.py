"""Examples: adding deliveries, moving examples between splits, and reading labels at any event."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, Literal

import pandas as pd
from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Select,
    case,
    column,
    exists,
    func,
    literal,
    select,
    table,
)

from urc2_tasks.ledger.datasets import Dataset, latest_event
from urc2_tasks.ledger.db import tables
from urc2_tasks.ledger.db.database import MANY, batches, insert_frame, insert_row, read_among, read_frame
from urc2_tasks.ledger.db.tables import classes, contents, deliveries, examples, revisions, rounds
from urc2_tasks.ledger.db.texts import insert_texts, selected
from urc2_tasks.task import AFTER_VOTES, JOINER, PEOPLE


def _revision_at(event_id: int | None) -> ColumnElement[bool]:
    """Joins an example to its last revision: today's, or up to an event."""
    other = revisions.alias()
    last = select(func.max(other.c.id)).where(other.c.example_id == examples.c.id)
    if event_id is not None:
        last = last.where(other.c.event_id <= event_id)
    return revisions.c.id == last.scalar_subquery()


CURRENT_REVISION = _revision_at(None)
IS_PRESENT = func.coalesce(revisions.c.change, "") != "withdrawn"


def rests_on_votes(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each row's decision weighed votes, whoever had the last word."""
    return rows["decided_by"].isin(PEOPLE) | rows["outcome"].isin(AFTER_VOTES)


def stands(decision_id: ColumnElement[int]) -> ColumnElement[bool]:
    revocations = tables.revocations
    return ~exists().where(revocations.c.decision_id == decision_id).correlate_except(revocations)


def states(
    connection: Connection,
    dataset: Dataset,
    names: Sequence[str],
    event_id: int | None = None,
    *,
    only: Literal["held_out", "twins"] | None = None,
) -> pd.DataFrame:
    """Columns of the view `label_states`, in the order of delivery. `twins` may bring some that had one."""
    query = _states(connection, dataset, names, event_id).order_by(column("example_id"))
    if only == "twins":
        frame = read_among(connection, query, column("example_id"), _twins(connection, dataset))
    else:
        frame = read_frame(connection, query.where(column(only, Boolean)) if only else query)
    kinds = {"held_out": bool, "verified": bool, "weight": float}
    return frame.astype({name: kinds[name] for name in names if name in kinds})


def count(connection: Connection, dataset: Dataset) -> int:
    """Of all that were ever delivered."""
    return connection.execute(select(func.count()).where(examples.c.dataset_id == dataset.id)).scalar_one()


def some_texts(connection: Connection, dataset: Dataset, about: int) -> Iterator[str]:
    """The starts of texts from all over the dataset. The ledger is read only once they are asked for."""
    step, starts = count(connection, dataset) // about + 1, selected(dataset.task.stored_columns)
    query = select(*(func.substr(text, 1, 1000) for text in starts)).select_from(examples.join(contents))
    for row in connection.execute(
        query.where(examples.c.dataset_id == dataset.id, examples.c.id % step == 0)
    ):
        yield from row


def has_trusted_dev(connection: Connection, dataset: Dataset, event_id: int | None = None) -> bool:
    query = _states(connection, dataset, ["example_id"], event_id).where(
        column("split") == "dev", ~column("held_out", Boolean), column("label").is_not(None)
    )
    return connection.scalar(query.limit(1)) is not None


def empty_classes(connection: Connection, dataset: Dataset) -> list[str]:
    """It reads only until every class has shown up."""
    task, empty = dataset.task, dict.fromkeys(dataset.task.classes)
    query = _states(connection, dataset, ["label"], None).execution_options(yield_per=MANY)
    with connection.scalars(query) as labels:
        for label in takewhile(lambda _: empty, labels):
            for name in (label or "").split(JOINER) if task.is_multi_label else [label]:
                empty.pop(name, None)
    return list(empty)


def _states(
    connection: Connection, dataset: Dataset, names: Sequence[str], event_id: int | None
) -> Select[*tuple[Any, ...]]:
    return (
        select(*selected(names, of_view=True))
        .select_from(table("label_states"))
        .where(column("event_id") == (event_id or latest_event(connection, dataset)))
    )


def _twins(connection: Connection, dataset: Dataset) -> list[int]:
    ours = select(revisions.c.example_id).join(examples).where(examples.c.dataset_id == dataset.id)
    shared = ours.with_only_columns(revisions.c.twin).group_by(revisions.c.twin)
    shared = shared.having(func.min(revisions.c.example_id) < func.max(revisions.c.example_id))
    return sorted(set(connection.scalars(ours.where(revisions.c.twin.in_(shared.correlate(None))))))


def _latest(dataset: Dataset) -> Select[*tuple[Any, ...]]:
    moved = revisions.c.held_out | revisions.c.verified
    return (
        select(
            examples.c.key,
            examples.c.id.label("example_id"),
            revisions.c.id.label("revision_id"),
            *revisions.c["text_hash", "split", "held_out", "verified"],
            case((moved, "train"), else_=revisions.c.split).label("delivered_split"),
            (~IS_PRESENT).label("withdrawn"),
            func.coalesce(classes.c.slot, -1).label("label"),
            rounds.c.name.label("round"),
        )
        .select_from(examples.join(revisions, CURRENT_REVISION).outerjoin(classes).join(rounds))
        .where(examples.c.dataset_id == dataset.id)
    )


def of_round(connection: Connection, dataset: Dataset, name: str) -> pd.DataFrame:
    """The latest revisions of its examples that are not erased, with the user's columns."""
    query = (
        _latest(dataset).add_columns(contents.c.extra).join(contents, contents.c.id == revisions.c.content_id)
    )
    query = query.where(rounds.c.name == name, examples.c.id.not_in(select(tables.erasures.c.example_id)))
    return read_frame(connection, query.order_by(examples.c.id)).astype({"withdrawn": bool, "key": "str"})


def last_decisions(connection: Connection, example_ids: Sequence[int]) -> pd.DataFrame:
    """The label and `decided_by` of those on which a decision stands."""
    decisions = tables.decisions
    query = select(*decisions.c["example_id", "decided_by"], func.coalesce(classes.c.slot, -1).label("label"))
    query = query.join(classes, classes.c.id == decisions.c.class_id).order_by(decisions.c.id)
    found = read_among(connection, query.where(stands(decisions.c.id)), decisions.c.example_id, example_ids)
    return found.drop_duplicates("example_id", keep="last")


def extras(connection: Connection, dataset: Dataset, revision_ids: Sequence[int]) -> dict[int, str]:
    """The user's columns as JSON, where there are any. It also has the revisions between these."""
    query = select(revisions.c.id, contents.c.extra).join(contents, contents.c.id == revisions.c.content_id)
    between = revisions.c.id.between(min(revision_ids, default=0), max(revision_ids, default=0))
    query = query.join(examples, examples.c.id == revisions.c.example_id)
    query = query.where(examples.c.dataset_id == dataset.id, between, contents.c.extra != "{}")
    return {row.id: row.extra for row in connection.execute(query)}


def by_key(connection: Connection, dataset: Dataset, keys: Sequence[str]) -> pd.DataFrame:
    """The latest revision of those of `keys` that the dataset has or had."""
    return read_among(connection, _latest(dataset), examples.c.key, keys)


def texts(
    connection: Connection, dataset: Dataset, keys: Sequence[str], event_id: int | None = None
) -> dict[str, list[str]]:
    """Today's, or as they stood after an event."""
    query = (
        select(examples.c.key, *selected(dataset.task.stored_columns))
        .select_from(examples.join(revisions, _revision_at(event_id)))
        .join(contents, contents.c.id == revisions.c.content_id)
        .where(examples.c.dataset_id == dataset.id)
    )
    found = (connection.execute(query.where(examples.c.key.in_(some))) for some in batches(keys))
    return {key: its for rows in found for key, *its in rows}


def texts_of(connection: Connection, dataset: Dataset, revision_ids: Sequence[int]) -> pd.DataFrame:
    """In this order. Only an erasure changes a revision's texts, which it leaves empty."""
    names = dataset.task.stored_columns
    query = select(revisions.c.id, *selected(names)).join_from(revisions, contents)
    parts = [pd.DataFrame(columns=names, dtype="str")]
    for some in batches(revision_ids):
        first, last = min(some), max(some)
        are_close = last - first < 2 * len(some)
        among = revisions.c.id.between(first, last) if are_close else revisions.c.id.in_(some)
        found = {row[0]: row[1:] for row in connection.execute(query.where(among)).all()}
        parts.append(pd.DataFrame([found[one] for one in some], columns=names, dtype="str"))
    return pd.concat(parts[1:] or parts, ignore_index=True)


def delivered_votes(connection: Connection, dataset: Dataset, event_id: int | None = None) -> pd.DataFrame:
    """example_id, label (a class's position) and votes: all that came with rounds, or all up to an event."""
    query = _delivered(dataset, event_id or latest_event(connection, dataset))
    return read_frame(connection, query).astype("int64")


def delivered_votes_on(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> pd.DataFrame:
    query = _delivered(dataset, latest_event(connection, dataset))
    return read_among(connection, query, tables.delivered_votes.c.example_id, example_ids).astype("int64")


def _delivered(dataset: Dataset, event_id: int) -> Select[*tuple[Any, ...]]:
    """Votes lapse with their text, and when a corrected delivery brings others."""
    votes, newer, brought = tables.delivered_votes, tables.delivered_votes.alias(), deliveries.alias()
    since = deliveries.c.event_id + 1, event_id
    rewritten = exists().where(revisions.c.example_id == votes.c.example_id, revisions.c.change == "text")
    replaced = exists().where(
        newer.c.example_id == votes.c.example_id,
        brought.c.id == newer.c.delivery_id,
        tables.events.c.id == brought.c.event_id,
        tables.events.c.kind == "replace",
    )
    keys = votes.c.example_id, classes.c.slot
    return (
        select(votes.c.example_id, classes.c.slot.label("label"), func.sum(votes.c.votes).label("votes"))
        .select_from(votes.join(classes).join(deliveries))
        .where(classes.c.dataset_id == dataset.id, classes.c.slot.is_not(None))
        .where(deliveries.c.event_id <= event_id, ~rewritten.where(revisions.c.event_id.between(*since)))
        .where(~replaced.where(brought.c.event_id.between(*since)))
        .group_by(*keys)
        .order_by(*keys)
    )


def round_names(connection: Connection, dataset: Dataset) -> list[str]:
    return list(connection.scalars(select(rounds.c.name).where(rounds.c.dataset_id == dataset.id)))


def round_ids(connection: Connection, dataset: Dataset) -> dict[str, int]:
    known = connection.execute(select(rounds.c.name, rounds.c.id).filter_by(dataset_id=dataset.id))
    return {one.name: one.id for one in known}


def add_delivery(
    connection: Connection, dataset: Dataset, event_id: int, round_name: str, rows: pd.DataFrame, **about: Any
) -> int:
    """`rows` are new to the dataset; `about` fills the table `deliveries`."""
    named = select(rounds.c.id).where(rounds.c.dataset_id == dataset.id, rounds.c.name == round_name)
    round_id = connection.scalar(named) or insert_row(
        connection, rounds, dataset_id=dataset.id, name=round_name
    )
    delivery_id = insert_row(
        connection, deliveries, round_id=round_id, event_id=event_id, added=len(rows), **about
    )
    if rows.empty:
        return delivery_id
    before = connection.scalar(select(func.max(examples.c.id)).where(examples.c.round_id == round_id)) or 0
    added = (examples.c.round_id == round_id) & (examples.c.id > before)

    insert_frame(connection, examples, rows, dataset_id=dataset.id, round_id=round_id)
    # Ids rise in the order of insertion.
    ids = select(examples.c.id).where(added).order_by(examples.c.id)
    rows = rows.assign(example_id=read_frame(connection, ids)["id"].to_numpy())
    insert_texts(connection, rows)
    ids = select(contents.c.id).join(examples).where(added).order_by(contents.c.id)
    rows["content_id"] = read_frame(connection, ids)["id"].to_numpy()
    rows["class_id"] = dataset.to_class_ids(rows["label"])
    insert_frame(connection, revisions, rows, event_id=event_id, delivery_id=delivery_id, held_out=False)
    return delivery_id


def add_delivered_votes(
    connection: Connection, dataset: Dataset, delivery_id: int, votes: pd.DataFrame
) -> None:
    """`votes` has key, label and votes. They add to earlier ones, unless the delivery is a correction."""
    ids = by_key(connection, dataset, votes["key"].unique().tolist())[["key", "example_id"]]
    rows = votes.assign(class_id=dataset.to_class_ids(votes["label"])).merge(ids, on="key")
    insert_frame(connection, tables.delivered_votes, rows, delivery_id=delivery_id)


def copy_revisions(
    connection: Connection, event_id: int, revision_ids: Sequence[int], **changed: Any
) -> None:
    """New revisions that differ from these only as given."""
    changed = {"event_id": event_id, "change": None, **changed}
    kept = [one for one in revisions.c if one.name not in {"id", *changed}]
    copy = select(*kept, *(literal(value, revisions.c[name].type) for name, value in changed.items()))
    for some in batches(revision_ids):
        rows = copy.where(revisions.c.id.in_(some)).order_by(revisions.c.id)
        connection.execute(revisions.insert().from_select([*(one.name for one in kept), *changed], rows))


def set_held_out(connection: Connection, event_id: int, revision_ids: Sequence[int], held_out: bool) -> None:
    """Make them the unverified dev set, or training data again."""
    copy_revisions(
        connection, event_id, revision_ids, split="dev" if held_out else "train", held_out=held_out
    )
