"""Votes that come with a round."""

import json
import os
from pathlib import Path

from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.inbox.process import Intake
from urc2_tasks.ledger import datasets, examples


def write(path, first, second=("dog",)):
    rows = [("a", "cat", first), ("b", "dog", second)]
    lines = ({"id": key, "text": key, "label": label, "annotator_labels": its} for key, label, its in rows)
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def stored(event_id=None):
    with Workspace.open().ledger.read() as connection:
        votes = examples.delivered_votes(connection, datasets.get(connection, "pets"), event_id)
    return votes[["example_id", "label", "votes"]].to_numpy().tolist()


def test_a_later_file_adds_only_the_votes_that_are_new(workspace, urc2):
    first, more = write("1.jsonl", ["cat", "dog", "cat"]), write("2.jsonl", ["cat"] * 4 + ["dog"])
    assert "Took 4 votes that came with 2 examples" in urc2("ingest", "pets", first).out
    assert "Took 2 votes that came with 1 example." in urc2("ingest", "pets", more).out
    assert "nothing changed" in urc2("ingest", "pets", first, first).out
    assert stored() == [[1, 0, 4], [1, 1, 1], [2, 1, 1]]
    assert stored(event_id=1) == [[1, 0, 2], [1, 1, 1], [2, 1, 1]]
    assert urc2.sql("SELECT name FROM rounds")["name"].tolist() == [1]


def test_changed_votes_are_refused_or_set_aside(urc2):
    urc2("ingest", "pets", write("1.jsonl", ["cat", "cat"]))
    changed = write("2.jsonl", ["cat", "dog"], ["dog", "dog"])
    assert "line 1: the id 'a' came earlier with other votes" in urc2("ingest", "pets", changed, code=2).err
    assert stored() == [[1, 0, 2], [2, 1, 1]]
    urc2("ingest", "pets", changed, "--skip-bad")
    assert stored() == [[1, 0, 2], [2, 1, 2]]


def test_votes_can_be_left_out(urc2):
    path = write("1.jsonl", ["cat", "bird"])
    assert "--column votes=" in urc2("ingest", "pets", path, code=2).err
    assert "votes" not in urc2("ingest", "pets", path, "--column", "votes=").out
    assert stored() == []


def test_the_inbox_takes_votes_and_a_backup_keeps_them(home, urc2, tmp_path, monkeypatch):
    (home / "inbox" / "pets").mkdir(parents=True)
    os.utime(write(home / "inbox" / "pets" / "r.jsonl", ["cat", "dog"]), (0, 0))
    [arrival] = Intake(Workspace.open(), Inbox(str(home / "inbox")), settle_seconds=0).take()
    assert "Took 3 votes" in arrival.note
    urc2("backup", "safe")
    monkeypatch.setenv("URC2_HOME", str(tmp_path / "other"))
    urc2("restore", "safe")
    assert stored() == [[1, 0, 1], [1, 1, 1], [2, 1, 1]]


def test_a_corrected_delivery_replaces_its_votes(workspace, urc2):
    urc2("ingest", "pets", write("1.jsonl", ["cat"] * 3))
    corrected = write("2.jsonl", ["dog"] * 2)
    assert "1 with other votes, 1 unchanged" in urc2("ingest", "pets", corrected, "--replace").out
    assert (stored(), stored(event_id=1)) == ([[1, 1, 2], [2, 1, 1]], [[1, 0, 3], [2, 1, 1]])
    assert "Nothing was changed" in urc2("ingest", "pets", corrected, "--replace").out
    urc2("ingest", "pets", write("3.jsonl", ["dog"] * 3))
    assert stored() == [[1, 1, 3], [2, 1, 1]]
