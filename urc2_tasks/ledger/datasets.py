"""Datasets, their classes, and the events that order their history."""

import getpass
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import pandas as pd
from sqlalchemy import Connection, bindparam, func, select

from urc2_tasks.artifacts import fingerprint
from urc2_tasks.errors import InputError, did_you_mean, some
from urc2_tasks.ledger.db import current_labels
from urc2_tasks.ledger.db.database import before_commit, insert_frame, insert_row, lock
from urc2_tasks.ledger.db.tables import class_aliases, class_states, classes, datasets, deliveries, events
from urc2_tasks.task import Members, Task, fold

INBOX = "the inbox"
"""The actor of what arrives there. No account can have this name."""


class ClassVersion(NamedTuple):
    """The classes as they were until an event changed them."""

    event_id: int
    last_run: int
    names: tuple[str, ...]
    class_ids: tuple[int, ...]


@dataclass(frozen=True)
class Dataset:
    id: int
    name: str
    task: Task
    class_ids: tuple[int, ...]
    """In the order of `task.classes`."""
    slots: Mapping[int, int | None] = field(default_factory=dict)
    """For every class that it ever had, the place of the one that it counts as. None if retired."""
    names: Mapping[int, str] = field(default_factory=dict)
    class_versions: tuple[ClassVersion, ...] = ()
    set_ids: tuple[int, ...] = ()
    """In the order of `task.sets`."""

    @property
    def label_ids(self) -> tuple[int, ...]:
        """In the order of `task.labels`."""
        return self.class_ids + self.set_ids

    @property
    def generation(self) -> tuple[str, ...]:
        """Tells apart the teachers of different sets of classes. Empty for the first."""
        is_first = not self.class_versions or self.class_versions[0].class_ids == self.class_ids
        return () if is_first else (fingerprint(self.class_ids)[:8],)

    def class_name(self, class_id: int | None) -> str | None:
        return None if class_id is None else self.names[class_id]

    def slot_of(self, spelling: str) -> int:
        if (slot := self.task.label_of(self.task.members_of(normalize("NFC", spelling)))) is None:
            known = some(self.task.classes, len(self.task.classes))
            near = did_you_mean(spelling, self.task.classes)
            raise InputError(f"{self.name} has no class {spelling!r}.{near} Its classes are {known}.")
        return slot

    def at_run(self, run_id: int) -> Self:
        """With the classes of that run's time."""
        return self._in(
            next((version for version in self.class_versions if run_id <= version.last_run), None)
        )

    def at_event(self, event_id: int) -> Self:
        return self._in(
            next((version for version in self.class_versions if event_id < version.event_id), None)
        )

    def shares(self, probabilities: Sequence[float], run_id: int | None, event_id: int = 0) -> list[float]:
        """What a run stored, or else a change at that event, over today's classes."""
        if (then := (self.at_run(run_id) if run_id else self.at_event(event_id)).class_ids) == self.class_ids:
            return list(probabilities)
        now = [0.0] * len(self.class_ids)
        for class_id, share in zip(then, probabilities, strict=True):
            if (slot := self.slots[class_id]) is not None:
                now[slot] += share
        total = sum(now)
        return [share / total if total else 1 / len(now) for share in now]

    def _in(self, version: ClassVersion | None) -> Self:
        if version is None:
            return self
        task = Task(
            fields=self.task.fields, classes=version.names, preset=self.task.preset, kind=self.task.kind
        )
        return replace(self, task=task, class_ids=version.class_ids)

    def to_class_ids(self, positions: "pd.Series[int]") -> "pd.Series[int]":
        """Position -1, unlabelled, becomes NULL."""
        return positions.map(dict(enumerate(self.label_ids))).astype("Int64")


class Event(NamedTuple):
    id: int
    created_at: datetime


# Every request at the desk runs these, so they are built once.
_NAMED = select(datasets).filter_by(name=bindparam("name"))
_CLASSES = select(classes).filter_by(dataset_id=bindparam("dataset")).order_by(classes.c.slot)
_SPELLINGS = select(class_aliases).filter_by(dataset_id=bindparam("dataset"))
_CLASS_STATES = (
    select(class_states)
    .join(classes)
    .where(classes.c.dataset_id == bindparam("dataset"), class_states.c.shown == class_states.c.name)
    .order_by(*class_states.c["event_id", "slot"])
)


def names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(datasets.c.name).order_by(datasets.c.name)))


def find(connection: Connection, name: str) -> Dataset | None:
    row = connection.execute(_NAMED, {"name": name}).one_or_none()
    if row is None:
        return None
    known = connection.execute(_CLASSES, {"dataset": row.id}).all()
    active = {one.id: one.name for one in known if one.shown == one.name and one.members is None}
    sets = [one for one in known if one.members is not None]
    shown = {one.id: one.shown for one in known}
    spellings = connection.execute(_SPELLINGS, {"dataset": row.id})
    aliases = {one.alias: shown[one.class_id] for one in spellings if shown[one.class_id]}
    aliases |= {fold(one.name): one.shown for one in known if one.shown and one.shown != one.name}
    slots, called = {one.id: one.slot for one in known}, {one.id: one.name for one in known}
    about: dict[str, Any] = {"aliases": aliases, "preset": row.preset, "kind": row.kind}
    if sets:
        members = [sorted(map(slots.__getitem__, one.members)) for one in sets]
        about |= {"sets": members, "separator": row.separator, "no_labels": sets[0].name}
    task, versions = (
        Task(fields=row.fields, classes=tuple(active.values()), **about),
        _class_versions(connection, row.id),
    )
    return Dataset(row.id, name, task, tuple(active), slots, called, versions, tuple(one.id for one in sets))


def _class_versions(connection: Connection, dataset_id: int) -> tuple[ClassVersion, ...]:
    states, class_versions = connection.execute(_CLASS_STATES, {"dataset": dataset_id}), []
    for (event_id, last_run), its in groupby(states, lambda one: (one.event_id, one.last_run)):
        called, ids = zip(*((one.name, one.class_id) for one in its), strict=True)
        class_versions.append(ClassVersion(event_id, last_run, called, ids))
    return tuple(class_versions)


def get(connection: Connection, name: str) -> Dataset:
    if dataset := find(connection, name):
        return dataset
    others = names(connection)
    hint = f"The ledger has {some(others, len(others))}." if others else "Create it with `urc2 ingest`."
    raise InputError(f"There is no dataset {name!r}.{did_you_mean(name, others)} {hint}")


def create(connection: Connection, name: str, task: Task) -> Dataset:
    about = task.model_dump(include={"preset", "kind", "separator"})
    dataset_id = insert_row(connection, datasets, name=name, fields=list(task.fields), **about)
    add = partial(insert_row, connection, classes, dataset_id=dataset_id)
    ids = {one: add(position=n, slot=n, name=one, shown=one) for n, one in enumerate(task.classes)}
    aliases = pd.DataFrame({"alias": list(task.aliases), "class_id": [ids[c] for c in task.aliases.values()]})
    insert_frame(connection, class_aliases, aliases, dataset_id=dataset_id)
    _add_sets(connection, dataset_id, task, list(ids.values()), len(task.classes))
    return get(connection, name)


def with_sets(connection: Connection, dataset: Dataset, sets: Iterable[Members | None]) -> Dataset:
    """The dataset with these among its labels. Positions never change.

    If one is new, it takes the queue's lock, which comes after all others.
    """
    wanted = list(dict.fromkeys(sets))
    if dataset.task.with_sets(wanted) is dataset.task:
        return dataset
    lock(connection, f"queue:{dataset.id}")
    known = get(connection, dataset.name)
    _add_sets(connection, known.id, known.task.with_sets(wanted), known.class_ids, len(known.label_ids))
    return get(connection, dataset.name)


def _add_sets(connection: Connection, dataset_id: int, task: Task, ids: Sequence[int], first: int) -> None:
    rows = [
        {"position": n, "slot": n, "name": name, "shown": name, "members": [ids[one] for one in members]}
        for n, (name, members) in enumerate(
            zip(task.labels[first:], task.members[first:], strict=True), first
        )
    ]
    if rows:
        connection.execute(classes.insert().values(dataset_id=dataset_id), rows)


def layouts(connection: Connection, dataset: Dataset) -> list[dict[str, str]]:
    """The columns that the deliveries had, by role: each layout once, and the latest first."""
    query = select(deliveries.c.validation).join(events).where(events.c.dataset_id == dataset.id)
    found = (one.get("columns") for one in connection.scalars(query.order_by(deliveries.c.id.desc())))
    return list({str(one): one for one in found if one}.values())


def lock_history(connection: Connection, name: str) -> None:
    """Makes a dataset's events commit in the order of their ids, which is what as-of relies on."""
    lock(connection, f"history:{name}")


def add_event(
    connection: Connection,
    dataset: Dataset,
    kind: str,
    run_id: int | None = None,
    actor: str | None = None,
    undoes: int | None = None,
) -> int:
    """The caller writes what happened under it. The current labels follow as the transaction commits."""
    lock_history(connection, dataset.name)
    about = {"kind": kind, "run_id": run_id, "actor": actor or current_user(), "undoes": undoes}
    event_id = insert_row(connection, events, dataset_id=dataset.id, **about)
    before_commit(connection, lambda: current_labels.refresh(connection, event_id))
    return event_id


def latest_event(connection: Connection, dataset: Dataset) -> int:
    return int(connection.scalar(select(func.max(events.c.id)).where(events.c.dataset_id == dataset.id)) or 0)


def has_changed(connection: Connection, dataset: Dataset, run_id: int) -> bool:
    """Whether the last event is any but that run's own."""
    last = select(*events.c["kind", "run_id"]).filter_by(id=latest_event(connection, dataset))
    kind, its_run = connection.execute(last).one()
    return bool(its_run != run_id or kind == "undo")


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
