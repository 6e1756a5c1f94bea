"""Where the desk is, and the buttons that lead from a task to its pages."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/urc2"
API_SERVER = "urc2.api_server"
"""The key under which a request to the desk carries the application around it."""
DESK = urlsplit(conf.get("api", "base_url", fallback="/")).path.rstrip("/") + PREFIX


def airflow_url(path: str) -> str:
    return f"{conf.get('api', 'base_url', fallback='/').rstrip('/')}{path}"


def dataset_url(dataset: str, page: str = "overview") -> str:
    return airflow_url(f"{PREFIX}/datasets/{quote(dataset, safe='')}/{page}")


def report_url(dataset: str, run_id: int) -> str:
    return dataset_url(dataset, f"reports/{run_id}")


class DatasetLink(BaseOperatorLink):
    name = "Dataset"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(operator.dataset_url)


class ReportLink(BaseOperatorLink):
    """Airflow asks for it in the task's own process, once the task has run."""

    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(operator.report_url)
