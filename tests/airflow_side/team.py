"""An Airflow that a team already has: FAB, a URL prefix, and two Celery workers that share no folder.

Nothing tells it about URC² but one DAG file and its Connections, and it has no torch.
"""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message

from tests import wheel
from tests.airflow_side.site import Site
from tests.servers import kubernetes_api, podman
from tests.servers.programs import background, free_port, program
from urc2_tasks.launcher.team import REVIEWER_ROLE

NOTIFIERS = [
    {
        "class": "airflow.providers.smtp.notifications.smtp.SmtpNotifier",
        "to": "team@localhost",
        "from_email": "urc2@localhost",
        "subject": "{{ urc2.subject }}",
        "html_content": "<pre>{{ urc2.message | e }}</pre>",
    }
]
SCRATCH = {
    "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    "volume_mounts": [{"name": "shm", "mountPath": "/dev/shm"}],
}
WORKERS = ("one", "two")


class Mailbox(Message):
    def __init__(self):
        super().__init__()
        self.mail = []

    def handle_message(self, message):
        body = "".join(
            part.get_payload(decode=True).decode() for part in message.walk() if not part.is_multipart()
        )
        self.mail.append((message["Subject"], body))


class Team(Site):
    def __init__(self, programs, folder, postgres, s3):
        self.ledger, self.airflow_database = postgres.new_database(), postgres.new_database()
        self.s3, self.root, self.inbox = s3, s3.new_prefix(), s3.new_prefix()
        self.hub_token, self.password = f"hf_{secrets.token_hex(12)}", secrets.token_hex(8)
        places = {"URC2_DATABASE_URL": self.ledger, "URC2_ARTIFACT_ROOT": self.root}
        super().__init__(programs, folder, "/teams/nlp", **places, **s3.credentials)

    def configure(self, **extra):
        """Write the ledger's Connection, which says where jobs run."""
        url = urlsplit(self.ledger)
        extra |= {"artifact_root": self.root, "inbox": self.inbox, "image": "urc2-tasks:test"}
        extra |= {"storage_conn_id": "store", "hub_conn_id": "hub"}
        place = {"host": url.hostname, "port": url.port, "schema": url.path[1:]}
        self.connect("urc2_ledger", "postgres", extra, login=url.username, password=url.password, **place)

    def connect(self, name, kind, extra=None, **fields):
        body = {"connection_id": name, "conn_type": kind, "extra": json.dumps(extra or {}), **fields}
        action = {"action": "create", "entities": [body], "action_on_existence": "overwrite"}
        assert not self.call("PATCH", "/connections", {"actions": [action]})["create"]["errors"]

    def log(self, dag_run, task):
        run = f"run_id={dag_run.rpartition('/')[2]}/task_id={task['task_id']}"
        return "".join(path.read_text() for path in self.folder.glob(f"*/logs/*/{run}/**/*.log"))


@contextmanager
def running(built, programs, folder, postgres, s3):
    team, redis, mailbox = Team(programs, folder, postgres, s3), free_port(), Mailbox()
    lean = wheel.install(built, folder / "airflow", without=("torch", "transformers"))
    (folder / "dags").mkdir()
    shutil.copy(wheel.ROOT / "deploy/urc2_dags.py", folder / "dags")
    options = {
        "API__BASE_URL": team.url,
        "API__SECRET_KEY": secrets.token_hex(16),
        "API_AUTH__JWT_SECRET": secrets.token_hex(64),
        "CELERY__BROKER_URL": f"redis://127.0.0.1:{redis}/0",
        "CELERY__EXTRA_CELERY_CONFIG": json.dumps({"include": ["urc2_airflow.preload"]}),
        "CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{redis}/1",
        "CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "CORE__DAGS_FOLDER": str(folder / "dags"),
        "CORE__EXECUTOR": "CeleryExecutor",
        "CORE__FERNET_KEY": secrets.token_urlsafe(32) + "=",
        "CORE__LOAD_EXAMPLES": "False",
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
        "DATABASE__SQL_ALCHEMY_CONN": team.airflow_database.replace("://", "+psycopg2://"),
        "URC2__KUBERNETES": json.dumps(
            {"config_file": str(folder / "kubeconfig"), "in_cluster": False} | SCRATCH
        ),
        "URC2__NOTIFIERS": json.dumps(NOTIFIERS),
        "URC2__RETRY_SECONDS": "2",
        "URC2__SETTLE_SECONDS": "1",
        "URC2__SWEEP_MINUTES": "600",
    }
    shared = os.environ | {f"AIRFLOW__{name}": value for name, value in options.items()}
    shared |= {"PATH": f"{lean}:{os.environ['PATH']}"}

    def machine(name):
        (folder / name).mkdir(exist_ok=True)
        return {
            "env": shared | {"AIRFLOW_HOME": str(folder / name), "HOME": str(folder / name)},
            "cwd": folder / name,
        }

    airflow = [lean / "python", "-m", "airflow"]
    user = ["users", "create", "-u", "admin", "-r", "Admin", "-f", "A", "-l", "A", "-e", "admin@localhost"]
    for arguments in (["db", "migrate"], user, *REVIEWER_ROLE):
        typed = {"input": f"{team.password}\n".encode() * 2, "start_new_session": True}
        done = subprocess.run([*airflow, *arguments], capture_output=True, **typed, **machine("server"))
        assert done.returncode == 0, done.stderr.decode()

    image = {"PATH": str(programs), "HOME": str(folder / "container"), "OMP_NUM_THREADS": "1"}
    smtp = Controller(mailbox, hostname="127.0.0.1", port=free_port())
    with ExitStack() as stack:

        def start(name, command, where="server"):
            return stack.enter_context(background(command, folder / f"{name}.log", **machine(where)))

        smtp.start()
        stack.callback(smtp.stop)
        team.mail = mailbox.mail
        team.engine = stack.enter_context(podman.running())
        docker = team.engine.borrow_host("urc2-tasks:test", programs) | {"shm_size": 2**30}
        shared["AIRFLOW__URC2__DOCKER"] = json.dumps(docker)
        shared["AIRFLOW__URC2__DOCKER_NETWORK"] = "host"  # The store listens on loopback.
        team.cluster = stack.enter_context(kubernetes_api.running(folder / "kubeconfig", image))
        start("redis", [program("redis-server"), "--bind", "127.0.0.1", "--port", redis, "--save", ""])
        start("api", [*airflow, "api-server", "--host", "127.0.0.1", "--port", team.port])
        start("processor", [*airflow, "dag-processor"])
        team.log_in(team.password)
        key, secret, endpoint = s3.credentials.values()
        team.connect("store", "aws", {"endpoint_url": endpoint}, login=key, password=secret)
        team.connect("hub", "generic", password=team.hub_token)
        team.connect(
            "smtp_default",
            "smtp",
            {"disable_tls": True, "disable_ssl": True},
            host="127.0.0.1",
            port=smtp.port,
        )
        team.configure(runner="docker")
        for name in ("scheduler", "triggerer"):
            start(name, [*airflow, name, "--skip-serve-logs"])
        for name in WORKERS:
            flags = ["--skip-serve-logs", "--concurrency", 1, "--celery-hostname", name]
            start(name, [*airflow, "celery", "worker", *flags], where=name)
        yield team
