"""The few calls to Airflow's REST API that starting it and running the demo need."""

from typing import Any
from urllib.parse import quote

import httpx

from urc2_tasks.launcher.settings import USER, password

PARTS = ("metadatabase", "scheduler", "triggerer", "dag_processor")
CURATE = "/dags/urc2_curate"


class Api:
    def __init__(self, url: str) -> None:
        self.url = url
        self._client = httpx.Client(base_url=url, timeout=60, trust_env=False)

    def is_ready(self) -> bool:
        """The health route answers 200 even with a dead part, so its body is what counts."""
        try:
            health = self._client.get("/api/v2/monitor/health").raise_for_status().json()
            if any(health[part]["status"] != "healthy" for part in PARTS):
                return False
            login = self._client.post("/auth/token", json={"username": USER, "password": password()})
            self._client.headers["Authorization"] = (
                f"Bearer {login.raise_for_status().json()['access_token']}"
            )
            return not self.call("GET", CURATE)["is_stale"]
        except httpx.HTTPError:
            return False

    def call(self, method: str, path: str, body: object = None) -> Any:
        response = self._client.request(method, f"/api/v2{path}", json=body).raise_for_status()
        return response.json() if response.content else None

    def trigger(self, **conf: object) -> str:
        """Start `urc2_curate`, and return the path of its DAG run."""
        started = self.call("POST", f"{CURATE}/dagRuns", {"logical_date": None, "conf": conf})
        return f"{CURATE}/dagRuns/{quote(started['dag_run_id'])}"

    def tasks(self, dag_run: str) -> list[dict[str, Any]]:
        return list(
            self.call("GET", f"{dag_run}/taskInstances?limit=100&order_by=start_date")["task_instances"]
        )
