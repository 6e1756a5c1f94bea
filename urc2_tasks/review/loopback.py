"""The desk for one person with no Airflow. A key under URC2_HOME stands for the login."""

import asyncio
import logging
import math
import re
import secrets
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse, Response

from urc2_tasks import home
from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.ledger.runs import RunRecord
from urc2_tasks.review.access import THREADS, Caller, Host
from urc2_tasks.review.app import create_app
from urc2_tasks.runner.background import Order
from urc2_tasks.runner.supervisor import Supervisor

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
QUIET = 70
"""Seconds with no request after which no page is open. A tab in the background asks once a minute."""


def key_file() -> Path:
    return home.home() / "desk.key"


def key() -> str:
    """Other accounts of this machine can reach loopback too, but cannot read this file."""
    path = key_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(24))
    return path.read_text().strip()


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Give another with --port.") from None


def listen_as_before(dataset: str) -> socket.socket:
    """On the port of this dataset's last run, where a page may still be trying to send a vote."""
    path = home.home() / "desk-ports" / dataset
    before = int(path.read_text() or 0) if path.exists() else 0
    try:
        listener = socket.create_server((HOST, before))
    except OSError:
        log.warning("The desk's port, %d, is in use. It takes another, so open the link below.", before)
        listener = socket.create_server((HOST, 0))
    path.parent.mkdir(0o700, exist_ok=True)
    path.write_text(str(listener.getsockname()[1]))
    return listener


@dataclass
class Served:
    address: str
    """`/enter?key=…` there lets a browser in."""
    first_page: str
    wanted_until: float = -math.inf
    """On the monotonic clock."""

    @property
    def is_wanted(self) -> bool:
        return time.monotonic() < self.wanted_until

    def note_request(self, path: str) -> None:
        """A report runs no script, so it cannot tell that it is still open."""
        until = math.inf if re.search(r"/reports(/\d+)?$", path) else time.monotonic() + QUIET
        self.wanted_until = max(self.wanted_until, until)

    def stay_while_wanted(self, most_seconds: float) -> None:
        end = time.monotonic() + most_seconds
        while self.is_wanted and time.monotonic() < end:
            time.sleep(0.2)


@contextmanager
def serving(login: str, listener: socket.socket, dataset: str | None) -> Iterator[Served]:
    """With a dataset, the desk serves a command that drives its run, and the link opens its review."""
    served = Served(f"http://{HOST}:{listener.getsockname()[1]}", f"/datasets/{dataset}" if dataset else "/")
    workspace = Workspace(open_ledger(home.database_url(), pool=THREADS), Store(home.artifact_root()))
    app = _app(login, key(), served, supervisor := Supervisor(workspace, dataset is None))
    # asyncio turns Nagle's algorithm off only on sockets of its own making. It costs 40 ms an answer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        with supervisor.watching():
            yield served
    finally:
        server.should_exit = True
        thread.join()


@dataclass(frozen=True)
class LocalScheduler:
    supervisor: Supervisor

    async def submit(self, request: Request, order: Order) -> None:
        await asyncio.to_thread(self.supervisor.submit, order)

    async def allow_cancel(self, request: Request, token: str) -> None:
        """Whoever has the key may do what the command line can."""

    def resumes(self, run: RunRecord) -> bool:
        return self.supervisor.resumes(run)

    def default_profile(self) -> None:
        """That of this machine."""

    def link(self, token: str) -> None:
        """It keeps no record of its own."""


def local_host(identify: Callable[[Request], Awaitable[Caller]], supervisor: Supervisor) -> Host:
    def inbox() -> Inbox:
        home.create_inbox()
        return Inbox(home.private_archives(home.inbox()))

    workspace = supervisor.workspace
    return Host(
        identify, lambda: workspace.ledger, lambda: workspace.store, inbox, LocalScheduler(supervisor)
    )


def _app(login: str, secret: str, served: Served, supervisor: Supervisor) -> FastAPI:
    outer = FastAPI(openapi_url=None)
    # All ports of a host share their cookies, so each home needs a name of its own.
    cookie = f"urc2_desk_{fingerprint(str(key_file()))}"

    def opens(offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), secret.encode())

    async def identify(request: Request) -> Caller:
        if not opens(request.cookies.get(cookie, "")):
            raise HTTPException(401, "Open the link that the command printed.")
        served.note_request(request.url.path)
        return Caller(login, leads_all=lambda: True)

    @outer.get("/enter")
    async def enter(key: str = "") -> Response:
        answer = RedirectResponse(served.first_page, 303)
        if opens(key):
            answer.set_cookie(cookie, secret, httponly=True, samesite="lax")
        return answer

    outer.mount("/", create_app(local_host(identify, supervisor)))
    return outer
