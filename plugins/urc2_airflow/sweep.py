"""The tasks of `urc2_ingest`: emptying the inbox, polling SQL sources, and finding what needs doing."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from urc2_airflow.deployment import in_task, source_url
from urc2_airflow.forms import checked_params
from urc2_airflow.notifications import notify
from urc2_airflow.operators import ShortOperator
from urc2_airflow.ownership import has_ended, no_pointless_retries, release_orphan
from urc2_tasks.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from urc2_tasks.inbox.process import Intake


class InboxOperator(ShortOperator):
    def execute(self, context: Context) -> None:
        from urc2_tasks.inbox.poll import poll_all

        with no_pointless_retries():
            only, intake = (checked_params(context)["dataset"] or "").strip() or None, in_task().intake()
            if only:
                _check_known(only, intake)
            try:
                taken = intake.take(only)
            finally:  # After the files, among which may be new settings.
                poll_all(intake.workspace, intake.inbox, source_url, only)
        self.log.info("Looked at %d new files in %s", len(taken), intake.inbox.url())


class SweepOperator(ShortOperator):
    """Frees orphans and sends notices. Returns the arguments that wake each dataset with work to do."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from urc2_tasks.inbox.schedule import due_runs
        from urc2_tasks.ledger import datasets
        from urc2_tasks.runner import actions

        with no_pointless_retries():
            workspace = in_task().workspace()
        with workspace.ledger.read() as connection:
            names = datasets.names(connection)
        for name in names:
            release_orphan(workspace, name, context)
        actions.sweep(workspace.ledger, lambda token: has_ended(context, token))
        notify(workspace, context)
        triggers = []
        for due in due_runs(workspace):
            run_id = f"{due.dataset.replace('.', '_')}__{due.reason}__{due.token}"
            dag_id = f"urc2_{due.kind}"
            if context["ti"].get_dr_count(dag_id=dag_id, run_ids=[run_id]):
                self.log.info("%s has been woken already, as %s.", due.dataset, run_id)
            else:
                conf = {"dataset": due.dataset, "set": due.overrides}
                triggers.append({"trigger_dag_id": dag_id, "trigger_run_id": run_id, "conf": conf})
        return triggers


def _check_known(name: str, intake: "Intake") -> None:
    from urc2_tasks.ledger import datasets, polls

    with intake.workspace.ledger.read() as connection:
        known = {*datasets.names(connection), *polls.configured(connection)}
    known |= {file.dataset for file in intake.inbox.delivered()}
    if name not in known:
        raise InputError(
            f"There is no dataset {name!r}, and the inbox has no file for one.{did_you_mean(name, known)}"
        )
