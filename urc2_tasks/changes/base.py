"""What every change has in common: a preview, the run lock, one transaction and a record."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pandas as pd

from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import DatasetHeldError, InputError, some
from urc2_tasks.ledger import changes, datasets, examples, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection, Ledger
from urc2_tasks.ledger.review import queue

Write = Callable[[Connection, int], None]
"""Makes a change, under its event."""


class Elsewhere(str):
    """A line about another dataset. It is for operators, and goes into no record that a lead can read."""


@dataclass(frozen=True)
class Plan:
    lines: list[str]
    """They quote no example's text, as they go into logs and the record."""
    write: Write | None = None
    """None if there is nothing to do."""
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The examples that it touches, by id."""
    run_id: int | None = None
    hidden: Sequence[str] = ()
    """Columns of `rows` that only a file gets. Texts are among them."""
    undoes: int | None = None
    """The event that it takes back."""
    event_id: int | None = None
    """Its own, once it is made."""

    @property
    def own_lines(self) -> list[str]:
        return [line for line in self.lines if not isinstance(line, Elsewhere)]


class Change(ABC):
    kind: ClassVar[str]
    """Its name among the events."""
    needs_yes: ClassVar[bool] = False
    """Whether a script must say so, as where nothing can take the change back."""
    done: ClassVar[str] = "Done."
    """What is said afterwards. It may name `{dataset}` and `{event}`."""

    def waits_for_runs(self, connection: Connection, dataset: Dataset) -> bool:
        """Whether it takes the run lock."""
        return True

    @abstractmethod
    def plan(self, connection: Connection, dataset: Dataset) -> Plan: ...

    def finish(self, workspace: Workspace, dataset: Dataset) -> list[str]:
        """Work outside the ledger, once that has the change. It must be safe to repeat."""
        return []


def preview(workspace: Workspace, name: str, change: Change) -> Plan:
    with workspace.ledger.read() as connection:
        return change.plan(connection, datasets.get(connection, name))


def perform(
    workspace: Workspace,
    name: str,
    change: Change,
    *,
    actor: str | None = None,
    note: str = "",
    seen: Plan | None = None,
) -> Plan:
    plan = commit(workspace.ledger, name, change, actor=actor, note=note, seen=seen)
    return replace(plan, lines=[*plan.lines, *change.finish(workspace, workspace.dataset(name))])


def commit(
    ledger: Ledger,
    name: str,
    change: Change,
    *,
    actor: str | None = None,
    note: str = "",
    seen: Plan | None = None,
) -> Plan:
    """The ledger's part. With the plan that a person has `seen`, it is refused if it would now differ."""
    with ledger.write() as connection:
        dataset = datasets.get(connection, name)
        active = (
            runs.lock_dataset(connection, dataset) if change.waits_for_runs(connection, dataset) else None
        )
        if not active:  # A run that publishes holds these two, and may be waiting for the run lock.
            datasets.lock_history(connection, name)
            queue.lock_queue(connection, dataset)
        dataset = datasets.get(connection, name)
        plan = change.plan(connection, dataset)
        if active and plan.write:
            raise DatasetHeldError(
                f"Run {active.id} holds {name}, and works on it as it is. Try again once that has ended. "
                f"A lead can close its review, or `urc2 cancel {name}` ends it; no vote is lost."
            )
        if seen and plan.write and not plan.rows.equals(seen.rows):
            raise InputError(f"{name} has changed since the preview, so nothing was done. Try again.")
        return replace(plan, event_id=enter(connection, dataset, change.kind, plan, actor, note))


def enter(
    connection: Connection, dataset: Dataset, kind: str, plan: Plan, actor: str | None = None, note: str = ""
) -> int | None:
    """Its event, if there was anything to do."""
    if not plan.write:
        return None
    event_id = datasets.add_event(connection, dataset, kind, plan.run_id, actor, plan.undoes)
    changes.record(connection, event_id, " ".join(plan.own_lines), note.replace("\0", ""))
    plan.write(connection, event_id)
    return event_id


def named(connection: Connection, dataset: Dataset, keys: Sequence[str]) -> pd.DataFrame:
    """Their latest revisions. One unknown id refuses all."""
    keys = list(dict.fromkeys(key.strip() for key in keys))
    found = examples.by_key(connection, dataset, [key for key in keys if "\0" not in key])
    if unknown := sorted(set(keys) - set(found["key"])):
        raise InputError(
            f"{dataset.name} has no example {some(map(repr, unknown), len(unknown))}. Nothing was changed."
        )
    return found
