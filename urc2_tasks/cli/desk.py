"""Commands for the review desk."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from urc2_tasks.cli.output import DatasetName, say, show_table
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from urc2_tasks.stages.workspace import Workspace


class Role(StrEnum):
    lead = "lead"
    reviewer = "reviewer"
    none = "none"


def desk(
    port: Annotated[int, Option(min=0, max=65535, help="On loopback only; 0 picks a free one.")] = 8765,
    voter: Annotated[str | None, Option(metavar="NAME", help="Who votes; by default this account.")] = None,
) -> None:
    """Serve the review desk with no Airflow, until Ctrl-C."""
    with suppress(KeyboardInterrupt), open_desk(port, voter):
        say("Stop it with Ctrl-C.")
        while True:
            time.sleep(60)


def role(
    dataset: DatasetName,
    login: Annotated[
        str | None, Argument(metavar="[LOGIN]", help="An Airflow user. Without it, list the team.")
    ] = None,
    new: Annotated[Role, Argument(metavar="[reviewer|lead|none]", case_sensitive=False)] = Role.reviewer,
) -> None:
    """Say who may review a dataset at the desk in Airflow, and who leads."""
    from urc2_tasks.ledger import datasets, team
    from urc2_tasks.stages.workspace import Workspace

    with Workspace.open().ledger.write() as connection:
        found = datasets.get(connection, dataset)
        if login is not None:
            team.set_role(connection, found, _name(login), new.value, datasets.current_user())
        rows = [(member.login, member.role, member.actor) for member in team.members(connection, found)]
    if rows:
        show_table(["login", "role", "given by"], rows)
    else:
        say(f"Nobody has a role on {dataset}. Airflow's admins lead every dataset.")


@contextmanager
def open_desk(port: int, voter: str | None = None) -> Iterator[None]:
    from urc2_tasks.ledger.datasets import current_user
    from urc2_tasks.review import loopback

    with loopback.serving(current_user() if voter is None else _name(voter), port) as address:
        key = (
            loopback.key() if sys.stdout.isatty() else f"KEY, where KEY is the text of {loopback.key_file()}"
        )
        say(f"The review desk is at {address}/enter?key={key}")
        yield


def await_votes(workspace: "Workspace", run_id: int) -> None:
    from urc2_tasks.stages.review import is_over

    while not is_over(workspace.ledger, run_id):
        time.sleep(0.5)
    workspace.run(run_id).require_active()


def _name(typed: str) -> str:
    if not typed.strip():
        raise InputError("The name is empty.")
    return typed.strip()
