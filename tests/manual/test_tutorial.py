"""The tutorial, the notebook and the how-to pages, followed with real models and recorded votes."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.manual.pages import ROOT, all_blocks, blocks, commands, commands_in

HOW_TO = ROOT / "docs/how-to"


def unattended(words):
    return ["--replay-votes=votes.csv" if word == "--desk" else word for word in words]


def wording(text):
    """Another processor moves the numbers."""
    return [" ".join(re.sub(r"\d[\d.,]*", "0", line).split()) for line in text.splitlines()]


def wrong_in(file):
    labels, truth = (pd.read_csv(name, index_col="id")["label"] for name in (file, "truth.csv"))
    return int(((labels[truth.index] != truth) & (truth != "drop")).sum())


@pytest.mark.models
def test_the_tutorial_prints_what_it_shows_and_leaves_better_labels(urc2, capsys):
    names, printed = {}, ""
    for language, text in all_blocks(ROOT / "docs/tutorial.md"):
        if language == "python":
            exec(text, names)
            printed = capsys.readouterr().out
        elif language == "text":
            assert set(wording(text)) <= set(wording(printed)), printed
        for words in commands_in(text):
            printed = urc2(*unattended(words)).out
    assert wrong_in("tickets.csv") == 33
    assert wrong_in("labels.csv") <= 5
    assert names["accuracy"]["curated"] > names["accuracy"]["as delivered"]


@pytest.mark.models
def test_the_notebook_runs(home, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(home.parent))
    names = {}
    for cell in json.loads((ROOT / "docs/tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names["changed"]) >= 28
    assert names["certificate"]["high"].item() < 0.1
    assert names["accuracy"]["curated"] > names["accuracy"]["as delivered"]


@pytest.fixture
def _sample(urc2):
    """Character n-grams alone keep these quick."""
    urc2("sample")
    Path("quick.toml").write_text("[[teachers]]\nngrams = true\n")


@pytest.mark.usefixtures("_sample")
def test_a_delivery_is_judged(urc2):
    urc2("configure", "vendor-check", "--config", "quick.toml")
    for words in commands(HOW_TO / "judge-a-delivery.md"):
        urc2(*unattended(words))
    [whole] = urc2.sql("SELECT * FROM certificates WHERE scope = 'all'").itertuples()
    assert whole.low < 36 / 248 < whole.high
    assert not whole.met


@pytest.mark.usefixtures("_sample")
def test_a_second_labeller_and_votes_clean_the_labels(urc2):
    page, truth = HOW_TO / "clean-llm-labels.md", pd.read_csv("truth.csv").query("label != 'drop'")
    pd.concat([truth, pd.read_csv("dev.csv")[["id", "label"]]]).to_csv("answers.csv", index=False)
    Path("settings.toml").write_text(Path("quick.toml").read_text() + blocks(page, "toml")[0])
    for words in commands(page):
        urc2(*unattended(words))
    assert wrong_in("cleaned.csv") <= 5


@pytest.mark.usefixtures("_sample")
def test_cleanlabs_probabilities_find_and_fix_errors():
    exec("".join(blocks(HOW_TO / "from-cleanlab.md", "python")), names := {})
    truth, changed = pd.read_csv("truth.csv")["label"], names["changed"]
    assert (changed["label"] == truth[changed.index]).sum() >= max(10, 0.9 * len(changed))


def test_the_sample_overwrites_nothing(urc2):
    Path("dev.csv").write_text("mine")
    assert "overwrite dev.csv" in urc2("sample", code=2).err
    assert [path.name for path in Path().glob("*.csv")] == ["dev.csv"]
