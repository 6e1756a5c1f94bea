"""Audits that enter the ledger: by the command, and by every run."""

import re

import pandas as pd
import pytest

from tests import messy
from tests.review.people import Desk


def released(home):
    return set(pd.concat(map(pd.read_parquet, home.glob("artifacts/toy/releases/latest/*.parquet")))["id"])


def test_findings_reach_the_view_and_exports_and_lapse_with_their_label(workspace, urc2):
    messy.load(urc2)
    urc2("audit", "toy", "--encoder=none")
    table, view = pd.read_csv("toy-audit.csv"), urc2.sql("SELECT * FROM example_issues")
    keys = ["id", "issue", "label", "suggested_label", "related_id"]
    assert sorted(table[keys].fillna("").to_numpy().tolist()) == sorted(
        view[keys].fillna("").to_numpy().tolist()
    )
    first = table.iloc[0]
    urc2("export", "toy", "before.parquet")
    before = pd.read_parquet("before.parquet").set_index("id")
    assert before.loc[first["id"], "suggested_label"] == first["suggested_label"]
    assert before.loc["copy", "issues"].startswith("duplicate")

    urc2("relabel", "toy", first["id"], first["label"])
    assert len(urc2.sql("SELECT * FROM example_issues")) == len(view) - 1
    urc2("export", "toy", "after.parquet")
    assert pd.read_parquet("after.parquet")["doubt"].count() == before["doubt"].count() - 1
    urc2("export", "toy", "then.parquet", "--as-of", f"event:{view['event_id'][0]}")
    assert pd.read_parquet("then.parquet").set_index("id").equals(before)


def test_a_run_audits_drops_nothing_and_keeps_copies_out_when_told(workspace, urc2, home):
    rows = messy.load(urc2)
    urc2("run", "toy", "--dry-run", "--changes", "edits.csv")
    edits, wrong = pd.read_csv("edits.csv").set_index("id"), rows.index[rows["label"] != rows["truth"]]
    assert set(edits["held_for"]) == {"no_evidence"}
    assert (edits["label"] == rows["label"][edits.index]).all()
    assert (edits["suggested_label"] == rows["truth"][edits.index]).mean() > 0.8
    urc2("run", "toy")
    found = urc2.sql("SELECT * FROM example_issues")
    assert wrong.isin(found.loc[found["issue"] == "label", "id"]).mean() > 0.8
    assert {"junk", "duplicate", "near_duplicate", "personal_data"} <= set(found["issue"])
    assert released(home) == set(rows.index)

    urc2("run", "toy", "--set", 'audit.exclude=["duplicate", "junk"]', "--set=routing.scope=new")
    assert (
        urc2.sql("SELECT * FROM example_issues")["issue"].value_counts().equals(found["issue"].value_counts())
    )
    assert set(rows.index) - released(home) == {"copy", *found.loc[found["issue"] == "junk", "id"]}
    assert (urc2.labels()["weight"] > 0).all()


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_no_class_is_proposed_for_junk_and_the_report_leads_to_the_findings(workspace, urc2):
    rows = messy.load(urc2)
    junk = pd.DataFrame(
        {"id": "page", "text": ["Error 404: not found, the cat, dog and horse"], "label": "food"}
    )
    junk.to_csv("junk.csv", index=False)
    urc2("ingest", "toy", "junk.csv", "--round=messy")
    urc2("run", "toy", "--dry-run", "--changes", "blind.csv", "--set=audit.enabled=false")
    assert "page" in pd.read_csv("blind.csv")["id"].tolist()
    assert "no class is proposed" in urc2("run", "toy", "--dry-run", "--changes", "edits.csv").out
    urc2("run", "toy")
    strays = urc2.sql("SELECT id FROM example_issues WHERE issue IN ('junk', 'outlier')")["id"]
    assert "page" in strays.tolist()
    assert not strays.isin(
        [*pd.read_csv("edits.csv")["id"], *urc2.sql("SELECT id FROM proposals")["id"]]
    ).any()

    lead = Desk(workspace).person("lea", "lead")
    [link] = re.findall(r'href="\.\./(explore\?issue=junk)"', lead.get("reports/3").text)
    assert junk["text"][0] in lead.get(link).text
    assert rows["text"]["x1"] not in lead.get(link).text
