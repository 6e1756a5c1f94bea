import subprocess
import sys
from importlib.metadata import version

import pytest

from tests import toy

HEAVY = ("torch", "great_expectations")


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_help_and_status_load_neither_torch_nor_great_expectations(workspace, tmp_path):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("votes.csv", {"hard0": "green"}))
    words = {
        "--help": "ingest",
        "--version": f"urc2 {version('urc2')}",
        "status": "toy",
        "status toy": "published",
    }
    for arguments, word in words.items():
        command = [sys.executable, "-X", "importtime", "-c", "from urc2_tasks.cli import main; main()"]
        done = subprocess.run([*command, *arguments.split()], capture_output=True, text=True, check=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert word in done.stdout
        assert "typer" in loaded
        assert loaded.isdisjoint(HEAVY)
