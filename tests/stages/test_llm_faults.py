"""Whole runs and jobs whose LLM is useless, or that are killed while they ask it."""

import subprocess
import sys

import pytest

from tests import topics, toy
from tests.models.llm.test_providers import all_green
from tests.servers import chat
from tests.servers.chat import says, thinking
from tests.servers.programs import free_port
from tests.stages.curate.test_llm_lane import ASKED, PRICES, Lane, serving
from tests.stages.label.test_labelling import LABEL, knowing, sets
from urc2_tasks.core.job import log_progress
from urc2_tasks.runner import run_lock, worker
from urc2_tasks.stages.curate.llm.verdicts import load_verdicts

pytestmark = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
RUN = ("run", "toy", "--config", "settings.toml")
TRIAL_TOKENS = 11


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


def recorded(urc2, server):
    """The tokens in the ledger, and those of the trials."""
    return urc2.sql("SELECT * FROM run_summary")["llm_tokens"].sum() + TRIAL_TOKENS * len(server.trials)


def test_a_mistyped_address_ends_the_command_as_bad_input(workspace, urc2, tmp_path, server):
    toy.load(workspace, tmp_path)
    nowhere = sets(*serving(server), f"llm.base_url=http://127.0.0.1:{free_port()}/v1", "llm.retries=0")
    assert "Check llm.base_url" in urc2(*RUN, *nowhere, code=2).err
    assert urc2.sql("SELECT * FROM run_summary").empty


def test_a_curation_stops_on_useless_answers_and_runs_once_the_server_is_mended(
    workspace, urc2, tmp_path, server, monkeypatch
):
    monkeypatch.setattr(toy, "DISPUTED", [f"split{n}" for n in range(150)])
    toy.load(workspace, tmp_path)
    command = *RUN, *sets(*serving(server), "review.budget=0", "llm.samples=1", "loop.max_iterations=1")
    server.model = lambda _: says("I would rather not say.")
    assert "named no class for 20 of 20 examples" in urc2(*command, code=2).err
    assert len(server.requests) == 20
    server.model = all_green
    urc2(*command)
    assert (urc2.labels().loc[toy.DISPUTED, "label"] == "green").all()
    assert recorded(urc2, server) == server.tokens


@pytest.mark.models
def test_a_labelling_stops_on_useless_answers_and_runs_once_the_server_is_mended(workspace, urc2, server):
    topics.load(workspace)
    command = *LABEL, *sets(*serving(server))
    server.model = lambda _: says("I would rather not say.")
    assert "named no class" in urc2(*command, code=2).err
    assert len(server.requests) < 100
    server.model = knowing(topics.ROWS)
    assert "named no" not in urc2(*command).out
    assert set(urc2.sql("SELECT * FROM llm_calls")["outcome"]) == {"answered"}


@pytest.mark.models
def test_a_question_that_both_jobs_of_a_labelling_ask_is_billed_once(workspace, urc2, server):
    rows = topics.ROWS.assign(text=[f"ticket {n * 7919 % 1000}" for n in topics.ROWS.index])
    server.model = knowing(rows)
    topics.load(workspace, topics.ROWS["frame"] < 2, rows)
    urc2(*LABEL, *sets(*serving(server), "label.group_size=1"))
    assert "llm" in set(urc2.labels()["lane"])
    assert recorded(urc2, server) == server.tokens


def test_a_few_useless_answers_are_asked_again_only_if_there_were_no_others(workspace, tmp_path, server):
    toy.load(workspace, tmp_path)
    usual, server.model = server.model, lambda _: says("Purple.")
    assert set(Lane(workspace, tmp_path, server).finish()["outcome"]) == {"no_consensus"}
    server.model = lambda request: says("Purple.") if ASKED[0] in chat.question(request) else usual(request)
    for _ in range(2):
        assert Lane(workspace, tmp_path, server).finish()["label"].tolist() == [-1, 1, 1, 1, 1, 1]
        assert len(server.paid) == 2 * 3 * len(ASKED)


@pytest.mark.parametrize("cap", [[], ["llm.max_total_tokens=20000"]])
def test_a_job_that_is_killed_ends_as_an_undisturbed_one(workspace, tmp_path, server, cap):
    toy.load(workspace, tmp_path)
    usual, refusal, killed = thinking(500, server.model), says("", finish="content_filter"), []
    server.trial = thinking(100, server.trial)

    def model(request):
        if killed and len(server.requests) in kills:
            killed[-1].kill()
        return refusal if "split1" in chat.question(request) else usual(request)

    def begin(revision):
        lane = Lane(
            workspace, tmp_path, server, *PRICES, *cap, "llm.concurrency=2", f"llm.revision={revision}"
        )
        (job,) = lane.jobs([*ASKED, *toy.CLEAR[5:]])
        return lane, job

    server.model = model
    calm, job = begin("calm")
    worker.execute(job, calm.run.store, log_progress)
    run_lock.release(workspace, calm.run.id, "cancelled", "")
    needed = len(server.requests)
    kills, (lane, job) = {needed + 5, needed + needed // 2}, begin("killed")
    name = worker.save_job(lane.run.store, lane.run.key("jobs"), job)
    for code in (-9, -9, 0):
        killed.append(subprocess.Popen([sys.executable, "-m", "urc2_tasks.runner.worker", name]))
        assert killed[-1].wait() == code
    columns = ["outcome", "prompt_tokens", "completion_tokens", "cost"]
    expected, got = (load_verdicts(one.run, one.rows)[columns] for one in (calm, lane))
    assert got.equals(expected)
    assert ("over_spending_cap" in set(got["outcome"])) == bool(cap)
    assert len(server.requests) <= 2 * needed + 2 * len(kills)
