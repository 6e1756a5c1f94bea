"""What the trusted examples in the queue have shown of the reviewers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from urc2_tasks.errors import some
from urc2_tasks.ledger import views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.methods.aggregation.guessing import seem_to_guess
from urc2_tasks.report.words import counted


@dataclass(frozen=True)
class Checks:
    answers: pd.DataFrame
    """Rows of `reviewer_checks`."""
    classes: int

    @classmethod
    def read(cls, connection: Connection, dataset: Dataset, up_to_run: int | None = None) -> Self:
        rows = views.view(connection, "reviewer_checks", dataset=dataset.name)
        rows = rows if up_to_run is None else rows[rows["run_id"] <= up_to_run]
        return cls(rows.astype({"correct": bool, "recheck": bool}), len(dataset.label_ids))

    @cached_property
    def by_reviewer(self) -> pd.DataFrame:
        first = self.answers[~self.answers["recheck"]]
        found = first.groupby("voter").agg(checks=("correct", "size"), right=("correct", "sum"))
        right, checks = (found[name].to_numpy(int) for name in ("right", "checks"))
        return found.assign(guesses=seem_to_guess(right, checks, self.classes))

    @cached_property
    def shared_mistakes(self) -> pd.DataFrame:
        """The examples on which several reviewers all gave one wrong answer."""
        said = self.answers.groupby("id")["answer"]
        alike = (said.transform("nunique") == 1) & (said.transform("size") > 1)
        return self.answers[alike & ~self.answers["correct"]].drop_duplicates("id").sort_values("id")

    def lines(self) -> Iterator[str]:
        right, checks = (int(self.by_reviewer[name].sum()) for name in ("right", "checks"))
        if checks:
            yield f"Your reviewers were right on {right:,} of {checks:,} trusted examples in their queue."
        if len(shared := self.shared_mistakes):
            pairs = shared[["trusted_label", "answer"]].value_counts().reset_index().to_numpy()
            named = (f"{truth} taken for {answer} ({size:,})" for truth, answer, size in pairs)
            yield (
                f"On {counted(len(shared), 'trusted example')}, all who were asked made the same mistake: "
                f"{some(named, len(pairs))}. No vote or certificate shows such errors."
            )

    def warnings(self) -> Iterator[str]:
        for one in self.by_reviewer[self.by_reviewer["guesses"]].itertuples():
            yield (
                f"{one.Index} seems to be guessing: right on {one.right:,} of {one.checks:,} trusted "
                "examples, which is no better than chance."
            )
