"""What the tasks of all our DAGs have in common."""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import BaseOperator, Param

from urc2_airflow.notifications import on_failure
from urc2_airflow.options import options

RUN_PARAMS = {
    "dataset": Param(type="string", minLength=1, title="Dataset", description="Its name, as under Review."),
    "config": Param(
        None,
        type=["null", "string"],
        title="Profile or settings file",
        description="cpu, gpu, paper, or a TOML file's path or URL. Empty: the dataset's own settings.",
    ),
    "set": Param(
        None,
        type=["null", "array"],
        items={"type": "string"},
        title="Single settings",
        description="One KEY=VALUE a line, such as review.budget=100 or loop.max_iterations=1.",
    ),
    "replay_votes": Param(
        None,
        type=["null", "string"],
        title="Recorded votes",
        description="The path or URL of a vote file that answers the review in place of people.",
    ),
    "dry_run": Param(
        False,
        type="boolean",
        title="Dry run",
        description="Change nothing, and show what would change in the log of wait_for_review.",
    ),
}
"""The form of every DAG that starts a run."""


def task_defaults() -> dict[str, Any]:
    chosen = options()
    return {
        "retries": chosen.retries,
        "retry_delay": timedelta(seconds=chosen.retry_seconds),
        "retry_exponential_backoff": 2,
        "trigger_rule": "none_failed",  # A stage with no jobs is skipped.
        "on_failure_callback": on_failure,
    }


def trigger_curation(task_id: str, planning: BaseOperator) -> None:
    """One run of `urc2_curate` for each set of arguments that `planning` returns, and none twice.

    The arguments may name another DAG.
    """
    TriggerDagRunOperator.partial(
        task_id=task_id,
        trigger_dag_id="urc2_curate",
        logical_date=None,
        skip_when_already_exists=True,
        execution_timeout=timedelta(minutes=10),
    ).expand_kwargs(planning.output, strict=False)
