"""The numbers of a run's report, and what else the report reads."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Row, exists, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import insert_frame, lock, read_frame
from urc2_tasks.ledger.review.queue import NO_DECISION
from urc2_tasks.ledger.runs import WITH_REVIEW
from urc2_tasks.ledger.undos import is_withdrawn

SPREAD, WHEEL = 2_654_435_761, 2**32
"""Knuth's multiplicative hash, which picks the same scattered ids on either database."""
COLUMNS = {
    **dict.fromkeys(["analysis", "phase", "split", "subject", "item"], "string"),
    **dict.fromkeys(["x", "value", "low", "high"], "float64"),
    **dict.fromkeys(["example_id", "examples"], "Int64"),
}
Rows = Iterator[dict[str, Any]]


def kinds(connection: Connection, run_id: int) -> set[str]:
    return set(connection.scalars(select(t.analyses.c.analysis).filter_by(run_id=run_id).distinct()))


def add(
    connection: Connection, run_id: int, rows: pd.DataFrame, intervals: pd.DataFrame | None = None
) -> None:
    """Of two that add the same at once, the first does."""
    lock(connection, f"analyses:{run_id}")
    if kinds(connection, run_id).isdisjoint(rows["analysis"]):
        insert_frame(connection, t.analyses, rows, run_id=run_id)
        if intervals is not None:
            insert_frame(connection, t.metric_intervals, intervals, run_id=run_id)


def append(connection: Connection, run_id: int, rows: pd.DataFrame) -> None:
    insert_frame(connection, t.analyses, rows, run_id=run_id)


def published(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    """The latest first."""
    edits = select(func.count()).where(
        t.decisions.c.run_id == t.runs.c.id,
        t.decisions.c.class_id != t.decisions.c.previous_class_id,
        t.decisions.c.decided_by != "operator",
    )
    query = select(t.runs.c.id.label("run_id"), *t.runs.c["ended_at", "profile", "kind"])
    query = query.add_columns(edits.label("relabelled"), is_withdrawn(t.runs.c.id).label("withdrawn"))
    query = query.where(t.runs.c.dataset_id == dataset.id, t.runs.c.state == "published")
    query = query.where(t.runs.c.kind.in_(WITH_REVIEW))
    return list(connection.execute(query.order_by(t.runs.c.id.desc())))


def plane(connection: Connection, run_id: int, most: int) -> pd.DataFrame:
    """A, E and the lane of at most so many examples of each lane. People may get the LLM's too."""
    routings = t.routings
    asked = (
        select(t.requests.c.example_id)
        .filter_by(run_id=run_id)
        .where(t.requests.c.reason.not_in(NO_DECISION))
    )
    query = select(*routings.c["aleatoric", "epistemic"]).filter_by(run_id=run_id)
    query = query.where(routings.c.total.is_not(None))
    query = query.order_by(routings.c.example_id * SPREAD % WHEEL).limit(most)
    lanes = {
        "none": query.where(routings.c.lane == "none", routings.c.example_id.not_in(asked)),
        "llm": query.where(routings.c.lane == "llm"),
        "human": query.where(routings.c.example_id.in_(asked)),
    }
    return pd.concat(
        [read_frame(connection, its).astype(float).assign(lane=name) for name, its in lanes.items()]
    )


def reasons(connection: Connection, run_id: int) -> pd.DataFrame:
    query = select(t.routings.c.reason, func.count().label("examples"))
    query = query.add_columns(func.count().filter(t.routings.c.truncated).label("truncated"))
    kept = read_frame(connection, query.where(t.routings.c.run_id == run_id).group_by(t.routings.c.reason))
    gone = connection.scalar(select(t.prunings.c.reasons).filter_by(run_id=run_id)) or {}
    both = kept.set_index("reason").add(pd.DataFrame({"examples": gone, "truncated": 0}), fill_value=0)
    return both.astype(int).reset_index(names="reason")


def llm_answers(connection: Connection, run_id: int) -> pd.DataFrame:
    """The first LLM's answer on each example beside its delivered label, by class."""
    said, given, other = t.classes.alias(), t.classes.alias(), t.llm_calls.alias()
    calls, routings = t.llm_calls, t.routings
    same = other.c.run_id == calls.c.run_id, other.c.example_id == calls.c.example_id
    pair = given.c.name.label("given"), said.c.name.label("answer")
    query = (
        select(*pair, func.count().label("examples"))
        .select_from(calls)
        .join(routings, (routings.c.run_id == calls.c.run_id) & (routings.c.example_id == calls.c.example_id))
        .join(t.revisions, t.revisions.c.id == routings.c.revision_id)
        .join(given, given.c.id == t.revisions.c.class_id)
        .join(said, said.c.id == calls.c.class_id)
        .where(~exists().where(*same, other.c.position < calls.c.position))
    )
    return read_frame(connection, query.where(calls.c.run_id == run_id).group_by(*pair))


def validations(
    connection: Connection, dataset: Dataset, run_id: int
) -> tuple[list[Row[Any]], dict[str, Any]]:
    """Those of the deliveries that the run worked on, the latest first, and that of its release."""
    began = select(t.run_starts.c.event_id).filter_by(run_id=run_id).scalar_subquery()
    query = select(t.deliveries, t.rounds.c.name.label("round")).join(t.rounds)
    query = query.where(t.rounds.c.dataset_id == dataset.id, t.deliveries.c.event_id <= began)
    release = connection.execute(select(t.releases.c.validation).filter_by(run_id=run_id)).scalar_one()
    return list(connection.execute(query.order_by(t.deliveries.c.id.desc()))), release


def waited(connection: Connection, run_id: int) -> float:
    """The seconds for which the run waited for people."""
    query = select(*t.run_states.c["state", "created_at"]).filter_by(run_id=run_id)
    states = connection.execute(query.order_by(t.run_states.c.id)).all()
    spans = pairwise(states)
    return float(
        sum((end.created_at - one.created_at).total_seconds() for one, end in spans if one.state == "waiting")
    )


def row(analysis: str, **columns: Any) -> dict[str, Any]:
    return {"analysis": analysis, **columns}


def as_table(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(COLUMNS)).astype(COLUMNS)
