"""A real Airflow, started by `urc2 up`, and what its operator does with it."""

import io
import json
import os
import subprocess
import time

import httpx
import pandas as pd
import pytest

from tests import toy
from tests.postgres import free_port

CURATE = "/dags/urc2_curate"


def eventually(look, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up waiting for {what}")
        time.sleep(0.5)
    return found


class Site:
    def __init__(self, programs, folder, **variables):
        self.programs, self.folder, self.home = programs, folder, folder / "home"
        self.environment = os.environ | {"URC2_HOME": str(self.home)} | variables
        self.port = free_port()
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)
        toy.write(folder)

    def start(self):
        with (self.folder / "up.log").open("w") as log:
            command = [self.programs / "urc2", "up", "--port", str(self.port)]
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )
        eventually(lambda: self.process.poll() is not None or "Airflow is at" in self.printed, "Airflow")
        assert self.process.poll() is None, self.printed
        token = self.client.post("/auth/token", json={"username": "admin", "password": self.password})
        self.client.headers["Authorization"] = f"Bearer {token.json()['access_token']}"

    def stop(self):
        self.process.terminate()
        return self.process.wait(90)

    @property
    def printed(self):
        return (self.folder / "up.log").read_text()

    @property
    def password(self):
        return json.loads((self.home / "airflow/passwords.json").read_text())["admin"]

    def urc2(self, *arguments, code=0):
        command = [self.programs / "urc2", *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout

    def sql(self, query):
        return pd.read_csv(io.StringIO(self.urc2("sql", query)))

    def states(self, dataset):
        return self.sql(f"SELECT state FROM run_summary WHERE dataset = '{dataset}' ORDER BY run_id")[
            "state"
        ].tolist()

    def decisions(self, dataset):
        columns = "id, label, weight, lane, reason, decided_by, outcome"
        return self.sql(f"SELECT {columns} FROM current_labels WHERE dataset = '{dataset}' ORDER BY id")

    def call(self, method, path, body=None):
        response = self.client.request(method, f"/api/v2{path}", json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def trigger(self, dataset, dag=CURATE, **form):
        form = {"dataset": dataset, "config": str(self.folder / "settings.toml")} | form
        started = self.call("POST", f"{dag}/dagRuns", {"logical_date": None, "conf": form})
        return f"{dag}/dagRuns/{started['dag_run_id']}"

    def await_task(self, dag_run, task, state):
        def reached():
            if self.call("GET", f"{dag_run}/taskInstances/{task}")["state"] == state:
                return True
            assert self.call("GET", dag_run)["state"] != "failed", self.failures(dag_run)
            return False

        eventually(reached, f"{task} to be {state}")

    def await_end(self, dag_run, expected="success"):
        def ended():
            return {self.call("GET", dag_run)["state"]} & {"success", "failed"}

        assert eventually(ended, dag_run, 600) == {expected}, self.failures(dag_run)

    def tasks(self, dag_run):
        return self.call("GET", f"{dag_run}/taskInstances?limit=100")["task_instances"]

    def log(self, dag_run, task):
        path = dag_run + "/taskInstances/{task_id}/logs/{try_number}?map_index={map_index}".format(**task)
        return json.dumps(self.call("GET", path)["content"])

    def failures(self, dag_run):
        return "\n".join(self.log(dag_run, task) for task in self.tasks(dag_run) if task["state"] == "failed")
