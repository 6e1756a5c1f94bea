"""Emptying the inbox. Each file is ingested, set aside with its reason, or left until it is whole."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from time import time

from urc2_tasks.changes.redact_archives import scrub_archived
from urc2_tasks.changes.truncated import mend_start, starts_of
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.erased_texts import lasting_traces
from urc2_tasks.datasets.inbox_folder import SETTINGS, Inbox, InboxFile
from urc2_tasks.datasets.ingest import ERASED_ROWS, ingest
from urc2_tasks.datasets.settings import check_name, configure, settings_for
from urc2_tasks.errors import DatasetHeldError, InputError, Urc2Error
from urc2_tasks.formats.io import table
from urc2_tasks.formats.io.files import checksum
from urc2_tasks.formats.io.overwrite import free_name
from urc2_tasks.formats.read import ReadOptions, is_truncated
from urc2_tasks.ledger import datasets, deliveries, inbox_files
from urc2_tasks.ledger.inbox_files import Arrival, Outcome

log = logging.getLogger(__name__)

PATIENCE = 120
"""How many settling times a file that looks cut short must have been quiet for."""
LONGEST_STALL = timedelta(days=7)
HINTS = {
    ("--column", "--labels", "--skip-bad", "--encoding", "--missing", "--no-header"): (
        "In the inbox, such flags are columns, labels, skip_bad, encoding, missing and no_header under "
        f"[intake] in {SETTINGS}."
    ),
    ("--multi-label", "--no-labels", "--ordinal", "--preference", "--no-preference"): (
        f"In the inbox, set multi_label, no_labels, ordinal or preference under [intake] in {SETTINGS}."
    ),
    ("--split",): "In the inbox, put the file in a folder named train, dev or test.",
}


@dataclass(frozen=True)
class Intake:
    workspace: Workspace
    inbox: Inbox
    settle_seconds: float = 30

    def news(self) -> list[InboxFile]:
        """The files that are worth a look now. This reads none of them."""
        files = self.inbox.delivered()
        seen, now = self._seen(files), datetime.now(UTC)

        def is_due(file: InboxFile) -> bool:
            arrival = seen.get(file.signature)
            return arrival is None or (arrival.look_again_at is not None and arrival.look_again_at <= now)

        return [file for file in self._settled(files) if is_due(file)]

    def take(self, only: str | None = None) -> list[Arrival]:
        """A failure that is not a file's own fault leaves it in place, and is raised at the end."""
        if self.inbox.is_local:
            self._fetch_back_grown()
        files = self.inbox.delivered()
        with self.workspace.ledger.write() as connection:
            inbox_files.forget_waits(connection, [file.signature for file in files])
        seen, writing = self._seen(files), self.inbox.being_written() if files else set()
        taken, failures, held = [], [], set()
        for file in self._settled(files):
            if only not in (None, file.dataset) or file.dataset in held:
                continue
            try:
                arrival = seen.get(file.signature)
                if arrival is None or arrival.outcome == "waiting":
                    arrival = self._examine(file, file.name in writing)
                    level = logging.WARNING if arrival.outcome == "refused" else logging.INFO
                    log.log(level, "%s: %s. %s", file.name, arrival.outcome, arrival.note)
                    taken.append(arrival)
                if arrival.outcome != "waiting":
                    self._put_away(file, arrival)
                elif file.is_settings:
                    held.add(file.dataset)
            except Exception as error:
                log.exception("%s could not be dealt with, and stays in the inbox.", file.name)
                failures.append(f"{file.name}: {error}")
                held |= {file.dataset} if file.is_settings else set()
        if failures:
            raise Urc2Error("\n".join(failures))
        return taken

    def _fetch_back_grown(self) -> None:
        """A stalled copy keeps its file open, and goes on writing to it in the archive."""
        with self.workspace.ledger.read() as connection:
            for arrival in inbox_files.since(connection, "accepted", datetime.now(UTC) - LONGEST_STALL):
                archived = Path(self.inbox.path("".join(_archive_name(arrival))))
                place, taken_at = Path(self.inbox.path(arrival.file)), arrival.created_at.timestamp()
                with suppress(OSError):
                    if place.exists() or not taken_at < archived.stat().st_mtime < time():
                        continue
                    dataset = datasets.find(connection, arrival.dataset)
                    earlier = deliveries.of_dataset(connection, dataset) if dataset else []
                    known = {one.sha256 for one in earlier}
                    if any(starts_of(archived, earlier)) and checksum(archived) not in known:
                        place.parent.mkdir(parents=True, exist_ok=True)
                        archived.rename(place)

    def _seen(self, files: list[InboxFile]) -> dict[str, Arrival]:
        with self.workspace.ledger.read() as connection:
            return inbox_files.known(connection, [file.signature for file in files])

    def _settled(self, files: list[InboxFile]) -> list[InboxFile]:
        """Rounds also wait for settings that are on their way."""
        fresh = {file for file in files if file.quiet_for() < self.settle_seconds}
        held = {file.dataset for file in fresh if file.is_settings}
        return [file for file in files if file not in fresh and file.dataset not in held]

    def _examine(self, file: InboxFile, is_open: bool) -> Arrival:
        if is_open:
            return self._wait(file, "A program still has it open for writing.", 2 * file.quiet_for())
        with self.workspace.ledger.read() as connection:
            # A first round fixes the classes for good, so none is read without the settings meant for it.
            held = not file.is_settings and inbox_files.settings_stand_refused(
                connection, storable(file.dataset), SETTINGS
            )
        if held:
            return self._wait(file, f"The dataset's {SETTINGS} stands refused.", 2 * file.quiet_for())
        if file.size > table.MAX_BYTES:
            return self._record(file, "refused", f"It has more than {table.MAX_BYTES:,} bytes. Split it.")
        with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
            copy = Path(scratch, PurePosixPath(file.name).name)
            self.inbox.copy(file, str(copy))
            needed = self.settle_seconds * (PATIENCE if is_truncated(copy) else 1)
            if file.quiet_for() < needed or not self.inbox.is_unchanged(file):
                return self._wait(file, "It looks cut short. If it is whole, add a final line end.", needed)
            try:
                return self._record(file, "accepted", self._accept(file, copy))
            except DatasetHeldError:
                why = "It completes a cut-off file, which cannot be put right while a run holds the dataset."
                return self._wait(file, why, 2 * file.quiet_for())
            except InputError as error:
                return self._record(file, "refused", with_hints(str(error).replace(str(copy), file.name)))

    def _accept(self, file: InboxFile, copy: Path) -> str:
        if not file.dataset:
            raise InputError(f"{file.name} is in no dataset's folder. Drop it as DATASET/{file.name}.")
        check_name(file.dataset)
        if file.is_settings:
            configure(self.workspace, file.dataset, self.inbox.url(file.name), actor=datasets.INBOX)
            return "These are the dataset's settings now."
        intake = settings_for(self.workspace, file.dataset).intake
        options = ReadOptions(split=file.split, **intake.model_dump())
        its_round, notes = mend_start(self.workspace, file.dataset, copy, options)
        its_round = file.round or its_round
        done = ingest(self.workspace, file.dataset, [copy], options, round_name=its_round, inbox=self.inbox)
        return " ".join([*notes, *done.summary()])

    def _wait(self, file: InboxFile, why: str, quiet_seconds: float) -> Arrival:
        return self._record(file, "waiting", why, file.changed_at + timedelta(seconds=quiet_seconds))

    def _record(self, file: InboxFile, outcome: Outcome, note: str, again: datetime | None = None) -> Arrival:
        with self.workspace.ledger.write() as connection:
            return inbox_files.record(
                *(connection, file.signature, storable(file.name)),
                dataset=storable(file.dataset),
                outcome=outcome,
                note=storable(note),
                look_again_at=again,
            )

    def _put_away(self, file: InboxFile, arrival: Arrival) -> None:
        """A file that has grown since it was read stays, and the next look takes its new rows."""
        if not self.inbox.is_unchanged(file):
            return
        reason = f"{arrival.note}\n".encode()
        # Another ledger, or this one before a restore, may have used the same number.
        name = free_name(
            *_archive_name(arrival),
            lambda name: self.inbox.exists(name) or self.inbox.holds_other(f"{name}.reason.txt", reason),
        )
        try:
            if arrival.outcome == "refused":
                self.inbox.write(f"{name}.reason.txt", reason)
            if ERASED_ROWS in arrival.note:  # The archive must not bring them back.
                self.inbox.fs.rm_file(self.inbox.path(file.name))
            else:
                self.inbox.move(file, name)
                if arrival.outcome == "refused":
                    self._keep_erased_rows_out(name)
        except PermissionError:
            log.warning("%s is %s, but we may not move it out of the inbox.", file.name, arrival.outcome)

    def _keep_erased_rows_out(self, name: str) -> None:
        """A file can be refused before its rows are compared with anything."""
        with self.workspace.ledger.read() as connection:
            traces = lasting_traces(connection)
        if traces.twins and (done := scrub_archived(self.inbox, name, traces)):
            log.info("%s", done)


def with_hints(reason: str) -> str:
    hints = [hint for flags, hint in HINTS.items() if any(flag in reason for flag in flags)]
    return "\n".join([reason, *hints])


def _archive_name(arrival: Arrival) -> tuple[str, str]:
    """Up to the arrival's number, and after it."""
    path = PurePosixPath(arrival.file)
    return str(PurePosixPath(f"_{arrival.outcome}", path.parent, str(arrival.id))), f"-{path.name[-200:]}"


def storable(text: str) -> str:
    """A file's name can hold bytes that are not text, and its content NUL."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
