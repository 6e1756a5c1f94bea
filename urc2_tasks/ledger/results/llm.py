"""The calls to LLMs: what they have used so far, and what they answered."""

from typing import Any

import pandas as pd
from sqlalchemy import Connection, Row, and_, exists, func, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import read_frame
from urc2_tasks.ledger.runs import sharing_a_budget


def tokens_before(connection: Connection, chain_id: int, run_id: int, source: str) -> tuple[int, int]:
    """One LLM's prompt and completion tokens in the earlier runs that share the chain's budget."""
    sums = (
        func.coalesce(func.sum(t.llm_calls.c[name]), 0) for name in ("prompt_tokens", "completion_tokens")
    )
    query = select(*sums).select_from(t.llm_calls).join(t.runs, t.runs.c.id == t.llm_calls.c.run_id)
    query = query.where(t.llm_calls.c.source == source)
    prompt, completion = connection.execute(
        query.where(t.runs.c.chain_id.in_(sharing_a_budget(chain_id)), t.runs.c.id < run_id)
    ).one()
    return int(prompt), int(completion)


def answered_before(connection: Connection, chain_id: int, run_id: int, source: str) -> pd.DataFrame:
    """One LLM's answers in the chain's earlier runs, oldest first, each with the hash of the text it read."""
    calls = t.llm_calls
    routed = and_(t.routings.c.run_id == calls.c.run_id, t.routings.c.example_id == calls.c.example_id)
    query = select(*calls.c["run_id", "example_id", "probabilities"], t.revisions.c.text_hash).select_from(
        calls.join(t.runs, t.runs.c.id == calls.c.run_id)
        .join(t.routings, routed)
        .join(t.revisions, t.revisions.c.id == t.routings.c.revision_id)
    )
    query = query.where(t.runs.c.chain_id == chain_id, t.runs.c.id < run_id, calls.c.source == source)
    return read_frame(connection, query.where(calls.c.probabilities.is_not(None)).order_by(calls.c.run_id))


def unbilled_runs(connection: Connection, dataset: Dataset, run_id: int) -> list[str]:
    """The folders of earlier runs that ended before they could record their calls."""
    recorded = exists().where(t.llm_calls.c.run_id == t.runs.c.id)
    query = select(t.runs.c.folder).where(
        t.runs.c.dataset_id == dataset.id, t.runs.c.id < run_id, t.runs.c.state != "published", ~recorded
    )
    return list(connection.scalars(query.order_by(t.runs.c.id)))


def of_run(connection: Connection, run_id: int) -> pd.DataFrame:
    query = select(*t.llm_calls.c["example_id", "source", "trial", "outcome"]).filter_by(run_id=run_id)
    return read_frame(connection, query.order_by(t.llm_calls.c.example_id))


def lane(connection: Connection, run_id: int) -> list[int]:
    query = select(t.routings.c.example_id).filter_by(run_id=run_id, lane="llm")
    return list(connection.scalars(query.order_by(t.routings.c.example_id)))


def on_example(connection: Connection, example_id: int) -> list[Row[Any]]:
    """By run and LLM, each with the reason that it gave."""
    calls, answers = t.llm_calls, t.llm_answers
    same = and_(*(answers.c[column.name] == column for column in calls.primary_key))
    query = select(calls, answers.c.reason).outerjoin(answers, same).where(calls.c.example_id == example_id)
    return list(connection.execute(query.order_by(*calls.c["run_id", "position"])))
