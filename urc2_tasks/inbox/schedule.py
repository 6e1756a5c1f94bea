"""Which datasets need a run. It is read from the ledger each time, so a lost wake-up costs only a delay."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from urc2_tasks.artifacts import fingerprint
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import SETTINGS
from urc2_tasks.datasets.settings import kept_layers, settings_for
from urc2_tasks.ledger import changes, datasets, inbox_files, runs, schedule
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations, labellings
from urc2_tasks.ledger.review import queue
from urc2_tasks.ledger.schedule import Mark, Start

log = logging.getLogger(__name__)

RETRY_EVERY = timedelta(hours=6)
"""After a run that failed, unless a new file or new settings come sooner."""
BETWEEN_PASSES = timedelta(minutes=15)
"""How long a chain's next pass has the right of way."""
VOTES_SETTLE = timedelta(hours=1)
"""Late votes come in bursts, and one run should take a whole burst."""

Need = tuple[runs.Kind, str, datetime]
"""The kind of run, why, and since when."""


@dataclass(frozen=True)
class DueRun:
    dataset: str
    reason: str
    token: str
    """The same for the same need, so that asking twice starts one run."""
    overrides: list[str]
    kind: runs.Kind = "curate"


def due_runs(workspace: Workspace) -> list[DueRun]:
    """Only for datasets that the inbox feeds; the others run when someone asks."""
    found, now = [], datetime.now(UTC)
    with workspace.ledger.read() as connection:
        for name in datasets.names(connection):
            dataset, kept = datasets.get(connection, name), schedule.settings_id(connection, name)
            if not _is_free(connection, dataset, now):
                continue
            needs = list(islice(_labelling_needs(workspace, connection, dataset, kept), 1))
            # A labelling that keeps failing must not hold up the rest.
            if not needs or now - needs[0][2] > RETRY_EVERY:
                needs += islice(_needs(workspace, connection, dataset, kept, now), 1)
            for kind, reason, since in needs:
                token = fingerprint(reason, since, kept, (now - since) // RETRY_EVERY)[:10]
                own_scope = kept_layers(workspace, name).sets("routing.scope")
                found.append(DueRun(name, reason, token, [] if own_scope else ["routing.scope=new"], kind))
    return found


def _is_free(connection: Connection, dataset: Dataset, now: datetime) -> bool:
    if not schedule.latest_delivery(connection, dataset, by_inbox=True):
        return False
    if inbox_files.settings_stand_refused(connection, dataset.name, SETTINGS):
        log.warning("%s is not curated until its refused %s is put right.", dataset.name, SETTINGS)
        return False
    latest = runs.latest_of(connection, dataset.name)
    release = curations.latest_release(connection, dataset, held_too=True)
    goes_on = latest and release and release.run_id == latest.id and release.stop_reason is None
    return not (latest and (latest.is_active or (goes_on and now - latest.heartbeat_at < BETWEEN_PASSES)))


def _labelling_needs(
    workspace: Workspace, connection: Connection, dataset: Dataset, kept: int | None
) -> Iterator[Need]:
    """These come first, so that one curation sees the whole round."""
    if not (
        kept_layers(workspace, dataset.name).sets("label.on_arrival")
        and schedule.has_unlabelled(connection, dataset)
        and settings_for(workspace, dataset.name).label.on_arrival
    ):
        return
    published, cancelled = _last_starts(connection, dataset, kept, "label")
    covered, delivery = cancelled or published, schedule.latest_delivery(connection, dataset, by_inbox=True)
    if delivery and (covered is None or delivery.id > covered.event_id or covered.settings_id != kept):
        yield "label", f"delivery_{delivery.id}", delivery.created_at
    if not cancelled and (vote := _settled_vote(connection, dataset, "label")):
        yield "label", f"vote_{vote.id}", vote.created_at


def _last_starts(
    connection: Connection, dataset: Dataset, kept: int | None, kind: runs.Kind
) -> tuple[Start | None, Start | None]:
    """The last run that published, and a later one that was cancelled."""
    published = schedule.latest_start(connection, dataset, kind=kind)
    cancelled = schedule.latest_start(connection, dataset, "cancelled", kind=kind)
    # Whoever cancels a run does not want it back until something has changed.
    if cancelled and (cancelled.settings_id != kept or (published and published.run_id > cancelled.run_id)):
        cancelled = None
    return published, cancelled


def _settled_vote(connection: Connection, dataset: Dataset, kind: runs.Kind) -> Mark | None:
    if vote := schedule.latest_unused_vote(connection, dataset, kind):
        all_in = not (queue.entries(connection, dataset)["state"] == "open").any()
        if all_in or datetime.now(UTC) - vote.created_at > VOTES_SETTLE:
            return vote
    return None


def _needs(
    workspace: Workspace, connection: Connection, dataset: Dataset, kept: int | None, now: datetime
) -> Iterator[Need]:
    if not schedule.has_training_labels(connection, dataset):
        return
    published, cancelled = _last_starts(connection, dataset, kept, "curate")
    covered = cancelled or published
    for news, mark in [
        ("delivery", schedule.latest_delivery(connection, dataset, by_inbox=True)),
        ("change", changes.latest(connection, dataset)),
        ("labels", labellings.latest_change(connection, dataset)),
    ]:
        if mark and (covered is None or mark.id > covered.event_id):
            yield "curate", f"{news}_{mark.id}", mark.created_at
    if cancelled or published is None:
        return
    if vote := _settled_vote(connection, dataset, "curate"):
        yield "curate", f"vote_{vote.id}", vote.created_at
    last = schedule.latest_start(connection, dataset, standing=True, refresh="now")
    if published.refresh == "later" and last:
        due = last.created_at + timedelta(hours=settings_for(workspace, dataset.name).refresh.every_hours)
        if now >= due:
            yield "curate", f"refresh_{published.run_id}", due
