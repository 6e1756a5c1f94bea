"""The votes that came with a multi-label round. In other tasks they join the given label."""

from typing import Self

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import schedule
from urc2_tasks.ledger.examples import delivered_votes
from urc2_tasks.methods.arrays import Floats, sums_by
from urc2_tasks.stages.curate.sources import Source


def delivered(run: Run) -> pd.DataFrame:
    """As they were at the run's start, so that a repair finds the same."""
    with run.ledger.read() as connection:
        began = schedule.start_of(connection, run.id)
        return delivered_votes(connection, run.dataset, began.event_id if began else None)


class DeliveredVotes(Source):
    name = "delivered votes"

    @classmethod
    def of(cls, run: Run, verdicts: pd.DataFrame) -> list[Self]:
        return [cls(run)] if run.dataset.task.is_multi_label and len(delivered(run)) else []

    def probabilities(self, rows: pd.DataFrame) -> Floats:
        votes = delivered(self.run).merge(rows[["example_id"]].assign(row=np.arange(len(rows))))
        places, counts = votes["row"].to_numpy(), votes["votes"].to_numpy(float)
        marked = sums_by(places, self.run.use_sets().indicators(votes["label"]) * counts[:, None], len(rows))
        totals = np.bincount(places, counts, len(rows))[:, None]
        return np.where(totals > 0, marked / np.maximum(totals, 1), np.nan)
