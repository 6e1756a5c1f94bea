"""Commands that bring data in and take it out."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from urc2_tasks.cli.output import DatasetName, say, show_table
from urc2_tasks.errors import InputError


def ingest(
    dataset: DatasetName,
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="JSONL, JSON, CSV, TSV or Parquet, or gzipped.")
    ],
    round_name: Annotated[
        str | None, Option("--round", metavar="NAME", help="The round to add to. By default a new one.")
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test"] | None,
        Option(case_sensitive=False, help="By default the file's split column, or else train."),
    ] = None,
    labels: Annotated[str, Option(metavar="A,B,C", help="The classes, if the files lack some.")] = "",
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME", help="The column for id, text, text_pair, label, split, votes or counts."
        ),
    ] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Take the good rows and set the others aside.")
    ] = False,
) -> None:
    """Validate a round and add it to a dataset. The first round creates the dataset."""
    from urc2_tasks.stages.ingest import ingest as add
    from urc2_tasks.stages.workspace import Workspace

    done = add(
        *(Workspace.open(), dataset, files),
        round_name=round_name,
        split=split,
        labels=class_names(labels),
        columns=column_roles(column),
        skip_bad=skip_bad,
    )
    for line in done.summary():
        say(line)
    for path, size in done.set_aside.items():
        say(f"Set {size:,} bad rows aside in {path}")


def export(
    dataset: DatasetName,
    file: Annotated[Path, Argument(metavar="FILE", help="A .parquet, .csv, .tsv or .jsonl file.")],
    as_of: Annotated[int | None, Option(metavar="RUN", help="The labels as this run published them.")] = None,
) -> None:
    """Write every example with its label, weight, lane and reason."""
    from urc2_tasks.stages.export import export as write
    from urc2_tasks.stages.workspace import Workspace

    say(f"Wrote {write(Workspace.open(), dataset, file, as_of):,} examples to {file}")


def sql(query: Annotated[str, Argument(metavar="QUERY", help="One SELECT statement.")]) -> None:
    """Query the ledger, read-only. Prints a table on a terminal, and CSV otherwise."""
    from urc2_tasks.formats.exports import write_csv
    from urc2_tasks.ledger.reading import user_query
    from urc2_tasks.stages.workspace import Workspace

    with user_query(Workspace.open().ledger, query) as (header, rows):
        if sys.stdout.isatty():
            show_table(header, rows)
        else:
            write_csv(sys.stdout, header, rows)


def class_names(option: str) -> list[str]:
    return [name.strip() for name in option.split(",") if name.strip()]


def column_roles(options: list[str] | None) -> dict[str, str]:
    return dict(map(_role, options or ()))


def _role(option: str) -> tuple[str, str]:
    role, equals, name = (part.strip() for part in option.partition("="))
    if not role or not equals:
        raise InputError(f"--column {option} is not of the form ROLE=NAME, such as text=review.")
    return role, name
