"""The desk for one person with no Airflow. A key under URC2_HOME stands for the login."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse, Response

from urc2_tasks import home
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.migrate import open_ledger
from urc2_tasks.review.access import THREADS, Caller, Host
from urc2_tasks.review.app import create_app

HOST = "127.0.0.1"
COOKIE = "urc2_desk"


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


@contextmanager
def serving(login: str, port: int) -> Iterator[str]:
    """Yields the address. `/enter?key=…` there lets a browser in."""
    app = _app(login, key())
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Give another with --port.") from None
    # asyncio turns Nagle's algorithm off only on sockets of its own making. It costs 40 ms an answer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://{HOST}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def _app(login: str, secret: str) -> FastAPI:
    ledger, outer = open_ledger(home.database_url(), pool=THREADS), FastAPI(openapi_url=None)

    def opens(offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), secret.encode())

    async def identify(request: Request) -> Caller:
        if not opens(request.cookies.get(COOKIE, "")):
            raise HTTPException(401, "Open the link that `urc2 desk` printed.")
        return Caller(login, leads_all=lambda: True)

    @outer.get("/enter")
    async def enter(key: str = "") -> Response:
        answer = RedirectResponse("/", 303)
        if opens(key):
            answer.set_cookie(COOKIE, secret, httponly=True, samesite="lax")
        return answer

    outer.mount("/", create_app(Host(identify, lambda: ledger)))
    return outer
