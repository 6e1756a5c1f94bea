"""A round's rows in the product's own columns, before they are validated."""

import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import repeat, zip_longest

import pandas as pd

from urc2_tasks.formats.classes import find_label, is_unlabelled
from urc2_tasks.formats.columns import ColumnMapping
from urc2_tasks.formats.io.cells import as_json, mark_unstorable, quoted
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.labels.cells import SEVERAL_CLASSES
from urc2_tasks.formats.labels.values import names_several
from urc2_tasks.formats.splits import SPLIT_WORDS
from urc2_tasks.formats.vote_counts import count_votes
from urc2_tasks.task import Task, fold, text_columns_among

CONTENT_ID = r"x[0-9a-f]{16}(-\d+)?"
"""The form of an id that is made from its row."""

_SPLITS = {**SPLIT_WORDS, "development": "dev", "trial": "dev"}


def as_examples(
    table: Table, layout: ColumnMapping, task: Task, split: str, order: Sequence[str]
) -> pd.DataFrame:
    """Labels and splits get their proper names; unknown ones stay as typed, for validation to refuse.

    `tally` and `order` are those of `count_votes`, and `cause` is a fault that is known by now.
    """
    columns = {
        "split": _splits(table.texts(layout.split), split),
        **{ours: table.texts(theirs) for ours, theirs in zip_longest(task.stored_columns, layout.texts)},
        "label": _labels(table.labels(layout.label), task),
    }
    keys = table.texts(layout.key)
    has_ids = any(key != "" for key in keys)
    columns["key"] = keys if has_ids else [_content_id(row) for row in zip(*columns.values(), strict=True)]
    columns["extra"] = _extras(table, layout.used)
    tallies, problems = count_votes(table, layout.votes, task, order)
    # The texts stay the table's own objects, as a copy would double what a large round takes.
    kinds = {name: object if name in task.stored_columns else "str" for name in columns}
    typed = {name: pd.Series(columns.pop(name), dtype=kind) for name, kind in kinds.items()}
    rows = pd.DataFrame(typed, copy=False).assign(line=table.lines, has_id=has_ids)
    rows["tally"] = pd.Series(tallies, dtype=object)
    rows["cause"] = list(map(dict(problems).get, table.lines, repeat("")))
    for label in set(rows["label"].dropna()) - set(task.labels):
        if names_several(task, label):
            cause = f"the label {quoted(label)} {SEVERAL_CLASSES}"
            rows.loc[rows["label"] == label, ["label", "cause"]] = "", cause
    return rows


def without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop exact repeats. Rows without ids that differ only in the user's other columns get an id each."""
    rows = rows.reset_index(drop=True)
    content = ["key", "split", *text_columns_among(rows.columns), "label", "extra"]
    repeats = rows[rows["key"].duplicated(keep=False)].duplicated(content)
    rows = rows[~repeats.reindex(rows.index, fill_value=False)].reset_index(drop=True)
    twins = rows.loc[~rows["has_id"] & rows["key"].duplicated(), "key"]
    rows.loc[twins.index, "key"] = twins + "-" + (twins.groupby(twins).cumcount() + 2).astype("str")
    return rows


def _splits(typed: list[str | None], default: str) -> list[str | None]:
    if all(name == "" for name in typed):
        return [default] * len(typed)
    names = {name: _SPLITS.get(fold(name or ""), name or "") for name in set(typed)}
    return [names[name] for name in typed]


def _labels(typed: list[str | None], task: Task) -> list[str | None]:
    @cache
    def proper(label: str) -> str:
        if (position := find_label(task, label)) is not None:
            return task.labels[position]
        return "" if is_unlabelled(task.fields, label) else label

    return [label and proper(label) for label in typed]


def _content_id(content: tuple[str | None, ...]) -> str:
    """Begins with a letter, so that a spreadsheet never takes it for a number."""
    return "x" + hashlib.sha256("\0".join(part or "" for part in content).encode()).hexdigest()[:16]


def _extras(table: Table, used: set[str]) -> list[str | None]:
    if used.issuperset(table.columns):
        return ["{}"] * len(table.rows)
    return [
        mark_unstorable(as_json({name: value for name, value in row.items() if name not in used}))
        for row in table.rows
    ]
