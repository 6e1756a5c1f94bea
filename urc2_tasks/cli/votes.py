"""The command that fits the vote model to a file, with no ledger."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from urc2_tasks.cli.data import read_options
from urc2_tasks.cli.output import (
    Encoding,
    Missing,
    MultiLabel,
    NoHeader,
    NoLabels,
    Overwrite,
    say,
    show_table,
)
from urc2_tasks.errors import InputError


def votes(
    file: Annotated[Path, Argument(metavar="FILE", help="Votes, counts, or an export from Label Studio.")],
    out: Annotated[
        Path | None,
        Argument(metavar="[OUT]", help="For labels and probabilities: .csv, .tsv, .jsonl, .xlsx, .parquet."),
    ] = None,
    labels: Annotated[
        str, Option(metavar="A,B,C", help="The classes, in the order of any list of counts.")
    ] = "",
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The column for id, voter, label, count, votes, counts, voters or status.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.svg", help="Write the ternary plot. For three classes.")
    ] = None,
    voters: Annotated[
        Path | None, Option(metavar="FILE", help="Write every voter's reliability and habit.")
    ] = None,
    target: Annotated[
        float, Option(min=0.5, max=0.999, help="The share of right labels that the advice aims at.")
    ] = 0.95,
    draws: Annotated[int, Option(min=0, help="Bootstrap samples. 0 skips them and the advice.")] = 50,
    encoding: Encoding = "utf-8",
    missing: Missing = None,
    no_header: NoHeader = None,
    multi_label: MultiLabel = None,
    no_labels: NoLabels = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn votes into labels, and say how reliable the voters are and how many votes an example needs."""
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import check_destination, replacing, write_table
    from urc2_tasks.formats.vote_file import read_vote_table
    from urc2_tasks.report.set_votes import FittedSets
    from urc2_tasks.report.votes import FittedVotes, describe, describe_bootstrap

    for table in filter(None, (out, voters)):
        check_destination(table)
    _check_names(file, out, voters, plot)
    outputs = Outputs("`urc2 votes`", overwrite)
    outputs.check(out, voters, plot)
    if plot and multi_label:
        raise InputError("The plot takes votes for one class each. Leave out --plot.")
    sets = {"multi_label": multi_label, "no_labels": no_labels}
    voted = read_vote_table(file, read_options(labels, column, encoding, missing, no_header, **sets))
    if plot and len(voted.classes) != 3:
        raise InputError(f"{file}: has {len(voted.classes)} classes, and the plot takes 3. Leave out --plot.")
    if voters and not voted.voters:
        raise InputError(f"{file}: names no voters. Pass --column voter=NAME, or leave out --voters.")
    fit = FittedSets(voted, voted.task) if voted.task and voted.by_class else FittedVotes(voted)
    if isinstance(fit, FittedSets):
        parts = fit.describe()
    else:
        parts = chain(describe(fit), describe_bootstrap(fit, draws, target) if draws else ())
    for part in parts:
        if isinstance(part, str):
            say(part)
        else:
            show_table(*part)
    if out:
        with outputs.writing(out):
            write_table(out, fit.labels(), task=voted.task)
        say(f"Wrote {len(voted.ids):,} examples to {out}.")
    if voters:
        with outputs.writing(voters):
            write_table(voters, rows := fit.reliabilities())
        say(f"Wrote {rows['voter'].nunique():,} voters to {voters}.")
    if plot and isinstance(fit, FittedVotes):
        from urc2_tasks.report.drawing import easel, svg
        from urc2_tasks.report.label_figures import ternary_plot

        with outputs.writing(plot), replacing(plot) as draft, easel():
            draft.write_text(svg(ternary_plot(voted.tally, fit.mixture, voted.classes)), encoding="utf-8")
        say(f"Wrote the plot to {plot}.")


def _check_names(file: Path, out: Path | None, voters: Path | None, plot: Path | None) -> None:
    if plot and (plot.suffix.lower() != ".svg" or not plot.parent.is_dir() or plot.is_dir()):
        raise InputError(f"{plot}: name the plot FILE.svg, in a folder that exists.")
    taken = {file.resolve()}
    for path in filter(None, (out, voters, plot)):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another name.")
        taken.add(path.resolve())
