"""Frees a dataset when its DAG run fails, also when an operator marks it failed and no callback runs."""

import threading
from typing import Any

from airflow.listeners import hookimpl

from urc2_airflow.deployment import Deployment
from urc2_airflow.ownership import owner_of, release
from urc2_tasks.runner.pipeline import PIPELINES


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    if dag_run.dag_id in [f"urc2_{kind}" for kind in PIPELINES]:
        # This is the scheduler or the API server, and neither may wait for the ledger.
        threading.Thread(target=_release, args=(owner_of(dag_run), msg), daemon=True).start()


def _release(owner: str, message: str) -> None:
    release(Deployment.load().workspace(), owner, f"its DAG run failed: {message}")
