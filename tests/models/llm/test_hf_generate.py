from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from bitsandbytes.nn import Linear8bitLt
from transformers import Qwen2Config, T5Config

from tests.models.gpu import GPU
from tests.tiny_llms import tiny_llm
from urc2_tasks.config import LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import Checkpoint, resolve
from urc2_tasks.models.llm import hf_loading
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.prompts import Prompt

pytestmark = pytest.mark.models

PROMPTS = [Prompt(("Hi",)), Prompt(("A much longer question?", "Yes.", "And another?")), Prompt(("Why so?",))]


@pytest.fixture(scope="module", params=["llama", "qwen2", "t5"])
def checkpoint(request, tmp_path_factory):
    return resolve(str(tiny_llm(tmp_path_factory.mktemp(request.param), request.param)))


def load(checkpoint, device="cpu", seed=0, **settings):
    settings = LlmSettings(**{"max_new_tokens": 6, "precision": "fp32"} | settings)
    return LocalLlm(checkpoint, settings, device=device, seed=seed)


def sample(llm, prompts=PROMPTS):
    return llm.sample(prompts, lambda answer: False)


def next_logits(llm, prompt, answer=()):
    """The reference: one plain forward pass, with no cache and no padding."""
    tokens = llm.encode(prompt)
    if llm.model.config.is_encoder_decoder:
        inputs = {"input_ids": tokens, "decoder_input_ids": [0, *answer]}
    else:
        inputs = {"input_ids": [*tokens, *answer]}
    with torch.inference_mode():
        return llm.model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits[0, -1]


def test_padded_batches_and_the_shared_prompt_match_plain_decoding(checkpoint):
    llm = load(checkpoint, top_p=1e-6)
    for prompt, drawn in zip(PROMPTS, sample(llm), strict=True):
        answer = []
        while len(answer) < 6 and llm.tokenizer.eos_token_id not in answer:
            answer.append(int(next_logits(llm, prompt, answer).argmax()))
        assert drawn.answers == [llm.tokenizer.decode(answer, skip_special_tokens=True)] * 3
        assert (drawn.prompt_tokens, drawn.completion_tokens) == (len(llm.encode(prompt)), 3 * len(answer))


def test_only_temperature_and_top_p_shape_the_samples(checkpoint):
    llm = load(checkpoint, samples=4000, max_new_tokens=1, temperature=3, top_p=0.9)
    chances, tokens = (next_logits(llm, PROMPTS[0]) / 3).softmax(dim=0).sort(descending=True)
    kept = chances.cumsum(dim=0) - chances < 0.9
    expected = Counter()
    for token, chance in zip(tokens[kept], chances[kept] / chances[kept].sum(), strict=True):
        expected[llm.tokenizer.decode([token], skip_special_tokens=True)] += 4000 * float(chance)
    seen = Counter(sample(llm, PROMPTS[:1])[0].answers)
    assert 50 < len(seen) <= len(expected)
    assert all(abs(seen[text] - expected[text]) <= 5 * expected[text] ** 0.5 for text in seen | expected)


def test_samples_depend_on_the_seed_and_the_prompt_alone(checkpoint):
    state = torch.get_rng_state()
    llm = load(checkpoint, temperature=2)
    first = sample(llm)
    assert torch.equal(state, torch.get_rng_state())
    assert len(set(first[0].answers)) > 1
    assert [sample(llm, [prompt])[0] for prompt in PROMPTS] == first
    assert sample(load(checkpoint, temperature=2, seed=1)) != first


def test_generation_stops_with_the_answer_and_reads_each_prompt_once(checkpoint):
    llm = load(checkpoint, max_new_tokens=256)
    reader = llm.model.get_encoder() if llm.model.config.is_encoder_decoder else llm.model.base_model
    read = []
    reader.get_input_embeddings().register_forward_hook(lambda _, args, __: read.append(args[0].numel()))
    (drawn,) = llm.sample(PROMPTS[1:2], lambda answer: True)
    assert drawn.completion_tokens == 3
    assert sum(read) <= drawn.prompt_tokens + 3


def test_special_tokens_in_a_text_stay_text(checkpoint):
    llm = load(checkpoint)
    special = llm.tokenizer.added_tokens_decoder

    def controls(text):
        return [token for token in llm.encode(Prompt((text,))) if token in special]

    assert controls("a " + "".join(token.content for token in special.values())) == controls("a")
    assert controls("a").count(llm.tokenizer.bos_token_id) <= 1


def test_a_model_with_no_chat_template_continues_the_text(checkpoint):
    llm = load(checkpoint)
    llm.tokenizer.chat_template = None
    assert llm.tokenizer.decode(llm.encode(PROMPTS[0]), skip_special_tokens=True).split() == ["Hi", "Answer:"]
    assert len(sample(llm)) == 3


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("precision", ["fp16", "auto"])
def test_8bit_quantises_the_layers_and_not_the_head(checkpoint, device, precision):
    llm = load(checkpoint, device, load_in_8bit=True, precision=precision)
    layers = [module for module in llm.model.modules() if isinstance(module, Linear8bitLt)]
    assert len(layers) >= 14
    assert {layer.weight.dtype for layer in layers} == {torch.int8}
    assert llm.model.get_output_embeddings().weight.is_floating_point()
    assert [len(drawn.answers) for drawn in sample(llm)] == [3, 3, 3]


def test_8bit_stays_close_to_float(checkpoint):
    logits = [next_logits(load(checkpoint, load_in_8bit=flag), PROMPTS[1]) for flag in (False, True)]
    assert not torch.equal(*logits)
    assert torch.cosine_similarity(*logits, dim=0) > 0.99


@pytest.mark.parametrize(("gibibytes", "quantised"), [(16, True), (24, False)])
def test_8bit_is_automatic_only_where_a_7b_model_would_not_fit(monkeypatch, gibibytes, quantised):
    card = SimpleNamespace(total_memory=gibibytes * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    config = Qwen2Config(
        hidden_size=3584,
        intermediate_size=18944,
        num_hidden_layers=28,
        num_attention_heads=28,
        num_key_value_heads=4,
    )
    settings = LlmSettings(load_in_8bit="auto", precision="bf16")
    assert hf_loading.wants_8bit(settings, config, torch.device("cuda")) == quantised
    assert not hf_loading.wants_8bit(settings, config, torch.device("cpu"))


def test_t5_is_never_given_fp16_unasked(monkeypatch):
    monkeypatch.setattr(hf_loading, "native_low_precisions", lambda device: ["fp16"])
    assert hf_loading.pick_precision(LlmSettings(), T5Config(), torch.device("cuda")) == "fp32"
    assert hf_loading.pick_precision(LlmSettings(), Qwen2Config(), torch.device("cuda")) == "fp16"


def test_overflow_names_the_setting_to_change(checkpoint):
    llm = load(checkpoint)
    llm.model.get_output_embeddings().weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match=r"llm\.precision"):
        sample(llm)


def test_a_classifier_is_refused():
    with pytest.raises(InputError, match="is a classifier"):
        load(Checkpoint(source="teacher", outputs=("yes", "no")))
