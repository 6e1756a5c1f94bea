"""Corrections count at once, and no run overturns them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests import toy
from urc2_tasks.stages.curate import publish


def last_event(urc2):
    return int(urc2.sql("SELECT MAX(event_id) AS last FROM dataset_events")["last"][0])


def test_a_correction_shows_at_once_is_released_and_can_be_undone(workspace, urc2, tmp_path, home):
    toy.load(workspace, tmp_path)
    assert "urc2 undo toy --event 2" in urc2("relabel", "toy", "hard0", "BLUE", "--note", "by the guide").out
    assert "nothing to correct" in urc2("relabel", "toy", "hard0", "blue", "--note", "by the guide").out
    urc2("export", "toy", "out.csv")
    exported = pd.read_csv("out.csv", index_col="id").loc["hard0", ["label", "reason", "decided_by"]]
    assert exported.tolist() == ["blue", "final_ruling", "human"]
    assert "by the guide" in urc2("explain", "toy", "hard0").out

    toy.run(workspace, tmp_path, "review.budget=0")
    latest = json.loads((home / "artifacts/toy/releases/latest.json").read_text())
    assert pd.read_parquet(latest["files"]["train"]["url"]).set_index("id").loc["hard0", "label"] == "blue"
    urc2("undo", "toy", 1)
    assert urc2.labels().loc["hard0", "label"] == "blue"
    urc2("undo", "toy", "--event", 2)
    toy.run(workspace, tmp_path, "review.budget=0")
    assert urc2.labels().loc["hard0", ["label", "decided_by"]].tolist() == ["red", "source"]


@pytest.mark.parametrize("when", ["in the review", "as it publishes"])
def test_an_active_run_does_not_overturn_it(workspace, urc2, tmp_path, monkeypatch, when):
    def correct():
        urc2("relabel", "toy", "hard0", "green")
        assert urc2.labels().loc["hard0", "label"] == "green"

    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path)
    urc2("review", "import", "toy", toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue")))
    urc2("relabel", "toy", "hard1", "drop")
    urc2("undo", "toy", "--event", last_event(urc2))
    if when == "in the review":
        correct()
    else:
        monkeypatch.setattr(publish, "findings_after", lambda *_: correct())
    assert toy.run(workspace, tmp_path).published
    monkeypatch.setattr(publish, "findings_after", lambda *_: None)
    assert urc2.labels().loc["hard0", "label"] == "green"
    toy.run(workspace, tmp_path, "review.timeout_hours=0")
    assert urc2.labels().loc[toy.ASKED, "label"].tolist() == ["green", "blue", "blue", "blue"]


def test_a_file_of_corrections_is_taken_whole_or_not_at_all(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    before = urc2.labels()
    for line, why in [("dev0;blue", "trusted split"), ("nobody;blue", "no example"), ("hard2;pink", "pink")]:
        Path("fix.csv").write_text(f"ID;Label\nhard0;blue\n{line}\n")
        assert why in urc2("relabel", "toy", "--file", "fix.csv", code=2).err
    assert "Did you mean" in urc2("relabel", "toy", "hard0", "bleu", code=2).err
    assert urc2.labels().equals(before)
    Path("fix.csv").write_text("ID;Label\nhard0;blue\nhard1;Keep hard\nhard2;drop\nhard3;\n")
    urc2("relabel", "toy", "--file", "fix.csv")
    found = urc2.labels().loc[toy.ASKED, ["label", "weight"]]
    assert found.to_numpy().tolist() == [["blue", 1], ["red", 0.3], ["red", 0], ["red", 1]]
