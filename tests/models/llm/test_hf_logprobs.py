"""Class probabilities from a local model."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from tests.tiny_llms import tiny_llm
from urc2_tasks.config import LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.methods.self_consistency import over_orders
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.llm import hf_logprobs, t5_forward
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.models.llm.few_shot import choose_demonstrations
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.hf_logprobs import LabelScorer, TokenTrie
from urc2_tasks.models.llm.prompts import Prompt, PromptTemplate
from urc2_tasks.task import Task

pytestmark = pytest.mark.models

AWKWARD = Task(fields=("text",), classes=("2", "26", "5", "card_arrival", "card_arrival_delay", "cash"))
PROMPTS = [Prompt(("Hi",)), Prompt(("A much longer question?", "Yes.", "And another?"))]


@pytest.fixture(scope="module", params=["llama", "t5"])
def checkpoint(request, tmp_path_factory):
    return resolve(str(tiny_llm(tmp_path_factory.mktemp(request.param), request.param)))


def settings(**changes):
    return LlmSettings(**{"method": "probabilities", "precision": "fp32", "answer_format": "plain"} | changes)


def one_at_a_time(llm, prompt, replies):
    """The reference: a plain pass for each reply, whose tokens each compete with the other replies' only."""
    spelt = [[*llm.encode_reply(reply), llm.tokenizer.eos_token_id] for reply in replies]
    for tokens in spelt:
        if llm.model.config.is_encoder_decoder:
            inputs = {"input_ids": prompt, "decoder_input_ids": [0, *tokens[:-1]]}
        else:
            inputs = {"input_ids": prompt + tokens[:-1]}
        with torch.inference_mode():
            logits = llm.model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits[0]
        chance = 1.0
        for n, row in enumerate(logits[-len(tokens) :]):
            rivals = sorted({other[n] for other in spelt if other[:n] == tokens[:n]})
            chance *= float(row[rivals].softmax(dim=0)[rivals.index(tokens[n])])
        yield chance


@pytest.mark.parametrize("room", [4096, 1])
@pytest.mark.parametrize("answer_format", ["plain", "json"])
def test_batches_and_the_shared_prompt_match_a_pass_for_each_class(
    checkpoint, answer_format, room, monkeypatch
):
    monkeypatch.setitem(hf_logprobs.BATCH_TOKENS, "cpu", room)
    llm = LocalLlm(checkpoint, settings(), device="cpu", seed=0)
    replies = PromptTemplate(settings(answer_format=answer_format), AWKWARD).replies
    prompts = list(map(llm.encode, PROMPTS))
    for prompt, read in zip(
        prompts, LabelScorer(llm, dict(zip(replies, replies, strict=True))).read(prompts), strict=True
    ):
        expected = list(one_at_a_time(llm, prompt, replies))
        assert [read.shares[reply] for reply in replies] == pytest.approx(expected, rel=1e-3)
        assert sum(expected) == pytest.approx(1)


@pytest.mark.parametrize("answer_format", ["plain", "json"])
def test_a_start_that_prompts_share_is_read_once_and_changes_no_answer(tmp_path, answer_format):
    llm = LocalLlm(resolve(str(tiny_llm(tmp_path, "llama"))), settings(), device="cpu", seed=0)
    replies = PromptTemplate(settings(answer_format=answer_format), AWKWARD).replies
    shots = ("What is this? " * 20, "Yes.")
    prompts = [llm.encode(Prompt((*shots, text))) for text in ("Hi", "A longer one?", "Hi", "Else")]
    reader, seen = LabelScorer(llm, dict(zip(replies, replies, strict=True))), []
    llm.model.get_input_embeddings().register_forward_hook(lambda _, args, __: seen.append(args[0].numel()))
    readings = reader.read(prompts)
    assert sum(seen) < 0.7 * sum(map(len, prompts))
    assert reader.read(prompts) == readings
    for prompt, read in zip(prompts, readings, strict=True):
        expected = list(one_at_a_time(llm, prompt, replies))
        assert [read.shares[reply] for reply in replies] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("feed", "tied"), [("gated-gelu", False), ("gated-silu", False), ("relu", True)])
def test_the_short_pass_of_t5_gives_the_librarys_logits(feed, tied):
    sizes = {"vocab_size": 40, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(**sizes, feed_forward_proj=feed, tie_word_embeddings=tied)
    model = transformers.T5ForConditionalGeneration(config).eval()
    prompts, replies = [[3, 1], [n % 40 for n in range(150)]], torch.tensor([[0, 7, 8], [0, 9, 0]])
    assert t5_forward.applies(model)
    with torch.inference_mode():
        for prompt, ours in zip(prompts, t5_forward.logits(model, prompts, replies), strict=True):
            theirs = model(input_ids=torch.tensor([prompt] * 2), decoder_input_ids=replies).logits
            torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
    model.decoder.block[0].register_forward_hook(lambda _, __, output: (-output[0], *output[1:]))
    assert not t5_forward.applies(model)


def test_t5_takes_the_short_pass_for_few_replies_and_it_passes_every_fork(tmp_path, monkeypatch):
    llm = LocalLlm(resolve(str(tiny_llm(tmp_path, "t5"))), settings(), device="cpu", seed=0)
    replies, prompts = ["no", "not", "nor so", "yes", "yet"], list(map(llm.encode, PROMPTS))
    reader = LabelScorer(llm, dict(zip(replies, replies, strict=True)))
    with monkeypatch.context() as patch:
        patch.setattr(llm.model, "forward", None)
        readings = reader.read(prompts)
    for prompt, read in zip(prompts, readings, strict=True):
        expected = list(one_at_a_time(llm, prompt, replies))
        assert [read.shares[reply] for reply in replies] == pytest.approx(expected, rel=1e-3)


def test_a_long_name_is_not_penalised_and_a_name_that_starts_another_must_end():
    end, unsure = 0, np.log([0.01, 0.01])
    forks = TokenTrie({(1, end): "2", (1, 6, end): "26", (3, 4, 5, 6, 7, end): "a long name"})
    read = forks.reading({(): unsure, (1,): np.log([0.1, 0.3])})
    assert read.shares == pytest.approx({"2": 0.125, "26": 0.375, "a long name": 0.5})
    assert read.coverage == pytest.approx(0.02)


def test_77_classes_read_the_prompt_once(checkpoint):
    task = Task(fields=("text",), classes=tuple(map(str, range(77))))
    llm = LocalLlm(checkpoint, settings(), device="cpu", seed=0)
    wording, read = PromptTemplate(settings(), task), []
    prompt, reader = llm.encode(wording.prompt(["Which?"], [])), LabelScorer(llm, wording.spellings())
    llm.model.get_input_embeddings().register_forward_hook(lambda _, args, __: read.append(args[0].numel()))
    if llm.model.config.is_encoder_decoder:
        llm.model.encoder.final_layer_norm.register_forward_hook(
            lambda _, args, __: read.append(args[0].shape[:2].numel())
        )
    (result,) = reader.read([prompt])
    assert len(prompt) <= sum(read) < len(prompt) + 77
    assert sorted(result.shares) == sorted(task.classes)
    assert sum(result.shares.values()) == pytest.approx(1)
    assert min(result.shares.values()) > 0


def test_the_order_in_which_classes_are_declared_changes_nothing(checkpoint):
    def by_name(classes):
        task, llm = (
            Task(fields=("text",), classes=classes),
            settings(demonstrations=0, descriptions={"5": "five"}),
        )
        pool = pd.DataFrame({"text_a": classes, "twin": classes, "label": range(6), "support": 0.5})
        queries = pd.DataFrame({"text_a": ["Which?"], "twin": ["?"]})
        shots = choose_demonstrations(queries, pool, task, llm, checkpoint, device="cpu", progress=print)
        (verdict,) = Adjudicator(checkpoint, task, llm, device="cpu", seed=0).judge([["Which?"]], shots)
        assert all(0 < chance < 1 for chance in verdict.probabilities)
        return verdict.prompt_hash, dict(zip(classes, verdict.probabilities, strict=True))

    assert by_name(AWKWARD.classes) == by_name(AWKWARD.classes[::-1])


def test_all_rotations_cancel_a_liking_for_places_in_the_list():
    truth, liking = np.array([0.2, 0.5, 0.3]), np.array([9.0, 1.0, 2.0])
    biased = np.array([truth * np.roll(liking, turn) for turn in range(3)])
    assert over_orders(biased / biased.sum(axis=1, keepdims=True)) == pytest.approx(truth, abs=1e-3)


def test_the_token_cap_holds_for_a_local_model(checkpoint):
    def judge(cap):
        adjudicator = Adjudicator(checkpoint, AWKWARD, settings(max_total_tokens=cap), device="cpu", seed=0)
        return adjudicator.judge([["a"], ["b"], ["c"]], [[]] * 3)

    each = judge(None)[0].prompt_tokens
    assert [verdict.failure for verdict in judge(3 * each - 1)] == [None, None, "over_spending_cap"]


def test_overflow_names_the_setting_to_change(checkpoint):
    llm = LocalLlm(checkpoint, settings(), device="cpu", seed=0)
    llm.model.get_output_embeddings().weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match=r"llm\.precision"):
        LabelScorer(llm, {"a": "a", "b": "b"}).read([llm.encode(PROMPTS[0])])


def test_guidelines_that_cannot_fit_are_left_out(checkpoint, caplog):
    def read(guidelines):
        how = settings(max_prompt_tokens=400, rotations=1)
        reader = Adjudicator(checkpoint, AWKWARD, how, guidelines=guidelines, device="cpu", seed=0)
        return reader.judge([["Hi"]], [()])[0]

    assert read("Be fair. " * 1000) == (bare := read(""))
    assert "The guidelines do not fit" in caplog.text
    assert read("Be fair.").prompt_tokens > bare.prompt_tokens > 0
