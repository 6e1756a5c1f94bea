"""The review desk behind Airflow's login."""

import threading
import time

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import ConnectionDetails
from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from fastapi import FastAPI, HTTPException, Request

from urc2_airflow.deployment import RELOAD_EVERY, Deployment
from urc2_airflow.options import options
from urc2_airflow.orders import DagScheduler
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.review.access import THREADS, Caller, Host
from urc2_tasks.review.app import create_app


def create() -> FastAPI:
    ledger, places = _CurrentLedger(), (lambda: Deployment.load().store(), lambda: Deployment.load().inbox())
    return create_app(Host(_identify, ledger, *places, DagScheduler(ledger)))


async def _identify(request: Request) -> Caller:
    try:
        user = await get_user(request, None, await bearer_scheme(request))
    except HTTPException:
        raise HTTPException(401, "Log in to Airflow, then open this page again.") from None
    # Whoever may edit the ledger's Connection could reach all that a lead can.
    ledger = ConnectionDetails(conn_id=options().ledger_conn_id)
    return Caller(
        user.get_name(),
        leads_all=lambda: get_auth_manager().is_authorized_connection(
            method="PUT", user=user, details=ledger
        ),
    )


class _CurrentLedger:
    """Follows the Connection, and keeps its pool while that names the same ledger."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ledger: Ledger | None = None
        self._url, self._loaded_at = "", 0.0

    def __call__(self) -> Ledger:
        with self._lock:
            if self._ledger is None or time.monotonic() > self._loaded_at + RELOAD_EVERY:
                url = Deployment.load().database_url
                if self._ledger is None or url != self._url:
                    self._ledger, self._url = open_ledger(url, pool=THREADS), url
                self._loaded_at = time.monotonic()
            return self._ledger
