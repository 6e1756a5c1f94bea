"""What the desk's pages read: a voter's own trail, the state of the queue, disputes and their evidence."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, case, column, exists, func, select, table

from urc2_tasks.ledger import runs
from urc2_tasks.ledger.datasets import Dataset, latest_event
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.texts import selected
from urc2_tasks.ledger.review.queue import CHECKS, IS_REVOKED, IS_RULING, RULING, VOTES_ON, is_overtaken
from urc2_tasks.ledger.review.queue import standing_votes as standing
from urc2_tasks.task import SKIP

DESK, UNDO = "desk", "undo"
"""Sources of votes. To undo a vote is to supersede it by a skip that answers no request."""

_LAST_CHANGE = (
    select(t.revisions.c.change)
    .where(t.revisions.c.example_id == standing.c.example_id)
    .order_by(t.revisions.c.id.desc())
    .limit(1)
    .correlate(standing)
)
_IS_PRESENT = func.coalesce(_LAST_CHANGE.scalar_subquery(), "") != "withdrawn"
"""Of a standing vote's example. To erase one is also to withdraw it."""
_CUT_OFF = select(func.coalesce(func.max(t.runs.c.vote_cutoff), 0)).filter_by(dataset_id=bindparam("dataset"))
_UNDOABLE = (
    select(standing)
    .where(standing.c.voter_id == bindparam("voter"), standing.c.id > _CUT_OFF.scalar_subquery())
    .where(standing.c.source == DESK, _IS_PRESENT)
    .order_by(standing.c.id.desc())
    .limit(1)
)


def votes_on(connection: Connection, example_ids: Sequence[int]) -> dict[tuple[int, int], Row[Any]]:
    """Those that stand, by example and voter."""
    found = connection.execute(VOTES_ON, {"some": example_ids})
    return {(vote.example_id, vote.voter_id): vote for vote in found}


def undoable(connection: Connection, dataset: Dataset, voter_id: int) -> Row[Any] | None:
    """The voter's last vote at the desk, unless a run has ended its review since."""
    return connection.execute(_UNDOABLE, {"dataset": dataset.id, "voter": voter_id}).first()


def comment_on(connection: Connection, vote_id: int) -> str:
    return connection.scalar(select(t.vote_comments.c.comment).filter_by(vote_id=vote_id)) or ""


def last_times(connection: Connection, voter_id: int, count: int) -> list[datetime]:
    query = select(t.votes.c.created_at).filter_by(voter_id=voter_id, source=DESK)
    return list(connection.scalars(query.order_by(t.votes.c.id.desc()).limit(count)))


def depth(connection: Connection, dataset: Dataset) -> dict[str, int]:
    """The number of entries in each state."""
    query = select(t.queue.c.state, func.count()).filter_by(dataset_id=dataset.id).group_by(t.queue.c.state)
    return {"open": 0, "answered": 0, "closed": 0} | dict(connection.execute(query).all())


def latest_run(connection: Connection, dataset: Dataset) -> runs.RunRecord | None:
    """A dry run counts only until its end."""
    query = select(func.max(t.runs.c.id)).filter_by(dataset_id=dataset.id)
    query = query.where(t.runs.c.kind.in_(runs.WITH_REVIEW), t.runs.c.note.is_distinct_from(runs.DRY_RUN))
    run_id = connection.scalar(query)
    return runs.get(connection, run_id) if run_id else None


def run_result(connection: Connection, run_id: int) -> Row[*tuple[Any, ...]]:
    query: Select[*tuple[Any, ...]] = select(*map(column, ["relabelled", "down_weighted", "dropped"]))
    return connection.execute(query.select_from(table("run_summary")).where(column("run_id") == run_id)).one()


def relabelled_in_chain(connection: Connection, chain_id: int) -> int:
    query: Select[*tuple[Any, ...]] = select(func.sum(column("relabelled"))).select_from(table("run_summary"))
    return int(
        connection.scalar(query.where(column("chain_id") == chain_id, column("undone").is_(None))) or 0
    )


def undone_runs(connection: Connection, dataset: Dataset) -> dict[int, str]:
    """`whole` or `part`, by run."""
    query = select(*t.undos.c["run_id", "whole"]).join(t.runs).where(t.runs.c.dataset_id == dataset.id)
    rows = connection.execute(query.order_by(t.undos.c.whole))
    return {row.run_id: "whole" if row.whole else "part" for row in rows}


def has_had_votes(connection: Connection, dataset: Dataset) -> bool:
    """Whether they still count or not."""
    query = select(t.votes.c.id).join(t.voters).where(t.voters.c.dataset_id == dataset.id)
    return connection.scalar(query.where(t.votes.c.source != RULING).limit(1)) is not None


def disputed(connection: Connection, dataset: Dataset, offset: int, limit: int) -> tuple[list[Row[Any]], int]:
    """Some unruled examples whose votes differ, set them aside or carry a comment, and the number of all."""
    answer = case((standing.c.answer != SKIP, func.coalesce(t.classes.c.slot + 1, 0)))
    contested = (func.min(answer) != func.max(answer)) | (func.min(answer) == 0)
    found = (
        select(standing.c.example_id, func.max(standing.c.id).label("latest"))
        .join(t.voters, t.voters.c.id == standing.c.voter_id)
        .outerjoin(t.classes, t.classes.c.id == standing.c.class_id)
        .outerjoin(t.vote_comments, t.vote_comments.c.vote_id == standing.c.id)
        .where(t.voters.c.dataset_id == dataset.id)
        .where(~exists().where(t.votes.c.example_id == standing.c.example_id, IS_RULING))
        .where(~exists().where(t.requests.c.id == standing.c.request_id, t.requests.c.reason.in_(CHECKS)))
        .group_by(standing.c.example_id)
        .having(contested | (func.count(t.vote_comments.c.vote_id) > 0), _IS_PRESENT)
        .subquery()
    )
    total = connection.execute(select(func.count()).select_from(found)).scalar_one()
    page = select(found.c.example_id).order_by(found.c.latest.desc()).offset(offset).limit(limit)
    ids = list(connection.scalars(page))
    return sorted(states(connection, dataset, ids), key=lambda row: ids.index(row.example_id)), total


def states(
    connection: Connection, dataset: Dataset, example_ids: list[int], event_id: int | None = None
) -> list[Row[Any]]:
    names = "example_id revision_id id round split held_out original_label label weight decided_by"
    columns = selected([*names.split(), "decider", "outcome", *dataset.task.stored_columns], of_view=True)
    query = select(*columns).select_from(table("label_states"))
    now = column("event_id") == (event_id or latest_event(connection, dataset))
    return list(connection.execute(query.where(now, column("example_id").in_(example_ids))))


def trail(
    connection: Connection, dataset: Dataset, example_ids: list[int] | None, limit: int | None = None
) -> list[Row[Any]]:
    """Votes and rulings on these examples, or on any, the latest first. Those taken back are there too."""
    query = (
        select(
            *t.votes.c["id", "example_id", "voter_id", "source", "created_at", "request_id"],
            select(t.revocations.c.event_id).filter_by(vote_id=t.votes.c.id).label("undone_at"),
            t.examples.c.key,
            t.voters.c.name.label("voter"),
            func.coalesce(t.classes.c.name, t.votes.c.answer).label("answer"),
            t.votes.c.class_id,
            t.vote_comments.c.comment,
            (~is_overtaken() & ~IS_REVOKED).label("stands"),
        )
        .select_from(t.votes.join(t.voters).join(t.examples, t.examples.c.id == t.votes.c.example_id))
        .outerjoin(t.classes, t.classes.c.id == t.votes.c.class_id)
        .outerjoin(t.vote_comments, t.vote_comments.c.vote_id == t.votes.c.id)
        .where(t.voters.c.dataset_id == dataset.id)
    )
    query = query if example_ids is None else query.where(t.votes.c.example_id.in_(example_ids))
    return list(connection.execute(query.order_by(t.votes.c.id.desc()).limit(limit)))


def evidence(connection: Connection, example_id: int) -> dict[str, Row[Any] | None]:
    """The latest request and measures of one example."""

    def latest(query: Select[Any], *order: Any) -> Row[Any] | None:
        newest_first = query.filter_by(example_id=example_id).order_by(*(key.desc() for key in order))
        return connection.execute(newest_first.limit(1)).first()

    request = latest(select(t.requests), t.requests.c.id)
    # Later runs' teachers have trained on the example, so the measures are those of the run that asked.
    measures = select(t.routings)
    measures = measures.filter_by(run_id=request.run_id) if request and not request.event_id else measures
    return {
        "request": request,
        "measures": latest(measures, t.routings.c.run_id),
    }
