"""Follows our DAG runs from the scheduler and the API server, neither of which may wait for the ledger.

It frees a dataset when a DAG run fails, also when an operator marks it failed and no callback runs. And it
gives each DAG run a note with the dataset, the run's number and a link, which a task cannot do.
"""

import logging
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from airflow.listeners import hookimpl

from urc2_airflow.deployment import Deployment
from urc2_airflow.links import dataset_url
from urc2_airflow.ownership import find_run, owner_of, release, token_of
from urc2_tasks.runner.pipeline import PIPELINES

log = logging.getLogger(__name__)

PAUSES = (5, 10, 20, 40, 80, 160, 320)
"""Seconds between looks for the run of a new DAG run. One that waits longer is named at its end."""
OUR_LINE = re.compile(r"^\[(Run \d+ of )?[\w.-]+\]\(\S*/overview\)\n*", re.MULTILINE)
NOTE_LENGTH = 1000
WITH_RUNS = [f"urc2_{kind}" for kind in PIPELINES]


@hookimpl
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    _follow(dag_run, PAUSES)


@hookimpl
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    _follow(dag_run, (0,))


@hookimpl
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    if _dataset_of(dag_run) or dag_run.dag_id in WITH_RUNS:
        _aside(_release, owner_of(dag_run), token_of(dag_run), msg)
    _follow(dag_run, (0,))


def _dataset_of(dag_run: Any) -> str | None:
    name = (dag_run.conf or {}).get("dataset") if dag_run.dag_id.startswith("urc2_") else None
    return name.strip() if isinstance(name, str) and re.fullmatch(r"[\w.-]{1,64}", name.strip()) else None


def _follow(dag_run: Any, pauses: tuple[int, ...]) -> None:
    if dataset := _dataset_of(dag_run):
        owner = owner_of(dag_run) if dag_run.dag_id in WITH_RUNS else None
        _aside(_name, dag_run.id, dataset, owner, pauses)


def _aside(work: Callable[..., None], *arguments: object) -> None:
    def attempt() -> None:
        try:
            work(*arguments)
        except Exception as error:
            log.warning("URC² could not follow a DAG run: %s", error)

    threading.Thread(target=attempt, daemon=True).start()


def _release(owner: str, token: str, message: str) -> None:
    from urc2_tasks.runner import actions

    release(workspace := Deployment.load().workspace(), owner, f"its DAG run failed: {message}")
    actions.end(workspace.ledger, token)


def _name(dag_run_id: int, dataset: str, owner: str | None, pauses: tuple[int, ...]) -> None:
    for pause in pauses:
        time.sleep(pause)
        run = find_run(Deployment.load().workspace(), owner) if owner else None
        _note(dag_run_id, f"[{f'Run {run.id} of ' if run else ''}{dataset}]({dataset_url(dataset)})")
        if run or not owner:
            return


def _note(dag_run_id: int, line: str) -> None:
    """What a person has written there stays."""
    from airflow.models import DagRun
    from airflow.utils.session import create_session

    with create_session(scoped=False) as session:
        if dag_run := session.get(DagRun, dag_run_id):
            note = f"{line}\n\n{OUR_LINE.sub('', dag_run.note or '')}".strip()
            if note != dag_run.note and len(note) <= NOTE_LENGTH:
                dag_run.note = note
