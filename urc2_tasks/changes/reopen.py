"""Sending examples back to people, by a filter."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from urc2_tasks.changes import requests
from urc2_tasks.changes.base import Change, Plan, named
from urc2_tasks.core.releases import move_latest
from urc2_tasks.core.text_hashes import joined_texts
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.ledger import examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import votes
from urc2_tasks.methods.routing import Reason
from urc2_tasks.report.words import counted
from urc2_tasks.task import fold

OURS = ("round", "label", "original_label", "decided_by", "decider", "reason", "outcome")
COLUMNS = ["example_id", "revision_id", "id", "split", "held_out", "extra", *OURS]


@dataclass(frozen=True)
class Reopen(Change):
    """An example must meet every condition. One column may have several values."""

    kind = "reopen"
    ids: Sequence[str] = ()
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    contains: str = ""
    votes: int = 1

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if not (self.ids or self.where or self.contains.strip()):
            raise InputError("Say which examples: by id, by COLUMN=VALUE, or by words that they contain.")
        rows = examples.states(connection, dataset, COLUMNS + dataset.task.text_columns)
        meets = pd.Series(True, rows.index)
        if self.ids:
            meets &= rows["example_id"].isin(named(connection, dataset, self.ids)["example_id"])
        for name, values in self.where.items():
            meets &= _column(rows, name).isin(_spellings(dataset, name, values))
        if words := fold(self.contains):
            meets &= joined_texts(rows, " \0 ").map(fold).str.contains(words, regex=False)
        chosen = requests.free(connection, dataset, rows[meets])
        left = [f"{meets.sum() - len(chosen):,} others are in dev or test, or wait for votes already."]
        left *= bool(meets.sum() > len(chosen))
        if chosen.empty:
            return Plan(["There is no such example to reopen.", *left])
        earlier = votes.standing(connection, dataset, None)["example_id"].isin(chosen["example_id"]).sum()
        conditions = [f"{name} = {' or '.join(values)}" for name, values in self.where.items()]
        conditions += [f"containing {self.contains!r}"] * bool(words) + ["named by id"] * bool(self.ids)
        lines = [
            f"Reopens {counted(len(chosen), 'example')} ({', '.join(conditions)}).",
            f"Each needs {counted(self.votes, 'new vote')}, and keeps its label until then.",
            f"Earlier votes that stay on record but stop counting: {earlier:,}.",
        ]

        def write(connection: Connection, event_id: int) -> None:
            requests.reopen(connection, dataset, event_id, chosen, Reason.REOPENED, self.votes)

        return Plan(lines + left, write, chosen[["id", "round", "label", "decided_by"]])

    def finish(self, workspace: Workspace, dataset: Dataset) -> list[str]:
        """A release may have lost its certificate with the votes."""
        move_latest(workspace.ledger, workspace.store, dataset)
        return []


def conditions(typed: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for one in filter(str.strip, typed):
        name, equals, value = (part.strip() for part in one.partition("="))
        if not (name and equals):
            raise InputError(
                f"{one!r} is not of the form COLUMN=VALUE, such as label=refund or supplier=north."
            )
        found.setdefault(fold(name), []).append(value)
    return found


def _column(rows: pd.DataFrame, name: str) -> "pd.Series[str]":
    if name in OURS:
        return rows[name].fillna("").map(fold)
    extras = [{fold(key): value for key, value in json.loads(extra).items()} for extra in rows["extra"]]
    if name not in (theirs := dict.fromkeys(key for extra in extras for key in extra)):
        raise InputError(
            f"There is no column {name!r}. There are {', '.join(OURS)}, "
            f"and yours: {some(theirs, len(theirs)) or 'none'}."
        )
    return pd.Series([fold(as_text(extra.get(name)) or "") for extra in extras], rows.index)


def _spellings(dataset: Dataset, name: str, values: Sequence[str]) -> list[str]:
    if name not in ("label", "original_label"):
        return list(map(fold, values))
    return [value and fold(dataset.task.labels[dataset.slot_of(value)]) for value in values]
