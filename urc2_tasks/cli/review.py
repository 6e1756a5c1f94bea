"""Commands that carry the review queue to a spreadsheet or Label Studio, and the votes back."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from urc2_tasks.cli.data import column_roles
from urc2_tasks.cli.output import DatasetName, Encoding, Overwrite, open_workspace, say

app = Typer(help="Review in a spreadsheet or in Label Studio.", no_args_is_help=True)

Queue = Annotated[
    Path, Argument(metavar="FILE", help="An .xlsx, .csv or .tsv sheet, or .json for Label Studio.")
]
Votes = Annotated[Path, Argument(metavar="FILE", help="A filled sheet, or an export from Label Studio.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="The column or control for id, voter, label, status or a text."),
]
Voter = Annotated[
    str | None,
    Option(metavar="NAME", help="The voter, for rows that name none or only a Label Studio number."),
]
SheetVoter = Annotated[
    str | None, Option(metavar="NAME", help="Fill in this voter, and leave out what they answered.")
]


@app.command("export")
def export_queue(
    dataset: DatasetName,
    file: Queue,
    voter: SheetVoter = None,
    limit: Annotated[int | None, Option(min=1, help="Only this many, the most valuable first.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the examples that wait for a vote, without their labels."""
    from urc2_tasks.datasets import review_files
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.label_studio.write import config_beside, is_for_studio
    from urc2_tasks.runner.local import widen_for_file

    files = [file, config_beside(file)] if is_for_studio(file) else [file]
    with Outputs("`urc2 review export`", overwrite).writing(*files):
        workspace = open_workspace()
        if limit is None:
            widen_for_file(workspace, dataset)
        size = review_files.export_queue(workspace, dataset, file, voter, limit)
    say(f"Wrote {size:,} examples to {file}")
    if is_for_studio(file):
        say(f"Wrote the labelling config for Label Studio to {config_beside(file)}")
        if size:
            say(f"Export the answers from Label Studio, then: urc2 review import {dataset} FILE")
    elif size:
        say(f"Fill in the column label, then: urc2 review import {dataset} {file} --voter NAME")


@app.command("import")
def import_votes(
    dataset: DatasetName,
    file: Votes,
    voter: Voter = None,
    column: Columns = None,
    encoding: Encoding = "utf-8",
    revert: Annotated[
        bool, Option("--revert", help="Take an old sheet's votes even where they were corrected since.")
    ] = False,
) -> None:
    """Record a file of votes: id, voter and label, which names classes, keep-hard, drop or skip."""
    from urc2_tasks.datasets import review_files
    from urc2_tasks.formats.read import ReadOptions

    options = ReadOptions(columns=column_roles(column), encoding=encoding)
    done, left, notes = review_files.import_votes(
        open_workspace(), dataset, file, voter, options, revert=revert
    )
    say("\n".join(notes))
    say(f"Recorded {done.new:,} new votes and {done.corrected:,} corrections; {done.unchanged:,} were known.")
    say(f"{left:,} examples still wait for a vote." if left else "No example waits for a vote.")
    if left and done.unchanged:
        say("Nobody votes twice on an example. `urc2 review export --voter NAME` leaves out that voter's.")
