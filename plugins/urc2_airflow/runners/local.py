"""A job as a child process of the task."""

import os
import subprocess
import sys

from urc2_airflow.runners.base import Ending, Runner, log
from urc2_tasks.config.poll import SOURCE_PREFIX

WITHHELD = ("URC2_DATABASE_URL", SOURCE_PREFIX, "AIRFLOW", "_AIRFLOW", "PG")
"""Prefixes of the environment variables that a job does not get."""


class LocalRunner(Runner):
    _process: "subprocess.Popen[str] | None" = None

    def launch(self) -> Ending:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)}
        with subprocess.Popen(
            [self.options.python or sys.executable, *self.arguments],
            env=inherited | self.environment | self.secrets,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as self._process:
            last = ""
            try:
                for last in filter(None, map(str.rstrip, self._process.stdout or ())):
                    log.info("%s", last)
            except BaseException:
                self.stop()
                raise
        return Ending(self._process.returncode, last)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
