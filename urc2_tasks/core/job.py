"""A unit of a pure stage: it reads and writes artifacts, and knows no ledger."""

import logging
import os
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar

import pandas as pd
from huggingface_hub.utils.tqdm import disable_progress_bars
from pydantic import BaseModel, ConfigDict

from urc2_tasks.artifacts import Facts, Store
from urc2_tasks.errors import InputError
from urc2_tasks.task import Progress, Task

log = logging.getLogger(__name__)

Track = Callable[[str], Progress]
"""Starts reporting on a named piece of work."""
MODELS_EXTRA = {"accelerate", "bitsandbytes", "sentence_transformers", "sklearn", "torch", "transformers"}
NO_MODELS = "Running models needs the `models` extra (pip install '.[models]'), or a container runner."
QUIET = {"TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
REPORT_EVERY = 15
"""Seconds between progress lines in a log."""


class Job(BaseModel):
    model_config = ConfigDict(frozen=True)

    title: str
    output: str
    """The key of the artifact whose manifest marks the job as done."""
    task: Task
    is_short: ClassVar[bool] = False
    """Starting a process for it would take longer than it does."""

    @property
    def needs_models(self) -> bool:
        return True

    @property
    def model_key(self) -> str:
        """Neighbouring jobs with the same key use one model, which a process may keep loaded between them."""
        return self.output

    def execute(self, store: Store, track: Track) -> None:
        store.make(self.output, partial(self.fill, store, track))

    @abstractmethod
    def fill(self, store: Store, track: Track, folder: Path) -> Facts | None: ...

    def texts(self, rows: pd.DataFrame) -> list[list[str]]:
        return [rows[name].tolist() for name in self.task.text_columns]


def quieten() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:  # Read at import, so too late to set.
        disable_progress_bars()


def log_progress(title: str) -> Progress:
    last = -float("inf")

    def report(done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last >= REPORT_EVERY:
            last = time.monotonic()
            log.info("%s: %d of %d", title, done, total)

    return report


@contextmanager
def naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name in MODELS_EXTRA:
            raise InputError(NO_MODELS) from error
        raise
