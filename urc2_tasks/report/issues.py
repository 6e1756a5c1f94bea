"""An audit's findings as people read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from urc2_tasks.report.words import Table, spaced
from urc2_tasks.task import Task

ISSUES = {
    "label": (
        "Doubtful labels",
        "The models doubt the label. The first are the likeliest to be wrong.",
    ),
    "leak": (
        "Leaks",
        "The text is also in dev or test, or nearly, which flatters a model that trains on it.",
    ),
    "junk": ("Junk", "It is empty, garbled, boilerplate or in another language. Consider dropping it."),
    "outlier": ("Outliers", "It is unlike the other texts, and may fit no class. Consider dropping it."),
    "duplicate": ("Duplicates", "The same text comes more than once. Every copy is listed."),
    "near_duplicate": ("Near duplicates", "A few edits turn it into another text."),
    "personal_data": ("Personal data", "It seems to hold an address or a number that identifies someone."),
    "truncated": ("Truncated", "Its end is missing, or it is too long for a model to read whole."),
}
"""In the order in which they are shown. Any other follows."""
STRAYS = ("junk", "outlier")
"""These may fit no class, so none is suggested for them."""
OTHER_LABEL = "with another label"


def title(issue: str) -> str:
    return ISSUES[issue][0] if issue in ISSUES else spaced(issue).capitalize()


def advice(issue: str) -> str:
    return ISSUES[issue][1] if issue in ISSUES else ""


@dataclass(frozen=True)
class AuditReport:
    name: str
    examples: int
    task: Task
    findings: pd.DataFrame
    confusions: Table
    slices: Table
    notes: list[str]

    @cached_property
    def counts(self) -> dict[str, int]:
        return {str(issue): size for issue, size in self.findings["issue"].value_counts(sort=False).items()}

    def first(self, issue: str, count: int) -> Iterator[dict[str, Any]]:
        """Each with the texts of its related example, if that has a finding too."""
        rows = self.findings[self.findings["issue"] == issue].head(count).fillna("")
        related = self.findings[self.findings["id"].isin(rows["related_id"])].drop_duplicates("id")
        theirs = dict(zip(related["id"], related[list(self.task.fields)].to_numpy().tolist(), strict=True))
        for row in rows.to_dict("records"):
            texts = [row[name] for name in self.task.fields]
            others = theirs.get(row["related_id"], texts)
            yield {str(key): value for key, value in row.items()} | {
                "texts": texts,
                "related_texts": others * (others != texts),
            }
