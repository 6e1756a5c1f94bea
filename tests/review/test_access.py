"""Who may do what. The routes are read from the application, so a new one cannot be forgotten."""

from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests import toy
from tests.review.people import ADMIN, Desk
from urc2_tasks.review.manage import routes as manage
from urc2_tasks.review.manage.actions import ACTIONS
from urc2_tasks.review.routes import router

pytestmark = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)

NAMES = {"dataset": "toy", "example": 1, "run": 1, "kind": "csv", "file": "train.csv", "key": "refused-1"}
ROUTES = sorted(
    {
        (method, route.path.format(**NAMES, action=action))
        for route in (*router.routes, *manage.router.routes)
        for method in route.methods
        for action in ACTIONS
    }
)
OF_DATASET = [route for route in ROUTES if route[1] not in ("/", "/pulse")]
FOR_REVIEWERS = {"toy", "next", "votes", "undo", "leave", "progress"}
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>{{ 6 * 7 }}"


def statuses(client, routes):
    return {
        route: client.request(*route, json={} if route[0] == "POST" else None).status_code for route in routes
    }


def test_every_route_refuses_a_stranger(desk):
    found = statuses(TestClient(desk.app), [*ROUTES, ("GET", "/static/desk.js"), ("GET", "/docs")])
    assert len(found) > 10
    assert set(found.values()) == {401}


def test_a_role_on_one_dataset_opens_no_other(desk, workspace, tmp_path):
    toy.load(workspace, tmp_path, "other")
    outsider = Desk(workspace, "other").person("ann", "lead")
    assert set(statuses(outsider.client, OF_DATASET).values()) == {403}
    assert "toy" not in outsider.client.get("/").text
    assert outsider.client.get("/datasets/toy").text == outsider.client.get("/datasets/none").text

    (ann := desk.person("bo")).claim()
    example = ann.card["example"]
    assert outsider.client.get(f"/datasets/other/examples/{example}").status_code == 404
    outsider.post(f"examples/{example}/ruling", 404, answer="red")
    outsider.post("votes", 409, example=example, answer="red")
    outsider.post("close", 409, run=1)


def test_a_reviewer_is_refused_the_leads_routes_and_sees_no_label(desk):
    ann = desk.person("ann")
    for (_method, path), status in statuses(ann.client, OF_DATASET).items():
        assert (status != 403) == (path.split("/", 3)[-1] in FOR_REVIEWERS), path
    ann.claim()
    assert ann.card | {"example": 0, "revision": 0} == {
        "example": 0,
        "revision": 0,
        "texts": ["a red dog called hard0"],
        "after": None,
        "comment": "",
        "marked": [],
        "hint": None,
    }
    desk.person("lea", "lead").post("settings", blind=False)
    ann.claim()
    assert ann.card["hint"] == {"given": "red", "likeliest": "red", "belief": pytest.approx(0.36)}


def test_roles_are_given_and_taken_by_leads_admins_and_the_command(desk, urc2):
    ann, admin = desk.person("ann", None), desk.person(ADMIN, None)
    ann.post("next", 403)
    admin.post("team", login=" ann ", role="lead")
    ann.post("team", login="bo", role="reviewer")
    assert urc2("role", "toy").out.split()[-6:] == ["ann", "lead", ADMIN, "bo", "reviewer", "ann"]
    urc2("role", "toy", "ann", "none")
    ann.post("next", 403)
    desk.person("BO", None).post("next", 403)


def test_a_vote_carries_the_login_and_no_other_name(desk, urc2):
    ann, bo = desk.person("ann"), desk.person("bo")
    ann.claim()
    assert "voter" in ann.post("votes", 422, example=ann.card["example"], answer="red", voter="bo")["detail"]
    ann.vote("blue")
    bo.post("undo", 409, example=ann.last["example"], vote=ann.last["vote"])
    assert urc2.sql("SELECT voter, answer FROM vote_history").to_numpy().tolist() == [["ann", "blue"]]


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "origin": "http://testserver"},
        {"origin": "http://elsewhere.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "content-type": "application/octet-stream"},
        {"content-type": "multipart/form-data"},
        {"content-type": "text/plain"},
        {"content-type": "application/x-www-form-urlencoded"},
    ],
)
def test_a_post_from_another_site_fails(desk, headers):
    client = desk.person("lea", "lead").client
    client.headers["origin"] = "http://testserver"
    assert client.post("/datasets/toy/next", json={}).status_code == 200
    client.headers.update(headers)
    assert set(statuses(client, [route for route in ROUTES if route[0] == "POST"]).values()) == {403}


def test_bad_requests_are_explained_and_store_nothing(desk, urc2):
    ann = desk.person("ann")
    ann.claim()
    for status, body in [
        (409, {"answer": "purple"}),
        (409, {"example": 20}),
        (422, {"example": 2**63}),
        (422, {"comment": "a\0b"}),
        (422, {"comment": "x" * 5001}),
        (413, {"comment": "x" * 2**20}),
    ]:
        assert ann.post("votes", status, **{"example": ann.card["example"], "answer": "red"} | body)["detail"]
    assert urc2.sql("SELECT * FROM votes").empty


def test_markup_is_text_on_every_page(workspace, tmp_path, urc2):
    rows = toy.write(tmp_path) / "rows.csv"
    rows.write_text(rows.read_text().replace("dog", MARKUP).replace("north", "n"))
    urc2("ingest", "toy", Path("rows.csv"), "--labels", ",".join(toy.CLASSES))
    toy.run(workspace, tmp_path)
    lead = Desk(workspace).person(MARKUP, "lead")
    lead.post(
        "settings", guidelines=f"# Rules\n{MARKUP}\n\n![x](http://elsewhere.example/x) [y](javascript:1)"
    )
    lead.claim()
    lead.vote("blue", comment=MARKUP)
    for path in ("", "lead", "team", f"examples/{lead.last['example']}"):
        page = lead.get(path)
        assert page.text.count("&lt;script&gt;alert(1)") >= 2
        assert not [tag for tag in ("<script>", "<img", '="javascript') if tag in page.text]
        assert "default-src 'self'" in page.headers["content-security-policy"]
    assert "<h1>Rules</h1>" in lead.get("").text
