"""Certificates: of a dataset as it is, and of a curation with a target."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests import crowd, toy
from tests.crowd import RUN
from tests.erased import MARKER, SECRET, holders
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.results import certificates

CERTIFY = ("certify", "crowd", "--config", "crowd.toml")
TRUTH = ("--replay-votes", "truth.csv")
LATEST = "artifacts/crowd/releases/latest.json"


def load(urc2, **shape):
    """With three reviewers who know the truth, and a vendor who made most of the errors."""
    rows = crowd.write(**shape)
    rows["vendor"] = [
        "south" if wrong or n % 3 == 0 else "north" for n, wrong in enumerate(rows["label"] != rows["truth"])
    ]
    rows.drop(columns="truth").to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv", "--labels", ",".join(toy.CLASSES))
    truth = rows["truth"].rename("label").reset_index()
    pd.concat(truth.assign(voter=name) for name in crowd.VOTERS[:3]).to_csv("truth.csv", index=False)
    return rows[rows["split"] == "train"]


def wrong_now(urc2, rows):
    return urc2.labels("crowd").loc[rows.index, "label"] != rows["truth"]


def whole(urc2):
    return urc2.sql("SELECT * FROM certificates WHERE scope = 'all' ORDER BY run_id").iloc[-1]


def answer_truly(urc2, rows, voter="ann", most=None):
    ids = urc2.sql("SELECT id FROM review_queue ORDER BY priority DESC")["id"]
    votes = rows.loc[ids[ids.isin(rows.index)][:most], "truth"].rename("label").reset_index()
    votes.assign(voter=voter).to_csv("sheet.csv", index=False)
    urc2("review", "import", "crowd", "sheet.csv")


def test_a_delivery_is_certified_overall_and_by_class_and_vendor(workspace, urc2):
    rows, before = load(urc2, wrong=0.2), urc2.labels("crowd")
    said = urc2(*CERTIFY, "--votes", 200, *TRUTH).out
    assert_frame_equal(urc2.labels("crowd"), before)
    found, wrong = urc2.sql("SELECT * FROM certificates"), wrong_now(urc2, rows)
    assert found["source"].dropna().tolist() == [*toy.CLASSES, "crowd", "north", "south"]
    for one in found.itertuples():
        its = wrong[(rows[["label", "vendor"]] == one.source).any(axis=1) | (one.scope in ("all", "round"))]
        assert one.examples == len(its)
        assert one.low <= its.mean() <= one.high
    by_source = found.set_index("source")
    assert by_source.loc["north", "high"] < by_source.loc["south", "low"]
    stated = float(re.search(r"At most ([\d.]+)% of the 400 labels would be overturned", said)[1])
    assert 0 <= stated - 100 * whole(urc2).high < 0.1
    assert whole(urc2).high - whole(urc2).low < 0.1
    assert 180 <= len(urc2.sql("SELECT * FROM vote_history")) <= 200

    sample = urc2.sql("SELECT * FROM certificate_samples").set_index("id")
    assert sample["overturned"].astype(bool).to_dict() == wrong[sample.index].to_dict()
    votes = urc2.sql("SELECT id FROM vote_history")["id"].value_counts()
    assert (votes[sample.index] == 1 + wrong[sample.index]).all()
    [left] = urc2.sql("SELECT * FROM error_estimates").itertuples()
    assert (left.measure, left.certified, left.high) == (
        "wrong_after",
        1,
        pytest.approx(400 * whole(urc2).high),
    )
    assert urc2.sql("SELECT * FROM queue").empty

    urc2(*RUN, "--set", "review.budget=0")
    assert not wrong_now(urc2, rows)[sample.index].any()


def test_a_release_gains_its_certificate_everywhere_and_an_undo_takes_it_away(workspace, urc2, home):
    load(urc2)
    assert "have no certificate" in urc2(*RUN, *TRUTH, "--set", "report.enabled=true").out
    [report] = home.glob("artifacts/crowd/reports/*")

    def stated():
        urc2("export", "crowd", "out.csv")
        [manifest] = home.glob("artifacts/crowd/releases/1-*/manifest.json")
        facts = json.loads(manifest.read_text())["facts"]["certificate"]
        assert facts == json.loads((home / LATEST).read_text())["certificate"]
        return facts, Path("out.csv.md").read_text(), urc2("status", "crowd").out

    assert "teachers judge" not in urc2(*CERTIFY, "--votes", 150, *TRUTH).err
    facts, *texts = stated()
    assert facts["high"] == pytest.approx(whole(urc2).high)
    assert {"north", *toy.CLASSES} <= {one["source"] for one in facts["groups"]}
    urc2("report", "crowd", "--out", "own.html")
    for text in (*texts, report.read_text().partition("<nav>")[0], Path("own.html").read_text()):
        assert facts["statement"] in " ".join(text.split())
        assert "north" in text
    left = urc2.sql("SELECT * FROM error_estimates WHERE measure = 'wrong_after' ORDER BY run_id")
    assert left[["run_id", "certified"]].to_numpy().tolist() == [[1, 1], [2, 1]]

    urc2("undo", "crowd", 2, "--reviewer", "ann")
    facts, *texts = stated()
    assert facts is None
    assert all("have no certificate" in " ".join(text.split()) for text in texts)
    assert not urc2.sql("SELECT * FROM error_estimates WHERE run_id = 1")["certified"].any()


def test_a_certificate_speaks_only_for_the_labels_that_it_sampled(urc2, home):
    load(urc2)
    urc2(*RUN, *TRUTH)
    pd.DataFrame({"id": list("abc"), "text": list("abc"), "label": "red"}).to_csv("late.csv", index=False)
    urc2("ingest", "crowd", "late.csv")
    plain = (*CERTIFY, "--set", "certify.teachers=false")
    urc2(*plain, "--votes", 40, *TRUTH)
    assert whole(urc2).examples == 403
    assert json.loads((home / LATEST).read_text())["certificate"] is None

    votes = toy.write_votes("v.csv", {"a": "red", "b": "blue"})
    assert (
        "At most 66.7% of the 3 labels of round late"
        in urc2(*plain, "--round", "late", "--replay-votes", votes).out
    )
    assert whole(urc2).low == pytest.approx(1 / 3)
    assert "no round 'early'. Its rounds are crowd, late" in urc2(*plain, "--round", "early", code=2).err
    urc2("withdraw", "crowd", "late")
    urc2("export", "crowd", "now.csv")
    urc2("export", "crowd", "then.csv", "--as-of", 3)
    assert [Path(f"{name}.csv.md").read_text().count("At most") for name in ("now", "then")] == [0, 2]


@pytest.mark.parametrize(
    ("target", "verdict"), [(0.4, "meets the target of 40%"), (0.02, "the rate is above it")]
)
def test_a_delivery_is_accepted_or_sent_back_early(urc2, target, verdict):
    load(urc2, wrong=0.2)
    assert verdict in " ".join(urc2(*CERTIFY, "--target", target, *TRUTH).out.split())
    assert whole(urc2).votes < 250


def test_a_lone_reviewer_with_a_sheet_makes_two_trips_and_is_not_asked_twice(urc2):
    rows = load(urc2, dev=0)
    while "waiting" in urc2(*RUN, code=None).out:
        answer_truly(urc2, rows)
    for _trip in range(2):
        urc2(*CERTIFY, "--votes", 100, code=3)
        answer_truly(urc2, rows)
    urc2(*CERTIFY, "--votes", 100)
    assert urc2.sql("SELECT id FROM vote_history")["id"].is_unique
    found = whole(urc2)
    assert found.votes < found.answered == found.sampled
    assert found.low <= wrong_now(urc2, rows).mean() <= found.high


def test_a_review_that_is_cut_short_gives_a_wider_interval_that_holds(urc2):
    rows = load(urc2, wrong=0.3)
    urc2(*CERTIFY, code=3)
    answer_truly(urc2, rows, most=80)
    with Workspace.open().ledger.write() as connection:
        runs.close_review(connection, 1, "lead")
    assert "more open, which widens the interval" in " ".join(urc2(*CERTIFY).out.split())
    found = whole(urc2)
    assert found.low <= wrong_now(urc2, rows).mean() <= found.high < 0.7
    assert urc2.sql("SELECT * FROM queue").empty


def test_a_lost_sample_is_drawn_again_as_it_was(urc2, home):
    rows = load(urc2)
    urc2(*CERTIFY, "--votes", 100, code=3)
    answer_truly(urc2, rows)
    [path] = home.glob("artifacts/crowd/runs/*/sample/*/labels.parquet")
    before = pd.read_parquet(path)
    path.write_bytes(b"")
    assert "Making it again" in urc2(*CERTIFY, "--votes", 100, *TRUTH).err
    assert (
        urc2.sql("SELECT example_id FROM draws ORDER BY position")["example_id"].tolist()
        == before["example_id"].tolist()[: whole(urc2).sampled]
    )


def test_a_chain_stops_once_its_target_is_met(workspace, urc2, home):
    rows = load(urc2, train=1500)
    said = urc2(*RUN, *TRUTH, "--set", "review.target_error=0.04", "--set", "review.budget=1200").out
    assert "the target is met" in said
    found, wrong = whole(urc2), wrong_now(urc2, rows)
    assert found.low <= wrong.mean() <= found.high <= 0.04
    assert found.votes < len(urc2.sql("SELECT * FROM vote_history")) < 700
    assert json.loads((home / LATEST).read_text())["certificate"]["met"] is True
    sample = urc2.sql("SELECT * FROM certificate_samples").set_index("id")
    assert not wrong[sample.index].any()
    [left] = urc2.sql("SELECT * FROM error_estimates WHERE measure = 'wrong_after'").itertuples()
    assert left.high == pytest.approx(1500 * found.high)


def test_no_label_outside_the_sample_changes_once_it_is_drawn(urc2, home):
    rows = load(urc2, train=800, misled=0.05)
    urc2(
        *RUN,
        *TRUTH,
        "--set=review.target_error=0.08",
        "--set=review.budget=500",
        "--set=loop.max_iterations=1",
    )
    [path] = home.glob("artifacts/crowd/runs/*/sample/*/labels.parquet")
    keys = urc2.sql("SELECT id AS example_id, key FROM examples").set_index("example_id")["key"]
    frozen = pd.read_parquet(path)
    frozen = pd.Series([toy.CLASSES[n] for n in frozen["label"]], frozen["example_id"].map(keys))
    changed = frozen.index[frozen != urc2.labels("crowd").loc[frozen.index, "label"]]
    sample = urc2.sql("SELECT * FROM certificate_samples")
    assert set(changed) <= set(sample.loc[sample["overturned"] == 1, "id"])
    assert len(changed) > 0
    assert whole(urc2).low <= wrong_now(urc2, rows).mean() <= whole(urc2).high


def test_a_target_out_of_reach_is_told_early_and_its_release_can_be_held(workspace, urc2, home):
    load(urc2)
    urc2(*RUN, *TRUTH)
    first = (home / LATEST).read_text()
    strict = ("--set", "review.target_error=0.001", "--set", "review.on_missed_target=hold")
    assert re.search(
        r"out of reach: .* about [\d,]+ votes, and \d+ are left", urc2(*RUN, *strict, code=3).err
    )
    said = " ".join(urc2(*RUN, *strict, *TRUTH).out.split())
    assert "misses the target of 0.1%" in said
    assert "A new run would need about" in said
    assert (
        urc2.sql("SELECT stop_reason FROM run_summary ORDER BY run_id")["stop_reason"].iloc[-1]
        == "target_missed"
    )
    assert (home / LATEST).read_text() == first
    assert "run 2 missed its target" in urc2("status", "crowd").out
    urc2("prune", "crowd", "--history", "--keep-runs", 1)
    assert Path(json.loads(first)["files"]["train"]["url"]).exists()

    assert "kept from `latest`" in " ".join(
        urc2(*CERTIFY, "--target", 0.001, "--votes", 30, *TRUTH).out.split()
    )
    assert (home / LATEST).read_text() == first
    urc2(*CERTIFY, "--target", 0.3, *TRUTH)
    assert json.loads((home / LATEST).read_text())["run_id"] == 2


def test_errors_that_the_models_miss_lead_to_a_second_try(urc2):
    rows = load(urc2, train=1200, dev=0, wrong=0.02)
    # The reviewers differ from labels that the teachers are sure of.
    truth = pd.read_csv("truth.csv")
    truth.loc[truth["id"].isin(rows.index[::6]), "label"] = "red"
    truth.to_csv("truth.csv", index=False)
    said = urc2(*RUN, *TRUTH, "--set=review.target_error=0.05", "--set=review.budget=600")
    assert "more labels are fixed first" in said.err
    found = urc2.sql("SELECT * FROM certificates WHERE scope = 'all' ORDER BY run_id")
    assert found["met"].tolist() == [0, 0]
    assert found["votes"][0] < 150
    rows["truth"] = truth.drop_duplicates("id").set_index("id")["label"]
    assert found["low"][1] <= wrong_now(urc2, rows).mean() <= found["high"][1]
    assert len(urc2.sql("SELECT * FROM vote_history")) <= 600


def test_a_target_with_no_votes_is_missed_and_the_papers_policy_takes_none(urc2):
    load(urc2)
    said = urc2(*RUN, "--set=review.target_error=0.05", "--set=review.budget=0").out
    assert "No label of the sample was reviewed" in " ".join(said.split())
    assert (whole(urc2).high, whole(urc2).met) == (1, 0)
    assert (
        "takes no review.target_error"
        in urc2(*RUN, "--set=review.target_error=0.05", "--set=routing.policy=paper", code=2).err
    )


def test_an_erasure_reaches_a_source_that_a_certificate_names(workspace, urc2, home):
    rows = crowd.write(train=60, dev=30).assign(writer="staff")
    rows.loc["x0", ["text", "writer"]] = SECRET, f"{MARKER}@example.org"
    rows.drop(columns="truth").to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv")
    urc2(*RUN, "--set=review.budget=0")
    urc2(*CERTIFY, "--replay-votes", "crowd-votes.csv", "--set=report.enabled=true")
    assert all(place in " ".join(holders(workspace, home)) for place in ("bounds", "manifest", "latest.json"))
    urc2("erase", "crowd", "x0", "--yes")
    assert holders(workspace, home) == []
    urc2("doctor", "crowd", "--deep", "--config", "crowd.toml")


def test_a_sample_goes_on_without_an_example_that_is_erased(urc2):
    rows = load(urc2)
    urc2(*CERTIFY, "--votes", 100, code=3)
    urc2("erase", "crowd", urc2.sql("SELECT id FROM certificate_samples")["id"][0], "--yes")
    urc2(*CERTIFY, "--votes", 100, *TRUTH)
    found = whole(urc2)
    assert found.answered == found.sampled - 1
    assert found.low <= (rows["label"] != rows["truth"]).mean() <= found.high


@pytest.mark.parametrize("how", [("undo", "crowd", 3), ("reopen", "crowd", "--where", "vendor=south")])
def test_a_certificate_falls_with_its_votes(workspace, urc2, home, how):
    load(urc2)
    urc2(*RUN, "--set=review.budget=0")
    urc2(*CERTIFY, "--votes", 100, *TRUTH)
    if how[0] == "undo":
        urc2(*RUN, "--set=review.budget=0")
    urc2(*how)
    assert whole(urc2).undone
    assert json.loads((home / LATEST).read_text())["certificate"] is None
    assert "At most" not in urc2("status", "crowd").out
    assert not urc2.sql("SELECT * FROM error_estimates")["certified"].any()
    if how[0] == "reopen":
        assert "wait for the votes that a reopening" in urc2(*CERTIFY, code=2).err


def test_a_held_release_keeps_its_target_and_is_freed_once(urc2, home):
    load(urc2)
    urc2(
        *RUN, "--set=review.budget=0", "--set=review.target_error=0.001", "--set=review.on_missed_target=hold"
    )
    few = (*CERTIFY, "--votes", 40, *TRUTH)
    urc2(*few)
    assert whole(urc2)[["target", "met", "held"]].tolist() == [0.001, 0, 1]
    urc2("undo", "crowd", 2)
    urc2(*few, "--target", 0.6)
    urc2(*few, "--target", 0.001)
    assert json.loads((home / LATEST).read_text())["certificate"]["met"] is False
    with Workspace.open().ledger.read() as connection:
        assert [certificates.freed_release(connection, run) for run in (2, 3, 4)] == [None, 1, None]


def test_one_of_two_reviewers_can_certify_alone(urc2):
    rows = load(urc2, dev=0)
    urc2(*RUN, *TRUTH, "--set=review.budget=150")
    for _trip in range(2):
        urc2(*CERTIFY, code=3)
        answer_truly(urc2, rows, "ann")
    assert "so earlier votes were counted" in " ".join(urc2(*CERTIFY).out.split())


def test_other_labels_get_another_sample_and_a_cancelled_one_leaves_the_queue(urc2):
    rows = load(urc2, dev=0).drop(columns="truth")
    rows.assign(
        label=rows["label"].mask(rows.index == "x0", "blue" if rows["label"]["x0"] == "red" else "red")
    ).to_csv("b.csv")
    urc2("ingest", "other", "b.csv", "--labels", ",".join(toy.CLASSES))
    for name in ("crowd", "other"):
        urc2("certify", name, "--votes", 100, "--set=certify.teachers=false", code=3)
        urc2("cancel", name)
    drawn = urc2.sql("SELECT id FROM certificate_samples")["id"]
    assert drawn.duplicated().mean() < 0.2
    assert urc2.sql("SELECT * FROM review_queue").empty
