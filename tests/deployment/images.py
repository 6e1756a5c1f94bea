"""Building the images with no registry. Debian's packages stand in for the python and postgres images."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.servers.podman import SYSTEM_PATH
from tests.servers.programs import program
from tests.wheel import ROOT

BASE, POSTGRES = "localhost/urc2-base", "localhost/urc2-postgres"
NAMES = {"airflow": "urc2-airflow", "tasks-cpu": "urc2-tasks:cpu", "tasks-cuda": "urc2-tasks:cuda"}


def add_base(engine):
    if not engine.has(BASE):
        with tempfile.TemporaryDirectory() as root:
            Path(root).chmod(0o755)
            packages = "--include=python3-venv,python-is-python3,ca-certificates"
            command = [program("debootstrap"), "--variant=minbase", packages, "bookworm", root]
            subprocess.run(command, check=True, capture_output=True)
            engine.add_image(BASE, root, f"ENV PATH={SYSTEM_PATH}")


def add_postgres(engine):
    add_base(engine)
    engine.build(POSTGRES, Path(__file__).with_name("postgres"), f"--build-arg=BASE={BASE}")


def copy_checkout(folder):
    """With this machine's pip settings in deploy/pip, where a user would put them."""
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    folder.mkdir(exist_ok=True)
    for source in [*(ROOT / name for name in allowed), *ROOT.glob("docker-compose.*yml")]:
        if "override" not in source.name:
            (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
    for name in ("Dockerfile", ".dockerignore"):
        shutil.copy(ROOT / name, folder)
    pip = folder / "deploy/pip"
    if bundle := os.environ.get("PIP_CERT"):
        shutil.copy(bundle, pip / "ca.pem")
    if index := os.environ.get("PIP_INDEX_URL"):
        (pip / "pip.conf").write_text(f"[global]\nindex-url = {index}\n")
    for place in os.environ.get("PIP_FIND_LINKS", "").split():
        for wheel in Path(place).glob("torch-*+cpu-*.whl"):
            shutil.copy(wheel, pip)
    return folder


def build(engine, checkout, target):
    add_base(engine)
    engine.build(NAMES[target], checkout, f"--target={target}", f"--build-arg=URC2_BASE_IMAGE={BASE}")
    return NAMES[target]
