"""All that the ledger holds on one example. Every query goes by an index."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Boolean, Connection, Row, Select, column, func, select, table

from urc2_tasks.errors import InputError
from urc2_tasks.ledger import erasures, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t
from urc2_tasks.ledger.db.tables import MEMBERS
from urc2_tasks.ledger.results import llm
from urc2_tasks.ledger.review import desk

Rows = list[Row[Any]]
HISTORY = "event_id event run_id split previous_label label weight lane reason outcome decided_by decider"
ASSIGNED = "run_id person label confidence source fits_no_class"


@dataclass(frozen=True)
class Record:
    state: Row[Any]
    withdrawn: bool
    """Then `state` is its last before that."""
    history: Rows
    runs: Rows
    routings: Rows
    llm_calls: Rows
    requests: Rows
    votes: Rows
    held: Rows
    delivered_votes: dict[str, int]
    trained: Rows
    assigned: Rows


def example_id(connection: Connection, dataset: Dataset, key: str) -> int:
    """PostgreSQL takes no NUL, and no id holds one."""
    query = select(t.examples.c.id).filter_by(dataset_id=dataset.id, key=key.strip())
    if "\0" not in key and (found := connection.scalar(query)):
        erased = select(t.events).join(t.erasures).where(t.erasures.c.example_id == found)
        if event := connection.execute(erased).first():
            when = f"the example {key!r} on {event.created_at:%Y-%m-%d}"
            if event.id not in [one.event_id for one in erasures.unfinished(connection, dataset)]:
                raise InputError(f"{event.actor} erased {when}.")
            raise InputError(
                f"{event.actor} began to erase {when}, and its text may still be stored. "
                f"To finish: urc2 erase {dataset.name} ID"
            )
        return int(found)
    raise InputError(f"{dataset.name} has no example with the id {key!r}. Ids are those of `urc2 export`.")


def record_of(connection: Connection, dataset: Dataset, example: int) -> Record:
    def rows(query: Select[*tuple[Any, ...]]) -> Rows:
        return list(connection.execute(query))

    def own(kind: Any, order: str) -> Rows:
        return rows(select(kind).filter_by(example_id=example).order_by(kind.c[order]))

    last = own(t.revisions, "id")[-1]
    withdrawn = last.change == "withdrawn"
    before = (
        select(func.max(t.events.c.id)).filter_by(dataset_id=dataset.id).where(t.events.c.id < last.event_id)
    )
    [state] = desk.states(connection, dataset, [example], connection.scalar(before) if withdrawn else None)
    history: Select[*tuple[Any, ...]] = select(
        *map(column, HISTORY.split()), column("created_at", t.Moment), column("revoked", Boolean)
    )
    history = history.select_from(table("label_history"))
    runs = select(*t.runs.c["id", "state", "created_at", "vote_cutoff"], t.run_starts.c.event_id)
    assigned: Select[*tuple[Any, ...]] = select(*map(column, ASSIGNED.split())).select_from(
        table("assigned_labels")
    )
    came = examples.delivered_votes_on(connection, dataset, [example])
    return Record(
        state=state,
        withdrawn=withdrawn,
        history=rows(history.where(column("dataset") == dataset.name, column("id") == state.id)),
        runs=rows(runs.join(t.run_starts).where(t.runs.c.dataset_id == dataset.id).order_by(t.runs.c.id)),
        routings=own(t.routings, "run_id"),
        llm_calls=llm.on_example(connection, example),
        requests=own(t.requests, "id"),
        votes=desk.trail(connection, dataset, [example]),
        held=own(t.held_edits, "run_id"),
        delivered_votes={
            dataset.task.labels[n]: size for n, size in zip(came["label"], came["votes"], strict=True)
        },
        trained=rows(_trained(example)),
        assigned=rows(assigned.where(column("dataset") == dataset.name, column("id") == state.id)),
    )


def _trained(example: int) -> Select[*tuple[Any, ...]]:
    """The teachers that learnt from it, each with the run that promoted it."""
    rows, used, promotions = MEMBERS, t.run_teachers, t.promotions
    return (
        select(*used.c["run_id", "name"], *rows.c["class_id", "weight"])
        .select_from(t.revisions.join(rows, rows.c.revision_id == t.revisions.c.id))
        .join(t.teacher_versions, t.teacher_versions.c.training_set_id == rows.c.training_set_id)
        .join(promotions, promotions.c.teacher_version_id == t.teacher_versions.c.id)
        .join(t.events, t.events.c.id == promotions.c.event_id)
        .join(
            used,
            (used.c.run_id == t.events.c.run_id) & (used.c.teacher_version_id == t.teacher_versions.c.id),
        )
        .where(t.revisions.c.example_id == example, promotions.c.promoted, used.c.phase == "after")
        .order_by(used.c.name)
    )
