"""Whole runs that try each LLM on a sample, and then ask it where an answer is worth its price."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import crowd
from tests.review.people import Desk
from tests.runner.test_repair import truncate
from tests.servers import chat
from tests.servers.chat import question, says
from tests.toy import CLASSES
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.ledger.db import tables
from urc2_tasks.ledger.review import team
from urc2_tasks.stages.curate.evidence import RunEvidence
from urc2_tasks.stages.curate.policies.belief import Belief

TRIAL, PROBE_TOKENS = 10, 11
TRIALS = "SELECT subject, item, examples, x FROM run_analyses WHERE analysis = 'llm_trial' ORDER BY position"


def about(request):
    return re.search(r"x\d+", question(request))[0]


def knowing(rows):
    def model(request):
        label = rows.loc[about(request), "truth"]
        reason = f',"reason":"It is <b>{about(request)}</b>"' * (
            "REASON" in request["messages"][-1]["content"]
        )
        step = {label: 0.9} | {other: 0.05 for other in CLASSES if other != label}
        return says(f'{{"label":"{label}"{reason}}}', {'{"label":"': 1}, step, {f'"{reason}}}': 1})

    return model


def table(server, **more):
    usual = {"backend": "openai", "base_url": server.url, "model": chat.MODEL, "rotations": 1}
    values = usual | {"answer_format": "json", "demonstrations": 0} | more
    return "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + "}"


def configure(urc2, server, dev=30, **llm):
    rows = crowd.load(urc2, train=80, dev=dev, wrong=0.2)
    server.model = knowing(rows)
    more = f"approval.max_share = 1\nrouting.llm_trial = {TRIAL}\nllm = {table(server, **llm)}\n"
    Path("crowd.toml").write_text(Path("crowd.toml").read_text() + more)
    return rows


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


@pytest.fixture
def gains(monkeypatch):
    """They rise with the number in an example's id, alike in the round and in dev. `useless` is dropped."""

    def by_id(self, name):
        evidence = self._after_trials[0]
        assert evidence.verdicts["trial"].all()
        assert evidence.arrays.trusted.sources[name].any()
        found = tuple(
            (rows["id"].str[1:].astype(int) % 10 / 10).to_numpy() for rows in (evidence.rows, evidence.dev)
        )
        return None if name == "useless" else found

    monkeypatch.setattr(Belief, "gains_of", by_id)


def lane(urc2):
    query = "SELECT key FROM routings JOIN examples ON examples.id = example_id WHERE lane = 'llm'"
    return set(urc2.sql(query)["key"])


def test_several_llms_each_have_their_own_key_cap_and_rows(workspace, urc2, server, gains, monkeypatch):
    monkeypatch.setenv("URC2_LLM_API_KEY", "the-first-key")
    rows = configure(urc2, server, max_examples=30)
    with chat.running() as capped, chat.running() as useless:
        capped.model = useless.model = server.model
        others = {"capped": table(capped, max_total_tokens=6000), "useless": table(useless)}
        entries = ", ".join(f'{{name = "{name}", llm = {llm}}}' for name, llm in others.items())
        said = urc2(*crowd.REPLAY, "--set", f"sources=[{entries}]").err
    assert server.authorizations == {"Bearer the-first-key"}
    assert capped.authorizations == useless.authorizations == {"Bearer none"}
    calls = urc2.sql("SELECT * FROM llm_history")
    asked = calls[calls["outcome"] != "over_spending_cap"]
    for name, its in [("llm", server), ("capped", capped), ("useless", useless)]:
        assert sorted(map(about, its.requests)) == sorted(asked.loc[asked["source"] == name, "id"])
        assert calls.loc[calls["source"] == name, "tokens"].sum() + PROBE_TOKENS == its.tokens
    assert 3000 < capped.tokens <= 6000
    assert len(asked) < len(calls)
    assert lane(urc2) == set(asked["id"]) & set(rows.index[rows["split"] == "train"])
    assert len(urc2.sql("SELECT * FROM lane_decisions")) == len(rows)

    first = asked[asked["source"] == "llm"].join(rows["split"], on="id")
    assert set(map(about, useless.requests)) == set(first.loc[first["trial"].astype(bool), "id"])
    assert (first["split"] == "train").sum() == 30
    later = [about(request) for request in server.requests[2 * TRIAL :]]
    assert min(int(key[-1]) for key in later) == 7
    assert {key for key in rows.index if key[-1] in "89"} <= set(first["id"])

    trials = urc2.sql(TRIALS).to_numpy().tolist()
    assert trials[::2] == [["llm", "kept", 2 * TRIAL, len(later)], ["useless", "dropped", 2 * TRIAL, 0]]
    dropped = "The LLM useless was dropped: its trial on 20 examples"
    assert dropped in said
    if workspace.ledger.is_sqlite:
        urc2("report", "crowd", 1, "--out", "report.html")
        assert dropped in Path("report.html").read_text()


def test_an_example_is_asked_about_if_its_gain_is_worth_its_price(urc2, server, gains):
    configure(urc2, server, prompt_price=1000, completion_price=0, fix_value=0.2, concurrency=1)
    urc2(*crowd.REPLAY)
    later = [int(about(request)[1:]) for request in server.requests[2 * TRIAL :]]
    cost = urc2.sql("SELECT AVG(cost) AS cost FROM llm_history")["cost"].item()
    assert min(number % 10 for number in later) / 10 == pytest.approx(cost / 0.2, abs=0.15)
    order = [(number < 80, -(number % 10)) for number in later]
    assert order == sorted(order)
    assert len({is_train for is_train, _ in order}) == 2


def test_an_llm_that_answers_at_random_is_dropped_after_its_trial(urc2, server):
    rows = configure(urc2, server)
    server.model = knowing(rows.assign(truth=np.random.default_rng(0).choice(CLASSES, len(rows))))
    urc2(*crowd.REPLAY, "--set", "routing.llm_trial=30")
    assert urc2.sql(TRIALS).to_numpy().tolist() == [["llm", "dropped", 60, 0]]
    assert len(server.requests) == 60


def test_a_chains_later_runs_use_its_answers_and_pay_for_no_more(urc2, server, monkeypatch):
    configure(urc2, server)
    monkeypatch.setattr(Belief, "improves", lambda *_, **__: True)
    urc2(*crowd.REPLAY, "--set", "loop.max_iterations=2", "--set", "review.budget=10")
    assert urc2.sql(TRIALS)["item"].tolist() == ["kept", "answered_earlier"]
    assert len(server.requests) == len(set(map(about, server.requests)))
    assert urc2.sql("SELECT value FROM source_reliability WHERE measure = 'llm'")["value"].gt(0.5).sum() == 2


def test_nothing_is_spent_on_answers_that_cannot_count(urc2, server, home):
    configure(urc2, server, dev=0)
    assert "its answers could not count" in urc2(*crowd.RUN, "--set", "review.budget=0").err
    assert urc2.sql(TRIALS).to_numpy().tolist() == [["llm", "cannot_count", 0, 0]]
    assert not server.requests
    assert not (home / "artifacts/crowd/llm").exists()
    urc2(*crowd.REPLAY)
    assert len(server.requests) > TRIAL


def test_a_retry_and_a_repair_pay_nothing_twice(urc2, server, home):
    configure(urc2, server, retries=0)
    usual = server.model
    server.model = lambda request: chat.Failure(500) if len(server.paid) >= 2 * TRIAL + 3 else usual(request)
    urc2(*crowd.RUN, code=1)
    server.model = usual
    urc2(*crowd.RUN, code=3)
    asked = lane(urc2)
    urc2(
        "review", "import", "crowd", crowd.answers(".", urc2.sql("SELECT id FROM review_queue")["id"], "ann")
    )
    for name in ("trial", "verdicts", "trial-plan", "verdicts-plan"):
        assert truncate(home / "artifacts/crowd/runs", f"2-*/{name}/manifest.json")
    assert "Making it again" in urc2(*crowd.REPLAY).err
    assert len(server.paid) == len(set(server.paid)) == len(urc2.sql("SELECT * FROM llm_history"))
    tokens = urc2.sql("SELECT SUM(llm_tokens) AS tokens FROM run_summary")["tokens"].item()
    assert tokens + PROBE_TOKENS * len(server.trials) == server.tokens
    assert set(RunEvidence(Workspace.open().run(2)).routed.query("lane == 'llm'")["id"]) == asked != set()


def test_guidelines_and_reasons_are_text_that_an_erasure_reaches(workspace, urc2, server, home):
    secret = "Zebulon Quaggerty owes rent"
    rows = configure(urc2, server, rotations=3, max_examples=8)
    Path("more.csv").write_text(f"id,text,label\nx999,x999 {secret},red\n")
    urc2("ingest", "crowd", "more.csv")
    usual = server.model

    def quoting(request):
        choice = usual(request)
        choice["message"]["content"] = choice["message"]["content"].replace("It is", "Like Quaggerty,")
        return choice

    server.model, dataset = quoting, workspace.dataset("crowd")
    with workspace.ledger.write() as connection:
        written = team.DeskSettings(guidelines=f'Mind "shades".\nFor instance: x999 {secret}')
        team.keep_settings(connection, dataset, written, "lead")
    urc2(*crowd.REPLAY)
    assert all(
        'Guidelines: "Mind \\"shades\\".\\nFor' in one["messages"][0]["content"] for one in server.requests
    )
    calls = urc2.sql("SELECT * FROM llm_history")
    assert (
        sum("REASON" in str(request) for request in server.requests) == len(calls) == len(server.requests) / 3
    )
    assert (calls["reason"] == "Like Quaggerty, <b>" + calls["id"] + "</b>").all()
    assert (calls["label"] == rows.loc[calls["id"], "truth"].to_numpy()).all()
    assert np.allclose([max(json.loads(one)) for one in calls["probabilities"]], 0.9, atol=1e-3)
    assert "Its reason: “Like Quaggerty," in " ".join(urc2("explain", "crowd", calls["id"][0]).out.split())
    desk, page = Desk(workspace, "crowd"), f"examples/{urc2.sql('SELECT * FROM llm_calls')['example_id'][0]}"
    shown, reviewer = desk.person("lea", "lead").get(page).text, desk.person("rev")
    assert (shown.count("Like Quaggerty, &lt;b&gt;x"), shown.count("<b>x")) == (2, 0)
    assert reviewer.client.get(f"{reviewer.at}/{page}").status_code == 403

    urc2("erase", "crowd", "x999", "--yes")
    assert urc2.sql("SELECT * FROM llm_history")["reason"].str.startswith("Like [erased],").all()
    for name in workspace.store.sizes("crowd"):
        path = home / "artifacts" / name
        kept = pd.read_parquet(path).to_json().encode() if name.endswith(".parquet") else path.read_bytes()
        assert b"Quaggerty" not in kept, name
    with workspace.ledger.write() as connection:
        later = {"guidelines": "Later.", "blind": True, "lease_minutes": 1, "actor": "lead"}
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        connection.execute(
            tables.desk_settings.insert().values(dataset_id=dataset.id, created_at=tomorrow, **later)
        )
        assert team.guidelines_at(connection, dataset, 1).endswith("For instance: [erased]")


def test_later_runs_show_the_examples_that_people_have_decided(urc2, server):
    configure(urc2, server, max_examples=4)
    urc2(*crowd.REPLAY)
    decided, before = urc2.labels("crowd").query("decided_by == 'replay'")["label"], len(server.requests)
    urc2(*crowd.REPLAY, "--set", "llm.reasons=false")
    assert server.requests[before:]
    for request in server.requests[before:]:
        turns = [message["content"] for message in request["messages"]]
        shown = {
            re.search(r"x\d+", text)[0]: json.loads(reply)["label"]
            for text, reply in zip(turns[:-1:2], turns[1::2], strict=True)
        }
        assert shown == decided[list(shown)].to_dict()
        assert len(shown) == 3
        assert "REASON" not in turns[-1]
