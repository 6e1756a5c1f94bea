"""Requests for votes, and the mutable queue of those not yet turned into a decision.

An entry is `open` until it is `answered`, or `closed` because no answer will come. It leaves the queue when a
run publishes what came of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    bindparam,
    column,
    exists,
    func,
    or_,
    select,
    table,
    true,
)

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import batches, insert_frame, lock, read_frame, tell_planner
from urc2_tasks.ledger.db.tables import (
    chains,
    events,
    examples,
    leases,
    queue,
    requests,
    revisions,
    revocations,
    routings,
    runs,
    undos,
    voter_aliases,
    votes,
)
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.runs import RunRecord, sharing_a_budget
from urc2_tasks.methods.routing import BLIND, Reason
from urc2_tasks.task import SKIP, fold

RULING = "ruling"
"""The source of a lead's final word, which is kept among the votes but is no evidence."""
TAKEN_OVER = (Reason.CARRIED_OVER.value, Reason.REOPENED.value)
"""Why a run deals with a request that it did not make."""
CHECKS = (Reason.CHECK.value, Reason.RECHECK.value)
"""Trusted examples, which measure the reviewers. No run waits for them."""
NO_DECISION = (Reason.LLM_AUDIT.value, *CHECKS)
"""The requests that only measure."""
standing_votes = table(
    "standing_votes",
    *map(column, ["id", "example_id", "voter_id", "answer", "class_id", "request_id", "source"]),
)
IS_REVOKED = exists().where(revocations.c.vote_id == votes.c.id)
IS_RULING = (votes.c.source == RULING) & ~IS_REVOKED

# Every vote at the desk runs these, so they are built once.
SOME: Any = bindparam("some", expanding=True)
VOTES_ON = select(standing_votes).where(standing_votes.c.example_id.in_(SOME))
_IS_CHECK = or_(*(requests.c.reason == reason for reason in CHECKS))
_undo = events.alias()
TAKEN_BACK = exists().where(
    undos.c.run_id == requests.c.run_id, undos.c.whole | (undos.c.lane == "human")
) | exists().where(_undo.c.undoes == requests.c.event_id)
_asked_as, _now, _any = revisions.alias(), revisions.alias(), revisions.alias()
_newest = select(func.max(_any.c.id)).where(_any.c.example_id == requests.c.example_id).correlate(requests)
STILL_APPLIES = (
    exists()
    .where(_asked_as.c.id == requests.c.revision_id, _now.c.text_hash == _asked_as.c.text_hash)
    .where(_now.c.id == _newest.scalar_subquery())
    .where(func.coalesce(_now.c.change, "") != "withdrawn")
    .where(((_now.c.split == "train") | _now.c.held_out) != _IS_CHECK)
    .correlate(requests)
)
"""Whether a request's example still has that text, is not withdrawn, and is trusted only for a check."""
_LATEST = (
    select(func.max(requests.c.id))
    .where(requests.c.example_id.in_(SOME), ~TAKEN_BACK, STILL_APPLIES)
    .group_by(requests.c.example_id)
)
_LATEST_REQUESTS = select(
    requests, exists().where(votes.c.example_id == requests.c.example_id, IS_RULING).label("ruled")
).where(requests.c.id.in_(_LATEST.correlate(None)))
_REMOVE = queue.delete().where(queue.c.example_id.in_(SOME))


def is_revoked(vote_id: ColumnElement[int], event_id: int | None = None) -> ColumnElement[bool]:
    """By that event, or by now."""
    by_then = true() if event_id is None else revocations.c.event_id <= event_id
    return exists().where(revocations.c.vote_id == vote_id, by_then)


def is_overtaken(
    cutoff: int | ColumnElement[Any] | None = None, event_id: int | None = None
) -> ColumnElement[bool]:
    """Whether a vote has a correction that is not revoked. Any lead's ruling corrects the last one."""
    later = votes.alias()
    is_ruling = later.c.source == RULING
    return (
        exists()
        .where(later.c.example_id == votes.c.example_id, later.c.id > votes.c.id)
        .where(is_ruling == (votes.c.source == RULING), is_ruling | (later.c.voter_id == votes.c.voter_id))
        .where(true() if cutoff is None else later.c.id <= cutoff)
        .where(~is_revoked(later.c.id, event_id))
    )


def lock_queue(connection: Connection, dataset: Dataset) -> None:
    """Taken last and held briefly. It makes votes commit in id order, which a cut-off relies on."""
    lock(connection, f"queue:{dataset.id}")


def entries(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    return read_frame(
        connection, select(queue.c.example_id, queue.c.state).where(queue.c.dataset_id == dataset.id)
    )


def open_requests(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """Those of runs."""
    query = select(requests, queue.c.belief.label("now")).join(queue)
    query = query.where(
        queue.c.dataset_id == dataset.id, queue.c.state == "open", requests.c.event_id.is_(None)
    )
    rows = read_frame(connection, query.order_by(requests.c.id))
    beliefs = list(map(dataset.shares, rows["belief"], rows["run_id"]))
    return rows.assign(belief=pd.Series(beliefs, dtype=object), posterior=rows["now"])


def standing_requests(connection: Connection, dataset: Dataset) -> pd.DataFrame:
    """The entries that a change asked for. No run takes them over or drops them."""
    query = select(*queue.c["example_id", "state"], requests.c.event_id, events.c.kind)
    query = query.select_from(queue.join(requests).join(events))
    return read_frame(connection, query.where(queue.c.dataset_id == dataset.id))


def waiting(
    connection: Connection, dataset: Dataset, limit: int | None = None, voter: str | None = None
) -> pd.DataFrame:
    """The most valuable first, and none that `voter` has answered."""
    query = (
        select(*selected(["id", *dataset.task.stored_columns], of_view=True))
        .select_from(table("review_queue"))
        .where(column("dataset") == dataset.name)
        .order_by(column("priority").desc(), column("id"))
    )
    if voter:
        theirs = select(voter_aliases.c.voter_id).filter_by(dataset_id=dataset.id, alias=fold(voter))
        answered = select(examples.c.key).join(standing_votes, standing_votes.c.example_id == examples.c.id)
        answered = answered.where(standing_votes.c.voter_id.in_(theirs), standing_votes.c.answer != SKIP)
        query = query.where(column("id").not_in(answered))
    return read_frame(connection, query.limit(limit))


def open_count(connection: Connection, run_id: int) -> int:
    query = select(func.count()).select_from(queue.join(requests)).where(~_IS_CHECK)
    return connection.execute(query.where(requests.c.run_id == run_id, queue.c.state == "open")).scalar_one()


def budget_left(connection: Connection, chain_id: int) -> int:
    spent = select(func.count()).where(votes.c.charged_chain_id.in_(sharing_a_budget(chain_id)))
    left = select(chains.c.vote_budget - spent.scalar_subquery()).where(chains.c.id == chain_id)
    return max(0, int(connection.execute(left).scalar_one()))


def asked_in_chain(connection: Connection, chain_id: int) -> pd.DataFrame:
    query = select(*requests.c["example_id", "run_id", "wave", "reason", "votes_wanted"]).join(runs)
    return read_frame(connection, query.where(runs.c.chain_id == chain_id).order_by(requests.c.id))


def checked(connection: Connection, dataset: Dataset) -> list[int]:
    """The trusted examples that have been mixed into a review."""
    query = select(requests.c.example_id).join(runs).where(runs.c.dataset_id == dataset.id, _IS_CHECK)
    return list(connection.scalars(query.distinct()))


def last_wave(connection: Connection, run_id: int) -> tuple[int, int]:
    """Its number and the id of its first request. Both are 0 before the first wave."""
    query = select(requests.c.wave, requests.c.id).filter_by(run_id=run_id)
    row = connection.execute(query.order_by(requests.c.wave.desc(), requests.c.id).limit(1)).first()
    return (row.wave, row.id) if row else (0, 0)


def ask(
    connection: Connection,
    dataset: Dataset,
    wanted: pd.DataFrame,
    *,
    run_id: int | None = None,
    wave: int = 1,
    event_id: int | None = None,
) -> None:
    """Open a run's requests in place of those of earlier runs of its kind and waves, or else a change's.

    Votes that the examples already have count at once.
    """
    insert_frame(connection, requests, wanted, run_id=run_id, wave=wave, event_id=event_id)
    lock_queue(connection, dataset)
    if run_id:
        kind = select(runs.c.kind).filter_by(id=run_id).scalar_subquery().correlate(None)
        theirs = exists().where(
            *(requests.c.id == queue.c.request_id, requests.c.run_id == runs.c.id),
            (runs.c.kind == kind) | requests.c.reason.in_(BLIND),
            (runs.c.id != run_id) | (requests.c.wave < wave),
        )
        connection.execute(
            queue.delete().filter_by(dataset_id=dataset.id).where(queue.c.state != "answered", theirs)
        )
    sync(connection, dataset, wanted["example_id"].tolist())
    tell_planner(connection, queue, len(wanted))


def sync(connection: Connection, dataset: Dataset, example_ids: Sequence[int]) -> None:
    """Derive the entries of these examples from their latest request and their standing votes.

    An example that was never asked about gets no entry: its votes wait for a request.
    """
    for some in batches(example_ids):
        cast: defaultdict[int, list[Row[Any]]] = defaultdict(list)
        for vote in connection.execute(VOTES_ON, {"some": some}):
            cast[vote.example_id].append(vote)
        rows = [
            {"dataset_id": dataset.id, **_entry(request, cast[request.example_id], dataset)}
            for request in connection.execute(_LATEST_REQUESTS, {"some": some})
        ]
        connection.execute(_REMOVE, {"some": some})
        if rows:
            connection.execute(queue.insert(), rows)


def refresh(connection: Connection, dataset: Dataset, example_ids: Sequence[int] | None = None) -> None:
    """Derive these entries again, or all, after a change to the examples or the classes."""
    queued = entries(connection, dataset)["example_id"]
    sync(connection, dataset, (queued if example_ids is None else queued[queued.isin(example_ids)]).tolist())
    for some in batches(example_ids or ()):
        connection.execute(leases.delete().where(leases.c.example_id.in_(some)))


def _entry(request: Row[Any], cast: list[Row[Any]], dataset: Dataset) -> dict[str, Any]:
    # A skip answers the request that it was cast on, but no later one.
    answers = [vote for vote in cast if vote.answer != SKIP or vote.request_id == request.id]
    answered = request.ruled or len(answers) >= request.votes_wanted
    return {
        "example_id": request.example_id,
        "request_id": request.id,
        "state": "answered" if answered else "open",
        "belief": dataset.shares(request.posterior or request.belief, request.run_id, request.event_id),
        "priority": 0.0 if answered else request.priority,
    }


def close(connection: Connection, example_ids: Sequence[int]) -> None:
    if example_ids:
        closing = queue.update().where(queue.c.example_id == bindparam("example"), queue.c.state == "open")
        connection.execute(closing.values(state="closed"), [{"example": id_} for id_ in example_ids])


def settle(connection: Connection, dataset: Dataset, run: RunRecord) -> None:
    """Remove what the run has dealt with. Open entries, and those with later votes, carry over."""
    lock_queue(connection, dataset)
    late = exists().where(votes.c.example_id == queue.c.example_id, votes.c.id > run.vote_cutoff)
    ours = select(requests.c.id).filter_by(run_id=run.id)
    weighed = routings.c.doubt.is_not(None) | routings.c.reason.in_(TAKEN_OVER)
    judged = queue.c.example_id.in_(select(routings.c.example_id).filter_by(run_id=run.id).where(weighed))
    done = (queue.c.request_id.in_(ours) | judged) & (queue.c.state != "open")
    pointless = queue.c.request_id.in_(ours.where(requests.c.reason.in_([*NO_DECISION, *BLIND])))
    checks = exists().where(requests.c.id == queue.c.request_id, _IS_CHECK)
    settled = ((done | pointless) & ~late) | checks
    connection.execute(queue.delete().filter_by(dataset_id=dataset.id).where(settled))
