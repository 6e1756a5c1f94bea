"""The ledger and the artifact store, and one run's view of them."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self, TypeVar

from pydantic import BaseModel

from urc2_tasks import home
from urc2_tasks.artifacts import Store
from urc2_tasks.config import Settings
from urc2_tasks.errors import RunEndedError
from urc2_tasks.ledger import datasets, runs
from urc2_tasks.ledger.database import Connection, Ledger
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.migrate import open_ledger

log = logging.getLogger(__name__)

Plan = TypeVar("Plan", bound=BaseModel)


@dataclass(frozen=True)
class Workspace:
    ledger: Ledger
    store: Store

    @classmethod
    def open(cls) -> Self:
        return cls(open_ledger(home.database_url()), Store(home.artifact_root()))

    def dataset(self, name: str) -> Dataset:
        with self.ledger.read() as connection:
            return datasets.get(connection, name)

    def run(self, run_id: int) -> "Run":
        with self.ledger.read() as connection:
            record = runs.get(connection, run_id)
            return Run(self.ledger, self.store, datasets.get(connection, record.dataset), record)


@dataclass(frozen=True)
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

    def writing(self) -> AbstractContextManager[Connection]:
        return runs.writing(self.ledger, self.id)

    def require_active(self) -> None:
        runs.require_active(self.record)

    def check_in(self) -> None:
        """A heartbeat, which raises if the run has ended. Work goes on while the ledger is unreachable."""
        try:
            with self.writing() as connection:
                runs.update(connection, self.id)
        except RunEndedError:
            raise
        except Exception as error:
            log.warning("Could not reach the ledger; the work goes on. %s", error)

    def freeze(self, name: str, make: Callable[[], Plan], kind: type[Plan]) -> Plan:
        """What `make` gave the first time that it was asked for, whichever attempt that was."""
        self.store.make(self.key(name), lambda _folder: make().model_dump(mode="json"))
        return self.frozen(name, kind)

    def frozen(self, name: str, kind: type[Plan]) -> Plan:
        return kind.model_validate(self.store.get(self.key(name)).facts)
