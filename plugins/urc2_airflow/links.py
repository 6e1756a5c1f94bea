"""Where the desk is, and the button that leads from a task to its report."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/urc2"
DESK = urlsplit(conf.get("api", "base_url", fallback="/")).path.rstrip("/") + PREFIX


def report_url(dataset: str, run_id: int) -> str:
    base = conf.get("api", "base_url", fallback="/").rstrip("/")
    return f"{base}{PREFIX}/datasets/{quote(dataset, safe='')}/reports/{run_id}"


class ReportLink(BaseOperatorLink):
    """Airflow asks for it in the task's own process, once the task has run."""

    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(operator.report_url)
