"""What the README and the manual tell people to type."""

import re
import shutil
import subprocess
import sys

import pytest
from typer.main import get_command

from tests import toy
from tests.manual.pages import PAGES, ROOT, blocks, commands
from urc2_tasks.cli import app


def test_every_command_has_the_arguments_that_it_is_shown_with():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 30
    for words in shown:
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_site_builds_with_no_broken_link_and_can_be_searched(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True)
    assert "concepts/#glossary" in (tmp_path / "site/search.json").read_text()
    listed = set(re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text()))
    assert listed == {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}


def test_the_python_example_runs(home):
    toy.write(".")
    toy.write_votes("votes.csv", dict.fromkeys(toy.AMBIGUOUS, "green"))
    exec(blocks(ROOT / "docs/python.md", "python")[0], names := {})
    assert names["doubtful"]["doubt"].is_monotonic_decreasing
    assert "replay" in set(names["decisions"]["decided_by"])
