"""The task of the DAGs that change a dataset between runs, and what each DAG's form asks of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, BaseSensorOperator, Context, Param
from airflow.sdk.exceptions import TaskDeferred

from urc2_airflow.defaults import RUN_PARAMS, task_defaults
from urc2_airflow.deployment import Deployment, in_task
from urc2_airflow.ownership import no_pointless_retries, release_orphan
from urc2_airflow.triggers import TurnTrigger
from urc2_tasks.errors import DatasetHeldError, InputError

if TYPE_CHECKING:
    from urc2_tasks.stages.upkeep.change import Change

SHOWN = 50
RUNBOOK = """
**Start:** trigger it with *Dry run* on, and read the log of `change`. Then trigger it again with that off.

| You see | It means | Do |
|---|---|---|
| `change` deferred | A run holds the dataset | Wait, or have a lead close its review |
| `change` failed | The form is wrong, and nothing changed | Read its log |

**Result:** the view `dataset_events` has it, in your name. The next run of `urc2_curate` releases it.
"""


def text(title: str, description: str) -> Param:
    return Param(None, type=["null", "string"], title=title, description=description)


def lines(title: str, description: str) -> Param:
    return Param(None, type=["null", "array"], items={"type": "string"}, title=title, description=description)


def change_dag(dag_id: str, description: str, runbook: str | None, params: dict[str, Param]) -> DAG:
    common = {
        "note": text("Why", "For the record."),
        "dry_run": Param(True, type="boolean", title="Dry run", description="Only log what would change."),
    }
    with DAG(
        dag_id=dag_id,
        description=description,
        doc_md=f"{runbook}{RUNBOOK}",
        schedule=None,
        params={"dataset": RUN_PARAMS["dataset"], **params, **common},
        tags={"urc2"},
        is_paused_upon_creation=False,
        default_args=task_defaults(),
    ) as dag:
        ChangeSensor(task_id="change")
    return dag


class ChangeSensor(BaseSensorOperator):
    """Sleeps until the dataset is free, then makes the change in the name of whoever triggered the DAG."""

    def execute(self, context: Context, event: object = None) -> None:
        from urc2_tasks.stages.upkeep.change import perform, preview

        form = {key: one.strip() if isinstance(one, str) else one for key, one in context["params"].items()}
        name, actor = form["dataset"], context["dag_run"].triggering_user_name or "Airflow"
        with no_pointless_retries(), _asked(self.dag_id, form, deployment := in_task()) as change:
            workspace = deployment.workspace()
            if form["dry_run"]:
                plan = preview(workspace, name, change)
            else:
                release_orphan(workspace, workspace.dataset(name).name, context)
                try:
                    plan = perform(workspace, name, change, actor=actor, note=form["note"] or "")
                except DatasetHeldError:
                    self.log.info("A run holds %s; waiting for it to end.", name)
                    raise TaskDeferred(trigger=TurnTrigger(name), method_name="execute") from None
        self.log.info(
            "%s",
            "\n".join([*plan.lines, *[plan.rows.head(SHOWN).to_csv(index=False)] * (not plan.rows.empty)]),
        )
        self.log.info("This was a dry run, and nothing was changed." if form["dry_run"] else "Done.")


@contextmanager
def _asked(dag_id: str, form: dict[str, Any], deployment: Deployment) -> Iterator["Change"]:
    from urc2_tasks.stages.configure import settings_for
    from urc2_tasks.stages.upkeep import classes, erase, reopen, replace, verify

    def needed(key: str) -> Any:
        if not form[key]:
            raise InputError(f"Fill in `{key}`.")
        return form[key]

    form = form | {
        key: [one.strip() for one in form.get(key) or () if one.strip()] for key in ("ids", "files")
    }
    ids = form["ids"]
    with ExitStack() as copies:
        match dag_id, form.get("action"):
            case "urc2_correct", "withdraw":
                yield replace.Withdraw(needed("round"))
            case "urc2_correct", _:
                workspace = deployment.workspace()
                paths = [copies.enter_context(workspace.store.fetched(one)) for one in needed("files")]
                intake = settings_for(workspace, form["dataset"]).intake
                yield replace.Replace(paths, form["round"], form["split"], intake.columns, intake.encoding)
            case "urc2_classes", "rename":
                yield classes.Rename(needed("class"), needed("to"))
            case "urc2_classes", "merge":
                yield classes.Merge(needed("class"), needed("to"))
            case "urc2_classes", "retire":
                yield classes.Retire(needed("class"))
            case "urc2_classes", _:
                yield classes.Add(needed("class"), ids, form["words"] or "")
            case "urc2_reopen", _:
                where = reopen.conditions(form["where"] or ())
                yield reopen.Reopen(ids, where, form["contains"] or "", form["votes"])
            case "urc2_verify", "finish":
                yield verify.Finish()
            case "urc2_verify", _:
                yield verify.Verify(form["dev"], form["test"], form["votes"])
            case _:
                yield erase.Erase(ids, deployment.intake().inbox)
