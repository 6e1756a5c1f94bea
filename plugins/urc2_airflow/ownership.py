"""The link between a DAG run and the ledger's run that it drives.

Airflow imports this package whenever it parses the DAG, so everything heavy is imported where it is used.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from urc2_tasks.errors import InputError, RunEndedError

if TYPE_CHECKING:
    from urc2_tasks.core.workspace import Run, Workspace
    from urc2_tasks.runner.actions import Record


def owner_of(dag_run: Any) -> str:
    """The time tells a DAG run from a deleted one whose id it reuses."""
    return f"{dag_run.dag_id}/{dag_run.run_id}@{dag_run.run_after.timestamp():.0f}"


def token_of(dag_run: Any) -> str:
    return f"{dag_run.dag_id}/{dag_run.run_id}"


def actor_of(context: Context) -> str:
    return context["dag_run"].triggering_user_name or "Airflow"


def recorded(workspace: "Workspace", dataset: str, context: Context) -> "AbstractContextManager[Record]":
    """Around the work of a DAG's first task, so that the desk can tell what became of it."""
    from urc2_tasks.ledger.actions import NEXT_PASS
    from urc2_tasks.runner import actions

    dag_run = context["dag_run"]
    kind = NEXT_PASS if context["params"].get("follows_run") else dag_run.dag_id.removeprefix("urc2_")
    return actions.recorded(
        workspace.ledger, token_of(dag_run), dataset, kind, actor_of(context), retries=True
    )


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


def release(workspace: "Workspace", owner: str, cause: str) -> bool:
    """Whether the ledger knows of the trouble: not if the DAG run has no run, or one that has published."""
    from urc2_tasks.runner import run_lock

    if run := find_run(workspace, owner):
        run_lock.release(workspace, run.id, "failed", cause)
    return run is not None and run.record.state != "published"


def release_orphan(workspace: "Workspace", dataset: str, context: Context) -> None:
    from urc2_tasks.runner import run_lock

    run_lock.sweep(workspace, dataset, lambda owner: has_ended(context, owner.rpartition("@")[0]))


def has_ended(context: Context, token: str) -> bool:
    dag_id, _, run_id = token.partition("/")
    return not context["ti"].get_dr_count(dag_id=dag_id, run_ids=[run_id], states=["queued", "running"])
