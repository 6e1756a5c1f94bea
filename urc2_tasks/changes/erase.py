"""Erasing examples. The ledger forgets the texts at once, and keeps hashes until every file has lost them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from urc2_tasks import home
from urc2_tasks.changes.base import Change, Elsewhere, Plan, named
from urc2_tasks.changes.redact import Redaction
from urc2_tasks.changes.redact_archives import scrub_archived
from urc2_tasks.changes.replace import withdraw
from urc2_tasks.core.releases import move_latest
from urc2_tasks.core.reports import report_name, write_report
from urc2_tasks.core.workspace import Run, Workspace
from urc2_tasks.datasets.erased_texts import Traces, lasting_traces
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.pending_files import PendingFile
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.errors import DamagedError, InputError, Urc2Error, some
from urc2_tasks.ledger import datasets, erasures, examples, inbox_files, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.report.words import counted

log = logging.getLogger(__name__)

OUT_OF_REACH = (
    "Out of reach: earlier backups, exported files, teachers' weights, and what a hosted LLM was sent."
)


@dataclass(frozen=True)
class Erase(Change):
    kind = "erase"
    needs_yes = True
    ids: Sequence[str]
    inbox: Inbox

    def waits_for_runs(self, connection: Connection, dataset: Dataset) -> bool:
        return False

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        asked = named(connection, dataset, self.ids)["example_id"].tolist()
        if not asked:
            raise InputError("Name at least one example's id.")
        every = erasures.with_copies(connection, dataset, asked)
        new = sorted(set(every) - set(erasures.ids(connection, dataset)))
        keys = erasures.contents_of(connection, dataset, new)["key"].unique().tolist()
        rows = examples.by_key(connection, dataset, keys)
        teachers = erasures.teachers_of(connection, dataset, every)
        lines = [
            f"Erases {counted(len(new), 'example')} for good: {some(keys, len(keys))}."
            if new
            else "They were erased before. Every stored file is searched again."
        ]
        if copies := len(set(new) - set(asked)):
            lines.append(f"That includes {copies:,} with the same text as one that was named.")
        if halves := erasures.sharing_a_text(connection, dataset, every):
            lines.append(
                f"These share one text of a pair with it, and keep that: {some(halves, len(halves))}."
            )
        for name, theirs in erasures.in_other_datasets(connection, dataset, every).items():
            lines.append(
                Elsewhere(f"The dataset {name} has the same text, and keeps it: {some(theirs, len(theirs))}.")
            )
        versions = (f"version {number} of {source}" for number, source, _ in teachers.itertuples(index=False))
        lines += [f"Teachers that trained on them: {', '.join(versions) or 'none'}.", OUT_OF_REACH]

        def write(connection: Connection, event_id: int) -> None:
            erasures.add(connection, event_id, new)
            withdraw(connection, dataset, event_id, rows)
            _forget(connection, dataset)

        return Plan(lines, write if new else None, rows[["key", "round"]].rename(columns={"key": "id"}))

    def finish(self, workspace: Workspace, dataset: Dataset) -> list[str]:
        with workspace.ledger.write() as connection:
            if not erasures.unfinished(connection, dataset):
                erasures.begin_again(connection, dataset)
        return finish_erasures(workspace, dataset, self.inbox)


def finish_erasures(workspace: Workspace, dataset: Dataset, inbox: Inbox | None = None) -> list[str]:
    """Take the texts of any unfinished erasures out of the stored files, and say what was done.

    A file that cannot be written holds up no other. The error names it, and the erasure stays unfinished.
    """
    ledger = workspace.ledger
    with ledger.read() as connection:
        if not (unfinished := erasures.unfinished(connection, dataset)):
            return []
        run_before, event_ids = runs.active(connection, dataset.name), [one.event_id for one in unfinished]
        quoting = erasures.quoted_in(connection, erasures.ids(connection, dataset))
    traces = _all_traces(workspace, dataset, searching=any(one.traces is None for one in unfinished))
    at_work = run_before is not None and run_before.state == "running"
    reports = [report_name(workspace.run(run_id)) for run_id in quoting]
    redaction, work = Redaction(workspace.store, dataset, traces, reports, at_work), _Work()
    scrubbed = sum(bool(work.attempt(name, partial(redaction.scrub, name))) for name in redaction.names())
    work.lines.append(f"Removed it from {counted(scrubbed, 'stored file')}.")
    if inbox:
        _scrub_archives(workspace, dataset, inbox, traces, work)
    with ledger.write() as connection:
        erasures.overwrite(connection, dataset, traces.without, traces.whole_texts.without)
        if traces.whole_texts.are_in(erasures.settings_of(connection, dataset)):
            work.lines.append("The dataset's settings quote it. The ledger keeps those: take it out of them.")
    _bring_up_to_date(workspace, redaction, work)
    if not erasures.compact(ledger):
        work.failures.append(f"{ledger}: a reader kept its log from being emptied")
    with ledger.write() as connection:
        at_work = at_work or runs.active(connection, dataset.name) != run_before
        if not work.failures:
            erasures.mark(connection, event_ids, inbox_done=inbox is not None, store_done=not at_work)
    if work.failures:
        raise Urc2Error(
            f"The ledger has forgotten the text, but these may still hold it:\n"
            f"{some(work.failures, len(work.failures), chr(10))}\n"
            f"Put that right, and finish with: urc2 erase {dataset.name} {min(traces.ids)} --yes"
        )
    erasures.compact(ledger, only_traces=True)
    if run_before and at_work:
        work.lines.append(
            f"Run {run_before.id} goes on without it, and clears what it has in hand when it publishes."
        )
    return work.lines


def finish_erasures_after(run: Run) -> None:
    """A run that was at work during an erasure may have stored the text again. It has published by now."""
    try:
        finish_erasures(Workspace(run.ledger, run.store), run.dataset)
    except Urc2Error as error:
        log.warning("%s", error)


@dataclass
class _Work:
    lines: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def attempt(self, name: str, scrub: Callable[[], object]) -> object:
        try:
            return scrub()
        except FileNotFoundError:
            return None
        except OSError as error:
            self.failures.append(f"{name}: {error.strerror or error}")
            return None


def _forget(connection: Connection, dataset: Dataset, found: pd.DataFrame | None = None) -> Traces:
    """Put hashes in the place of the erased texts that the ledger has, and of those `found` in files."""
    erased = erasures.ids(connection, dataset)
    contents = pd.concat([erasures.contents_of(connection, dataset, erased), found])
    traces = Traces.of(contents, erasures.other_contents(connection, dataset), dataset.task)
    for one in erasures.unfinished(connection, dataset):
        traces |= Traces.model_validate(one.traces or {})
    erasures.keep_traces(connection, dataset, traces.model_dump(mode="json"), complete=found is not None)
    erasures.overwrite(connection, dataset, traces.without, traces.whole_texts.without)
    return traces


def _all_traces(workspace: Workspace, dataset: Dataset, *, searching: bool) -> Traces:
    """Where the ledger has no traces of an erasure, the files that still hold its text give them."""
    with workspace.ledger.read() as connection:
        lasting = lasting_traces(connection, dataset)
    found = Redaction(workspace.store, dataset, lasting).texts_left() if searching else None
    with workspace.ledger.write() as connection:
        datasets.lock_history(connection, dataset.name)
        return lasting | _forget(connection, dataset, found)


def _archives(dataset: Dataset, inbox: Inbox) -> Iterator[tuple[Inbox, str, bool]]:
    """Each file, and whether it was meant for this dataset. A refused one may be in any folder."""
    for place, folder in [
        (inbox, f"_accepted/{dataset.name}"),
        (inbox, "_refused"),
        (Inbox(str(home.home())), "refused"),
    ]:
        for name in place.files(folder):
            yield place, name, name.split("/")[1] == dataset.name


def _scrub_archives(
    workspace: Workspace, dataset: Dataset, inbox: Inbox, traces: Traces, work: _Work
) -> None:
    encoding = settings_for(workspace, dataset.name).intake.encoding
    for place, name, is_ours in _archives(dataset, inbox):
        scrub = partial(scrub_archived, place, name, traces if is_ours else traces.whole_texts, encoding)
        if line := work.attempt(place.url(name), scrub):
            work.lines.append(str(line) if is_ours else Elsewhere(line))
    with workspace.ledger.read() as connection:
        uploads = inbox_files.waiting_uploads(connection, dataset.name)
    for one in uploads:  # Nobody has said yet how to read it.
        work.attempt(inbox.url(one.folder), partial(PendingFile(one).settle, workspace.ledger, inbox, ""))
        work.lines.append(f"The upload {one.file} was discarded, as it may hold the text.")


def _bring_up_to_date(workspace: Workspace, redaction: Redaction, work: _Work) -> None:
    """The pointer to the latest release has its checksums, and reports are drawn from the ledger."""
    try:
        move_latest(workspace.ledger, workspace.store, redaction.dataset)
    except DamagedError as error:
        work.lines.append(f"{error} Restore it from a backup, or publish a new release.")
    for run_id in list(redaction.blank_reports()):
        try:
            write_report(workspace.run(run_id))
        except Exception as error:
            log.warning("The report of run %d is blank, and could not be drawn again (%r).", run_id, error)
