"""Commands that explain the past."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from urc2_tasks.cli.output import DatasetName, Overwrite, open_workspace, say
from urc2_tasks.errors import InputError


def explain(
    dataset: DatasetName, key: Annotated[str, Argument(metavar="ID", help="The example's id.")]
) -> None:
    """Tell one example's whole story: why it has its label, with every vote and decision."""
    from urc2_tasks.ledger.example_history import example_id
    from urc2_tasks.report.story import tell

    workspace = open_workspace()
    found = workspace.dataset(dataset)
    with workspace.ledger.read() as connection:
        story = tell(connection, found, example_id(connection, found, key))
    for column, name in found.task.field_names.items():
        say(f"{name}: {getattr(story.state, column) or ''}")
    say(f"\n{story.verdict}\n")
    for entry in story.entries:
        when = f"{entry.when:%Y-%m-%d %H:%M}" if entry.when else ""
        run = f"run {entry.run}" if entry.run else ""
        say(f"{when:16}  {run:7} {entry.text}" + " (No longer counts.)" * (not entry.stands))
    say("\nTimes are UTC.")


def report(
    dataset: DatasetName,
    run: Annotated[
        int | None,
        Argument(metavar="[RUN]", max=10**15, help="The run's number. By default the last published."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write it to this .html file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's report, and print where it is."""
    from urc2_tasks.core.reports import published_run, report_name, write_report
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import replacing
    from urc2_tasks.stages.curate.vote_analyses import complete_analyses

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report is a web page, so end the name in .html.")
    outputs = Outputs("`urc2 report`", overwrite)
    outputs.check(out)
    found = published_run(open_workspace(), dataset, run)
    complete_analyses(found)
    html = write_report(found)
    if out:
        with outputs.writing(out), replacing(out) as draft:
            draft.write_text(html, "utf-8")
    say(str(out or found.store.url(report_name(found))))
