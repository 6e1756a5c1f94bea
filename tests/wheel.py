"""The package as users get it: built into a wheel, and installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = ["urc2", "urc2_tasks", "plugins", "dags", "sql"]


def build(folder):
    source = folder / "source"
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def install(wheel, folder, without=()):
    """Returns the new environment's bin folder. It borrows our dependencies, but cannot see the checkout."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel]
    subprocess.run(pip, check=True, capture_output=True)
    (borrowed := folder / "borrowed").mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("urc2", *without)):
            (borrowed / package.name).symlink_to(package)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    return python.parent
