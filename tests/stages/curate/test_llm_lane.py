"""Runs whose LLM is behind a server: what is found beforehand, what is paid, and what is recorded."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from tests import toy
from tests.servers import chat
from tests.servers.chat import Failure, question, says
from tests.tiny_llms import tiny_llm
from urc2_tasks.artifacts import save_table
from urc2_tasks.core.job import log_progress
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.results import curations
from urc2_tasks.models import checkpoint
from urc2_tasks.models.llm.types import Usage
from urc2_tasks.runner import run_lock, worker
from urc2_tasks.stages.curate.llm.forecast import forecast
from urc2_tasks.stages.curate.llm.job import AdjudicateJob, adjudication_jobs
from urc2_tasks.stages.curate.llm.run_llm import QUESTIONS, TRIAL, Plan, llms_of
from urc2_tasks.stages.curate.llm.verdicts import load_verdicts
from urc2_tasks.stages.curate.start import snapshot
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.teachers.resolve import ResolvedModels, pin_sources

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
PRICES = ["llm.prompt_price=1", "llm.completion_price=5"]
ASKED = ["split1", "dev3", "hard0", "easy4", "split0", "hard5"]


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


def serving(server):
    return [
        "llm.backend=openai",
        f"llm.base_url={server.url}",
        f"llm.model={chat.MODEL}",
        "llm.demonstrations=0",
    ]


def jobs_for(run, rows, example_ids):
    """With no trial."""
    [llm] = llms_of(run)
    llm.freeze_plan(TRIAL, Plan)
    llm.freeze_plan(QUESTIONS, lambda: Plan(example_ids=list(example_ids)))
    return adjudication_jobs(llm, QUESTIONS, rows)


class Lane:
    """A run that does the LLM's lane alone."""

    def __init__(self, workspace, folder, server, *overrides, follows=None):
        settings = toy.settings(folder, *serving(server), *PRICES, "routing.policy=belief", *overrides)
        application = run_lock.RunRequest(workspace, workspace.dataset("toy"), settings)
        application.follows = follows and follows.run.record
        self.workspace, self.run = workspace, application.acquire("cli", run_lock.this_process())
        snapshot(self.run)
        self.rows = load_snapshot(self.run).assign(lane="none", support=0.5)

    def queries(self, ids):
        return self.rows.set_index("id").loc[ids, ["example_id", "text_a", "text_b", "twin"]]

    def jobs(self, ids):
        return jobs_for(self.run, self.rows, self.queries(ids)["example_id"])

    def ask(self, ids=ASKED):
        for job in self.jobs(ids):
            worker.execute(job, self.run.store, log_progress)
        return load_verdicts(self.run, self.rows)

    def finish(self, ids=ASKED):
        verdicts = self.ask(ids)
        with self.run.writing() as connection:
            curations.add_llm_calls(connection, self.run.dataset, self.run.id, verdicts)
            runs.end(connection, self.run.id, "published")
        return verdicts


@pytest.fixture
def lane(workspace, tmp_path, server):
    toy.load(workspace, tmp_path)
    return partial(Lane, workspace, tmp_path, server)


def test_nothing_is_paid_for_twice_and_each_answer_is_billed_to_one_run(lane, server, urc2):
    usual, server.model = (
        server.model,
        lambda request: Failure(500) if len(server.paid) >= 4 else usual(request),
    )
    failed = lane("llm.retries=0", "llm.concurrency=2")
    with pytest.raises(Urc2Error, match="keeps failing"):
        failed.ask()
    run_lock.release(failed.workspace, failed.run.id, "failed", "the server was down")

    server.model = usual
    second = lane("llm.chunk_size=1")
    verdicts = second.finish()
    assert len(server.paid) == len(set(server.paid)) == 3 * len(ASKED)
    assert verdicts["example_id"].tolist() == second.queries(ASKED)["example_id"].tolist()
    assert verdicts["outcome"].tolist() == ["relabelled"] * 3 + ["confirmed"] + ["relabelled"] * 2
    assert verdicts["probabilities"][0] == pytest.approx([0.06, 0.9, 0.04], abs=1e-3)
    assert not any("dev" in str(request["messages"][:-1]) for request in server.requests)

    again = lane().finish(["hard1", *ASKED[::-1]])
    assert len(server.paid) == 3 * len(ASKED) + 3
    assert again["cost"][0] > 0
    assert not again[["cost", "prompt_tokens", "completion_tokens"]][1:].any(axis=None)
    calls = urc2.sql("SELECT * FROM llm_calls")
    trials = len(server.trials) * second.run.frozen("sources", ResolvedModels).service.trial.total
    assert calls["prompt_tokens"].sum() + calls["completion_tokens"].sum() == server.tokens - trials
    assert calls["cost"].sum() == pytest.approx(
        (calls["prompt_tokens"] + 5 * calls["completion_tokens"]).sum() / 1e6
    )
    assert json.loads(calls["probabilities"][0]) == verdicts["probabilities"][0]


@on_sqlite
def test_a_chain_shares_one_cap_and_a_new_chain_has_its_own(lane, server):
    cap = "llm.max_total_tokens=3200"
    first = lane(cap)
    assert first.finish(ASKED[:2])["failure"].isna().all()
    later = lane(cap, follows=first).finish([*toy.CLEAR, ASKED[0]])
    assert server.tokens <= 3200
    assert later["outcome"].iloc[-2:].tolist() == ["over_spending_cap", "relabelled"]
    assert later["probabilities"].iloc[-2] is None
    afresh = lane(cap).finish([*toy.CLEAR, ASKED[0]])
    assert afresh["failure"].count() < later["failure"].count()


@on_sqlite
def test_no_queries_give_the_same_columns_and_earlier_versions_are_read(lane):
    full, empty = lane().finish(), lane().finish([])
    assert (list(empty.columns), len(empty)) == (list(full.columns), 0)

    old = lane()
    (job,) = old.jobs(ASKED[:1])
    saved = job.model_dump(mode="json", exclude={"service", "spent", "payer", "unbilled"})
    assert AdjudicateJob.model_validate(saved).needs_models
    assert not ResolvedModels.model_validate({"members": [], "llm": None, "retriever": None}).needs_torch
    table = (
        full[:1]
        .drop(columns=["previous_label", "probabilities", "coverage", "cost", "explanation"])
        .assign(counts=[[0, 3, 0]])
    )
    old.run.store.make(job.output, partial(save_table, table=table))
    assert load_verdicts(old.run, old.rows)["probabilities"][0] == pytest.approx([1 / 12, 10 / 12, 1 / 12])


@on_sqlite
def test_the_job_needs_no_torch_and_a_repair_does_not_try_the_server_again(lane, server, home):
    it = lane()
    store, (job,) = it.run.store, it.jobs(ASKED)
    sources = pin_sources(store, it.run.dataset, it.run.settings, frozen=it.run.key("sources"))
    assert (sources, len(server.trials)) == (it.run.frozen("sources", ResolvedModels), 1)
    assert (sources.needs_torch, job.needs_models) == (False, False)
    code = "import sys; from urc2_tasks.runner import worker; "
    code += "sys.exit(worker.main(sys.argv[1]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, worker.save_job(store, it.run.key("jobs"), job)]
    subprocess.run(command, check=True)
    assert load_verdicts(it.run, it.rows)["label"].tolist() == [1] * len(ASKED)


@on_sqlite
def test_a_whole_run_needs_its_key_before_it_starts_and_stores_it_nowhere(
    workspace, urc2, tmp_path, server, monkeypatch
):
    toy.load(workspace, tmp_path)
    server.key, server.model = (
        "a-secret-key",
        lambda request: says("green" if "split0" in question(request) else None),
    )
    overrides = [*serving(server), "routing.policy=paper", "review.budget=0"]
    with pytest.raises(InputError, match="needs a key"):
        toy.run(workspace, tmp_path, *overrides)
    assert urc2.sql("SELECT * FROM run_summary").empty

    monkeypatch.setenv("URC2_LLM_API_KEY", server.key)
    toy.run(workspace, tmp_path, *overrides)
    decided = urc2.labels().loc[toy.DISPUTED, ["label", "outcome"]]
    assert decided.to_numpy().tolist() == [["green", "relabelled"], ["red", "no_consensus"]]
    assert not any(server.key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@on_sqlite
def test_a_gated_model_is_found_before_the_run_starts(workspace, urc2, tmp_path, server, monkeypatch):
    toy.load(workspace, tmp_path)
    hub = partial(checkpoint.hf_hub_download, endpoint=server.url, cache_dir=tmp_path / "hub", token=False)
    monkeypatch.setattr(checkpoint, "hf_hub_download", hub)
    with pytest.raises(InputError, match=r"GatedRepoError.*HF_TOKEN"):
        toy.run(
            workspace, tmp_path, "llm.backend=transformers", "llm.model=someone/gated", "llm.demonstrations=0"
        )
    assert urc2.sql("SELECT * FROM run_summary").empty


@on_sqlite
def test_the_doctor_tries_the_server(workspace, urc2, tmp_path, server):
    toy.load(workspace, tmp_path)
    overrides = [f"--set={one}" for one in [*serving(server), "llm.method=probabilities"]]
    doctor = partial(urc2, "doctor", "toy", "--config", tmp_path / "settings.toml", *overrides)
    assert "answered a trial with 'green'" in doctor().out
    server.trial = lambda _: says("Cat")
    assert "gives no logprobs" in doctor().out
    assert "has no model" in doctor("--set=llm.model=other", code=1).out


@on_sqlite
@pytest.mark.parametrize("method", ["probabilities", "samples"])
def test_the_forecast_is_near_what_is_used_and_within_the_cap(lane, tmp_path, server, method):
    it = lane(f"llm.method={method}")
    [llm], queries = llms_of(it.run), it.queries(ASKED)
    expected, used = forecast(llm, queries, Usage()), it.finish()
    assert expected.prompt_tokens == pytest.approx(used["prompt_tokens"].sum(), rel=0.25)
    assert expected.cost(llm.settings) == pytest.approx(used["cost"].sum(), rel=0.25)

    def other(**changes):
        changed = replace(llm, settings=llm.settings.model_copy(update=changes))
        return forecast(changed, pd.concat([queries] * 9), Usage())

    assert 0.0005 < other(max_cost=0.001).cost(llm.settings) <= 0.001
    reasoned, bare = (other(answer_format="json", reasons=reasons) for reasons in (True, False))
    assert reasoned.completion_tokens - bare.completion_tokens == 30 * 9 * len(ASKED)
    assert reasoned.prompt_tokens > bare.prompt_tokens


@on_sqlite
@pytest.mark.models
def test_the_doctor_doubts_a_local_model_that_hardly_uses_the_answers(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    llm = ["backend=transformers", f"model={tiny_llm(tmp_path / 't5', 't5')}", "demonstrations=0"]
    overrides = [f"--set=llm.{one}" for one in [*llm, "method=probabilities"]]
    printed = urc2("doctor", "toy", "--config", tmp_path / "settings.toml", *overrides).out
    assert "gave all the answers together only" in printed
