"""What a detector is, and the findings of all of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from urc2_tasks.audit.corpus import Corpus, Doubts
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.registry import discover
from urc2_tasks.report.issues import ISSUES
from urc2_tasks.task import Task


class Detector(ABC):
    issue: ClassVar[str]
    yields_to: ClassVar[tuple[type["Detector"], ...]] = ()
    """The rows that these have found get no finding from it."""

    @abstractmethod
    def find(self, audit: "Audit", free: Mask) -> pd.DataFrame:
        """As `found` makes them. Only the `free` rows count."""


def found(rows: Ints, scores: Floats | float, detail: Any = "", **more: Any) -> pd.DataFrame:
    """A score is from 0 to 1. `more` may give a `related` row and a `suggested` class for each."""
    table = {"row": rows, "score": scores, "detail": detail, "related": -1, "suggested": -1} | more
    return pd.DataFrame(table).astype(
        {"row": int, "score": float, "detail": "str", "related": int, "suggested": int}
    )


def of_texts(corpus: Corpus, scores: Floats, detail: Any = "") -> pd.DataFrame:
    """From a score for each distinct text, which is 0 where there is no finding."""
    rows = np.flatnonzero(scores[corpus.twins] > 0)
    texts = corpus.twins[rows]
    return found(rows, scores[texts], detail if isinstance(detail, str) else detail[texts])


@dataclass
class Audit:
    corpus: Corpus
    without: tuple[str, ...] = ()
    """The issues that are not looked for."""
    doubts: Doubts | None = None
    """Once the labels are judged."""

    @cached_property
    def findings(self) -> pd.DataFrame:
        """At most one for each row and issue, by issue and then the surest first."""
        kinds, made = discover("urc2_tasks.audit.detectors", Detector), dict[type[Detector], pd.DataFrame]()
        order = TopologicalSorter({one: one.yields_to for one in kinds if one.issue not in self.without})
        for kind in order.static_order():
            free = np.ones(len(self.corpus), dtype=bool)
            for other in kind.yields_to:
                free[made[other]["row"]] = False
            rows = kind().find(self, free)
            made[kind] = rows[free[rows["row"]]].assign(issue=kind.issue)
        rows = pd.concat(made.values())
        rows["place"] = pd.Index(ISSUES).get_indexer(pd.Index(rows["issue"])) % (len(ISSUES) + 1)
        # Copies of one text stand together.
        rows["near"] = np.where(rows["related"] < 0, rows["row"], np.minimum(rows["row"], rows["related"]))
        rows = rows.sort_values(["place", "score", "near", "row"], ascending=[True, False, True, True])
        return rows.drop_duplicates(["issue", "row"]).drop(columns=["place", "near"]).reset_index(drop=True)

    @property
    def task(self) -> Task:
        """Once there are findings, it has every label that they suggest."""
        return self.doubts.task if self.doubts else self.corpus.task

    def table(self) -> pd.DataFrame:
        """For people: with ids, the classes' names and the texts."""
        findings, task = self.findings, self.task
        rows = self.corpus.rows.iloc[findings["row"]].reset_index(drop=True)
        classes, ids = pd.array(list(task.labels), dtype="str"), self.corpus.rows["id"].astype("str").array
        table = rows[["id"]].assign(
            issue=findings["issue"],
            score=findings["score"].round(6),
            label=classes.take(rows["label"].to_numpy(), allow_fill=True),
            suggested_label=classes.take(findings["suggested"].to_numpy(), allow_fill=True),
            related_id=ids.take(findings["related"].to_numpy(), allow_fill=True),
        )
        texts = rows[task.text_columns].rename(columns=task.field_names)
        return pd.concat([table, texts, findings[["detail"]]], axis=1)
