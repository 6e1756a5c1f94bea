"""What was asked for at the desk or of a DAG, and what came of it: a run to start, a change, an upload."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, select

from urc2_tasks.ledger.db.database import lock
from urc2_tasks.ledger.db.tables import actions, runs

State = Literal["queued", "waiting", "running", "done", "failed", "dismissed", "cancelled"]
"""It is `waiting` while a run holds the dataset, and `dismissed` once a lead has seen its failure."""
OPEN: tuple[State, ...] = ("queued", "waiting", "running")
RESULT_LENGTH = 4000
NEXT_PASS = "pass"


class Action(BaseModel):
    id: int
    token: str
    """Under Airflow, DAG_ID/RUN_ID."""
    dataset: str
    kind: str
    """As its DAG is named, without `urc2_`, or `NEXT_PASS`."""
    actor: str
    state: State
    result: str
    process: str | None
    """With no Airflow, the one that carries it out."""
    run_id: int | None
    """The run that it started."""
    created_at: datetime


def add(
    connection: Connection, token: str, dataset: str, kind: str, actor: str, process: str | None = None
) -> bool:
    """False if it is there already."""
    lock(connection, f"action:{token}")
    if find(connection, token):
        return False
    about = {"dataset": dataset, "kind": kind, "actor": actor, "process": process}
    connection.execute(actions.insert().values(token=token, state="queued", result="", **about))
    return True


def move(
    connection: Connection,
    token: str,
    state: State,
    result: str | None = None,
    *,
    only: tuple[State, ...] = (),
) -> bool:
    """Whether it has moved. One that was cancelled never does, nor one in none of the states `only`."""
    may = actions.c.state.in_(only) if only else actions.c.state != "cancelled"
    said = {} if result is None else {"result": result.replace("\0", "")[:RESULT_LENGTH]}
    moved = actions.update().where(actions.c.token == token, may).values(state=state, **said)
    return bool(connection.execute(moved).rowcount)


def hand_to(connection: Connection, token: str, process: str) -> None:
    connection.execute(actions.update().filter_by(token=token).values(process=process))


def started(connection: Connection, token: str, run_id: int) -> None:
    done = {"state": "done", "result": f"It started run {run_id}.", "run_id": run_id}
    connection.execute(actions.update().filter_by(token=token).values(done))


def that_began(connection: Connection, chain_id: int) -> str | None:
    """Its token."""
    query = select(actions.c.token).join(runs).filter_by(chain_id=chain_id).order_by(actions.c.id)
    token: str | None = connection.scalar(query.limit(1))
    return token


def find(connection: Connection, token: str) -> Action | None:
    return next(iter(_select(connection, actions.c.token == token)), None)


def unfinished(connection: Connection, dataset: str | None = None) -> list[Action]:
    ours = [] if dataset is None else [actions.c.dataset == dataset]
    return _select(connection, actions.c.state.in_(OPEN), *ours)[::-1]


def recent(connection: Connection, dataset: str, count: int) -> list[Action]:
    """The latest first."""
    return _select(connection, actions.c.dataset == dataset, count=count)


def _select(
    connection: Connection, *conditions: ColumnElement[bool], count: int | None = None
) -> list[Action]:
    query = select(actions).where(*conditions).order_by(actions.c.id.desc()).limit(count)
    return [Action.model_validate(dict(row)) for row in connection.execute(query).mappings()]
