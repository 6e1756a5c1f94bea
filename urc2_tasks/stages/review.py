"""The human lane: waiting for votes, and carrying them in and out as files."""

import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.votes import read_votes, write_review_sheet
from urc2_tasks.ledger import examples, queue, results, runs, votes
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.stages.adjudicate import load_verdicts
from urc2_tasks.stages.route import load_routed
from urc2_tasks.stages.workspace import Run, Workspace
from urc2_tasks.task import fold

log = logging.getLogger(__name__)


def begin(run: Run, replay: str | Path | None) -> None:
    """Record the LLM's answers, replay any recorded votes, and start the clock if requests remain open."""
    verdicts = load_verdicts(run, load_routed(run))
    with run.writing() as connection:
        results.add_llm_calls(connection, run.dataset, run.id, verdicts)
    if replay and run.record.vote_cutoff is None:
        _replay(run, replay)
    with run.writing() as connection:
        record, wanted = runs.get(connection, run.id), queue.open_count(connection, run.id)
        if not wanted or record.vote_cutoff is not None:
            return
        hours = run.settings.review.timeout_hours
        deadline = record.review_deadline or datetime.now(UTC) + timedelta(hours=hours)
        runs.update(connection, run.id, state="waiting", review_deadline=deadline)
    log.info("Run %d waits for %d votes, until %s.", run.id, wanted, f"{deadline:%Y-%m-%d %H:%M} UTC")


def is_over(ledger: Ledger, run_id: int) -> bool:
    with ledger.read() as connection:
        run = runs.get(connection, run_id)
        overdue = run.review_deadline is not None and datetime.now(UTC) >= run.review_deadline
        return run.state != "waiting" or overdue or not queue.open_count(connection, run_id)


def export_queue(workspace: Workspace, name: str, path: Path, voter: str | None, limit: int | None) -> int:
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        rows = queue.waiting(connection, name, limit)
    task = dataset.task
    sheet = rows[["id", *task.text_columns]].rename(columns=task.field_names)
    write_review_sheet(path, sheet, task, voter)
    return len(rows)


def import_votes(
    workspace: Workspace, name: str, path: Path, voter: str | None
) -> tuple[votes.Recorded, int]:
    """What was recorded, and how many examples still wait. One unknown id refuses the whole file."""
    dataset = workspace.dataset(name)
    cast = read_votes(path, dataset.task, voter)
    with workspace.ledger.write() as connection:
        known = examples.by_key(connection, dataset, cast["key"].unique().tolist())
        unknown = cast[~cast["key"].isin(known["key"])]
        if len(unknown):
            pairs = zip(unknown["line"], unknown["key"], strict=True)
            lines = (f"{path}, line {line}: {name} has no example {key!r}" for line, key in pairs)
            raise InputError(some(lines, len(unknown), "\n") + "\nNo vote was recorded.")
        recorded = votes.record(connection, dataset, _with_ids(cast, known), "import")
        return recorded, int((queue.entries(connection, dataset)["state"] == "open").sum())


def recorded_votes(store: Store, dataset: Dataset, name: str | Path) -> pd.DataFrame:
    with store.fetched(name) as path:
        return read_votes(path, dataset.task)


def _replay(run: Run, name: str | Path) -> None:
    """Answer each open request with its example's next recorded vote, or close it when none is left."""
    recorded = recorded_votes(run.store, run.dataset, name)
    with run.writing() as connection:
        queue.lock_queue(connection, run.dataset)
        asked = examples.by_key(
            connection, run.dataset, queue.waiting(connection, run.dataset.name)["id"].tolist()
        )
        heard = votes.voters_heard(connection, asked["example_id"].tolist())
        cast = _with_ids(recorded, asked)
        fresh = [pair not in heard for pair in zip(cast["example_id"], map(fold, cast["voter"]), strict=True)]
        cast = cast.loc[fresh].drop_duplicates("example_id")
        votes.record(connection, run.dataset, cast, "replay")
        queue.close(connection, asked["example_id"].tolist())
    if len(asked):
        log.info("Replayed %d recorded votes; %d examples had none left.", len(cast), len(asked) - len(cast))


def _with_ids(cast: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    return cast.merge(known[["key", "example_id", "revision_id"]], on="key").sort_values("line")
