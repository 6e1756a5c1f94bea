"""Corrected deliveries, classes, reopening and verified sets."""

import re
from pathlib import Path

import pandas as pd
import pytest

from tests import crowd, toy
from tests.review.people import Desk
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.ledger.review import desk

RUN = ("run", "toy", "--config", "settings.toml")
QUIET = (*RUN, "--set", "review.budget=0")


@pytest.fixture
def curated(workspace, urc2, tmp_path):
    """Ann has made hard0 and hard1 blue, hard2 green, and confirmed hard3."""
    toy.load(workspace, tmp_path)
    answers = dict(zip(toy.ASKED, ["blue", "blue", "green", "red"], strict=True))
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", answers))
    urc2("export", "toy", "first.csv")
    yield pd.read_csv("rows.csv", index_col="id")
    urc2("export", "toy", "again.csv", "--as-of", 1)
    assert Path("again.csv").read_text() == Path("first.csv").read_text()


def vote(urc2, voter, dataset="toy", **answers):
    return urc2("review", "import", dataset, toy.write_votes("v.csv", answers, voter))


def queue(urc2):
    return urc2.sql("SELECT id, reason FROM review_queue").set_index("id")["reason"].to_dict()


def event(urc2, kind):
    return urc2.sql(f"SELECT min(event_id) AS id FROM dataset_events WHERE event = '{kind}'")["id"][0]


def counted(urc2):
    return set(urc2.sql("SELECT id FROM vote_history WHERE counts")["id"])


def with_classes(**columns):
    """The probability files, with columns added, dropped (None) or given another's share too."""
    for name in ("a.csv", "b.csv"):
        scores = pd.read_csv(name, index_col="id")
        for column, change in columns.items():
            scores[column] = 0.01 if change == "new" else scores[column] + scores.pop(change)
        scores.div(scores.sum(axis=1), axis=0).to_csv(name)


def test_a_corrected_delivery(curated, urc2):
    rows = curated[curated["split"] == "train"].drop("easy0")
    rows.loc[["hard0", "hard1", "easy1"], "label"] = ["green", "blue", "red"]
    rows.loc["hard2", "text"], rows.loc["easy2", "supplier"] = "a new text", "south"
    rows.loc["extra"] = "one more", "blue", "train", "south"
    rows.to_csv("fixed.csv")
    assert "--replace" in urc2("ingest", "toy", "fixed.csv", code=2).err
    shown = urc2("ingest", "toy", "fixed.csv", "--replace", "--dry-run", "--changes", "diff.csv").out
    assert "1 added, 1 removed, 1 with another text, 3 with another label, 1 with other values" in shown
    assert len(pd.read_csv("diff.csv")) == 7
    assert "easy0" in urc2.labels().index

    urc2("ingest", "toy", "fixed.csv", "--replace", "--note", "supplier's fix")
    now = urc2.labels()
    assert "easy0" not in now.index
    assert len(now) == 38
    assert now.loc[["hard0", "hard1", "hard2", "easy1"], "label"].tolist() == ["blue", "blue", "red", "red"]
    assert now.loc[["hard2", "easy1", "extra"], "reason"].tolist() == ["not_run"] * 3
    assert counted(urc2) == {"hard0", "hard1", "hard3"}
    assert queue(urc2) == {"hard0": "contradicted"}
    assert urc2.sql("SELECT note FROM dataset_events WHERE event = 'replace'")["note"][0] == "supplier's fix"
    assert "with another text" in urc2("explain", "toy", "hard2").out
    assert "called hard2" in Path(urc2("report", "toy", 1).out.strip()).read_text()
    assert "It has been withdrawn." in urc2("explain", "toy", "easy0").out
    assert "Nothing was changed" in urc2("ingest", "toy", "fixed.csv", "--replace").out

    urc2(*QUIET)
    assert queue(urc2) == {"hard0": "contradicted"}
    vote(urc2, "bo", hard0="blue")
    urc2(*QUIET)
    assert urc2.labels().loc["hard0", ["label", "weight", "decider"]].tolist() == ["blue", 1, "ann, bo"]
    assert urc2.sql("SELECT * FROM queue").empty


def test_rows_without_ids_are_matched_by_their_text(workspace, urc2):
    rows = pd.DataFrame({"text": ["one", "two", "three"], "label": ["a", "b", "a"]})
    rows.to_csv("week.csv", index=False)
    urc2("ingest", "toy", "week.csv")
    ids = urc2.labels().index
    rows.assign(label=["b", "b", "a"]).to_csv("week.csv", index=False)
    assert "1 with another label, 2 unchanged" in urc2("ingest", "toy", "week.csv", "--replace").out
    assert urc2.labels().index.equals(ids)
    rows.assign(text=["x", "y", "z"]).to_csv("other.csv", index=False)
    assert "Name one of its rounds: week" in urc2("ingest", "toy", "other.csv", "--replace", code=2).err


def test_a_round_is_withdrawn_and_comes_back_with_its_decisions(curated, urc2):
    before = urc2.labels()
    urc2("withdraw", "toy", "rows")
    assert urc2.labels().empty
    assert "and withdrawn" in urc2("ingest", "toy", "rows.csv", code=2).err
    assert "38 restored" in urc2("ingest", "toy", "rows.csv", "--replace").out
    assert urc2.labels()[["label", "weight", "split"]].equals(before[["label", "weight", "split"]])


def test_classes_are_renamed_added_merged_and_retired(curated, urc2, workspace):
    urc2(*RUN, "--set", "review.timeout_hours=0")
    assert "hard4" in queue(urc2)
    urc2("classes", "rename", "toy", "BLUE", "navy")
    assert urc2.labels().loc["hard0", "label"] == "navy"
    assert "another class" in urc2("classes", "add", "toy", "Blue", code=2).err
    vote(urc2, "bo", hard4="blue")

    assert "reopens 1 example " in urc2("classes", "add", "toy", "pink", "--like", "easy3", "--most", 0).out
    assert "no column for pink" in urc2(*QUIET, code=2).err
    lead = Desk(workspace).person("cy", "lead")
    assert "pink" in lead.get("explain?id=hard4").text
    assert lead.get("lead").is_success
    assert lead.claim() == "easy3"
    lead.vote("pink")
    with_classes(pink="new")
    urc2(*QUIET)
    assert urc2.labels().loc[["easy3", "hard4"], "label"].tolist() == ["pink", "navy"]

    assert "Add --yes" in urc2("classes", "merge", "toy", "green", "navy", code=2).err
    urc2("classes", "merge", "toy", "green", "navy", "--yes")
    assert urc2.labels().loc[["hard2", "easy1"], "label"].tolist() == ["navy", "navy"]
    assert "1 were known" in vote(urc2, "ann", hard2="green").out
    urc2("classes", "retire", "toy", "pink", "--yes")
    assert urc2.labels().loc["easy3", ["label", "weight"]].fillna("").tolist() == ["", 0]
    assert queue(urc2)["easy3"] == "class_retired"
    assert "at least two" in urc2("classes", "retire", "toy", "red", code=2).err
    vote(urc2, "bo", easy3="red")
    with_classes(blue="green", red="pink")
    assert "1 (no label) → red" in urc2(*QUIET, "--dry-run").out
    report = re.search("Report: (.*)", urc2(*QUIET, "--set", "report.enabled=true").out)[1]
    assert "(no label) → <b>red" in Path(report).read_text()
    assert urc2.labels().loc["easy3", "label"] == "red"
    release = pd.read_parquet(workspace.store.url("toy/releases/latest/train.parquet")).set_index("id")
    assert release.loc["hard2", "soft_label"].tolist() == [0, 1]
    states = urc2.sql("SELECT * FROM class_list").set_index("class")["state"].to_dict()
    assert states == {"red": "active", "green": "merged", "navy": "active", "pink": "retired"}
    assert "ann voted green" in urc2("explain", "toy", "hard2").out
    first = Path(urc2("report", "toy", 1).out.strip()).read_text()
    assert ("red → <b>blue" in first, "navy" in first) == (True, False)


def test_votes_for_merged_classes_agree_and_a_retirement_keeps_fresh_votes(curated, urc2, workspace):
    urc2("classes", "add", "toy", "pink", "--most", 0)
    vote(urc2, "bo", hard0="pink")
    agreement = "SELECT agreement_with_others AS share FROM reviewer_quality WHERE voter = 'bo'"
    assert urc2.sql(agreement)["share"].item() == 0
    urc2("classes", "merge", "toy", "pink", "blue", "--yes")
    assert urc2.sql(agreement)["share"].item() == 1
    with workspace.ledger.read() as connection:
        assert desk.disputed(connection, workspace.dataset("toy"), 0, 10)[1] == 0

    urc2("reopen", "toy", "easy1")
    vote(urc2, "bo", easy1="red")
    urc2("classes", "retire", "toy", "green", "--yes")
    assert ("easy1" in counted(urc2), "easy1" in queue(urc2), "easy4" in queue(urc2)) == (True, False, True)
    with_classes(red="green")
    urc2(*QUIET)
    assert urc2.labels().loc["easy1", "label"] == "red"


def test_reopened_examples_keep_their_label_until_new_votes_decide(curated, urc2):
    assert "yours: supplier" in urc2("reopen", "toy", "--where", "writer=x", code=2).err
    said = urc2(
        "reopen", "toy", "--where", "Label=blue", "--where", "supplier=NORTH", "--contains", "called HARD"
    )
    assert "Reopens 2 examples" in said.out
    assert counted(urc2) == {"hard2", "hard3"}
    vote(urc2, "ann", hard0="green")
    urc2(*QUIET)
    assert urc2.labels().loc[["hard0", "hard1"], "label"].tolist() == ["green", "blue"]
    assert queue(urc2) == {"hard1": "reopened"}
    urc2("undo", "toy", 2)
    assert queue(urc2) == {"hard0": "reopened", "hard1": "reopened"}
    vote(urc2, "bo", hard0="red")
    urc2(*QUIET)
    assert "Nothing of" in urc2("undo", "toy", 3, "--reviewer", "ann").out
    parts = urc2.sql("SELECT part_of_run FROM vote_history WHERE id = 'hard0' ORDER BY vote_id")
    assert parts["part_of_run"].tolist() == [1, 2, 3]
    urc2("undo", "toy", "--event", event(urc2, "reopen"))
    assert queue(urc2) == {}


def test_a_sample_becomes_a_verified_set_that_metrics_name(workspace, urc2):
    rows = crowd.load(urc2, train=200, dev=0, wrong=0.25)
    quiet = (*crowd.RUN, "--set", "review.budget=0", "--set", "approval.max_share=1")
    urc2(*quiet)
    assert "half of train" in urc2("verify", "crowd", code=2).err
    urc2("verify", "crowd", "--dev", 40, "--test", 20)
    sample = list(queue(urc2))
    assert "has been drawn already" in urc2("verify", "crowd", "--dev", 5, "--test", 0, code=2).err
    for voter in crowd.VOTERS[:3]:
        urc2(*quiet)
        assert list(queue(urc2)) == sample
        urc2("review", "import", "crowd", crowd.answers(".", sample, voter))
    urc2(*quiet, "--set", "report.enabled=true")
    urc2(*quiet)

    now = urc2.labels("crowd")
    trusted = now[now["split"] != "train"]
    assert not now["held_out"].any()
    assert len(trusted) > 55
    assert set(trusted.index) <= set(sample)
    assert (trusted["label"] != rows["truth"][trusted.index]).sum() < (
        trusted["original_label"] != rows["truth"][trusted.index]
    ).sum()
    named = urc2.sql(
        "SELECT DISTINCT run_id, set_version, set_origin FROM run_metrics WHERE split = 'dev' ORDER BY 1"
    )
    assert named.iloc[[0, -1], 1:].to_numpy().tolist() == [[1, "unverified"], [2, "verified"]]
    [report] = Path(workspace.store.url("crowd/reports")).iterdir()
    assert "dev version 2 (verified) and test version 1 (verified)" in report.read_text()
    assert "cannot be undone" in urc2("undo", "crowd", "--event", event(urc2, "verify"), code=2).err
    assert "200 rows were known" in urc2("ingest", "crowd", "crowd.csv").out
    assert urc2.sql("SELECT * FROM queue").empty


def test_a_sample_can_be_finished_with_the_votes_that_it_has(home, urc2):
    crowd.load(urc2, train=60, dev=0)
    urc2("verify", "crowd", "--dev", 6, "--test", 0, "--votes", 2)
    first, second, third, *_ = queue(urc2)
    assert "enough votes" in urc2("verify", "crowd", "--finish", code=2).err
    assert "First finish it" in urc2("classes", "add", "crowd", "pink", code=2).err
    vote(urc2, "ann", "crowd", **{first: "red", second: "red", third: "red"})
    vote(urc2, "bo", "crowd", **{first: "red", second: "blue"})
    assert "Verifies 1 for dev" in urc2("verify", "crowd", "--finish").out
    assert urc2.labels("crowd").query("split == 'dev'").index.tolist() == [first]
    urc2(*crowd.RUN, "--set", "review.budget=0")
    assert urc2.labels("crowd").loc[[second, third], "decided_by"].tolist() == ["human"] * 2


def test_quality_by_source_finds_the_bad_supplier(workspace, urc2):
    rows = crowd.write(train=900, wrong=0.0)
    rows["supplier"] = ["north", "south", "west"] * (len(rows) // 3) + ["north"] * (len(rows) % 3)
    spoilt = rows.index[(rows["supplier"] == "west") & (rows["split"] == "train")][::4].append(
        rows.index[:900:30]
    )
    rows.loc[spoilt, "label"] = rows.loc[spoilt, "truth"].map(
        {"red": "green", "green": "blue", "blue": "red"}
    )
    rows.assign(remark=rows.index).drop(columns="truth").to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv")
    said = urc2(*crowd.RUN, "--set", "review.budget=0", "--set", "report.enabled=true").out
    found = urc2.sql("SELECT * FROM quality_by_source").set_index("source")
    assert set(found["attribute"]) == {"round", "supplier"}
    train = rows[rows["split"] == "train"]
    for name, rate in (train["label"] != train["truth"]).groupby(train["supplier"]).mean().items():
        assert found.loc[name, "low"] - 0.005 <= rate <= found.loc[name, "high"]
        assert found.loc[name, "error_rate"] == pytest.approx(rate, abs=0.04)
    assert found.loc["west", "low"] > 2 * found.loc["south", "error_rate"]
    assert "<td>west</td>" in Path(re.search("Report: (.*)", said)[1]).read_text()


CHANGES = [
    ("ingest", "toy", "fixed.csv", "--replace"),
    ("withdraw", "toy", "rows"),
    ("classes", "rename", "toy", "blue", "navy"),
    ("classes", "add", "toy", "pink", "--like", "hard1", "--most", 0),
    ("classes", "merge", "toy", "blue", "green", "--yes"),
    ("classes", "retire", "toy", "green", "--yes"),
    ("reopen", "toy", "easy1", "hard1"),
    ("verify", "toy", "--dev", 5, "--test", 5),
    ("erase", "toy", "hard1", "--yes"),
]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: "-".join(change[:2]))
def test_no_change_loses_a_vote_of_an_open_review(home, urc2, tmp_path, change):
    toy.load(Workspace.open(), tmp_path)
    rows = pd.read_csv("rows.csv")
    rows.assign(text=rows["text"].mask(rows["id"] == "hard1", "another")).to_csv("fixed.csv", index=False)
    urc2(*RUN, code=3)
    urc2("review", "export", "toy", "sheet.csv", "--voter", "bo")
    vote(urc2, "ann", hard0="blue")
    urc2(*change, "--dry-run")
    if change[0] != "erase":
        assert "Run 1 holds toy" in urc2(*change, code=2).err
        urc2("cancel", "toy")
    assert "Done." in urc2(*change).out
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(label="red").to_csv("sheet.csv", index=False)
    urc2("review", "import", "toy", "sheet.csv")
    kept = urc2.sql("SELECT voter, id FROM vote_history WHERE counts").groupby("voter")["id"].agg(set)
    assert kept["ann"] == {"hard0"}
    assert kept["bo"] == set(toy.ASKED) - ({"hard1"} if change[0] in ("ingest", "erase") else set())
    assert len(urc2.sql("SELECT * FROM dataset_events WHERE summary IS NOT NULL")) == 1
