"""Where this Airflow's ledger, artifacts and inbox are, and the secrets that open them."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlencode, urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from urc2_airflow.options import Options, options
from urc2_tasks import home
from urc2_tasks.config.llm import KEY_VARIABLE, KEY_VARIABLES
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.permissions import let_group_write

if TYPE_CHECKING:
    from urc2_tasks.artifacts import Store
    from urc2_tasks.core.workspace import Workspace
    from urc2_tasks.datasets.inbox_folder import Inbox
    from urc2_tasks.inbox.process import Intake

RELOAD_EVERY = 60
"""Seconds for which a long-lived process takes the Connections as unchanged."""
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
FROM_ENVIRONMENT = (
    *(
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_ENDPOINT_URL",
        "AWS_DEFAULT_REGION",
    ),
    *("HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_XET"),
    *("HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT", "NO_PROXY", "no_proxy"),
    *PROXIES,
)
"""What a container gets from the worker's environment when no Connection says otherwise."""
SECRET = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")


@dataclass(frozen=True)
class Deployment:
    options: Options
    database_url: str = field(repr=False)
    credentials: dict[str, str] = field(repr=False)
    llm_key: str | None = field(default=None, repr=False)

    @classmethod
    def load(cls) -> Self:
        """Asks Airflow for the Connections, and touches neither the ledger nor the store."""
        url, extra = _ledger(options().ledger_conn_id)
        chosen = options(extra)
        credentials = _storage(chosen.storage_conn_id) | _hub(chosen.hub_conn_id)
        return cls(chosen, url, credentials, _password(chosen.llm_conn_id))

    @property
    def artifact_root(self) -> str:
        return os.environ.get("URC2_ARTIFACT_ROOT") or self.options.artifact_root or home.artifact_root()

    @property
    def profile(self) -> str | None:
        """For a dataset that names none. The GPU of a job's container counts, and not this machine's."""
        return "gpu" if self.options.gpus else None if self.options.runner == "local" else "cpu"

    def store(self) -> "Store":
        from urc2_tasks.artifacts import Store

        return Store(home.private_artifact_root(self.artifact_root), self.credentials)

    def workspace(self) -> "Workspace":
        from urc2_tasks.core.workspace import Workspace
        from urc2_tasks.ledger.db.migrate import open_ledger

        store = self.store()
        ledger = open_ledger(home.private_ledger(self.database_url))
        return Workspace(ledger, store, in_containers=self.options.runner != "local")

    def inbox(self) -> "Inbox":
        from urc2_tasks.datasets.inbox_folder import Inbox

        place = os.environ.get("URC2_INBOX") or self.options.inbox or home.inbox()
        return Inbox(home.private_archives(place), self.credentials)

    def intake(self) -> "Intake":
        from urc2_tasks.inbox.process import Intake

        inbox = self.inbox()
        return Intake(self.workspace(), inbox, self.options.settle_seconds)

    def job_credentials(self) -> dict[str, str]:
        """For the store, the model hub and the way to them. A job gets none for the ledger."""
        inherited = {name: os.environ[name] for name in FROM_ENVIRONMENT if os.environ.get(name)}
        if "AWS_ACCESS_KEY_ID" in self.credentials:
            inherited.pop("AWS_SESSION_TOKEN", None)
        return inherited | self.credentials

    def llm_credentials(self, job_file: str) -> dict[str, str]:
        """The key of the LLM's server, if this is the job that asks it."""
        from urc2_tasks.artifacts import Store

        keys = self.api_keys()
        # The job itself reports a file that is gone or damaged.
        with suppress(FileNotFoundError, ValueError):
            job = keys and json.loads(Store(self.artifact_root, self.credentials).read(job_file))["job"]
            if job and job.get("service") and (name := job["settings"]["api_key_env"]) in keys:
                return {name: keys[name]}
        return {}

    def api_keys(self) -> dict[str, str]:
        """By variable, all that `llm.api_key_env` could name."""
        keys = {name: key for name, key in os.environ.items() if key and KEY_VARIABLES.fullmatch(name)}
        return keys | ({KEY_VARIABLE: self.llm_key} if self.llm_key else {})


def in_task() -> Deployment:
    """For a task's own process, whose environment and log are its alone."""
    from urc2_tasks.ledger.db.database import Ledger

    let_group_write()
    deployment = Deployment.load()
    if token := deployment.credentials.get("HF_TOKEN"):
        os.environ["HF_TOKEN"] = token
    os.environ.update(keys := deployment.api_keys())
    secrets = [*map(deployment.job_credentials().get, SECRET), *keys.values()]
    secrets += [urlsplit(os.environ.get(name, "")).password for name in PROXIES]
    for secret in filter(None, [Ledger(deployment.database_url).url.password, *secrets]):
        mask_secret(secret)
    return deployment


def source_url(conn_id: str) -> str:
    """Of the Connection that a dataset's settings name for polling."""
    from urc2_tasks.ledger.db.foreign import CONNECTION_FIELDS, url_of_connection

    chosen = Deployment.load().options
    ours = (chosen.ledger_conn_id, chosen.storage_conn_id, chosen.hub_conn_id, chosen.llm_conn_id)
    if conn_id.lower() in (one.lower() for one in ours if one):
        raise InputError(f"The Connection {conn_id} is URC²'s own, and cannot be a source.")
    try:
        connection = Connection.get(conn_id)  # This masks its password in the log.
    except AirflowNotFoundException:
        raise InputError(f"Airflow has no Connection {conn_id}.") from None
    return url_of_connection({name: getattr(connection, name) for name in CONNECTION_FIELDS})


def _ledger(conn_id: str) -> tuple[str, dict[str, Any]]:
    """The URL, and the Connection's extra."""
    from urc2_tasks.ledger.db.foreign import LIBPQ

    url, connection = os.environ.get("URC2_DATABASE_URL"), None
    if conn_id != "none":
        with suppress(AirflowNotFoundException):
            connection = Connection.get(conn_id)
    if connection is None:
        # Airflow says the same when its secrets back end is down, so never start an empty ledger here.
        if not (url or home.default_ledger().exists()):
            raise Urc2Error(f"Name the ledger in the Airflow Connection {conn_id}, or in URC2_DATABASE_URL.")
        return home.database_url(), {}
    extra = connection.extra_dejson
    if url:
        return url, extra
    if connection.conn_type == "sqlite":
        return f"sqlite:///{connection.host or '/' + connection.schema}", extra
    login = ":".join(quote(part, safe="") for part in (connection.login, connection.password) if part)
    place = {"host": connection.host, "port": connection.port} | {name: extra.get(name) for name in LIBPQ}
    query = urlencode({name: value for name, value in place.items() if value})
    return f"postgresql://{login}@/{quote(connection.schema or '')}?{query}", extra


def _storage(conn_id: str | None) -> dict[str, str]:
    """The fields are those of the Amazon provider's Connection, which need not be installed."""
    if conn_id is None:
        return {}
    connection = Connection.get(conn_id)
    extra = connection.extra_dejson
    found = {
        "AWS_ACCESS_KEY_ID": connection.login or extra.get("aws_access_key_id"),
        "AWS_SECRET_ACCESS_KEY": connection.password or extra.get("aws_secret_access_key"),
        "AWS_SESSION_TOKEN": extra.get("aws_session_token"),
        "AWS_ENDPOINT_URL": extra.get("endpoint_url"),
        "AWS_DEFAULT_REGION": extra.get("region_name"),
    }
    return {name: value for name, value in found.items() if value}


def _hub(conn_id: str | None) -> dict[str, str]:
    token = _password(conn_id)
    return {"HF_TOKEN": token} if token else {}


def _password(conn_id: str | None) -> str | None:
    return Connection.get(conn_id).password if conn_id else None
