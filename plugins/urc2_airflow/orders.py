"""The desk's orders as DAG runs. They go through Airflow's REST API, under the caller's own login."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx
from fastapi import Request

from urc2_airflow.deployment import Deployment
from urc2_airflow.links import API_SERVER, airflow_url
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import actions
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.runner.background import Order

PASSED_ON = ("authorization", "cookie", "referer")


@dataclass(frozen=True)
class DagScheduler:
    ledger: Callable[[], Ledger]

    async def submit(self, request: Request, order: Order) -> None:
        dag, _, run = order.token.partition("/")
        if _allowed(await _call(request, "GET", f"/dags/{dag}"), "trigger", dag).json()["is_paused"]:
            raise InputError(f"The DAG {dag} is paused, so nothing was done. Unpause it in Airflow.")
        body = {"dag_run_id": run, "logical_date": None, "conf": order.form}
        if (answer := await _call(request, "POST", f"/dags/{dag}/dagRuns", body)).status_code != 409:
            _allowed(answer, "trigger", dag)
        await asyncio.to_thread(self._record, order)

    async def allow_cancel(self, request: Request, token: str) -> None:
        """An empty edit of the DAG run takes the right to stop it, and goes into Airflow's audit log."""
        if path := _path(token, "dagRuns"):
            answer = await _call(request, "PATCH", f"{path}?update_mask=state", {})
            if answer.status_code in (401, 403):
                _allowed(answer, "stop a run of", token.partition("/")[0])

    def resumes(self, run: RunRecord) -> bool:
        return False

    def default_profile(self) -> str | None:
        return Deployment.load().profile

    def link(self, token: str) -> str | None:
        return (path := _path(token, "runs")) and airflow_url(path)

    def _record(self, order: Order) -> None:
        with self.ledger().write() as connection:
            actions.add(connection, order.token, order.dataset, order.kind, order.actor)


def _path(token: str, runs: str) -> str | None:
    """Of an action's token, or of a run's owner."""
    dag, slash, run = token.partition("/")
    return f"/dags/{dag}/{runs}/{quote(run.rpartition('@')[0] or run, safe='')}" if slash else None


async def _call(request: Request, method: str, path: str, body: Any = None) -> httpx.Response:
    """Within this process: the server may not reach its own public address."""
    transport = httpx.ASGITransport(request.scope[API_SERVER], raise_app_exceptions=False)
    headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
    async with httpx.AsyncClient(
        transport=transport, base_url=str(request.url.replace(path="", query=""))
    ) as client:
        return await client.request(method, f"/api/v2{path}", json=body, headers=headers)


def _allowed(answer: httpx.Response, verb: str, dag: str) -> httpx.Response:
    if answer.status_code in (401, 403):
        raise InputError(
            f"Airflow does not let you {verb} the DAG {dag}, so nothing was done. "
            "An admin can give you a role that may, such as User."
        )
    if not answer.is_success:
        cause = answer.json()["detail"] if answer.is_client_error else "its log has the cause"
        raise InputError(f"Airflow could not {verb} the DAG {dag}: {cause}")
    return answer
