"""Keeping the ledger's record of an action while it is carried out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from urc2_tasks.errors import InputError, RunEndedError, cause_of
from urc2_tasks.ledger import actions
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.runner.run_lock import is_gone

CUT_OFF = "It was stopped before it had finished."
ELSEWHERE = timedelta(days=7)
"""For how long a process of another machine is taken to live."""


@dataclass(frozen=True)
class Record:
    ledger: Ledger
    token: str

    def waits(self) -> None:
        self._move("waiting")

    def done(self, lines: Iterable[str]) -> None:
        self._move("done", "\n".join(lines))

    def started(self, run_id: int) -> None:
        with self.ledger.write() as connection:
            actions.started(connection, self.token, run_id)

    def failed(self, error: BaseException, is_final: bool) -> None:
        """Once a run has started, it has the record of any failure."""
        self._move("failed" if is_final else "running", cause_of(error), only=actions.OPEN)

    def _move(self, state: actions.State, result: str = "", only: tuple[actions.State, ...] = ()) -> None:
        with self.ledger.write() as connection:
            actions.move(connection, self.token, state, result, only=only)


@contextmanager
def recorded(
    ledger: Ledger, token: str, dataset: str, kind: str, actor: str, *, retries: bool = False
) -> Iterator[Record]:
    """Around each attempt. An action that was cancelled while it waited gets none."""
    with ledger.write() as connection:
        actions.add(connection, token, dataset, kind, actor)
        if not actions.move(connection, token, "running", ""):
            raise InputError("A lead cancelled this while it waited, so nothing was done.")
    record = Record(ledger, token)
    try:
        yield record
    except Exception as error:
        record.failed(error, not retries or isinstance(error, InputError | RunEndedError))
        raise


def end(ledger: Ledger, token: str) -> None:
    """For one that nothing carries out any more."""
    with ledger.write() as connection:
        if found := actions.find(connection, token):
            actions.move(connection, token, "failed", found.result or CUT_OFF, only=actions.OPEN)


def sweep(ledger: Ledger, dag_run_ended: Callable[[str], bool] | None = None) -> None:
    """Only Airflow can judge those that it carries out."""
    with ledger.read() as connection:
        unfinished = actions.unfinished(connection)
    for one in unfinished:
        if one.process:
            if is_gone(one.process, one.created_at + ELSEWHERE):
                end(ledger, one.token)
        elif dag_run_ended and dag_run_ended(one.token):
            end(ledger, one.token)
