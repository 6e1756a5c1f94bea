"""A run that is killed, fails or is cancelled spends no vote twice."""

import signal
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from tests import crowd, processes
from urc2_tasks.stages.curate import publish

STATE = "SELECT run_id, state, votes FROM run_summary ORDER BY run_id"


def votes(urc2):
    return len(urc2.sql("SELECT vote_id FROM vote_history"))


@pytest.fixture
def undisturbed(urc2, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("URC2_HOME", str(tmp_path / "undisturbed"))
        crowd.load(urc2)
        urc2(*crowd.REPLAY)
        labels = urc2.labels("crowd")
    crowd.load(urc2)
    return labels


@pytest.mark.parametrize("last_words", ["Of 600 examples", "Recorded votes answered", "Run 1 is published"])
def test_the_same_command_finishes_a_killed_run(urc2, undisturbed, last_words):
    assert processes.command(*crowd.REPLAY, last_words=last_words)[0] == -signal.SIGKILL
    assert "Run 1 of crowd" in urc2(*crowd.REPLAY).out
    assert urc2.sql(STATE).to_numpy().tolist() == [[1, "published", 60]]
    assert_frame_equal(urc2.labels("crowd"), undisturbed)
    urc2(*crowd.REPLAY)
    assert votes(urc2) > 60, "Once a command has ended, the next starts a new chain."


def test_a_resumed_run_says_that_it_has_not_seen_a_later_round(urc2):
    crowd.load(urc2)
    urc2(*crowd.REPLAY[:-2], code=3)
    Path("later.csv").write_text("id,text,label\nlate,something new,red\n")
    urc2("ingest", "crowd", "later.csv")
    assert "is not curated yet: urc2 run crowd" in urc2(*crowd.REPLAY).out


def test_a_killed_run_keeps_its_settings(urc2, undisturbed):
    processes.command(*crowd.REPLAY, last_words="Recorded votes answered")
    assert "keeps the settings" in urc2(*crowd.REPLAY, "--set", "review.budget=200").err
    assert_frame_equal(urc2.labels("crowd"), undisturbed)


def test_new_data_after_a_kill_gets_a_run_of_its_own(urc2):
    crowd.load(urc2)
    processes.command(*crowd.REPLAY, last_words="Run 1 is published")
    Path("more.csv").write_text("id,text,label\nnew,a new text,red\n")
    urc2("ingest", "crowd", "more.csv")
    assert "Run 2 of crowd" in urc2(*crowd.REPLAY).out


def test_a_run_that_fails_leaves_only_the_rest_of_its_budget(workspace, urc2, monkeypatch):
    crowd.load(urc2)
    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(publish, "write_release", lambda *_: Path("a disk that fails").stat())
            urc2(*crowd.REPLAY, code=1)
    assert "leave 0 of 60" in urc2(*crowd.REPLAY).err
    assert urc2.sql(STATE).to_numpy().tolist() == [[1, "failed", 0], [2, "failed", 0], [3, "published", 60]]


def test_a_cancelled_run_does_not_take_from_a_later_rounds_budget(urc2):
    crowd.load(urc2)
    urc2(*crowd.RUN, code=3)
    urc2(
        "review", "import", "crowd", crowd.answers(".", urc2.sql("SELECT id FROM review_queue")["id"], "ann")
    )
    first = votes(urc2)
    urc2("cancel", "crowd")
    Path("more.csv").write_text("id,text,label\nnew,a new text,red\n")
    urc2("ingest", "crowd", "more.csv")
    urc2(*crowd.REPLAY)
    assert 60 < votes(urc2) <= first + 60
