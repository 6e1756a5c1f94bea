"""The command line. Commands import their work when they run, so that --help stays quick."""

import os
import signal
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from urc2_tasks.cli import (
    admin,
    airflow,
    approvals,
    audit,
    changes,
    data,
    desk,
    history,
    labelling,
    predict,
    review,
    runs,
    sample,
    votes,
)
from urc2_tasks.cli.output import printable, say, show_log, stderr
from urc2_tasks.errors import Urc2Error
from urc2_tasks.permissions import let_group_write

app = typer.Typer(
    help="Find and settle the doubtful labels of a text data set.",
    epilog="Exit codes: 0 done, 2 bad input or settings, 3 waiting for people, 1 anything else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"urc2 {version('urc2')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


for command in (
    audit.audit,
    sample.sample,
    airflow.demo,
    airflow.up,
    data.ingest,
    runs.run,
    runs.certify,
    labelling.label,
    labelling.rank_llms,
    runs.configure,
    runs.status,
    runs.cancel,
    desk.desk,
    desk.role,
    approvals.approve,
    changes.accept,
    audit.relabel,
    history.report,
    history.explain,
    changes.undo,
    data.export,
    predict.predict,
    votes.votes,
    data.sql,
):
    app.command()(command)
for chore in (admin.doctor, admin.prune, admin.backup, admin.restore, admin.migrate, admin.analyst):
    app.command(rich_help_panel="Maintenance")(chore)
for change in (changes.withdraw, changes.reopen, changes.verify, changes.erase):
    app.command(rich_help_panel="Editing a dataset")(change)
app.add_typer(changes.classes, name="classes", rich_help_panel="Editing a dataset")
app.add_typer(review.app, name="review")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    show_log()
    try:
        let_group_write()
        app()
    except (Urc2Error, OSError) as error:
        stderr.print(printable(str(error)), style="red")
        sys.exit(error.exit_code if isinstance(error, Urc2Error) else 1)
    except Exception as error:
        # Missing credentials or a wrong endpoint. botocore comes only with the `s3` extra.
        if not type(error).__module__.startswith("botocore"):
            raise
        stderr.print(
            printable(f"The object store cannot be used: {error}. Check AWS_… and the URL."), style="red"
        )
        sys.exit(1)


def script() -> None:
    """The `urc2` program. It skips Python's teardown, which takes up to a second once models are loaded.

    A kill in that second would make a command that has ended look as if it had not.
    """
    try:
        main()
    except SystemExit as ended:
        with suppress(BrokenPipeError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(ended.code or 0))
