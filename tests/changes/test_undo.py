import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pandas.testing import assert_frame_equal

from tests import crowd, toy
from tests.review.people import Desk
from tests.toy import undo
from urc2_tasks.api.predict import Predictor
from urc2_tasks.datasets import review_files
from urc2_tasks.datasets.export import labels
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import examples
from urc2_tasks.runner import run_lock

RUN = ("run", "toy", "--config", "settings.toml", "--set", "review.timeout_hours=0")


def vote(urc2, voter="ann", **answers):
    urc2("review", "import", "toy", toy.write_votes("v.csv", answers, voter))


def latest(home, name="toy"):
    return json.loads((home / f"artifacts/{name}/releases/latest.json").read_text())["run_id"]


def test_an_undone_run_leaves_the_dataset_as_it_was_and_can_be_run_again(workspace, urc2, home):
    rows = crowd.load(urc2)
    delivered = labels(workspace, "crowd")
    urc2(*crowd.REPLAY)
    curated = labels(workspace, "crowd")
    edits = (curated["label"] != curated["original_label"]).sum()
    assert crowd.fixed_and_broken(urc2, rows)[0] > 20

    shown = urc2("undo", "crowd", 1, "--dry-run", "--changes", "back.csv").out
    assert f"and 60 votes. Labels that go back: {edits}." in shown
    assert_frame_equal(labels(workspace, "crowd"), curated)

    urc2("undo", "crowd", 1, "--note", "wrong guidelines")
    assert_frame_equal(labels(workspace, "crowd"), delivered)
    assert_frame_equal(labels(workspace, "crowd", 1), curated)
    assert not list((home / "artifacts/crowd/releases").glob("latest*"))
    assert urc2.sql("SELECT * FROM reviewer_quality").empty
    assert urc2.sql("SELECT votes_undone, note FROM dataset_events").iloc[-1].tolist() == [
        60,
        "wrong guidelines",
    ]
    assert "Nothing of run 1 of crowd is left" in urc2("undo", "crowd", 1).out
    assert "whole" in urc2("status", "crowd").out

    urc2(*crowd.REPLAY, "--set", "routing.scope=new")
    assert_frame_equal(labels(workspace, "crowd"), curated)
    assert latest(home, "crowd") == 2


def test_one_lane_goes_back_and_is_routed_again(workspace, urc2):
    crowd.load(urc2)
    urc2(*crowd.REPLAY)
    before = urc2.labels("crowd")
    by_models = before.index[before["decided_by"] == "model"]
    assert len(by_models)
    assert (
        f"{len(by_models)} edits by models stay"
        in urc2("undo", "crowd", 1, "--lane", "HUMAN", "--dry-run").out
    )

    urc2("undo", "crowd", 1, "--lane", "none")
    after = urc2.labels("crowd")
    assert_frame_equal(after.drop(by_models), before.drop(by_models), check_dtype=False)
    assert after.loc[by_models, "label"].equals(after.loc[by_models, "original_label"])
    assert set(after.loc[by_models, "reason"]) == {"undone"}
    assert urc2.sql("SELECT votes, undone FROM run_summary").iloc[0].tolist() == [60, "part"]

    urc2(*crowd.REPLAY, "--set", "routing.scope=new")
    weighed = urc2.sql("SELECT id FROM lane_decisions WHERE run_id = 2 AND doubt IS NOT NULL")["id"]
    assert set(by_models) <= set(weighed)
    assert len(weighed) < 100


def test_a_reviewers_part_goes_and_the_others_votes_decide_again(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    vote(urc2, "Spam", hard0="green", hard1="green")
    vote(urc2, "bo", hard1="blue", hard2="blue")
    urc2(*RUN)
    urc2("undo", "toy", 1, "--reviewer", " spam")
    assert urc2.labels().loc[toy.ASKED[:3], "label"].tolist() == ["red", "red", "blue"]
    assert urc2.sql("SELECT voter FROM reviewer_quality")["voter"].tolist() == ["bo"]
    urc2(*RUN)
    assert urc2.labels().loc[toy.ASKED[:3], "label"].tolist() == ["red", "blue", "blue"]
    assert "hard0" in urc2.sql("SELECT id FROM review_queue")["id"].tolist()


def test_later_decisions_stand_and_an_undone_correction_brings_the_old_vote_back(
    workspace, urc2, tmp_path, home
):
    toy.load(workspace, tmp_path)
    vote(urc2, hard0="blue", hard1="blue")
    urc2(*RUN)
    vote(urc2, hard0="green")
    urc2(*RUN)
    assert "of run 2, still holds undone labels" in urc2("undo", "toy", 1, "--dry-run").out
    assert "run 1 becomes the latest again" in urc2("undo", "toy", 2).out
    assert (urc2.labels().loc["hard0", "label"], latest(home)) == ("blue", 1)
    assert Predictor.latest(workspace, "toy").run_id == 1
    counting = "SELECT answer FROM vote_history WHERE id = 'hard0' AND counts"
    assert urc2.sql(counting)["answer"].tolist() == ["blue"]

    vote(urc2, hard0="drop")
    assert urc2.sql(counting)["answer"].tolist() == ["drop"]
    urc2(*RUN)
    assert "On 1 of its examples a later decision stands" in urc2("undo", "toy", 1).out
    assert urc2.labels().loc[["hard0", "hard1"], ["label", "weight"]].to_numpy().tolist() == [
        ["red", 0],
        ["red", 1],
    ]
    assert latest(home) == 3
    urc2(*RUN)
    assert "of run 3, still holds undone labels" in urc2("undo", "toy", 4).out


def test_a_whole_undo_after_a_partial_one_leaves_no_vote(urc2, tmp_path):
    urc2("ingest", "toy", toy.write(tmp_path) / "rows.csv")
    vote(urc2, "spam", hard0="green")
    vote(urc2, "bo", hard0="blue")
    urc2(*RUN)
    urc2("undo", "toy", 1, "--reviewer", "spam")
    urc2("undo", "toy", 1)
    assert urc2.sql("SELECT * FROM vote_history WHERE counts").empty


@pytest.mark.parametrize("part", [(1,), (2, "--reviewer", "cy")])
def test_the_next_run_decides_again_from_the_votes_that_are_left(workspace, urc2, tmp_path, part):
    toy.load(workspace, tmp_path)
    for voters, answer in [(["ann", "al"], "green"), (["bo", "cy", "di", "ed"][: len(part) + 1], "blue")]:
        for voter in voters:
            vote(urc2, voter, hard0=answer)
        urc2(*RUN)
    urc2("undo", "toy", *part)
    assert urc2.labels().loc["hard0", "label"] != "blue"
    for _ in range(2):
        urc2(*RUN)
    assert urc2.labels().loc["hard0", ["label", "run_id"]].tolist() == ["blue", 3]


def test_requests_that_an_undone_run_carried_over_return(urc2, tmp_path):
    urc2("ingest", "toy", toy.write(tmp_path) / "rows.csv")
    urc2(*RUN)
    vote(urc2, hard0="blue")
    urc2(*RUN[:4], code=3)
    urc2("cancel", "toy")
    urc2("undo", "toy", 2)
    waiting = urc2.sql("SELECT id, run_id FROM review_queue ORDER BY id")
    assert waiting.to_numpy().tolist() == [[key, 1] for key in toy.ASKED[1:]]
    urc2(*RUN, "--set", "routing.scope=new")
    assert urc2.labels().loc["hard0", "label"] == "blue"
    assert urc2.sql("SELECT run_id, part_of_run FROM vote_history").to_numpy().tolist() == [[1, 3]]


def test_a_ruling_is_its_leads_part_alone(workspace, urc2, tmp_path):
    dataset = toy.load(workspace, tmp_path)
    vote(urc2, hard0="green")
    with workspace.ledger.read() as connection:
        example = examples.by_key(connection, dataset, ["hard0"])["example_id"].item()
    Desk(workspace).person("lee", "lead").post(f"examples/{example}/ruling", answer="blue")
    urc2(*RUN)
    urc2("undo", "toy", 1, "--reviewer", "ann")
    assert urc2.labels().loc["hard0", "label"] == "blue"
    urc2("undo", "toy", 1, "--reviewer", "lee")
    assert urc2.labels().loc["hard0", "label"] == "red"


def test_held_and_accepted_edits_go_with_their_run(urc2):
    crowd.load(urc2, dev=20)
    urc2(*crowd.RUN, "--set", "review.budget=0")
    first = urc2.sql("SELECT id FROM proposals")["id"].iloc[0]
    urc2("accept", "crowd", first, "--yes")
    assert "no release" not in urc2("undo", "crowd", 1, "--lane", "none").out
    assert set(urc2.labels("crowd")["decided_by"]) == {"source"}

    only_new = (*crowd.RUN, "--set", "review.budget=0", "--set", "routing.scope=new")
    urc2(*only_new)
    assert "can no longer be accepted" in urc2("undo", "crowd", 1).out
    held = urc2.sql("SELECT id, state FROM proposals WHERE run_id = 1")
    assert set(held["state"]) == {"undone"}
    assert urc2.sql("SELECT id FROM proposals WHERE run_id = 2")["id"].tolist() == [first], "judged again"
    urc2(*only_new)
    assert set(urc2.sql("SELECT id FROM proposals WHERE state = 'open'")["id"]) == set(held["id"])


def test_an_undo_takes_the_datasets_turn_and_ends_the_chain(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    vote(urc2, hard0="blue")
    urc2(*RUN)
    urc2(*RUN[:4], code=3)
    assert "Run 2 holds toy" in urc2("undo", "toy", 1, code=2).err
    assert "urc2 cancel toy" in urc2("undo", "toy", 2, code=2).err
    vote(urc2, hard1="green")
    urc2("cancel", "toy")
    assert "0 decisions and 1 vote." in urc2("undo", "toy", 2).out
    assert urc2.sql("SELECT run_id FROM review_queue")["run_id"].tolist() == [1] * 3

    next_pass = run_lock.RunRequest(workspace, workspace.dataset("toy"), toy.settings(tmp_path))
    next_pass.follows = workspace.run(1).record
    urc2("undo", "toy", 1)
    assert urc2.sql("SELECT * FROM review_queue").empty
    with pytest.raises(InputError, match="has been undone"):
        next_pass.acquire("cli", run_lock.this_process())


def test_a_wrong_request_names_its_cause_and_changes_nothing(urc2, home, tmp_path):
    for name in ("toy", "other"):
        urc2("ingest", name, toy.write(tmp_path) / "rows.csv")
    urc2(*RUN)
    for arguments, cause in [
        (("toy", 9), "There is no run 9"),
        (("other", 1), "other has no run 1"),
        (("toy", 1, "--reviewer", "nobody"), "'nobody' has not voted"),
        (("toy", 1, "--reviewer", "ann", "--lane", "llm"), "not both"),
    ]:
        assert cause in urc2("undo", *arguments, code=2).err
    assert urc2.sql("SELECT * FROM undos").empty


def test_no_vote_is_lost_during_an_undo(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    vote(urc2, **dict.fromkeys(toy.ASKED, "blue"))
    urc2(*RUN)
    files = [toy.write_votes(f"{n}.csv", dict.fromkeys(toy.CLEAR, "red"), f"voter {n}") for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        undoing = [pool.submit(undo, workspace, "toy", 1) for _ in range(2)]
        list(pool.map(lambda file: review_files.import_votes(workspace, "toy", file, None), files))
    assert sorted(one.result().write is None for one in undoing) == [False, True]
    assert urc2.sql("SELECT votes FROM reviewer_quality")["votes"].tolist() == [len(toy.CLEAR)] * 8
