import pytest

from tests.models.llm.test_openai_backend import COLOURS, settings
from tests.servers import chat
from tests.servers.chat import says
from urc2_tasks.config import Anchor
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.models.llm.openai_backend import probe
from urc2_tasks.models.llm.types import AnswerCache
from urc2_tasks.task import Task

SHOTS = [Anchor(texts=[f"shot {n}"], label="red") for n in range(3)]


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


def judge(server, llm, **more):
    task = Task(fields=("text",), classes=COLOURS)
    adjudicator = Adjudicator(
        Checkpoint(source="it"), task, llm, device="cpu", seed=0, service=probe(llm), **more
    )
    return adjudicator.judge([["text"]], [SHOTS])[0]


@pytest.mark.parametrize(("words", "guided", "shots"), [(1, True, 3), (60, True, 0), (5000, False, 3)])
def test_guidelines_are_shed_after_the_shots_which_then_come_back(server, words, guided, shots):
    assert judge(server, settings(server, max_prompt_tokens=110), guidelines="rule " * words).label == 1
    [request] = server.requests
    assert ("rule" in str(request["messages"]), str(request["messages"]).count("shot")) == (guided, shots)


def test_guidelines_that_ollama_cuts_are_left_out(server):
    server.fingerprint, usual = "fp_ollama", server.model
    server.model = lambda request: (
        usual(request) | {"usage": {"prompt_tokens": 2048} if "rule" in str(request) else {}}
    )
    verdict = judge(server, settings(server), guidelines="rule " * 9000)
    assert (verdict.label, len(server.requests)) == (1, 2)
    assert verdict.prompt_tokens > 2048


@pytest.mark.parametrize("method", ["probabilities", "samples"])
@pytest.mark.parametrize(
    ("ending", "finish", "reason"),
    [
        (
            r', "reason": "Not \"red\",\n\u001b\ud83d not {\"label\":\"blue\"}"}',
            "stop",
            'Not "red", not {"label":"blue"}',
        ),
        (r',"reason":"It was cut \u00', "length", "It was cut"),
        (',"rea', "length", ""),
        ("}", "stop", ""),
    ],
)
def test_one_request_asks_for_a_reason_which_changes_no_label(server, method, ending, finish, reason):
    def model(request):
        rest, end = (ending, finish) if "REASON" in str(request) else ("}", "stop")
        steps = {'{"label":"': 1}, {"green": 0.9, "red": 0.1}, {f'"{rest}': 1}
        return says(f'{{"label":"green"{rest}', *steps, finish=end)

    server.model, llm = model, settings(server, answer_format="json", method=method, rotations=3)
    verdict = judge(server, llm, gives_reasons=True)
    assert sorted(request["max_tokens"] for request in server.requests) == [8, 8, 72]
    assert (verdict.explanation, verdict.probabilities) == (reason, judge(server, llm).probabilities)


def test_an_answer_that_was_cached_without_a_reason_is_not_paid_for_again(server):
    server.model = lambda _: says('{"label":"red"}')
    cache, llm = AnswerCache(), settings(server, answer_format="json", method="samples")
    assert (
        judge(server, llm, cache=cache).label
        == judge(server, llm, cache=cache, gives_reasons=True).label
        == 0
    )
    assert len(server.requests) == 3
