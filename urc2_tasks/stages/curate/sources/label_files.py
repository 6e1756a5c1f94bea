"""Another labeller's files as evidence: each [[sources]] entry with `labels`."""

import logging
from typing import Self

import numpy as np
import pandas as pd

from urc2_tasks.core.text_hashes import places
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.classes import with_labels
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.stages.curate.sources import Source
from urc2_tasks.teachers.resolve import ResolvedModels

log = logging.getLogger(__name__)


class LabelFiles(Source):
    def __init__(self, run: Run, name: str, key: str) -> None:
        super().__init__(run)
        self.name, self._answers = name, run.store.table(key)

    @classmethod
    def of(cls, run: Run, verdicts: pd.DataFrame) -> list[Self]:
        return [cls(run, name, key) for name, key in run.frozen("sources", ResolvedModels).labels.items()]

    def probabilities(self, rows: pd.DataFrame) -> Floats:
        task, at = self.run.dataset.task, places(rows["id"], self._answers["id"])
        labels, confidence = self._answers["label"], self._answers["confidence"].to_numpy()[at, None]
        if task.is_multi_label:  # These are names, and the confidence is in each cell.
            task = with_labels(task, labels)
            labels = labels.map({name: position for position, name in enumerate(task.labels)})
        others = (1 - confidence) / (1 if task.is_multi_label else len(task.classes) - 1)
        found = np.where(task.indicators(labels.to_numpy()[at]), confidence, others)
        return np.where(at[:, None] >= 0, found, np.nan)


def check_ids(run: Run) -> None:
    """Before any model works, say how much of each source's files is about this dataset."""
    for name, key in run.frozen("sources", ResolvedModels).labels.items():
        known, ids = (run.store.table(one, columns=["id"])["id"] for one in (run.key("snapshot"), key))
        strays = ids[places(ids, known) < 0]
        if len(strays) == len(ids):
            raise InputError(
                f"The source {name} has a label for no example. Its files have ids such as {ids.iloc[0]!r}, "
                f"and must use the dataset's, such as {known.iloc[0]!r}."
            )
        log.info("The source %s labels %d of %d examples.", name, len(ids) - len(strays), len(known))
        if len(strays):
            shown = some(strays, len(strays))
            log.warning("%d of its ids are not in the dataset, and are ignored: %s", len(strays), shown)
