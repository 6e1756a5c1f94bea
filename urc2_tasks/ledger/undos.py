"""Taking a run back, or a part of it, by adding rows."""

from dataclasses import dataclass

import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, case, column, exists, func, select, table, union

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, read_among, read_frame
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.examples import CURRENT_REVISION, stands
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.routing import Reason
from urc2_tasks.task import AFTER_VOTES, PEOPLE, SKIP

_VOTE_HISTORY = table("vote_history", *map(column, ["dataset", "vote_id", "run_id", "part_of_run"]))


@dataclass(frozen=True)
class Part:
    run_id: int
    lane: str | None = None
    voter_id: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.lane is None and self.voter_id is None

    @property
    def has_votes(self) -> bool:
        return self.lane in (None, "human")


def is_withdrawn(run_id: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether the run's release and teachers were taken back."""
    return exists().where(t.undos.c.run_id == run_id, t.undos.c.withdraws)


def of_run(connection: Connection, run_id: int) -> pd.DataFrame:
    return read_frame(connection, select(t.undos).filter_by(run_id=run_id))


def votes_in(connection: Connection, dataset: Dataset, part: Part) -> pd.DataFrame:
    """The view says which run a vote is part of."""
    view = _VOTE_HISTORY
    counts = ~queue.is_overtaken() & (t.votes.c.source != "undo")
    query = select(view.c.vote_id, t.votes.c.example_id, counts.label("counts")).join(
        t.votes, t.votes.c.id == view.c.vote_id
    )
    is_its = view.c.part_of_run == part.run_id
    if part.voter_id is not None:
        is_its = (t.votes.c.voter_id == part.voter_id) & (is_its | t.votes.c.event_id.in_(_corrections(part)))
    query = query.where(view.c.dataset == dataset.name, is_its, ~queue.IS_REVOKED)
    return read_frame(connection, query.order_by(t.votes.c.id).limit(None if part.has_votes else 0))


def decisions_in(connection: Connection, part: Part) -> pd.DataFrame:
    decisions = t.decisions.c
    is_its = decisions.run_id == part.run_id
    if part.voter_id is not None:
        voted = decisions.decided_by.in_(PEOPLE) | decisions.outcome.in_(AFTER_VOTES)
        is_its = (is_its & voted & _had_a_say(part)) | decisions.event_id.in_(_corrections(part))
    return _standing(connection, is_its & (decisions.lane == part.lane) if part.lane else is_its)


def made_at(connection: Connection, event_id: int) -> pd.DataFrame:
    return _standing(connection, t.decisions.c.event_id == event_id)


def _standing(connection: Connection, which: ColumnElement[bool]) -> pd.DataFrame:
    """Of these decisions. `superseded` marks the ones on which a later decision stands too."""
    later, decisions = t.decisions.alias(), t.decisions
    superseded = exists().where(
        later.c.example_id == decisions.c.example_id, later.c.id > decisions.c.id, stands(later.c.id)
    )
    query = select(decisions.c.id.label("decision_id"), *decisions.c["example_id", "lane", "decided_by"])
    query = query.add_columns(superseded.label("superseded"), decisions.c.event_id.label("made_at"))
    query = query.where(which, stands(decisions.c.id))
    return read_frame(connection, query.order_by(decisions.c.id)).astype({"superseded": bool})


def _corrections(part: Part) -> Select[tuple[int]]:
    """The events of that lead's rulings which the run was the first curation to see."""
    run, earlier, ruling = t.runs.alias(), t.runs.alias(), t.votes.alias()
    before = select(func.coalesce(func.max(earlier.c.vote_cutoff), 0)).where(
        earlier.c.dataset_id == run.c.dataset_id, earlier.c.id < run.c.id
    )
    before = before.where(earlier.c.kind == "curate", earlier.c.state == "published").correlate(run)
    seen = ruling.c.id.between(before.scalar_subquery() + 1, run.c.vote_cutoff)
    query = select(ruling.c.event_id).where(seen, run.c.id == part.run_id, run.c.kind == "curate")
    return query.where(ruling.c.voter_id == part.voter_id, ruling.c.event_id.is_not(None))


def _had_a_say(part: Part) -> ColumnElement[bool]:
    """A ruling is its lead's alone, and other decisions are of all who voted."""
    cutoff = select(t.runs.c.vote_cutoff).filter_by(id=part.run_id).scalar_subquery()
    return exists().where(
        t.votes.c.example_id == t.decisions.c.example_id,
        t.votes.c.voter_id == part.voter_id,
        t.votes.c.id <= cutoff,
        ~queue.is_overtaken(cutoff),
        (t.votes.c.source == queue.RULING) == (t.decisions.c.reason == Reason.FINAL_RULING.value),
        t.votes.c.answer != SKIP,
        ~queue.IS_REVOKED.where(t.revocations.c.event_id < t.decisions.c.event_id).correlate_except(
            t.revocations
        ),
    )


def changes(connection: Connection, dataset: Dataset, decision_ids: list[int]) -> pd.DataFrame:
    """Each example's label and weight under these decisions, and what they would be without them."""
    ours, earlier, other = t.decisions, t.decisions.alias(), t.decisions.alias()
    now, then = t.classes.alias(), t.classes.alias()
    before = select(func.max(other.c.id)).where(
        other.c.example_id == ours.c.example_id, other.c.id < ours.c.id, stands(other.c.id)
    )
    weight = case((then.c.shown.is_(None), 0.0), else_=func.coalesce(earlier.c.weight, 1.0))
    query: Select[*tuple[object, ...]] = (
        select(t.examples.c.key.label("id"), *selected(dataset.task.text_columns), now.c.shown.label("label"))
        .add_columns(ours.c.weight, then.c.shown.label("restored_label"))
        .add_columns(weight.label("restored_weight"))
        .add_columns(*ours.c["lane", "decided_by", "decider"])
        .select_from(ours)
        .join(t.examples, t.examples.c.id == ours.c.example_id)
        .join(t.revisions, CURRENT_REVISION)
        .outerjoin(t.contents, t.contents.c.id == t.revisions.c.content_id)
        .outerjoin(earlier, earlier.c.id == before.correlate(ours).scalar_subquery())
        .join(now, now.c.id == ours.c.class_id)
        .outerjoin(then, then.c.id == func.coalesce(earlier.c.class_id, t.revisions.c.class_id))
        .order_by(ours.c.id)
    )
    return read_among(connection, query, ours.c.id, decision_ids)


def promotions_in(connection: Connection, run_id: int) -> pd.DataFrame:
    query = select(t.promotions.c.id.label("promotion_id")).join(t.events)
    standing = ~exists().where(t.revocations.c.promotion_id == t.promotions.c.id)
    return read_frame(connection, query.where(t.events.c.run_id == run_id, t.promotions.c.promoted, standing))


def open_requests(connection: Connection, run_id: int) -> int:
    query = select(func.count()).select_from(t.queue.join(t.requests)).where(t.requests.c.run_id == run_id)
    return connection.execute(query).scalar_one()


def add(
    connection: Connection, event_id: int, part: Part, revoked: list[pd.DataFrame], *, withdraws: bool
) -> None:
    """Each of `revoked` has a column decision_id, vote_id or promotion_id."""
    about = {"run_id": part.run_id, "lane": part.lane, "voter_id": part.voter_id, "whole": part.is_whole}
    connection.execute(t.undos.insert().values(event_id=event_id, withdraws=withdraws, note="", **about))
    for rows in revoked:
        insert_frame(connection, t.revocations, rows, event_id=event_id)


def mend_queue(connection: Connection, dataset: Dataset, part: Part, example_ids: list[int]) -> None:
    """Count the votes on these examples again. An undone review gives way to what it carried over."""
    reviewed: list[int] = []
    if part.has_votes and part.voter_id is None:
        carried = select(t.routings.c.example_id).filter_by(run_id=part.run_id)
        carried = carried.where(t.routings.c.reason.in_(queue.TAKEN_OVER))
        asked = union(carried, select(t.requests.c.example_id).filter_by(run_id=part.run_id)).subquery()
        later = t.decisions.c.example_id == asked.c.example_id, t.decisions.c.run_id > part.run_id
        reviewed += connection.scalars(select(asked).where(~exists().where(*later, stands(t.decisions.c.id))))
    queue.lock_queue(connection, dataset)
    queued = queue.entries(connection, dataset)["example_id"]
    queue.sync(connection, dataset, sorted({*reviewed, *queued[queued.isin(example_ids)].tolist()}))


def unused_votes(connection: Connection, asked_at: int) -> pd.DataFrame:
    """Those on a change's requests that no run's decision rests on."""
    view = _VOTE_HISTORY
    query = select(view.c.vote_id).select_from(
        t.votes.join(t.requests).join(view, view.c.vote_id == t.votes.c.id)
    )
    unused = view.c.part_of_run.is_not_distinct_from(view.c.run_id)
    return read_frame(connection, query.where(t.requests.c.event_id == asked_at, unused, ~queue.IS_REVOKED))


def drop_requests(connection: Connection, event_id: int, asked_at: int, votes: pd.DataFrame) -> None:
    """The requests before a change's were dealt with, and do not come back."""
    insert_frame(connection, t.revocations, votes, event_id=event_id)
    theirs = select(t.requests.c.id).filter_by(event_id=asked_at)
    connection.execute(t.queue.delete().where(t.queue.c.request_id.in_(theirs)))


def affected_by_undo(connection: Connection, dataset: Dataset) -> list[int]:
    """The examples that still have votes, and have lost a vote or a decision since their last decision."""
    lost = union(
        *(
            select(kind.c.example_id, t.revocations.c.event_id)
            .select_from(t.revocations.join(t.events).join(kind, kind.c.id == t.revocations.c[name]))
            .where(t.events.c.dataset_id == dataset.id, t.events.c.kind == "undo")
            for name, kind in [("vote_id", t.votes), ("decision_id", t.decisions)]
        )
    ).subquery()
    standing = queue.standing_votes
    voted = exists().where(standing.c.example_id == lost.c.example_id, standing.c.answer != SKIP)
    since = t.decisions.c.example_id == lost.c.example_id, t.decisions.c.event_id > lost.c.event_id
    decided = exists().where(*since, stands(t.decisions.c.id))
    return list(connection.scalars(select(lost.c.example_id).where(voted, ~decided).distinct()))


def release_is_stale(connection: Connection, dataset: Dataset, event_id: int) -> bool:
    """Whether a decision or a promotion that stood at the event has been revoked since."""
    made_at = func.coalesce(t.decisions.c.event_id, t.promotions.c.event_id)
    query = select(t.revocations.c.id).select_from(
        t.revocations.join(t.events)
        .outerjoin(t.decisions, t.decisions.c.id == t.revocations.c.decision_id)
        .outerjoin(t.promotions, t.promotions.c.id == t.revocations.c.promotion_id)
    )
    query = query.where(t.events.c.dataset_id == dataset.id, made_at <= event_id, t.events.c.id > event_id)
    query = query.where(t.events.c.kind == "undo")
    return bool(connection.scalar(query.limit(1)))
