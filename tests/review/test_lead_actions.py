"""A lead's view, rulings, and closing a review."""

import pandas as pd
import pytest

from tests import crowd, toy
from tests.review.people import Desk
from urc2_tasks.ledger.db import tables
from urc2_tasks.review import example_page, overview
from urc2_tasks.review.access import Membership
from urc2_tasks.stages.review import is_over


def number(urc2, key):
    return int(urc2.sql(f"SELECT id AS number FROM examples WHERE key = '{key}'")["number"][0])


def seat(workspace, name="toy"):
    return Membership(
        Desk(workspace).app.state.host, workspace.ledger, workspace.dataset(name), "lea", "lead"
    )


def test_closing_the_review_publishes_what_is_settled(workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, "review.on_timeout=fail")
    lead = Desk(workspace).person("lea", "lead")
    lead.claim()
    lead.vote("blue")
    lead.post("close", run=1)
    lead.post("close", run=1)
    assert is_over(workspace.ledger, 1)
    assert toy.run(workspace, tmp_path).published
    run = urc2.sql("SELECT stop_reason, review_closed_by, unanswered FROM run_summary")
    assert run.to_numpy().tolist() == [["review_closed", "lea", 3]]
    assert (urc2.labels().loc["hard0", "label"], lead.progress["open"]) == ("blue", 3)
    lead.post("close", 409, run=1)


@pytest.mark.parametrize("policy", ["paper", "belief"])
def test_a_ruling_stands_over_votes_until_the_next_ruling(workspace, tmp_path, urc2, policy):
    def run():
        toy.run(workspace, tmp_path, f"routing.policy={policy}", "review.timeout_hours=0")
        assert "hard0" not in set(urc2.sql("SELECT id FROM review_queue")["id"])
        return urc2.labels().loc["hard0", ["label", "weight", "reason", "decider"]].tolist()

    toy.load(workspace, tmp_path)
    lead, ruling = Desk(workspace).person("lea", "lead"), f"examples/{number(urc2, 'hard0')}/ruling"
    for _twice in range(2):
        lead.post(ruling, answer="green", comment="see the guidelines")
    assert run() == ["green", 1, "final_ruling", "lea"]
    for voter in ("ann", "bo", "cy"):
        urc2("review", "import", "toy", toy.write_votes("v.csv", {"hard0": "blue"}, voter))
    assert run() == ["green", 1, "final_ruling", "lea"]
    lead.post(ruling, answer="drop")
    assert run() == ["red", 0, "final_ruling", "lea"]
    assert len(urc2.sql(f"SELECT * FROM decisions WHERE example_id = {number(urc2, 'hard0')}")) == 2
    assert urc2.sql("SELECT answer FROM vote_history WHERE voter = 'lea'")["answer"].tolist() == [
        "green",
        "drop",
    ]
    assert "lea" not in set(urc2.sql("SELECT voter FROM reviewer_quality")["voter"])


def test_a_ruling_answers_the_request_and_never_touches_a_trusted_split(desk, workspace, tmp_path, urc2):
    lead = desk.person("lea", "lead")
    lead.post(f"examples/{number(urc2, 'dev0')}/ruling", 409, answer="blue")
    lead.post(f"examples/{number(urc2, 'hard1')}/ruling", 409, answer="skip")
    lead.post(f"examples/{number(urc2, 'hard1')}/ruling", answer="green")
    assert desk.person("ann").clear("blue") == ["hard0", "hard2", "hard3"]
    toy.run(workspace, tmp_path)
    assert urc2.labels().loc[toy.ASKED, "label"].tolist() == ["blue", "green", "blue", "blue"]

    lead.post(f"examples/{number(urc2, 'hard0')}/ruling", answer="red")
    toy.run(workspace, tmp_path, "review.budget=0", "routing.scope=new")
    assert urc2.labels().loc["hard0", "label"] == "red"
    assert lead.progress["answered"] == 0


def test_disputes_are_listed_with_their_evidence_until_ruled(desk, workspace, urc2):
    ann, lead = desk.person("ann"), desk.person("lea", "lead")
    ann.claim()
    for answer, comment in [("blue", ""), ("blue", ""), ("drop", ""), ("red", "odd wording")]:
        ann.vote(answer, comment=comment)
    urc2("review", "import", "toy", toy.write_votes("v.csv", {"hard0": "green", "hard1": "blue"}, "bo"))
    view = overview.look(seat(workspace), 1)
    assert [state.id for state, _votes in view.disputed] == ["hard0", "hard3", "hard2"]
    assert (view.agreement.examples, view.agreement.pairwise) == (2, 0.5)

    sources = dict(example_page.gather(seat(workspace), number(urc2, "hard0")).sources)
    assert sources["Teacher a"] == sources["Teacher b"] == pytest.approx([0.36, 0.34, 0.3])
    assert sources["Reviewers' votes (2)"] == [0, 0.5, 0.5]
    assert "odd wording" in lead.get(f"examples/{number(urc2, 'hard3')}").text
    lead.post(f"examples/{number(urc2, 'hard0')}/ruling", answer="green")
    assert overview.look(seat(workspace), 1).disputes == 2


def test_the_evidence_adds_up_the_votes_of_every_delivery(workspace, tmp_path, urc2):
    for votes in ("cat;dog", "cat;cat;cat;dog"):
        (tmp_path / "pets.csv").write_text(
            f"id,text,label,annotator_labels\na,purrs,cat,{votes}\nb,barks,dog,\n"
        )
        urc2("ingest", "pets", "pets.csv")
    sources = example_page.gather(seat(workspace, "pets"), number(urc2, "a")).sources
    assert sources == [("Votes delivered with it (4)", [0.75, 0.25])]


def test_a_careless_reviewer_stands_out(workspace, urc2):
    crowd.load(urc2)
    urc2(*crowd.RUN, "--set", "review.budget=180", code=3)
    votes, desk = pd.read_csv("crowd-votes.csv").set_index(["voter", "id"])["label"], Desk(workspace, "crowd")
    ann, hasty = desk.person("ann"), desk.person("hasty")
    while ann.claim():
        ann.vote(votes["ann"][ann.sees])
        if hasty.claim():
            hasty.vote(toy.CLASSES[int(hasty.sees[1:]) % 3])

    def shown():
        rows = overview.look(seat(workspace, "crowd"), 1).reviewers
        return {one["voter"]: [one[f"reliability{end}"] for end in ("", "_low", "_high")] for one in rows}

    assert shown()["ann"] == [None] * 3
    urc2(*crowd.RUN, "--set", "review.budget=180", code=3)
    (careful, low, high), (careless, _, at_most) = shown()["ann"], shown()["hasty"]
    assert low < 0.9 < high
    assert careless < low
    assert at_most < 0.75
    assert f"{careful:.0%}" in desk.person("lea", "lead").get("lead").text

    desk.person("lea", "lead").post("close", run=1)
    urc2(*crowd.RUN, "--set", "review.budget=180", "--set", "approval.max_share=1")
    used = urc2.sql(
        "SELECT voter, value FROM source_reliability WHERE measure = 'reliability' AND run_id = 1"
    )
    assert dict(used.to_numpy()) == pytest.approx({"ann": careful, "hasty": careless})
    assert dict(used.to_numpy()) == pytest.approx({name: its[0] for name, its in shown().items()})


def test_an_example_says_that_the_models_outweighed_its_votes(workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", {"hard0": "red"}))
    with workspace.ledger.write() as connection:
        made = dict(connection.execute(tables.decisions.select()).mappings().first())
        del made["id"]
        made |= {"example_id": number(urc2, "easy0"), "decided_by": "belief", "outcome": "outweighed"}
        connection.execute(tables.decisions.insert(), made)
    lead = Desk(workspace).person("lea", "lead")
    assert "<dd>the models outweighed the votes</dd>" in lead.get("explain?id=easy0").text
    assert "<dd>confirmed by recorded votes (" in lead.get("explain?id=hard0").text
