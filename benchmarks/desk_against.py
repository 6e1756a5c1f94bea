"""python -m benchmarks.desk_against OTHER postgresql://user@host/postgres

Votes a second from twenty reviewers with no pause, beside another release. The two desks take turns.
OTHER is a folder into which that release was installed with `pip install --no-deps --target`, and which also
has a copy of its `benchmarks`.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import typer

from benchmarks.desk import review
from benchmarks.speed.large import new_ledger
from urc2_tasks.ledger.db.database import Ledger

SIZE, TURNS, EACH = 10_000, 7, 30
SERVER = """
import os, pathlib, socket, sys
from benchmarks import desk
desk.fill_queue(desk.Workspace.open(), pathlib.Path(os.environ["URC2_HOME"]), int(sys.argv[2]))
print(flush=True)
desk.serve(socket.socket(fileno=int(sys.argv[1])))
"""


def main(other: Path, database: str) -> None:
    with _desk(other, database) as theirs, _desk(Path.cwd(), database) as ours:
        rates = pd.DataFrame([{"other": _turn(*theirs), "this": _turn(*ours)} for _ in range(TURNS)])
    rates["ratio"] = rates["this"] / rates["other"]
    print(rates.round(2).to_string(), f"\nMedians\n{rates.median().round(2).to_string()}")


@contextmanager
def _desk(tree: Path, database: str) -> Iterator[tuple[int, Ledger]]:
    """Each release fills its own ledger, and serves it, with its own benchmark's code."""
    with new_ledger(database) as place, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command, shared = [sys.executable, "-c", SERVER, str(listener.fileno()), str(SIZE)], listener.fileno()
        with subprocess.Popen(
            command, cwd=tree, env=os.environ | place, pass_fds=[shared], stdout=subprocess.PIPE
        ) as server:
            try:
                if not (server.stdout and server.stdout.readline()):
                    raise SystemExit(f"The desk of {tree} did not start.")
                yield listener.getsockname()[1], Ledger(place["URC2_DATABASE_URL"])
            finally:
                server.terminate()


def _turn(port: int, ledger: Ledger) -> float:
    began = time.perf_counter()
    votes = review(port, f"queue-{SIZE}", 0, EACH)
    seconds = time.perf_counter() - began
    with ledger.read() as connection:
        kept = connection.exec_driver_sql("SELECT voter, id, answer FROM vote_history").all()
    sent = set(votes[["voter", "id", "answer"]].itertuples(index=False, name=None))
    if not sent <= set(map(tuple, kept)) or len({key for _, key, _ in kept}) < len(kept):
        raise SystemExit("A vote was lost, or an example was dealt twice.")
    return len(votes) / seconds


if __name__ == "__main__":
    typer.run(main)
