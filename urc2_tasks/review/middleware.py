"""What every request passes before it reaches a route, and the headers of every answer."""

import re

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from urc2_tasks.datasets.pending_files import MOST_BYTES, TOO_LARGE
from urc2_tasks.review.access import Host
from urc2_tasks.review.pages import refusal

MAX_BODY = 2**20
UPLOAD = re.compile(r"/datasets/[^/]+/files$")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, host: Host) -> None:
        self.app, self.host = app, host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, answer = Request(scope), self.app
        try:
            request.state.caller = await self.host.identify(request)
            if request.method not in ("GET", "HEAD"):
                _check_post(request.headers, is_file=bool(UPLOAD.search(scope["path"])))
        except HTTPException as error:
            answer = refusal(request, error.status_code, error.detail)
        return await answer(scope, receive, send_with_headers)


def _check_post(headers: Headers, is_file: bool) -> None:
    """No form can send these types, and a script of another site that does is named by its browser."""
    if site := headers.get("sec-fetch-site"):
        foreign = site != "same-origin"
    else:
        ours = (headers.get("host"), headers.get("x-forwarded-host"))
        foreign = "origin" in headers and headers["origin"].partition("://")[2] not in ours
    kinds = ("application/json", *["application/octet-stream"] * is_file)
    if foreign or headers.get("content-type", "").partition(";")[0].strip() not in kinds:
        raise HTTPException(403, "The desk takes only JSON and uploads, and only from its own pages.")
    most = MOST_BYTES if is_file else MAX_BODY
    if int(headers.get("content-length", most + 1)) > most:
        stated = f"A request must state its length, of at most {most:,} bytes."
        raise HTTPException(413, TOO_LARGE if is_file else stated)
