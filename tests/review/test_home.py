"""In every state of a run, a file or a change, the home page and `urc2 status` say the same."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape
from pathlib import Path
from typing import get_args

import pytest

from tests import toy
from tests.review.people import ADMIN, Desk
from tests.review.test_run_status import BLUE, set_run
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.inbox.process import Intake
from urc2_tasks.ledger import actions, inbox_files, runs
from urc2_tasks.ledger.review import votes
from urc2_tasks.runner import run_lock

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
COMMANDS = r"(To see its changes and agree|For a sheet|To curate them): urc2 .*|(?<=from run \d): .*"


@pytest.fixture
def same(workspace, urc2):
    """It compares the two word for word, but for buttons and commands, and looks for these words in them."""
    admin = Desk(workspace).person(ADMIN, None)

    def plain(text):
        return " ".join(re.sub(r"\.(\s|$)", " ", text).split())

    def compare(*words, name="toy"):
        html = admin.client.get("/").text
        card = re.search(rf'data-name="{name}">.*?<div class="state">(.*?)</section>', html, re.DOTALL)[1]
        card = re.sub(r'<a class="button.*?</a>|<p class="quiet"><progress.*?</p>', "", card)
        on_the_page = plain(unescape(re.sub(r"<[^>]*>", "", card)))
        typed = urc2("status").out.split(f"\n{name}\n")[1].split("\n\n")[0]
        assert plain(re.sub(COMMANDS, "", typed)) == on_the_page
        assert plain(typed) in plain(urc2("status", name).out)
        for one in words:
            assert one in on_the_page
        return on_the_page

    compare.admin = admin
    return compare


def test_a_run_from_its_start_to_its_undo(same, workspace, tmp_path, urc2):
    def run():
        toy.run(workspace, tmp_path, "approval.max_share=0")

    toy.load(workspace, tmp_path)
    same("No run yet", "no run has curated")
    run()
    same("is waiting for votes", "It waits until", "4 examples wait")
    same.admin.clear("blue")
    same("This wave is done")
    run()
    same("is waiting for approval", "4 of a round's 20 labels", "It waits until")
    urc2("approve", "toy", "--yes")
    same("is approved")
    run()
    assert "curated" not in same("is published", "Latest release, from run 1", "no certificate")
    urc2("undo", "toy", 1, "--reviewer", ADMIN)
    same("partly undone")
    urc2("undo", "toy", 1)
    assert "release" not in same("Run 1 was undone", "no run has curated")


@on_sqlite
def test_a_certificate_and_a_missed_target(same, workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", BLUE))
    everything = toy.write_votes(
        "all.csv", dict.fromkeys(toy.AMBIGUOUS + toy.DISPUTED + toy.CLEAR, "red"), "bo"
    )
    certify = ("certify", "toy", "--config=settings.toml", "--replay-votes", everything)
    urc2(*certify)
    assert same("Latest release, from run 1 At most").count("would be overturned") == 2
    urc2(*certify, "--target=0.01", "--set=review.on_missed_target=hold")
    same("missed its target")


@on_sqlite
def test_a_run_at_work_stopped_cancelled_and_failed(same, workspace, tmp_path):
    def begin(*settings):
        request = run_lock.RunRequest(workspace, dataset, toy.settings(tmp_path, *settings))
        return request.acquire("cli", run_lock.this_process()).id

    dataset = toy.load(workspace, tmp_path)
    begin()
    same("is weighing the evidence")
    with runs.writing(workspace.ledger, 1) as connection:
        votes.cut_off(connection, dataset, 1)
    same("is going on with the votes")
    set_run(workspace, heartbeat_at=datetime.now(UTC) - timedelta(minutes=5))
    same("seems to have stopped")
    run_lock.release(workspace, 1, "failed", "the disk is full")
    same("Run 1 failed", "the disk is full")
    begin("dry_run=true")
    same("is a dry run")
    run_lock.release(workspace, 2, "cancelled", "lea cancelled it")
    same("was cancelled")


@on_sqlite
@pytest.mark.parametrize(
    ("setting", "replayed", "words"),
    [
        ("review.budget=4", False, "Its time ran out"),
        ("review.on_timeout=fail", False, "will fail"),
        ("approval.max_share=0", True, "Nobody approved"),
    ],
)
def test_a_deadline_that_has_passed(same, workspace, tmp_path, setting, replayed, words):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, setting, replay=toy.write_votes("v.csv", BLUE) if replayed else None)
    set_run(workspace, review_deadline=datetime.now(UTC))
    same(words)


def test_files_show_before_their_dataset_exists(same, workspace, tmp_path, urc2, caplog):
    def drop(name, content):
        Path("inbox/toy").mkdir(parents=True, exist_ok=True)
        Path("inbox/toy", name).write_text(content)
        Intake(workspace, Inbox("inbox"), 0).take()

    drop("rows.csv", "id,text,label\n1,fine,a\n1,other,b\n")
    assert [one.levelname for one in caplog.records if "refused" in one.message] == ["WARNING"]
    same("No round yet", "The inbox refused toy/rows.csv: line 2")
    drop("settings.toml", "review.bugdet = 3\n")
    drop("rows.csv", (toy.write(tmp_path) / "rows.csv").read_text())
    same("The inbox refused toy/settings.toml", "review.budget", "The inbox holds toy/rows.csv back")
    drop("settings.toml", "review.budget = 3\n")
    assert "inbox" not in same("No run yet")
    same.admin.upload("more.csv", b"text,label\nnew,red\n")
    with workspace.ledger.write() as connection:
        inbox_files.record(connection, "1", "toy/(poll)", dataset="toy", outcome="refused", note="No table.")
    same("more.csv, uploaded by root, is not taken yet", "The last poll was refused")


def test_a_change_in_each_of_its_states(same, workspace, tmp_path):
    words = {
        "queued": "is about to begin",
        "waiting": "is queued until the active run ends",
        "running": "is under way",
        "failed": "failed: No such run",
    }
    toy.load(workspace, tmp_path)
    with workspace.ledger.write() as connection:
        actions.add(connection, "urc2_undo/1", "toy", "undo", "lea")
    for state in get_args(actions.State):
        with workspace.ledger.write() as connection:
            actions.move(connection, "urc2_undo/1", state, "No such run")
        said = same()
        assert f"An undo that lea asked for {words[state]}" in said if state in words else "undo" not in said


@on_sqlite
def test_a_reviewer_sees_the_run_and_nothing_that_could_hold_a_label(desk, workspace):
    with workspace.ledger.write() as connection:
        inbox_files.record(
            connection, "1", "toy/a.csv", dataset="toy", outcome="refused", note="hard0 is red"
        )
        inbox_files.record(connection, "2", "new/a.csv", dataset="new", outcome="refused", note="Empty.")
    page = desk.person("ann").client.get("/").text
    assert "Run 1 is waiting for votes" in page
    assert not [word for word in ("hard0", "a.csv", "/act/", "New dataset") if word in page]
    assert "new/a.csv" not in desk.person("lea", "lead").client.get("/").text
