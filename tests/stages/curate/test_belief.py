"""Runs under the belief policy: what they change, and what they leave alone."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import crowd, toy
from tests.crowd import REPLAY, RUN
from tests.servers import chat
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.evidence import build_evidence
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.profiles import load_settings
from urc2_tasks.stages.curate.evidence import rules_of

NO_VOTES = (*RUN, "--set", "review.budget=0")
AUDITED = "SELECT key FROM audited JOIN examples ON examples.id = example_id WHERE kind = 'llm'"


def simulated(rows):
    """The labels that the maths gives with no ledger, which is what the benchmarks measure."""
    teachers = np.stack([pd.read_csv(f"crowd-{name}.csv")[list(toy.CLASSES)] for name in "ab"])
    given, train = rows["label"].map(toy.CLASSES.index).to_numpy(), (rows["split"] == "train").to_numpy()
    votes = pd.read_csv("crowd-votes.csv")["label"].map(toy.CLASSES.index).to_numpy().reshape(4, -1)
    cast = np.zeros(train.sum(), dtype=int)

    def answer(examples):
        cast[examples] += 1
        return Votes(examples, cast[examples] - 1, votes[cast[examples] - 1, examples])

    case = build_evidence(teachers[:, train], given[train], teachers[:, ~train], given[~train], seed=0)
    start = Judgement(case, rules_of(load_settings("crowd.toml", (), preset=None)), cast == 0)
    return np.array(toy.CLASSES)[play_out(start, 60, answer, cast > 0, seed=0).labels].tolist()


def test_a_run_gives_the_labels_of_the_maths_and_explains_them(workspace, urc2):
    rows = crowd.load(urc2)
    printed = urc2(*REPLAY).out
    train = rows[rows["split"] == "train"]
    assert urc2.labels("crowd").loc[train.index, "label"].tolist() == simulated(rows)
    fixed, broken = crowd.fixed_and_broken(urc2, rows)
    wrong = (rows["label"] != rows["truth"]).sum()
    assert fixed > 0.7 * wrong
    assert broken < fixed / 8

    [summary] = urc2.sql("SELECT * FROM run_summary").itertuples()
    lanes = urc2.sql("SELECT * FROM lane_decisions WHERE split = 'train'")
    assert 0 < summary.votes <= 60
    after_votes = lanes["decided_by"].isin(["replay", "belief"])
    assert summary.human_lane == (lanes["lane"] == "human").sum() == after_votes.sum()
    assert lanes["doubt"].between(0, 1).all()
    assert lanes["out_of_sample"].all()
    assert urc2.sql("SELECT * FROM queue").empty
    assert set(urc2.sql("SELECT voter FROM source_reliability").dropna()["voter"]) <= set(crowd.VOTERS)

    estimates = urc2.sql("SELECT * FROM error_estimates").set_index("measure")
    for measure, truth in [("wrong_before", wrong), ("wrong_after", wrong - fixed + broken)]:
        assert estimates.loc[measure, "low"] <= truth <= estimates.loc[measure, "high"]
    assert f"came with at least {int(estimates.loc['wrong_before', 'low'])} wrong labels" in printed
    assert "have no certificate" in printed
    release = pd.read_parquet(f"{workspace.store.path('crowd/releases/latest')}/train.parquet").set_index(
        "id"
    )
    voted = lanes.dropna(subset="soft_label").set_index("id")["soft_label"].map(json.loads)
    np.testing.assert_allclose(release.loc[voted.index, "soft_label"].tolist(), voted.tolist())
    assert 0 < np.min(voted.tolist()) <= np.max(voted.tolist()) < 1


def test_trusted_dev_vouches_for_machine_edits_until_a_person_objects(urc2):
    rows = crowd.load(urc2, wrong=0.2)
    assert "evidence that such edits help" in urc2(*NO_VOTES).out
    fixed, broken = crowd.fixed_and_broken(urc2, rows)
    assert fixed > 4 * broken
    edits = urc2.labels("crowd").query("label != original_label")
    assert set(edits["decided_by"]) == {"model"}
    assert urc2.sql("SELECT kind, passed FROM gate_evidence").to_numpy().tolist() == [["dev", 1]]

    key, given = edits.index[0], edits["original_label"].iloc[0]
    for voter in crowd.VOTERS:
        urc2("review", "import", "crowd", toy.write_votes("v.csv", {key: given}, voter))
    urc2(*NO_VOTES)
    assert urc2.labels("crowd").loc[key, ["label", "decided_by"]].tolist() == [given, "human"]


def test_without_dev_only_the_random_audit_opens_the_gate(urc2):
    rows = crowd.load(urc2, dev=0, wrong=0.2)
    urc2(*NO_VOTES)
    assert crowd.fixed_and_broken(urc2, rows) == (0, 0)
    assert set(urc2.sql("SELECT held_for FROM proposals")["held_for"]) == {"no_evidence"}
    urc2(*REPLAY, "--set", "review.budget=40")
    [audit] = urc2.sql("SELECT * FROM gate_evidence").itertuples()
    assert (audit.kind, audit.examples, audit.passed) == ("audit", 30, 1)
    chances = urc2.sql("SELECT sampling_chance FROM requests WHERE reason = 'audit'")["sampling_chance"]
    assert chances.tolist() == [pytest.approx(30 / len(urc2.sql("SELECT * FROM audited")))] * 30
    assert "model" in set(urc2.labels("crowd")["decided_by"])
    assert set(urc2.sql("SELECT state FROM proposals WHERE run_id = 1")["state"]) == {"superseded"}


@pytest.mark.parametrize("dev", [0, 200])
def test_right_labels_survive_teachers_that_are_sure_and_wrong(urc2, dev):
    rows = crowd.load(urc2, dev=dev, wrong=0, misled=0.25)
    urc2(*NO_VOTES)
    assert crowd.fixed_and_broken(urc2, rows) == (0, 0)
    urc2(*REPLAY)
    assert crowd.fixed_and_broken(urc2, rows)[1] <= 2
    assert "model" not in set(urc2.labels("crowd")["decided_by"])


def test_an_audit_that_refutes_dev_holds_for_the_next_run_too(urc2):
    rows = crowd.write(wrong=0, train=600)
    for name in "ab":  # The teachers fail on a part of the round, and on no part of dev.
        scores = pd.read_csv(f"crowd-{name}.csv")
        scores.iloc[:100, :3] = np.roll(scores.iloc[:100, :3], 1, axis=1)
        scores.to_csv(f"crowd-{name}.csv", index=False)
    urc2("ingest", "crowd", "crowd.csv")
    urc2(*REPLAY, "--set", "review.budget=10")
    urc2(*NO_VOTES)
    evidence = urc2.sql("SELECT kind, bound > 0.5, passed FROM gate_evidence WHERE run_id = 2")
    assert evidence.to_numpy().tolist() == [["dev", 1, 0]]
    assert crowd.fixed_and_broken(urc2, rows)[1] <= 1


def test_a_rare_class_of_clean_data_is_left_alone(urc2):
    rows = crowd.load(urc2, train=1000, wrong=0, mix=(0.98, 0.01, 0.01))
    urc2(*NO_VOTES)
    rare = rows.index[(rows["label"] != "red") & (rows["split"] == "train")]
    assert crowd.fixed_and_broken(urc2, rows) == (0, 0)
    assert urc2.sql("SELECT id FROM proposals")["id"].isin(rare).sum() < len(rare) / 4


def test_edits_that_would_collapse_a_class_are_held(urc2):
    rows = crowd.write(wrong=0, mix=(0.55, 0.44, 0.01))
    rows.loc[rows.index[:70], "label"] = "blue"
    rows.drop(columns="truth").to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv", "--labels", ",".join(toy.CLASSES))
    urc2(*NO_VOTES)
    held = urc2.sql("SELECT * FROM proposals")
    assert len(held) > 35
    assert set(zip(held["original_label"], held["held_for"], strict=True)) == {("blue", "class_collapse")}
    urc2(*NO_VOTES, "--set", "routing.max_class_loss=1", "--set", "routing.caution=40")
    assert 20 < (fixed := crowd.fixed_and_broken(urc2, rows)[0]) < len(held)
    urc2(*NO_VOTES)
    assert crowd.fixed_and_broken(urc2, rows)[0] == fixed


def test_a_run_with_nothing_to_judge_finishes(urc2):
    crowd.load(urc2, train=3, dev=3, wrong=0)
    urc2(*REPLAY)
    assert "0 relabelled" in urc2(*REPLAY, "--set", "routing.scope=new").out
    assert urc2.sql("SELECT COUNT(doubt) AS n FROM lane_decisions WHERE run_id = 2")["n"].item() == 0


def test_copies_with_different_labels_are_asked_about_first(urc2):
    rows = crowd.write(wrong=0)
    rows.loc[rows.index[rows["label"] != rows["label"].iloc[0]][0], "text"] = rows["text"].iloc[0]
    rows.drop(columns="truth").to_csv("crowd.csv")
    urc2("ingest", "crowd", "crowd.csv")
    urc2(*RUN, "--set", "review.budget=2", code=3)
    assert urc2.sql("SELECT reason FROM review_queue")["reason"].tolist() == ["conflicting_labels"] * 2


@pytest.mark.parametrize("policy", ["belief", "paper"])
def test_an_llm_that_always_says_the_same_is_forecast_and_found_out(urc2, policy):
    rows = crowd.load(urc2, train=200, dev=100, wrong=0.2, apart=1.6)
    with chat.running() as server:
        lines = [
            f"routing = {{policy = '{policy}', epistemic_share = 0.02, margin = 0, llm_trial = 40}}",
            f"llm = {{backend = 'openai', base_url = '{server.url}', model = '{chat.MODEL}',"
            " demonstrations = 0, prompt_price = 1, completion_price = 5}",
        ]
        Path("crowd.toml").write_text(Path("crowd.toml").read_text() + "\n".join(lines))
        said = urc2(*REPLAY, "--set", "review.llm_audit=12", "--set", "approval.max_share=1").err
    [summary] = urc2.sql("SELECT * FROM run_summary").itertuples()
    forecast = sum(map(float, re.findall(r"(?:Trying|Asking) the LLM .* cost about (.*)\.\n", said)))
    assert summary.llm_cost / 2 < forecast < summary.llm_cost * 2
    [audit] = urc2.sql("SELECT * FROM gate_evidence WHERE kind = 'llm_audit'").itertuples()
    assert audit.examples == len(urc2.sql("SELECT * FROM audited WHERE kind = 'llm'")) > 3
    assert not audit.passed
    assert summary.votes <= 60
    assert urc2.sql("SELECT * FROM queue").empty
    deciders = urc2.labels("crowd").loc[urc2.sql(AUDITED)["key"], "decided_by"]
    assert set(deciders) == {"replay" if policy == "belief" else "llm"}
    if policy == "belief":
        fixed, broken = crowd.fixed_and_broken(urc2, rows)
        assert fixed > 4 * broken
        assert (
            abs(urc2.sql("SELECT value FROM source_reliability WHERE measure = 'llm'")["value"].item()) < 0.3
        )
