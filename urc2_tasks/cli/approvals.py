"""Commands with which an operator answers for changes that no reviewer has seen."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, confirm

from urc2_tasks.cli.output import DatasetName, Overwrite, open_workspace, say, show_frame
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 10

Note = Annotated[str, Option(help="Your reason, which the ledger keeps.")]
Yes = Annotated[bool, Option("--yes", help="Do it without asking.")]
ChangesFile = Annotated[
    Path | None,
    Option("--changes", metavar="FILE", help="Write every change to a file, such as a .csv or .xlsx."),
]


def approve(
    dataset: DatasetName, changes_file: ChangesFile = None, yes: Yes = False, overwrite: Overwrite = False
) -> None:
    """See what a run that waits for approval would change, and let it go on. `urc2 cancel` refuses."""
    from urc2_tasks.ledger.datasets import current_user
    from urc2_tasks.stages.curate import approval

    check_changes_file(changes_file, overwrite)
    run = approval.waiting_run(open_workspace(), dataset)
    changes = approval.changes_of(run)
    say("\n".join(changes.lines()))
    show_changes(changes.rows, changes_file, overwrite)
    if agreed(f"Approve run {run.id}?", yes):
        approval.grant(run, current_user())
        then = (
            f"Resume it with: urc2 run {dataset}"
            if run.record.runner == "cli"
            else "Airflow goes on with it."
        )
        say(f"Approved run {run.id}. {then}")


def check_changes_file(file: Path | None, overwrite: bool) -> None:
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import check_destination

    if file:
        check_destination(file)
        Outputs("--changes", overwrite).check(file)


def show_changes(rows: "pd.DataFrame", file: Path | None, overwrite: bool = False) -> None:
    hidden = ["round", "weight", "lane", "reason", "decided_by", "decider"]
    show_or_write(rows.round({"doubt": 4}), file, hidden, overwrite)


def show_or_write(
    rows: "pd.DataFrame", file: Path | None, hidden: Sequence[str] = (), overwrite: bool = False
) -> None:
    """All of them in the file, or else the first few on the terminal."""
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import write_table

    if file:
        with Outputs("--changes", overwrite).writing(file):
            write_table(file, rows)
        say(f"Wrote {len(rows):,} changes to {file}")
    elif len(rows):
        show_frame(rows.head(SHOWN).drop(columns=list(hidden), errors="ignore"))


def agreed(question: str, yes: bool, *, scripts_may: bool = False) -> bool:
    """On a terminal it asks. A script must say --yes, unless `scripts_may` go ahead."""
    if yes or sys.stdin.isatty():
        return yes or confirm(question)
    if not scripts_may:
        raise InputError("Nothing was done. Add --yes to go ahead.")
    return True
