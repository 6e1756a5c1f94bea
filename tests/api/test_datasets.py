"""A lasting dataset from a notebook."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import urc2 as api
from tests import tagged, toy
from tests.manual.pages import ROOT, blocks


def test_importing_loads_no_library_and_every_name_is_there():
    script = "import sys, urc2; assert not {'pandas', 'numpy', 'sqlalchemy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


def test_a_notebook_and_the_command_line_share_a_dataset(urc2):
    rows = pd.read_csv(toy.write(".") / "rows.csv")
    assert api.ingest("toy", rows.set_index("id"), classes=toy.CLASSES, round="one").added["train"] == 20
    assert api.ingest("toy", "rows.csv").known == 38
    assert api.configure("toy", config="settings.toml").review.budget == toy.BUDGET
    votes = pd.DataFrame({"id": toy.ASKED, "voter": "ann", "label": "green"})
    dry = api.run("toy", votes=votes, dry_run=True)
    assert (dry.state, sorted(dry.preview["id"])) == ("dry_run", toy.ASKED)
    assert (waiting := api.run("toy")).state == "waiting_for_votes"
    done = api.run("toy", votes=votes)
    assert (done.state, done.published[0]) == ("published", waiting.run_id)

    assert api.relabel("toy", {"easy0": "blue"}, dry_run=True).event_id is None
    assert api.relabel("toy", {"easy0": "blue"}).changes.to_numpy().tolist() == [["easy0", "red", "blue"]]
    with pytest.raises(api.InputError, match="no example 'lost'"):
        api.relabel("toy", pd.DataFrame({"id": ["easy1", "lost"], "label": "red"}))
    now, then = (api.labels("toy", as_of=when).set_index("id")["label"] for when in (None, done.run_id))
    assert (now["easy0"], then["easy0"], now["hard0"], now["easy1"]) == ("blue", "red", "green", "green")
    assert now.to_dict() == urc2.labels()["label"].to_dict()
    assert api.export("toy", "labels.parquet") == len(pd.read_parquet("labels.parquet")) == 38
    with pytest.raises(api.InputError, match="overwrite"):
        api.export("toy", "rows.csv")
    found = api.query("SELECT label, weight FROM current_labels WHERE id = :id", id="easy0")
    assert found.to_numpy().tolist() == [["blue", 1.0]]
    with pytest.raises(api.InputError, match="read-only"):
        api.query("DELETE FROM votes")


def test_frames_with_no_ids_make_rounds_that_do_not_clash(home):
    for week in (1, 2):
        frame = pd.DataFrame({"text": [f"{week} {n}" for n in range(4)], "label": [1, 2, 3, 10]})
        task = api.ingest("stars", frame, ordinal=True).dataset.task
    assert (task.kind, task.classes, len(api.labels("stars"))) == ("ordinal", ("1", "2", "3", "10"), 8)
    with pytest.raises(TypeError, match="multi_label"):
        api.ingest("stars", frame, multilabel=True)


def test_a_multi_label_is_a_list_on_the_way_in_and_out(home):
    classes = ["joy", "anger", "fear"]
    truth = np.array([[n & 1, n >> 1 & 1, n >> 2 & 1] for n in range(80)], bool)
    sets = [sorted(np.array(classes)[row].tolist()) for row in truth]
    texts = [" ".join(np.random.default_rng(n).choice(tagged.FILLER, 8)) for n in range(80)]
    rows = pd.DataFrame({"id": range(80), "text": texts, "label": sets})
    rows["split"] = ["train"] * 48 + ["dev"] * 32
    rows.at[3, "label"] = ["fear"]
    chances = pd.DataFrame(np.where(truth, 0.9, 0.1), columns=classes).assign(id=rows["id"])
    chances.to_csv("chances.csv", index=False)

    api.ingest("moods", rows, multi_label=True)
    assert api.labels("moods")["label"].tolist() == rows["label"].tolist()
    findings = api.audit(rows, multi_label=True, probabilities=chances, encoder="none")
    worst = findings[findings["issue"] == "label"].iloc[0]
    assert worst[["id", "label", "suggested_label"]].tolist() == ["3", ["fear"], ["anger", "joy"]]
    decisions = api.curate(rows, multi_label=True, probabilities=chances)
    assert decisions["original_label"].tolist() == rows["label"].tolist()
    assert decisions["doubt"].idxmax() == 3

    changes = api.relabel("moods", {3: ["joy", "anger"], 1: []}).changes.set_index("id")
    assert changes["label"].to_dict() == {"3": ["anger", "joy"], "1": []}
    settings = {"teachers": [{"posteriors": ["chances.csv"]}], "review.budget": 0, "report.enabled": False}
    assert api.run("moods", settings=settings | {"audit.enabled": False}).state == "published"
    predicted = api.load_ensemble("moods").predict(rows.head(8))
    assert predicted["label"].tolist() == sets[:8]
    assert predicted.loc[7, [f"p_{name}" for name in classes]].min() > 0.5


def test_the_manuals_example_runs(home):
    toy.write(".")
    toy.write_votes("votes.csv", dict.fromkeys(toy.AMBIGUOUS, "green"))
    exec(blocks(ROOT / "docs/python.md", "python")[-1], names := {})
    assert (
        names["sizes"].set_index("label")["n"].to_dict() == names["labels"]["label"].value_counts().to_dict()
    )
    assert pd.read_parquet("labels.parquet").set_index("id").loc["easy0", "label"] == "red"
