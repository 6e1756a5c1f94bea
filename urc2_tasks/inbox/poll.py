"""Asking a dataset's SQL source for new rows. A row is new if its id is, so none committed late is lost."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from time import time

from pydantic import BaseModel, ValidationError

from urc2_tasks import home
from urc2_tasks.artifacts import fingerprint
from urc2_tasks.config import Settings
from urc2_tasks.core.text_hashes import with_hashes
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import SETTINGS, Inbox
from urc2_tasks.datasets.ingest import Ingested, context_of, differences, ingest, without_erased
from urc2_tasks.datasets.settings import kept_layers, settings_for
from urc2_tasks.datasets.sources import connection_url, variable_url
from urc2_tasks.errors import InputError, Urc2Error, some
from urc2_tasks.formats.columns import find_role, parse_roles
from urc2_tasks.formats.io.cells import as_json
from urc2_tasks.formats.io.overwrite import free_name
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.readers.sql import SqlQuery
from urc2_tasks.formats.rounds import Context, read_round, read_tables
from urc2_tasks.inbox.process import storable, with_hints
from urc2_tasks.ledger import datasets, examples, inbox_files, polls, schedule
from urc2_tasks.ledger.db import foreign
from urc2_tasks.ledger.inbox_files import CHANGED, POLL
from urc2_tasks.presets import IDS

log = logging.getLogger(__name__)

ADVICE = "Take labels with `urc2 relabel`, and texts or splits with `urc2 ingest --replace --query`."
SLACK = 30
"""Seconds by which a poll may come early, so that it does not just miss every other sweep."""


class Memo(BaseModel):
    """What spares the next poll some work. Without it, no row is lost or taken twice."""

    basis: str = ""
    """The settings and the classes that the rest holds for."""
    polled_at: float = 0
    passed_over: set[str] = set()
    """Fingerprints of the rows that were set aside, or refused as erased."""
    compared: str = ""
    """The answer and the state of the dataset that were last compared."""


def _usual_inbox() -> Inbox:
    home.create_inbox()
    return Inbox(home.private_archives(home.inbox()))


@dataclass(frozen=True)
class Poll:
    workspace: Workspace
    name: str
    inbox: Inbox = field(default_factory=_usual_inbox)
    """The round counts as the inbox's, so the schedule wakes the dataset for it."""
    url_of_connection: Callable[[str], str] = connection_url

    def take(self, *, if_due: bool = False) -> Ingested | None:
        """None if there is nothing new. A failure is recorded as a refused file's is, and raised."""
        is_set = kept_layers(self.workspace, self.name).sets("poll.query")
        if not is_set or not (settings := settings_for(self.workspace, self.name)).poll.query:
            if if_due:
                return None
            raise InputError(f"The settings of {self.name} name no source. Give them a query under [poll].")
        memo = self._memo()
        if if_due and 0 <= time() - memo.polled_at < 60 * settings.poll.every_minutes - SLACK:
            return None
        memo.polled_at = time()
        try:
            done = self._take(settings, memo)
        except InputError as error:
            self._record(POLL, "refused", with_hints(str(error)))
            raise
        finally:
            self.workspace.store.write(self._memo_name, memo.model_dump_json())
        self._record(POLL, "accepted", " ".join(done.summary()) if done else "")
        return done

    def _take(self, settings: Settings, memo: Memo) -> Ingested | None:
        with self.workspace.ledger.read() as connection:
            if inbox_files.settings_stand_refused(connection, self.name, SETTINGS):
                raise InputError(f"The dataset's {SETTINGS} stands refused.")
            context = context_of(connection, self.name, [])
        options = ReadOptions(split=settings.poll.split, **settings.intake.model_dump())
        ask = partial(foreign.answer, self._url(settings), settings.poll.query, settings.poll.timeout_seconds)
        [table] = read_tables([SqlQuery(ask)], context, options)
        column = _id_column(table, context, options)
        options = options.model_copy(update={"columns": {**options.columns, "id": column}})
        keys = [key if key and "\0" not in key else "" for key in table.texts(column)]
        known = self._known(keys)
        old = _only(table, [n for n, key in enumerate(keys) if key in known])
        prints = {n: fingerprint(ascii(table.rows[n])) for n, key in enumerate(keys) if key not in known}
        memo.passed_over &= set(prints.values())
        new, done = [n for n, one in prints.items() if one not in memo.passed_over], None
        if new:
            fresh = _only(table, [n for n in new if keys[n]])
            for n in (n for n in new if not keys[n]):
                fresh.add_broken(table.lines[n], "the id is empty or not text", as_json(table.rows[n]))
            done = ingest(
                self.workspace, self.name, [fresh], options, round_name=self._round(), inbox=self.inbox
            )
            known = self._known([keys[n] for n in new])
            memo.basis = self._basis()
            memo.passed_over |= {prints[n] for n in new if keys[n] not in known}
        self._compare(old, context, options, memo)
        return done

    def _url(self, settings: Settings) -> str:
        poll = settings.poll
        url = self.url_of_connection(poll.connection) if poll.connection else variable_url(poll.url_env)
        if foreign.is_the_ledger(url, self.workspace.ledger.url):
            raise InputError(
                f"{poll.connection or poll.url_env} opens the ledger, which cannot be a source. "
                "Give the source a role of its own."
            )
        return url

    def _round(self) -> str:
        with self.workspace.ledger.read() as connection:
            dataset = datasets.find(connection, self.name)
            taken = examples.round_names(connection, dataset) if dataset else []
        return free_name(f"poll-{datetime.now(UTC):%Y-%m-%d-%H%M}", "", taken.__contains__)

    def _known(self, keys: Sequence[str]) -> set[str]:
        with self.workspace.ledger.read() as connection:
            dataset = datasets.find(connection, self.name)
            return polls.known_keys(connection, dataset, keys) if dataset else set()

    def _compare(self, old: Table, context: Context, options: ReadOptions, memo: Memo) -> None:
        """A row that changes at the source may have votes by now, so it is reported and not taken."""
        if not old.rows:
            return
        with self.workspace.ledger.read() as connection:
            dataset = datasets.get(connection, self.name)
            state = fingerprint(old.sha256, datasets.latest_event(connection, dataset))
        if state == memo.compared:
            return
        try:
            parts = self._changes(old, context, options)
        except InputError as error:
            parts = [f"a fault: {error}"]
        if parts:
            note = (
                f"Rows have changed at the source, and stay here as they were. With {'; with '.join(parts)}"
            )
            self._record(CHANGED, "refused", f"{note}\n{ADVICE}")
        else:
            self._record(CHANGED, "accepted", "")
        memo.compared = state

    def _changes(self, old: Table, context: Context, options: ReadOptions) -> list[str]:
        lenient = options.model_copy(update={"skip_bad": True, "labels": ()})
        task, [delivery] = read_round([old], replace(context, suite=()), lenient)
        with self.workspace.ledger.read() as connection:
            dataset = datasets.get(connection, self.name)
            rows = without_erased(connection, dataset, with_hashes(delivery.rows))
            stored = examples.by_key(connection, dataset, rows["key"].tolist())
            both = rows.merge(stored[~stored["withdrawn"].astype(bool)], on="key", suffixes=("", "_was"))
            differs = differences(both)
            if differs["label"].any():  # A label that was corrected here, and written back, is no change.
                now = examples.states(connection, dataset, ["id", "label"]).set_index("id")["label"]
                differs["label"] &= both["label"].map(dict(enumerate(task.labels))) != both["key"].map(now)
        changed = {what: sorted(both.loc[its, "key"]) for what, its in differs.items()}
        parts = [f"another {what}: {some(ids, len(ids))}" for what, ids in changed.items() if ids]
        return parts + [f"a fault: {len(bad):,} of them" for bad in [delivery.table.broken] if bad]

    def _record(self, what: str, outcome: inbox_files.Outcome, note: str) -> None:
        """Only news: a fault once for as long as it lasts, and with no note only that a fault is over."""
        file, note = f"{self.name}/{what}", storable(note)
        with self.workspace.ledger.write() as connection:
            last = polls.last_arrival(connection, file)
            fault = last.note if last and last.outcome == "refused" else None
            if outcome == "refused" and fault:
                is_news = fault != note if what == CHANGED else _gist(fault) != _gist(note)
            else:
                is_news = bool(note or fault)
            if is_news:
                about = {"dataset": self.name, "outcome": outcome, "note": note or "The fault is gone."}
                inbox_files.record(connection, fingerprint(file, last and last.id), file, **about)
        if is_news and outcome == "refused" and what == CHANGED:
            log.warning("%s", note)

    @property
    def _memo_name(self) -> str:
        return f"{self.name}/poll.json"

    def _basis(self) -> str:
        with self.workspace.ledger.read() as connection:
            dataset = datasets.find(connection, self.name)
            return fingerprint(schedule.settings_id(connection, self.name), dataset and dataset.task.classes)

    def _memo(self) -> Memo:
        basis = self._basis()
        with suppress(FileNotFoundError, ValidationError):
            if (memo := Memo.model_validate_json(self.workspace.store.read(self._memo_name))).basis == basis:
                return memo
        return Memo(basis=basis)


def poll_all(
    workspace: Workspace, inbox: Inbox, url_of_connection: Callable[[str], str], only: str | None = None
) -> None:
    """Each source that is due. A failure that is not a source's own is raised at the end."""
    with workspace.ledger.read() as connection:
        names = [name for name in polls.configured(connection) if only in (None, name)]
    failures = []
    for name in names:
        try:
            if done := Poll(workspace, name, inbox, url_of_connection).take(if_due=True):
                log.info("%s/%s: accepted. %s", name, POLL, " ".join(done.summary()))
        except InputError as error:
            log.warning("%s/%s: refused. %s", name, POLL, error)
        except Exception as error:
            log.exception("The source of %s could not be polled.", name)
            failures.append(f"{name}/{POLL}: {error}")
    if failures:
        raise Urc2Error("\n".join(failures))


def _id_column(table: Table, context: Context, options: ReadOptions) -> str:
    earlier = [layout["id"] for layout in context.layouts if "id" in layout]
    if column := find_role(table, parse_roles(options.columns, context.task), "id", (*earlier[:1], *IDS)):
        return column
    raise table.missing("id column", "A poll tells new rows by their ids, so select a column AS id.")


def _only(table: Table, positions: Sequence[int]) -> Table:
    rows, lines = [table.rows[n] for n in positions], [table.lines[n] for n in positions]
    return replace(
        table,
        rows=rows,
        lines=lines,
        broken=[],
        broken_text={},
        notes=[*table.notes],
        columns=[*table.columns],
    )


def _gist(note: str) -> str:
    """Rows' numbers move from poll to poll."""
    return re.sub(r"row [0-9]+", "", note.partition("\n")[0])
