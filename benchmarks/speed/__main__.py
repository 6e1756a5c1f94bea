"""python -m benchmarks.speed DATA [ROW]... [--paper-sizes] [--database URL]

DATA holds anli, sick and snli-writer. The first five rows need neither Airflow nor a database.
"""

from enum import StrEnum, auto
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.speed.measure import machine
from urc2_tasks.config import Device


class Row(StrEnum):
    scoring = auto()
    training = auto()
    fast_forward = auto()
    llm = auto()
    memory = auto()
    rounds = auto()
    ledger = auto()
    labels = auto()
    ingest = auto()
    routing = auto()
    classes = auto()
    waves = auto()
    dag = auto()
    scale = auto()
    disk = auto()


MODEL_ROWS = [Row.scoring, Row.training, Row.fast_forward, Row.llm, Row.memory]


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    rows: Annotated[list[Row] | None, typer.Argument(help="All, if none is named.")] = None,
    device: Device = "auto",
    paper_sizes: Annotated[bool, typer.Option(help="Random weights of the paper's sizes.")] = False,
    model: Annotated[list[str] | None, typer.Option(help="In place of the usual ones.")] = None,
    database: Annotated[str | None, typer.Option(help="A PostgreSQL user who may create databases.")] = None,
) -> None:
    chosen = rows or (MODEL_ROWS if paper_sizes else list(Row))
    print(machine())
    if set(chosen) & set(MODEL_ROWS):
        from benchmarks.speed.subjects import Subjects

        subjects = Subjects(data, device, paper_sizes, model or [])
        print(subjects.hardware)
    for row in chosen:
        run = getattr(import_module(f"benchmarks.speed.{row}"), row)
        run(subjects) if row in MODEL_ROWS else run(data, database)


typer.run(main)
