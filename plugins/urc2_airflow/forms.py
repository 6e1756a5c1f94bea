"""Reading a DAG's form."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Context

from urc2_tasks.errors import InputError, did_you_mean


def checked_params(context: Context) -> Mapping[str, Any]:
    """Airflow takes any key from the REST API, and a mistyped `dry_run` must not start a real run."""
    fields = list(context["dag"].params)
    for key in context["dag_run"].conf or ():
        if key not in fields:
            raise InputError(f"The form has no field {key!r}.{did_you_mean(key, fields)}")
    return context["params"]
