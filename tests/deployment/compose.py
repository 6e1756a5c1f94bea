"""The compose files, as Compose itself reads them."""

import json
import os
import shutil
import subprocess

from tests.servers.programs import missing
from tests.wheel import ROOT


def services(*overrides, **variables):
    for command in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            break
    else:
        missing("Docker Compose")
    files = [part for name in ("docker-compose.yml", *overrides) for part in ("-f", name)]
    environment = {"PATH": os.environ["PATH"]} | variables
    arguments = [*command, *files, "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(arguments, cwd=ROOT, env=environment))["services"]
