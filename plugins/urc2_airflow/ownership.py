"""The link between a DAG run and the ledger's run that it drives.

Airflow imports this package whenever it parses the DAG, so everything heavy is imported where it is used.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from urc2_tasks.errors import InputError, RunEndedError, Urc2Error

if TYPE_CHECKING:
    from urc2_tasks.stages.workspace import Run, Workspace


def owner_of(dag_run: Any) -> str:
    """The time tells a DAG run from a deleted one whose id it reuses."""
    return f"{dag_run.dag_id}/{dag_run.run_id}@{dag_run.run_after.timestamp():.0f}"


def dag_run_of(owner: str) -> tuple[str, str]:
    dag_id, _, run_id = owner.rpartition("@")[0].partition("/")
    return dag_id, run_id


def find_run(workspace: "Workspace", owner: str) -> "Run | None":
    from urc2_tasks.ledger import runs

    with workspace.ledger.read() as connection:
        record = runs.owned_by(connection, owner)
    return workspace.run(record.id) if record else None


@contextmanager
def no_pointless_retries() -> Iterator[None]:
    try:
        yield
    except (InputError, RunEndedError) as error:
        raise AirflowFailException(str(error)) from None


@contextmanager
def driving(context: Context) -> Iterator["Run"]:
    from urc2_tasks.stages.workspace import Workspace

    with no_pointless_retries():
        run = find_run(Workspace.open(), owner_of(context["dag_run"]))
        if run is None:
            raise Urc2Error(
                "This DAG run has no run in the ledger. Do all workers use the same URC2_DATABASE_URL?"
            )
        yield run


def release(owner: str, cause: object) -> None:
    from urc2_tasks.stages import turn
    from urc2_tasks.stages.workspace import Workspace

    workspace = Workspace.open()
    if run := find_run(workspace, owner):
        turn.release(workspace, run.id, "failed", str(cause))


def release_on_failure(context: Context) -> None:
    """Called once a task is out of retries. Sibling jobs see that the run has ended, and stop."""
    cause = context.get("exception") or "see its log"
    release(owner_of(context["dag_run"]), f"{context['ti'].task_id} failed: {cause}")
