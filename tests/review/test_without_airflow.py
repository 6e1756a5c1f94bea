"""`urc2 desk` and `urc2 run --desk` as processes, and a browser at them."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import toy
from tests.browser import chromium, photograph, press
from tests.review.people import Person
from tests.servers.programs import background, eventually, free_port
from urc2_tasks.review import loopback

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@contextmanager
def serving(*arguments):
    (log := Path("desk.log")).write_text("")
    with background([Path(sys.executable).with_name("urc2"), *arguments], log) as process:
        [address] = eventually(lambda: re.findall(r"http://[\d.:]+", log.read_text()), "the desk", 60)
        yield process, address
    assert loopback.key() not in log.read_text()


def entered(address):
    client = httpx.Client(base_url=address, trust_env=False, follow_redirects=True)
    assert client.get("/enter", params={"key": "guess"}).status_code == 401
    client.get("/enter", params={"key": loopback.key()}).raise_for_status()
    return Person(client, "/datasets/toy")


def test_an_acknowledged_vote_survives_kill_9(desk, urc2):
    with serving("desk", "--port", 0, "--voter", "ann") as (process, address):
        (ann := entered(address)).claim()
        ann.vote("blue", comment="kept")
        process.kill()
    assert urc2.sql("SELECT voter, id, answer, comment FROM vote_history").to_numpy().tolist() == [
        ["ann", "hard0", "blue", "kept"]
    ]
    assert desk.person("ann").claim() == ann.sees == "hard1"
    assert loopback.key_file().stat().st_mode & 0o077 == 0


@on_sqlite
def test_a_run_is_reviewed_and_led_in_the_browser(workspace, tmp_path, urc2):
    rows = toy.write(tmp_path) / "rows.csv"
    rows.write_text(rows.read_text().replace("dog called hard1", f"{MARKUP} hard1"))
    urc2("ingest", "toy", rows, "--labels", ",".join(toy.CLASSES))
    with (
        serving("run", "toy", "--config", "settings.toml", "--desk") as (run, address),
        chromium(address) as page,
    ):
        page.goto(f"{address}/enter?key={loopback.key()}")
        photograph(page, "home")
        page.get_by_role("link", name="Review", exact=True).press("Enter")
        expect(page.locator(".text")).to_contain_text("hard0")
        press(page, page, "2", "u")
        expect(page.locator(".text")).to_contain_text("hard0")
        press(page, page, "3", "c")
        expect(page.locator(".text")).to_have_text(f"a red {MARKUP} hard1")
        page.keyboard.type(f"1 is odd: {MARKUP}")
        photograph(page, "desk")
        press(page, page, "Enter", "h", "g")
        expect(page.locator("#guidelines")).to_be_hidden()

        page.goto(f"{address}/datasets/toy/team")
        page.get_by_label("Airflow login").fill("ann")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("#members table")).to_contain_text("ann")
        page.get_by_label("Guidelines").fill("Name the **colour**.")
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()
        expect(page.get_by_label("Guidelines")).to_have_value("Name the **colour**.")
        photograph(page, "team")
        page.goto(f"{address}/datasets/toy/lead")
        with page.expect_navigation():
            page.locator("#disputed a").click()
        expect(page.locator(".comment")).to_have_text(f"1 is odd: {MARKUP}")
        page.get_by_label("Answer").select_option("green")
        page.get_by_role("button", name="Rule").click()
        expect(page.locator("#ruling .tag")).to_have_text("green")
        photograph(page, "example")
        with page.expect_navigation():
            page.get_by_role("link", name="Overview").click()
        page.get_by_text("Close the review now").click()
        photograph(page, "lead")
        page.get_by_role("button", name="Close it").click()
        assert run.wait(120) == 0
    assert urc2.labels().loc[toy.ASKED, "label"].tolist() == ["blue", "green", "red", "red"]


@on_sqlite
@pytest.mark.slow
def test_77_classes_are_searched_from_the_keyboard_and_a_vote_outlasts_a_restart(workspace, urc2):
    classes = [
        f"{thing}_{state}"
        for thing in ["Card", "cash", "top_up", "pin", "rate", "fee", "limit"]
        for state in range(11)
    ]
    ids = [f"x{n}" for n in range(154)]
    pd.DataFrame(
        {"id": ids, "text": ids, "label": classes * 2, "split": ["train"] * 77 + ["dev"] * 77}
    ).to_csv("rows.csv", index=False)
    scores = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(77), 154), columns=classes, index=ids)
    scores.to_csv("a.csv", index_label="id")
    scores.to_csv("b.csv", index_label="id")
    Path("many.toml").write_text((toy.write("toy") / "settings.toml").read_text())
    urc2("ingest", "toy", "rows.csv")
    urc2("run", "toy", "--config", "many.toml", code=3)
    command = ("desk", "--port", free_port())
    with serving(*command) as (process, address), chromium(address) as page:
        page.goto(f"{address}/enter?key={loopback.key()}")
        page.goto(f"{address}/datasets/toy")
        expect(page.get_by_role("option")).to_have_count(77)
        press(page, page, "Enter", *"up top")
        expect(page.get_by_role("option")).to_have_count(11)
        photograph(page, "many")
        press(
            page, page, "ArrowDown", "Enter", *"card 1", "Enter", "Escape", "d", "Escape", "/", *"zz", "Enter"
        )
        process.kill()
        press(page, page, "Backspace", "Backspace", *"fee 7")
        page.keyboard.press("Enter")
        expect(page.locator("#alert")).to_contain_text("not answering")
        with serving(*command):
            expect(page.locator("#empty")).to_contain_text("This wave is done")
            photograph(page, "empty")
    answers = urc2.sql("SELECT answer FROM vote_history ORDER BY vote_id")["answer"].tolist()
    assert answers == ["top_up_1", "Card_1", "drop", "fee_7"]
