"""What the belief weighs beside the teachers, the given label and the votes: one file for each source."""

from abc import ABC, abstractmethod
from typing import Self

import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Floats


class Source(ABC):
    """It counts for nothing until trusted examples or votes have shown its weight."""

    name: str
    """Its weight has this name in `source_reliability`."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @classmethod
    def of(cls, run: Run, verdicts: pd.DataFrame) -> list[Self]:
        """Those of its kind that the run has. `verdicts` are what the LLMs have answered."""
        return [cls(run)]

    @property
    def title(self) -> str:
        """How a decision names it."""
        return self.name

    @abstractmethod
    def probabilities(self, rows: pd.DataFrame) -> Floats:
        """(rows, classes), with NaN where it says nothing. `snapshot.with_texts` adds the rows' texts."""
