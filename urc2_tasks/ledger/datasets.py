"""Datasets, their classes, and the events that order their history."""

import getpass
import os
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pandas as pd
from sqlalchemy import Connection, func, select

from urc2_tasks.errors import InputError, some
from urc2_tasks.ledger.database import insert_frame, insert_row, lock
from urc2_tasks.ledger.tables import class_aliases, classes, datasets, events
from urc2_tasks.task import Task

INBOX = "the inbox"
"""The actor of what arrives there. No account can have this name."""


@dataclass(frozen=True)
class Dataset:
    id: int
    name: str
    task: Task
    class_ids: tuple[int, ...]
    """In the order of `task.classes`."""

    def class_name(self, class_id: int | None) -> str | None:
        return None if class_id is None else self.task.classes[self.class_ids.index(class_id)]

    def to_class_ids(self, positions: "pd.Series[int]") -> "pd.Series[int]":
        """Position -1, unlabelled, becomes NULL."""
        return positions.map(dict(enumerate(self.class_ids))).astype("Int64")


class Event(NamedTuple):
    id: int
    created_at: datetime


def names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(datasets.c.name).order_by(datasets.c.name)))


def find(connection: Connection, name: str) -> Dataset | None:
    row = connection.execute(select(datasets).where(datasets.c.name == name)).one_or_none()
    if row is None:
        return None
    known = select(classes.c.id, classes.c.name).where(classes.c.dataset_id == row.id)
    by_id = {one.id: one.name for one in connection.execute(known.order_by(classes.c.position))}
    spellings = connection.execute(select(class_aliases).where(class_aliases.c.dataset_id == row.id))
    aliases = {spelling.alias: by_id[spelling.class_id] for spelling in spellings}
    task = Task(fields=row.fields, classes=tuple(by_id.values()), aliases=aliases, preset=row.preset)
    return Dataset(row.id, name, task, tuple(by_id))


def get(connection: Connection, name: str) -> Dataset:
    if dataset := find(connection, name):
        return dataset
    others = names(connection)
    hint = f"The ledger has {some(others, len(others))}." if others else "Create it with `urc2 ingest`."
    raise InputError(f"There is no dataset {name!r}. {hint}")


def create(connection: Connection, name: str, task: Task) -> Dataset:
    dataset_id = insert_row(connection, datasets, name=name, fields=list(task.fields), preset=task.preset)
    ids = {
        class_name: insert_row(connection, classes, dataset_id=dataset_id, position=position, name=class_name)
        for position, class_name in enumerate(task.classes)
    }
    aliases = pd.DataFrame({"alias": list(task.aliases), "class_id": [ids[c] for c in task.aliases.values()]})
    insert_frame(connection, class_aliases, aliases, dataset_id=dataset_id)
    return Dataset(dataset_id, name, task, tuple(ids.values()))


def lock_history(connection: Connection, name: str) -> None:
    """Makes a dataset's events commit in the order of their ids, which is what as-of relies on."""
    lock(connection, f"history:{name}")


def add_event(
    connection: Connection, dataset: Dataset, kind: str, run_id: int | None = None, actor: str | None = None
) -> int:
    lock_history(connection, dataset.name)
    actor = actor or current_user()
    return insert_row(connection, events, dataset_id=dataset.id, kind=kind, run_id=run_id, actor=actor)


def latest_event(connection: Connection, dataset: Dataset) -> int:
    return int(connection.scalar(select(func.max(events.c.id)).where(events.c.dataset_id == dataset.id)) or 0)


def find_event(
    connection: Connection, dataset: Dataset, *, event_id: int | None = None, until: datetime | None = None
) -> Event | None:
    """That one of the dataset's events, or the last up to a time, or else the last."""
    query = select(*events.c["id", "created_at"]).filter_by(dataset_id=dataset.id)
    query = query if event_id is None else query.filter_by(id=event_id)
    query = query if until is None else query.where(events.c.created_at <= until)
    row = connection.execute(query.order_by(events.c.id.desc()).limit(1)).first()
    return Event(*row) if row else None


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run under a uid that has no name.
        return f"uid {os.getuid()}"
