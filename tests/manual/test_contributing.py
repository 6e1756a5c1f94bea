"""The worked examples. The source and the reader are tested beside their kind."""

from dataclasses import replace

import pandas as pd

import urc2 as api
from tests import crowd, toy
from urc2_tasks.changes.base import perform
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.runner import local
from urc2_tasks.runner.pipeline import CURATE, Step


def test_the_teacher_doubts_a_label_that_its_text_contradicts(home, add_example):
    add_example("keywords")
    rows = pd.DataFrame({"text": [f"{toy.CLASSES[n % 3]} thing {n}" for n in range(60)]})
    rows["label"] = rows["text"].str.split().str[0].mask(rows.index == 0, toy.CLASSES[1])
    rows["split"] = ["train"] * 45 + ["dev"] * 15
    decisions = api.curate(rows, settings={"teachers": [{"keywords": True}], "review.budget": 0})
    assert decisions["doubt"].idxmax() == 0


def test_the_detector_adds_its_findings(home, add_example):
    add_example("shouting")
    rows = pd.DataFrame({"id": ["a", "b"], "text": ["where is it", "SEND IT NOW"], "label": ["x", "y"]})
    findings = api.audit(rows, encoder="none")
    assert findings.loc[findings["issue"] == "shouting", "id"].tolist() == ["b"]


def test_the_policy_ends_a_chain_with_no_promotion(add_example):
    policy = object.__new__(add_example("strict").Strict)
    assert [policy.improves(None, calmer=True, promoted=one) for one in (False, True)] == [False, True]


def test_the_change_accepts_the_edits_to_one_class(urc2, add_example):
    crowd.load(urc2, dev=0)
    urc2(*crowd.RUN, "--set", "review.budget=0")
    held = urc2.sql("SELECT id, proposed_label FROM proposals").set_index("id")["proposed_label"]
    assert held.nunique() > 1
    perform(Workspace.open(), "crowd", add_example("accept_class").AcceptClass(held.iloc[0]))
    changed = urc2.labels("crowd").query("label != original_label")
    assert set(changed.index) == set(held.index[held == held.iloc[0]])


def test_the_step_keeps_its_result_with_the_run(urc2, add_example):
    add_example("class_sizes")
    urc2("ingest", "toy", toy.write(".") / "rows.csv")
    step, workspace = Step("count_classes", "stages.curate.class_sizes", stage="count"), Workspace.open()
    pipeline = replace(CURATE, before_review=(*CURATE.before_review, step))
    run = local.drive(pipeline, workspace, "toy", settings_for(workspace, "toy", "settings.toml")).run
    run = workspace.run(run.id)
    assert run.store.table(run.key("class-sizes"))["count"].sum() == 38
