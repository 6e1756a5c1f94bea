"""Finding examples, changing many at once, and SQL for leads."""

import io
import re
from urllib.parse import urlencode

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import messy, topics, toy
from tests.browser import chromium, photograph
from tests.review.people import ADMIN, Desk
from urc2_tasks.ledger.views import shipped
from urc2_tasks.review import sql_page


@pytest.fixture
def rows(workspace, urc2):
    table = messy.load(urc2)
    urc2("audit", "toy", "--encoder=none")
    return table


def listed(lead, **wanted):
    return re.findall(r'/examples/\d+">(\w+)</a>', lead.get(f"explore?{urlencode(wanted)}").text)


def answer(lead, query, **values):
    response = lead.client.get(f"{lead.at}/sql.csv", params={"query": query, **values})
    return pd.read_csv(io.StringIO(response.text)) if response.is_success else response.json()["detail"]


def test_filters_orders_and_searches(workspace, urc2, rows):
    lead, issues = Desk(workspace).person("lea", "lead"), urc2.sql("SELECT * FROM example_issues")
    has = rows["text"].str.lower().str.contains
    assert listed(lead, words="RAIN, cat") == rows.index[has(r"\bcat\b") & has("rain")].tolist()
    assert listed(lead, words="ca") == listed(lead, words="south") == listed(lead, words="東京") == []
    assert listed(lead, part=2) == rows.index[50:100].tolist()
    south = rows[(rows["vendor"] == "south") & (rows["label"] == "food")]
    assert listed(lead, column="vendor", value="south", label="food", score="") == south.index.tolist()
    doubtful = issues.query("issue == 'label' and suggested_label == 'animal' and score >= 0.5")
    assert listed(lead, suggestion="animal", score=0.5) == doubtful.sort_values("score")["id"].tolist()[::-1]
    assert set(listed(lead, issue="duplicate", round="messy", lane="none")) == {"x0", "copy"}
    assert listed(lead, order="label") == rows.index[rows["label"] == "animal"][:50].tolist()
    assert (
        listed(lead, order="column", column="vendor")
        == rows.sort_values("vendor", kind="stable").index[:50].tolist()
    )
    suggested = issues.query("issue == 'label'").set_index("id")["suggested_label"]
    assert suggested[listed(lead, order="suggestion")].tolist() == sorted(suggested)[:50]
    assert {"typo", "x2"} <= set(listed(lead, words="nieghbour", similar="true"))
    assert "label=food&amp;suggestion=animal" in lead.get("issues").text


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_a_search_by_meaning_needs_no_shared_word(workspace, urc2):
    topics.load(workspace, seeds=topics.ROWS["label"] != "")
    urc2("audit", "toy")
    lead, things = Desk(workspace).person("lea", "lead"), topics.THINGS

    def found(**wanted):
        return re.findall(r'/examples/\d+">(\w+)-', lead.get(f"explore?{urlencode(wanted)}").text)

    assert found(words="puppy") == []
    assert set(found(words="puppy", similar="true")[:4]) == {f"animal{things['animal'].index('dog')}"}
    assert found(words="something to eat", similar="true", label="vehicle")[0].startswith("vehicle")


def test_a_bulk_action_is_only_what_its_preview_showed(workspace, urc2, rows):
    lead = Desk(workspace).person("lea", "lead")
    accept = {"wanted": {"issue": "label", "score": 0.9}, "action": "accept"}
    seen = lead.post("changes/preview", **accept)["seen"]
    urc2("relabel", "toy", listed(lead, order="score")[0], "drop")
    lead.post("changes", 409, **accept, seen=seen)
    lead.post("changes", **accept, seen=lead.post("changes/preview", **accept)["seen"])
    changed = urc2.labels().query("decider == 'lea'")
    assert len(changed) > 5
    assert (changed["label"] == rows["truth"][changed.index]).all()

    review = {"wanted": {"words": "donkey"}, "action": "review"}
    event = lead.post("changes", **review, seen=lead.post("changes/preview", **review)["seen"])["event"]
    assert len(urc2.sql("SELECT * FROM review_queue")) == 10
    lead.post("changes/undo", event=event)
    assert urc2.sql("SELECT * FROM review_queue").empty


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
def test_a_lead_finds_corrects_changes_fifty_and_takes_that_back(workspace, rows):
    def changed():
        page.get_by_role("link", name="Reports").click()
        with page.expect_download() as download:
            page.locator("a[href$='labels.csv']").click()
        labels = pd.read_csv(download.value.path(), index_col="id")["label"]
        page.get_by_role("link", name="Examples").click()
        return labels[labels != rows["label"][labels.index]].to_dict()

    def relabel(label, preview):
        page.get_by_label("New label").select_option(label)
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#preview")).to_contain_text(preview)
        photograph(page, "explore-preview")
        with page.expect_navigation():
            page.get_by_role("button", name="Apply").click()

    with Desk(workspace).served() as address, chromium(address) as page:
        page.set_extra_http_headers({"x-login": ADMIN})
        page.goto(f"{address}/datasets/toy/explore")
        page.get_by_label("Words").fill("onerror")
        page.keyboard.press("Enter")
        expect(page.locator("#examples")).to_contain_text("1 example matches")
        expect(page.locator("#examples td.wide")).to_contain_text(messy.MARKUP)
        page.get_by_label("Select markup").check()
        relabel("animal", "1 food → animal")
        assert changed() == {"markup": "animal"}

        page.locator(".filters [name=label]").select_option("vehicle")
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        page.get_by_label("Select this page").check()
        relabel("food", "50 vehicle → food")
        assert len(changed()) == 51
        with page.expect_navigation():
            page.get_by_role("button", name="Undo").click()
        assert changed() == {"markup": "animal"}

        page.get_by_role("link", name="Issues").click()
        photograph(page, "issues")
        page.locator("#confusions a").first.click()
        expect(page.locator("#examples tbody tr").first).to_be_visible()
        photograph(page, "explore")
        page.get_by_role("link", name="SQL").click()
        page.get_by_label("One query").fill("SELECT id, text_a FROM current_labels WHERE id = 'markup'")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#answer")).to_contain_text(messy.MARKUP)
        photograph(page, "sql")


def test_sql_reads_only_the_leads_dataset(workspace, urc2, tmp_path, monkeypatch):
    toy.load(workspace, tmp_path, "other")
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue")))
    lead, outsider = (Desk(workspace, name).person("lea", "lead") for name in ("toy", "other"))
    for query in [
        "SELECT DISTINCT dataset FROM current_labels -- all",
        'WITH contents AS (SELECT * FROM "label_history") SELECT c.dataset FROM contents c GROUP BY 1;',
        "SELECT (SELECT MIN(dataset) FROM class_list) AS dataset UNION SELECT C.dataset FROM Class_List c",
    ]:
        assert answer(lead, query)["dataset"].tolist() == ["toy"], query
    for query in [
        "SELECT * FROM contents",
        "SELECT * FROM label_states",
        "SELECT * FROM main.current_labels",
        "SELECT * FROM (WITH labels AS (SELECT 1) SELECT 1) a, labels",
        "SELECT 1 WHERE 'other' IN last_releases",
        "SELECT * FROM (class_list JOIN labels ON TRUE)",
        "SELECT query_to_xml('SELECT * FROM labels', true, true, '')",
        "SELECT * FROM pragma_table_list()",
        "SELECT 1; DELETE FROM queue",
        "WITH gone AS (DELETE FROM queue RETURNING 1) SELECT * FROM gone",
        "SELEC",
    ]:
        assert isinstance(answer(lead, query), str), query
    values = {"id": "hard0", "earlier": "1", "later": "1", "run": "1"}
    for name, one in shipped().items():
        flags = [f"--param={key}={values.get(key, 'toy')}" for key in one.parameters]
        expected = pd.read_csv(io.StringIO(urc2("sql", name, *flags).out))
        typed = {f":{key}": value for key, value in (values | {"dataset": "toy"}).items()}
        pd.testing.assert_frame_equal(answer(lead, one.sql, **typed), expected, obj=name)
        assert not {"blue", "ann", "human"} & {*answer(outsider, one.sql, **typed).to_numpy().ravel()}, name

    monkeypatch.setattr(sql_page, "SECONDS", 0.2)
    endless = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n"
    assert "stopped after 0.2 seconds" in answer(lead, endless)
    lead.post("settings", blind=False)
