"""What all runners share: the job's command and environment, and what its exit code means."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from airflow.sdk import Context

from urc2_airflow.deployment import Deployment
from urc2_tasks import ca_bundles, permissions
from urc2_tasks.errors import DamagedError, InputError, Urc2Error
from urc2_tasks.storage import is_url

log = logging.getLogger("airflow.task")

MODEL_CACHE = "/urc2/models"
"""HF_HOME in the task images."""
KILLED = (-9, 137)


@dataclass(frozen=True)
class Ending:
    code: int
    output: str = ""
    """The end of what the job printed, whose last line names the error."""


class Runner(ABC):
    def __init__(self, deployment: Deployment, context: Context, job: dict[str, Any]) -> None:
        self.deployment, self.options, self.context, self.job = deployment, deployment.options, context, job
        self.gpus = self.options.gpus if job.get("models", True) else 0

    @abstractmethod
    def launch(self) -> Ending: ...

    @abstractmethod
    def stop(self) -> None:
        """Called from a signal handler or another thread, at any time."""

    def run(self) -> None:
        ending = self.launch()
        if ending.code == 0:
            return
        last = ending.output.strip().rpartition("\n")[2] or "it printed nothing"
        if ending.code == DamagedError.job_code:
            raise DamagedError(last)
        if ending.code in KILLED:
            last = f"it was killed, perhaps for lack of memory. Its last line: {last}"
        kind = InputError if ending.code == InputError.exit_code else Urc2Error
        raise kind(f"{self.job['title']} ended with code {ending.code}: {last}")

    @property
    def arguments(self) -> list[str]:
        """For Python."""
        return ["-P", "-u", "-m", "urc2_tasks.runner.worker", self.job["file"]]

    @property
    def environment(self) -> dict[str, str]:
        """Without the secrets."""
        plain = {"URC2_ARTIFACT_ROOT": self.deployment.artifact_root, "URC2_VERSION": version("urc2")}
        if (group := permissions.shared_group()) is not None and not is_url(self.deployment.artifact_root):
            plain[permissions.VARIABLE] = str(group)
        return plain | ({"URC2_NEEDS_GPU": "1"} if self.gpus else {})

    @cached_property
    def secrets(self) -> dict[str, str]:
        return self.deployment.job_credentials() | self.deployment.llm_credentials(self.job["file"])

    @property
    def name(self) -> str:
        """The same on every try, so that a retry finds what a killed worker left."""
        task = self.context["ti"]
        identity = f"{task.dag_id} {task.run_id} {task.task_id} {task.map_index} {self.job['file']}"
        return f"urc2-{task.task_id.replace('_', '-')}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


class ContainerRunner(Runner):
    @cached_property
    def secrets(self) -> dict[str, str]:
        """Certificates are no secret, but would fill any log that shows the job's plain environment."""
        return super().secrets | ca_bundles.packed()

    @property
    def account(self) -> tuple[int, int]:
        """The user and group of a job that shares the worker's private files."""
        group = permissions.shared_group()
        return os.getuid(), os.getgid() if group is None else group

    def execute_within_task(self, operator: Any) -> None:
        """Airflow wraps `execute` to warn of nesting. Here it is meant, and the stage forwards `on_kill`."""
        type(operator).execute.__wrapped__(operator, self.context)
