"""Who holds which open request. A voter holds one at a time, and a request has one holder.

Whatever writes here holds the queue's lock.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.review.queue import STILL_APPLIES
from urc2_tasks.ledger.review.queue import standing_votes as standing
from urc2_tasks.task import SKIP

_VOTER, _EXAMPLE, _DATASET = (bindparam(name, type_=t.Id) for name in ("voter", "example", "dataset"))
_OPEN = (t.queue.c.dataset_id == _DATASET) & (t.queue.c.state == "open")
_IS_LEASED = t.leases.c.example_id == t.queue.c.example_id
_IS_LIVE = t.leases.c.expires_at > bindparam("now", type_=t.Moment)
_HAS_VOTED = (standing.c.example_id == t.queue.c.example_id) & (standing.c.voter_id == _VOTER)
_HAS_ANSWERED = _HAS_VOTED & ((standing.c.answer != SKIP) | (standing.c.request_id == t.queue.c.request_id))

# As scalar subqueries these stay a test on each row of the index, which is left at the first that passes.
# PostgreSQL expects `= 0` to hold so rarely that it would rather test the whole queue and sort it.
_IS_FREE = select(func.count()).where(_HAS_ANSWERED).scalar_subquery() < 1
_IS_UNHELD = select(func.count()).where(_IS_LEASED, _IS_LIVE).scalar_subquery() < 1
_OWN = select(t.queue.c.example_id).where(_OPEN, _IS_LEASED, t.leases.c.voter_id == _VOTER, _IS_FREE)
_BEST = select(t.queue.c.example_id).where(_OPEN, _IS_UNHELD, _IS_FREE).order_by(t.queue.c.priority.desc())
_NEXT = select(func.coalesce(_OWN.scalar_subquery(), _BEST.limit(1).scalar_subquery()))
_REPLACE = t.leases.delete().where((t.leases.c.voter_id == _VOTER) | (t.leases.c.example_id == _EXAMPLE))
_ASKED = (
    select(
        *t.requests.c["example_id", "revision_id", "run_id", "event_id", "belief", "reason"],
        STILL_APPLIES.label("applies"),
        *t.contents.c["text_a", "text_b", "further_texts"],
        t.revisions.c.class_id,
    )
    .select_from(t.requests.join(t.revisions).join(t.examples, t.examples.c.id == t.requests.c.example_id))
    .join(t.contents, t.contents.c.id == t.revisions.c.content_id)
    .where(t.requests.c.example_id == _EXAMPLE, t.examples.c.dataset_id == _DATASET)
    .order_by(t.requests.c.id.desc())
    .limit(1)
)


def claim(connection: Connection, dataset: Dataset, voter_id: int, minutes: float) -> int | None:
    """The example that the voter holds already, or else the most valuable one that they may take."""
    values = {"dataset": dataset.id, "voter": voter_id, "now": datetime.now(UTC)}
    example_id: int | None = connection.scalar(_NEXT, values)
    if example_id:
        give(connection, example_id, voter_id, minutes)
    return example_id


def give(connection: Connection, example_id: int, voter_id: int, minutes: float) -> None:
    expires_at = datetime.now(UTC) + timedelta(minutes=minutes)
    connection.execute(_REPLACE, {"voter": voter_id, "example": example_id})
    connection.execute(
        t.leases.insert(), {"example_id": example_id, "voter_id": voter_id, "expires_at": expires_at}
    )


def release(connection: Connection, voter_id: int) -> None:
    connection.execute(t.leases.delete().filter_by(voter_id=voter_id))


def asked(connection: Connection, dataset: Dataset, example_id: int) -> Row[*tuple[Any, ...]] | None:
    """The example as its latest request put it. None if this dataset has never asked about it."""
    return connection.execute(_ASKED, {"dataset": dataset.id, "example": example_id}).first()


def held(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    query = select(t.voters.c.name.label("voter"), t.leases).select_from(t.leases.join(t.voters))
    query = query.where(_IS_LIVE, exists().where(_OPEN, _IS_LEASED)).order_by(t.voters.c.name)
    return list(connection.execute(query, {"dataset": dataset.id, "now": datetime.now(UTC)}))


def needing_another(connection: Connection, dataset: Dataset, voter_id: int) -> int:
    """How many open requests are for a second opinion on this voter's answer."""
    query = select(func.count()).select_from(t.queue.join(standing, _HAS_ANSWERED)).where(_OPEN)
    return connection.execute(query, {"dataset": dataset.id, "voter": voter_id}).scalar_one()
