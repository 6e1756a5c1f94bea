"""The DAGs, installed as `urc2_airflow.dags`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def all_dags() -> dict[str, Any]:
    """Every URC² DAG by its id. A DAG file needs only `globals().update(all_dags())`."""
    return {file.name: import_module(f"{__name__}.{file.name}").dag for file in iter_modules(__path__)}
