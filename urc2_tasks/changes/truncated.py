"""Putting right what the start of a file brought, when it was ingested before its copy had finished."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from urc2_tasks.changes.base import Change, Plan, perform
from urc2_tasks.changes.classes import Add, Retire
from urc2_tasks.changes.replace import compared, with_their_sets, withdraw, write_replacement
from urc2_tasks.core.text_hashes import with_hashes
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.ingest import context_of
from urc2_tasks.formats.classes import find_class
from urc2_tasks.formats.labels.values import declared
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.rounds import Delivery, read_round, read_tables
from urc2_tasks.ledger import datasets, deliveries, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.deliveries import Delivered
from urc2_tasks.task import Task


def starts_of(path: Path, earlier: Sequence[Delivered]) -> Iterator[tuple[Delivered, bool]]:
    """The deliveries that this file continues, each with whether it stopped inside a row."""
    digest, length = hashlib.sha256(), path.stat().st_size
    shorter = sorted((one.size, one) for one in earlier if one.size and one.size < length)
    with path.open("rb") as file:
        for size, one in shorter:
            digest.update(file.read(size - file.tell()))
            if digest.hexdigest() == one.sha256:
                file.seek(size - 2)
                before, after = file.read(2).rstrip(b"\0")[-1:], file.read(2).lstrip(b"\0")[:1]
                file.seek(size)
                yield one, {before, after}.isdisjoint((b"\r", b"\n"))


def mend_start(
    workspace: Workspace, name: str, whole: Path, options: ReadOptions
) -> tuple[str | None, list[str]]:
    """If this file's cut-off start was ingested: its round, and what has been put right."""
    with workspace.ledger.read() as connection:
        dataset = datasets.find(connection, name)
        earlier = deliveries.of_dataset(connection, dataset) if dataset else []
    cuts = [one for one, is_cut in starts_of(whole, earlier) if is_cut]
    if dataset is None or not cuts:
        return None, []
    cut, lines = cuts[-1], ["It completes a file that was taken while it was cut off."]
    options = options.model_copy(update={"skip_bad": True})

    def read(path: Path, **changed: Any) -> tuple[Task, list[Delivery]]:
        """The good rows, as an ingest would read them."""
        with workspace.ledger.read() as connection:
            context = replace(context_of(connection, name, [path], by_inbox=True), **changed)
        return read_round(read_tables([path], context, options), context, options)

    def make(change: Change) -> None:
        lines.extend(perform(workspace, name, change, actor=datasets.INBOX).lines[:1])

    with tempfile.TemporaryDirectory(prefix="urc2-") as scratch, whole.open("rb") as file:
        (start := Path(scratch, whole.name)).write_bytes(file.read(cut.size))
        last = read(start, suite=())[1][0].rows.iloc[-1]
    # A start that created the dataset may lack a class, or have made one of a cut label.
    has_free_classes = dataset.task.kind == "single_label" and not declared(options.labels)[0]
    infers_classes = cuts[0] == earlier[0] and has_free_classes
    task = read(whole, task=None, suite=())[0] if infers_classes else dataset.task
    for new in (one for one in task.classes if find_class(dataset.task, one) is None):
        make(Add(new, most=0))
    its_task, [delivery] = read(whole)
    make(CompleteRow(cut, last["key"], delivery, its_task))
    if (
        infers_classes
        and last["label"] >= 0
        and find_class(task, label := dataset.task.classes[last["label"]]) is None
    ):
        with workspace.ledger.read() as connection:
            is_empty = label in examples.empty_classes(connection, datasets.get(connection, name))
        if is_empty:
            make(Retire(label))
    return cut.round, lines


@dataclass(frozen=True)
class CompleteRow(Change):
    """Only the last row of the start can be wrong. The rest of its round stays as it is."""

    kind = "replace"
    cut: Delivered
    key: str
    whole: Delivery
    task: Task

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        stored = examples.of_round(connection, dataset, self.cut.round)
        stored = stored[(stored["key"] == self.key) & ~stored["withdrawn"]]
        if stored.empty or deliveries.last_brought(connection, dataset, self.key) != self.cut.id:
            return Plan([])
        dataset, [whole] = with_their_sets(dataset, self.task, [self.whole])
        row = whole.rows[whole.rows["key"] == self.key]
        if row.empty:  # Its id was made from what was cut.
            return Plan(
                [f"Withdraws the cut row, {self.key}."],
                lambda connection, event_id: withdraw(connection, dataset, event_id, stored),
            )
        both = compared(connection, dataset, with_hashes(row).assign(file=0), stored, [whole])
        if not both["change"].any():
            return Plan([])
        write = partial(write_replacement, dataset, self.cut.round, [whole], both)
        return Plan([f"Replaces the cut row, {self.key}."], write)
