"""A unit of a pure stage: it reads and writes artifacts, and knows no ledger."""

from abc import abstractmethod
from collections.abc import Callable

import pandas as pd
from pydantic import BaseModel, ConfigDict

from urc2_tasks.artifacts import Store
from urc2_tasks.task import Progress, Task

Track = Callable[[str], Progress]
"""Starts reporting on a named piece of work."""


class Job(BaseModel):
    model_config = ConfigDict(frozen=True)

    title: str
    output: str
    """The key of the artifact whose manifest marks the job as done."""
    task: Task

    @property
    def needs_models(self) -> bool:
        return True

    @abstractmethod
    def execute(self, store: Store, track: Track) -> None: ...

    def texts(self, rows: pd.DataFrame) -> list[list[str]]:
        return [rows[name].tolist() for name in self.task.text_columns]
