"""`urc2 desk` and `urc2 run --desk` as processes, and a browser at them."""

import re
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests import topics, toy
from tests.browser import chromium, photograph, press
from tests.review.people import Person
from tests.review.whole_day import Day
from tests.servers.programs import background, eventually, free_port
from urc2_tasks.cli import desk as desk_commands
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.review import loopback

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
RUN = ("run", "toy", "--config", "settings.toml", "--desk")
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


def await_the_end():
    eventually(lambda: "The desk stays" in Path("desk.log").read_text(), "the run's end")


def enter(page, address):
    page.goto(f"{address}/enter?key={loopback.key()}")
    page.goto(f"{address}/datasets/toy")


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
def test_a_whole_day_needs_only_the_browser(workspace, tmp_path, urc2):
    with serving("desk", "--port", 0, "--voter", "lea") as (_, address), chromium(address) as page:
        reviewer = page.of_another_person()
        for one in (page, reviewer):
            one.goto(f"{address}/enter?key={loopback.key()}")
        day = Day(address, tmp_path, tmp_path / "day", page, page, [reviewer])
        for part in (day.upload, day.configure, day.curate, day.certify, day.download, day.take_back):
            part()
    events = urc2.sql("SELECT event, actor FROM dataset_events WHERE event NOT IN ('publish', 'certify')")
    assert events.to_numpy().tolist() == [[kind, "lea"] for kind in ("ingest", "classes", "undo", "erase")]
    assert not list((tmp_path / "home/inbox/_uploads/day").iterdir())


@on_sqlite
def test_the_desk_finishes_a_commands_run_and_the_command_then_starts_no_other(workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    with serving(*RUN[:-1], "--desk") as (command, _):
        eventually(lambda: urc2.sql("SELECT * FROM review_queue").size, "the review")
        command.kill()
    with serving("desk", "--port", 0) as (_, address):
        (ann := entered(address)).clear("blue")
        eventually(lambda: ann.progress["status"]["title"] != "This wave is done", "the desk to go on")
        assert "4 relabelled" in urc2(*RUN[:-1]).out
    assert len(urc2.sql("SELECT * FROM run_summary")) == 1


@on_sqlite
def test_a_run_is_reviewed_and_led_in_the_browser(workspace, tmp_path, urc2):
    rows = toy.write(tmp_path) / "rows.csv"
    rows.write_text(rows.read_text().replace("dog called hard1", f"{MARKUP} hard1"))
    urc2("ingest", "toy", rows, "--labels", ",".join(toy.CLASSES))
    with serving(*RUN) as (run, address), chromium(address) as page:
        page.goto(f"{address}/enter?key={loopback.key()}")
        expect(page.locator(".text")).to_contain_text("hard0")
        page.goto(address)
        photograph(page, "home")
        page.get_by_role("link", name="Review", exact=True).press("Enter")
        expect(page.locator(".text")).to_contain_text("hard0")
        press(page, page, "2", "u")
        expect(page.locator(".text")).to_contain_text("hard0")
        press(page, page, "3", "c")
        expect(page.locator(".text")).to_have_text(f"a red {MARKUP} hard1")
        page.keyboard.type(f"1 is odd: {MARKUP}")
        photograph(page, "desk")
        press(page, page, "Escape", "h", "g")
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
            page.get_by_role("link", name="Votes").click()
        page.get_by_text("Close the review now").click()
        photograph(page, "lead")
        page.get_by_role("button", name="Close it").click()
        expect(page.locator("h1")).to_have_text("Run 1 is published")
        expect(page.get_by_role("link", name="Read the report")).to_be_visible()
        photograph(page, "lead-published")
        await_the_end()
        run.terminate()
        assert run.wait(120) == 0
    assert urc2.labels().loc[toy.ASKED, "label"].tolist() == ["blue", "green", "red", "red"]


@on_sqlite
def test_a_vote_outlasts_a_restart_and_the_last_one_leads_to_the_result(workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    with serving(*RUN) as (first, address), chromium(address) as page:
        enter(page, address)
        expect(page.locator(".text")).to_contain_text("hard0")
        press(page, page, "3")
        first.kill()
        first.wait()
        page.keyboard.press("2")
        expect(page.locator("#alert")).to_contain_text("not answering")
        with serving(*RUN) as (second, again):
            assert again == address
            press(page, page, "1", "d")
            expect(page.locator("#empty")).to_contain_text("2 relabelled, 1 down-weighted and 1 dropped")
            await_the_end()
            second.terminate()
            assert second.wait(120) == 0
        expect(page.locator("#offline")).to_be_visible()
        expect(page.locator("#alert")).to_be_hidden()
        photograph(page, "closed")
    assert urc2.labels().loc[toy.ASKED, "label"].tolist() == ["blue", "green", "red", "red"]


@on_sqlite
@pytest.mark.parametrize("command", ["run", pytest.param("label", marks=pytest.mark.models)])
def test_the_last_vote_leads_to_the_report_and_the_download(workspace, tmp_path, urc2, command):
    if command == "run":
        toy.load(workspace, tmp_path)
        arguments = (*RUN, "--set", "review.budget=1")
    else:
        topics.load(workspace)
        asking = ("--set", "label.budget=1", "--set", "label.waves=1", "--set", "label.sure=1")
        arguments = ("label", "toy", "--config", "topics.toml", "--desk", *asking)
    with serving(*arguments) as (process, address), chromium(address) as page:
        enter(page, address)
        expect(page.locator("#card")).to_be_visible()
        press(page, page, "3")
        expect(page.locator("#empty h1")).to_have_text("Run 1 is published")
        expect(page.locator(".progress")).to_be_hidden()
        photograph(page, f"result-{command}")
        await_the_end()
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        urc2("export", "toy", "labels.csv")
        assert download.value.path().read_bytes() == Path("labels.csv").read_bytes()
        page.get_by_role("link", name="Read the report").click()
        expect(page.locator("h1")).to_contain_text("toy")
        process.terminate()
        assert process.wait(120) == 0


@on_sqlite
@pytest.mark.parametrize(("last_page", "limit"), [("progress", "QUIET"), ("reports", "FOR_THE_RESULT")])
def test_the_command_ends_by_itself_after_its_run(workspace, tmp_path, urc2, monkeypatch, last_page, limit):
    """Once no page is open, or else after the longest stay."""
    monkeypatch.setattr("urc2_tasks.review.loopback.QUIET", 3600)
    monkeypatch.setattr("urc2_tasks.cli.desk.FOR_THE_RESULT", 3600)
    monkeypatch.setattr(loopback if limit == "QUIET" else desk_commands, limit, 0.5)

    def review(_workspace, _run):
        ann = entered(f"http://127.0.0.1:{(tmp_path / 'home/desk-ports/toy').read_text()}")
        ann.clear("blue")
        ann.get(last_page)

    monkeypatch.setattr("urc2_tasks.cli.runs.await_votes", review)
    toy.load(workspace, tmp_path)
    assert "4 relabelled" in urc2(*RUN).out


@on_sqlite
def test_each_dataset_keeps_its_port_until_another_program_takes_it(workspace, tmp_path, urc2):
    def port_of(name):
        said = urc2("run", name, "--config", "settings.toml", "--desk", "--dry-run")
        return int(re.search(r"127.0.0.1:(\d+)", said.out)[1]), said.err

    for name in ("toy", "other"):
        toy.load(workspace, tmp_path, name)
    first, _ = port_of("toy")
    with socket.create_server(("127.0.0.1", first)):
        assert port_of("other")[0] != first
    assert port_of("toy")[0] == first
    with socket.create_server(("127.0.0.1", first)):
        second, warning = port_of("toy")
    assert f"{first}, is in use" in warning
    assert port_of("toy")[0] == second != first


def test_two_homes_share_a_browser_and_never_a_vote(home, tmp_path, urc2, monkeypatch):
    def at_home(name):
        monkeypatch.setenv("URC2_HOME", str(tmp_path / name))

    for name in ("one", "two"):
        at_home(name)
        toy.load(workspace := Workspace.open(), tmp_path)
        toy.run(workspace, tmp_path)
    with chromium("http://127.0.0.1:") as page:
        at_home("one")
        with serving("desk", "--port", port := free_port()) as (_, address):
            enter(page, address)
            at_home("two")
            with serving("desk", "--port", 0) as (_, other):
                page.request.get(f"{other}/enter?key={loopback.key()}")
            assert page.request.get(address).status == 200
            press(page, page, "3")
        with serving("desk", "--port", port):
            press(page, page, "2")
            expect(page.locator("#alert")).to_contain_text("another ledger")
    assert urc2.sql("SELECT * FROM votes").empty
    at_home("one")
    assert urc2.sql("SELECT answer FROM vote_history")["answer"].tolist() == ["blue"]
