"""Commands that bring data in and take it out."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from urc2_tasks.cli.approvals import ChangesFile, Note, Yes
from urc2_tasks.cli.changes import carry_out
from urc2_tasks.cli.output import (
    DatasetName,
    Encoding,
    Missing,
    MultiLabel,
    NoHeader,
    NoLabels,
    Ordinal,
    Overwrite,
    Preference,
    open_workspace,
    say,
    show_table,
)
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from urc2_tasks.formats.read import ReadOptions


def _source(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar or None, help=text, rich_help_panel="Other sources")


def ingest(
    dataset: DatasetName,
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE...]",
            help="CSV, TSV, Excel, JSONL, JSON or Parquet. Or a Hugging Face folder, or hf://datasets/OWNER/NAME.",
        ),
    ] = None,
    round_name: Annotated[
        str | None, Option("--round", metavar="NAME", help="The round to add to. By default a new one.")
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test"] | None,
        Option(
            case_sensitive=False,
            help="The rows' split. By default from a column or the file's name, else train.",
        ),
    ] = None,
    labels: Annotated[
        str, Option(metavar="A,B,C", help="All classes, or as-typed to take every label as one.")
    ] = "",
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The column for id, text, text_pair, label, split, votes, counts or status. Or texts=A,B,C.",
        ),
    ] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Take the good rows and set the others aside.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="The files are a corrected round: show what differs, and take them.")
    ] = False,
    note: Note = "",
    dry_run: Annotated[bool, Option("--dry-run", help="With --replace: only show what differs.")] = False,
    changes_file: ChangesFile = None,
    overwrite: Overwrite = False,
    yes: Yes = False,
    encoding: Encoding = "utf-8",
    missing: Missing = None,
    no_header: NoHeader = None,
    multi_label: MultiLabel = None,
    no_labels: NoLabels = None,
    ordinal: Ordinal = False,
    preference: Preference = None,
    subset: Annotated[str | None, _source("NAME", "A Hugging Face dataset's configuration.")] = None,
    from_split: Annotated[
        list[str] | None, _source("NAME", "Only this split of a Hugging Face dataset. Repeatable.")
    ] = None,
    query: Annotated[str | None, _source("SQL", "In place of files, the rows of one SELECT.")] = None,
    url: Annotated[
        str | None, _source("URL", "The query's database, as a URL with no password.", "--url")
    ] = None,
    url_env: Annotated[
        str | None, _source("NAME", "A variable that holds that URL. By default URC2_SOURCE_URL.")
    ] = None,
    connection: Annotated[
        str | None, _source("ID", "The query's database, as an Airflow Connection.")
    ] = None,
    poll: Annotated[
        bool, _source("", "Take the new rows of the source in the dataset's settings.", "--poll")
    ] = False,
) -> None:
    """Validate a round and add it to a dataset. The first round creates the dataset."""
    from urc2_tasks.changes.replace import Replace
    from urc2_tasks.datasets.ingest import ingest as add
    from urc2_tasks.datasets.sources import named_sources, sql_source
    from urc2_tasks.formats.read import NO_OPTIONS

    kind = {"multi_label": multi_label, "no_labels": no_labels, "ordinal": ordinal, "preference": preference}
    options = read_options(
        labels, column, encoding, missing, no_header, split=split, skip_bad=skip_bad, **kind
    )
    database = {"url": url, "url_env": url_env, "connection": connection}
    if poll:
        others = [files, round_name, replace, dry_run, changes_file, note, subset, from_split, query]
        if any([*others, *database.values()]) or options != NO_OPTIONS:
            raise InputError("--poll takes nothing else. It goes by [poll] and [intake] in the settings.")
        _poll(dataset)
        return
    if bool(files) == bool(query):
        raise InputError("Name either the files or a --query.")
    if files and any(database.values()):
        raise InputError("--url, --url-env and --connection go with --query.")
    sources = named_sources(files or (), subset, from_split or ())
    if query:
        sources = [sql_source(query, **database, is_typed=True)]
    if replace and skip_bad:
        raise InputError(
            "--replace would take skipped rows for removed ones. Correct them, and drop --skip-bad."
        )
    if replace and labels:
        raise InputError("--replace keeps the classes. Change them with `urc2 classes`, and drop --labels.")
    if replace:
        carry_out(Replace(sources, round_name, options), dataset, note, dry_run, yes, changes_file, overwrite)
        return
    if dry_run or changes_file or overwrite or note:
        raise InputError("--dry-run, --changes, --overwrite and --note go with --replace.")
    say("\n".join(add(open_workspace(), dataset, sources, options, round_name=round_name).summary()))


def _poll(dataset: str) -> None:
    from urc2_tasks.inbox.poll import Poll

    done = Poll(open_workspace(), dataset).take()
    say("\n".join(done.summary()) if done else "The source has no new rows.")


def export(
    dataset: DatasetName,
    file: Annotated[Path, Argument(metavar="FILE", help="A .parquet, .jsonl, .csv, .tsv or .xlsx file.")],
    as_of: Annotated[
        str | None,
        Option(metavar="RUN|event:N|TIME", help="The labels as they stood then. A time is ISO 8601, in UTC."),
    ] = None,
    labelling: Annotated[
        int | None,
        Option(metavar="RUN", max=10**15, help="Only that labelling's labels, with confidence and no card."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write every example with its label, weight, lane and reason, and a data card beside them."""
    from urc2_tasks.datasets import export as exports
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import check_destination
    from urc2_tasks.report.card import card_path

    check_destination(file)
    if labelling is not None and as_of is not None:
        raise InputError("Give --as-of or --labelling, not both.")
    with Outputs("`urc2 export`", overwrite).writing(file, card_path(file)):
        if labelling is None:
            size = exports.export(open_workspace(), dataset, file, as_of)
            say(f"Wrote {size:,} examples to {file}\nIts data card is {card_path(file)}")
        else:
            size = exports.export_labelling(open_workspace(), dataset, labelling, file)
            say(f"Wrote {size:,} labels to {file}")


def sql(
    query: Annotated[
        str | None,
        Argument(metavar="[QUERY]", help="One SELECT, or a ready-made query's name. Without it, list those."),
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="The value of :NAME in the query.")
    ] = None,
) -> None:
    """Query the ledger, read-only. Prints a table on a terminal, and CSV otherwise."""
    from urc2_tasks.formats.io.write import write_csv
    from urc2_tasks.ledger.views import shipped, user_query

    ready, values = shipped(), dict(_pair("--param", one, "NAME=VALUE, such as run=3") for one in param or ())
    if query is None:
        listed = [(one.name, " ".join(one.parameters), one.question) for one in ready.values()]
        show_table(["name", "parameters", "question"], listed)
        return
    if named := ready.get(query.strip().removesuffix(".sql")):
        named.require(values)
        query = named.sql
    with user_query(open_workspace().ledger, query, values) as (header, rows):
        if sys.stdout.isatty():
            show_table(header, rows)
        else:
            write_csv(sys.stdout, header, rows)


def read_options(
    labels: str, column: list[str] | None, encoding: str, missing: Missing, no_header: NoHeader, **more: Any
) -> "ReadOptions":
    from urc2_tasks.formats.read import ReadOptions

    more |= {"encoding": encoding, "missing": missing or (), "no_header": no_header}
    classes = [name.strip() for name in labels.split(",") if name.strip()]
    return ReadOptions(labels=classes, columns=column_roles(column), **more)


def column_roles(options: list[str] | None) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role, name in (_pair("--column", one, "ROLE=NAME, such as text=review") for one in options or ()):
        if (first := roles.setdefault(role.casefold(), name)) != name:
            advice = (
                f"--column {role}={first},{name}"
                if role in ("votes", "counts", "voters", "texts")
                else "one of them"
            )
            raise InputError(f"--column names both {first!r} and {name!r} as {role}. Pass only {advice}.")
    return roles


def _pair(flag: str, option: str, form: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in option.partition("="))
    if not name or not equals:
        raise InputError(f"{flag} {option} is not of the form {form}.")
    return name, value
