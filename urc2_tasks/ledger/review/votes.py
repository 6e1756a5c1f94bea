"""The one transaction through which every vote enters, and the cut-off at which a run reads them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, func, select

from urc2_tasks.ledger import runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import batches, insert_row, read_among, read_frame
from urc2_tasks.ledger.db.tables import examples, voter_aliases, votes
from urc2_tasks.ledger.erasures import is_erased
from urc2_tasks.ledger.review import queue
from urc2_tasks.task import SKIP, fold

IMPORT = "import"


@dataclass(frozen=True)
class Recorded:
    new: int = 0
    corrected: int = 0
    unchanged: int = 0


class Cast(NamedTuple):
    example_id: int
    revision_id: int
    voter_id: int
    answer: str
    label: int
    """A class's position, or -1."""
    comment: str = ""


_OPEN_REQUESTS = (
    select(
        *t.requests.c["example_id", "id"],
        t.runs.c.chain_id,
        exists()
        .where(t.votes.c.request_id == t.requests.c.id, t.votes.c.charged_chain_id.is_not(None))
        .label("charged"),
    )
    .select_from(t.queue.join(t.requests).outerjoin(t.runs))
    .where(t.queue.c.example_id.in_(queue.SOME), t.queue.c.state == "open")
)
_INSERT = t.votes.insert()
_INSERT_FOR_ID = _INSERT.returning(t.votes.c.id)
_LAST_OWN = (
    select(func.max(t.votes.c.id))
    .filter_by(example_id=bindparam("example"), voter_id=bindparam("voter"))
    .where(t.votes.c.source != queue.RULING)
)
_KNOWN_VOTERS = (
    select(*t.voter_aliases.c["alias", "voter_id"])
    .filter_by(dataset_id=bindparam("dataset"))
    .where(t.voter_aliases.c.alias.in_(queue.SOME))
)


def record(
    connection: Connection, dataset: Dataset, cast: pd.DataFrame, source: str, sheet: str | None = None
) -> Recorded:
    """`cast` has the columns of `Cast`, with each `voter` by name. `sheet` tells one file from another."""
    queue.lock_queue(connection, dataset)
    voter_ids = {name: voter_id(connection, dataset, name) for name in cast["voter"].unique()}
    rows = cast.assign(voter_id=cast["voter"].map(voter_ids))[list(Cast._fields)]
    each = [Cast(*row) for row in rows.itertuples(index=False)]
    return record_locked(connection, dataset, each, source, sheet)


def outdated(connection: Connection, dataset: Dataset, cast: pd.DataFrame) -> "pd.Series[bool]":
    """The rows that come from a sheet which was imported before, and that their voter has since corrected.

    A sheet is known by having all the votes that it brought then. It may have been filled in further.
    """
    voters = {name: find_voter(connection, dataset, name) or 0 for name in cast["voter"].unique()}
    names = ["example_id", "voter_id", "answer", "label"]
    ours = pd.MultiIndex.from_frame(cast.assign(voter_id=cast["voter"].map(voters))[names])
    query = select(*t.votes.c[*names[:3], "sheet"], func.coalesce(t.classes.c.slot, -1).label("label"))
    query = query.add_columns(queue.is_overtaken().label("corrected")).select_from(
        t.votes.outerjoin(t.classes)
    )
    query = query.where(t.votes.c.source == IMPORT, ~queue.IS_REVOKED)
    earlier = read_among(connection, query, t.votes.c.voter_id, list(voters.values()))
    theirs = pd.MultiIndex.from_frame(earlier[names])
    # Votes from before sheets were told apart have none, and count as old.
    whole = ~earlier["sheet"].isin(earlier.loc[~theirs.isin(ours), "sheet"].dropna())
    corrected = earlier["corrected"].astype(bool)
    return pd.Series(ours.isin(theirs[whole & corrected]) & ~ours.isin(theirs[~corrected]), cast.index)


def record_locked(
    connection: Connection, dataset: Dataset, cast: Sequence[Cast], source: str, sheet: str | None = None
) -> Recorded:
    """Append votes, spend the asking chain's budget, and update each example's entry in the queue.

    There is at most one per example and voter. A voter's new answer supersedes the old one; the same answer
    changes nothing.
    """
    cast_before: dict[tuple[int, int], Any] = {}
    open_requests: dict[int, Any] = {}
    for some in batches(list({vote.example_id for vote in cast})):
        earlier = connection.execute(queue.VOTES_ON, {"some": some})
        cast_before |= {(vote.example_id, vote.voter_id): vote for vote in earlier}
        open_requests |= {one.example_id: one for one in connection.execute(_OPEN_REQUESTS, {"some": some})}

    tally: Counter[str] = Counter()
    charged = {request.example_id for request in open_requests.values() if request.charged}
    changed: dict[int, None] = {}
    new: list[tuple[Cast, dict[str, Any]]] = []
    for vote in cast:
        old, request = cast_before.get((vote.example_id, vote.voter_id)), open_requests.get(vote.example_id)
        # Someone who skipped an earlier request may answer this one, but nobody answers twice.
        answers = request and (not old or (old.answer == SKIP and old.request_id != request.id))
        # To skip the request for a second opinion is not to take back the first.
        declines = request and old and not answers and vote.answer == SKIP and old.request_id != request.id
        if declines:
            queue.close(connection, [vote.example_id])
        if declines or (old and says_the_same(dataset, old, vote) and not answers):
            tally["unchanged"] += 1
            continue
        pays = request and answers and vote.example_id not in charged
        links = {"request_id": request and request.id, "supersedes_id": old and old.id, "sheet": sheet}
        new.append((vote, links | {"charged_chain_id": request.chain_id if request and pays else None}))
        changed[vote.example_id] = None
        if answers:
            charged.add(vote.example_id)
        tally["corrected" if old else "new"] += 1
    _append_all(connection, dataset, new, source)
    queue.sync(connection, dataset, list(changed))
    return Recorded(**tally)


def says_the_same(dataset: Dataset, stored: Row[Any], vote: Cast) -> bool:
    return (stored.answer, dataset.slots.get(stored.class_id, -1)) == (vote.answer, vote.label)


def append(
    connection: Connection, dataset: Dataset, vote: Cast, source: str, **links: int | str | None
) -> None:
    """The caller holds the queue's lock, and brings the queue up to date."""
    _append_all(connection, dataset, [(vote, links)], source)


def _append_all(
    connection: Connection, dataset: Dataset, new: Sequence[tuple[Cast, dict[str, Any]]], source: str
) -> None:
    """In their order, and with few statements."""
    for has_comment, some in groupby(new, lambda one: bool(one[0].comment)):
        rows = [(vote, _row(connection, dataset, vote, links | {"source": source})) for vote, links in some]
        if not has_comment:
            connection.execute(_INSERT, [row for _, row in rows])
            continue
        for vote, row in rows:
            vote_id = connection.scalar(_INSERT_FOR_ID, row)
            if not is_erased(connection, vote.example_id):
                connection.execute(t.vote_comments.insert().values(vote_id=vote_id, comment=vote.comment))


def _row(connection: Connection, dataset: Dataset, vote: Cast, about: dict[str, Any]) -> dict[str, Any]:
    row = vote._asdict() | {"class_id": dataset.label_ids[vote.label] if vote.label >= 0 else None} | about
    del row["label"], row["comment"]
    if row.get("supersedes_id"):
        # The vote that stands may have a correction already, which an undo has revoked.
        row["supersedes_id"] = connection.scalar(
            _LAST_OWN, {"example": vote.example_id, "voter": vote.voter_id}
        )
    return row


def voters_heard(connection: Connection, example_ids: list[int]) -> set[tuple[int, str]]:
    """Pairs of an example and the folded name of someone who has voted on it."""
    query = select(t.votes.c.example_id, t.voter_aliases.c.alias).join(
        t.voter_aliases, t.voter_aliases.c.voter_id == t.votes.c.voter_id
    )
    query = query.where(~queue.IS_REVOKED)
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


def standing(
    connection: Connection, dataset: Dataset, cutoff: int | None, event_id: int | None = None
) -> pd.DataFrame:
    """The votes that stood at the cut-off, or else stand now, in their order.

    Undos after the event `event_id` are left out of account.
    """
    return _standing(connection, dataset, cutoff, t.votes.c.source != queue.RULING, event_id)


def rulings(connection: Connection, dataset: Dataset, cutoff: int | None) -> pd.DataFrame:
    """The same of the leads' rulings: the last on each example."""
    found = _standing(connection, dataset, cutoff, t.votes.c.source == queue.RULING)
    return found.drop_duplicates("example_id", keep="last")


def _standing(
    connection: Connection,
    dataset: Dataset,
    cutoff: int | None,
    kind: ColumnElement[bool],
    event_id: int | None = None,
) -> pd.DataFrame:
    cutoff = _latest(connection) if cutoff is None else cutoff
    query = (
        select(t.votes.c.id.label("vote_id"), t.votes.c.example_id, t.voters.c.name.label("voter"))
        .add_columns(t.votes.c.answer, func.coalesce(t.classes.c.slot, -1).label("label"))
        .add_columns(*t.votes.c["source", "charged_chain_id"])
        .select_from(t.votes.join(t.voters).outerjoin(t.classes, t.classes.c.id == t.votes.c.class_id))
        .where(t.voters.c.dataset_id == dataset.id, t.votes.c.id <= cutoff, kind)
        .where(~queue.is_overtaken(cutoff, event_id), ~queue.is_revoked(t.votes.c.id, event_id))
        .order_by(t.votes.c.id)
    )
    return read_frame(connection, query).astype({"example_id": int, "label": int})


def _latest(connection: Connection) -> int:
    return connection.scalar(select(func.max(t.votes.c.id))) or 0


def voter_names(connection: Connection, dataset: Dataset) -> list[str]:
    return sorted(connection.scalars(select(t.voters.c.name).filter_by(dataset_id=dataset.id)))


def find_voter(connection: Connection, dataset: Dataset, name: str) -> int | None:
    return find_voters(connection, dataset, [name])[0]


def find_voters(connection: Connection, dataset: Dataset, names: Sequence[str]) -> list[int | None]:
    aliases = list(map(fold, names))
    found = connection.execute(_KNOWN_VOTERS, {"dataset": dataset.id, "some": aliases})
    return list(map({row.alias: row.voter_id for row in found}.get, aliases))


def voter_id(connection: Connection, dataset: Dataset, name: str) -> int:
    """The caller holds the queue's lock."""
    if known := find_voter(connection, dataset, name):
        return known
    new = insert_row(connection, t.voters, dataset_id=dataset.id, name=name)
    connection.execute(t.voter_aliases.insert().values(dataset_id=dataset.id, alias=fold(name), voter_id=new))
    return new


def of_voter(connection: Connection, dataset: Dataset, name: str) -> dict[str, set[tuple[str, int | None]]]:
    """By example, each answer with its class's position or -1. Revoked ones are left out."""
    query = (
        select(examples.c.key, votes.c.answer, votes.c.class_id)
        .select_from(votes.join(examples).join(voter_aliases, voter_aliases.c.voter_id == votes.c.voter_id))
        .where(
            voter_aliases.c.dataset_id == dataset.id, voter_aliases.c.alias == fold(name), ~queue.IS_REVOKED
        )
    )
    answers = defaultdict(set)
    for key, answer, class_id in connection.execute(query):
        answers[key].add((answer, dataset.slots.get(class_id, -1)))
    return dict(answers)
