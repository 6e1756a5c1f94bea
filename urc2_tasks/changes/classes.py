"""Renaming, adding, merging and retiring classes."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urc2_tasks.changes import requests
from urc2_tasks.changes.base import Change, Plan, Write, named
from urc2_tasks.core.text_hashes import joined_texts
from urc2_tasks.errors import InputError
from urc2_tasks.formats.classes import class_fault, is_unlabelled
from urc2_tasks.formats.io.cells import composed
from urc2_tasks.formats.io.table import MAX_CLASSES
from urc2_tasks.ledger import changes, classes, datasets, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.routing import Reason
from urc2_tasks.report.words import counted
from urc2_tasks.task import fold

COLUMNS = ["example_id", "revision_id", "id", "split", "held_out", "label"]
NEW_HEADS = (
    "At the next run, trainable teachers start again with a new head. Probability files and frozen teachers "
    "must have the new classes."
)
NEAR = 0.5
"""Of the best score for likeness in words, the least that still counts."""


class ClassChange(Change):
    kind = "classes"

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if dataset.task.is_multi_label:
            raise InputError(
                "The classes of a multi-label dataset cannot be changed. Export it, and ingest it anew."
            )
        return self._of_classes(connection, dataset)

    @abstractmethod
    def _of_classes(self, connection: Connection, dataset: Dataset) -> Plan: ...

    def _plan(
        self,
        dataset: Dataset,
        lines: list[str],
        alter: Write,
        rows: pd.DataFrame | None = None,
        reason: Reason | None = None,
        spared: Collection[int] = (),
    ) -> Plan:
        """With a `reason`, the rows are reopened."""
        rows = pd.DataFrame(columns=COLUMNS) if rows is None else rows

        def write(connection: Connection, event_id: int) -> None:
            classes.keep_state(connection, dataset, event_id)
            alter(connection, event_id)
            now = datasets.get(connection, dataset.name)
            queue.refresh(connection, now)
            if reason:
                requests.reopen(connection, now, event_id, rows, reason, spared=spared)

        return Plan(lines, write, rows[["id", "label"]])


@dataclass(frozen=True)
class Rename(ClassChange):
    old: str
    new: str

    def _of_classes(self, connection: Connection, dataset: Dataset) -> Plan:
        slot = dataset.slot_of(self.old)
        old, new = dataset.task.classes[slot], _unused(connection, dataset, self.new, dataset.class_ids[slot])
        if new == old:
            return Plan([f"The class is called {new} already."])
        lines = [f"Renames the class {old} to {new}. Files may still say {old}, and the teachers stay."]
        return self._plan(
            dataset, lines, lambda connection, _: classes.rename(connection, dataset, slot, new)
        )


@dataclass(frozen=True)
class Add(ClassChange):
    name: str
    like: Sequence[str] = ()
    """Ids of examples that belong to it."""
    words: str = ""
    most: int = 50

    def _of_classes(self, connection: Connection, dataset: Dataset) -> Plan:
        _refuse_while_verifying(connection, dataset)
        if dataset.task.kind == "ordinal":
            raise InputError("A class cannot be added to an ordinal dataset, as its place would be unknown.")
        name = _unused(connection, dataset, self.name)
        if len(dataset.class_ids) >= MAX_CLASSES:
            raise InputError(f"{dataset.name} has {MAX_CLASSES:,} classes, which is the limit.")
        rows = examples.states(connection, dataset, COLUMNS + dataset.task.text_columns)
        texts = joined_texts(rows, " ")
        given = rows["example_id"].isin(named(connection, dataset, self.like)["example_id"])
        rows["likeness"] = _likeness(texts, " ".join([name, self.words, *texts[given]]))
        others = requests.free(connection, dataset, rows[~given & (rows["likeness"] > 0)])
        others = others[others["likeness"] >= NEAR * others["likeness"].max()].nlargest(self.most, "likeness")
        likely = pd.concat([requests.free(connection, dataset, rows[given]), others])
        lines = [
            f"Adds the class {name}, and reopens {counted(len(likely), 'example')} that it may fit.",
            "Their earlier votes stop counting, and their labels stay until there are new ones.",
            "The first run whose teachers have learnt the class reopens more.",
            NEW_HEADS,
        ]
        return self._plan(
            dataset,
            lines,
            lambda connection, _: classes.add(connection, dataset, name),
            likely,
            Reason.NEW_CLASS,
        )


@dataclass(frozen=True)
class Merge(ClassChange):
    needs_yes = True
    name: str
    into: str

    def _of_classes(self, connection: Connection, dataset: Dataset) -> Plan:
        slot, into = dataset.slot_of(self.name), dataset.slot_of(self.into)
        old, new = dataset.task.classes[slot], dataset.task.classes[into]
        _keep_the_sides(dataset, slot)
        if slot == into:
            return Plan([f"{self.name} and {self.into} are one class already, {new}."])
        rows = _members(connection, dataset, old)
        lines = [
            f"Merges {old} into {new}: {counted(len(rows), 'label')} and its votes count as {new}.",
            NEW_HEADS,
        ]
        return self._plan(
            dataset, lines, lambda connection, _: classes.remove(connection, dataset, slot, into), rows
        )


@dataclass(frozen=True)
class Retire(ClassChange):
    needs_yes = True
    name: str

    def _of_classes(self, connection: Connection, dataset: Dataset) -> Plan:
        _keep_the_sides(dataset, slot := dataset.slot_of(self.name))
        rows = _members(connection, dataset, name := dataset.task.classes[slot])
        reopened = requests.free(connection, dataset, rows)
        lines = [
            f"Retires the class {name}, and its {counted(len(rows), 'label')}. Its votes stop counting.",
            f"Examples that go to review, or that `urc2 label` can label: {len(reopened):,}.",
            NEW_HEADS,
        ]

        def alter(connection: Connection, event_id: int) -> None:
            changes.revoke_votes_for(
                connection, event_id, [one for one, its in dataset.slots.items() if its == slot]
            )
            classes.remove(connection, dataset, slot, None)

        # Votes for other classes that no run has applied yet are what a retirement asks for.
        pending = queue.entries(connection, dataset)["example_id"].tolist()
        return self._plan(dataset, lines, alter, reopened, Reason.CLASS_RETIRED, spared=pending)


def _members(connection: Connection, dataset: Dataset, name: str) -> pd.DataFrame:
    """Of a class that is to go."""
    _refuse_while_verifying(connection, dataset)
    if len(dataset.class_ids) <= 2:
        raise InputError(f"{dataset.name} must keep at least two classes.")
    rows = examples.states(connection, dataset, COLUMNS + dataset.task.text_columns)
    return rows[rows["label"] == name]


def _refuse_while_verifying(connection: Connection, dataset: Dataset) -> None:
    if event_id := changes.open_verification(connection, dataset):
        raise InputError(
            f"People are verifying a sample under today's classes. First finish it, with `urc2 verify "
            f"{dataset.name} --finish`, or give it up, with `urc2 undo {dataset.name} --event {event_id}`."
        )


def _keep_the_sides(dataset: Dataset, leaving: int) -> None:
    if dataset.task.kind == "preference" and dataset.task.mirrored(leaving) != leaving:
        raise InputError(
            f"A preference needs {dataset.task.classes[leaving]!r}, which names one of its answers."
        )


def _unused(connection: Connection, dataset: Dataset, typed: str, own: int | None = None) -> str:
    name = " ".join(composed(typed).split())
    if is_unlabelled(dataset.task.fields, name):
        raise InputError(f"{typed!r} means no label, so it cannot name a class.")
    if fault := class_fault(name):
        raise InputError(f"That cannot name a class: {fault}.")
    if classes.former(connection, dataset).get(fold(name), own) != own:
        raise InputError(
            f"{name!r} is or was the name of another class of {dataset.name}, and history needs it. "
            "Choose another, or merge the two."
        )
    return name


def _likeness(texts: "pd.Series[str]", query: str) -> np.ndarray:
    """The cosine, up to a factor, between sets of word stems that weigh by their rarity."""

    def stems(text: str) -> set[str]:
        return {word[:5] for word in re.findall(r"[^\W_]+", text.casefold())}

    wanted, counts = stems(query), Counter(stem for text in texts for stem in stems(text))
    weights = {stem: np.log(len(texts) / count) ** 2 for stem, count in counts.items()}

    def score(its: set[str]) -> float:
        shared = sum(map(weights.__getitem__, its & wanted))
        return float(shared and shared / np.sqrt(sum(map(weights.__getitem__, its))))

    return np.array([score(stems(text)) for text in texts], float)
