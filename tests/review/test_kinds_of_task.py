"""Multi-label, preference and ordinal queues, chats and long documents."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser import photograph, press, ready
from tests.messy import MARKUP
from tests.review.people import ADMIN, Desk
from tests.review.test_explorer import listed
from tests.review.test_in_the_browser import answers, browsing, submit
from urc2_tasks.changes.base import commit
from urc2_tasks.changes.reopen import Reopen
from urc2_tasks.review.sides import is_swapped

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
MOODS = ["anger", "joy", "fear|joy", "none", "anger|fear", "fear"]


def queued(workspace, urc2, rows, *flags):
    """The dataset toy, with every example waiting for a vote, in this order."""
    rows = [{"id": f"x{n}"} | row for n, row in enumerate(rows)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    urc2("ingest", "toy", "rows.jsonl", *flags)
    commit(workspace.ledger, "toy", Reopen([row["id"] for row in rows]), actor="lea")
    return Desk(workspace)


def moods(workspace, urc2, labels=MOODS):
    rows = [{"text": f"What a day, number x{n}", "label": label} for n, label in enumerate(labels)]
    return queued(workspace, urc2, rows, "--multi-label=|", "--no-labels=none")


def preferences(workspace, urc2, size):
    """The sound answer is the first in the even examples."""
    chat = [
        ("system", "Be brief."),
        ("user", f"What is {MARKUP}?"),
        ("assistant", "Markup."),
        ("user", "Is it safe?"),
    ]
    rows = [
        {
            "prompt": [{"role": role, "content": content} for role, content in chat],
            "ours": f"{'A poor' if n % 2 else 'A sound'} answer, {n}",
            "rival": f"{'A sound' if n % 2 else 'A poor'} answer, {n}",
            "label": ["ours", "rival", "tie"][n % 3],
        }
        for n in range(size)
    ]
    flags = "--column=texts=prompt,ours,rival", "--preference", "--labels=ours,rival,tie"
    return queued(workspace, urc2, rows, *flags)


def labels(urc2):
    return urc2.sql("SELECT label FROM current_labels ORDER BY id")["label"].tolist()


@on_sqlite
def test_a_multi_label_queue_from_the_keyboard(workspace, urc2):
    with browsing(moods(workspace, urc2)) as page:
        press(page, page, "Enter")
        expect(page.locator("#alert")).to_contain_text("Nothing is marked")
        press(page, page, "n", "3", "2", "1", "2")
        photograph(page, "multi-label")
        page.reload()
        press(page, page, "Enter", "n")
        assert answers(urc2) == ["anger|joy"]
        press(page, page, "Enter", "1", "3", "Enter", "u")
        expect(page.locator("#marked .tag")).to_have_text(["anger", "joy"])
        page.get_by_role("button", name="fear").click()
        press(page, page, "Enter", "1", "d", "2", "Enter")
        page.goto(f"{page.url}/explain?id=x2")
        page.get_by_label("anger").check()
        page.get_by_label("joy").uncheck()
        submit(page, "Rule")
        photograph(page, "multi-label-example")
    cast = urc2.sql("SELECT id, answer FROM vote_history ORDER BY vote_id").to_numpy().tolist()
    assert cast == [
        *(["x0", "anger|joy"], ["x1", "none"], ["x2", "anger|joy"], ["x2", "skip"]),
        *(["x2", "anger|fear|joy"], ["x3", "drop"], ["x4", "fear"], ["x2", "anger|fear"]),
    ]


@on_sqlite
def test_a_set_among_many_classes_for_a_long_document(workspace, urc2):
    names = [f"{thing} {n}" for thing in ("card", "cash", "fee") for n in range(4)]
    text = "A line of a long letter, which goes on for a while.\n" * 60 + "The end."
    rows = [{"text": f"{n} {text}", "label": f"{name}|fee 0"} for n, name in enumerate(names)]
    with browsing(queued(workspace, urc2, rows, "--multi-label=|")) as page:
        press(page, page, *"cash 1", "Enter", *"fee", "ArrowDown", "Enter", "ArrowDown", "Enter")
        expect(page.locator("#more")).to_be_visible()
        expect(page.locator("#send")).to_be_in_viewport()
        photograph(page, "many-sets")
        press(page, page, *["PageDown"] * 12)
        expect(page.locator("#more")).to_be_hidden()
        press(page, page, "Enter", "Enter", *"zzz", "Enter", "Escape", *"/n", "Enter", "Enter")
        assert page.locator(".texts").evaluate("box => box.scrollTop") == 0
    assert answers(urc2) == ["card 0|cash 1|fee 1", workspace.dataset("toy").task.no_labels]


@on_sqlite
def test_a_preference_queue_from_the_keyboard(workspace, urc2):
    with browsing(preferences(workspace, urc2, 9)) as page:
        left, right = (page.locator(".side .text").nth(n) for n in (0, 1))
        ready(page)
        photograph(page, "preference")
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        expect(page.locator(".role")).to_have_text(["system:", "user:", "assistant:", "user:"])
        expect(page.locator(".said").nth(1)).to_contain_text(MARKUP)
        assert "rival" not in page.content()
        first_is_left = []
        for n in range(8):
            is_sound = "sound" in left.inner_text()
            first_is_left.append(is_sound == (n % 2 == 0))
            press(page, page, "ArrowLeft" if is_sound else "ArrowRight")
            expect(page.locator("#undo b")).to_have_text("Left is better" if is_sound else "Right is better")
        press(page, page, "3")
        page.goto(f"{page.url}/explain?id=x0")
        expect(page.locator("#votes")).to_contain_text(
            f"{'ours' if first_is_left[0] else 'rival'} on the left"
        )
        photograph(page, "preference-example")
    assert set(first_is_left) == {True, False}
    assert answers(urc2) == ["ours", "rival"] * 4 + ["tie"]


@on_sqlite
def test_a_scale_of_digits_has_them_as_its_keys(workspace, urc2):
    rows = [{"text": f"A review, {n}", "label": n} for n in range(5)]
    with browsing(queued(workspace, urc2, rows, "--ordinal")) as page:
        expect(page.locator("#classes bdi")).to_have_text(list("01234"))
        press(page, page, "0", "3")
        photograph(page, "ordinal")
    assert answers(urc2) == [0, 3]


def test_each_reviewer_keeps_their_own_sides_through_hints_and_undo(workspace, urc2):
    desk, seen = preferences(workspace, urc2, 10), []
    desk.person(ADMIN, None).post("settings", blind=False)
    (ann := desk.person("ann")).claim()
    for n in range(10):
        seen.append(("sound" in ann.card["texts"][1]) == (n % 2 == 0))
        card, sides = ann.card, ["Left is better", "Right is better"][:: 1 if seen[-1] else -1]
        assert card["hint"]["given"] == [*sides, "tie"][n % 3]
        ann.post("votes", 409, example=card["example"], answer="ours")
        ann.vote(sides[1])
        ann.undo()
        assert ann.card["texts"] == card["texts"] == ann.post("next")["card"]["texts"]
        ann.vote(sides[0])
    assert set(seen) == {True, False}
    assert answers(urc2) == ["rival", "skip", "ours"] * 10
    task = workspace.dataset("toy").task
    assert 450 < sum(is_swapped(task, n, 1) != is_swapped(task, n, 2) for n in range(1000)) < 550


def test_a_new_set_counts_once_and_an_unknown_class_not_at_all(workspace, urc2):
    desk = moods(workspace, urc2)
    ann, lead = desk.person("ann"), desk.person("lea", "lead")
    lead.post("settings", blind=False)
    ann.claim()
    assert ann.card["hint"]["given"] == "anger"
    for answer in ("", "joy|bliss", "joy|drop"):
        ann.post("votes", 409, example=ann.card["example"], answer=answer)
    for answer in ("joy|anger", "anger|joy"):
        ann.post("votes", example=ann.card["example"], answer=answer, comment="odd")
    assert answers(urc2) == ["anger|joy"]
    assert "anger|joy" in lead.get("lead").text
    assert lead.get("explain?id=x0").text.count('<progress value="1.000"') == 2


def test_a_lead_filters_by_class_and_edits_sets(workspace, urc2):
    lead = moods(workspace, urc2).person("lea", "lead")

    def act(action, label, **wanted):
        change = {"action": action, "label": label, "wanted": wanted}
        lead.post("changes", **change, seen=lead.post("changes/preview", **change)["seen"])

    assert listed(lead, has="fear") == ["x2", "x4", "x5"]
    assert listed(lead, has="fear", lacks="joy") == ["x4", "x5"]
    assert listed(lead, label="none") == ["x3"]
    act("add", "joy", has="anger")
    act("remove", "fear")
    act("relabel", "fear|anger", words="x1")
    assert labels(urc2) == ["anger|joy", "anger|fear", "joy", "none", "anger|joy", "none"]
    assert urc2.sql("SELECT id FROM current_labels WHERE decided_by = 'source'")["id"].tolist() == ["x3"]
    lead.post("changes/preview", 409, action="add", label="bliss", wanted={})
    assert pd.read_csv(io.StringIO(lead.get("labels.csv").text))["label"].tolist() == labels(urc2)
    assert json.loads(lead.get("labels.jsonl").text.splitlines()[0])["label"] == ["anger", "joy"]
