"""The task of the DAGs that change a dataset between runs."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, BaseSensorOperator, Context, Param
from airflow.sdk.exceptions import TaskDeferred

from urc2_airflow.assets import RELEASES, release_asset
from urc2_airflow.defaults import RUN_PARAMS, our_dag, text
from urc2_airflow.deployment import Deployment, in_task
from urc2_airflow.forms import checked_params
from urc2_airflow.ownership import actor_of, no_pointless_retries, recorded, release_orphan
from urc2_airflow.triggers import TurnTrigger
from urc2_tasks.errors import DatasetHeldError
from urc2_tasks.runner.forms import Form

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change, Plan
    from urc2_tasks.core.workspace import Workspace

SHOWN = 50
RUNBOOK = """
**Start:** trigger it with *Dry run* on, and read the log of `change`. Then trigger it again with that off.

| You see | It means | Do |
|---|---|---|
| `change` deferred | A run holds the dataset | Wait, or have a lead close its review |
| `change` failed | The form is wrong, and nothing changed | Read its log |

**Result:** the view `dataset_events` has it, in your name. The next run of `urc2_curate` releases it.
"""


@dataclass(frozen=True)
class Surroundings:
    """What a change may need beside its form."""

    deployment: Deployment
    workspace: "Workspace"
    copies: ExitStack

    def fetched(self, name: str) -> Path:
        """A file on a local disk until the task ends."""
        return self.copies.enter_context(self.workspace.store.fetched(name))


ToChange = Callable[[Form, Surroundings], "Change"]
"""It imports its change when called, to keep parsing light. Filling in a field that it skips is refused."""


def change_dag(
    dag_id: str,
    description: str,
    runbook: str | None,
    params: dict[str, Param],
    to_change: ToChange,
    task_id: str = "change",
) -> DAG:
    """A task with a name of its own has its whole runbook."""
    params = {
        "dataset": RUN_PARAMS["dataset"],
        **params,
        "note": text("Why", "For the record."),
        "dry_run": Param(True, type="boolean", title="Dry run", description="Only log what would change."),
    }
    with our_dag(dag_id, description, f"{runbook}{RUNBOOK * (task_id == 'change')}", params) as dag:
        ChangeSensor(task_id=task_id, to_change=to_change, defaults=dag.params.dump(), outlets=[RELEASES])
    return dag


class ChangeSensor(BaseSensorOperator):
    """Sleeps until the dataset is free, then makes the change in the name of whoever triggered the DAG."""

    def __init__(self, *, to_change: ToChange, defaults: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.to_change, self.defaults = to_change, defaults

    def execute(self, context: Context, event: object = None) -> None:
        from urc2_tasks.changes.base import preview

        with no_pointless_retries(), ExitStack() as copies:
            form, deployment = Form(checked_params(context), self.defaults), in_task()
            workspace = deployment.workspace()
            name, note, dry_run = workspace.dataset(form["dataset"]).name, form["note"], form["dry_run"]
            change = self.to_change(form, Surroundings(deployment, workspace, copies))
            form.refuse_unread()
            if dry_run:
                plan = preview(workspace, name, change)
            else:
                with recorded(workspace, name, context) as record:
                    try:
                        record.done(
                            (plan := _perform(workspace, name, change, note or "", context)).own_lines
                        )
                    except DatasetHeldError:
                        record.waits()
                        self.log.info("A run holds %s; waiting for it to end.", name)
                        raise TaskDeferred(trigger=TurnTrigger(name), method_name="execute") from None
        rows = plan.rows.head(SHOWN).drop(columns=list(plan.hidden))
        self.log.info("%s", "\n".join([*plan.lines, *[rows.to_csv(index=False)] * (not rows.empty)]))
        self.log.info("This was a dry run, and nothing was changed." if dry_run else "Done.")


def _perform(workspace: "Workspace", name: str, change: "Change", note: str, context: Context) -> "Plan":
    from urc2_tasks.changes.base import perform
    from urc2_tasks.core.releases import describe, latest

    release_orphan(workspace, name, context)
    before = latest(workspace, name)
    plan = perform(workspace, name, change, actor=actor_of(context), note=note)
    # An earlier try may have committed an undo, and ended before it could say so.
    unsure = change.kind == "undo" and not plan.write and context["ti"].try_number > 1
    if (now := latest(workspace, name)) and (now != before or unsure):
        context["outlet_events"][RELEASES].add(release_asset(name), extra=describe(workspace.store, now))
    return plan
