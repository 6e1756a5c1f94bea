"""A run's states, and the lock that lets one run at a time hold a dataset."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from urc2_tasks.config import Settings
from urc2_tasks.errors import InputError, RunEndedError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger, insert_row, lock, read_first
from urc2_tasks.ledger.db.tables import (
    ACTIVE,
    chains,
    datasets,
    events,
    queue,
    requests,
    review_closings,
    run_starts,
    run_states,
    runs,
)
from urc2_tasks.methods.routing import BLIND

State = Literal["running", "waiting", "published", "failed", "cancelled"]
Runner = Literal["cli", "airflow"]
Kind = Literal["curate", "label", "certify", "reopen", "verify"]
"""Ledgers from before schema 0008 have runs of the last two, which only held requests for votes."""
WITH_REVIEW: tuple[Kind, ...] = ("curate", "label", "certify")

DRY_RUN = "a dry run"
"""The note of one that came to its end."""
NEW_WORK = ("ingest", "replace", "classes", "undo")
"""The events after which a run has other work than the one before it."""
WITH_NAME = select(
    runs, datasets.c.name.label("dataset"), review_closings.c.actor.label("review_closed_by")
).select_from(runs.join(datasets).outerjoin(review_closings))


class RunRecord(BaseModel):
    id: int
    dataset: str
    chain_id: int
    iteration: int
    state: State
    runner: Runner
    owner: str
    """The process or DAG run that drives it."""
    folder: str
    """Names its artifacts. It is random, so that two ledgers on one artifact root never meet."""
    settings: Settings
    note: str | None
    review_deadline: datetime | None
    vote_cutoff: int | None
    unanswered: int | None
    created_at: datetime
    heartbeat_at: datetime
    review_closed_by: str | None = None
    kind: Kind = "curate"
    step: str | None = None
    """The last that it began."""

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "waiting")

    @property
    def is_overdue(self) -> bool:
        """Whether the review's deadline has passed. To close a review is to move its deadline."""
        return self.review_deadline is not None and datetime.now(UTC) >= self.review_deadline

    @property
    def is_complete(self) -> bool:
        return self.state == "published" or (self.state, self.note) == ("cancelled", DRY_RUN)


def get(connection: Connection, run_id: int) -> RunRecord:
    if run := _latest(connection, runs.c.id == run_id):
        return run
    raise InputError(f"There is no run {run_id}; `urc2 status` lists a dataset's runs.")


def active(connection: Connection, dataset_name: str) -> RunRecord | None:
    return _latest(connection, datasets.c.name == dataset_name, ACTIVE)


def latest_of(connection: Connection, dataset_name: str) -> RunRecord | None:
    return _latest(connection, datasets.c.name == dataset_name)


def latest_started(connection: Connection, dataset: Dataset, kind: Kind) -> RunRecord | None:
    """A dry run does not count."""
    return _latest(
        connection,
        runs.c.dataset_id == dataset.id,
        runs.c.kind == kind,
        runs.c.id.in_(select(run_starts.c.run_id)),
    )


def pass_before(connection: Connection, run: RunRecord) -> int:
    query = select(func.max(runs.c.id)).filter_by(chain_id=run.chain_id, state="published")
    return int(connection.execute(query).scalar_one())


def owned_by(connection: Connection, owner: str) -> RunRecord | None:
    return _latest(connection, runs.c.owner == owner)


def vote_cutoffs(connection: Connection, dataset: Dataset) -> dict[int, int]:
    query = select(runs.c.id, runs.c.vote_cutoff).filter_by(dataset_id=dataset.id, state="published")
    return {run.id: run.vote_cutoff for run in connection.execute(query)}


def recent(connection: Connection, since: datetime) -> list[RunRecord]:
    """The active runs of all datasets, and those that ended after `since`."""
    rows = connection.execute(WITH_NAME.where(or_(ACTIVE, runs.c.ended_at > since)).order_by(runs.c.id))
    return [RunRecord.model_validate(dict(row)) for row in rows.mappings()]


def lock_dataset(connection: Connection, dataset: Dataset) -> RunRecord | None:
    """No run can start until the transaction ends. Returns the one that is active already."""
    lock(connection, f"turn:{dataset.id}")
    return active(connection, dataset.name)


def start(
    connection: Connection,
    dataset: Dataset,
    settings: Settings,
    *,
    runner: Runner,
    owner: str,
    code_version: str,
    follows: RunRecord | None = None,
    kind: Kind = "curate",
) -> RunRecord | None:
    """A new run, or None while another holds the dataset. `follows` continues that run's chain."""
    if lock_dataset(connection, dataset):
        return None
    budget = settings.budget(kind)
    run_id = insert_row(
        connection,
        runs,
        dataset_id=dataset.id,
        chain_id=follows.chain_id if follows else _add_chain(connection, dataset, kind, budget),
        iteration=follows.iteration + 1 if follows else 1,
        kind=kind,
        state="running",
        runner=runner,
        owner=owner,
        folder=uuid.uuid4().hex[:8],
        profile=settings.profile,
        settings=settings.model_dump(mode="json"),
        code_version=code_version,
        heartbeat_at=datetime.now(UTC),
    )
    insert_row(connection, run_states, run_id=run_id, state="running")
    return get(connection, run_id)


def sharing_a_budget(chain_id: int) -> Select[tuple[int]]:
    """The chain, and those before it that were cut short."""
    first = func.coalesce(chains.c.first_id, chains.c.id)
    own = select(first).where(chains.c.id == chain_id).scalar_subquery().correlate(None)
    return select(chains.c.id).where(first == own, chains.c.id <= chain_id).correlate(None)


def _add_chain(connection: Connection, dataset: Dataset, kind: Kind, budget: int) -> int:
    """After a run that failed or was cancelled, the work on the same deliveries is not paid for twice."""
    ours = select(
        runs.c.id, runs.c.state, chains.c.id.label("chain_id"), chains.c.first_id, run_starts.c.event_id
    )
    ours = ours.select_from(runs.join(chains).join(run_starts)).where(
        runs.c.dataset_id == dataset.id, runs.c.kind == kind
    )
    last, first_id = connection.execute(ours.order_by(runs.c.id.desc()).limit(1)).first(), None
    if last and last.state != "published" and kind != "certify":  # A new sample needs all its votes.
        since = select(events.c.id).where(events.c.dataset_id == dataset.id, events.c.id > last.event_id)
        if connection.scalar(since.where(events.c.kind.in_(NEW_WORK)).limit(1)) is None:
            first_id = last.first_id or last.chain_id
    return insert_row(connection, chains, dataset_id=dataset.id, vote_budget=budget, first_id=first_id)


@contextmanager
def writing(ledger: Ledger, run_id: int) -> Iterator[Connection]:
    """A transaction that commits only while the run still holds its dataset."""
    with ledger.write() as connection:
        require_active(_locked(connection, run_id))
        yield connection


def require_active(run: RunRecord) -> None:
    if not run.is_active:
        why = f" ({run.note})" if run.note else ""
        raise RunEndedError(
            f"Run {run.id} of {run.dataset} is {run.state}{why}. Start a new run; it reuses finished work."
        )


def update(connection: Connection, run_id: int, **values: Any) -> None:
    """Call inside `writing`. A change of state also goes on the record."""
    if "state" in values and values["state"] != get(connection, run_id).state:
        insert_row(connection, run_states, run_id=run_id, state=values["state"], note=values.get("note"))
    connection.execute(
        runs.update().where(runs.c.id == run_id).values(heartbeat_at=datetime.now(UTC), **values)
    )


def close_review(connection: Connection, run_id: int, actor: str) -> None:
    """Call inside `writing`. The run goes on with the votes that it has."""
    connection.execute(review_closings.insert().values(run_id=run_id, actor=actor))
    update(connection, run_id, review_deadline=datetime.now(UTC))


def end(connection: Connection, run_id: int, state: State, note: str | None = None) -> bool:
    """Release the dataset. False when the run had already ended."""
    if not _locked(connection, run_id).is_active:
        return False
    update(connection, run_id, state=state, note=note, ended_at=datetime.now(UTC))
    if state != "published":  # No later run goes on with its sample.
        theirs = select(requests.c.id).filter_by(run_id=run_id).where(requests.c.reason.in_(BLIND))
        lock(connection, f"queue:{connection.scalar(select(runs.c.dataset_id).filter_by(id=run_id))}")
        connection.execute(queue.delete().where(queue.c.state == "open", queue.c.request_id.in_(theirs)))
    return True


def _locked(connection: Connection, run_id: int) -> RunRecord:
    # FOR NO KEY UPDATE, so that rows which only refer to the run need not wait.
    connection.execute(select(runs.c.id).where(runs.c.id == run_id).with_for_update(key_share=True))
    return get(connection, run_id)


def _latest(connection: Connection, *conditions: ColumnElement[bool] | Any) -> RunRecord | None:
    query = WITH_NAME.where(*conditions)
    return read_first(connection, RunRecord, query.order_by(runs.c.id.desc()))
