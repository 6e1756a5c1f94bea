"""Ordinal, preference and multi-label tasks, and more than two texts."""

import itertools
import json

import pandas as pd
import pytest

from tests.models.llm.test_openai_backend import settings
from tests.servers import chat
from tests.servers.chat import Failure, says
from tests.tiny_llms import tiny_llm
from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint, resolve
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.models.llm.batch_label import BatchLabeller
from urc2_tasks.models.llm.batch_prompts import Item
from urc2_tasks.models.llm.few_shot import choose_demonstrations
from urc2_tasks.models.llm.openai_backend import probe
from urc2_tasks.models.llm.prompts import check_settings
from urc2_tasks.models.llm.set_prompts import template_for
from urc2_tasks.models.llm.types import AnswerCache
from urc2_tasks.task import Task

PAIRS = Task(fields=("prompt", "one", "two"), classes=("A", "B", "tie"), kind="preference")
MOODS = Task(fields=("text",), classes=("joy", "anger", "fear"), kind="multi_label", sets=((), (0, 1)))
METHODS = ["probabilities", "samples"]


@pytest.fixture
def server():
    with chat.running() as server:
        yield server


def judge(server, task, texts, cache=None, **changes):
    llm = settings(server, **changes)
    client = {"device": "cpu", "seed": 0, "service": probe(llm), "cache": cache}
    return Adjudicator(Checkpoint(source="it"), task, llm, **client).judge(texts, [[]] * len(texts))


def first_is_good(request):
    return 'One: "good"' in request["messages"][-1]["content"]


def picks_the_good_one(request):
    word, other = "AB" if first_is_good(request) else "BA"
    return says(word, {word: 0.8, other: 0.1, "tie": 0.1})


def test_a_scale_is_named_and_listed_in_its_order():
    task = Task(fields=("text",), classes=("low", "fair", "high"), kind="ordinal")
    template = template_for(LlmSettings(method="probabilities"), task)
    (turn,) = template.prompt(["a"], []).turns
    assert 'a scale, in this order: "low", "fair", "high".' in turn
    assert '["low","fair","high"]' in turn
    assert template.rotations == [0]


@pytest.mark.parametrize("method", METHODS)
def test_a_preference_is_asked_in_both_orders_and_paid_for_once(server, method):
    server.model, cache = picks_the_good_one, AnswerCache()
    texts = [("q", "good", "bad"), ("r", "bad", "good")]
    verdicts = judge(server, PAIRS, texts, cache, method=method)
    assert [one.label for one in verdicts] == [0, 1]
    assert verdicts[1].probabilities[1] > 0.79
    assert len(server.requests) == (4 if method == "probabilities" else 12)
    assert '"B" means that Two is better.' in server.requests[0]["messages"][0]["content"]
    used = sum(one.prompt_tokens + one.completion_tokens for one in verdicts)
    assert used == server.tokens - probe(settings(server)).trial.total
    judge(server, PAIRS, texts, cache, method=method)
    assert len(server.requests) == len(set(server.paid)) == (4 if method == "probabilities" else 12)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_always_picks_the_first_says_nothing(server, method):
    flawed = itertools.cycle(["A", "A", "A", "A", "Hm", "Hm"])
    server.model = lambda _: says(next(flawed), {"A": 0.95, "B": 0.03, "tie": 0.02})
    (verdict,) = judge(server, PAIRS, [("q", "good", "bad")], method=method, concurrency=1)
    assert verdict.label == -1
    assert verdict.probabilities[0] == pytest.approx(verdict.probabilities[1])


@pytest.mark.parametrize("other", [says("Hm"), Failure(400)])
def test_one_order_alone_is_no_answer(server, other):
    server.model = lambda request: picks_the_good_one(request) if first_is_good(request) else other
    (verdict,) = judge(server, PAIRS, [("q", "good", "bad")])
    assert (verdict.label, verdict.probabilities) == (-1, None)


def test_the_cap_never_pays_for_half_a_preference(server):
    server.model = picks_the_good_one
    verdicts = judge(server, PAIRS, [(str(n), "good", "bad") for n in range(20)], max_total_tokens=4000)
    answered = [one for one in verdicts if not one.failure]
    assert 0 < len(answered) < 20
    assert len(server.requests) == 2 * len(answered)
    assert sum(one.prompt_tokens + one.completion_tokens for one in verdicts) <= 4000


def test_a_labelling_takes_only_what_both_orders_agree_on(server):
    server.model = lambda one: picks_the_good_one(one) if "good" in json.dumps(one) else says("A")
    llm = settings(server)
    labeller = BatchLabeller(Checkpoint(source="it"), PAIRS, llm, 1, device="cpu", seed=0, service=probe(llm))
    replies = labeller.ask([Item(("q", *pair), 0, (0, 1, 2)) for pair in [("bad", "good"), ("x", "y")]])
    assert [(one.label, one.failure, one.completion_tokens) for one in replies] == [
        (1, None, 4),
        (-1, None, 4),
    ]


@pytest.mark.parametrize(
    ("answer_format", "choice"),
    [
        (
            "json",
            says(
                '{"labels":["anger","joy"]}',
                *({'{"labels': 1}, {'":["': 0.982, '":[]': 0.018}),
                *(
                    {"anger": 0.7 / 0.982, "fear": 0.12 / 0.982, "joy": 0.162 / 0.982},
                    {'","': 0.94, '"]': 0.06},
                ),
                *({"joy": 0.54 / 0.94, "fear": 0.4 / 0.94}, {'"]': 0.999, "ful": 0.001}, {"}": 1}),
            ),
        ),
        (
            "plain",
            says(
                "anger | joy",
                *({"anger": 0.7, "fear": 0.12, "joy": 0.162, "none": 0.018}, {" |": 0.94, "<|end|>": 0.06}),
                *({" joy": 0.54 / 0.94, " fear": 0.4 / 0.94}, {"<|end|>": 0.999, "ful": 0.001}),
            ),
        ),
    ],
)
def test_one_request_gives_each_class_its_own_chance(server, answer_format, choice):
    """The model draws anger, fear and joy on their own, with chances of 0.7, 0.4 and 0.9."""
    server.model = lambda _: choice
    (verdict,) = judge(server, MOODS, [("text",)], answer_format=answer_format, rotations=3)
    assert verdict.probabilities == pytest.approx([0.9, 0.7, 0.4], abs=1e-3)
    assert (MOODS.labels[verdict.label], len(server.requests)) == ("anger|joy", 1)


def test_the_empty_set_is_an_answer(server):
    server.model = lambda _: says('{"labels":[]}', {'{"labels": ': 1}, {"[]": 0.7, '["': 0.3}, {"}": 1})
    verdicts = judge(server, MOODS, [(str(n),) for n in range(25)], answer_format="json")
    assert MOODS.labels[verdicts[-1].label] == "none"
    assert verdicts[-1].probabilities == pytest.approx([0.125, 0.1, 0.111], abs=1e-3)


def test_sets_are_sampled_where_the_server_hides_its_alternatives(server):
    replies = iter(["joy", "Fear, joy.", "joy|fear|anger", "joy | bliss"])
    server.model = lambda _: says(next(replies))
    (verdict,) = judge(server, MOODS, [("text",)], concurrency=1)
    assert verdict.counts == [2, 1, 2]
    assert verdict.probabilities == pytest.approx([2.5 / 3, 0.5, 2.5 / 3])
    assert verdict.label == -1


@pytest.mark.parametrize("answer_format", ["json", "plain"])
def test_a_list_that_was_cut_short_is_no_answer(answer_format):
    template = template_for(LlmSettings(answer_format=answer_format), MOODS)
    assert template.members('{"labels":["joy",' if answer_format == "json" else "joy", cut_short=True) is None


def test_demonstrations_show_sets():
    llm = LlmSettings(demonstrations=0, method="probabilities", descriptions={"joy": "Glad"})
    pool = pd.DataFrame({"text_a": ["a", "b", "c"], "twin": [1, 2, 3], "label": [2, 3, 4], "support": 1.0})
    queries = pd.DataFrame({"text_a": ["q"], "twin": [0]})
    (shots,) = choose_demonstrations(queries, pool, MOODS, llm, None, device="cpu", progress=None)
    assert [shot.label for shot in shots] == ["anger|joy", "fear", "none"]
    listed = template_for(llm.model_copy(update={"backend": "openai"}), MOODS).prompt(["q"], shots)
    assert [json.loads(turn)["labels"] for turn in listed.turns[1::2]] == [["anger", "joy"], ["fear"], []]
    by_class = template_for(llm, MOODS).prompt(["q"], shots, 0)
    assert [json.loads(turn)["label"] for turn in by_class.turns[1::2]] == ["yes", "no", "no"]
    assert by_class.turns[-1] == 'Text: "q"\nDoes the class "joy" (Glad) apply?'
    with pytest.raises(InputError, match="bliss"):
        check_settings(LlmSettings(anchors=[Anchor(texts=("a",), label="joy|bliss")]), MOODS)


def test_a_preference_is_not_shown_its_own_mirror_image():
    texts = {"text_a": ["q", "r"], "text_b": ["y", "y"], "text_3": ["x", "x"]}
    pool = pd.DataFrame(texts | {"twin": [1, 2], "label": 1, "support": [1.0, 0.5]})
    queries = pd.DataFrame({"text_a": ["q"], "text_b": ["x"], "text_3": ["y"], "twin": [0]})
    llm = LlmSettings(demonstrations=0)
    (shots,) = choose_demonstrations(queries, pool, PAIRS, llm, None, device="cpu", progress=None)
    assert shots == [Anchor(texts=("r", "y", "x"), label="B")]


@pytest.mark.models
def test_a_local_model_reads_both_orders_and_each_class(tmp_path):
    checkpoint = resolve(str(tiny_llm(tmp_path, "llama")))

    def judged(task, texts, method="probabilities"):
        llm = LlmSettings(method=method, answer_format="plain", precision="fp32", max_new_tokens=3)
        return Adjudicator(checkpoint, task, llm, device="cpu", seed=0).judge(texts, [[]] * len(texts))

    one, other, same = judged(PAIRS, [("q", "xx", "y"), ("q", "y", "xx"), ("q", "y", "y")])
    assert one.probabilities == pytest.approx([other.probabilities[n] for n in (1, 0, 2)])
    assert (other.prompt_tokens, same.probabilities[0]) == (0, pytest.approx(same.probabilities[1]))
    reordered = Task(fields=("text",), classes=MOODS.classes[::-1], kind="multi_label", sets=((),))
    (read,), (again,) = judged(MOODS, [("a",)]), judged(reordered, [("a",)])
    assert len(set(read.probabilities)) == 3
    assert read.probabilities == pytest.approx(again.probabilities[::-1])
    (noise,) = judged(MOODS, [("a",)], "samples")
    assert (len(noise.answers), noise.probabilities) == (3, None)
    assert len(judged(PAIRS, [("q", "x", "y")], "samples")[0].answers) == 6
