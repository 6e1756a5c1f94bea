"""What became of the files in the inbox. A file that changes is a new arrival."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, select

from urc2_tasks.ledger.database import batches, insert_row
from urc2_tasks.ledger.tables import arrivals

Outcome = Literal["accepted", "refused", "waiting"]


class Arrival(BaseModel):
    id: int
    signature: str
    dataset: str
    file: str
    outcome: Outcome
    note: str
    look_again_at: datetime | None
    created_at: datetime


def known(connection: Connection, signatures: Sequence[str]) -> dict[str, Arrival]:
    found = (_select(connection, arrivals.c.signature.in_(some)) for some in batches(signatures))
    return {arrival.signature: arrival for part in found for arrival in part}


def record(connection: Connection, signature: str, file: str, **columns: Any) -> Arrival:
    """Takes the place of any earlier wait for the same file."""
    connection.execute(arrivals.delete().where(arrivals.c.file == file, arrivals.c.outcome == "waiting"))
    if signature not in known(connection, [signature]):
        insert_row(connection, arrivals, signature=signature, file=file, **columns)
    return known(connection, [signature])[signature]


def forget_waits(connection: Connection, present: Sequence[str]) -> None:
    """Those for files that have since changed or gone."""
    connection.execute(
        arrivals.delete().where(arrivals.c.outcome == "waiting", arrivals.c.signature.not_in(present))
    )


def latest_of(connection: Connection, dataset: str, file: str) -> Arrival | None:
    found = _select(connection, arrivals.c.dataset == dataset, arrivals.c.file.ilike(f"%/{file}"))
    return found[-1] if found else None


def refused_since(connection: Connection, since: datetime) -> list[Arrival]:
    return _select(connection, arrivals.c.outcome == "refused", arrivals.c.created_at > since)


def _select(connection: Connection, *conditions: Any) -> list[Arrival]:
    rows = connection.execute(select(arrivals).where(*conditions).order_by(arrivals.c.id)).mappings()
    return [Arrival.model_validate(dict(row)) for row in rows]
