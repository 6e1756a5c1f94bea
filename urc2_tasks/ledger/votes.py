"""The one transaction through which every vote enters, and the cut-off at which a run reads them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sqlalchemy import Connection, exists, func, select

from urc2_tasks.ledger import queue, runs
from urc2_tasks.ledger import tables as t
from urc2_tasks.ledger.database import batches, insert_row, read_frame
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.task import SKIP, fold


@dataclass(frozen=True)
class Recorded:
    new: int = 0
    corrected: int = 0
    unchanged: int = 0


def record(connection: Connection, dataset: Dataset, cast: pd.DataFrame, source: str) -> Recorded:
    """Append votes, spend the asking chain's budget, and update each example's belief and priority.

    `cast` has example_id, revision_id, voter, answer, label (a position or -1) and comment, with at most one
    row per example and voter. A voter's new answer supersedes the old one; the same answer changes nothing.
    """
    queue.lock_queue(connection, dataset)
    voter_ids = {name: _voter_id(connection, dataset, name) for name in cast["voter"].unique()}
    example_ids = cast["example_id"].unique().tolist()
    cast_before: dict[tuple[int, int], Any] = {}
    open_requests: dict[int, Any] = {}
    for some in batches(example_ids):
        earlier = select(queue.standing_votes).where(queue.standing_votes.c.example_id.in_(some))
        cast_before |= {(vote.example_id, vote.voter_id): vote for vote in connection.execute(earlier)}
        asked = (
            select(t.requests.c.example_id, t.requests.c.id, t.runs.c.chain_id)
            .select_from(t.queue.join(t.requests).join(t.runs))
            .where(t.queue.c.example_id.in_(some), t.queue.c.state == "open")
        )
        open_requests |= {request.example_id: request for request in connection.execute(asked)}

    tally: Counter[str] = Counter()
    charged: set[int] = set()
    changed: dict[int, None] = {}
    vote: Any
    for vote in cast.itertuples():
        class_id = dataset.class_ids[vote.label] if vote.label >= 0 else None
        old = cast_before.get((vote.example_id, voter_ids[vote.voter]))
        request = open_requests.get(vote.example_id)
        # Someone who skipped an earlier request may answer this one, but nobody answers twice.
        answers = request and (not old or (old.answer == SKIP and old.request_id != request.id))
        # To skip the request for a second opinion is not to take back the first.
        declines = request and old and not answers and vote.answer == SKIP and old.request_id != request.id
        if declines:
            queue.close(connection, [vote.example_id])
        if declines or (old and (old.answer, old.class_id) == (vote.answer, class_id) and not answers):
            tally["unchanged"] += 1
            continue
        vote_id = insert_row(
            connection,
            t.votes,
            example_id=vote.example_id,
            revision_id=vote.revision_id,
            voter_id=voter_ids[vote.voter],
            answer=vote.answer,
            class_id=class_id,
            source=source,
            request_id=request and request.id,
            charged_chain_id=request.chain_id
            if request and answers and vote.example_id not in charged
            else None,
            supersedes_id=old and old.id,
        )
        changed[vote.example_id] = None
        if answers:
            charged.add(vote.example_id)
        if vote.comment:
            connection.execute(t.vote_comments.insert().values(vote_id=vote_id, comment=vote.comment))
        tally["corrected" if old else "new"] += 1
    queue.sync(connection, dataset, list(changed))
    return Recorded(**tally)


def voters_heard(connection: Connection, example_ids: list[int]) -> set[tuple[int, str]]:
    """Pairs of an example and the folded name of someone who has voted on it."""
    query = select(t.votes.c.example_id, t.voter_aliases.c.alias).join(
        t.voter_aliases, t.voter_aliases.c.voter_id == t.votes.c.voter_id
    )
    return {
        (example_id, alias)
        for some in batches(example_ids)
        for example_id, alias in connection.execute(query.where(t.votes.c.example_id.in_(some)))
    }


def cut_off(connection: Connection, dataset: Dataset, run_id: int) -> None:
    """End the run's review: later votes are for the next run. A retry keeps the first cut-off."""
    queue.lock_queue(connection, dataset)
    if runs.get(connection, run_id).vote_cutoff is None:
        runs.update(
            connection,
            run_id,
            state="running",
            vote_cutoff=_latest(connection),
            unanswered=queue.open_count(connection, run_id),
        )


def standing(connection: Connection, dataset: Dataset, cutoff: int | None) -> pd.DataFrame:
    """The votes that stood at the cut-off, or else stand now, in their order."""
    cutoff = _latest(connection) if cutoff is None else cutoff
    later = t.votes.alias()
    query = (
        select(
            t.votes.c.id.label("vote_id"),
            t.votes.c.example_id,
            t.voters.c.name.label("voter"),
            t.votes.c.answer,
            func.coalesce(t.classes.c.position, -1).label("label"),
            t.votes.c.source,
            t.votes.c.charged_chain_id,
        )
        .select_from(t.votes.join(t.voters).outerjoin(t.classes, t.classes.c.id == t.votes.c.class_id))
        .where(
            t.voters.c.dataset_id == dataset.id,
            t.votes.c.id <= cutoff,
            ~exists().where(later.c.supersedes_id == t.votes.c.id, later.c.id <= cutoff),
            ~exists().where(t.revocations.c.vote_id == t.votes.c.id),
        )
        .order_by(t.votes.c.id)
    )
    return read_frame(connection, query).astype({"example_id": int, "label": int})


def _latest(connection: Connection) -> int:
    return connection.scalar(select(func.max(t.votes.c.id))) or 0


def _voter_id(connection: Connection, dataset: Dataset, name: str) -> int:
    known = select(t.voter_aliases.c.voter_id).filter_by(dataset_id=dataset.id, alias=fold(name))
    if voter_id := connection.scalar(known):
        return int(voter_id)
    voter_id = insert_row(connection, t.voters, dataset_id=dataset.id, name=name)
    connection.execute(
        t.voter_aliases.insert().values(dataset_id=dataset.id, alias=fold(name), voter_id=voter_id)
    )
    return voter_id
