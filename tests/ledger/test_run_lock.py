import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import IntegrityError

from tests import toy
from urc2_tasks.errors import RunEndedError
from urc2_tasks.ledger.db import tables
from urc2_tasks.runner import run_lock
from urc2_tasks.runner.pipeline import CURATE


@pytest.fixture
def application(workspace, tmp_path):
    return run_lock.RunRequest(workspace, toy.load(workspace, tmp_path), toy.settings(tmp_path))


def test_of_eight_at_once_one_gets_the_turn(application):
    with ThreadPoolExecutor(8) as pool:
        started = list(pool.map(lambda n: application.acquire("airflow", f"owner {n}"), range(8)))
    assert sum(run is not None for run in started) == 1


def test_an_owner_that_asks_again_gets_its_own_run(application):
    assert application.acquire("airflow", "me").id == application.acquire("airflow", "me").id


def test_the_database_itself_allows_one_active_run(workspace, application):
    application.acquire("airflow", "me")
    columns = ", ".join(column.name for column in tables.runs.c if column.name != "id")
    with pytest.raises(IntegrityError, match=r"(?i)unique"), workspace.ledger.write() as connection:
        connection.exec_driver_sql(f"INSERT INTO runs ({columns}) SELECT {columns} FROM runs")


def test_a_worker_that_comes_back_is_refused(workspace, application, urc2):
    run = application.acquire("airflow", "thought dead")
    for step in CURATE.before_review[:-1]:
        step.jobs(run)
    urc2("cancel", "toy")
    assert application.acquire("airflow", "next")
    with pytest.raises(RunEndedError, match="cancelled"):
        CURATE.before_review[-1].jobs(run)
    with pytest.raises(RunEndedError, match="cancelled"):
        CURATE.review(run, None)
    assert urc2.sql("SELECT * FROM lane_decisions").empty


def test_a_sweep_frees_only_what_nothing_drives(workspace, application):
    alive = application.acquire("cli", run_lock.this_process())
    run_lock.sweep(workspace, "toy")
    assert run_lock.cancel(workspace, "toy").id == alive.id

    application.acquire("cli", f"{socket.gethostname()}:1:0")
    run_lock.sweep(workspace, "toy")
    assert application.acquire("airflow", "a DAG run")

    run_lock.sweep(workspace, "toy")
    run_lock.sweep(workspace, "toy", lambda owner: False)
    assert run_lock.holder(workspace, "toy")
    run_lock.sweep(workspace, "toy", lambda owner: True)
    assert run_lock.holder(workspace, "toy") is None
