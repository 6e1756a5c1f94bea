"""A multi-label and a preference run with an LLM, and what a lead then sees."""

import json
from itertools import product

import pandas as pd
import pytest

from tests.review.people import Desk
from tests.review.test_explorer import listed
from tests.servers import chat
from tests.servers.chat import says
from tests.stages.curate.test_llm_trial import PROBE_TOKENS, table
from urc2_tasks.stages.curate.llm.forecast import expected_usage
from urc2_tasks.stages.curate.llm.run_llm import llms_of

pytestmark = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
WORDS = {"anger": "furious", "fear": "afraid", "joy": "delighted"}
SETTINGS = "teachers=[{ngrams = true}]", "report.enabled=false", "loop.max_iterations=1", "review.budget=0"


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


def run(urc2, server, rows, *flags):
    rows.assign(split=["train"] * (len(rows) - 30) + ["dev"] * 30).to_csv("rows.csv", index_label="id")
    urc2("ingest", "toy", "rows.csv", *flags)
    settings = [*SETTINGS, "routing.llm_trial=10", f"llm={table(server, max_examples=20)}"]
    urc2("configure", "toy", "--config=cpu", *(f"--set={one}" for one in settings))
    urc2("run", "toy")
    calls = urc2.sql("SELECT * FROM llm_history")
    assert calls["tokens"].sum() + PROBE_TOKENS == server.tokens
    return calls


def test_sets_from_the_llm_and_the_audit_reach_the_lead(workspace, urc2, server):
    def model(request):
        named = [name for name, word in WORDS.items() if word in chat.question(request)]
        return says(json.dumps({"labels": named}))

    sets = [[name for name, has in zip(WORDS, its, strict=True) if has] for its in product((0, 1), repeat=3)]
    truths = [sets[n % 7] for n in range(130)]
    texts = [
        f"Day {n}: I was {' and '.join(map(WORDS.get, its)) or 'at home'}" for n, its in enumerate(truths)
    ]
    rows = pd.DataFrame({"text": texts, "label": ["|".join(its) or "none" for its in truths]})
    rows.loc[[3, 12], "label"] = "fear", "anger"
    rows.loc[1, "label"] = "anger|joy"
    server.model = model
    calls = run(urc2, server, rows, "--multi-label=|", "--no-labels=none").set_index("id")
    assert len(calls) >= 20
    assert set(calls.index[calls["outcome"] != "for_label"]) == {"1", "3", "12"} & set(calls.index)
    lead = Desk(workspace).person("lea", "lead")
    assert "<dt>LLM</dt><dd>fear|joy" in lead.get("explain?id=3").text
    assert "doubted=joy&amp;lacks=joy" in lead.get("issues").text
    assert set(listed(lead, doubted="joy", lacks="joy", score=0.5)) == {"3", "12"}
    assert listed(lead, doubted="anger", has="anger", score=0.5) == ["1"]
    change = {"action": "accept", "wanted": {"issue": "label"}}
    lead.post("changes", **change, seen=lead.post("changes/preview", **change)["seen"])
    now = urc2.sql("SELECT id, label FROM current_labels").astype({"id": int}).sort_values("id")
    assert now["label"].tolist() == ["|".join(its) or "none" for its in truths]


def test_a_preference_run_pays_for_both_orders_as_forecast(workspace, urc2, server):
    def model(request):
        word, other = "ab" if '"poor"' in chat.question(request) else "ba"
        return says(f'{{"label":"{word}"}}', {'{"label":"': 1}, {word: 0.9, other: 0.1}, {'"}': 1})

    pairs = [(f"Question {n}", *("sound", "poor")[:: 1 - n % 2 * 2], "ab"[n % 2]) for n in range(90)]
    rows = pd.DataFrame(pairs, columns=["prompt", "a", "b", "label"])
    server.model = model
    calls = run(urc2, server, rows, "--column=texts=prompt,a,b", "--preference", "--labels=a,b")
    assert set(calls["outcome"]) == {"for_label"}
    assert len(server.requests) == 2 * len(calls) >= 40
    (llm,) = llms_of(workspace.run(1))
    (usage,) = expected_usage(llm, pd.DataFrame([pairs[0][:3]], columns=llm.run.dataset.task.text_columns))
    assert usage.total == pytest.approx(calls["tokens"].mean(), rel=0.25)
