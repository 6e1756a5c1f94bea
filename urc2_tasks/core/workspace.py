"""The ledger and the artifact store, and one run's view of them."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import pandas as pd
from pydantic import BaseModel

from urc2_tasks import home
from urc2_tasks.artifacts import Store
from urc2_tasks.config import Settings
from urc2_tasks.errors import RunEndedError
from urc2_tasks.ledger import datasets, erasures, examples, runs
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection, Ledger
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.task import Members, Task

log = logging.getLogger(__name__)

HEARTBEAT = 5
"""Seconds."""

Plan = TypeVar("Plan", bound=BaseModel)


@dataclass(frozen=True)
class Workspace:
    ledger: Ledger
    store: Store
    in_containers: bool = False

    @property
    def ships_models(self) -> bool:
        """Whether a job may run where this machine's folders cannot be seen."""
        return self.in_containers or not self.store.is_local

    @classmethod
    def open(cls) -> Self:
        return cls(open_ledger(home.database_url()), Store(home.artifact_root()))

    def dataset(self, name: str) -> Dataset:
        with self.ledger.read() as connection:
            return datasets.get(connection, name)

    def run(self, run_id: int) -> "Run":
        with self.ledger.read() as connection:
            record = runs.get(connection, run_id)
            return Run(
                self.ledger, self.store, datasets.get(connection, record.dataset).at_run(run_id), record
            )


@dataclass
class Run:
    ledger: Ledger
    store: Store
    dataset: Dataset
    record: runs.RunRecord

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def folder(self) -> str:
        return f"{self.id}-{self.record.folder}"

    def key(self, name: str) -> str:
        """An artifact that belongs to this run alone."""
        return f"{self.dataset.name}/runs/{self.folder}/{name}"

    def erased(self) -> list[int]:
        """The dataset's erased examples. An erasure does not wait for a run, so its files may have them."""
        with self.ledger.read() as connection:
            return erasures.ids(connection, self.dataset)

    def texts(self, revision_ids: "pd.Series[int]") -> pd.DataFrame:
        """Under the same index. They come from the ledger, so that a run keeps no copy of them."""
        with self.ledger.read() as connection:
            found = examples.texts_of(connection, self.dataset, revision_ids.tolist())
        return found.set_axis(revision_ids.index)

    def use_sets(self, sets: Iterable[Members | None] = ()) -> Task:
        """In a multi-label task, learn of the sets that have come into use since, and add these."""
        if self.dataset.task.is_multi_label:
            with self.ledger.read() as connection:
                self.dataset = datasets.get(connection, self.dataset.name)
            if self.dataset.task.with_sets(wanted := list(sets)) is not self.dataset.task:
                with self.ledger.write() as connection:
                    self.dataset = datasets.with_sets(connection, self.dataset, wanted)
        return self.dataset.task

    def writing(self) -> AbstractContextManager[Connection]:
        return runs.writing(self.ledger, self.id)

    def require_active(self) -> None:
        runs.require_active(self.record)

    def begin_step(self, name: str) -> None:
        with self.writing() as connection:
            runs.update(connection, self.id, step=name)

    def end_dry_run(self) -> None:
        with self.writing() as connection:
            runs.end(connection, self.id, "cancelled", runs.DRY_RUN)

    def check_in(self) -> None:
        """A heartbeat, which raises if the run has ended. Work goes on while the ledger is unreachable."""
        try:
            with self.writing() as connection:
                runs.update(connection, self.id)
        except RunEndedError:
            raise
        except Exception as error:
            log.warning("Could not reach the ledger; the work goes on. %s", error)

    @contextmanager
    def heartbeat(self, on_end: Callable[[RunEndedError], object]) -> Iterator[None]:
        """Check in from a thread, which calls `on_end` if the run is cancelled or fails meanwhile."""
        done = threading.Event()

        def beat() -> None:
            try:
                while not done.wait(HEARTBEAT):
                    self.check_in()
            except RunEndedError as error:
                on_end(error)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def freeze(self, name: str, make: Callable[[], Plan], kind: type[Plan]) -> Plan:
        """What `make` gave the first time that it was asked for, whichever attempt that was."""
        self.store.make(self.key(name), lambda _folder: make().model_dump(mode="json"))
        return self.frozen(name, kind)

    def frozen(self, name: str, kind: type[Plan]) -> Plan:
        return kind.model_validate(self.store.get(self.key(name)).facts)
