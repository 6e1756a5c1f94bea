"""The configuration and login of the Airflow under URC2_HOME."""

import json
import os
import secrets
import sys
from importlib.resources import files
from pathlib import Path

from urc2_tasks import home, permissions

HOST = "127.0.0.1"
USER = "admin"
STAGE_POOL = "urc2_stages"
STAGE_POOL_ABOUT = "URC² jobs that may run at once. One job uses every core or a whole GPU."

TUNING = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
    "CORE__PARALLELISM": "4",
    "DAG_PROCESSOR__PARSING_PROCESSES": "1",
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "120",
    "DAG_PROCESSOR__REFRESH_INTERVAL": "60",
    "LOGGING__FILE_TASK_HANDLER_NEW_FILE_PERMISSIONS": "0o600",
    "LOGGING__FILE_TASK_HANDLER_NEW_FOLDER_PERMISSIONS": "0o700",
    "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "15",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
    "WORKERS__EXECUTION_API_TIMEOUT": "30",
    "URC2__LEDGER_CONN_ID": "none",
    "URC2__STAGE_POOL": STAGE_POOL,
}
"""For one small machine. The same AIRFLOW__ variables in the user's environment win."""


def airflow_home() -> Path:
    folder = home.home() / "airflow"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    permissions.restrict_to_owner(folder)
    (folder / "dags").mkdir(exist_ok=True)
    return folder


def password_file() -> Path:
    return airflow_home() / "passwords.json"


def password() -> str:
    """Made here, because Airflow would print one of its own making into its log."""
    path = password_file()
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({USER: secrets.token_urlsafe(12)}))
    return str(json.loads(path.read_text())[USER])


def environment(port: int) -> dict[str, str]:
    folder = airflow_home()
    bundles = [
        {
            "name": name,
            "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
            "kwargs": {"path": path},
        }
        for name, path in [("urc2", str(files("urc2_airflow.dags"))), ("dags-folder", str(folder / "dags"))]
    ]
    fixed = {
        "API__HOST": HOST,
        "API__PORT": str(port),
        "API__BASE_URL": f"http://{HOST}:{port}",
        "CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(password_file()),
        "DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(bundles),
    }
    ours = {
        "AIRFLOW_HOME": str(folder),
        "URC2_HOME": str(home.home()),
        "URC2_DATABASE_URL": home.database_url(),
        "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST])),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    tuned, set_here = ({f"AIRFLOW__{name}": value for name, value in one.items()} for one in (TUNING, fixed))
    return tuned | dict(os.environ) | set_here | ours
