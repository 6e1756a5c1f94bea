"""The places where a run sleeps, holding no worker."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import TaskDeferred

from urc2_airflow.deployment import Deployment, in_task
from urc2_airflow.driver import driving
from urc2_airflow.forms import checked_params
from urc2_airflow.links import DatasetLink, dataset_url
from urc2_airflow.notifications import notify
from urc2_airflow.ownership import (
    find_run,
    no_pointless_retries,
    owner_of,
    recorded,
    release_orphan,
    token_of,
)
from urc2_airflow.triggers import ApprovalTrigger, ReviewTrigger, TurnTrigger
from urc2_tasks.errors import InputError
from urc2_tasks.runner.forms import listed, run_settings

if TYPE_CHECKING:
    from urc2_tasks.core.workspace import Workspace
    from urc2_tasks.ledger.runs import Kind
    from urc2_tasks.runner.run_lock import RunRequest


class RunLockSensor(BaseSensorOperator):
    """Checks the form, then starts the ledger's run once the dataset is free. Returns the run's id."""

    operator_extra_links = (DatasetLink(),)
    dataset_url = ""

    def __init__(self, *, kind: "Kind", **options: Any) -> None:
        super().__init__(**options)
        self.kind = kind

    def execute(self, context: Context, event: object = None) -> int:
        with no_pointless_retries():
            name, deployment = checked_params(context)["dataset"].strip(), in_task()
            workspace = deployment.workspace()
            earlier = find_run(workspace, owner_of(context["dag_run"]))
            self.dataset_url = dataset_url(workspace.dataset(name).name)
            if earlier and earlier.record.is_complete:
                return earlier.id
            with recorded(workspace, name, context) as record:
                if run_id := self._start(context, deployment, workspace, event is None, bool(earlier)):
                    record.started(run_id)
                    self.log.info("This is run %d of %s: %s", run_id, name, self.dataset_url)
                    return run_id
                record.waits()
        self.log.info("Another run holds %s; waiting for it to end.", name)
        raise TaskDeferred(trigger=TurnTrigger(name), method_name="execute")

    def _start(
        self, context: Context, deployment: Deployment, workspace: "Workspace", is_first: bool, has_run: bool
    ) -> int | None:
        from urc2_tasks.runner import run_lock

        dag_run, name = context["dag_run"], context["params"]["dataset"].strip()
        release_orphan(workspace, name, context)
        # Check the form at first, and again when the dataset is free.
        if not is_first and run_lock.holder(workspace, name):
            return None
        request = _request(deployment, workspace, name, context["params"], self.kind)
        if not has_run and (done := request.done_already(dag_run.run_after)):
            self.log.info("Run %d has just done this very work, so there is nothing to do.", done.id)
            return done.id
        run = request.acquire("airflow", owner_of(dag_run))
        return run.id if run else None


class ReviewSensor(BaseSensorOperator):
    """Asks for votes wave by wave, for at most `review.timeout_hours`. A dry run ends here."""

    def execute(self, context: Context, event: object = None) -> None:
        from urc2_tasks.runner.actions import Record

        with driving(context) as driver:
            run = driver.run
            if run.record.is_complete:
                return
            run.require_active()
            replay = typed(context["params"]["replay_votes"])
            if run.settings.dry_run:
                lines = driver.after_scoring(lambda run: driver.pipeline.preview(run, replay)).lines
                Record(run.ledger, token_of(context["dag_run"])).done(lines)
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
                self.log.info(
                    "To approve run %d: %s, or urc2_approve.", run.id, dataset_url(run.dataset.name)
                )
                notify(driver.workspace, context)
                self.defer(trigger=ApprovalTrigger(run.id), method_name="execute")


def _request(
    deployment: Deployment, workspace: "Workspace", name: str, form: Any, kind: "Kind"
) -> "RunRequest":
    from urc2_tasks.runner.run_lock import RunRequest
    from urc2_tasks.stages.review import recorded_votes

    dataset = workspace.dataset(name)
    if form.get("follows_run"):
        if form["dry_run"]:
            raise InputError("A dry run starts a chain of its own; leave `follows_run` empty.")
        if given := [key for key in ("config", "set") if "".join(form[key] or ()).strip()]:
            raise InputError(f"A chain keeps its settings; leave {listed(given)} or `follows_run` empty.")
        return RunRequest(workspace, dataset, workspace.run(form["follows_run"]))
    settings = run_settings(workspace, form, deployment.profile)
    if replay := typed(form["replay_votes"]):
        recorded_votes(workspace.store, dataset, replay, settings.intake.encoding)
    return RunRequest(workspace, dataset, settings, kind)


def typed(value: str | None) -> str | None:
    return (value or "").strip() or None
