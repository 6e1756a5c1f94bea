"""Commands that show what is wrong with a set of examples, and that correct it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from urc2_tasks.cli.approvals import ChangesFile, Note, Yes
from urc2_tasks.cli.changes import carry_out
from urc2_tasks.cli.data import read_options
from urc2_tasks.cli.output import (
    DatasetName,
    Encoding,
    Missing,
    MultiLabel,
    NoHeader,
    NoLabels,
    Ordinal,
    Overwrite,
    open_workspace,
    progress_bars,
    say,
    show_table,
)
from urc2_tasks.cli.runs import DryRun
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from urc2_tasks.report.issues import AuditReport

SHOWN = 5
Columns = Annotated[
    list[str] | None, Option(metavar="ROLE=NAME", help="The column for a role, such as label.")
]


def audit(
    sources: Annotated[
        list[str],
        Argument(metavar="FILE...|DATASET", help="Files, such as train.csv test.csv, or a dataset's name."),
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The table of findings, by default NAME-audit.csv. The page goes beside it."
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="MODEL", help="A sentence encoder, or none. By default one that suits the texts."),
    ] = None,
    embeddings: Annotated[
        Path | None, Option(metavar="FILE.npy", help="Your own embeddings, one for each row of the files.")
    ] = None,
    probabilities: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A model's out-of-sample probabilities, to judge by.")
    ] = None,
    labels: Annotated[
        str, Option(metavar="A,B,C", help="The classes, or as-typed to take every label as one.")
    ] = "",
    column: Columns = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out the rows that cannot be read.")] = False,
    encoding: Encoding = "utf-8",
    missing: Missing = None,
    no_header: NoHeader = None,
    multi_label: MultiLabel = None,
    no_labels: NoLabels = None,
    ordinal: Ordinal = False,
    overwrite: Overwrite = False,
) -> None:
    """List doubtful labels, duplicates, leaks, outliers, junk and personal data. It changes nothing."""
    from urc2_tasks.audit.of_datasets import audit_dataset
    from urc2_tasks.audit.of_files import audit_files
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import check_destination, replacing, write_table
    from urc2_tasks.formats.splits import stem_of
    from urc2_tasks.report.page import render_audit

    paths, is_dataset = list(map(Path, sources)), len(sources) == 1 and _is_dataset(sources[0])
    more = {"skip_bad": skip_bad, "multi_label": multi_label, "no_labels": no_labels, "ordinal": ordinal}
    if is_dataset and any([embeddings, probabilities, labels, column, missing, no_header, *more.values()]):
        raise InputError(f"{sources[0]} is a dataset, which takes only --out, --encoder and --overwrite.")
    out = out or Path(f"{sources[0] if is_dataset else stem_of(paths[0].name)}-audit.csv")
    table, page = out.with_suffix(".csv") if out.suffix.lower() == ".html" else out, out.with_suffix(".html")
    check_destination(table)
    for read in (*paths, *(probabilities or ())):
        if read.resolve() in (table.resolve(), page.resolve()):
            raise InputError(f"--out would write over {read}, which is being audited. Choose another name.")
    with Outputs("`urc2 audit`", overwrite).writing(table, page), progress_bars() as track:
        if is_dataset:
            found = audit_dataset(open_workspace(), sources[0], track, encoder=encoder)
        else:
            options = read_options(labels, column, encoding, missing, no_header, **more)
            given = probabilities or ()
            found = audit_files(
                paths, options, track, encoder=encoder, embeddings=embeddings, probabilities=given
            )
        write_table(table, found.findings, task=found.task)
        with replacing(page) as draft:
            draft.write_text(render_audit(found), "utf-8")
    _show(found)
    say(f"Wrote {len(found.findings):,} findings to {table}\nThe page to read is {page}")


def _is_dataset(name: str) -> bool:
    """A name that could be a missing file's is one only if there is such a dataset."""
    from urc2_tasks.datasets.settings import NAME
    from urc2_tasks.ledger import datasets

    if Path(name).is_file() or not NAME.fullmatch(name):
        return False
    with open_workspace().ledger.read() as connection:
        return not Path(name).suffix or datasets.find(connection, name) is not None


def _show(found: "AuditReport") -> None:
    from urc2_tasks.report.issues import title
    from urc2_tasks.report.words import clipped

    say("\n".join(found.notes))
    counts = [
        (title(issue), f"{size:,}", f"{size / found.examples:.1%}") for issue, size in found.counts.items()
    ]
    show_table(["finding", "examples", f"of {found.examples:,}"], counts)
    if first := list(found.first("label", SHOWN)):
        rows = [
            (one["id"], clipped(" | ".join(one["texts"]), 120), one["label"], one["suggested_label"])
            for one in first
        ]
        show_table(["id", "most doubtful", "label", "suggestion"], rows)
    for table in (found.confusions, found.slices):
        if table.rows:
            show_table(table.header, table.rows[:SHOWN])


def relabel(
    dataset: DatasetName,
    key: Annotated[str | None, Argument(metavar="[ID]", help="The example's id.")] = None,
    label: Annotated[str | None, Argument(metavar="[LABEL]", help="A class, keep-hard or drop.")] = None,
    file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Many corrections: a file with id, label and perhaps comment."),
    ] = None,
    column: Columns = None,
    encoding: Encoding = "utf-8",
    note: Note = "",
    dry_run: DryRun = False,
    yes: Yes = False,
    changes_file: ChangesFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Correct labels in your name. That counts at once, and no run overturns it."""
    import pandas as pd

    from urc2_tasks.changes.relabel import Relabel
    from urc2_tasks.formats.review_sheet import read_vote_file
    from urc2_tasks.task import SKIP

    if (key is not None if file else label is None) or (column and not file):
        raise InputError("Give either an id and a label, or --file.")
    answers = pd.DataFrame([{"id": key, "answer": label, "comment": note.replace("\0", "")}])
    if file:
        task, options = open_workspace().dataset(dataset).task, read_options("", column, encoding, None, None)
        read = read_vote_file(file, task, "the lead", options)
        say("\n".join(read.table.notes))
        rows = read.votes[read.votes["answer"] != SKIP]
        named = rows["label"].map(dict(enumerate(read.task.labels))).fillna(rows["answer"])
        answers = pd.DataFrame({"id": rows["key"], "answer": named, "comment": rows["comment"]}, dtype="str")
    carry_out(Relabel(answers), dataset, note, dry_run, yes, changes_file, overwrite)
