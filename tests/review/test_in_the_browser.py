"""What a person's hands do at the desk: double clicks, stray keys, reloads and half-filled forms."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import toy
from tests.browser import chromium, photograph, press, ready
from tests.review.people import ADMIN, Desk

pytestmark = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)

TABLE = """# Colours

| Class | Means | Typical wording | Confused with | Exceptions |
|---|---|:-:|---|--:|
| `red` | Anything from crimson to scarlet | a red dog | `green_in_twilight` | Strawberries |
"""
ARABIC = """# إرشادات

- **red**: كل ما هو أحمر اللون.
- **blue**: لون السماء والبحر.

This paragraph is in English.
"""


@contextmanager
def browsing(desk, path=""):
    with desk.served() as address, chromium(address) as page:
        log_in(page, ADMIN)
        page.clock.install()
        page.goto(f"{address}/datasets/toy{path}")
        yield page


def log_in(page, login):
    page.set_extra_http_headers({"x-login": login})


def answers(urc2):
    return urc2.sql("SELECT answer FROM vote_history ORDER BY vote_id")["answer"].tolist()


def click_again(page):
    """The second half of a double click, as late as a system allows."""
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def submit(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def test_a_double_click_is_one_vote_and_one_undo(desk, urc2):
    with browsing(desk) as page:
        press(page, page, "1")
        for button in ("blue", "Undo"):
            page.get_by_role("button", name=button).click()
            ready(page)
            click_again(page)
            ready(page)
    assert answers(urc2) == ["red", "blue", "skip"]


def test_a_key_that_is_pressed_twice_or_held_is_one_vote(desk, urc2):
    with browsing(desk) as page:
        ready(page)
        page.clock.pause_at(page.evaluate("Date.now() / 1000") + 5)
        page.keyboard.press("3")
        expect(page.locator(".text")).to_contain_text("hard1")
        page.clock.run_for(150)
        page.keyboard.press("3")
        page.clock.resume()
        for _held in range(2):
            ready(page)
            page.keyboard.down("2")
        ready(page)
    assert answers(urc2) == ["blue", "green"]


def test_the_second_line_of_a_comment_is_no_vote(desk, urc2):
    with browsing(desk) as page:
        press(page, page, "c", *"odd", "Enter", *"dog", "Escape", "3")
    assert urc2.sql("SELECT answer, comment FROM vote_history").to_numpy().tolist() == [["blue", "odd\ndog"]]


def test_among_77_classes_every_letter_searches(workspace, urc2):
    things = ["Card", "cash", "top_up", "pin", "declined", "fee", "limit"]
    classes, ids = [f"{thing}_{n}" for thing in things for n in range(11)], [f"x{n}" for n in range(154)]
    rows = pd.DataFrame(
        {"id": ids, "text": ids, "label": classes * 2, "split": np.repeat(["train", "dev"], 77)}
    )
    rows.to_csv("rows.csv", index=False)
    scores = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(77), 154), columns=classes, index=ids)
    for teacher in "ab":
        scores.to_csv(f"{teacher}.csv", index_label="id")
    Path("many.toml").write_text((toy.write("toy") / "settings.toml").read_text())
    urc2("ingest", "toy", "rows.csv")
    urc2("run", "toy", "--config", "many.toml", code=3)
    with browsing(Desk(workspace)) as page:
        ready(page)
        page.locator(".text").click()
        press(page, page, *"declined")
        assert answers(urc2) == []
        expect(page.get_by_role("option")).to_have_count(11)
        photograph(page, "many")
        press(page, page, "ArrowDown", "Enter", "Enter", *"zz", "Enter", "Escape", *"up top", "Enter")
        page.get_by_role("button", name="Guidelines").click()
        press(page, page, *"/u", "Enter", *"/c", "Enter", *"sad", "Escape", *"/d")
        photograph(page, "many-code")
        press(page, page, "Enter", *"card 1", "Enter")
    assert answers(urc2) == ["declined_1", "top_up_0", "skip", "drop", "Card_1"]
    assert urc2.sql("SELECT answer FROM vote_history WHERE comment = 'sad'")["answer"].tolist() == ["drop"]


def test_a_comment_outlasts_a_reload_and_an_undo_and_only_its_writer_sees_it(desk, urc2):
    (ann := desk.person("ann")).claim()
    with browsing(desk) as page:
        comment = page.get_by_label("Comment")
        press(page, page, "c", *"mine")
        ann.post("leave")
        page.reload()
        ready(page)
        assert (page.locator(".text").inner_text()[-5:], comment.input_value()) == ("hard1", "mine")
        press(page, page, "3", "c", *"next", "Escape", "u")
        page.reload()
        expect(comment).to_have_value("mine")
        press(page, page, "2")
        expect(comment).to_have_value("next")

        desk.person(ADMIN, None).post("leave")
        log_in(page, "ann")
        press(page, page, "1")
        expect(page.locator("#alert")).to_contain_text("another login")
        expect(comment).to_be_hidden()
        page.reload()
        ready(page)
        assert (page.locator(".text").inner_text()[-5:], comment.input_value()) == ("hard0", "")
    assert answers(urc2) == ["blue", "skip", "green"]


def test_no_form_loses_what_is_typed(desk, urc2):
    desk.person("lea", "lead")
    with browsing(desk, "/team") as page:
        guidelines, blind = page.get_by_label("Guidelines"), page.get_by_label("Blind")
        guidelines.fill("Name the colour.")
        blind.uncheck()
        page.get_by_label("Airflow login").fill("ann")
        submit(page, "Give the role")
        assert (guidelines.input_value(), blind.is_checked()) == ("Name the colour.", False)
        expect(page.get_by_text("Not saved yet")).to_be_visible()
        expect(page.get_by_label("Airflow login")).to_have_value("")
        photograph(page, "unsaved")

        for login, shown in [("lea", ""), (ADMIN, "Name the colour.")]:
            log_in(page, login)
            page.reload()
            assert guidelines.input_value() == shown
        submit(page, "Save")
        guidelines.fill("A mistake.")
        page.get_by_role("button", name="Discard").click()
        expect(page.get_by_text("Not saved yet")).to_be_hidden()
        page.reload()
        assert guidelines.input_value() == "Name the colour."

        page.goto(page.url.replace("team", "explain?id=hard0"))
        page.get_by_label("Answer").select_option("green")
        page.get_by_label("Reason").press_sequentially("x")
        page.keyboard.insert_text("x" * 5000)
        page.get_by_role("button", name="Rule").click()
        expect(page.locator("#alert")).to_contain_text("at most 5000")
        page.reload()
        assert len(page.get_by_label("Reason").input_value()) == 5001
        page.get_by_label("Reason").fill("leaves")
        with page.expect_navigation():
            page.get_by_role("button", name="Rule").dblclick()
        expect(page.get_by_label("Reason")).to_have_value("")
    assert answers(urc2) == ["green"]


def test_a_lead_does_not_overwrite_what_another_has_just_saved(desk, urc2):
    with browsing(desk, "/team") as page:
        desk.person("lea", "lead").post("settings", guidelines="Hers.")
        page.get_by_label("Minutes").fill("5")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#alert")).to_contain_text("lea has saved")
        page.reload()
        submit(page, "Save")
    kept = urc2.sql("SELECT guidelines, lease_minutes FROM desk_settings ORDER BY id")
    assert kept.to_numpy().tolist() == [["Hers.", 10], ["Hers.", 5]]


def test_a_double_click_removes_one_member(desk, urc2):
    for login in ("ann", "bo"):
        desk.person(login)
    with browsing(desk, "/team") as page:
        with page.expect_navigation():
            page.get_by_role("button", name="Remove").first.click()
        click_again(page)
        page.get_by_label("Airflow login").fill("cy")
        submit(page, "Give the role")
    assert urc2.sql("SELECT login FROM desk_roles WHERE role = 'none'")["login"].tolist() == ["ann"]


@pytest.mark.parametrize(
    "text", [TABLE, TABLE.replace("Strawberries", "Strawberries_of_any_size_" * 2)], ids=["beside", "below"]
)
def test_a_table_in_the_guidelines_is_whole(desk, text):
    desk.person("lea", "lead").post("settings", guidelines=text)
    with browsing(desk) as page:
        ready(page)
        for width in (1280, 900):
            page.set_viewport_size({"width": width, "height": 720})
            photograph(page, f"table-{len(text)}-{width}")
            for box in ("#guidelines", "html"):
                assert page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth"), box
        expect(page.locator("#guidelines td").last).to_have_css("text-align", "right")


def test_text_runs_in_the_direction_of_most_of_its_words(workspace, tmp_path, urc2):
    rows = toy.write(tmp_path) / "rows.csv"
    rows.write_text(rows.read_text().replace("a red dog called hard0", "iPhone الجديد لا يعمل بعد التحديث!"))
    urc2("ingest", "toy", rows, "--labels", ",".join(toy.CLASSES))
    toy.run(workspace, tmp_path)
    (desk := Desk(workspace)).person("lea", "lead").post("settings", guidelines=ARABIC)
    with browsing(desk) as page:
        press(page, page, "c")
        page.keyboard.insert_text("هذا ليس لونًا.")
        photograph(page, "arabic")
        for part in ("#guidelines h1", "#guidelines ul", ".text", "#comment"):
            expect(page.locator(part)).to_have_css("direction", "rtl")
        expect(page.locator("#guidelines p")).to_have_css("direction", "ltr")
        press(page, page, "Escape", "d")
        expect(page.locator(".text")).to_have_css("direction", "ltr")
        page.get_by_role("link", name="Votes").click()
        expect(page.locator("#disputed a")).to_have_css("direction", "rtl")
        photograph(page, "arabic-lead")
        page.locator("#disputed a").click()
        expect(page.locator(".text")).to_have_css("direction", "rtl")
        photograph(page, "arabic-example")


def test_an_open_desk_follows_the_guidelines_and_the_classes(desk, urc2):
    lea = desk.person("lea", "lead")
    with browsing(desk) as page:
        press(page, page, "g")
        lea.post("settings", guidelines="Name the colour.")
        press(page, page, "3")
        expect(page.get_by_text("Name the colour.")).to_be_visible()
        press(page, page, "c", *"kept")
        lea.post("settings", guidelines="Name the shade.")
        page.clock.fast_forward(15_000)
        expect(page.get_by_text("Name the shade.")).to_be_visible()
        photograph(page, "guidelines-changed")

        urc2("cancel", "toy")
        urc2("classes", "add", "toy", "pink")
        page.clock.fast_forward(15_000)
        expect(page.get_by_role("button", name="pink")).to_be_visible()
        expect(page.get_by_label("Comment")).to_have_value("kept")
        expect(page.locator("#late")).to_have_text(
            "Run 1 was cancelled. Votes cast now count in the next run."
        )
        photograph(page, "classes-changed")


def test_a_vote_on_an_example_that_was_erased_meanwhile_stores_nothing(desk, urc2):
    with browsing(desk) as page:
        press(page, page, "3", "d", "c", *"private", "Escape")
        urc2("erase", "toy", "hard1", "hard2", "--yes")
        press(page, page, "2")
        expect(page.locator(".text")).to_contain_text("hard3")
        expect(page.locator("#alert")).to_contain_text("Your comment was not stored: private")
        photograph(page, "erased")
        assert "private" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
        press(page, page, "u")
        expect(page.locator(".text")).to_contain_text("hard0")
        page.get_by_role("link", name="Votes").click()
        expect(page.locator("#disputed h2")).to_have_text("Disputed 0")
    assert answers(urc2) == ["blue", "drop", "skip"]
    assert urc2.sql("SELECT * FROM vote_comments").empty


def test_the_desk_says_that_a_run_waits_for_approval_and_that_it_was_undone(workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    votes = toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue"))
    toy.run(workspace, tmp_path, "approval.max_share=0", replay=votes)
    with browsing(Desk(workspace)) as page:
        expect(page.locator("#empty h1")).to_have_text("Run 1 is waiting for approval")
        photograph(page, "approval")
        urc2("approve", "toy", "--yes")
        toy.run(workspace, tmp_path, "approval.max_share=0")
        urc2("undo", "toy", 1)
        expect(page.locator("#empty h1")).to_have_text("Run 1 was undone")
        for name in ("Votes", "Reports", "URC²"):
            page.get_by_role("link", name=name).click()
            expect(page.locator("main")).to_contain_text("undone")
            photograph(page, f"undone-{name[:3]}")
