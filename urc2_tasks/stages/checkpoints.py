"""The state of a training in progress, kept in the artifact store so that a retry resumes from it."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from urc2_tasks.artifacts import Store
from urc2_tasks.errors import DamagedError

log = logging.getLogger(__name__)

FILE = "state.pt"


class Checkpoints:
    def __init__(self, store: Store, prefix: str, minutes: float) -> None:
        self._store, self._prefix, self._seconds = store, prefix, minutes * 60
        self._saved_at = time.monotonic()

    def resume(self, load: Callable[[Path], None]) -> None:
        for key in reversed(self._store.finished_under(self._prefix)):
            try:
                with self._store.folder(key) as folder:
                    load(folder / FILE)
            except DamagedError as error:
                log.warning("%s", error)
            else:
                log.info("Resuming after step %d.", int(key.rpartition("/")[2]))
                return

    def offer(self, step: int, save: Callable[[Path], None]) -> None:
        if time.monotonic() - self._saved_at < self._seconds:
            return
        newest = f"{self._prefix}/{step:09}"
        self._store.make(newest, lambda folder: save(folder / FILE))
        for key in self._store.finished_under(self._prefix):
            if key < newest:
                self._store.remove(key)
        self._saved_at = time.monotonic()

    def clear(self) -> None:
        self._store.remove(self._prefix)
