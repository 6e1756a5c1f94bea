"""What a run finds and decides: routings, LLM answers, decisions, metrics and its release."""

from typing import Any

import pandas as pd
from pydantic import BaseModel
from sqlalchemy import Connection, Table, exists, func, select

from urc2_tasks.errors import InputError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.database import batches, insert_frame, read_first, read_frame
from urc2_tasks.ledger.examples import round_ids
from urc2_tasks.ledger.results.certificates import is_held
from urc2_tasks.ledger.undos import is_withdrawn

_IS_KEPT = t.releases.c.run_id.not_in(select(t.prunings.c.run_id))


class Release(BaseModel):
    run_id: int
    event_id: int
    artifact: str
    temperature: float | None
    stop_reason: str | None
    """Why the chain ends here; None when another run should follow."""
    calibrator: str | None = None


def is_routed(connection: Connection, run_id: int) -> bool:
    return _has_rows(connection, t.routings, run_id)


def add_routings(connection: Connection, run_id: int, rows: pd.DataFrame) -> None:
    insert_frame(connection, t.routings, rows, run_id=run_id)


def reasons(connection: Connection, run_id: int) -> pd.DataFrame:
    return read_frame(connection, select(*t.routings.c["example_id", "reason"]).filter_by(run_id=run_id))


def last_weighed(connection: Connection, example_ids: list[int]) -> dict[int, int]:
    """For those of the examples that the belief has judged, the latest run in which it did.

    A run does not count for an example that has been delivered again since.
    """
    query = select(t.routings.c.example_id, func.max(t.routings.c.run_id)).group_by(t.routings.c.example_id)
    later = t.revisions.c.example_id == t.routings.c.example_id, t.revisions.c.id > t.routings.c.revision_id
    query = query.where(
        t.routings.c.doubt.is_not(None), ~exists().where(*later, t.revisions.c.change.in_(["text", "label"]))
    )
    return {
        example_id: run_id
        for some in batches(example_ids)
        for example_id, run_id in connection.execute(query.where(t.routings.c.example_id.in_(some)))
    }


def measured_before(connection: Connection, dataset: Dataset) -> list[int]:
    """The examples whose uncertainty a published run has measured."""
    query = select(t.routings.c.example_id).join(t.runs).where(t.routings.c.total.is_not(None))
    query = query.where(t.runs.c.dataset_id == dataset.id, t.runs.c.state == "published")
    return list(connection.scalars(query.distinct()))


def add_round_measures(connection: Connection, dataset: Dataset, run_id: int, rows: pd.DataFrame) -> None:
    ids = round_ids(connection, dataset)
    rows = rows.assign(round_id=rows["round"].map(ids), class_id=dataset.to_class_ids(rows["label"]))
    insert_frame(connection, t.round_measures, rows, run_id=run_id)


def add_llm_calls(connection: Connection, dataset: Dataset, run_id: int, calls: pd.DataFrame) -> None:
    if len(calls) and not _has_rows(connection, t.llm_calls, run_id):
        # A model can emit NUL, which PostgreSQL cannot store.
        answers = calls["answers"].map(lambda its: [answer.replace("\0", "\ufffd") for answer in its])
        calls = calls.assign(class_id=dataset.to_class_ids(calls["label"]), answers=answers)
        if "explanation" in calls:
            calls["reason"] = calls["explanation"].mask(calls["explanation"] == "")
        insert_frame(connection, t.llm_calls, calls, run_id=run_id)
        insert_frame(connection, t.llm_answers, calls, run_id=run_id)


def add_decisions(
    connection: Connection, dataset: Dataset, run_id: int | None, event_id: int, rows: pd.DataFrame
) -> None:
    rows = rows.assign(
        class_id=dataset.to_class_ids(rows["label"]),
        previous_class_id=dataset.to_class_ids(rows["previous_label"]),
        soft_label=rows["soft_label"].map(lambda shares: [float(share) for share in shares]),
    )
    insert_frame(connection, t.decisions, rows, run_id=run_id, event_id=event_id)


def add_release(
    connection: Connection, release: Release, validation: dict[str, Any], metrics: pd.DataFrame
) -> None:
    connection.execute(t.releases.insert().values(**release.model_dump(), validation=validation))
    insert_frame(connection, t.metrics, metrics, run_id=release.run_id)


def latest_release(
    connection: Connection, dataset: Dataset, *, without: int | None = None, held_too: bool = False
) -> Release | None:
    """Of those that are not withdrawn, pruned, held for a missed target, or of the run `without`."""
    run_id = t.releases.c.run_id
    conditions = [
        ~is_withdrawn(run_id),
        _IS_KEPT,
        run_id != (without or 0),
        *[~is_held(run_id)] * (not held_too),
    ]
    return _release(connection, dataset, *conditions)


def release_artifacts(connection: Connection) -> list[str]:
    return list(connection.scalars(select(t.releases.c.artifact).where(_IS_KEPT)))


def release_of(connection: Connection, dataset: Dataset, run_id: int) -> Release:
    if release := _release(connection, dataset, t.releases.c.run_id == run_id):
        return release
    raise InputError(
        f"{dataset.name} has no published run {run_id}; `urc2 status {dataset.name}` lists its runs."
    )


def published_at(connection: Connection, dataset: Dataset, run_id: int) -> int:
    """The event at which a run of any kind published."""
    query = select(t.events.c.id).filter_by(dataset_id=dataset.id, run_id=run_id)
    found = connection.scalar(query.where(t.events.c.kind.in_(["label", "certify"])))
    return found or release_of(connection, dataset, run_id).event_id


def _release(connection: Connection, dataset: Dataset, *conditions: Any) -> Release | None:
    query = select(t.releases).join(t.runs, t.runs.c.id == t.releases.c.run_id)
    query = query.where(t.runs.c.dataset_id == dataset.id, *conditions)
    return read_first(connection, Release, query.order_by(t.releases.c.event_id.desc()))


def _has_rows(connection: Connection, table: Table, run_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(table.c.run_id == run_id))))
