"""Reviewers' answers, counted by example."""

import numpy as np
import pandas as pd

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.task import DROP, SKIP, Task

ANY_LABEL = -2


class VoteCounts:
    """One row for each example with an answer, by its id. A lead's ruling takes the place of its votes."""

    def __init__(self, votes: pd.DataFrame, classes: int, rulings: pd.DataFrame | None = None) -> None:
        ruled = votes[:0] if rulings is None else rulings
        cast = pd.concat([votes[~votes["example_id"].isin(ruled["example_id"])], ruled])
        self._cast = cast = cast[cast["answer"] != SKIP]
        self._rows, self.example_ids = pd.factorize(cast["example_id"], sort=True)
        self.ruled = self.example_ids.isin(ruled["example_id"])
        self.keep_hard, self.drop = classes, classes + 1
        """The columns of the `tally` that follow the classes'."""
        self._columns = np.where(cast["label"] >= 0, cast["label"], classes + (cast["answer"] == DROP))
        self.tally = np.zeros((len(self.example_ids), classes + 2), dtype=np.int64)
        np.add.at(self.tally, (self._rows, self._columns.astype(int)), 1)
        self.by_class = self.tally[:, :classes]

    @property
    def shares(self) -> Floats:
        return np.asarray(self.by_class / np.maximum(self.by_class.sum(axis=1, keepdims=True), 1))

    def marks(self, task: Task) -> Floats:
        """How many answers on each example have each class."""
        members = task.indicators(np.arange(self.keep_hard)) if task.sets else None
        return np.asarray(self.by_class if members is None else self.by_class @ members, np.float64)

    def credit(self, followed: Ints) -> pd.DataFrame:
        """`decided_by` and `decider` for each row: the voters whose answer is in the column `followed`.

        To keep an example as hard follows those who would drop it too. With no such voter both are NaN.
        """
        wanted = followed[self._rows]
        backing = (self._columns == wanted) | ((wanted == self.keep_hard) & (self._columns == self.drop))
        backing |= (wanted == ANY_LABEL) & (self._columns < self.keep_hard)
        theirs = self._cast[backing].groupby(self._rows[backing])
        found = {
            "decided_by": theirs["source"].agg(lambda its: "replay" if set(its) == {"replay"} else "human"),
            "decider": theirs["voter"].agg(lambda names: ", ".join(sorted(names))),
        }
        return pd.DataFrame(found, dtype=object).reindex(range(len(followed)))
