"""Every page says what the run is doing, or how it ended."""

from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from tests import toy
from tests.review.people import Desk
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.db import tables
from urc2_tasks.ledger.review import votes
from urc2_tasks.runner import run_lock

BLUE = dict.fromkeys(toy.ASKED, "blue")


@pytest.fixture
def lea(workspace, tmp_path):
    toy.load(workspace, tmp_path)
    return Desk(workspace).person("lea", "lead")


def says(lead, title, detail=""):
    overview = unescape(lead.get("lead").text)
    assert f">{title}</h1>" in overview
    assert detail in overview
    assert title in unescape(lead.client.get("/").text)
    assert lead.progress["status"]["title"] == title
    return overview


def set_run(workspace, **values):
    with workspace.ledger.write() as connection:
        connection.execute(tables.runs.update().values(**values))


def test_from_no_run_through_its_review_and_approval_to_its_undo(lea, workspace, tmp_path, urc2):
    def run():
        toy.run(workspace, tmp_path, "approval.max_share=0")

    assert "Nobody has voted" in says(lea, "No run yet")
    run()
    says(lea, "Run 1 is waiting for votes", "Wave 1")
    lea.clear("blue")
    says(lea, "This wave is done", "urc2 run toy")
    run()
    assert "Close the review" not in says(lea, "Run 1 is waiting for approval", "act/approve?run=1")
    lea.post("close", 409, run=1)
    urc2("approve", "toy", "--yes")
    says(lea, "Run 1 is approved", "urc2 run toy")
    run()
    says(lea, "Run 1 is published", "4 relabelled")
    toy.run(workspace, tmp_path, "dry_run=true")
    urc2("reopen", "toy", "easy0")
    says(lea, "Run 1 is published", "Votes cast now count in the next run")
    urc2("undo", "toy", 1, "--reviewer", "lea")
    says(lea, "Run 1 was partly undone")
    assert "partly undone" in lea.get("reports").text
    urc2("undo", "toy", 1)
    says(lea, "Run 1 was undone")
    assert ">undone<" in lea.get("reports").text


def test_votes_that_were_undone_were_still_cast(lea, workspace, tmp_path, urc2):
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", BLUE))
    urc2("undo", "toy", 1)
    overview = lea.get("lead").text
    assert ("Nobody has voted" in overview, "Published" in overview) == (False, False)
    assert "every one was taken back" in overview


def test_a_run_at_work_and_one_whose_command_has_died(lea, workspace, tmp_path):
    dataset = workspace.dataset("toy")
    run_lock.RunRequest(workspace, dataset, toy.settings(tmp_path)).acquire("cli", run_lock.this_process())
    says(lea, "Run 1 is weighing the evidence")
    with runs.writing(workspace.ledger, 1) as connection:
        votes.cut_off(connection, dataset, 1)
    says(lea, "The review is over", "Run 1 is going on")
    set_run(workspace, heartbeat_at=datetime.now(UTC) - timedelta(minutes=5))
    says(lea, "Run 1 seems to have stopped", "urc2 run toy")


def test_a_dry_run_has_no_review(lea, workspace, tmp_path):
    settings = toy.settings(tmp_path, "dry_run=true")
    run_lock.RunRequest(workspace, workspace.dataset("toy"), settings).acquire("cli", run_lock.this_process())
    lea.post("close", 409, run=1)
    assert "Close the review" not in says(lea, "Run 1 is a dry run")


@pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("setting", "replayed", "title", "detail"),
    [
        ("review.budget=4", False, "The review is over", "Its time ran out. Run 1 goes on"),
        ("review.on_timeout=fail", False, "The review is over", "Run 1 will fail"),
        ("approval.max_share=0", True, "Nobody approved run 1 in time", ""),
    ],
)
def test_a_deadline_that_has_passed(lea, workspace, tmp_path, setting, replayed, title, detail):
    toy.run(workspace, tmp_path, setting, replay=toy.write_votes("v.csv", BLUE) if replayed else None)
    set_run(workspace, review_deadline=datetime.now(UTC))
    says(lea, title, detail)


def test_only_a_lead_reads_why_a_run_failed(lea, workspace, tmp_path):
    toy.run(workspace, tmp_path)
    lea.post("close", run=1)
    says(lea, "The review is over", "lea closed the review")
    run_lock.release(workspace, 1, "failed", "hard0 is labelled red")
    says(lea, "Run 1 failed", "hard0 is labelled red")
    progress = Desk(workspace).person("ann").get("progress").text
    assert ("Run 1 failed" in progress, "hard0" in progress) == (True, False)
