"""One pass over `snli-writer` under Airflow, beside `urc2 run`. Starting Airflow does not count."""

import json
import os
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.speed.large import new_ledger, urc2
from benchmarks.speed.measure import show
from urc2_tasks.launcher import server

POLL = 1.0
SHORT = ["loop.max_iterations=1", "refresh.enabled=false", "llm.backend=none", "approval.max_share=1"]
"""Training and the LLM would add to both sides alike, and hide what Airflow costs."""


def dag(data: Path, database: str | None) -> None:
    folder = (data / "snli-writer").resolve()
    files = (file for file in sorted(folder.glob("posteriors/*.csv")) if "flan" not in file.name)
    teachers = ", ".join(f"{{posteriors = {json.dumps(str(file))}}}" for file in files)
    for title, settings in {
        "probability files": [f"teachers=[{teachers}]"],
        "the cpu profile's teachers": [],
    }.items():
        print(f"Round 1 of snli-writer, with {title}")
        _compare(folder, [*settings, *SHORT])


def _compare(folder: Path, settings: list[str]) -> None:
    votes = folder / "votes.csv"
    with new_ledger(None) as alone, new_ledger(None) as scheduled:
        for place in (alone, scheduled):
            for name, split in [("dev", "dev"), ("test", "test"), ("round1", "train")]:
                urc2(place, "ingest", "snli", folder / f"{name}.jsonl", "--split", split)
            urc2(place, "configure", "snli", "--config", "cpu", *(f"--set={one}" for one in settings))
        show("urc2 run", plain := urc2(alone, "run", "snli", "--replay-votes", votes))
        with patch.dict(os.environ, scheduled), server.running(0) as airflow:
            began, dag_run = time.perf_counter(), airflow.api.trigger(dataset="snli", replay_votes=str(votes))
            while (state := airflow.api.call("GET", dag_run)["state"]) in ("queued", "running"):
                time.sleep(POLL)
            seconds, tasks = time.perf_counter() - began, airflow.api.tasks(dag_run)
    if state != "success":
        raise RuntimeError(f"The DAG run ended as {state}.")
    busy = sum(task["duration"] or 0 for task in tasks)
    print(
        f"  {'urc2_curate':52}{seconds:8.2f} s  {seconds / plain.seconds:.2f}× as long; {busy:.0f} s in tasks"
    )
