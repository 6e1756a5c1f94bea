"""What became of the files in the inbox, and the uploads that wait. A file that changes is a new arrival."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, func, select

from urc2_tasks.ledger.db.database import batches, insert_row
from urc2_tasks.ledger.db.tables import arrivals, uploads
from urc2_tasks.ledger.schedule import settings_id

Outcome = Literal["accepted", "refused", "waiting"]

POLL, CHANGED = "(poll)", "(changed rows)"
"""The names of a poll's outcomes among the inbox's files."""


class Arrival(BaseModel):
    id: int
    signature: str
    dataset: str
    file: str
    outcome: Outcome
    note: str
    look_again_at: datetime | None
    settings_id: int | None
    created_at: datetime


class Upload(BaseModel):
    id: int
    dataset: str
    file: str
    folder: str
    """In the inbox. It holds nothing else."""
    actor: str


def known(connection: Connection, signatures: Sequence[str]) -> dict[str, Arrival]:
    found = (_select(connection, arrivals.c.signature.in_(some)) for some in batches(signatures))
    return {arrival.signature: arrival for part in found for arrival in part}


def record(connection: Connection, signature: str, file: str, **columns: Any) -> Arrival:
    """Takes the place of any earlier wait for the same file."""
    connection.execute(arrivals.delete().where(arrivals.c.file == file, arrivals.c.outcome == "waiting"))
    if signature not in known(connection, [signature]):
        kept = settings_id(connection, columns["dataset"])
        insert_row(connection, arrivals, signature=signature, file=file, settings_id=kept, **columns)
    return known(connection, [signature])[signature]


def forget_waits(connection: Connection, present: Sequence[str]) -> None:
    """Those for files that have since changed or gone."""
    connection.execute(
        arrivals.delete().where(arrivals.c.outcome == "waiting", arrivals.c.signature.not_in(present))
    )


def settings_stand_refused(connection: Connection, dataset: str, file: str) -> bool:
    """Whether the latest word on the dataset's settings is that file's refusal."""
    is_it = func.lower(arrivals.c.file) == f"{dataset}/{file}".lower()
    dropped = _select(connection, arrivals.c.dataset == dataset, is_it, arrivals.c.outcome != "waiting")
    return any(
        last.outcome == "refused" and last.settings_id == settings_id(connection, dataset)
        for last in dropped[-1:]
    )


def since(connection: Connection, outcome: Outcome, moment: datetime) -> list[Arrival]:
    return _select(connection, arrivals.c.outcome == outcome, arrivals.c.created_at > moment)


def unsettled(connection: Connection, dataset: str | None = None) -> list[Arrival]:
    """The files whose latest arrival was refused or waits, unless someone has mended or dismissed it."""
    ours = [] if dataset is None else [arrivals.c.dataset == dataset]
    latest = select(func.max(arrivals.c.id)).where(*ours).group_by(arrivals.c.file).correlate(None)
    is_open = arrivals.c.outcome != "accepted", arrivals.c.settled_by.is_(None)
    return _select(connection, arrivals.c.id.in_(latest), *is_open)


def settle(connection: Connection, arrival_id: int, actor: str) -> None:
    connection.execute(arrivals.update().filter_by(id=arrival_id).values(settled_by=actor))


def add_upload(connection: Connection, **columns: str) -> int:
    return insert_row(connection, uploads, **columns)


def waiting_uploads(connection: Connection, dataset: str | None = None) -> list[Upload]:
    query = (
        select(uploads).filter_by(**{} if dataset is None else {"dataset": dataset}).order_by(uploads.c.id)
    )
    return [Upload.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def remove_upload(connection: Connection, folder: str) -> None:
    connection.execute(uploads.delete().filter_by(folder=folder))


def _select(connection: Connection, *conditions: Any) -> list[Arrival]:
    rows = connection.execute(select(arrivals).where(*conditions).order_by(arrivals.c.id)).mappings()
    return [Arrival.model_validate(dict(row)) for row in rows]
