"""The compose files, as Compose itself reads them."""

import json
import os
import shutil
import subprocess

from tests.servers.programs import missing
from tests.wheel import ROOT


def program():
    for command in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            return command
    return missing("Docker Compose")


def services(*overrides, folder=ROOT, **variables):
    named = overrides or folder == ROOT  # Not a developer's own override file.
    files = [part for name in ("docker-compose.yml", *overrides) for part in ("-f", name) if named]
    environment = {"PATH": os.environ["PATH"]} | variables
    arguments = [*program(), *files, "--env-file", os.devnull, "config", "--format", "json"]
    found = json.loads(subprocess.check_output(arguments, cwd=folder, env=environment))["services"]
    for service in found.values():  # A container does not get a variable that has no value.
        given = service.get("environment", {}).items()
        service["environment"] = {name: value for name, value in given if value is not None}
    return found
