"""Commands for the review desk."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from urc2_tasks.cli.output import DatasetName, open_workspace, say, show_table
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from socket import socket

    from urc2_tasks.core.workspace import Workspace
    from urc2_tasks.review.loopback import Served

FOR_THE_RESULT, FOR_THE_NEWS = 15 * 60, 5
"""The most seconds for which a run's desk outlasts it: after a publish, and after any other end."""


class Role(StrEnum):
    lead = "lead"
    reviewer = "reviewer"
    none = "none"


def desk(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port, on this machine only. 0 picks a free one.")
    ] = 8765,
    voter: Annotated[str | None, Option(metavar="NAME", help="Who votes; by default this account.")] = None,
) -> None:
    """Work from the browser with no Airflow, until Ctrl-C: upload, run, review and download."""
    from urc2_tasks.review import loopback

    with suppress(KeyboardInterrupt), _open(loopback.listen(port), voter):
        say("Stop it with Ctrl-C.")
        while True:
            time.sleep(60)


def role(
    dataset: DatasetName,
    login: Annotated[
        str | None, Argument(metavar="[LOGIN]", help="An Airflow user. Without it, list the team.")
    ] = None,
    new: Annotated[
        Role,
        Argument(metavar="[reviewer|lead|none]", case_sensitive=False, help="The role to give that user."),
    ] = Role.reviewer,
) -> None:
    """Say who may review a dataset at the desk in Airflow, and who leads."""
    from urc2_tasks.ledger import datasets
    from urc2_tasks.ledger.review import team

    with open_workspace().ledger.write() as connection:
        found = datasets.get(connection, dataset)
        if login is not None:
            team.set_role(connection, found, _name(login), new.value, datasets.current_user())
        rows = [(member.login, member.role, member.actor) for member in team.members(connection, found)]
    if rows:
        show_table(["login", "role", "given by"], rows)
    else:
        say(f"Nobody has a role on {dataset}. Airflow's admins lead every dataset.")


@contextmanager
def desk_for_run(dataset: str) -> Iterator[None]:
    """It outlasts the run, so that a page which is open can show how that ended."""
    from urc2_tasks.review import loopback

    with _open(loopback.listen_as_before(dataset), dataset=dataset) as served:
        try:
            yield
        except Exception:
            with suppress(KeyboardInterrupt):
                served.stay_while_wanted(FOR_THE_NEWS)
            raise
        if served.is_wanted:
            with suppress(KeyboardInterrupt):
                say(
                    "The desk stays for the report and the download while it is in use, "
                    f"for {FOR_THE_RESULT // 60} minutes at most. Ctrl-C ends it now."
                )
                served.stay_while_wanted(FOR_THE_RESULT)


@contextmanager
def _open(listener: "socket", voter: str | None = None, dataset: str | None = None) -> Iterator["Served"]:
    from urc2_tasks.ledger.datasets import current_user
    from urc2_tasks.review import loopback

    login = current_user() if voter is None else _name(voter)
    with listener, loopback.serving(login, listener, dataset) as served:
        key = (
            loopback.key() if sys.stdout.isatty() else f"KEY, where KEY is the text of {loopback.key_file()}"
        )
        say(f"The review desk is at {served.address}/enter?key={key}")
        yield served


def await_votes(workspace: "Workspace", run_id: int) -> None:
    from urc2_tasks.stages.review import is_over

    while not is_over(workspace.ledger, run_id):
        time.sleep(0.5)
    workspace.run(run_id).require_active()


def _name(typed: str) -> str:
    if not typed.strip():
        raise InputError("The name is empty.")
    return typed.strip()
