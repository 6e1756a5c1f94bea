"""Multi-label datasets, from a run to its release, its history and its certificate."""

import json

import pandas as pd
import pytest

from tests import tagged

ON_SQLITE = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)


def wrong(urc2, rows):
    return (urc2.labels()["label"][rows.index] != rows["truth"]).sum()


def test_votes_mend_sets_and_the_run_is_released_reported_told_and_undone(workspace, urc2, home):
    rows = tagged.load(urc2)
    before = wrong(urc2, rows)
    urc2("run", "toy", "--replay-votes=votes.csv", "--set=review.budget=70", "--set=report.enabled=true")
    labels = urc2.labels().loc[rows.index]
    assert wrong(urc2, rows) < before / 4
    assert (labels["label"] == rows["truth"])[rows["label"] == rows["truth"]].all()

    release = pd.concat(map(pd.read_parquet, home.glob("artifacts/toy/releases/latest/*.parquet"))).set_index(
        "id"
    )
    assert release["label"].map(lambda its: "|".join(its) or "nothing").to_dict() == labels["label"].to_dict()
    truth = rows["truth"][release.index].str.get_dummies("|")[list(tagged.WORDS)].to_numpy()
    for name in ("soft_label", "teacher_probabilities"):
        assert ((pd.DataFrame(release[name].tolist()) > 0.5) == truth).to_numpy().mean() > 0.97, name
    manifest = json.loads((home / "artifacts/toy/releases/latest.json").read_text())
    assert (manifest["kind"], manifest["classes"]) == ("multi_label", list(tagged.WORDS))
    assert "of the classes that apply" in next(home.glob("artifacts/toy/reports/*.html")).read_text()

    fixed = labels[labels["label"] != rows["label"]].query("decided_by == 'replay'").iloc[0]
    assert f"{rows['label'][fixed.name]} → {fixed['label']}" in urc2("explain", "toy", fixed.name).out
    urc2("undo", "toy", "1", "--yes")
    assert urc2.labels()["label"][rows.index].tolist() == rows["label"].tolist()


@ON_SQLITE
def test_with_no_votes_edits_need_a_dev_set_and_are_otherwise_held(workspace, urc2):
    rows = tagged.load(urc2, size=400, wrong=0.08)
    urc2("run", "toy", "--set=review.budget=0")
    assert urc2.labels()["label"][rows.index].tolist() == rows["label"].tolist()
    found = urc2.sql("SELECT * FROM example_issues WHERE issue = 'label' AND score > 0.5")
    assert len(found) > 40
    assert (found["suggested_label"] == found["id"].map(rows["truth"])).mean() > 0.9

    rows = tagged.write(size=400, dev=200, wrong=0.08)
    urc2("ingest", "tested", "tagged.csv", *tagged.FLAGS)
    urc2("run", "tested", "--config=tagged.toml", "--set=review.budget=0")
    labels = urc2.sql("SELECT * FROM current_labels WHERE dataset = 'tested'").set_index("id")["label"]
    assert (labels[rows.index] != rows["truth"]).sum() < (rows["label"] != rows["truth"]).sum() / 2


@ON_SQLITE
def test_corrections_reopenings_and_certificates_take_sets(workspace, urc2):
    rows = tagged.load(urc2, size=200)
    urc2("relabel", "toy", "t0", "Quality; billing;login;delivery")
    urc2("relabel", "toy", "t1", "nothing")
    urc2("reopen", "toy", "t2", "--votes=3")
    said = ["billing;login", "login;quality", "billing;quality;login"]
    pd.DataFrame({"id": "t2", "voter": list("xyz"), "label": said}).to_csv("three.csv", index=False)
    urc2("review", "import", "toy", "three.csv")
    urc2("run", "toy", "--set=review.budget=0")
    expected = ["billing|delivery|login|quality", "nothing", "billing|login|quality"]
    assert urc2.labels()["label"][:"t2"][["t0", "t1", "t2"]].tolist() == expected

    urc2("certify", "toy", "--votes=150", "--replay-votes=votes.csv")
    bounds = urc2.sql("SELECT * FROM certificates").set_index("source")
    overall = bounds[bounds["scope"] == "all"].iloc[0]
    assert overall["low"] <= wrong(urc2, rows) / len(rows) <= overall["high"] < 0.3
    assert set(bounds.index[bounds["scope"] == "class"]) <= set(tagged.WORDS)
    for command in (["label", "toy"], ["classes", "add", "toy", "other"]):
        assert "multi-label" in urc2(*command, code=2).err


def test_an_audit_of_a_file_suggests_sets(urc2):
    rows = tagged.write()
    urc2("audit", "tagged.csv", "--encoder=none", *tagged.FLAGS)
    found = pd.read_csv("tagged-audit.csv").query("issue == 'label' and score > 0.5").set_index("id")
    assert len(found) > 0.7 * (rows["label"] != rows["truth"]).sum()
    assert (found["suggested_label"] == rows["truth"][found.index]).mean() > 0.9
