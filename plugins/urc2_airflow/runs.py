"""The DAG of a pipeline."""

from airflow.sdk import DAG, BaseOperator, Param, chain

from urc2_airflow.defaults import RUN_PARAMS, our_dag, trigger_curation
from urc2_airflow.operators import PublishOperator, StepOperator
from urc2_airflow.sensors import ApprovalSensor, ReviewSensor, RunLockSensor
from urc2_airflow.stage import StageOperator
from urc2_tasks.runner.pipeline import CURATE, Pipeline, Step


def pipeline_dag(pipeline: Pipeline, description: str, runbook: str | None, params: dict[str, Param]) -> DAG:
    # Runs that sleep in review count as active, so the ledger serialises them and this limit must not.
    with our_dag(
        f"urc2_{pipeline.kind}", description, runbook, RUN_PARAMS | params, max_active_runs=10_000
    ) as dag:
        chain(
            RunLockSensor(task_id="take_turn", kind=pipeline.kind),
            *_tasks(pipeline.before_review),
            ReviewSensor(task_id="wait_for_review"),
            *([ApprovalSensor(task_id="wait_for_approval")] if pipeline.approver else []),
            *_tasks(pipeline.after_review),
            publish := PublishOperator(task_id="publish", kind=pipeline.kind),
        )
        if pipeline is CURATE:
            trigger_curation("next_pass", publish)
    return dag


def _tasks(steps: tuple[Step, ...]) -> list[BaseOperator]:
    tasks: list[BaseOperator] = []
    for step in steps:
        planning = StepOperator(task_id=step.name)
        tasks += [planning, StageOperator.for_jobs(step, planning)]
    return tasks
