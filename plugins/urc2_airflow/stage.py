"""The pure stages, each job in a process that holds no database credentials."""

import os
import subprocess
import sys
import threading
from collections import deque
from datetime import timedelta
from typing import IO, TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context, conf

from urc2_airflow.ownership import driving
from urc2_tasks import home
from urc2_tasks.errors import InputError, Urc2Error

if TYPE_CHECKING:
    from urc2_tasks.stages.workspace import Run

WITHHELD = ("URC2_DATABASE_URL", "AIRFLOW", "_AIRFLOW", "PG")
"""Prefixes of the environment variables that a job does not get."""
CHECK_EVERY = 5
"""Seconds between looks at whether the run was cancelled."""


class StageOperator(BaseOperator):
    def __init__(self, *, job: dict[str, str], **options: Any) -> None:
        super().__init__(**options)
        self.job = job
        self._process: subprocess.Popen[str] | None = None

    @classmethod
    def for_jobs(cls, stage: str, planning: BaseOperator) -> Any:
        """One task instance for each job that `planning` returns."""
        return cls.partial(
            task_id=stage,
            pool=conf.get("urc2", "stage_pool", fallback="default_pool"),
            execution_timeout=timedelta(hours=conf.getint("urc2", "stage_timeout_hours", fallback=72)),
            map_index_template="{{ job_title }}",
        ).expand(job=planning.output)

    def execute(self, context: Context) -> None:
        context["job_title"] = self.job["title"]  # type: ignore[typeddict-unknown-key]
        with driving(context) as run:
            if run.record.state != "published":
                self._run_job(run)

    def on_kill(self) -> None:
        if self._process:
            self._process.kill()

    def _run_job(self, run: "Run") -> None:
        run.require_active()
        environment = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)}
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "urc2_tasks.stages.worker", self.job["file"]],
            env=environment | {"URC2_ARTIFACT_ROOT": home.artifact_root()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        last: deque[str] = deque(["it printed nothing"], maxlen=1)
        relay = threading.Thread(target=self._relay, args=(process.stdout, last), daemon=True)
        relay.start()
        try:
            while relay.is_alive():
                relay.join(CHECK_EVERY)
                run.check_in()
        except BaseException:
            process.kill()
            raise
        finally:
            code = process.wait()
        if code:
            raise (InputError if code == InputError.exit_code else Urc2Error)(
                f"{self.job['title']} ended with code {code}: {last[0]}"
            )

    def _relay(self, output: IO[str], last: deque[str]) -> None:
        for line in filter(None, map(str.rstrip, output)):
            self.log.info("%s", line)
            last.append(line)
