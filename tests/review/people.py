"""People at a desk whose host takes the login from a header."""

import re
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from html import unescape

import uvicorn
from fastapi import HTTPException
from fastapi.testclient import TestClient

from urc2_tasks.ledger.review import team
from urc2_tasks.review.access import Caller
from urc2_tasks.review.app import create_app
from urc2_tasks.review.loopback import local_host
from urc2_tasks.runner.supervisor import Supervisor

ADMIN = "root"
HIDDEN = r'type="hidden" name="(\w+)" value="([^"]*)"'


async def identify(request):
    if (login := request.headers.get("x-login")) is None:
        raise HTTPException(401, "Log in.")
    return Caller(login, leads_all=lambda: login == ADMIN)


class Desk:
    def __init__(self, workspace, dataset="toy", **options):
        self.workspace, self.dataset = workspace, dataset
        self.supervisor = Supervisor(workspace)
        self.app = create_app(replace(local_host(identify, self.supervisor), **options))

    def person(self, login, role="reviewer"):
        if role:
            found = self.workspace.dataset(self.dataset)
            with self.workspace.ledger.write() as connection:
                team.set_role(connection, found, login, role, "the test")
        return Person(TestClient(self.app, headers={"x-login": login}), f"/datasets/{self.dataset}")

    @contextmanager
    def served(self):
        """Yields its address."""
        server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, timeout_graceful_shutdown=2))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                thread.join()


class Person:
    def __init__(self, client, at):
        self.client, self.at, self.card, self.last = client, at, None, None

    def post(self, path, status=200, **body):
        response = self.client.post(f"{self.at}/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def get(self, path):
        return self.client.get(f"{self.at}/{path}".rstrip("/")).raise_for_status()

    def upload(self, name, content, status=200, **more):
        headers = {"content-type": "application/octet-stream"}
        sent = self.client.post(
            f"{self.at}/files", params={"name": name, **more}, content=content, headers=headers
        )
        assert sent.status_code == status, sent.text
        return sent.json()

    def confirm(self, path, status=200, **choices):
        """Opens the page with these choices, and sends its form. Returns the page."""
        page = self.client.get(f"{self.at}/{path}", params=choices).raise_for_status().text
        self.sent = {name: unescape(value) for name, value in re.findall(HIDDEN, page)}
        assert self.sent, page
        self.post(path, status, **self.sent)
        return unescape(page)

    @property
    def progress(self):
        return self.get("progress").json()

    @property
    def sees(self):
        """The example's id, with which the test data ends each text."""
        return self.card and self.card["texts"][0].split()[-1]

    def claim(self):
        return self._dealt(self.post("next"))

    def vote(self, answer, **more):
        card = {name: value for name, value in self.card.items() if name in ("example", "revision", "after")}
        return self._dealt(self.post("votes", answer=answer, **card | more))

    def undo(self):
        return self._dealt(self.post("undo", example=self.last["example"], vote=self.last["vote"]))

    def clear(self, answer):
        """Returns the ids that were answered."""
        seen = []
        self.claim()
        while self.card:
            seen.append(self.sees)
            self.vote(answer(self.sees) if callable(answer) else answer)
        return seen

    def _dealt(self, deal):
        self.card, self.last = deal["card"], deal["last"]
        return self.sees
