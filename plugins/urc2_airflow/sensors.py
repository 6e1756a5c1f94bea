"""The two places where a run sleeps, holding no worker."""

from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import TaskDeferred

from urc2_airflow.ownership import dag_run_of, driving, find_run, no_pointless_retries, owner_of
from urc2_airflow.triggers import ReviewTrigger, TurnTrigger


class TurnSensor(BaseSensorOperator):
    """Checks the form, then starts the ledger's run once the dataset is free. Returns the run's id."""

    def execute(self, context: Context, event: object = None) -> int:
        from urc2_tasks.formats.votes import read_votes
        from urc2_tasks.profiles import load_settings
        from urc2_tasks.stages import turn
        from urc2_tasks.stages.workspace import Workspace

        form, owner = context["params"], owner_of(context["dag_run"])
        with no_pointless_retries():
            workspace = Workspace.open()
            if (earlier := find_run(workspace, owner)) and earlier.record.state == "published":
                return earlier.id
            dataset = workspace.dataset(form["dataset"].strip())
            turn.sweep(workspace, dataset.name, partial(_has_ended, context["ti"]))
            held = turn.holder(workspace, dataset.name)
            if event is None or held is None:  # Check the form at first, and again when the turn has come.
                if replay := _replay_file(context):
                    read_votes(replay, dataset.task)
                basis = (
                    workspace.run(form["follows_run"])
                    if form["follows_run"]
                    else load_settings(_typed(form["config"]), form["set"] or (), preset=dataset.task.preset)
                )
                if run := turn.Application(workspace, dataset, basis).take_turn("airflow", owner):
                    return run.id
        self.log.info("Another run holds %s; waiting for it to end.", dataset.name)
        raise TaskDeferred(trigger=TurnTrigger(dataset.name), method_name="execute")


class ReviewSensor(BaseSensorOperator):
    """Waits until every request has its vote, or until `review.timeout_hours` have passed."""

    def execute(self, context: Context, event: object = None) -> None:
        from urc2_tasks.stages import review

        with driving(context) as run:
            if run.record.state == "published":
                return
            run.require_active()
            if event is None:
                review.begin(run, _replay_file(context))
            if not review.is_over(run.ledger, run.id):
                self.log.info("To review: urc2 review export %s queue.csv", run.dataset.name)
                self.defer(trigger=ReviewTrigger(run.id), method_name="execute")


def _typed(value: str | None) -> str | None:
    return (value or "").strip() or None


def _replay_file(context: Context) -> Path | None:
    name = _typed(context["params"]["replay_votes"])
    return Path(name) if name else None


def _has_ended(task_instance: Any, owner: str) -> bool:
    dag_id, run_id = dag_run_of(owner)
    return not task_instance.get_dr_count(dag_id=dag_id, run_ids=[run_id], states=["queued", "running"])
