"""Finding, starting and waiting for the programs that tests need."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest


def missing(what):
    """CI installs every program that the tests need, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name) or missing(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(look, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up waiting for {what}")
        time.sleep(0.5)
    return found


def kill_family(pid):
    """kill -9 of a process of ours, and of all that it has started."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def background(command, log, **options):
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_family(process.pid)
        process.wait()
