"""Airflow's four components as child processes.

`airflow standalone` is not used: it opens log servers on every interface, and leaves a dead triggerer dead.
"""

import logging
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.launcher import settings

log = logging.getLogger(__name__)

COMPONENTS = {
    "api-server": [],
    "dag-processor": [],
    "scheduler": ["--skip-serve-logs"],
    "triggerer": ["--skip-serve-logs"],
}
START_LIMIT = 300
STOP_LIMIT = 15
REVIVE_EVERY = 30
"""Seconds, so that a component whose database is down does not take the machine with it."""


class Airflow:
    def __init__(self, port: int) -> None:
        from urc2_tasks.launcher.api import Api

        self.api = Api(f"http://{settings.HOST}:{port}")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._revived_at: dict[str, float] = {}
        self._environment = settings.environment(port)

    def start(self) -> None:
        settings.password()
        self.processes["migrate"] = self._spawn("migrate", "db", "migrate")
        if self.processes["migrate"].wait():
            raise Urc2Error(f"Airflow could not set up its database; see {self._log('migrate')}")
        self.processes = {name: self._spawn(name, name, *flags) for name, flags in COMPONENTS.items()}
        deadline = time.monotonic() + START_LIMIT
        while not self.api.is_ready():
            for name in self._dead():
                raise Urc2Error(f"Airflow's {name} stopped while starting; see {self._log(name)}")
            if time.monotonic() > deadline:
                raise Urc2Error(
                    f"Airflow was not ready after {START_LIMIT} s; see {self._log('scheduler').parent}"
                )
            time.sleep(1)
        if settings.STAGE_POOL not in [pool["name"] for pool in self.api.call("GET", "/pools")["pools"]]:
            pool = {"name": settings.STAGE_POOL, "slots": 1, "description": settings.STAGE_POOL_ABOUT}
            self.api.call("POST", "/pools", pool)

    def revive(self) -> None:
        for name in self._dead():
            if time.monotonic() < self._revived_at.get(name, -REVIVE_EVERY) + REVIVE_EVERY:
                continue
            self._revived_at[name] = time.monotonic()
            log.warning("Airflow's %s stopped; starting it again. See %s", name, self._log(name))
            self.processes[name] = self._spawn(name, name, *COMPONENTS[name])

    def stop(self) -> None:
        """The API server goes last, so that tasks which are cut off can still report it and be retried."""
        api_server = [name for name in self.processes if name == "api-server"]
        for names in (self.processes.keys() - api_server, api_server):
            _end([self.processes[name].pid for name in names if self.processes[name].poll() is None])

    def _dead(self) -> list[str]:
        return [name for name, process in self.processes.items() if process.poll() is not None]

    def _log(self, name: str) -> Path:
        return settings.airflow_home() / f"{name}.log"

    def _spawn(self, name: str, *arguments: str) -> "subprocess.Popen[bytes]":
        # The scheduler forks the tasks.
        program = "urc2_airflow.preload" if name == "scheduler" else "airflow"
        with self._log(name).open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", program, *arguments],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order.
            )


@contextmanager
def running(port: int) -> Iterator[Airflow]:
    """Port 0 picks a free one."""
    if find_spec("airflow") is None:
        raise InputError("This needs the `airflow` extra: pip install '.[all]' in the URC² checkout.")
    try:
        lock = FileLock(settings.airflow_home() / "up.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Airflow is already running from {settings.airflow_home()}; stop it first."
        ) from None
    with lock:
        airflow = Airflow(_free(port))
        log.info("Starting Airflow; its logs are in %s", settings.airflow_home())
        try:
            airflow.start()
            yield airflow
        finally:
            log.info("Stopping Airflow.")
            # A second Ctrl-C must not leave its processes behind.
            before = {one: signal.signal(one, signal.SIG_IGN) for one in (signal.SIGINT, signal.SIGTERM)}
            airflow.stop()
            for one, handler in before.items():
                signal.signal(one, handler)


def _free(port: int) -> int:
    try:
        with socket.create_server((settings.HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}); choose another with --port."
        ) from None


def _end(pids: list[int]) -> None:
    family: list[psutil.Process] = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            family += [parent, *parent.children(recursive=True)]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                end(process)
        deadline = time.monotonic() + STOP_LIMIT
        while (family := [process for process in family if _lives(process)]) and time.monotonic() < deadline:
            time.sleep(0.1)


def _lives(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
