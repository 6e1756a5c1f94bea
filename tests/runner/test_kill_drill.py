"""Commands are killed at seeded random moments. Given again, each must end as an undisturbed one does.

`make drill` strikes 208 times in all, and `make test` once for each command and database.
"""

import json
import os
import random
import shutil
import signal

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests import crowd, processes, topics
from tests.erased import holders, plant
from tests.servers import chat
from urc2_tasks.core.workspace import Workspace

QUERIES = [
    "SELECT * FROM current_labels ORDER BY id",
    "SELECT id, voter, answer, source, run_id, counts, part_of_run FROM vote_history ORDER BY vote_id",
    "SELECT run_id, chain_id, state, votes, llm_tokens, llm_cost, undone FROM run_summary ORDER BY 1",
    "SELECT event, run_id, examples_added, votes_undone FROM dataset_events ORDER BY event_id",
    "SELECT id, wave FROM review_queue ORDER BY id",
    "SELECT id, finished FROM erased_examples",
]


def with_llm(server):
    llm = {"backend": "openai", "base_url": server.url, "model": chat.MODEL, "demonstrations": 0}
    prices = {"prompt_price": 1, "completion_price": 2, "max_examples": 12}
    return [f"--set=llm.{key}={value}" for key, value in (llm | prices).items()]


def published(urc2):
    crowd.write(train=150, dev=30)
    plant("crowd.csv", "x7")
    urc2("ingest", "crowd", "crowd.csv")
    urc2(*crowd.REPLAY)


def ingest(urc2, server):
    rows = crowd.write(train=3000).drop(columns="truth")
    rows[:1500].to_csv("first.csv")
    rows[1500:].to_csv("second.csv")
    return "ingest", "crowd", "first.csv", "second.csv"


def run(urc2, server):
    """A chain of two passes, with a teacher that trains, an LLM and a report."""
    rows = topics.ROWS.assign(label=topics.ROWS["label"].mask(topics.ROWS.index % 5 == 0, "food"))
    topics.load(Workspace.open(), seeds=rows["label"].notna(), rows=rows)
    server.model = lambda request: chat.says("food", {"food": 0.5, "animal": 0.3, "vehicle": 0.2})
    flags = ["loop.max_iterations=2", "loop.nll_tolerance=0", "review.budget=24", "approval.max_share=1"]
    flags = [f"--set={one}" for one in [*flags, "dev_share=0.3", "report.enabled=true"]]
    return "run", "toy", "--config", "topics.toml", "--replay-votes", "truth.csv", *flags, *with_llm(server)


def label(urc2, server):
    topics.load(Workspace.open())
    server.model = lambda request: chat.says("\n".join(f"{n}. food" for n in range(1, 11)))
    flags = "--set=label.budget=12", "--set=label.sure=1", *with_llm(server)
    return "label", "toy", "--config", "topics.toml", "--replay-votes", "truth.csv", *flags


def review_import(urc2, server):
    crowd.load(urc2)
    urc2(*crowd.RUN, code=3)
    return "review", "import", "crowd", "crowd-votes.csv"


def undo(urc2, server):
    published(urc2)
    urc2(*crowd.REPLAY)
    return "undo", "crowd", 2


def erase(urc2, server):
    published(urc2)
    urc2("report", "crowd")
    urc2(*crowd.RUN, "--set=review.min_gain=0", code=3)
    return "erase", "crowd", "x7", "--yes"


def backup(urc2, server):
    published(urc2)
    urc2(*crowd.RUN, "--set=review.min_gain=0", code=3)
    return "backup", "home/safe"


def restore(urc2, server):
    published(urc2)
    urc2(*crowd.RUN, "--set=review.min_gain=0", code=3)
    urc2("backup", "safe")
    return "restore", "safe"


class Homes:
    """Fresh copies of the home, and of its database."""

    def __init__(self, request, home, monkeypatch):
        self.home, self.monkeypatch = home, monkeypatch
        self.server = request.getfixturevalue("postgres") if "URC2_DATABASE_URL" in os.environ else None
        self.template = os.environ.get("URC2_DATABASE_URL", "").rpartition("/")[2]
        shutil.copytree(home, "prepared", symlinks=True)

    def start(self, *, empty):
        shutil.rmtree(self.home)
        if not empty:
            shutil.copytree("prepared", self.home, symlinks=True)
        if self.server:
            self.monkeypatch.setenv(
                "URC2_DATABASE_URL", self.server.new_database(not empty and self.template)
            )


def outcome(urc2, homes, arguments):
    if arguments[0] == "backup":
        shutil.rmtree("taken", ignore_errors=True)
        shutil.move("home/safe", "taken")
        homes.start(empty=True)
        urc2("restore", "taken")
    workspace, found = Workspace.open(), [urc2.sql(query) for query in QUERIES]
    for key in workspace.store.keys():  # noqa: SIM118
        workspace.store.verify(key)
    for pointer in homes.home.glob("artifacts/*/releases/latest.json"):
        latest = json.loads(pointer.read_text())
        for file in latest["files"].values():
            assert workspace.store.checksum(file["url"].partition("/artifacts/")[2]) == file["sha256"]
            found.append(pd.read_parquet(file["url"])[["id", "label", "weight"]].assign(run=latest["run_id"]))
    reports = [path.stat().st_size > 1000 for path in homes.home.glob("artifacts/*/reports/*.html")]
    if arguments[0] == "erase":
        assert holders(workspace, homes.home) == []
    return [*found, pd.DataFrame({"whole": reports})]


@pytest.mark.models
@pytest.mark.parametrize("kills", [1, pytest.param(13, marks=pytest.mark.drill)])
@pytest.mark.parametrize("prepare", [ingest, run, label, review_import, undo, erase, backup, restore])
def test_a_killed_command_given_again_ends_as_an_undisturbed_one(
    workspace, urc2, home, request, monkeypatch, prepare, kills
):
    with chat.running() as server:
        arguments, empty = prepare(urc2, server), prepare in (ingest, restore)
        home.mkdir(exist_ok=True)
        homes, moments = Homes(request, home, monkeypatch), random.Random(request.node.name)
        homes.start(empty=empty)
        code, seconds = processes.command(*arguments)
        assert code == 0, processes.output()
        expected, paid = outcome(urc2, homes, arguments), len(server.paid)
        assert prepare is not run or len(expected[2]) == 2, "The chain has two passes."
        assert prepare not in (run, label) or paid

        while kills:
            homes.start(empty=empty)
            server.paid.clear()
            code, took = processes.command(*arguments, seconds=(moment := moments.uniform(0, seconds)))
            if code != -signal.SIGKILL:
                seconds = min(seconds, took)
                continue
            kills, story = kills - 1, f"Killed after {moment:.2f} s:\n{processes.output()}\nThen:\n"
            assert processes.command(*arguments)[0] == 0, story + processes.output()
            story += processes.output()
            for found, wanted in zip(outcome(urc2, homes, arguments), expected, strict=True):
                assert_frame_equal(found, wanted, obj=story)
            assert len(server.paid) <= paid + 4, "Only the requests in flight are paid for twice."
