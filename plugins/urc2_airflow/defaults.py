"""What all our DAGs have in common."""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, BaseOperator, Param

from urc2_airflow.notifications import on_failure
from urc2_airflow.options import options


def text(title: str, description: str) -> Param:
    return Param(None, type=["null", "string"], title=title, description=description)


def lines(title: str, description: str) -> Param:
    return Param(None, type=["null", "array"], items={"type": "string"}, title=title, description=description)


def number(title: str, description: str, least: int = 1) -> Param:
    return Param(None, type=["null", "integer"], minimum=least, title=title, description=description)


RUN_PARAMS = {
    "dataset": Param(type="string", minLength=1, title="Dataset", description="Its name, as under Review."),
    "config": text(
        "Profile or settings file",
        "cpu, gpu, paper, or a TOML file's path or URL. Empty: the dataset's own settings.",
    ),
    "set": lines(
        "Single settings", "One KEY=VALUE a line, such as review.budget=100 or loop.max_iterations=1."
    ),
    "replay_votes": text(
        "Recorded votes", "The path or URL of a vote file that answers the review in place of people."
    ),
    "dry_run": Param(
        False,
        type="boolean",
        title="Dry run",
        description="Change nothing, and show what would change in the log of wait_for_review.",
    ),
}
"""The form of every DAG that starts a run."""


def our_dag(dag_id: str, description: str, runbook: str | None, params: dict[str, Param], **more: Any) -> DAG:
    """Unless it is given a schedule, it runs only when it is triggered."""
    chosen = options()
    of_tasks = {
        "retries": chosen.retries,
        "retry_delay": timedelta(seconds=chosen.retry_seconds),
        "retry_exponential_backoff": 2,
        "trigger_rule": "none_failed",  # A stage with no jobs is skipped.
        "on_failure_callback": on_failure,
    }
    return DAG(
        dag_id=dag_id,
        description=description,
        doc_md=runbook,
        schedule=more.pop("schedule", None),
        params=params,
        tags={"urc2"},
        is_paused_upon_creation=False,
        default_args=of_tasks,
        **more,
    )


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
