"""Whole runs with tiny random models of the real architectures."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from tests import toy
from tests.tiny_llms import tiny_llm, tiny_retriever
from tests.tiny_teachers import ARCHITECTURES, COLOURS, colour_rows, tiny_teacher
from urc2_tasks.models.llm.hf_generate import LocalLlm, Samples
from urc2_tasks.presets import NLI
from urc2_tasks.teachers.score import ScoreJob

pytestmark = pytest.mark.models

QUICK = ["training.learning_rate=0.003", "training.epochs=6", "training.batch_size=8", "training.patience=6"]


def ingest(urc2, classes=COLOURS, first=0, sizes=(("train", 96), ("dev", 30), ("test", 30))):
    splits = [split for split, size in sizes for _ in range(size)]
    rows = colour_rows(len(splits), seed=first)
    keys = [f"x{first + n}" for n in range(len(rows))]
    premises = [f"{text} {key}" for text, key in zip(rows.texts[0], keys, strict=True)]
    labels = [classes[label] for label in rows.labels]
    table = {"id": keys, "premise": premises, "hypothesis": rows.texts[1], "label": labels, "split": splits}
    pd.DataFrame(table).to_csv("rows.csv", index=False)
    pd.DataFrame({"id": keys, "voter": "ann", "label": labels}).to_csv("votes.csv", index=False)
    urc2("ingest", "toy", "rows.csv", "--labels", ",".join(classes))


def run(urc2, *overrides, config="cpu", **expected):
    flags = [part for override in overrides for part in ("--set", override)]
    return urc2("run", "toy", "--config", config, "--replay-votes", "votes.csv", *flags, **expected)


def one_teacher(folder, labels=COLOURS):
    return f"teachers=[{{model = {json.dumps(str(tiny_teacher(folder / 'm', 'roberta', labels)))}}}]"


@pytest.mark.parametrize(("profile", "llm"), [("gpu", "qwen2"), ("paper", "llama")])
def test_the_large_profiles_run_on_tiny_models(urc2, tmp_path, profile, llm):
    """On the GPU, where there is one."""
    ingest(urc2, NLI.task.classes)
    models = [
        f"teachers.{n}.model={tiny_teacher(tmp_path / name, name, seed=n)}"
        for n, name in enumerate(ARCHITECTURES)
    ]
    models += [
        f"llm.model={tiny_llm(tmp_path / llm, llm)}",
        f"llm.retriever={tiny_retriever(tmp_path / 'mpnet')}",
    ]
    small = ["llm.max_examples=2", "llm.max_new_tokens=8", "review.budget=5", "loop.max_iterations=1"]
    # Barely trained teachers are never confident, so only these cuts send anything to the LLM.
    cuts = ["routing.margin=0", "routing.epistemic_share=0", "training.epochs=1", "device=auto"]
    run(urc2, *models, *small, *cuts, "new_head_steps=0", config=profile)

    asked = urc2.sql("SELECT * FROM lane_decisions WHERE lane = 'llm'")
    count = 2 if profile == "paper" else 1  # The belief policy drops a random model after its trial.
    assert asked["outcome"].tolist() == ["no_consensus"] * count
    assert [len(json.loads(answers)) for answers in asked["llm_answers"]] == [3] * count
    assert len(urc2.sql("SELECT * FROM teacher_versions WHERE parent_id IS NOT NULL")) >= 3
    assert urc2.sql("SELECT state, profile FROM run_summary").to_numpy().tolist() == [["published", profile]]


def test_a_text_longer_than_all_its_windows_is_counted_in_the_report(urc2, tmp_path):
    ingest(urc2, sizes=[("train", 12)])
    long = {"id": ["long"], "premise": "red " * 5000, "hypothesis": "a dog", "label": COLOURS[0]}
    pd.DataFrame(long).to_csv("long.csv", index=False)
    urc2("ingest", "toy", "long.csv")
    run(urc2, one_teacher(tmp_path), "refresh.enabled=false", "review.budget=0")
    assert urc2.sql("SELECT id FROM lane_decisions WHERE truncated")["id"].tolist() == ["long"]
    assert "read whole: 1 example." in Path(urc2("report", "toy").out.strip()).read_text()
    assert "too long for a teacher" in urc2("explain", "toy", "long").out


@pytest.mark.parametrize(("labels", "steps"), [(("yes", "no"), 9), (COLOURS, 6)])
def test_a_new_head_gets_more_steps_than_a_small_round_would_give_it(urc2, tmp_path, labels, steps):
    ingest(urc2, sizes=[("train", 40), ("dev", 12)])
    settings = ["routing.policy=paper", "review.budget=0", "loop.max_iterations=1", "training.patience=9"]
    run(urc2, one_teacher(tmp_path, labels), *settings, "new_head_steps=8")
    results = urc2.sql("SELECT training_result FROM teacher_versions WHERE parent_id IS NOT NULL")
    assert {json.loads(result)["steps"] for result in results["training_result"]} == {steps}


def test_a_refresh_learns_is_promoted_and_is_not_scored_twice(workspace, urc2, tmp_path, monkeypatch):
    ingest(urc2)
    settings = [one_teacher(tmp_path), *QUICK, "review.budget=10", "loop.max_iterations=1"]
    settings += ["routing.policy=paper"]
    run(urc2, *settings)
    summary = urc2.sql("SELECT * FROM run_summary").iloc[0]
    assert summary["dev_accuracy_before"] < 0.6 < 0.9 < summary["dev_accuracy_after"]
    assert urc2.sql("SELECT weight FROM training_rows")["weight"].value_counts().to_dict() == {1: 86, 0.3: 10}

    scored, execute = [], ScoreJob.execute

    def counting(job, store, track):
        scored.append(len(store.table(job.shard)))
        execute(job, store, track)

    monkeypatch.setattr(ScoreJob, "execute", counting)
    ingest(urc2, first=1000, sizes=[("train", 7)])
    run(urc2, *settings, "refresh.enabled=false")
    assert scored == [7]
    second = urc2.sql("SELECT * FROM run_summary WHERE run_id = 2").iloc[0]
    assert second["dev_nll_before"] == pytest.approx(summary["dev_nll_after"])


@pytest.mark.parametrize(
    ("limit", "passes"),
    [(5, [[1, toy.BUDGET, "no"], [2, 0, "plateau"]]), (1, [[1, toy.BUDGET, "max_iterations"]])],
)
def test_a_chain_shares_one_budget_and_ends_on_a_plateau_or_its_limit(urc2, tmp_path, limit, passes):
    urc2("ingest", "toy", toy.write(tmp_path) / "rows.csv")
    flags = ["--config", toy.write_models(tmp_path), "--set", f"loop.max_iterations={limit}"]
    printed = urc2("run", "toy", *flags, "--replay-votes", "all.csv").out
    chain = urc2.sql("SELECT iteration, votes, COALESCE(stop_reason, 'no') FROM run_summary ORDER BY run_id")
    assert chain.to_numpy().tolist() == passes
    [edits] = urc2.sql("SELECT COUNT(*) AS n FROM current_labels WHERE label <> original_label")["n"]
    assert (f"Its 2 runs took {toy.BUDGET} votes. In all: {edits} relabelled" in printed) == (limit > 1)


def test_a_refresh_that_diverges_is_not_promoted(urc2, tmp_path):
    ingest(urc2)
    assert "is not promoted" in run(urc2, one_teacher(tmp_path), "training.learning_rate=1e30").err
    promotion = urc2.sql("SELECT promoted, reason FROM promotions").iloc[0]
    assert not promotion["promoted"]
    assert "diverged" in promotion["reason"]
    summary = urc2.sql("SELECT * FROM run_summary").iloc[0]
    assert summary["dev_nll_after"] == summary["dev_nll_before"]


def test_the_llm_relabels_when_its_samples_agree(workspace, urc2, tmp_path, monkeypatch):
    toy.load(workspace, tmp_path)

    def scripted(_llm, prompts, _is_complete):
        agreed = ["split0" in prompt.turns[-1] for prompt in prompts]
        return [Samples(["green", "green", "green" if same else "\0?"], 9, 3) for same in agreed]

    monkeypatch.setattr(LocalLlm, "sample", scripted)
    llm = ["llm.backend=transformers", f"llm.model={tiny_llm(tmp_path / 't5', 't5')}", "llm.demonstrations=0"]
    toy.run(workspace, tmp_path, *llm, "review.budget=0")
    assert urc2.labels().loc[
        toy.DISPUTED, ["label", "weight", "decided_by", "outcome"]
    ].to_numpy().tolist() == [
        ["green", 1, "llm", "relabelled"],
        ["red", 1, "llm", "no_consensus"],
    ]


def test_a_frozen_teacher_with_unnamed_outputs_is_not_guessed_at(urc2, tmp_path):
    ingest(urc2)
    teacher = one_teacher(tmp_path, ["LABEL_0", "LABEL_1", "LABEL_2"])
    assert "Map its outputs" in run(urc2, teacher, "teachers.0.trainable=false", code=2).err


def test_embeddings_with_a_linear_head_teach_any_task(urc2, tmp_path):
    ingest(urc2)
    run(
        urc2,
        f"teachers=[{{embedding = {json.dumps(str(tiny_retriever(tmp_path / 'e')))}}}]",
        "review.budget=5",
    )
    assert urc2.sql("SELECT * FROM run_summary")["dev_accuracy_after"].iloc[0] > 0.9


def test_an_undo_makes_the_earlier_teachers_current_again(urc2, tmp_path):
    ingest(urc2)
    settings = [one_teacher(tmp_path), *QUICK, "review.budget=10", "loop.max_iterations=1"]
    settings += ["routing.policy=paper", "llm.backend=none"]
    run(urc2, *settings)
    ingest(urc2, first=1000, sizes=[("train", 20)])
    run(urc2, *settings)
    html = Path(urc2("report", "toy").out.strip()).read_text()
    assert all(part in html for part in ["Retrained and promoted: 1 teacher", "On test, the teachers"])
    assert "was trained on it as" in urc2("explain", "toy", "x1000").out

    assert "The promotion of 1 teacher is taken back" in urc2("undo", "toy", 2).out
    run(urc2, *settings, "refresh.enabled=false")
    history = urc2.sql("SELECT * FROM teacher_history").set_index(["run_id", "phase"])
    first, second, third = (history.loc[number, "after"] for number in (1, 2, 3))
    assert first["version_id"] == third["version_id"] != second["version_id"]
    assert (second["revoked"], third["revoked"], third["trained_in_run"]) == (1, 0, 1)
    made = urc2("sql", "teacher_provenance", "--param", "dataset=toy", "--param", "run=3").out
    assert pd.read_csv(io.StringIO(made))[["trained_in_run", "training_examples"]].iloc[0].tolist() == [1, 96]
