"""Commands that carry the review queue as a spreadsheet."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from urc2_tasks.cli.output import DatasetName, say

app = Typer(help="Review in a spreadsheet.", no_args_is_help=True)

Sheet = Annotated[Path, Argument(metavar="FILE", help="A .csv or .tsv file.")]
Voter = Annotated[str | None, Option(metavar="NAME", help="The voter, for rows that name none.")]
Reader = Annotated[
    str | None, Option(metavar="NAME", help="Fill in this voter, and leave out what they answered.")
]


@app.command("export")
def export_queue(
    dataset: DatasetName,
    file: Sheet,
    voter: Reader = None,
    limit: Annotated[int | None, Option(min=1, help="Only this many, the most valuable first.")] = None,
) -> None:
    """Write the examples that wait for a vote, without their labels."""
    from urc2_tasks.stages import review
    from urc2_tasks.stages.workspace import Workspace

    size = review.export_queue(Workspace.open(), dataset, file, voter, limit)
    say(f"Wrote {size:,} examples to {file}")
    if size:
        say(f"Fill in voter and label, then: urc2 review import {dataset} {file}")


@app.command("import")
def import_votes(dataset: DatasetName, file: Sheet, voter: Voter = None) -> None:
    """Record a file of votes: id, voter and label, which is a class, keep-hard, drop or skip."""
    from urc2_tasks.stages import review
    from urc2_tasks.stages.workspace import Workspace

    done, left = review.import_votes(Workspace.open(), dataset, file, voter)
    say(f"Recorded {done.new:,} new votes and {done.corrected:,} corrections; {done.unchanged:,} were known.")
    say(f"{left:,} examples still wait for a vote." if left else "No example waits for a vote.")
    if left and done.unchanged:
        say("Nobody votes twice on an example. `urc2 review export --voter NAME` leaves out that voter's.")
