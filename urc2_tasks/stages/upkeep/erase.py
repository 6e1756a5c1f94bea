"""Erasing examples. The ledger learns of it first and forgets the words last, so a retry can finish."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from urc2_tasks import home
from urc2_tasks.errors import InputError, some
from urc2_tasks.ledger import erasures, examples
from urc2_tasks.ledger.database import Connection
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.report.words import counted
from urc2_tasks.stages.configure import settings_for
from urc2_tasks.stages.inbox import Inbox
from urc2_tasks.stages.release import move_latest
from urc2_tasks.stages.reporting import report_name, write_report
from urc2_tasks.stages.upkeep.change import Change, Plan, named
from urc2_tasks.stages.upkeep.replace import withdraw
from urc2_tasks.stages.upkeep.traces import Traces, blank_reports, scrub_archive, scrub_store
from urc2_tasks.stages.workspace import Workspace

log = logging.getLogger(__name__)

OUT_OF_REACH = (
    "Out of reach: backups, files that were exported, teachers' weights, and what a hosted LLM was sent."
)


@dataclass(frozen=True)
class Erase(Change):
    kind = "erase"
    is_final = True
    ids: Sequence[str]
    inbox: Inbox

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        asked = named(connection, dataset, self.ids)["example_id"].tolist()
        if not asked:
            raise InputError("Name at least one example's id.")
        every = erasures.with_copies(connection, dataset, asked)
        new = sorted(set(every) - set(erasures.known(connection, dataset)["example_id"]))
        keys = erasures.contents_of(connection, new)["key"].unique().tolist()
        rows, teachers = (
            examples.by_key(connection, dataset, keys),
            erasures.teachers_of(connection, dataset, every),
        )
        lines = [
            f"Erases {counted(len(new), 'example')} for good: {some(keys, len(keys))}."
            if new
            else "They were erased before."
        ]
        if copies := len(set(new) - set(asked)):
            lines.append(f"That includes {copies:,} with the same text as one that was named.")
        versions = (f"version {number} of {source}" for number, source, _ in teachers.itertuples(index=False))
        lines += [f"Teachers that trained on them: {', '.join(versions) or 'none'}.", OUT_OF_REACH]

        def write(connection: Connection, event_id: int) -> None:
            erasures.add(connection, event_id, new)
            withdraw(connection, dataset, event_id, rows)

        return Plan(lines, write if new else None, rows[["key", "round"]].rename(columns={"key": "id"}))

    def finish(self, workspace: Workspace, dataset: Dataset) -> list[str]:
        ledger, store = workspace.ledger, workspace.store
        with ledger.read() as connection:
            every = erasures.known(connection, dataset)["example_id"].unique().tolist()
            contents, quoting = erasures.contents_of(connection, every), erasures.quoted_in(connection, every)
            traces = Traces.of(contents, erasures.other_contents(connection, dataset, every), dataset.task)
        reports = [run for run in map(workspace.run, quoting) if store.exists(report_name(run))]
        archives = [(self.inbox, f"_{outcome}/{dataset.name}") for outcome in ("accepted", "refused")]
        archives.append((Inbox(str(home.home())), f"refused/{dataset.name}"))
        scrubbed = scrub_store(store, dataset, traces, [report_name(run) for run in reports])
        encoding = settings_for(workspace, dataset.name).intake.encoding
        kept = [line for place, folder in archives for line in scrub_archive(place, folder, traces, encoding)]
        move_latest(ledger, store, dataset)
        with ledger.write() as connection:
            erasures.overwrite(connection, dataset, every, traces.without)
        for run_id in blank_reports(store, dataset):
            try:
                write_report(workspace.run(run_id))
            except Exception as error:
                log.warning(
                    "The report of run %d is blank, and could not be drawn again (%r).", run_id, error
                )
        lines = [f"Removed it from {counted(scrubbed, 'stored file')}.", *kept]
        if traces.shared:
            lines.append(
                f"{counted(traces.shared, 'other example')} share one of the texts of a pair, and keep it."
            )
        if not erasures.compact(ledger):
            lines.append(
                "A reader kept SQLite's log from being emptied. Erase the same ids again once it has gone."
            )
        return lines
