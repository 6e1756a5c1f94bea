"""The files that a dataset's examples came in."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.tables import deliveries, events, examples, revisions, rounds
from urc2_tasks.ledger.examples import CURRENT_REVISION


class Delivered(NamedTuple):
    id: int
    round: str
    sha256: str
    size: int | None
    """In bytes, where it was recorded."""


def of_dataset(connection: Connection, dataset: Dataset) -> list[Delivered]:
    """The first first."""
    query = select(deliveries.c.id, rounds.c.name, *deliveries.c["sha256", "validation"]).join(rounds)
    rows = connection.execute(query.where(rounds.c.dataset_id == dataset.id).order_by(deliveries.c.id))
    return [Delivered(number, name, sha256, about.get("bytes")) for number, name, sha256, about in rows]


def files_of(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    """Each with its round, and who brought it when. The first first."""
    query = select(rounds.c.name.label("round"), *deliveries.c["file_name", "refused"])
    query = query.add_columns(*events.c["actor", "created_at"]).select_from(deliveries.join(rounds))
    query = query.join(events, events.c.id == deliveries.c.event_id).where(rounds.c.dataset_id == dataset.id)
    return list(connection.execute(query.order_by(deliveries.c.id)))


def trained_on(connection: Connection, dataset: Dataset) -> list[str]:
    """The names of the files that brought training examples."""
    brought = select(revisions.c.delivery_id).select_from(examples.join(revisions, CURRENT_REVISION))
    brought = brought.where(examples.c.dataset_id == dataset.id, revisions.c.split == "train")
    return list(connection.scalars(select(deliveries.c.file_name).where(deliveries.c.id.in_(brought))))


def last_brought(connection: Connection, dataset: Dataset, key: str) -> int | None:
    """The delivery that gave the example its present content."""
    query = select(revisions.c.delivery_id).select_from(examples.join(revisions, CURRENT_REVISION))
    found: int | None = connection.scalar(
        query.where(examples.c.dataset_id == dataset.id, examples.c.key == key)
    )
    return found
