"""From what a user names to something that a reader accepts."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from urc2_tasks import home
from urc2_tasks.config.poll import SOURCE_PREFIX
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.formats.readers.hub import HuggingFace, is_dataset
from urc2_tasks.formats.readers.sql import SqlQuery
from urc2_tasks.ledger.db import foreign

URL_VARIABLE = f"{SOURCE_PREFIX}URL"


def named_sources(
    names: Sequence[str | Path], subset: str | None = None, splits: Sequence[str] = ()
) -> list[object]:
    """Files, and Hugging Face datasets."""
    if (subset or splits) and not any(map(is_dataset, names)):
        raise InputError(
            "--subset and --from-split go with a Hugging Face folder or hf://datasets/OWNER/NAME."
        )
    for name in map(str, names):
        if "://" in name and not is_dataset(name):  # It is not quoted, as it may hold a password.
            raise InputError(
                "A URL is no file. A database is read with --query, and the hub as hf://datasets/OWNER/NAME."
            )
        if name.count("/") == 1 and not Path(name).suffix and not Path(name).exists():
            raise InputError(f"{name}: no such file or folder. If it is on the hub: hf://datasets/{name}")
    return [HuggingFace(name, subset, splits) if is_dataset(name) else Path(name) for name in names]


def sql_source(
    query: str,
    url: str | None = None,
    url_env: str | None = None,
    connection: str | None = None,
    *,
    is_typed: bool = False,
) -> SqlQuery:
    """A URL that `is_typed` on a command line shows in the list of processes, so it may hold no password."""
    if sum(map(bool, [url, url_env, connection])) > 1:
        raise InputError("Name the database once: by a URL, by a variable or by a Connection.")
    if url and is_typed and foreign.secrets_of(url):
        raise InputError(
            f"Others can see a password in --url. Put the whole URL in {URL_VARIABLE} and leave --url out, "
            "or keep the password in PGPASSWORD or ~/.pgpass."
        )
    url = url or (connection_url(connection) if connection else variable_url(url_env or URL_VARIABLE))
    return SqlQuery(partial(foreign.answer, url, query))


def variable_url(name: str) -> str:
    if not name.isidentifier():
        raise InputError("Give the name of the variable that holds the URL, not the URL.")
    if not (url := os.environ.get(name)):
        raise InputError(f"The variable {name} is not set. It should hold the URL of the source's database.")
    return url


def connection_url(conn_id: str) -> str:
    """Asks Airflow's command line: of AIRFLOW_HOME if that is set, or else that of `urc2 up`."""
    if find_spec("airflow") is None:
        raise InputError("A Connection needs Airflow: pip install 'urc2[airflow]'")
    if not conn_id.replace("-", "_").replace(".", "_").isidentifier():
        raise InputError("Give the id of the Connection, such as urc2_source_shop.")
    ours = {"AIRFLOW_HOME": str(folder)} if (folder := home.home() / "airflow").is_dir() else {}
    command = [sys.executable, "-m", "airflow", "connections", "get", "--output=json", "--color=off", conn_id]
    done = subprocess.run(command, env=ours | dict(os.environ), capture_output=True, text=True)
    if "Connection not found" in done.stderr:
        raise InputError(f"Airflow has no Connection {conn_id}.")
    try:
        [fields] = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, TypeError, ValueError):
        raise Urc2Error(f"Airflow gave no answer. See why with: airflow connections get {conn_id}") from None
    return foreign.url_of_connection(fields)
