"""What ingesting a file would do, or why it would be refused. Nothing is written."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from urc2_tasks.datasets.ingest import ERASED_ROWS, Ingested, context_of, sort_out
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.io.cells import as_json, as_text
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.rounds import read_round, read_tables
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.report.words import counted
from urc2_tasks.task import Task

ROWS, COLUMNS = 6, 40
"""How much of the file is shown."""


@dataclass
class RoundCheck:
    header: list[str] = field(default_factory=list)
    first_rows: list[list[str]] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """All that a role could name, with nested fields."""
    roles: dict[str, str] = field(default_factory=dict)
    """The columns that were used."""
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusal: str = ""
    adds: bool = False


def check(ledger: Ledger, name: str, file: Path, options: ReadOptions) -> RoundCheck:
    found = RoundCheck()
    try:
        with ledger.read() as connection:
            context, dataset = context_of(connection, name, [file]), datasets.find(connection, name)
        tables = read_tables([file], context, options)
        _show(found, tables[0])
        task, [delivery] = read_round(tables, context, options)
        found.roles, new, votes = delivery.validation["columns"], delivery.rows, delivery.votes
        found.lines = [*delivery.table.notes, *[f"It creates {name}. {task.summary}"] * (dataset is None)]
        known, erased = delivery.repeats, 0
        if dataset:
            report = Ingested(dataset, False, "")
            with ledger.read() as connection:
                new, votes, _ = sort_out(connection, report, delivery, options.skip_bad)
            known, erased = report.known, report.erased
    except InputError as error:
        found.refusal = str(error).replace(f"{file.parent}/", "")
        return found
    found.adds = bool(len(new) or len(votes))
    found.lines += _additions(new, int(votes["votes"].sum()), task)
    found.lines += [f"Rows that are known already: {known:,}."] * bool(known)
    if erased:
        found.first_rows, found.warnings = [], [f"{ERASED_ROWS}: {erased:,}. So no row is shown."]
    if len(new) and (new["label"] < 0).all():
        found.warnings.append(
            "No row has a label. If the file has labels, name them with --column label=NAME."
        )
    if len(new) and "id" not in found.roles:
        found.lines.append("No column is the id, so ids are made from the rows.")
    if broken := delivery.table.broken:
        causes = delivery.table.describe(broken).replace(f"{file.parent}/", "")
        found.warnings.append(f"It sets aside {counted(len(broken), 'bad row')}:\n{causes}")
    return found


def _show(found: RoundCheck, table: Table) -> None:
    found.header, found.columns = table.columns[:COLUMNS], table.all_names()[: 25 * COLUMNS]
    for row in table.rows[:ROWS]:
        cells = [row.get(column) for column in found.header]
        found.first_rows.append([as_json(one) if (text := as_text(one)) is None else text for one in cells])


def _additions(new: pd.DataFrame, votes: int, task: Task) -> Iterator[str]:
    if len(new):
        sizes = ", ".join(f"{size:,} to {split}" for split, size in new["split"].value_counts().items())
        yield f"It adds {counted(len(new), 'example')}: {sizes}."
        labels = new["label"].map(dict(enumerate(task.labels))).fillna("no label").value_counts()
        yield f"By label: {some((f'{label} {size:,}' for label, size in labels.items()), len(labels))}."
    if votes:
        yield f"It brings {counted(votes, 'vote')}."
    if not (len(new) or votes):
        yield "It has nothing new."
