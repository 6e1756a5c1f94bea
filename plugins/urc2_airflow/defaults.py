"""What the tasks of all our DAGs have in common."""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import BaseOperator

from urc2_airflow.notifications import on_failure
from urc2_airflow.options import options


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
    """One run of `urc2_curate` for each set of arguments that `planning` returns, and none twice."""
    TriggerDagRunOperator.partial(
        task_id=task_id,
        trigger_dag_id="urc2_curate",
        logical_date=None,
        skip_when_already_exists=True,
        execution_timeout=timedelta(minutes=10),
    ).expand_kwargs(planning.output)
