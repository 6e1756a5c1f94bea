"""Frees a dataset when its DAG run fails, also when an operator marks it failed and no callback runs."""

import threading
from typing import Any

from airflow.listeners import hookimpl

from urc2_airflow.ownership import owner_of, release


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    if dag_run.dag_id.startswith("urc2_"):
        # This is the scheduler or the API server, and neither may wait for the ledger.
        arguments = (owner_of(dag_run), f"its DAG run failed: {msg}")
        threading.Thread(target=release, args=arguments, daemon=True).start()
