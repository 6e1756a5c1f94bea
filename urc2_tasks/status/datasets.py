"""What a dataset is doing, and what in it needs someone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from urc2_tasks.datasets.inbox_folder import SETTINGS
from urc2_tasks.datasets.pending_files import PendingFile
from urc2_tasks.ledger import actions, changes, datasets, inbox_files, schedule
from urc2_tasks.ledger.actions import NEXT_PASS, Action
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.inbox_files import Arrival
from urc2_tasks.ledger.results import certificates, curations
from urc2_tasks.ledger.review import desk
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.report.certificates import statement, verdict
from urc2_tasks.report.words import counted
from urc2_tasks.status import runs
from urc2_tasks.status.runs import RunState

FAILURES_STAY, LOOK_BACK, MOST_FILES = timedelta(days=7), 50, 10
STRAY_FILES = "Files in no dataset's folder"
ACTIONS = {
    "curate": "A run",
    "label": "A labelling",
    "certify": "A certificate",
    "approve": "An approval",
    "undo": "An undo",
    "classes": "A change of the classes",
    "erase": "An erasure",
    "correct": "A correction of a round",
    "reopen": "A reopening",
    "verify": "A verification",
    "upload": "A new round",
}

Kind = Literal["refused", "upload", "settings", "poll", "held", "waiting", "working", "failed", "due", "note"]


@dataclass(frozen=True)
class Need:
    kind: Kind
    text: str
    key: str = ""
    """Of the pending file, or the action's token."""


@dataclass(frozen=True)
class Status:
    name: str
    state: RunState
    needs: list[Need]
    dataset: Dataset | None = None
    run: RunRecord | None = None
    open_requests: int = 0
    release: curations.Release | None = None
    quality: list[str] = field(default_factory=list)
    """What the certificate of that release says."""

    @property
    def queue(self) -> str:
        waits = "waits" if self.open_requests == 1 else "wait"
        return f"{counted(self.open_requests, 'example')} {waits} for a vote."

    @property
    def is_urgent(self) -> bool:
        return (
            self.state.needs_approval
            or bool(self.run and self.run.state == "failed")
            or any(need.kind in ("refused", "settings", "poll", "failed") for need in self.needs)
        )


def names(connection: Connection) -> list[str]:
    """With those that have only a file so far."""
    known = datasets.names(connection)
    files = {one.dataset for one in inbox_files.unsettled(connection)}
    files |= {one.dataset for one in inbox_files.waiting_uploads(connection)}
    return [*known, *(name for name in sorted(files - set(known)) if of_dataset(connection, name).needs)]


def of_dataset(connection: Connection, name: str) -> Status:
    needs = [*_files(connection, name), *_actions(connection, name)]
    if (dataset := datasets.find(connection, name)) is None:
        return Status(
            name, RunState("No round yet", "The first file that is taken creates the dataset."), needs
        )
    run, release = desk.latest_run(connection, dataset), curations.latest_release(connection, dataset)
    if (newest := curations.latest_release(connection, dataset, held_too=True)) and newest != release:
        text = f"The release of run {newest.run_id} missed its target, and is kept from `latest`."
        needs.append(Need("note", text))
    is_busy = (run and run.is_active) or any(need.kind in ("waiting", "working") for need in needs)
    if not is_busy and _has_news(connection, dataset):
        needs.append(Need("due", "It has examples or changes that no run has curated."))
    quality = []
    if release:
        found = certificates.of_release(connection, dataset, release.run_id)
        quality = [next(statement(found))] if found else ["It has no certificate."]
        quality += [verdict(found)] if found and found.target is not None else []
    state = runs.describe(connection, dataset, run, to_a_lead=True)
    return Status(name, state, needs, dataset, run, desk.depth(connection, dataset)["open"], release, quality)


def title_of(action: Action) -> str:
    if action.kind == NEXT_PASS:
        return "The next pass of a run"
    return f"{ACTIONS.get(action.kind, action.kind)} that {action.actor} asked for"


def _files(connection: Connection, name: str) -> Iterator[Need]:
    arrivals = inbox_files.unsettled(connection, name)
    yield from filter(None, (_arrival(connection, one) for one in arrivals[-MOST_FILES:]))
    if older := len(arrivals[:-MOST_FILES]):
        yield Need("note", f"Earlier files that were refused or held: {older:,}.")
    if any(one.kind == "upload" for one in actions.unfinished(connection, name)):
        return  # Or it would be confirmed twice.
    for upload in inbox_files.waiting_uploads(connection, name):
        text = f"{upload.file}, uploaded by {upload.actor}, is not taken yet."
        yield Need("upload", text, PendingFile(upload).key)


def _arrival(connection: Connection, one: Arrival) -> Need | None:
    cause = one.note.partition("\n")[0].removeprefix(f"{one.file}: ").removeprefix(f"{one.file}, ")
    if one.outcome == "waiting":
        return Need("held", f"The inbox holds {one.file} back: {cause}")
    if one.file == f"{one.dataset}/{inbox_files.POLL}":
        return Need("poll", f"The last poll was refused, and will be tried again: {cause}")
    if one.file == f"{one.dataset}/{inbox_files.CHANGED}":
        return Need("note", cause)
    if one.file.lower() != f"{one.dataset}/{SETTINGS}".lower():
        return Need("refused", f"The inbox refused {one.file}: {cause}", PendingFile(one).key)
    if inbox_files.settings_stand_refused(connection, one.dataset, SETTINGS):
        return Need("settings", f"The inbox refused {one.file}: {' '.join(one.note.split())}")
    return None


def _actions(connection: Connection, name: str) -> Iterator[Need]:
    for one in actions.unfinished(connection, name):
        if one.state == "waiting":
            yield Need("waiting", f"{title_of(one)} is queued until the active run ends.", one.token)
        elif one.state == "queued":
            yield Need("waiting", f"{title_of(one)} is about to begin.", one.token)
        else:
            yield Need("working", f"{title_of(one)} is under way.", one.token)
    for one in {one.kind: one for one in reversed(actions.recent(connection, name, LOOK_BACK))}.values():
        if one.state == "failed" and datetime.now(UTC) - one.created_at < FAILURES_STAY:
            yield Need("failed", f"{title_of(one)} failed: {' '.join(one.result.split())[:500]}", one.token)


def _has_news(connection: Connection, dataset: Dataset) -> bool:
    start = schedule.latest_start(connection, dataset, standing=True)
    marks = schedule.latest_delivery(connection, dataset), changes.latest(connection, dataset)
    return start is None or any(mark and mark.id > start.event_id for mark in marks)
