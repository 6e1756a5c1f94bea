"""How the teachers do on each class, which accuracy hides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from urc2_tasks.ledger import views
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.report.words import clipped

ANALYSES = ("class_recall", "class_precision", "balanced_accuracy", "over_commonest")
FEWEST, NAMED = 5, 3
"""The examples that it takes to say that a class is missed, and how many such classes are named."""
LITTLE = 0.1
"""Of the way from always naming the commonest class to being always right."""


@dataclass(frozen=True)
class ClassResults:
    """Empty for a run with no dev or test set, and for one that a release without them published."""

    rows: pd.DataFrame

    @classmethod
    def of(cls, analyses: pd.DataFrame) -> Self:
        rows = analyses[analyses["analysis"].isin(ANALYSES)].sort_values("position")
        return cls(rows.astype(dict.fromkeys(["x", "value", "low", "high", "examples"], float)))

    @classmethod
    def read(cls, connection: Connection, run_id: int) -> Self:
        found = (views.view(connection, "run_analyses", run_id=run_id, analysis=name) for name in ANALYSES)
        return cls.of(pd.concat(found))

    @property
    def splits(self) -> list[str]:
        """The last is the one that headlines quote."""
        return sorted(self.rows.loc[self.rows["phase"] == "after", "split"].unique())

    def get(self, analysis: str, split: str, phase: str = "after", subject: str = "ensemble") -> pd.DataFrame:
        wanted = {"analysis": analysis, "split": split, "phase": phase, "subject": subject}
        return self.rows[self.rows[list(wanted)].eq(pd.Series(wanted)).all(axis=1)]

    def worst_first(self, split: str) -> pd.DataFrame:
        """By the upper end of recall, so that one miss in one example does not lead."""
        return self.get("class_recall", split).sort_values("high", kind="stable")

    def lines(self, quoted: Callable[[str], str] = str) -> Iterator[str]:
        for split in self.splits[-1:]:
            recall, balanced = self.worst_first(split), self.get("balanced_accuracy", split)["value"]
            found = recall["x"].sum() / max(recall["examples"].sum(), 1)
            if len(balanced):
                yield (
                    f"On {split}, the released ensemble's accuracy is {found:.1%}, "
                    f"and its balanced accuracy {balanced.item():.1%}."
                )
            else:  # A multi-label task.
                right, named = self.get("class_precision", split)[["x", "examples"]].sum()
                yield (
                    f"On {split}, the released ensemble finds {found:.1%} of the classes that apply, "
                    f"and {right:,.0f} of the {named:,.0f} that it names are right."
                )
            missed: Any = recall[(recall["value"] < 0.5) & (recall["examples"] >= FEWEST)]
            named = [
                f"{quoted(clipped(one.item, 40))} (it finds {one.x:,.0f} of {one.examples:,.0f})"
                for one in missed.head(NAMED).itertuples()
            ]
            if named:
                more = f", and of {len(missed) - NAMED:,} more" * (len(missed) > NAMED)
                yield f"It misses most examples of {', '.join(named)}{more}."

    def warnings(self, quoted: Callable[[str], str] = str) -> Iterator[str]:
        """A dev set of one class can show nothing."""
        leads = self.rows.query(
            "analysis == 'over_commonest' and split == 'dev' and phase == 'after' and x < 1"
        )
        if len(leads) and not ((leads["low"] > 0) & (leads["value"] >= LITTLE * (1 - leads["x"]))).any():
            best: Any = next(leads.nlargest(1, "value").itertuples())
            yield (
                f"No teacher is any good on this data. On the {best.examples:,.0f} examples of dev the best "
                f"is right on {best.x + best.value:.1%}, and always naming {quoted(clipped(best.item, 40))} "
                f"is right on {best.x:.1%}."
            )
