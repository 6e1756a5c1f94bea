"""The table of current labels, which conftest.py holds to the history, and the views beside it."""

import json

import pandas as pd

from tests import toy
from urc2_tasks.ledger.db import current_labels


def test_a_release_does_not_write_the_rows_that_it_leaves_as_they_were(
    workspace, urc2, tmp_path, monkeypatch
):
    toy.load(workspace, tmp_path)
    written, follow = [], current_labels._follow_routing
    monkeypatch.setattr(current_labels, "_follow_routing", lambda *them: written.append(follow(*them)) or 0)
    for _ in range(3):
        toy.run(workspace, tmp_path, "review.budget=0", "routing.scope=new")
    assert written[0] == len(urc2.labels())
    assert written[2] == 0
    assert set(urc2.labels()["run_id"]) == {3}


def test_the_users_columns_read_alike_on_both_databases(workspace, urc2, tmp_path):
    own = {"supplier": "n'orth \\u0000", "price": 1.5, "count": 7, "paid": True, "note": None, "名": "é"}
    rows = [{"id": "a", "text": "one", "label": "x", **own}, {"id": "b", "text": "two", "label": "y"}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    urc2("ingest", "toy", "rows.jsonl")
    cells = urc2.sql("SELECT name, value FROM example_columns WHERE dataset = 'toy' AND id = 'a'")
    cells = cells.dropna().set_index("name")["value"].to_dict()
    assert cells == {"supplier": own["supplier"], "price": "1.5", "count": "7", "paid": "true", "名": "é"}
    urc2("erase", "toy", "a", "--yes")
    assert urc2.sql("SELECT * FROM example_columns WHERE id = 'a'").empty


def test_the_views_show_three_texts_and_a_set_of_classes(workspace, urc2, tmp_path):
    (tmp_path / "rows.csv").write_text("id,q,left,right,label\na,x,y,z,joy|fear\n")
    urc2("ingest", "toy", "rows.csv", "--column=texts=q,left,right", "--multi-label=|")
    assert urc2.labels().loc["a", "label"] == "fear|joy"
    assert urc2.sql("SELECT class FROM class_list ORDER BY 1")["class"].tolist() == ["fear", "joy"]
    pd.testing.assert_frame_equal(
        urc2.sql("SELECT position, field, text FROM example_texts ORDER BY 1"),
        pd.DataFrame({"position": [0, 1, 2], "field": ["q", "left", "right"], "text": ["x", "y", "z"]}),
    )
