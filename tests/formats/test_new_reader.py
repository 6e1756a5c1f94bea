"""A new format is one new file."""

import hashlib
from pathlib import Path

import pandas as pd

from tests import toy
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.formats.read import read_table
from urc2_tasks.inbox.process import Intake


def test_a_new_reader_serves_every_command(urc2, add_example):
    add_example("feather")
    toy.write(".")
    toy.write_votes("votes.csv", {"hard0": "green", "hard1": "blue"})
    for name in ("rows", "a", "b", "votes"):
        pd.read_csv(f"{name}.csv").to_feather(f"{name}.feather")
    (settings := Path("settings.toml")).write_text(settings.read_text().replace(".csv", ".feather"))

    assert ".csv, .feather, .json" in urc2("ingest", "toy", "settings.toml", code=2).err
    assert "Added 20 train" in urc2("ingest", "toy", "rows.feather").out
    stored = urc2.sql("SELECT sha256 FROM deliveries")["sha256"].tolist()
    assert stored == [hashlib.sha256(Path("rows.feather").read_bytes()).hexdigest()]
    urc2("run", "toy", "--config", settings, "--replay-votes", "votes.feather")
    assert urc2.labels().loc["hard0", "label"] == "green"
    assert "2 were known" in urc2("review", "import", "toy", "votes.feather").out
    assert "2 votes by 1 voters" in urc2("votes", "votes.feather", "--draws", 0).out
    assert "Wrote 38 predictions" in urc2("predict", "toy", "rows.feather", "out.csv").out

    Path("inbox/other").mkdir(parents=True)
    Path("rows.feather").rename("inbox/other/rows.feather")
    [arrival] = Intake(Workspace.open(), Inbox("inbox"), 0).take()
    assert (arrival.outcome, len(urc2.labels("other"))) == ("accepted", 38)


def test_a_frame_has_a_checksum_of_its_content_and_is_left_as_it_was():
    frame = pd.DataFrame(
        {"example": [{"premise": "a", "hypothesis": "b"}], "votes": [("e", "n")], "n": [None]}
    )
    table, again, other = (read_table(one, []) for one in (frame, frame.copy(), frame.assign(n=1)))
    assert table.rows == [{"example": {}, "votes": ["e", "n"], "n": None, "premise": "a", "hypothesis": "b"}]
    assert table.sha256 == again.sha256 != other.sha256
