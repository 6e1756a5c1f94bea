"""The human lane: asking for votes, and waiting for them."""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import RunEndedError
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.review_sheet import VoteFile, read_vote_file
from urc2_tasks.ledger import examples, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection, Ledger
from urc2_tasks.ledger.review import queue, votes
from urc2_tasks.memory import give_back
from urc2_tasks.report.words import counted
from urc2_tasks.stages.checks import with_checks
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState, next_votes

log = logging.getLogger(__name__)


class Planner(ABC):
    """A run's review, wave by wave. Each pipeline says what to ask."""

    run: Run
    checks_reviewers: ClassVar[bool] = False

    @property
    @abstractmethod
    def rows(self) -> pd.DataFrame:
        """The examples that it may ask about."""

    @abstractmethod
    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        """Empty when the review is over. `anyone` says that there are voters besides those heard so far."""

    @abstractmethod
    def ask(self, connection: Connection, number: int, wave: ReviewBatch) -> None:
        """Put the wave into the ledger."""

    def review(self, replay: str | Path | None) -> bool:
        """Whether the run must wait for people."""
        run, recorded = self.run, self._recorded(replay)
        run.store.get(run.key("sources"))  # A wrong artifact root should show before people have voted.
        while True:
            with run.ledger.read() as connection:
                record, wanted = runs.get(connection, run.id), queue.open_count(connection, run.id)
            if record.vote_cutoff is not None:
                return False
            if not wanted:
                if record.is_overdue or not self._open_wave(recorded):
                    return False
            elif recorded is None:
                return _wait(run, wanted)
            else:
                _replay(run, recorded)

    def play_out(self, review: ReviewState, replay: str | Path) -> ReviewState:
        """For a dry run: recorded votes answer every wave, in memory."""
        ids = self.rows[["id", "example_id"]].rename(columns={"id": "key"})
        recorded = ids.merge(self._recorded(replay), on="key").sort_values("line")
        while len((wave := self._whole_wave(review, recorded)).requests):
            review = review.after(wave, recorded)
        return review

    def widen_for_file(self) -> None:
        """A first wave that leaves as a file grows to its share of `review.file_waves`."""
        review = ReviewState.of(self.run)
        asked = review.requests
        if review.waves != 1 or (review.answers(asked["example_id"]) >= asked["votes_wanted"]).any():
            return
        wave = self._whole_wave(replace(review.before_asking(), by_file=True), None)
        has_room = wave.requests["reason"].isin(queue.CHECKS).value_counts()
        has_room = has_room.sub(asked["reason"].isin(queue.CHECKS).value_counts(), fill_value=0)
        more = wave.requests[~wave.requests["example_id"].isin(asked["example_id"])]
        is_check = more["reason"].isin(queue.CHECKS)
        if len(more := more[more.groupby(is_check).cumcount() < is_check.map(has_room)]):
            audited = wave.audited[~wave.audited["kind"].isin(review.audited["kind"])]
            self._put(1, ReviewBatch.of(more, audited), review)

    def _recorded(self, replay: str | Path | None) -> Any:
        if not replay:
            return None
        file = recorded_votes(self.run.store, self.run.dataset, replay, self.run.settings.intake.encoding)
        log.info("%s", " ".join(file.table.notes))
        return file.votes_for(self.run.use_sets(file.task.sets))

    def _whole_wave(self, review: ReviewState, recorded: pd.DataFrame | None) -> ReviewBatch:
        plan = partial(self.next_wave, anyone=recorded is not None)
        if not self.checks_reviewers:
            return plan(review)
        rows = self.rows[self.rows["trusted"]]
        rows = rows if recorded is None else rows[rows["id"].isin(recorded["key"])]
        return with_checks(self.run, rows, review, plan, anyone=recorded is not None)

    def _open_wave(self, recorded: pd.DataFrame | None) -> bool:
        """False when there is nothing more to ask."""
        review = ReviewState.of(self.run)
        waiting = review.unanswered[~review.unanswered["reason"].isin(queue.CHECKS)]
        if (waiting["run_id"] == self.run.id).any():  # Another command has just asked.
            return True
        give_back(len(self.rows))
        wave = self._whole_wave(review, recorded)
        return not self._put(review.waves + 1, wave, review) or len(wave.requests) > 0

    def _put(self, number: int, wave: ReviewBatch, seen: ReviewState) -> bool:
        """False if another command has asked, or ended the review, since it was `seen`."""
        run = self.run
        requests = wave.requests.astype({"example_id": int}).merge(self.rows[["example_id", "revision_id"]])
        requests["belief"] = requests["belief"].map(lambda belief: list(map(float, belief)))
        with run.writing() as connection:
            is_over = runs.get(connection, run.id).vote_cutoff is not None
            if is_over or len(queue.asked_in_chain(connection, seen.chain_id)) != len(seen.asked):
                return False
            self.ask(connection, number, replace(wave, requests=requests))
        if len(requests):
            more = " more" * (number == seen.waves)
            log.info(
                "Wave %d of the review has %s.",
                number,
                counted(len(requests), f"{more} example".strip()),
            )
        return True


def is_over(ledger: Ledger, run_id: int) -> bool:
    """Whether the wait for the present wave is."""
    with ledger.read() as connection:
        run = runs.get(connection, run_id)
        return run.state != "waiting" or run.is_overdue or not queue.open_count(connection, run_id)


def recorded_votes(store: Store, dataset: Dataset, name: str | Path, encoding: str = "utf-8") -> VoteFile:
    with store.fetched(name) as path:
        return read_vote_file(path, dataset.task, options=ReadOptions(encoding=encoding))


def _wait(run: Run, wanted: int) -> bool:
    """One deadline holds for all the waves."""
    with run.writing() as connection:
        record, hours = runs.get(connection, run.id), run.settings.review.timeout_hours
        if record.vote_cutoff is not None:
            return False
        deadline = record.review_deadline or datetime.now(UTC) + timedelta(hours=hours)
        runs.update(connection, run.id, state="waiting", review_deadline=deadline)
    log.info(
        "Run %d waits for %s, until %s.", run.id, counted(wanted, "vote"), f"{deadline:%Y-%m-%d %H:%M} UTC"
    )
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
        standing = queue.standing_requests(connection, run.dataset)["example_id"]
        queue.close(connection, asked.loc[~asked["example_id"].isin(standing), "example_id"].tolist())
    log.info("Recorded votes answered %d of %s.", len(cast), counted(len(asked), "request"))


def _with_ids(cast: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    return cast.merge(known[["key", "example_id", "revision_id"]], on="key").sort_values("line")


def end_review(run: Run) -> None:
    with run.writing() as connection:
        record = runs.get(connection, run.id)
        if record.vote_cutoff is not None:
            return
        missing = queue.open_count(connection, run.id)
        # A vote that is undone at the last moment leaves a request open too.
        timed_out = missing and record.is_overdue and not record.review_closed_by
        gives_up = timed_out and run.settings.review.on_timeout == "fail"
        if gives_up:
            runs.end(connection, run.id, "failed", f"the review timed out with {missing} votes missing")
        else:
            votes.cut_off(connection, run.dataset, run.id)
    if gives_up:
        raise RunEndedError(f"The review timed out with {missing} votes missing. The votes so far are kept.")
    if missing:
        how = f"was closed by {record.review_closed_by}" if record.review_closed_by else "timed out"
        log.warning("The review %s. Its %d open requests carry over to the next run.", how, missing)
