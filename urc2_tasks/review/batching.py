"""Requests that would wait behind each other share one transaction. None waits for company."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger.db.database import OperationalError

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[Sequence[Any]], Sequence[Any]]
Waiting = list[tuple[Any, Future[Any]]]


class ConflictError(Exception):
    """These items cannot be done together."""


class Batches:
    def __init__(self, threads: Executor) -> None:
        self._threads, self._lock = threads, threading.Lock()
        self._waiting: dict[tuple[Job, Hashable], Waiting] = {}

    def submit(
        self, job: Callable[[Sequence[Item]], Sequence[Result]], key: Hashable, item: Item
    ) -> Future[Result]:
        """The job gets all items of this key that arrived since it last began, and gives a result for each.

        If it raises, it must have changed nothing: each item is then tried alone, and meets its own fate.
        """
        future: Future[Result] = Future()
        with self._lock:
            if (job, key) not in self._waiting:
                self._threads.submit(self._take_turn, job, key)
            self._waiting.setdefault((job, key), []).append((item, future))
        return future

    def _take_turn(self, job: Job, key: Hashable) -> None:
        with self._lock:
            batch, self._waiting[job, key] = self._waiting[job, key], []
        if wanted := [(item, future) for item, future in batch if future.set_running_or_notify_cancel()]:
            _settle(job, wanted)
        with self._lock:
            if self._waiting[job, key]:
                self._threads.submit(self._take_turn, job, key)
            else:
                del self._waiting[job, key]


def _settle(job: Job, batch: Waiting) -> None:
    try:
        results = list(zip(batch, job([item for item, _ in batch]), strict=True))
    except Exception as error:
        is_outage = isinstance(error, OperationalError) or type(error) is Urc2Error
        for item, future in batch:
            if is_outage or len(batch) == 1:
                future.set_exception(error)
            else:
                _settle(job, [(item, future)])
    else:
        for (_, future), result in results:
            future.set_result(result)
