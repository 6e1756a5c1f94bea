"""What people should be told. Notices are derived from the ledger, so one that is missed is sent later."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from urc2_tasks.ledger import arrivals, notices, queue, runs
from urc2_tasks.ledger.database import Connection, Ledger

log = logging.getLogger(__name__)

NEWS = timedelta(days=1)
"""Runs and files that ended earlier than this are no longer news."""


@dataclass(frozen=True)
class Notice:
    event: str
    about: int
    """The id of the run, or of the arrival."""
    dataset: str
    subject: str
    message: str


def deliver(ledger: Ledger, send: Callable[[Notice], None]) -> None:
    """Send each notice once. One that cannot be sent is tried again next time, and fails nothing."""
    with ledger.read() as connection:
        due = list(_due(connection, datetime.now(UTC)))
    for notice in due:
        with ledger.write() as connection:
            if not notices.claim(connection, notice.event, notice.about):
                continue
        try:
            send(notice)
        except Exception as error:
            log.warning("Could not send %r: %s", notice.subject, error)
            with ledger.write() as connection:
                notices.give_back(connection, notice.event, notice.about)


def _due(connection: Connection, now: datetime) -> Iterator[Notice]:
    for run in runs.recent(connection, now - NEWS):
        name, review = run.dataset, run.settings.review
        how = f"To review: urc2 review export {name} queue.csv"
        if run.state == "failed":
            yield Notice(
                "run_failed", run.id, name, f"Run {run.id} of {name} failed", f"{run.note}\nNo label changed."
            )
        elif (
            run.state == "waiting"
            and run.review_deadline
            and (wanted := queue.open_count(connection, run.id))
        ):
            message = (
                f"{wanted:,} examples wait for a vote until {run.review_deadline:%Y-%m-%d %H:%M %Z}. {how}"
            )
            yield Notice("review_opened", run.id, name, f"A review of {name} is open", message)
            if now >= run.review_deadline + timedelta(hours=review.overdue_hours - review.timeout_hours):
                yield Notice("review_overdue", run.id, name, f"The review of {name} is overdue", message)
        elif run.unanswered:
            message = (
                f"Run {run.id} went on without {run.unanswered:,} votes. They count in the next run. {how}"
            )
            yield Notice("review_timed_out", run.id, name, f"The review of {name} timed out", message)
    for arrival in arrivals.refused_since(connection, now - NEWS):
        subject = "The inbox refused a file"
        yield Notice("file_refused", arrival.id, arrival.dataset, subject, f"{arrival.file}\n{arrival.note}")
