"""Telling a command that was killed after it published from one that came to its end.

The ledger cannot: after either, the last run is published. Yet the same command must only finish the first,
where after the second it starts a new chain with a new budget.
"""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from urc2_tasks.artifacts import fingerprint
from urc2_tasks.config import Settings
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.ledger import datasets, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.results import curations
from urc2_tasks.runner import run_lock

log = logging.getLogger(__name__)

BY_THE_DESK = "0"
"""In a mark. It is before every event."""


@contextmanager
def command(workspace: Workspace, name: str, kind: runs.Kind, settings: Settings) -> Iterator[Run | None]:
    """Around all of a command. It gives the last run of one that was killed, if that had published."""
    if settings.dry_run:
        yield None
        return
    store, dataset = workspace.store, workspace.dataset(name)
    while _desk_is_at_it(workspace, dataset, kind):
        time.sleep(1)
    with workspace.ledger.read() as connection:
        now, last = datasets.latest_event(connection, dataset), runs.latest_started(connection, dataset, kind)
        published = (
            last and last.state == "published" and curations.published_at(connection, dataset, last.id)
        )
    theirs = _mark(name, kind, last.owner) if last and published and not _is_at_work(last) else None
    began = int(store.read(theirs)) if theirs and store.exists(theirs) else now
    was_killed = bool(published and published > began)
    store.write(ours := _mark(name, kind, run_lock.this_process()), str(began if was_killed else now))
    yield workspace.run(last.id) if last and was_killed else None
    for mark in filter(None, [theirs, ours]):
        store.unlink(mark)


@contextmanager
def for_a_command(run: Run) -> Iterator[None]:
    """Around the desk's work on a chain that a command began. That, given again, then starts no new one."""
    run.store.write(mark := _mark(run.dataset.name, run.record.kind, run_lock.this_process()), BY_THE_DESK)
    try:
        yield
    finally:
        with run.ledger.read() as connection:
            last = runs.latest_started(connection, run.dataset, run.record.kind)
        if not (last and last.state == "published"):
            run.store.unlink(mark)


def finishes(killed_after: Run, settings: Settings) -> bool:
    """Whether a command is the one that was killed, again. With other data or settings it is new work."""
    with killed_after.ledger.read() as connection:
        changed = datasets.has_changed(connection, killed_after.dataset, killed_after.id)
    if same := not changed and settings == killed_after.settings:
        log.info("The last command ended before run %d was done with. This one finishes it.", killed_after.id)
    return same


def _mark(name: str, kind: runs.Kind, owner: str) -> str:
    """A file that holds the dataset's last event from before the command."""
    return f"{name}/commands/{kind}-{fingerprint(owner)}"


def _desk_is_at_it(workspace: Workspace, dataset: Dataset, kind: runs.Kind) -> bool:
    with workspace.ledger.read() as connection:
        last = runs.latest_started(connection, dataset, kind)
    with suppress(FileNotFoundError):
        if last and _is_at_work(last):
            return workspace.store.read(_mark(dataset.name, kind, last.owner)).decode() == BY_THE_DESK
    return False


def _is_at_work(run: runs.RunRecord) -> bool:
    is_here = run.runner == "cli" and run.owner.startswith(f"{socket.gethostname()}:")
    return (
        is_here and run.owner != run_lock.this_process() and not run_lock.is_gone(run.owner, run.heartbeat_at)
    )
