"""Commands that start Airflow."""

import logging
import os
import shlex
import sys
import time
from contextlib import suppress
from importlib.resources import files
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from urc2_tasks import home
from urc2_tasks.cli.output import open_workspace, say
from urc2_tasks.errors import InputError, Urc2Error

if TYPE_CHECKING:
    from urc2_tasks.launcher.server import Airflow

log = logging.getLogger(__name__)


def up(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port, on this machine only. 0 picks a free one.")
    ] = 8080,
) -> None:
    """Run Airflow with the URC² DAGs until Ctrl-C."""
    from urc2_tasks.launcher import server, settings

    open_workspace()
    home.create_inbox()
    with suppress(KeyboardInterrupt), server.running(port) as airflow:
        secret = settings.password() if sys.stdout.isatty() else f"in {settings.password_file()}"
        say(f"Airflow is at {airflow.api.url}\nUser: {settings.USER}\nPassword: {secret}")
        say(f"Drop rounds in {home.inbox()}/DATASET/\nStop it with Ctrl-C.")
        while True:
            time.sleep(5)
            airflow.revive()


def demo() -> None:
    """Curate the bundled sample under Airflow, with small real models and recorded votes."""
    from urc2_tasks.cli.summary import show_edits, show_run
    from urc2_tasks.datasets.ingest import ingest
    from urc2_tasks.formats.read import ReadOptions
    from urc2_tasks.launcher import server
    from urc2_tasks.ledger import datasets, runs

    if not (find_spec("torch") and find_spec("airflow")):
        raise InputError("The demo needs the `all` extra: pip install '.[all]' in the URC² checkout.")
    sample, workspace = Path(str(files("urc2_tasks.demo"))), open_workspace()
    with workspace.ledger.read() as connection:
        taken = datasets.names(connection)
    name = next(name for n in count(1) if (name := "demo" if n == 1 else f"demo-{n}") not in taken)
    with server.running(0) as airflow:
        for split in ("dev", "test", "train"):
            ingest(
                workspace, name, [sample / f"{split}.jsonl"], ReadOptions(split=split), round_name="sample"
            )
        log.info(
            "Curating the model-written sample as %s. The first time, this downloads 1.7 GB of models.", name
        )
        conf = {"config": str(sample / "settings.toml"), "replay_votes": str(sample / "votes.csv")}
        _follow(airflow, airflow.api.trigger(dataset=name, **conf))
    with workspace.ledger.read() as connection:
        run = runs.latest_of(connection, name)
    if run is None or run.state != "published":
        why = run.note if run else "it could not start"
        raise Urc2Error(f"The demo failed: {why}. The task logs are in {home.home() / 'airflow' / 'logs'}")
    show_run(workspace, run.id)
    show_edits(workspace, run.id, sample / "truth.csv")
    urc2 = shlex.quote(sys.argv[0])
    if "URC2_HOME" in os.environ:
        urc2 = f"URC2_HOME={shlex.quote(str(home.home()))} {urc2}"
    say(f"\nTo open the Airflow UI (it prints the address and login):\n  {urc2} up")
    say(f"To see every label:\n  {urc2} export {name} labels.csv")


def _follow(airflow: "Airflow", dag_run: str) -> None:
    import httpx

    seen, state = set(), "queued"
    while state in ("queued", "running"):
        time.sleep(3)
        airflow.revive()
        with suppress(httpx.TransportError):
            state = airflow.api.call("GET", dag_run)["state"]
            for task in airflow.api.tasks(dag_run):
                if task["state"] in ("success", "failed") and task["id"] not in seen:
                    seen.add(task["id"])
                    title = task["rendered_map_index"] or task["task_id"]
                    log.info("  %s: %s in %.0f s", title, task["state"], task["duration"] or 0)
