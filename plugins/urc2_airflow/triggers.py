"""What the triggerer watches while a run sleeps."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

if TYPE_CHECKING:
    from urc2_tasks.stages.workspace import Workspace

POLL_EVERY = 3
SWEEP_EVERY = 120
"""Seconds after which a run that waits its turn wakes up to look for an orphan."""

_threads = ThreadPoolExecutor(4, thread_name_prefix="urc2-ledger")
"""Our own, so that a stalled ledger blocks neither the event loop nor other triggers' threads."""


@cache
def _workspace() -> "Workspace":
    from urc2_tasks.stages.workspace import Workspace

    return Workspace.open()


class LedgerTrigger(BaseTrigger):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @abstractmethod
    def is_due(self) -> bool: ...

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            try:
                if await asyncio.get_running_loop().run_in_executor(_threads, self.is_due):
                    break
            except Exception as error:  # A run asleep for days must outlive a database restart.
                self.log.warning("Could not read the ledger, and will try again: %s", error)
            await asyncio.sleep(POLL_EVERY)
        yield TriggerEvent("due")


class ReviewTrigger(LedgerTrigger):
    """Fires when the votes are in, the deadline passes, or the run ends."""

    def __init__(self, ledger_run: int) -> None:
        super().__init__()
        self.ledger_run = ledger_run

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ReviewTrigger", {"ledger_run": self.ledger_run}

    def is_due(self) -> bool:
        from urc2_tasks.stages.review import is_over

        return is_over(_workspace().ledger, self.ledger_run)


class TurnTrigger(LedgerTrigger):
    """Fires when the dataset is free, or when it is time to sweep."""

    def __init__(self, dataset: str) -> None:
        super().__init__()
        self.dataset = dataset
        self._sweep_at = time.monotonic() + SWEEP_EVERY

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.TurnTrigger", {"dataset": self.dataset}

    def is_due(self) -> bool:
        from urc2_tasks.stages.turn import holder

        return holder(_workspace(), self.dataset) is None or time.monotonic() > self._sweep_at
