"""The places where a run sleeps, holding no worker."""

import json
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import TaskDeferred

from urc2_airflow.deployment import Deployment, in_task
from urc2_airflow.driver import driving
from urc2_airflow.forms import checked_params, listed
from urc2_airflow.notifications import notify
from urc2_airflow.ownership import find_run, no_pointless_retries, owner_of, release_orphan
from urc2_airflow.triggers import ApprovalTrigger, ReviewTrigger, TurnTrigger
from urc2_tasks.errors import InputError

if TYPE_CHECKING:
    from urc2_tasks.core.workspace import Workspace
    from urc2_tasks.ledger.runs import Kind
    from urc2_tasks.runner.run_lock import RunRequest

FIELDS = {
    "person": "label.person",
    "votes": "certify.votes",
    "round": "certify.round",
    "target": "review.target_error",
}
"""The settings that a form may have a field for."""


class RunLockSensor(BaseSensorOperator):
    """Checks the form, then starts the ledger's run once the dataset is free. Returns the run's id."""

    def __init__(self, *, kind: "Kind", **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind

    def execute(self, context: Context, event: object = None) -> int:
        from urc2_tasks.runner import run_lock

        with no_pointless_retries():
            dag_run, name = context["dag_run"], checked_params(context)["dataset"].strip()
            deployment = in_task()
            workspace = deployment.workspace()
            if (earlier := find_run(workspace, owner_of(dag_run))) and earlier.record.is_complete:
                return earlier.id
            release_orphan(workspace, workspace.dataset(name).name, context)
            # Check the form at first, and again when the dataset is free.
            if event is None or run_lock.holder(workspace, name) is None:
                request = _request(deployment, workspace, name, context["params"], self.kind)
                if not earlier and (done := request.done_already(dag_run.run_after)):
                    self.log.info("Run %d has just done this very work, so there is nothing to do.", done.id)
                    return done.id
                if run := request.acquire("airflow", owner_of(dag_run)):
                    return run.id
        self.log.info("Another run holds %s; waiting for it to end.", name)
        raise TaskDeferred(trigger=TurnTrigger(name), method_name="execute")


class ReviewSensor(BaseSensorOperator):
    """Asks for votes wave by wave, for at most `review.timeout_hours`. A dry run ends here."""

    def execute(self, context: Context, event: object = None) -> None:
        with driving(context) as driver:
            run = driver.run
            if run.record.is_complete:
                return
            run.require_active()
            replay = typed(context["params"]["replay_votes"])
            if run.settings.dry_run:
                lines = driver.after_scoring(lambda run: driver.pipeline.preview(run, replay)).lines
                self.log.info("%s", "\n".join(lines))
            elif driver.after_scoring(lambda run: driver.pipeline.review(run, replay)):
                self.log.info("To review, open Review in the navigation, and there %s.", run.dataset.name)
                notify(driver.workspace, context)
                self.defer(trigger=ReviewTrigger(run.id), method_name="execute")


class ApprovalSensor(BaseSensorOperator):
    """Freezes the decisions, and waits for an operator if they change too many labels."""

    def execute(self, context: Context, event: object = None) -> None:
        with driving(context) as driver:
            run = driver.run
            if not run.record.is_complete and driver.after_scoring(driver.pipeline.waits_for_approval):
                self.log.info("To approve: trigger urc2_approve for run %d of %s.", run.id, run.dataset.name)
                notify(driver.workspace, context)
                self.defer(trigger=ApprovalTrigger(run.id), method_name="execute")


def _request(
    deployment: Deployment, workspace: "Workspace", name: str, form: Any, kind: "Kind"
) -> "RunRequest":
    from urc2_tasks.datasets.settings import settings_for
    from urc2_tasks.runner.run_lock import RunRequest
    from urc2_tasks.stages.review import recorded_votes

    dataset, options = workspace.dataset(name), deployment.options
    if form.get("follows_run"):
        if form["dry_run"]:
            raise InputError("A dry run starts a chain of its own; leave `follows_run` empty.")
        if given := [key for key in ("config", "set") if "".join(form[key] or ()).strip()]:
            raise InputError(f"A chain keeps its settings; leave {listed(given)} or `follows_run` empty.")
        return RunRequest(workspace, dataset, workspace.run(form["follows_run"]))
    # What counts is the GPU of the job's container, not this worker's.
    profile = "gpu" if options.gpus else None if options.runner == "local" else "cpu"
    overrides = [*(form["set"] or ()), *["dry_run=true"] * form["dry_run"]]
    for field, key in FIELDS.items():
        if value := typed(form[field]) if isinstance(form.get(field), str) else form.get(field):
            overrides.append(f"{key}={json.dumps(value, ensure_ascii=False)}")
    settings = settings_for(workspace, name, typed(form["config"]), overrides, profile)
    if replay := typed(form["replay_votes"]):
        recorded_votes(workspace.store, dataset, replay, settings.intake.encoding)
    return RunRequest(workspace, dataset, settings, kind)


def typed(value: str | None) -> str | None:
    return (value or "").strip() or None
