"""Dry runs, approvals, and accepting what the gate holds back."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests import crowd
from tests.crowd import REPLAY, RUN
from urc2_tasks.admin.notifications import deliver
from urc2_tasks.ledger.datasets import current_user
from urc2_tasks.ledger.db.tables import metadata

STRICT = (*REPLAY, "--set", "approval.max_share=0.05")


def edits(urc2):
    return urc2.labels("crowd").query("label != original_label")["label"]


def sizes(urc2):
    query = " UNION ALL ".join(
        f"SELECT '{name}' AS name, COUNT(*) AS n FROM {name}" for name in metadata.tables
    )
    return urc2.sql(query).set_index("name")["n"]


@pytest.mark.parametrize(("policy", "dev"), [("belief", 200), ("belief", 0), ("paper", 200)])
def test_a_dry_run_lists_the_edits_of_the_real_run_and_records_only_itself(urc2, policy, dev):
    crowd.load(urc2, dev=dev)
    run, before = (*REPLAY, "--set", f"routing.policy={policy}"), sizes(urc2)
    assert "would change" in urc2(*run, "--dry-run", "--changes", "changes.csv").out
    assert set(before.index[sizes(urc2) != before]) == {"runs", "chains", "run_states"}
    urc2(*run)
    listed = pd.read_csv("changes.csv", index_col="id")["label"]
    assert len(listed) > 0
    assert listed.to_dict() == edits(urc2).to_dict()


def test_a_dry_run_needs_no_votes_and_never_resumes_a_real_one(urc2):
    crowd.load(urc2, dev=0)
    printed = urc2(*RUN, "--dry-run").out
    assert "60 at most" in printed
    assert "No label would change" in printed
    assert "hold back" in printed
    assert "--dry-run" in urc2(*RUN, "--changes", "changes.csv", code=2).err
    urc2(*RUN, code=3)
    assert "before a dry run" in urc2(*REPLAY, "--dry-run", code=2).err
    assert urc2.sql("SELECT state FROM run_summary")["state"].tolist() == ["cancelled", "waiting"]
    status = urc2("status", "crowd").out
    assert "dry run" in status
    assert "cancelled" not in status


def test_a_run_that_changes_much_waits_for_approval(workspace, urc2):
    crowd.load(urc2)
    assert "waits for approval" in urc2("approve", "crowd", "--yes", code=2).err
    for _ in range(2):
        assert "urc2 approve crowd" in urc2(*STRICT, code=3).out
    assert "urc2 approve crowd" in urc2("status", "crowd").out
    deliver(workspace.ledger, (told := []).append)
    assert [notice.event for notice in told] == ["approval_wanted"]
    assert "--yes" in urc2("approve", "crowd", "--changes", "changes.csv", code=2).err
    urc2(*STRICT, code=3)
    assert edits(urc2).empty

    urc2("approve", "crowd", "--yes")
    urc2(*STRICT)
    assert pd.read_csv("changes.csv", index_col="id")["label"].to_dict() == edits(urc2).to_dict()
    assert urc2.sql("SELECT approved_by FROM run_summary")["approved_by"].tolist() == [current_user()]


def test_a_run_that_nobody_approves_changes_nothing_and_keeps_its_votes(urc2):
    crowd.load(urc2)
    assert "Nobody approved" in urc2(*STRICT, "--set", "approval.timeout_hours=0", code=1).err
    assert edits(urc2).empty
    urc2(*RUN, "--set", "review.budget=0")
    assert "replay" in set(urc2.labels("crowd")["decided_by"])


def test_a_large_round_does_not_hide_the_changes_to_a_small_one(urc2):
    rows = crowd.write()
    small = rows.index.isin([*rows.index[rows["label"] != rows["truth"]][:10], *rows.index[:10]])
    for name, part in [("small.csv", rows[small]), ("large.csv", rows[~small])]:
        part.drop(columns="truth").to_csv(name)
        urc2("ingest", "crowd", name)
    urc2(*REPLAY, code=3)
    assert urc2.sql("SELECT examples FROM approvals")["examples"].tolist() == [small.sum()]


def test_an_operator_accepts_held_edits_on_the_record(workspace, urc2):
    crowd.load(urc2, dev=0)
    assert "urc2 accept crowd" in urc2(*RUN, "--set", "review.budget=0").out
    urc2("export", "crowd", "then.csv")
    held = urc2.sql("SELECT * FROM proposals ORDER BY probability").set_index("id")
    assert "'nobody'" in urc2("accept", "crowd", held.index[0], "nobody", "--yes", code=2).err
    urc2("accept", "crowd", code=2)
    assert edits(urc2).empty

    urc2("accept", "crowd", held.index[0], "--yes")
    urc2("accept", "crowd", "--min-probability", 0.9, "--yes")
    taken = held[(held["probability"] >= 0.9) | (held.index == held.index[0])]
    assert 1 < len(taken) < len(held)
    assert edits(urc2).to_dict() == taken["proposed_label"].to_dict()
    assert set(urc2.sql("SELECT id FROM proposals WHERE state = 'accepted'")["id"]) == set(taken.index)
    history = urc2.sql("SELECT DISTINCT decided_by, decider FROM label_history WHERE event = 'accept'")
    assert history.to_numpy().tolist() == [["operator", current_user()]]
    urc2("export", "crowd", "as-of.csv", "--as-of", 1)
    assert_frame_equal(pd.read_csv("as-of.csv"), pd.read_csv("then.csv"))

    urc2(*RUN, code=3)
    assert "Run 2 holds crowd" in urc2("accept", "crowd", "--yes", code=2).err
    urc2(*REPLAY)
    release = pd.read_parquet(workspace.store.path("crowd/releases/latest/train.parquet"))
    kept = release.set_index("id")["label"].reindex(taken.index).dropna()  # The rest are held out as dev.
    assert len(kept) > len(taken) / 2
    assert kept.to_dict().items() <= taken["proposed_label"].to_dict().items()
