"""What the README and the manual tell people to type."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

from tests import toy
from urc2_tasks.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("urc2 ")]


def test_every_command_has_the_arguments_that_it_is_shown_with():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 30
    for words in shown:
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_takes_a_file_to_an_export(urc2):
    rows = pd.read_csv(toy.write(".") / "rows.csv")
    for name in ("rows", "a", "b"):
        pd.read_csv(f"{name}.csv").replace("hard0", "007").to_csv(f"{name}.csv", index=False)
    rows = rows.replace("hard0", "007").set_index("split")
    rows.loc["train"].to_csv("round1.csv", index=False)
    rows.loc["dev"].to_csv("dev.csv", index=False)
    urc2("configure", "reviews", "--config", "settings.toml")
    votes = toy.write_votes("votes.csv", {"007": "green"})
    for words in commands(ROOT / "README.md"):
        if words[0] != "label":  # Every row has a label.
            words += ["--encoder=none"] * (words[0] == "audit")
            urc2(*(f"--replay-votes={votes}" if word == "--desk" else word for word in words))
    assert pd.read_parquet("labels.parquet").set_index("id").loc["007", "label"] == "green"


def test_the_python_example_runs(home):
    toy.write(".")
    toy.write_votes("votes.csv", dict.fromkeys(toy.AMBIGUOUS, "green"))
    exec(blocks(ROOT / "docs/python.md", "python")[0], names := {})
    assert names["doubtful"]["doubt"].is_monotonic_decreasing
    assert "replay" in set(names["decisions"]["decided_by"])
