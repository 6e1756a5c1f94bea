"""A review under the belief policy, answered by people through the spreadsheet."""

from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests import crowd, toy
from tests.crowd import REPLAY, RUN
from urc2_tasks.admin.notifications import deliver
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.runner.local import curate

VOTES = "SELECT example_id, voter_id, charged_chain_id FROM votes"


def review(urc2, *voters):
    """Each in turn answers all that the sheet has for them."""
    for voter in voters:
        urc2("review", "export", "crowd", "queue.csv", "--voter", voter)
        if len(ids := pd.read_csv("queue.csv")["id"]):
            urc2("review", "import", "crowd", crowd.answers(".", ids, voter))


def resume():
    workspace = Workspace.open()
    return curate(workspace, "crowd", settings_for(workspace, "crowd", "crowd.toml"), None)


def test_each_wave_is_announced_and_unsure_examples_go_to_someone_else(workspace, urc2):
    crowd.load(urc2, wrong=0.05)
    told = []
    while resume().waiting:
        deliver(workspace.ledger, told.append)
        urc2("review", "export", "crowd", "queue.csv", "--limit", 5)
        urc2("review", "import", "crowd", crowd.answers(".", pd.read_csv("queue.csv")["id"], "bo"))
        review(urc2, "ann", "bo")
    assert [notice.event for notice in told] == ["review_opened", "review_wave"]
    votes = urc2.sql(VOTES)
    assert votes["example_id"].value_counts().max() == 2
    assert not votes.duplicated(["example_id", "voter_id"]).any()
    assert votes["charged_chain_id"].count() == len(urc2.sql("SELECT * FROM requests")) <= 60


def test_a_lone_reviewer_is_never_asked_twice_and_the_run_ends(urc2):
    crowd.load(urc2, wrong=0.05)
    for _chain in range(2):
        while resume().waiting:
            sheet = crowd.answers(".", urc2.sql("SELECT id FROM review_queue")["id"], "ann")
            assert "No example waits" in urc2("review", "import", "crowd", sheet).out
    assert "unsettled" in set(urc2.labels("crowd")["outcome"])
    assert urc2.sql(VOTES)["example_id"].is_unique
    assert urc2.sql("SELECT stop_reason FROM run_summary")["stop_reason"].tolist() == ["plateau"] * 2


def test_a_sheet_imported_again_does_not_answer_the_next_wave(urc2):
    crowd.load(urc2, wrong=0.05)
    urc2(*RUN, code=3)
    first, *others = urc2.sql("SELECT id FROM review_queue")["id"]
    urc2("review", "import", "crowd", crowd.answers(".", [first], "bo"))
    urc2("review", "import", "crowd", sheet := crowd.answers(".", others, "ann"))
    urc2(*RUN, code=3)
    queue = urc2.sql("SELECT id FROM review_queue ORDER BY id")
    assert queue["id"].isin(others).any()
    assert "0 new votes and 0 corrections" in urc2("review", "import", "crowd", sheet).out
    assert_frame_equal(urc2.sql("SELECT id FROM review_queue ORDER BY id"), queue)

    votes, again = urc2.sql(VOTES), queue.loc[queue["id"].isin(others), "id"]
    urc2("review", "import", "crowd", toy.write_votes("v.csv", dict.fromkeys(again, "skip")))
    assert_frame_equal(urc2.sql(VOTES), votes)
    assert len(urc2.sql("SELECT id FROM review_queue")) == len(queue) - len(again)


def test_votes_that_nobody_asked_for_count_and_can_be_corrected_and_withdrawn(workspace, urc2):
    given = crowd.load(urc2, train=60, dev=0, wrong=0).loc["x0", "label"]
    run = (*RUN, "--set", "review.budget=0", "--set", "routing.scope=new")
    urc2(*run)
    for answer, expected in [
        ("drop", [0, "dropped"]),
        ("keep-hard", [0.3, "kept_hard"]),
        ("skip", [1, "withdrawn"]),
    ]:
        urc2("review", "import", "crowd", toy.write_votes("v.csv", {"x0": answer}))
        urc2(*run)
        assert urc2.labels("crowd").loc["x0", ["label", "weight", "outcome"]].tolist() == [given, *expected]


def test_keep_hard_drop_and_skip_end_the_asking(urc2):
    crowd.load(urc2)
    urc2(*RUN, code=3)
    asked = urc2.sql("SELECT id FROM review_queue")["id"].tolist()[:3]
    urc2(
        "review",
        "import",
        "crowd",
        toy.write_votes("v.csv", dict(zip(asked, ["keep-hard", "drop", "skip"], strict=True))),
    )
    urc2(*REPLAY)
    found = urc2.labels("crowd").loc[asked]
    assert found[["outcome", "weight"]].to_numpy().tolist()[:2] == [["kept_hard", 0.3], ["dropped", 0]]
    assert found["decided_by"].iloc[2] != "human"
    requests = urc2.sql("SELECT key FROM requests JOIN examples ON examples.id = example_id")["key"]
    assert requests.isin(asked).sum() == 3


def test_late_votes_count_as_if_they_had_been_on_time(workspace, urc2):
    crowd.load(urc2, dev=0, wrong=0.05)
    one_wave = ("--set", "review.waves=1", "--set", "review.audit=0", "--set", "routing.scope=new")
    urc2("ingest", "punctual", "crowd.csv", "--labels", ",".join(toy.CLASSES))
    urc2("run", "punctual", *REPLAY[2:], *one_wave)
    assert "timed out" in urc2(*RUN, *one_wave, "--set", "review.timeout_hours=0").out

    urc2(*RUN, *one_wave, "--set", "review.timeout_hours=0", "--set", "review.budget=200")
    assert set(urc2.sql("SELECT reason FROM review_queue")["reason"]) == {"carried_over"}
    review(urc2, "ann")
    urc2(*RUN, *one_wave)
    late, punctual = (urc2.labels(name)[["label", "weight", "outcome"]] for name in ("crowd", "punctual"))
    assert (late["outcome"] == "relabelled").sum() > 5
    assert_frame_equal(late, punctual)
    assert urc2.sql("SELECT * FROM queue").empty


@pytest.mark.parametrize("lost", ["routing/*/examples.parquet", "snapshot/manifest.json"])
def test_a_damaged_case_is_made_again_in_the_middle_of_the_review(urc2, home, lost):
    crowd.load(urc2)
    urc2("ingest", "calm", "crowd.csv", "--labels", ",".join(toy.CLASSES))
    urc2("run", "calm", *REPLAY[2:])
    urc2(*RUN, code=3)
    [path] = Path(home).glob(f"artifacts/crowd/runs/*/{lost}")
    path.write_bytes(path.read_bytes()[:50])
    assert "Making it again" in urc2(*REPLAY).err
    assert_frame_equal(*(urc2.labels(name)[["label", "weight", "reason"]] for name in ("crowd", "calm")))
