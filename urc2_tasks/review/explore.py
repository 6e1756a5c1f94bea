"""What the explorer's pages show."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.ledger import examples, explorer
from urc2_tasks.ledger.explorer import Wanted
from urc2_tasks.ledger.results.issues import last_audit
from urc2_tasks.report import issues
from urc2_tasks.report.words import clipped, spaced
from urc2_tasks.review import search
from urc2_tasks.review.access import Membership
from urc2_tasks.task import Task

PAGE, COUNTED = 50, 200
"""Matches are counted only so far beyond the page."""
LONGEST, MOST_CELLS, MOST_CLASSES = 400, 4, 10


@dataclass(frozen=True)
class Listing:
    wanted: Wanted
    part: int
    rows: list[dict[str, Any]]
    matches: int
    has_more: bool
    rounds: list[str]
    columns: list[str]
    is_unaudited: bool
    by_meaning: bool

    @property
    def has_next(self) -> bool:
        return self.matches > self.part * PAGE

    @property
    def lacks_encoder(self) -> bool:
        return self.wanted.similar and bool(self.wanted.words) and not self.by_meaning

    @property
    def needs_audit(self) -> bool:
        return self.is_unaudited and bool(self.wanted.finding or self.wanted.like or self.lacks_encoder)

    @property
    def issues(self) -> list[tuple[str, str]]:
        return [
            (name, issues.title(name)) for name in dict.fromkeys([*issues.ISSUES, self.wanted.issue]) if name
        ]

    def address(self, part: int) -> str:
        return urlencode(self.wanted.model_dump(exclude_defaults=True) | {"part": part})


def listing(membership: Membership, wanted: Wanted, part: int) -> Listing:
    dataset, skipped = membership.dataset, (part - 1) * PAGE
    ids = (searched := search.find(membership, wanted, COUNTED + 1, skipped)).example_ids
    with membership.ledger.read() as connection:
        rows, found = (
            read(connection, dataset, ids[:PAGE]) for read in (explorer.details, explorer.issues_of)
        )
        rounds = examples.round_names(connection, dataset)
        columns = explorer.column_names(connection, dataset, rounds[-100:])
        is_unaudited = last_audit(connection, dataset) is None
    by_example: dict[int, list[Any]] = {}
    for one in found.to_dict("records"):
        by_example.setdefault(one["example_id"], []).append(one)
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    shown = [_shown(row, by_example.get(row["example_id"], []), dataset.task.text_columns) for row in records]
    count = skipped + min(len(ids), COUNTED) if ids else 0
    return Listing(
        wanted, part, shown, count, len(ids) > COUNTED, rounds, columns, is_unaudited, searched.by_meaning
    )


def _shown(row: Any, found: list[Any], text_columns: list[str]) -> dict[str, Any]:
    label: dict[str, Any] = next((one for one in found if one["issue"] == "label"), {})
    others = [one for one in found if one is not label]
    cells = list(json.loads(row["extra"]).items())[:MOST_CELLS]
    return dict(row) | {
        "texts": [clipped(row[name], LONGEST) for name in text_columns],
        "cells": [(name, clipped(as_text(value) or "", 40)) for name, value in cells],
        "doubt": label.get("score"),
        "suggestion": label.get("suggested_label"),
        "is_stray": any(one["issue"] in issues.STRAYS for one in others),
        "issues": [spaced(one["issue"]) + f": {one['detail']}" * bool(one["detail"]) for one in others],
    }


@dataclass(frozen=True)
class Summary:
    is_audited: bool
    counts: list[tuple[str, str, str, int]]
    labels: list[str]
    suggestions: list[str]
    cells: dict[Any, int]
    by_class: list[tuple[str, int, int]]
    """In a multi-label task, how many suggestions add each class, and how many remove it."""


def summary(membership: Membership) -> Summary:
    with membership.ledger.read() as connection:
        is_audited = last_audit(connection, membership.dataset) is not None
        found = explorer.issue_counts(connection, membership.dataset).astype({"examples": int})
    sizes, doubtful = found.groupby("issue")["examples"].sum(), found[found["issue"] == "label"]
    kinds = [name for name in dict.fromkeys([*issues.ISSUES, *sizes.index]) if name in sizes]

    def with_most(rows: pd.DataFrame, side: str) -> list[str]:
        return sorted(rows.groupby(side)["examples"].sum().nlargest(MOST_CLASSES).index)

    labels, task = with_most(doubtful, "label"), membership.dataset.task
    return Summary(
        is_audited,
        [(name, issues.title(name), issues.advice(name), int(sizes[name])) for name in kinds],
        *(labels, with_most(doubtful[doubtful["label"].isin(labels)], "suggested_label")),
        cells=doubtful.set_index(["label", "suggested_label"])["examples"].to_dict(),
        by_class=_by_class(doubtful, task) if task.is_multi_label else [],
    )


def _by_class(doubtful: pd.DataFrame, task: Task) -> list[tuple[str, int, int]]:
    added, removed = Counter[int](), Counter[int]()
    for *names, size in doubtful[["label", "suggested_label", "examples"]].itertuples(index=False):
        given, suggested = (set(task.members_of(name) or ()) for name in names)
        added.update(dict.fromkeys(suggested - given, size))
        removed.update(dict.fromkeys(given - suggested, size))
    return [(task.classes[one], added[one], removed[one]) for one, _ in (added + removed).most_common()]
