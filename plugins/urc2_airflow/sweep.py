"""The tasks of `urc2_ingest`: emptying the inbox, and finding what needs doing."""

from typing import Any

from airflow.sdk import Context

from urc2_airflow.deployment import in_task
from urc2_airflow.notifications import notify
from urc2_airflow.operators import ShortOperator
from urc2_airflow.ownership import release_orphan


class InboxOperator(ShortOperator):
    def execute(self, context: Context) -> None:
        intake = in_task().intake()
        taken = intake.take((context["params"]["dataset"] or "").strip() or None)
        self.log.info("Looked at %d new files in %s", len(taken), intake.inbox.url())


class SweepOperator(ShortOperator):
    """Frees orphans and sends notices. Returns the arguments that wake each dataset with work to do."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from urc2_tasks.ledger import datasets
        from urc2_tasks.stages.waking import wake_ups

        workspace = in_task().workspace()
        with workspace.ledger.read() as connection:
            names = datasets.names(connection)
        for name in names:
            release_orphan(workspace, name, context)
        notify(workspace, context)
        triggers = []
        for wake_up in wake_ups(workspace):
            run_id = f"{wake_up.dataset.replace('.', '_')}__{wake_up.reason}__{wake_up.token}"
            dag_id = f"urc2_{wake_up.kind}"
            if context["ti"].get_dr_count(dag_id=dag_id, run_ids=[run_id]):
                self.log.info("%s has been woken already, as %s.", wake_up.dataset, run_id)
            else:
                conf = {"dataset": wake_up.dataset, "set": wake_up.overrides}
                triggers.append({"trigger_dag_id": dag_id, "trigger_run_id": run_id, "conf": conf})
        return triggers
