"""Who holds which open request. A voter holds one at a time, and a request has one holder.

Whatever writes here holds the queue's lock.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.review.queue import SOME, STILL_APPLIES, VOTES_ON
from urc2_tasks.ledger.review.queue import standing_votes as standing
from urc2_tasks.task import SKIP

_VOTER, _DATASET = (bindparam(name, type_=t.Id) for name in ("voter", "dataset"))
_VOTERS: Any = bindparam("voters", expanding=True)
_OPEN = (t.queue.c.dataset_id == _DATASET) & (t.queue.c.state == "open")
_IS_LEASED = t.leases.c.example_id == t.queue.c.example_id
_IS_LIVE = t.leases.c.expires_at > bindparam("now", type_=t.Moment)
_HAS_VOTED = (standing.c.example_id == t.queue.c.example_id) & (standing.c.voter_id == _VOTER)
_HAS_ANSWERED = _HAS_VOTED & ((standing.c.answer != SKIP) | (standing.c.request_id == t.queue.c.request_id))

# As scalar subqueries these stay a test on each row of the index, which is left at the first that passes.
# PostgreSQL expects `= 0` to hold so rarely that it would rather test the whole queue and sort it.
_IS_FREE = select(func.count()).where(_HAS_ANSWERED).scalar_subquery() < 1
_IS_UNHELD = select(func.count()).where(_IS_LEASED, _IS_LIVE).scalar_subquery() < 1
_UNHELD = (
    select(*t.queue.c["example_id", "request_id"])
    .where(_OPEN, _IS_UNHELD)
    .order_by(t.queue.c.priority.desc())
)
_TOP, _BEST = _UNHELD.limit(bindparam("most")), _UNHELD.where(_IS_FREE).limit(1)
_OWN = select(*t.queue.c["example_id", "request_id"], t.leases.c.voter_id).where(
    _OPEN, _IS_LEASED, t.leases.c.voter_id.in_(_VOTERS)
)
_RELEASE = t.leases.delete().where(t.leases.c.voter_id.in_(_VOTERS))
_REPLACE = t.leases.delete().where(t.leases.c.voter_id.in_(_VOTERS) | t.leases.c.example_id.in_(SOME))
_INSERT = t.leases.insert()
_LAST = select(func.max(t.requests.c.id)).where(t.requests.c.example_id.in_(SOME))
_ASKED = (
    select(
        *t.requests.c["example_id", "revision_id", "run_id", "event_id", "belief", "reason"],
        STILL_APPLIES.label("applies"),
        *t.contents.c["text_a", "text_b", "further_texts"],
        t.revisions.c.class_id,
    )
    .select_from(t.requests.join(t.revisions).join(t.examples, t.examples.c.id == t.requests.c.example_id))
    .join(t.contents, t.contents.c.id == t.revisions.c.content_id)
    .where(t.requests.c.id.in_(_LAST.group_by(t.requests.c.example_id).correlate(None)))
    .where(t.examples.c.dataset_id == _DATASET)
)


def claim(
    connection: Connection, dataset: Dataset, voter_ids: Sequence[int], minutes: float
) -> dict[int, int]:
    """By voter, the example that they hold already, or else the most valuable one that they may take."""
    values = {"dataset": dataset.id, "now": datetime.now(UTC)}
    own = connection.execute(_OWN, {"dataset": dataset.id, "voters": voter_ids}).all()
    answered = _answered(connection, own)
    dealt = {row.voter_id: row.example_id for row in own if (row.example_id, row.voter_id) not in answered}
    if own:
        release(connection, voter_ids)
        give(connection, dealt, minutes)
    if wanting := [voter_id for voter_id in voter_ids if voter_id not in dealt]:
        top = connection.execute(_TOP, values | {"most": len(wanting)}).all()
        dealt |= (shares := _share_out(top, wanting, _answered(connection, top)))
        give(connection, shares, minutes)
        for voter_id in (one for one in wanting if one not in dealt and len(top) == len(wanting)):
            if example_id := connection.scalar(_BEST, values | {"voter": voter_id}):
                dealt[voter_id] = example_id
                give(connection, {voter_id: example_id}, minutes)
    return dealt


def _answered(connection: Connection, entries: Sequence[Any]) -> set[tuple[int, int]]:
    """Pairs of an example and a voter. A skip answers only the request that it was cast on."""
    requests = {entry.example_id: entry.request_id for entry in entries}
    return {
        (vote.example_id, vote.voter_id)
        for vote in (connection.execute(VOTES_ON, {"some": list(requests)}) if requests else ())
        if vote.answer != SKIP or vote.request_id == requests[vote.example_id]
    }


def _share_out(
    entries: Sequence[Any], voter_ids: Sequence[int], answered: set[tuple[int, int]]
) -> dict[int, int]:
    left, shares = [entry.example_id for entry in entries], {}
    for voter_id in voter_ids:
        if example_id := next((one for one in left if (one, voter_id) not in answered), None):
            shares[voter_id] = example_id
            left.remove(example_id)
    return shares


def give(connection: Connection, examples: Mapping[int, int], minutes: float) -> None:
    """`examples` are by voter."""
    if examples:
        until = {"expires_at": datetime.now(UTC) + timedelta(minutes=minutes)}
        connection.execute(_REPLACE, {"voters": list(examples), "some": list(examples.values())})
        connection.execute(
            _INSERT, [{"voter_id": by, "example_id": of, **until} for by, of in examples.items()]
        )


def release(connection: Connection, voter_ids: Sequence[int]) -> None:
    connection.execute(_RELEASE, {"voters": voter_ids})


def asked(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> dict[int, Row[Any]]:
    """Each example as its latest request put it, if this dataset has ever asked about it."""
    found = connection.execute(_ASKED, {"dataset": dataset.id, "some": example_ids})
    return {row.example_id: row for row in found}


def held(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    query = select(t.voters.c.name.label("voter"), t.leases).select_from(t.leases.join(t.voters))
    query = query.where(_IS_LIVE, exists().where(_OPEN, _IS_LEASED)).order_by(t.voters.c.name)
    return list(connection.execute(query, {"dataset": dataset.id, "now": datetime.now(UTC)}))


def needing_another(connection: Connection, dataset: Dataset, voter_id: int) -> int:
    """How many open requests are for a second opinion on this voter's answer."""
    query = select(func.count()).select_from(t.queue.join(standing, _HAS_ANSWERED)).where(_OPEN)
    return connection.execute(query, {"dataset": dataset.id, "voter": voter_id}).scalar_one()
