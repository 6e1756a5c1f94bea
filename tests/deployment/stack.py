"""docker-compose.yml, run by Docker Compose on a real engine."""

import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

from docker.errors import NotFound

from tests.airflow_side.site import Site
from tests.deployment import compose, images
from tests.servers import hub
from tests.servers.programs import free_port

SERVE_HUB = """
import hub, pathlib
server = hub.ThreadingHTTPServer(("", 8000), hub.Handler)
server.root = pathlib.Path("/hub")
server.serve_forever()
"""


class Stack(Site):
    def __init__(self, engine, checkout, folder):
        super().__init__(None, folder)
        self.engine, self.checkout, self.inbox, self.hub = (
            engine,
            checkout,
            checkout / "inbox",
            folder / "hub",
        )
        self.hub.mkdir()
        shutil.copy(hub.__file__, self.hub)
        self.variables = {
            "URC2_BASE_IMAGE": images.BASE,
            "URC2_DOCKER_SOCKET": str(engine.socket),
            "URC2_PORT": str(self.port),
            "URC2_DATABASE_PORT": str(free_port()),
            "HF_ENDPOINT": "http://hub:8000",
        }
        own = {"image": images.BASE, "command": ["python", "-c", SERVE_HUB], "init": True}
        own |= {"volumes": [f"{self.hub}:/hub:ro"], "working_dir": "/hub"}
        quick = {"AIRFLOW__URC2__RETRY_SECONDS": "2", "AIRFLOW__URC2__SETTLE_SECONDS": "3"}
        # As in the tests' own processes. The number of threads changes how training rounds its sums.
        quick["AIRFLOW__URC2__DOCKER"] = json.dumps({"environment": {"OMP_NUM_THREADS": "1"}})
        services = {"postgres": {"image": images.POSTGRES}, "hub": own}
        services |= {name: {"environment": quick} for name in ("scheduler", "dag-processor", "triggerer")}
        (checkout / "docker-compose.override.yml").write_text(json.dumps({"services": services}))

    def compose(self, *arguments):
        (self.checkout / ".env").write_text(
            "".join(f"{name}={one}\n" for name, one in self.variables.items())
        )
        # Podman has no BuildKit.
        environment = {"PATH": os.environ["PATH"], "DOCKER_HOST": self.engine.url, "DOCKER_BUILDKIT": "0"}
        done = subprocess.run(
            [*compose.program(), *map(str, arguments)],
            cwd=self.checkout,
            env=environment | {"DOCKER_CONFIG": str(self.folder / "docker")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:] + self.printed()[-6000:]
        return done.stdout

    def printed(self):
        logs = (self.engine.attempt("logs", "--names", name) for name in self.engine.containers())
        return "".join(log.stdout + log.stderr for log in logs)

    def up(self):
        with health_checks(self.engine):
            self.compose("up", "--detach", "--wait")
        self.log_in(self.read("/urc2/secrets/admin-password"))
        password = self.read("/urc2/secrets/pgpass").split()[-1].rpartition(":")[2]
        server = f"127.0.0.1:{self.variables['URC2_DATABASE_PORT']}"
        self.environment["URC2_DATABASE_URL"] = f"postgresql://urc2:{password}@{server}/urc2"

    def within(self, *command, service="api-server"):
        return self.compose("exec", "-T", service, *command)

    def read(self, path):
        return self.within("cat", path)

    def urc2(self, *arguments):
        return self.within("urc2", *arguments)


@contextmanager
def health_checks(engine):
    """Without systemd, Podman runs no health check by itself. This asks for each until it passes."""
    done, due = threading.Event(), {}

    def check():
        while not done.wait(1):
            for name in [one["Id"] for one in engine.client.containers()]:
                with suppress(NotFound):
                    found = engine.client.inspect_container(name)
                    wanted = found["Config"].get("Healthcheck")
                    if wanted and found["State"]["Health"]["Status"] != "healthy":
                        interval = wanted["Interval"] / 1e9
                        if time.monotonic() > due.setdefault(name, time.monotonic() + interval):
                            engine.attempt("healthcheck", "run", name)
                            del due[name]

    thread = threading.Thread(target=check)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
