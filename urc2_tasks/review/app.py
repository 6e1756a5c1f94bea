"""The application, and what it answers when something goes wrong."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from urc2_tasks.errors import InputError, RunEndedError, Urc2Error
from urc2_tasks.ledger.db.database import OperationalError
from urc2_tasks.report.advice import in_browser
from urc2_tasks.review.access import Host
from urc2_tasks.review.manage import routes as manage
from urc2_tasks.review.middleware import Guard
from urc2_tasks.review.pages import refusal
from urc2_tasks.review.routes import router

log = logging.getLogger(__name__)


def create_app(host: Host) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.host = host
    app.add_middleware(Guard, host=host)
    app.mount("/static", StaticFiles(packages=[("urc2_tasks.review", "static")]))
    for its in (router, manage.router):
        app.include_router(its)
    for kind in (HTTPException, RequestValidationError, Urc2Error, OperationalError, TimeoutError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        return refusal(request, 422, " ".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors()))
    if isinstance(error, InputError | RunEndedError):
        return refusal(request, 409, in_browser(str(error)))
    # The cause names hosts and users, which are not for every reviewer.
    log.warning("The desk cannot use the ledger: %s", str(error) or "it did not answer in time")
    return refusal(request, 503, "The ledger is busy or out of reach. The server's log has the cause.")
