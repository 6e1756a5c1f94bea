"""A multi-label task's sets of classes, numbered for the maths."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.task import Members, Task


def class_sizes(task: Task, labels: "pd.Series[int]") -> Ints:
    """How many of these labels have each class."""
    distinct, sizes = np.unique(labels.to_numpy(int), return_counts=True)
    return np.asarray(sizes @ task.indicators(distinct), dtype=np.int64)


@dataclass
class TaskSets:
    """New sets are added to `task` alone."""

    task: Task

    def cells(self, labels: Ints) -> Mask:
        return self.task.indicators(labels) > 0

    def labels(self, cells: Mask) -> Ints:
        wanted = [tuple(np.flatnonzero(row).tolist()) for row in cells]
        self._add(wanted)
        return np.array(list(map(self.task.label_of, wanted)), dtype=np.int64)

    def _add(self, sets: list[Members]) -> None:
        self.task = self.task.with_sets(sets)


class RunSets(TaskSets):
    """New sets enter the ledger, so that every step of the run gives them the same numbers."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.dataset.task)
        self._run = run

    def _add(self, sets: list[Members]) -> None:
        if self.task.with_sets(sets) is not self.task:
            self.task = self._run.use_sets(sets)
