"""A real container engine: Podman, with storage of its own, serving Docker's API on a socket."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import pytest
import urllib3
from docker.errors import NotFound

from tests.servers.programs import background, eventually, program

# runc works on both versions of cgroups, and nothing here needs systemd. Podman's own limits
# are higher than a sandbox may grant.
SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_backend = "netavark"
network_config_dir = "{folder}/networks"
"""
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Engine:
    def __init__(self, folder):
        self.folder, self.socket = folder, folder / "engine.sock"
        self.url, self.seen = f"unix://{self.socket}", []
        self.command = [program("podman"), "--root", folder / "root", "--runroot", folder / "run"]
        self.environment = os.environ | {"CONTAINERS_CONF": str(folder / "containers.conf")}
        (folder / "containers.conf").write_text(SETTINGS.format(folder=folder))

    def attempt(self, *arguments, **options):
        command = list(map(str, [*self.command, *arguments]))
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, **options)

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def has(self, image):
        return self.attempt("image", "exists", image).returncode == 0

    def add_image(self, name, root, *instructions):
        """From the files in a folder."""
        changes = [f"--change={one}" for one in instructions]
        with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
            self("import", *changes, "-", name, stdin=tar.stdout)

    def build(self, name, context, *flags):
        self("build", "--isolation=chroot", "--pull-never", "--format=docker", "--tag", name, *flags, context)

    def borrow_host(self, name, programs, *folders):
        """Makes an empty image, and returns the arguments of DockerOperator that lend it our files."""
        root = self.folder / "borrowed"
        (root / "tmp").mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        system = [Path("/", one) for one in ("bin", "lib", "lib64", "usr") if Path("/", one).exists()]
        variables = f"PATH={programs}:{SYSTEM_PATH}", "HOME=/tmp", "USER=urc2", "OMP_NUM_THREADS=1"
        self.add_image(name, root, *(f"ENV {one}" for one in variables))
        lent = dict.fromkeys(map(str, [*system, sys.base_prefix, sys.prefix, programs.parent, *folders]))
        mounts = [{"source": one, "target": one, "type": "bind", "read_only": True} for one in lent]
        return {"docker_url": self.url, "mounts": mounts}

    def watch(self):
        """From now on, `seen` gains the engine's description of each new container."""
        events = self.client.events(since=int(time.time()), filters={"event": "create"}, decode=True)

        def record():
            with suppress(OSError, urllib3.exceptions.HTTPError):  # The engine has stopped.
                for event in events:
                    if event["Type"] == "container":
                        with suppress(NotFound):
                            self.seen.append(self.client.inspect_container(event["id"]))

        threading.Thread(target=record, daemon=True).start()

    def containers(self):
        return self("ps", "--all", "--format", "{{.Names}}").split()

    def empty(self):
        """Only the images stay."""
        self("rm", "--all", "--force", "--time=0")
        self("volume", "rm", "--all", "--force")
        self("network", "prune", "--force")


@contextmanager
def running(folder=None):
    """Given a folder, which must have a short path, the engine keeps its images there."""
    program("runc")
    if os.geteuid():
        pytest.skip("the tests run Podman as root")
    with tempfile.TemporaryDirectory(prefix="urc2-") as temporary:
        folder = Path(folder or temporary)
        folder.mkdir(exist_ok=True)
        engine = Engine(folder)
        engine.socket.unlink(missing_ok=True)
        engine.empty()  # Of what an interrupted test left.
        service = [*engine.command, "system", "service", "--time=0", engine.url]
        with background(service, folder / "engine.log", env=engine.environment):
            try:
                eventually(engine.socket.exists, "the engine", 60)
                engine.client = docker.APIClient(engine.url)
                engine.watch()
                yield engine
            finally:
                engine.empty()
                subprocess.run(["umount", folder / "root/overlay"], capture_output=True)
