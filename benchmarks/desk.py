"""Vote-to-next at the review desk, with twenty reviewers and a short queue or a long one.

It adds datasets to the ledger that URC2_DATABASE_URL names, so give it an empty PostgreSQL database.
"""

import json
import multiprocessing
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer
import uvicorn
from fastapi import Request

from urc2_tasks import home
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.ledger.review import team
from urc2_tasks.ledger.views import view
from urc2_tasks.profiles import load_settings
from urc2_tasks.review.access import THREADS, Caller
from urc2_tasks.review.app import create_app
from urc2_tasks.review.loopback import local_host
from urc2_tasks.runner.local import curate
from urc2_tasks.runner.supervisor import Supervisor

SHORT, LONG = 1_000, 100_000
CLASSES = ("red", "green", "blue")
LOGINS = [f"reviewer{n}" for n in range(20)]
PACES = {"a vote a second": (1.0, 32), "flat out": (0.0, 16)}
"""Each reviewer's mean seconds of thought, and their number of votes."""
PROGRESS_POLL = 15
"""Seconds, as on the page."""


class Acknowledged(NamedTuple):
    voter: str
    id: str
    answer: str
    seconds: float


def main(long: Annotated[int, typer.Option(min=SHORT, help="Examples in the long queue.")] = LONG) -> None:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        workspace = replace(Workspace.open(), store=Store(folder))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener,), daemon=True)
        server.start()
        rows = []
        for size in SHORT, long:
            name = fill_queue(workspace, Path(folder), size)
            for pace, (thought, each) in PACES.items():
                began = time.perf_counter()
                votes = review(listener.getsockname()[1], name, thought, each)
                rate = len(votes) / (time.perf_counter() - began)
                times = 1000 * votes["seconds"].quantile([0.5, 0.95, 1]).to_numpy()
                faults = lost(workspace, name, votes), votes.duplicated("id").sum()
                rows.append((pace, size, len(votes), rate, *faults, *times))
        server.terminate()
    columns = [
        "pace",
        "queued",
        "votes",
        "a second",
        "lost",
        "dealt twice",
        "median ms",
        "p95 ms",
        "longest ms",
    ]
    table = pd.DataFrame(rows, columns=columns).set_index(["pace", "queued"]).sort_index()
    table["p95 ratio"] = table["p95 ms"] / table.groupby("pace")["p95 ms"].transform("first")
    print(table.round(2).to_string())
    raise typer.Exit(int(table[["lost", "dealt twice"]].to_numpy().any()))


def serve(listener: socket.socket) -> None:
    """One process, as in Airflow's API server. A header stands for Airflow's login."""

    async def identify(request: Request) -> Caller:
        return Caller(request.headers["x-login"], leads_all=lambda: False)

    ledger = open_ledger(home.database_url(), pool=THREADS)
    app = create_app(local_host(identify, Supervisor(Workspace(ledger, Store("memory://")))))
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=60)).run([listener])


def fill_queue(workspace: Workspace, folder: Path, size: int) -> str:
    """By a real run, whose teachers are unsure of every example."""
    name, random = f"queue-{size}", np.random.default_rng(0)
    ids = pd.Index([f"x{n}" for n in range(size)], name="id")
    rows = {
        "text": "A sentence of the usual length, which ends in " + ids,
        "label": random.choice(CLASSES, size),
    }
    pd.DataFrame(rows, ids).to_csv(folder / "rows.csv")
    for teacher in "ab":
        pd.DataFrame(random.dirichlet([30] * 3, size), ids, list(CLASSES)).to_csv(folder / f"{teacher}.csv")
    (folder / "settings.toml").write_text(
        'profile = "cpu"\nteachers = [{posteriors = "a.csv"}, {posteriors = "b.csv"}]\n'
        f"review = {{budget = {size}, waves = 1, max_votes = 1, min_gain = 0}}\n"
    )
    dataset = ingest(workspace, name, [folder / "rows.csv"], ReadOptions(labels=CLASSES)).dataset
    curate(workspace, name, load_settings(str(folder / "settings.toml"), (), preset=None), None)
    with workspace.ledger.write() as connection:
        for login in LOGINS:
            team.set_role(connection, dataset, login, "reviewer", "the benchmark")
        queued = len(view(connection, "review_queue", dataset=name))
    if queued != size:
        raise SystemExit(f"The run queued {queued:,} examples, not {size:,}.")
    return name


def review(port: int, name: str, thought: float, each: int) -> pd.DataFrame:
    def work(number: int) -> list[Acknowledged]:
        login, random, done = LOGINS[number], np.random.default_rng(number), []
        link = HTTPConnection("127.0.0.1", port)

        def call(path: str, body: object = None) -> Any:
            method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
            headers = {"x-login": login, "content-type": "application/json"}
            link.request(method, f"/datasets/{name}/{path}", sent, headers)
            if (response := link.getresponse()).status != 200:
                raise SystemExit(f"{path}: {response.status} {response.read().decode()}")
            return json.load(response)

        card, poll_at = call("next", {})["card"], time.monotonic() + random.uniform(0, PROGRESS_POLL)
        for answer in random.choice(CLASSES, each).tolist():
            time.sleep(random.exponential(thought))
            if time.monotonic() > poll_at:
                call("progress")
                poll_at += PROGRESS_POLL
            key, started = card["texts"][0].split()[-1], time.perf_counter()
            card = call("votes", {"example": card["example"], "after": card["after"], "answer": answer})[
                "card"
            ]
            done.append(Acknowledged(login, key, answer, time.perf_counter() - started))
        return done

    with ThreadPoolExecutor(len(LOGINS)) as threads:
        return pd.DataFrame([vote for votes in threads.map(work, range(len(LOGINS))) for vote in votes])


def lost(workspace: Workspace, name: str, votes: pd.DataFrame) -> int:
    with workspace.ledger.read() as connection:
        kept = view(connection, "vote_history", dataset=name)[["voter", "id", "answer"]]
    return len(votes) - len(votes.merge(kept.drop_duplicates()))


if __name__ == "__main__":
    typer.run(main)
