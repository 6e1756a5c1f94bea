"""The human lane: asking for votes, and waiting for them."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.formats.votes import read_votes
from urc2_tasks.ledger import examples, findings, queue, results, runs, votes
from urc2_tasks.ledger.database import Ledger
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.stages.asking import plan_wave
from urc2_tasks.stages.docket import Docket
from urc2_tasks.stages.hearing import Hearing, next_votes
from urc2_tasks.stages.score import Scoring, judging_scores
from urc2_tasks.stages.workspace import Run

log = logging.getLogger(__name__)


def begin(run: Run, replay: str | Path | None) -> bool:
    """Ask for the next wave of votes once the last is in, and say whether the run must wait for people."""
    docket = Docket(run)
    verdicts = docket.verdicts
    with run.writing() as connection:
        results.add_llm_calls(connection, run.dataset, run.id, verdicts)
    return hold(run, replay, lambda anyone: _ask(docket, anyone=anyone))


def hold(run: Run, replay: str | Path | None, ask: Callable[[bool], bool]) -> bool:
    """Either kind of run's review. `ask` opens any next wave, and is told whether votes are replayed."""
    recorded = (
        recorded_votes(run.store, run.dataset, replay, run.settings.intake.encoding) if replay else None
    )
    while True:
        with run.ledger.read() as connection:
            record, wanted = runs.get(connection, run.id), queue.open_count(connection, run.id)
        if record.vote_cutoff is not None:
            return False
        if not wanted:
            if record.is_overdue or not ask(recorded is not None):
                return False
        elif recorded is None:
            return _wait(run, wanted)
        else:
            _replay(run, recorded)


def is_over(ledger: Ledger, run_id: int) -> bool:
    """Whether the wait for the present wave is."""
    with ledger.read() as connection:
        run = runs.get(connection, run_id)
        return run.state != "waiting" or run.is_overdue or not queue.open_count(connection, run_id)


def recorded_votes(store: Store, dataset: Dataset, name: str | Path, encoding: str = "utf-8") -> pd.DataFrame:
    with store.fetched(name) as path:
        return read_votes(path, dataset.task, encoding=encoding)


def _ask(docket: Docket, *, anyone: bool) -> bool:
    """False when there is nothing more to ask."""
    run, hearing = docket.run, Hearing.of(docket.run)
    if (hearing.unanswered["run_id"] == run.id).any():  # Another command has just asked.
        return True
    asking, number = plan_wave(docket, hearing, anyone=anyone), hearing.waves + 1
    beliefs = asking.requests["belief"].map(lambda belief: list(map(float, belief)))
    wanted = asking.requests.assign(belief=beliefs, teachers=_teachers(docket, asking.requests))
    with run.writing() as connection:
        if (
            runs.get(connection, run.id).vote_cutoff is not None
            or queue.last_wave(connection, run.id)[0] >= number
        ):
            return True
        findings.add_audited(connection, run.dataset, run.id, asking.audited)
        queue.ask(connection, run.dataset, run.id, number, wanted)
    if len(beliefs):
        log.info("Wave %d of the review asks about %d examples.", number, len(beliefs))
    return len(beliefs) > 0


def _teachers(docket: Docket, requests: pd.DataFrame) -> list[Any]:
    """Each teacher's probabilities go with the request, so that the desk needs no artifact store."""
    if requests.empty:
        return []
    run, rows = docket.run, docket.routed.set_index("example_id").loc[requests["example_id"]]
    names, scores = run.frozen("scores-before", Scoring).teachers, judging_scores(run, rows.reset_index())[0]
    return [dict(zip(names, its.round(4).tolist(), strict=True)) for its in scores.swapaxes(0, 1)]


def _wait(run: Run, wanted: int) -> bool:
    """One deadline holds for all the waves."""
    with run.writing() as connection:
        record, hours = runs.get(connection, run.id), run.settings.review.timeout_hours
        if record.vote_cutoff is not None:
            return False
        deadline = record.review_deadline or datetime.now(UTC) + timedelta(hours=hours)
        runs.update(connection, run.id, state="waiting", review_deadline=deadline)
    log.info("Run %d waits for %d votes, until %s.", run.id, wanted, f"{deadline:%Y-%m-%d %H:%M} UTC")
    return datetime.now(UTC) < deadline


def _replay(run: Run, recorded: pd.DataFrame) -> None:
    """Answer each open request with its example's next recorded vote, or close it when none is left."""
    with run.writing() as connection:
        queue.lock_queue(connection, run.dataset)
        asked = examples.by_key(
            connection, run.dataset, queue.waiting(connection, run.dataset)["id"].tolist()
        )
        heard = votes.voters_heard(connection, asked["example_id"].tolist())
        cast = next_votes(_with_ids(recorded, asked), heard)
        votes.record(connection, run.dataset, cast, "replay")
        lasting = queue.lasting(connection, run.dataset)["example_id"]
        queue.close(connection, asked.loc[~asked["example_id"].isin(lasting), "example_id"].tolist())
    log.info("Replayed %d recorded votes; %d examples had none left.", len(cast), len(asked) - len(cast))


def _with_ids(cast: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    return cast.merge(known[["key", "example_id", "revision_id"]], on="key").sort_values("line")
